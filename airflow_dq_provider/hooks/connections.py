"""Looking up a connection."""

from airflow.providers.common.compat.sdk import AirflowNotFoundException
from airflow.sdk import BaseHook, Connection

from airflow_dq_provider.model.errors import UsageError


class MissingConnectionError(UsageError):
    pass


def find_connection(conn_id: str) -> Connection:
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise MissingConnectionError(
            f"The Airflow connection {conn_id!r} does not exist. Create it, or correct its name."
        ) from None
