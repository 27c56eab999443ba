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


def test_only_a_job_known_to_be_small_goes_without_the_optimising_compiler(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("a\n1\n")
    settings = Settings().with_tables({"t": str(tmp_path / "t.csv")})

    assert "TieredStopAtLevel" in flags(settings, ["T"])
    assert "TieredStopAtLevel" not in flags(settings, ["t", "in_the_catalog"])
    monkeypatch.setattr(jvm_options, "_SMALL_JOB_BYTES", 4)
    assert "TieredStopAtLevel" not in flags(settings, ["t"])


def test_a_collector_that_is_named_anywhere_else_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert "UseParallelGC" in flags()
    assert "UseParallelGC" not in flags(Settings(spark_options={"spark.driver.extraJavaOptions": "-XX:+UseZGC"}))
    (tmp_path / "spark-defaults.conf").write_text("spark.driver.extraJavaOptions -XX:+UseG1GC")
    assert "UseParallelGC" not in flags()
    (tmp_path / "spark-defaults.conf").unlink()
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseSerialGC")
    assert "UseParallelGC" not in flags()
