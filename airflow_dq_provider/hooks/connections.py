"""Looking up an Airflow connection, and filling in an email listener's settings from an SMTP connection."""

from collections.abc import Mapping
from typing import Any

from airflow.providers.common.compat.sdk import AirflowNotFoundException
from airflow.sdk import BaseHook, Connection

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.settings import CONNECTION_PREFIX

_STARTTLS_PORTS = (25, 587)


class MissingConnectionError(UsageError):
    pass


def find_connection(conn_id: str) -> Connection:
    try:
        return BaseHook.get_connection(conn_id)
    except AirflowNotFoundException:
        raise MissingConnectionError(
            f"The Airflow connection {conn_id!r} does not exist. Create it, or correct its name."
        ) from None


def with_smtp_connection(entry: Any) -> Any:
    """Fill in an email listener's entry from the SMTP connection that its `conn_id` names.

    `entry` is one item under `listeners:` in the settings, and its own keys override the connection's. The login and
    password are given as `${...}` references, because the entry is sent to the Spark driver in a file that must hold no
    secret.
    """
    if not (isinstance(entry, Mapping) and str(entry.get("type")).lower() == "email" and entry.get("conn_id")):
        return entry
    conn_id = str(entry["conn_id"])
    connection = find_connection(conn_id)
    extra = connection.extra_dejson
    # Choose the encryption. Like Airflow's SMTP hook, use SSL unless the connection disables it. Ports 25 and 587 are
    # an exception, because servers there expect STARTTLS.
    if not _is_set(extra.get("disable_ssl")) and connection.port not in _STARTTLS_PORTS:
        security = "ssl"
    else:
        security = "none" if _is_set(extra.get("disable_tls")) else "starttls"
    found = {"host": connection.host, "port": connection.port, "security": security, "sender": extra.get("from_email")}
    if connection.login:
        field = f"${{{CONNECTION_PREFIX}{conn_id}.%s}}"
        found |= {"username": field % "login", "password": field % "password"}
    filled = {**{key: value for key, value in found.items() if value}, **entry}
    if not (filled.get("host") and filled.get("sender")):
        raise UsageError(f"The Airflow connection {conn_id!r} needs a host, and a from_email or the listener's sender.")
    return {key: value for key, value in filled.items() if key != "conn_id"}


def _is_set(flag: object) -> bool:
    return str(flag).lower() == "true"
