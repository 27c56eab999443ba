"""Tests that writing an output replaces only files that this package wrote, or that the user has told it to adopt."""

import pytest

from airflow_dq_provider.engine.runtime.session import configured
from airflow_dq_provider.settings import sources
from tests.support.warehouse import POSITIVE, contents

DAY = ("--reference-date", "2024-01-31")


@pytest.mark.parametrize("name", ["customers.parquet", "_delta_log/0.json", "region=eu/x.csv", ".notes"])
def test_a_file_of_someone_else_is_refused_by_name(published, name):
    (published.clean / name).parent.mkdir(exist_ok=True)
    (published.clean / name).write_text("theirs")
    before = contents(published.folder / "out")
    assert f"would overwrite {name}," in published.run(status=2)
    assert contents(published.folder / "out") == before


def test_a_file_that_another_spark_job_appended_is_refused(published, spark):
    spark.read.parquet(str(published.clean)).write.parquet(str(published.clean), mode="append")
    assert "would overwrite part-" in published.run(status=2)
    assert published.published() == [1, 1, 2, 2]


def test_an_output_with_no_manifests_is_replaced_once_it_is_adopted(warehouse, spark):
    days = spark.sql("SELECT * FROM VALUES (7, 7, '2024-01-30'), (8, 8, '2024-01-31') AS t(id, v, day)")
    days.write.partitionBy("day").parquet(str(warehouse.clean))
    warehouse.configure({"path": "days", "format": "csv"})
    warehouse.set_rules(POSITIVE, partition_column="day")
    warehouse.deliver(1, name="days/day=2024-01-31/rows.csv")

    assert f"dqctl adopt {warehouse.clean}" in warehouse.run(*DAY, status=2)
    assert "folders adopted: 2" in warehouse.dqctl("adopt")
    warehouse.run(*DAY)

    assert warehouse.published() == [1, 7]


def test_the_folders_of_a_writers_option_are_adopted_as_one(warehouse, spark):
    spark.sql("SELECT 7 AS id, 7 AS v").write.partitionBy("v").parquet(str(warehouse.clean))
    warehouse.configure({"clean": {"path": "out/clean", "options": {"partitionBy": "v"}}})
    warehouse.set_rules(POSITIVE)
    warehouse.dqctl("adopt")
    for rows in ([1], [2, 3]):
        warehouse.deliver(*rows)
        warehouse.run()
    assert warehouse.published() == [2, 3]


def test_an_output_can_be_partitioned_by_several_columns(warehouse):
    source = {"schema": None, "clean": {"path": "out/clean", "options": {"partitionby": "a, b"}}}
    warehouse.configure(source)
    warehouse.set_rules(POSITIVE)
    (warehouse.folder / "t.csv").write_text("id,v,a,b\n1,1,x,y\n")
    warehouse.run()
    assert warehouse.published(warehouse.clean / "a=x/b=y") == [1]


def test_samples_may_not_share_the_folder_of_a_quarantine(warehouse):
    warehouse.configure(samples={"enabled": True, "path": "out/bad/"})
    warehouse.set_rules(POSITIVE)
    warehouse.deliver(1, (2, -1))
    assert "would overwrite the samples in samples.path" in warehouse.run(status=2)


def test_the_tables_partition_column_is_refused_in_partition_by(warehouse):
    warehouse.configure(
        {
            "path": "days",
            "format": "csv",
            "clean": {"path": "out", "options": {"partitionBy": "day"}},
            "quarantine": None,
        }
    )
    warehouse.set_rules(POSITIVE, partition_column="day")
    warehouse.deliver(1, name="days/day=2024-01-31/rows.csv")
    assert "partition_column gets its folders anyway" in warehouse.run(*DAY, status=2)


def test_a_finer_partition_is_not_added_inside_a_coarser_one(warehouse):
    warehouse.configure({"path": "days", "format": "csv"})
    warehouse.set_rules(POSITIVE, partition_column="day")
    warehouse.deliver(1, name="days/day=2024-01-31/hour=00/rows.csv")
    warehouse.run(*DAY)
    warehouse.set_rules(partition_column="day,hour", partition_format="%Y-%m-%d,%H")
    assert "is to hold a folder for each hour" in warehouse.run(*DAY, status=2)


def test_a_table_with_a_log_is_not_adopted(published):
    (published.clean / "_delta_log").mkdir()
    assert "holds _delta_log" in published.dqctl("adopt", status=2)


def test_a_run_with_no_partition_leaves_partition_folders(warehouse):
    warehouse.configure({"path": "days", "format": "csv"})
    warehouse.set_rules(POSITIVE, partition_column="day")
    warehouse.deliver(1, name="days/day=2024-01-31/rows.csv")
    warehouse.run(*DAY)
    warehouse.set_rules()
    assert "never replaces partition folders" in warehouse.run(*DAY, status=2)
    assert (warehouse.clean / "day=2024-01-31").is_dir()


def test_a_partition_is_not_added_to_a_folder_of_unpartitioned_rows(published):
    published.configure({"path": "days", "format": "csv"})
    published.set_rules(partition_column="day")
    published.deliver(3, name="days/day=2024-01-31/rows.csv")
    assert "is to hold a folder for each day" in published.run(*DAY, status=2)


def test_an_output_is_never_its_own_source_whatever_reads_it(published, spark):
    published.configure({"path": "out/clean", "format": "org.apache.spark.sql.parquet", "schema": None})
    with configured(spark, {"spark.sql.sources.useV1SourceList": ""}):
        assert "would overwrite the files of t" in published.run(status=2)
    assert published.published() == [1, 2]


def test_an_output_behind_a_link_is_replaced_where_it_is(published):
    published.clean.rename(real := published.folder / "real")
    published.clean.symlink_to(real)
    published.deliver(3)
    published.run()
    assert (published.clean.is_symlink(), published.published(real)) == (True, [3])


def test_a_format_with_its_own_commit_gets_the_verified_rows(warehouse, spark, monkeypatch):
    """Formats that commit their own writes, such as Hudi, are tested with ORC, because Spark comes with no Hudi jar."""
    monkeypatch.setattr(sources, "TABLE_FORMATS", ("orc",))
    warehouse.configure({"clean": {"path": "out/clean", "format": "orc"}})
    warehouse.set_rules(POSITIVE)
    for rows in ([1], [2, (3, -1)]):
        warehouse.deliver(*rows)
        warehouse.run()
    assert [row.id for row in spark.read.orc(str(warehouse.clean)).collect()] == [2]
    (warehouse.clean / "_dq_manifest").unlink()
    assert "of which it has no record" in warehouse.run(status=2)
