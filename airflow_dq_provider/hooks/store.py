"""Opening the store, the database of rules and results, from an Airflow connection."""

from pathlib import Path
from typing import Any

from airflow.sdk import BaseHook, Connection
from airflow.sdk.log import mask_secret
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from airflow_dq_provider.common.errors import DQError, UsageError
from airflow_dq_provider.hooks.connections import find_connection
from airflow_dq_provider.settings.settings import SettingsDocument, StoreSettings
from airflow_dq_provider.store import Store

DEFAULT_CONNECTION = "dq_default"

_SERVERS = ("postgres", "mysql", "mariadb")
# Keys of a connection's extras that are not passed on to the database driver, which would refuse them. They are meant
# for this hook or for Airflow's own database hooks.
_NOT_FOR_THE_DRIVER = {"auto_migrate", "client", "cursor", "dialect", "placeholder", "sqlalchemy_scheme"}


class DQStoreHook(BaseHook):
    """Opens the store from an Airflow connection of type `dq`, `sqlite`, `postgres` or `mysql`."""

    conn_name_attr = "dq_conn_id"
    default_conn_name = DEFAULT_CONNECTION
    conn_type = "dq"
    hook_name = "Data quality store"

    def __init__(self, dq_conn_id: str = DEFAULT_CONNECTION) -> None:
        super().__init__()
        self.dq_conn_id = dq_conn_id

    def get_conn(self) -> Store:
        return Store.from_settings(self.get_settings())

    def get_settings(self) -> StoreSettings:
        connection = find_connection(self.dq_conn_id)
        url = _url(connection)
        if url.password:
            mask_secret(url.password)
        auto_migrate = connection.extra_dejson.get("auto_migrate")
        store = {"url": "${URL}", "auto_migrate": True if auto_migrate in (None, "") else auto_migrate}
        document = SettingsDocument(content={"store": store}, origin=f"connection {self.dq_conn_id!r}")
        settings = document.resolve({"URL": url.render_as_string(hide_password=False)}).store
        assert settings
        return settings

    def test_connection(self) -> tuple[bool, str]:
        try:
            return True, f"The store has {len(self.get_conn().read_rules())} rules."
        except DQError as error:
            return False, str(error)


def _url(connection: Connection) -> URL:
    host = connection.host or ""
    if connection.conn_type == "sqlite":
        path = host.removeprefix("sqlite:///") or connection.schema
        return URL.create("sqlite", database=path and str(Path(path).expanduser()))
    if connection.conn_type in _SERVERS:
        url = URL.create(connection.conn_type, host=host or None)
    elif connection.conn_type == "dq":
        try:
            url = make_url(host.strip())
        except (ArgumentError, ValueError):
            raise UsageError(
                f"The host of connection {connection.conn_id!r} should be a database URL, such as "
                "postgresql://db:5432/dq or sqlite:////var/lib/dq.db."
            ) from None
    else:
        raise UsageError(
            f"Connection {connection.conn_id!r} has the type {connection.conn_type!r}. "
            "The store needs dq, sqlite, postgres or mysql."
        )
    return url.set(
        username=connection.login or None,
        password=connection.password or None,
        port=connection.port or None,
        database=connection.schema or None,
    ).update_query_dict(_driver_options(connection))


def _driver_options(connection: Connection) -> dict[str, str]:
    options: dict[str, Any] = connection.extra_dejson
    options |= options.pop("sqlalchemy_query", {})
    if isinstance(options.get("ssl"), dict):
        options |= {f"ssl_{name}": value for name, value in options.pop("ssl").items()}
    if "ssl_mode" in options:
        raise UsageError(
            f"The store's MySQL driver has no ssl_mode. In connection {connection.conn_id!r}, name ssl_ca instead."
        )
    return {
        name: str(value) for name, value in options.items() if name not in _NOT_FOR_THE_DRIVER and value is not None
    }
