"""Reading and adding mutes. A mute keeps a rule, or a table's rules, from failing runs until a given time."""

import logging
from datetime import UTC, datetime

from pydantic import ValidationError
from sqlalchemy import Connection

from airflow_dq_provider.common.errors import explain
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.store.changes import record_mute
from airflow_dq_provider.store.rules import raw_rows
from airflow_dq_provider.store.tables import dq_mutes

_log = logging.getLogger("airflow_dq_provider.progress")


def open_mutes(connection: Connection) -> dict[int, Mute]:
    """The mutes that have not ended, by row id. An invalid row is logged and ignored, so that it stops no run."""
    mutes = {}
    for row in raw_rows(connection, dq_mutes):
        try:
            mutes[row["id"]] = Mute.model_validate({name: row[name] for name in Mute.model_fields})
        except ValidationError as error:
            _log.warning("dq_mutes id %s mutes nothing: %s", row["id"], "; ".join(explain(error)))
    return {key: mute for key, mute in mutes.items() if mute.until > datetime.now(UTC)}


def add_mute(connection: Connection, mute: Mute, author: Author) -> None:
    """Add a mute, and end any open mute of the same rule or table. An ended mute keeps its row, as a record."""
    earlier = [key for key, other in open_mutes(connection).items() if other.target == mute.target]
    connection.execute(dq_mutes.update().where(dq_mutes.c.id.in_(earlier)), {"until": datetime.now(UTC)})
    connection.execute(dq_mutes.insert(), dict(mute))
    record_mute(connection, author, mute)
