"""Creating the store's tables, and migrating them to the current schema version with Alembic."""

from io import StringIO
from pathlib import Path
from zlib import crc32

from sqlalchemy import Connection, column, func, inspect, select, table
from sqlalchemy.schema import CreateSchema

from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.store.column_types import MYSQL
from airflow_dq_provider.store.database import LOCK_WAIT_SECONDS
from airflow_dq_provider.store.tables import SCHEMA_VERSION, VERSION_TABLE


def is_current(connection: Connection) -> bool:
    return _version(connection) == str(SCHEMA_VERSION)


def is_created(connection: Connection) -> bool:
    return _version(connection) is not None


def _version(connection: Connection) -> str | None:
    if not inspect(connection).has_table(VERSION_TABLE):
        return None
    version: str | None = connection.scalar(select(column("version_num")).select_from(table(VERSION_TABLE)))
    if version is not None and version not in map(str, range(1, SCHEMA_VERSION + 1)):
        raise UsageError(
            f"The store has schema version {version}, and this airflow-dq-provider knows only up to {SCHEMA_VERSION}. "
            "Upgrade the package."
        )
    return version


def upgrade(connection: Connection, schema: str | None) -> None:
    _wait_for_other_upgrades(connection)
    # The schema is looked up first, because even CREATE SCHEMA IF NOT EXISTS needs the right to create one.
    if schema and not inspect(connection).has_schema(schema):
        connection.execute(CreateSchema(schema))
    if not is_current(connection):
        _run_alembic(connection, "head")


def upgrade_sql(connection: Connection, schema: str | None) -> str:
    statements = StringIO()
    if not is_current(connection):
        if schema:
            name = connection.dialect.identifier_preparer.quote_schema(schema)
            statements.write(f"CREATE SCHEMA IF NOT EXISTS {name};\nSET search_path TO {name};\n\n")
        _run_alembic(connection, f"{_version(connection) or 'base'}:head", print_to=statements)
    return statements.getvalue()


def _run_alembic(connection: Connection, revisions: str, print_to: StringIO | None = None) -> None:
    # Alembic is imported here, because it is slow to import and seldom needed.
    from alembic import command
    from alembic.config import Config

    config = Config(output_buffer=print_to, attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, revisions, sql=print_to is not None)


def _wait_for_other_upgrades(connection: Connection) -> None:
    """Take a lock that lets only one process migrate at a time. The lock ends with the connection at the latest.

    SQLite needs no lock, because its writing transactions already exclude each other.
    """
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(crc32(VERSION_TABLE.encode()))))
    elif connection.dialect.name in MYSQL and not connection.scalar(
        select(func.get_lock(VERSION_TABLE, LOCK_WAIT_SECONDS))
    ):
        raise StoreError("Another process is still migrating the store. Try again when it has finished.")
