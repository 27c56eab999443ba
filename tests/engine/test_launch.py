import os
import re
from pathlib import Path

import pytest

from airflow_dq_provider.engine.runtime import jvm_options
from airflow_dq_provider.settings.settings import Settings


def flags(*args, **kwargs):
    return jvm_options.local_options(*args, **kwargs)["spark.driver.defaultJavaOptions"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_class_archive_is_saved_by_the_second_run_and_used_once_it_is_there():
    runs = [flags(may_save_archive=may_save) for may_save in (False, False, True, True, True)]
    assert ["Archive" in each for each in runs] == [False, False, False, True, False]

    archive = Path(re.search('ArchiveClassesAtExit=(.*?)"', runs[3])[1])
    archive.touch()
    assert f"SharedArchiveFile={archive}" in flags()


def test_an_archive_that_a_killed_run_never_wrote_is_saved_later(tmp_path):
    runs = [flags(may_save_archive=True) for _ in range(4)]
    [mark] = tmp_path.glob("cache/*/*.saved")
    os.utime(mark, (0, 0))
    runs += [flags(may_save_archive=True) for _ in range(3)]
    assert ["ArchiveClassesAtExit" in each for each in runs] == [False, True, False, False, False, True, False]


def test_saving_an_archive_removes_those_whose_install_is_gone(tmp_path):
    (folder := tmp_path / "cache/airflow-dq-provider").mkdir(parents=True)
    for name, install in {"kept": tmp_path, "lost": tmp_path / "gone"}.items():
        (folder / f"{name}.jsa").touch()
        (folder / f"{name}.1.saved").write_text(str(install))

    flags(may_save_archive=True), flags(may_save_archive=True)

    assert [file.name for file in folder.glob("*.jsa")] == ["kept.jsa"]


def test_a_cache_that_cannot_be_written_costs_only_the_archive(tmp_path):
    (tmp_path / "cache").touch()
    assert "Archive" not in flags(may_save_archive=True) + flags(may_save_archive=True)


@pytest.fixture
def tiny_source(tmp_path):
    (tmp_path / "t.csv").write_text("a\n1\n")
    return Settings().with_tables({"t": str(tmp_path / "t.csv")})


def test_a_small_job_goes_without_the_optimising_compiler(tiny_source):
    assert "TieredStopAtLevel" in flags(tiny_source, ["T"])


def test_a_job_with_a_catalog_table_keeps_the_optimising_compiler(tiny_source):
    assert "TieredStopAtLevel" not in flags(tiny_source, ["t", "in_the_catalog"])


def test_a_job_with_large_files_keeps_the_optimising_compiler(tiny_source, monkeypatch):
    monkeypatch.setattr(jvm_options, "_SMALL_JOB_BYTES", 4)
    assert "TieredStopAtLevel" not in flags(tiny_source, ["t"])


@pytest.fixture
def spark_defaults(tmp_path, monkeypatch):
    """Point Spark at an empty configuration folder, and give the path at which a test can write spark-defaults.conf."""
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    return tmp_path / "spark-defaults.conf"


def test_the_parallel_collector_is_chosen_if_the_user_names_none(spark_defaults):
    assert "UseParallelGC" in flags()


def test_a_collector_named_in_the_settings_is_left_alone(spark_defaults):
    assert "UseParallelGC" not in flags(Settings(spark_options={"spark.driver.extraJavaOptions": "-XX:+UseZGC"}))


def test_a_collector_named_in_spark_defaults_is_left_alone(spark_defaults):
    spark_defaults.write_text("spark.driver.extraJavaOptions -XX:+UseG1GC")
    assert "UseParallelGC" not in flags()


def test_a_collector_named_in_the_environment_is_left_alone(spark_defaults, monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseSerialGC")
    assert "UseParallelGC" not in flags()
