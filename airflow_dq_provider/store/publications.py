"""Writing and reading `dq_publications`, the log of which runs wrote a table's clean and quarantine outputs.

A retry adds rows instead of replacing them, because an earlier attempt's output may still be in place.
"""

from collections.abc import Sequence

from sqlalchemy import Connection, select

from airflow_dq_provider.results.health import Audience
from airflow_dq_provider.results.publications import Publication
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.store.runs import seen_by
from airflow_dq_provider.store.tables import dq_publications, dq_runs


def add_publications(connection: Connection, publications: Sequence[Publication]) -> None:
    connection.execute(dq_publications.insert(), [each._asdict() for each in publications])


def recent_publications(
    connection: Connection, table_name: str, audience: Audience, limit: int, offset: int = 0
) -> list[Publication]:
    """The records of what runs wrote to a table's outputs, newest first, from the runs that `audience` may see."""
    rows = dq_publications.c
    query = select(*(rows[name] for name in Publication._fields)).join(dq_runs, dq_runs.c.run_id == rows.run_id)
    query = query.where(rows.table_name == table_key(table_name), seen_by(audience)).order_by(rows.id.desc())
    return [*map(Publication._make, connection.execute(query.limit(limit).offset(offset or None)))]
