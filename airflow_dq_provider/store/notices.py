"""Reading and writing `dq_notices`, the record of sent alerts and of failures that await a recovery message.

It also stores the errors of listeners, which are what sends the alerts, such as by email.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select

from airflow_dq_provider.results.notices import Notice
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.store import Store
from airflow_dq_provider.store.tables import dq_notices, dq_results, dq_runs


class StoredNotices:
    def __init__(self, store: Store) -> None:
        self._store = store

    def sent_in(self, run_id: str) -> dict[str, list[str] | None]:
        """What this run has already sent: the `details` of each of its rows of `dq_notices`, by `notice_key`."""
        query = select(dq_notices.c.notice_key, dq_notices.c.details).where(dq_notices.c.run_id == run_id)
        return self._store.read(lambda connection: {row.notice_key: row.details for row in connection.execute(query)})

    def open_incidents(self, listeners: Collection[str]) -> list[Notice]:
        """The failures that these listeners have announced and that have not yet recovered, oldest first.

        Each comes with the (table, partition) pairs that runs have checked for the failure's reference date.
        """
        query = select(dq_notices).where(dq_notices.c.is_open, dq_notices.c.listener.in_(listeners))
        results = dq_results.c
        checked = select(results.reference_date, results.table_name, results.partition_value).distinct()
        checked = checked.where(results.partition_value.is_not(None), ~results.is_trial)

        def read(connection: Connection) -> list[Notice]:
            rows, partitions = rows_of(connection, query), defaultdict(set)
            dates = {row["reference_date"] for row in rows}
            for date, table, partition in connection.execute(checked.where(results.reference_date.in_(dates))):
                partitions[date].add((table_key(table), partition))
            return [Notice.model_validate({**row, "partitions": partitions[row["reference_date"]]}) for row in rows]

        return sorted(self._store.read(read), key=lambda notice: notice.sent_at)

    def save(self, notice: Notice) -> None:
        def replace(connection: Connection) -> None:
            connection.execute(dq_notices.delete().where(dq_notices.c.notice_key == notice.notice_key))
            connection.execute(dq_notices.insert(), notice.model_dump())

        self._store.write(replace)

    def add_errors(self, run: Run, errors: Sequence[str]) -> None:
        """Add the errors of sending alerts to this attempt's row of `dq_runs`, even if the attempt has ended."""
        this_attempt = (dq_runs.c.run_id == run.run_id) & (dq_runs.c.attempt == run.attempt)

        def add(connection: Connection) -> None:
            earlier = connection.scalar(select(dq_runs.c.listener_errors).where(this_attempt).with_for_update())
            together = list(dict.fromkeys([*(earlier or ()), *errors]))
            connection.execute(dq_runs.update().where(this_attempt), {"listener_errors": together})

        self._store.write(add)
