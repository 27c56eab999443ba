import subprocess
import sys

import pytest
from sqlalchemy import MetaData, NullPool, create_engine
from sqlalchemy.schema import CreateIndex, CreateTable

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.groups import Group
from airflow_dq_provider.results.health import ResultPoint
from airflow_dq_provider.results.history import Acceptance
from airflow_dq_provider.results.profiles import ProfiledSlice
from airflow_dq_provider.results.publications import Publication
from airflow_dq_provider.results.result import EarlierValue, Result, Sample, TableStats
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.results.schema_history import SchemaChange
from airflow_dq_provider.rules.changes import Change
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Level, TableOptions
from airflow_dq_provider.store import Store, tables
from tests.support.databases import sql

START_ON_CUE = """
import sys
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.store import Store
from tests.store.test_runs import report

store = Store(sys.argv[1])
print(flush=True)
sys.stdin.read()
store.finish_run(report(store.begin_run(Run()), *map(str, range(50))))
"""


def definitions(engine):
    found = MetaData()
    found.reflect(engine, only=list(tables.metadata.tables))
    statements = [*map(CreateTable, found.sorted_tables)]
    statements += [CreateIndex(index) for table in found.sorted_tables for index in table.indexes]
    return sorted(str(statement.compile(engine)) for statement in statements)


def test_migrations_build_the_defined_tables(database_url):
    engine = create_engine(database_url, poolclass=NullPool)
    Store(database_url).read_rules()
    migrated = definitions(engine)
    sql(database_url, "DROP VIEW dq_latest_results")
    tables.metadata.drop_all(engine)
    tables.metadata.create_all(engine)
    assert migrated == definitions(engine)
    assert sql(database_url, "SELECT * FROM dq_alembic_version") == [(str(tables.SCHEMA_VERSION),)]


def test_tables_have_the_columns_of_the_model():
    assert {
        name: set(table.c.keys()) - {"id", "ordinal", "imported_digest", "process", "heartbeat_at"}
        for name, table in tables.metadata.tables.items()
        if name not in ("dq_notices", "dq_replaced_failures", "dq_groups", "dq_earlier_values", "dq_columns")
    } == {
        "dq_rules": set(RULE_COLUMNS),
        "dq_levels": set(Level.model_fields),
        "dq_tables": set(TableOptions.model_fields),
        "dq_runs": set(Run.model_fields),
        "dq_results": set(Result.model_fields) - {"groups"},
        "dq_stats": set(TableStats.model_fields),
        "dq_errors": set(Sample.model_fields),
        "dq_acceptances": set(Acceptance._fields),
        "dq_profiles": set(ProfiledSlice._fields),
        "dq_mutes": set(Mute.model_fields),
        "dq_publications": set(Publication._fields),
        "dq_schema_changes": set(SchemaChange._fields) - {"new_name"},
        "dq_changes": set(Change.model_fields),
    }
    assert set(tables.dq_replaced_failures.c.keys()) - {"id"} <= set(ResultPoint._fields)
    assert set(EarlierValue._fields) == set(tables.dq_earlier_values.c.keys()) - {"id"}
    assert set(Group.__annotations__) - {"key"} <= set(tables.dq_groups.c.keys())


def test_an_interrupted_creation_is_completed_beside_airflows_version(database_url):
    sql(database_url, "CREATE TABLE alembic_version (version_num TEXT)", "INSERT INTO alembic_version VALUES ('af')")
    Store(database_url).read_rules()
    sql(database_url, "DELETE FROM dq_alembic_version", "DROP VIEW dq_latest_results", "DROP TABLE dq_runs")
    assert Store(database_url).recent_runs(1) == []
    assert sql(database_url, "SELECT * FROM alembic_version") == [("af",)]


def test_a_newer_store_is_refused_untouched(database_url):
    Store(database_url).read_rules()
    sql(database_url, "UPDATE dq_alembic_version SET version_num = '999'")
    with pytest.raises(UsageError, match=r"version 999.*Upgrade"):
        Store(database_url).begin_run(Run())
    assert sql(database_url, "SELECT version_num, (SELECT count(*) FROM dq_runs) FROM dq_alembic_version") == [
        ("999", 0)
    ]


@pytest.mark.slow
def test_processes_that_start_together_on_no_store_all_succeed(database_url, pytestconfig):
    command = [sys.executable, "-c", START_ON_CUE, database_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) for _ in range(6)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 6
    assert sql(database_url, "SELECT count(*) FROM dq_results") == [(300,)]


@pytest.mark.slow
def test_a_current_store_needs_no_slow_import(sqlite_url):
    Store(sqlite_url).read_rules()
    code = f"import sys; from airflow_dq_provider.store import Store; Store({sqlite_url!r}).read_rules()"
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True).split()
    assert {"alembic", "airflow", "pyspark", "sqlalchemy"}.intersection(modules) == {"sqlalchemy"}
