"""The command `dqctl report`, which writes a run's results, or a scorecard of pass rates over a period."""

import re
import sys
from datetime import UTC, datetime, time, timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    StoreOption,
    VariablesOption,
    read_settings,
    required_store,
    terminal_width,
)
from airflow_dq_provider.common.errors import UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.store import Store

_HISTORY = 30  # A run's HTML report shows up to this many results of each rule, and this many days of the pass rate.
_MOST_DAYS = 3700
# Matches a length of time in whole days or longer units, such as `30d` or `2 weeks`, but not `36h`.
_WHOLE_DAYS = re.compile(r"(\d+\s*(d|w|mo|y)[a-z]*\s*)+", re.IGNORECASE)


class ReportFormat(StrEnum):
    HTML = "html"
    CSV = "csv"
    JUNIT = "junit"
    TABLE = "table"


class By(StrEnum):
    OWNER = "owner"
    TABLE = "table"
    LEVEL = "level"


_EXTENSIONS = {".html": "html", ".htm": "html", ".csv": "csv", ".xml": "junit", ".txt": "table"}


def report(
    named: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="Default: the latest run.")] = None,
    run_id: Annotated[str | None, typer.Option("--run-id", metavar="ID", help="The same as RUN_ID.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")
    ] = None,
    kind: Annotated[
        ReportFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the file's extension, else table."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A scorecard from this date, or of this long: 30d.")
    ] = None,
    by: Annotated[By | None, typer.Option(case_sensitive=False, help="The scorecard's rows. Default: owner.")] = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Write a run with its history, or a scorecard of pass rate and time to recover, as HTML, CSV or JUnit XML."""
    from airflow_dq_provider.common.user_files import write_bytes

    is_scorecard = since is not None or by is not None
    if sum([named is not None, run_id is not None, is_scorecard]) > 1:
        raise UsageError("Name one run, or ask for a scorecard with --since and --by, but not both.")
    if kind is None and output and output.suffix.lower() not in _EXTENSIONS:
        raise UsageError(f"End the name {output} in .html, .csv, .xml or .txt, or pass --format.")
    kind = kind or ReportFormat(_EXTENSIONS[output.suffix.lower()] if output else "table")
    if is_scorecard and kind is ReportFormat.JUNIT:
        raise UsageError("JUnit XML holds one run. Leave out --since and --by, or write HTML or CSV.")
    settings = read_settings(config, store, variables)
    opened, zone = required_store(settings), ZoneInfo(settings.time_zone)
    if is_scorecard:
        content = _scorecard(opened, _start("30d" if since is None else since, zone), by or By.OWNER, zone, kind)
    else:
        opened.end_lost_runs()
        content = _run(opened, run_id if named is None else named, zone, kind)
    if output:
        write_bytes(output, content, replace=True)
        print(f"Wrote {output}.", file=sys.stderr)
    else:
        typer.echo(content, nl=False)


def _start(since: str, zone: ZoneInfo) -> datetime:
    """Turn `--since` into the time at which the scorecard's period starts.

    `30d` means 30 calendar days of which today is the last, as in the Data Quality web pages.
    """
    from airflow_dq_provider.settings.moments import past_moment

    text = since.strip().removeprefix("-")
    start = past_moment("--since", text, zone.key, "30d")
    if (datetime.now(zone) - start).days > _MOST_DAYS:
        raise UsageError("--since should be in the past, by ten years at most.")
    if _WHOLE_DAYS.fullmatch(text):
        return datetime.combine(min(start + timedelta(days=1), datetime.now(zone)).date(), time(), zone)
    return start


def _scorecard(store: "Store", start: datetime, by: By, zone: ZoneInfo, kind: ReportFormat) -> bytes:
    from airflow_dq_provider.reports import html, sheets
    from airflow_dq_provider.results.health import EVERYONE, Grouping, Period, Scorecard
    from airflow_dq_provider.store.incidents import incidents_in
    from airflow_dq_provider.store.pass_counts import Tallies

    period = Period.between(start, datetime.now(UTC), zone)
    days, incidents = store.read(lambda db: (Tallies().by_day(db, period, EVERYONE), incidents_in(db, period)))
    card = Scorecard.of(period, Grouping(by), days, incidents)
    if not card.scores:
        print(f"No result has a reference date since {period.days[0]}. Reach further with --since.", file=sys.stderr)
    if kind is ReportFormat.TABLE:
        return sheets.scorecard_text(card, terminal_width()).encode()
    return sheets.scorecard_csv(card) if kind is ReportFormat.CSV else html.scorecard_report(card)


def _run(store: "Store", run_id: str | None, zone: ZoneInfo, kind: ReportFormat) -> bytes:
    from airflow_dq_provider.reports import html, junit, sheets
    from airflow_dq_provider.reports.console import overall_summary, render_report
    from airflow_dq_provider.results.health import EVERYONE, Grouping, Period, Scorecard
    from airflow_dq_provider.results.overall import Overall
    from airflow_dq_provider.store.pass_counts import Tallies
    from airflow_dq_provider.store.points import histories_up_to, in_full
    from airflow_dq_provider.store.runs import each_alone

    reports = store.latest_reports() if run_id is None else each_alone(store.named_report(run_id))
    # If the store has no runs, refuse every format but HTML, because a CI job would take an empty report for a pass.
    if not reports and kind is not ReportFormat.HTML:
        raise UsageError("The store has no runs yet. Start one with `dqctl run`, or check --store and --config.")
    # A report of the latest runs, or of several runs, ends with one overall verdict, which also lists the rule levels
    # that never ran. If the user named a single run, there is no overall verdict, because levels that later runs
    # checked would wrongly be listed as never run.
    overall = Overall.of([each.run for each in reports]) if run_id is None or len(reports) > 1 else None
    if kind is ReportFormat.TABLE:
        width = terminal_width()
        texts = [render_report(each, width=width) for each in reports] + (overall_summary(reports) if overall else [])
        return "\n".join(f"{text}\n" for text in texts).encode()
    if kind is ReportFormat.CSV:
        return sheets.results_csv(reports)
    if kind is ReportFormat.JUNIT:
        return junit.junit_xml(reports, overall.missing_levels if overall else ())
    end = max((each.run.reference_date for each in reports), default=datetime.now(UTC))
    period = Period.last_days(_HISTORY, end, zone)
    card = Scorecard.of(period, Grouping.TABLE, store.read(lambda db: Tallies().by_day(db, period, EVERYONE)))
    return html.run_report(
        reports,
        lambda results: store.read(lambda db: histories_up_to(db, results, _HISTORY)),
        lambda points: store.read(lambda db: in_full(db, points)),
        card,
        overall,
    )
