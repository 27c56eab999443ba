import pytest

from airflow_dq_provider.engine import launch
from airflow_dq_provider.model.settings import Settings


def flags(*args, **kwargs):
    return launch.local_options(*args, **kwargs)["spark.driver.defaultJavaOptions"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_class_archive_is_saved_by_the_second_run_and_used_from_the_third():
    runs = [flags(may_save_archive=may_save) for may_save in (False, False, True, True, True, False)]

    assert ["ArchiveClassesAtExit" in each for each in runs] == [False, False, False, True, False, False]
    assert ["SharedArchiveFile" in each for each in runs] == [False] * 4 + [True] * 2


def test_a_cache_that_cannot_be_written_costs_only_the_archive(tmp_path):
    (tmp_path / "cache").touch()
    assert "Archive" not in flags(may_save_archive=True) + flags(may_save_archive=True)


def test_only_a_job_known_to_be_small_goes_without_the_optimising_compiler(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("a\n1\n")
    settings = Settings().with_tables({"t": str(tmp_path / "t.csv")})

    assert "TieredStopAtLevel" in flags(settings, ["T"])
    assert "TieredStopAtLevel" not in flags(settings, ["t", "in_the_catalog"])
    monkeypatch.setattr(launch, "_SMALL_JOB_BYTES", 4)
    assert "TieredStopAtLevel" not in flags(settings, ["t"])
