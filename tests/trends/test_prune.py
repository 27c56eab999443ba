import json
from dataclasses import replace
from datetime import timedelta

import pytest

from airflow_dq_provider.results.result import Sample
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store.secrets import saved_settings
from airflow_dq_provider.store.tables import dq_notices
from tests.support.commands import dqctl
from tests.support.databases import sql
from tests.trends.series import MONDAY, Series, limits, trend


def filled(url, days, **kwargs):
    """Store one run of a trend rule for each day, with the ids d0, d1 and so on and a sample row each.

    Return the series.
    """
    series = Series(url, tolerance=1, **kwargs)
    for day in range(days):
        series.run(day, 100 + day, run_id=f"d{day}")
        report = series.store.read_report(f"d{day}")
        series.store.begin_run(report.run)
        samples = [Sample(run_id=f"d{day}", rule_id="r", table_name="t", row_data={"x": 1})]
        series.store.finish_run(replace(report, run=report.run.model_copy(update={"attempt": 2}), samples=samples))
    return series


def prune(url, *options):
    return json.loads(dqctl("results", "prune", "--store", url, "--format", "json", *options))


def days_in(url, table):
    return sorted(int(run_id[1:]) for (run_id,) in sql(url, f"SELECT run_id FROM {table}"))


def test_old_runs_go_but_not_what_a_trend_or_a_recovery_needs(database_url):
    series = filled(database_url, 8, window=2)
    series.store.begin_run(Run(run_id="d99", reference_date=MONDAY))
    notice = {"listener": "l", "event": "e", "subject": "s", "reference_date": MONDAY, "sent_at": MONDAY}
    notices = [{**notice, "notice_key": str(day), "run_id": f"d{day}", "is_open": not day} for day in (0, 1)]
    series.store.write(lambda connection: connection.execute(dq_notices.insert(), notices))
    ranges = [limits(series.trial(day)) for day in (6, 7, 8)]

    preview = prune(database_url, "--older-than", "2024-01-07", "--dry-run")
    assert days_in(database_url, "dq_errors") == [*range(8)]
    assert prune(database_url, "--older-than", "2024-01-07") == preview | {"dry_run": False}

    assert preview["rows"] == {"dq_errors": 6, "dq_notices": 1, "dq_results": 3, "dq_runs": 3}
    left = [days_in(database_url, table) for table in ("dq_runs", "dq_results", "dq_errors", "dq_notices")]
    assert left == [[3, 4, 5, 6, 7, 99], [3, 4, 5, 6, 7], [6, 7], [0]]
    assert [limits(series.trial(day)) for day in (6, 7, 8)] == ranges
    sql(database_url, "UPDATE dq_notices SET is_open = false")
    assert prune(database_url, "--older-than", "2024-01-07")["rows"] == {"dq_notices": 1}


@pytest.mark.parametrize(
    "kwargs",
    [{"window": "3d", "offset": "1d"}, {"window": 2, "offset": 2}, {"method": "seasonal", "season": "3d", "window": 2}],
)
def test_a_series_that_is_all_old_keeps_its_window(sqlite_url, kwargs):
    series = filled(sqlite_url, 10, **kwargs)
    ranges = [limits(series.trial(day)) for day in (9, 10, 11)]
    assert prune(sqlite_url, "--older-than", "30 days")["runs"][:3] == ["d0", "d1", "d2"]
    assert [limits(series.trial(day)) for day in (9, 10, 11)] == ranges


def test_a_window_that_was_widened_in_the_store_counts(sqlite_url):
    filled(sqlite_url, 6, window=1).store.import_rules(RuleBook([trend(window=3)]))
    assert prune(sqlite_url, "--older-than", "1d")["runs"] == ["d0"]


@pytest.mark.parametrize(("table_name", "rule_id"), [("@volume", "rows"), ("${env}", "${env}:rows")])
def test_a_widened_window_counts_for_a_rule_that_runs_under_another_id(sqlite_url, table_name, rule_id):
    series = filled(sqlite_url, 6, window=1, fields={"rule_id": "t:rows"})
    series.store.import_rules(RuleBook([trend(window=3, fields={"table_name": table_name, "rule_id": rule_id})]))
    assert prune(sqlite_url, "--older-than", "1d")["runs"] == ["d0"]


def test_samples_can_go_before_their_runs(sqlite_url, in_folder):
    filled(sqlite_url, 3)
    (in_folder / "dq.yaml").write_text("samples: {path: samples}")
    for name in ("dq_run_id=d0", "dq_run_id=d2", "other"):
        (in_folder / "samples" / name).mkdir(parents=True)
    options = ["results", "prune", "--samples-older-than", MONDAY + timedelta(days=2)]
    assert "folders of samples: 1" in dqctl(*options, "--dry-run")
    assert "folders of samples: 1" in dqctl(*options)
    assert sorted(path.name for path in (in_folder / "samples").iterdir()) == ["dq_run_id=d2", "other"]
    assert (days_in(sqlite_url, "dq_runs"), days_in(sqlite_url, "dq_errors")) == ([0, 1, 2], [2])


def test_samples_go_from_the_path_that_their_run_had_although_the_settings_name_none(sqlite_url, in_folder):
    run = Series(sqlite_url).store.begin_run(Run(run_id="r/1", reference_date=MONDAY))
    saved = saved_settings(Settings(samples={"enabled": True, "path": str(in_folder / "samples")}))
    Series(sqlite_url).store.finish_run(Report.judged(run.model_copy(update={"settings": saved}), []))
    (folder := in_folder / "samples" / "dq_run_id=r%2F1").mkdir(parents=True)
    assert prune(sqlite_url, "--older-than", "1d")["runs"] == ["r/1"]
    assert not folder.exists()


def test_the_folder_of_a_run_without_samples_stays_as_it_may_be_a_quarantines(sqlite_url, in_folder):
    (in_folder / "dq.yaml").write_text("samples: {enabled: false, path: bad}")
    run = Series(sqlite_url).store.begin_run(Run(run_id="r", reference_date=MONDAY))
    saved = saved_settings(Settings(samples={"enabled": False, "path": str(in_folder / "bad")}))
    Series(sqlite_url).store.finish_run(Report.judged(run.model_copy(update={"settings": saved}), []))
    (folder := in_folder / "bad" / "dq_run_id=r").mkdir(parents=True)
    assert prune(sqlite_url, "--older-than", "1d")["runs"] == ["r"]
    assert folder.exists()


def test_a_run_stays_until_its_folder_of_samples_can_be_removed(sqlite_url, in_folder):
    filled(sqlite_url, 4, window=1)
    (in_folder / "dq.yaml").write_text("samples: {path: samples}")
    (in_folder / "samples").mkdir()
    (link := in_folder / "samples" / "dq_run_id=d0").symlink_to(in_folder)
    assert "Cannot remove" in dqctl("results", "prune", "--older-than", "1d", status=2)
    link.unlink()
    assert prune(sqlite_url, "--older-than", "1d")["runs"] == ["d0"]


def test_nothing_goes_without_a_clear_age(sqlite_url, in_folder):
    filled(sqlite_url, 4, window=1)
    assert "--older-than 90d" in dqctl("results", "prune", status=2)
    for age in ("90", "-5d", "soon", ""):
        assert "an age such as 90d" in dqctl("results", "prune", "--older-than", age, status=2)
    assert days_in(sqlite_url, "dq_runs") == [0, 1, 2, 3]


def test_an_ambiguous_or_future_age_is_refused(sqlite_url, in_folder):
    filled(sqlite_url, 4, window=1)
    for command in ("results prune --older-than", "results prune --samples-older-than", "report --since"):
        for age in ("6M", "6 m", "1y6m"):
            assert "6mo or 6min" in dqctl(*command.split(), age, status=2)
        assert "in the past" in dqctl(*command.split(), "2999-01-01", status=2)
    assert days_in(sqlite_url, "dq_runs") == [0, 1, 2, 3]


def test_a_dry_run_names_old_runs_and_removes_none(sqlite_url, in_folder):
    filled(sqlite_url, 4, window=1)
    for age in ("6mo", "6 Min"):
        assert prune(sqlite_url, "--older-than", age, "--dry-run")["runs"] == ["d0"]
    assert "Would remove runs before" in dqctl("results", "prune", "--dry-run")
    assert "Run d0 passed" in dqctl("results", "d0")
    assert "Run d3 passed" in dqctl("results")
