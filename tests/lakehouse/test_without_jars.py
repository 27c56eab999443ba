"""Tests on a JVM Spark with no jars for Delta, Iceberg or S3: errors name the missing jar, and catalog outputs work."""

from uuid import uuid4

import pytest

from airflow_dq_provider.cli.options import read_settings
from airflow_dq_provider.doctor import findings
from airflow_dq_provider.engine.reading.lakehouse import table_logs
from airflow_dq_provider.engine.runtime.jars import advice_for
from airflow_dq_provider.engine.runtime.setup_faults import advice_on, without_secrets
from tests.lakehouse.lake import MONDAY, TUESDAY, Delta, Iceberg, rows
from tests.support.checking import check, rule
from tests.support.warehouse import POSITIVE, Warehouse


def test_each_fault_of_the_setup_has_its_own_remedy(spark, tmp_path):
    delta, iceberg = Delta(tmp_path / "d", rows(1)), Iceberg(tmp_path / "i", rows(1))
    cases = [
        (delta.path, "io.delta:delta-spark"),
        ({"path": delta.path, "format": "delta"}, "--spark sail"),
        (iceberg.path, "org.apache.iceberg:iceberg-spark-runtime"),
        ({"path": str(tmp_path), "format": "parqet"}, "Spark does not know 'parqet'"),
        ({"path": f"{tmp_path}/d/none.avro", "format": "avro"}, "spark-avro"),
        (
            {"format": "kafka", "options": {"kafka.bootstrap.servers": "127.0.0.1:1", "subscribe": "t"}},
            "spark-sql-kafka",
        ),
        ({"format": "jdbc", "options": {"url": "jdbc:none://127.0.0.1/x", "dbtable": "t"}}, "no JDBC driver"),
        ({"path": "s3a://bucket/t", "options": {"fs.s3a.endpoint": "http://127.0.0.1:1"}}, "spark-hadoop-cloud"),
        ("nothing://bucket/t", "Spark does not know 'nothing'"),
        ({"path": f"{tmp_path}/[a", "format": "text"}, "could not be opened"),
    ]
    sources = {f"t{place}": source for place, (source, _) in enumerate(cases)}
    rules = [rule("table_row_count_to_equal", table=name, value=1) for name in sources]
    messages = [result.message for result in check(spark, rules, {}, settings={"sources": sources})]
    wrong = [each for each, (_, part) in zip(messages, cases, strict=True) if part not in each or "try_cast" in each]
    assert wrong == []


def test_spark_reads_the_logs_that_say_which_version_to_ask_the_jar_for(spark, tmp_path):
    delta, iceberg = Delta(tmp_path / "d 1", rows(1)), Iceberg(tmp_path / "i", rows(1))
    delta.append(rows(2))
    log = table_logs.delta_log(spark, delta.path, {})
    assert (log.heads, [version for _, version in sorted(log.history())]) == ({"main": 1}, [0, 1])
    log = table_logs.iceberg_log(spark, table_logs.newest_metadata_file(spark, iceberg.path, {}), {})
    assert log.heads == {"main": iceberg.version}


@pytest.mark.parametrize(
    ("name", "version", "package"),
    [
        ("delta", "3.5.6", "io.delta:delta-spark_2.12:3.3"),
        ("delta", "4.2.0", "io.delta:delta-spark_4.2_2.13:4.4"),
        ("delta", "9.0.0", "the newest Spark for which we know a release is 4.2"),
        ("iceberg", "4.1.1", "iceberg-spark-runtime-4.1_2.13"),
        ("avro", "3.5.6", "org.apache.spark:spark-avro_2.12:3.5.6"),
    ],
)
def test_the_advice_names_the_package_for_this_spark(name, version, package):
    assert package in advice_for(name, version)


def test_a_denial_is_explained_without_its_text():
    denial = "java.nio.file.AccessDeniedException: s3a://b/t: key AKIA123 (Status Code: 403)"
    assert advice_on(denial).startswith("its storage denied access")
    assert without_secrets("s3a://id:se/cret@b/t, k", {"fs.s3a.secret.key": "k"}) == "s3a://***@b/t, ***"


def test_doctor_names_the_missing_jar_until_it_is_given(tmp_path):
    Delta(tmp_path, rows(1))
    project = Warehouse(tmp_path)
    source = {"path": "t", "schema": None, "clean": {"path": "out", "format": "iceberg"}, "quarantine": None}
    project.configure(source)
    found = {each.subject: each for each in findings(lambda: read_settings(project.config, None, None), {}, None)}
    assert (found["Jar for delta"].exit_status, found["Jar for iceberg"].exit_status) == (3, 3)
    assert "DeltaSparkSessionExtension" in found["Jar for delta"].text
    given = {
        "spark.jars": "delta-spark_2.13-4.0.1.jar,iceberg-spark-runtime-4.0_2.13-1.10.1.jar",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    }
    project.configure(source, spark_options=given)
    assert "Jar for" not in project.dqctl("doctor")


@pytest.mark.parametrize("table_format", ["delta", "iceberg"])
def test_an_output_without_its_jar_says_which(spark, tmp_path, table_format):
    project = Warehouse(tmp_path)
    project.configure({"clean": {"path": "out/clean", "format": table_format}})
    project.set_rules(POSITIVE)
    project.deliver(1)
    assert f"needs a jar for {table_format}" in project.run(status=3)


def test_a_plain_catalog_table_has_its_partitions_and_runs_replaced(spark, tmp_path):
    project, clean, bad = Warehouse(tmp_path), f"clean_{uuid4().hex}", f"bad_{uuid4().hex}"
    project.configure({"path": "days", "format": "csv", "clean": {"table": clean}, "quarantine": {"table": bad}})
    project.set_rules(POSITIVE, partition_column="day")

    def ids(table):
        return sorted(row.id for row in spark.table(table).collect())

    for day, run_id, delivered in [
        (MONDAY, "a", [1, (2, -1)]),
        (TUESDAY, "{b}'", [3, (4, -1)]),
        (TUESDAY, "{b}'", [5]),
    ]:
        project.deliver(*delivered, name=f"days/day={day}/rows.csv")
        project.run("--reference-date", day, "--run-id", run_id)
    assert (ids(clean), ids(bad)) == ([1, 5], [2])
    project.set_rules(POSITIVE)
    assert "never replaces" in project.run(status=2)
    project.dqctl("adopt")
    (tmp_path / f"days/day={MONDAY}/rows.csv").unlink()
    project.run()
    assert ids(clean) == [5]
    project.configure({"path": None, "schema": None, "table": clean, "clean": {"table": f"default.{clean}"}})
    assert "would overwrite the files of t" in project.run(status=2)
