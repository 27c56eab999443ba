"""Reading a PostgreSQL table through several connections, all of which see the table as it was at one moment.

If each connection had its own snapshot, a row that is updated during the read could be missed or read twice. So all of
them share the snapshot of one transaction, as the workers of `pg_dump --jobs` do.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from airflow_dq_provider.engine.reading.databases.jdbc import DatabaseTable, ranges
from airflow_dq_provider.engine.runtime.io_arguments import without

# The most connections that read one table, unless the source sets the option numPartitions. If Spark has fewer cores,
# fewer are used.
MOST_CONNECTIONS = 8
# When a table is split among connections by ranges of its disk pages, each connection gets at least this many pages.
# That is 1 MB, at the usual 8 kB a page.
LEAST_PAGES_A_CONNECTION = 128
# A query for a table's name and its number of disk pages. It gives no row unless the table can be read in ranges of
# pages: it must be an ordinary table with no child tables, which the user may read and so lock. The server must also be
# version 14 or later, since earlier ones scan the whole table for each range of pages.
_SPLITTABLE_TABLE = """
    SELECT oid::regclass::text, pg_relation_size(oid) / current_setting('block_size')::int FROM pg_class
    WHERE oid = to_regclass(?) AND relkind = 'r' AND NOT relhassubclass AND has_table_privilege(oid, 'SELECT')
        AND relam = (SELECT oid FROM pg_am WHERE amname = 'heap')
        AND current_setting('server_version_num')::int >= 140000"""


@contextmanager
def in_one_snapshot(database: DatabaseTable) -> Iterator[DatabaseTable]:
    """Yield a `DatabaseTable` that reads on several connections in one snapshot. Use it only inside the `with` block.

    The table is split by the user's `partitionColumn`, or else into ranges of its disk pages. Splitting by pages needs
    no key, gives each connection about as much data, and keeps the rows in their stored order. A table that cannot be
    split, or is too small, is yielded unchanged.
    """
    options, is_cut = database.options, "partitioncolumn" in database.options
    most = int(options.get("numpartitions", min(MOST_CONNECTIONS, database.spark.sparkContext.defaultParallelism)))
    if most < 2 or "dbtable" not in options or (options["dbtable"].lstrip().startswith("(") and not is_cut):
        yield database
        return
    connection = _connect(database)
    try:
        if users_statement := options.get("sessioninitstatement"):
            connection.createStatement().execute(users_statement)
        connection.setAutoCommit(False)
        connection.setTransactionIsolation(4)  # 4 is java.sql.Connection.TRANSACTION_REPEATABLE_READ.
        parts, lock = database.parts, None
        if not is_cut:
            name, pages = _first_row(connection, _SPLITTABLE_TABLE, options["dbtable"]) or ("", "0")
            if (count := min(most, int(pages) // LEAST_PAGES_A_CONNECTION)) < 2:
                yield database
                return
            parts = ranges("ctid", [f"'({int(pages) * place // count},0)'" for place in range(1, count)])
            # The lock keeps VACUUM FULL from moving rows to other pages during the read. Every reading connection takes
            # it too. NOWAIT avoids a deadlock: a reader would queue behind a VACUUM FULL that is itself waiting for
            # this first connection.
            lock = f"LOCK TABLE {name} IN ACCESS SHARE MODE NOWAIT"
            connection.createStatement().execute(lock)
        (snapshot,) = _first_row(connection, "SELECT pg_export_snapshot()")
        adopt = f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{snapshot}'"
        statements = ";\n".join(filter(None, [users_statement, adopt, lock]))
        yield replace(database, options={**options, "sessioninitstatement": statements}, parts=parts)
    finally:
        connection.close()


def _connect(database: DatabaseTable) -> Any:
    """Open a JDBC connection in the Spark driver's JVM.

    Spark's own connection code is used, so that the JDBC jar and the login are the same as for Spark's reads.
    """
    jvm: Any = database.spark._jvm
    sql = jvm.org.apache.spark.sql
    given = without(database.options, "partitioncolumn", "lowerbound", "upperbound")
    options = sql.execution.datasources.jdbc.JDBCOptions(jvm.PythonUtils.toScalaMap(given))
    return sql.jdbc.JdbcDialects.get(options.url()).createConnectionFactory(options).apply(-1)


def _first_row(connection: Any, query: str, *parameters: str) -> list[str]:
    statement = connection.prepareStatement(query)
    for place, parameter in enumerate(parameters, 1):
        statement.setString(place, parameter)
    rows = statement.executeQuery()
    return [rows.getString(place + 1) for place in range(rows.getMetaData().getColumnCount())] if rows.next() else []
