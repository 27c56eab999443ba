"""Connections to the store's database: its URL, its transactions, and error messages that hold no password."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from sqlalchemy import (
    ARRAY,
    CTE,
    URL,
    ColumnClause,
    Connection,
    Executable,
    NullPool,
    Values,
    create_engine,
    func,
    literal,
    make_url,
    select,
)
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, SQLAlchemyError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.settings.settings import StoreSettings

T = TypeVar("T")

LOCK_WAIT_SECONDS = 60
_LAST_TRY = stop_after_attempt(6)
_BACKOFF = wait_random_exponential(multiplier=0.1, max=0.5)
_POSTGRES_DEADLOCK = "40P01"
_MYSQL_DEADLOCK = 1213

_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}
_MYSQL_OPTIONS = {"connect_timeout": "10", "read_timeout": str(2 * LOCK_WAIT_SECONDS), "charset": "utf8mb4"}
_DEFAULT_OPTIONS = {
    "sqlite": {"timeout": str(LOCK_WAIT_SECONDS)},
    "postgresql": {"connect_timeout": "10", "client_encoding": "utf8"},
    "mysql": _MYSQL_OPTIONS,
    "mariadb": _MYSQL_OPTIONS,
}
_MALFORMED = (
    "The store's URL is malformed. Write sqlite:///dq.db, postgresql://USER:PASSWORD@HOST/DATABASE or "
    "mysql://USER:PASSWORD@HOST/DATABASE, with an @ in the password as %40."
)


class Database:
    def __init__(self, url: str) -> None:
        self._url = _parsed_url(url)
        self._backend = self._url.get_backend_name()
        self.schema = next(iter(self._url.normalized_query.get("schema", ())), None)
        self._url = self._url.difference_update_query(["schema"])
        if self.schema and self._backend == "sqlite":
            raise UsageError("SQLite has no schemas. Remove store.schema, or use PostgreSQL.")
        # MySQL and MariaDB have no schemas inside a database, so the schema's name is used as the database's name.
        if self.schema and self._backend != "postgresql":
            self._url, self.schema = self._url.set(database=self.schema), None
        # Turn off psycopg's automatic prepared statements. A prepared statement outlives its transaction, and so would
        # clash with another client's behind a pooler such as PgBouncer.
        options = {"prepare_threshold": None} if self._url.drivername == "postgresql+psycopg" else {}
        try:
            # Connections are not pooled, because an idle one could be cut off while Spark works.
            self._engine = create_engine(self._url, poolclass=NullPool, hide_parameters=True, connect_args=options)
        except ImportError as error:
            raise UsageError(
                f"The store's driver is missing ({error}). Install airflow-dq-provider"
                f"[{_EXTRAS.get(self._backend)}], and start the URL with {self._backend}://."
            ) from None
        except (ArgumentError, ValueError, TypeError):
            raise UsageError(_MALFORMED) from None

    @property
    def exists(self) -> bool:
        """Whether the database exists: False for a missing SQLite file, which connecting would create.

        A database on a server is assumed to exist.
        """
        return self._backend != "sqlite" or Path(str(self._url.database)).exists()

    def read(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction that sees one consistent snapshot of the database."""
        with self._explaining_failure(), self._transaction("BEGIN", "REPEATABLE READ") as connection:
            return work(connection)

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction, and again if it lost a race with another writer."""
        retrying = Retrying(stop=_LAST_TRY, wait=_BACKOFF, retry=retry_if_exception(_lost_race), reraise=True)
        with self._explaining_failure():
            return cast(T, retrying(self._write_once, work))

    def _write_once(self, work: Callable[[Connection], T]) -> T:
        # READ COMMITTED is used because, at MariaDB's default level, writers of different runs would block each other
        # by locking the gaps between rows.
        with self._transaction("BEGIN IMMEDIATE", "READ COMMITTED") as connection:
            return work(connection)

    @contextmanager
    def _transaction(self, sqlite_begin: str, isolation_level: str) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            if self._backend == "sqlite":
                connection.exec_driver_sql(sqlite_begin)
            else:
                connection.execution_options(isolation_level=isolation_level).begin()
            # The search path is set for this transaction only, because a pooler may give the connection to another
            # client.
            if self.schema:
                connection.execute(select(func.set_config("search_path", func.quote_ident(self.schema), True)))
            yield connection
            connection.commit()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            # Only the first line of the driver's message is shown, because later lines may quote a row.
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            if self._url.password:
                cause = cause.replace(self._url.password, "***")
            if self._backend == "sqlite":
                where, remedy = self._url.database, "its folder exists, and that it is a SQLite file you may write"
                if cause == "database is locked":
                    remedy = "no other program keeps a transaction open in it, and try again"
            else:
                where = self._url.set(query={}).render_as_string(hide_password=True)
                remedy = "the server is up, the database exists, and the account may log in and write to it"
            raise StoreError(f"Cannot use the store at {where}: {cause}. Check that {remedy}.") from None


def rows_of(connection: Connection, query: Executable) -> list[dict[str, Any]]:
    """The query's rows as dicts, which pydantic reads several times as fast as SQLAlchemy's own mappings."""
    found = connection.execute(query)
    names = list(found.keys())
    return [dict(zip(names, row, strict=True)) for row in found.all()]


def table_of(connection: Connection, rows: Sequence[tuple[Any, ...]], *columns: ColumnClause[Any]) -> CTE:
    """The given rows, as a table that a query can select from."""
    if connection.dialect.name == "postgresql":
        # On PostgreSQL the rows are sent as one array for each column, because compiling a parameter for each cell
        # takes longer than running the query.
        arrays = (literal([row[at] for row in rows], ARRAY(each.type)) for at, each in enumerate(columns))
        return select(func.unnest(*arrays).table_valued(*columns).render_derived()).cte("asked")
    return _Rows(*columns).data(rows).cte("asked")


class _Rows(Values):
    inherit_cache = True


@compiles(_Rows, "mysql")
def _with_row_keyword(rows: _Rows, compiler: SQLCompiler, **options: Any) -> str:
    """Write a VALUES list as `VALUES ROW(1), ROW(2)` for MySQL, and as `VALUES (1), (2)` for MariaDB.

    Each refuses the other's form. Editing the SQL with a regex is safe, as it holds placeholders and none of the
    values.
    """
    text: str = compiler.visit_values(rows, **options)  # type: ignore[no-untyped-call]
    return text if getattr(compiler.dialect, "is_mariadb", False) else re.sub(r"(VALUES|\),) \(", r"\1 ROW(", text)


def full_url(settings: StoreSettings) -> str:
    """The store's URL with the login and the schema in it, so that a Spark driver needs only this one secret."""
    if not (settings.username or settings.password or settings.schema_name):
        return settings.url
    password = settings.password.get_secret_value() if settings.password else None
    url = _parsed_url(settings.url).set(username=settings.username, password=password)
    url = url.update_query_dict({"schema": settings.schema_name} if settings.schema_name else {})
    return url.render_as_string(hide_password=False)


def _parsed_url(text: str) -> URL:
    """Parse and validate a store's URL, and fill in the default driver and connection options."""
    # Refuse a password with an unescaped @: the part after the @ would be taken for the host, and shown in messages.
    if re.search(r"://[^:/]*:[^@]*@.*@", text):
        raise UsageError(_MALFORMED)
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        raise UsageError(_MALFORMED) from None
    url = url.set(drivername=_DRIVERS.get(url.drivername.lower(), url.drivername.lower()))
    backend = url.get_backend_name()
    if backend not in _DEFAULT_OPTIONS:
        raise UsageError(f"The store cannot be {backend!r}. Start its URL with sqlite, postgresql, mysql or mariadb.")
    if backend == "sqlite" and url.database in (None, "", ":memory:"):
        raise UsageError("A store in memory would lose its results. Name a file, as in sqlite:///dq.db.")
    return url.set(query={**_DEFAULT_OPTIONS[backend], **url.query})


def _lost_race(error: BaseException) -> bool:
    """Whether a write failed on a duplicate key or a deadlock, so that trying again may succeed."""
    return isinstance(error, DBAPIError) and (
        isinstance(error, IntegrityError)
        or getattr(error.orig, "sqlstate", None) == _POSTGRES_DEADLOCK
        or getattr(error.orig, "args", ())[:1] == (_MYSQL_DEADLOCK,)
    )
