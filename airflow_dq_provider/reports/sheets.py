"""Writing pass rates (a scorecard) or a run's results as rows: CSV for a spreadsheet, or a table for a terminal."""

import csv
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from io import StringIO
from typing import Any

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.spreadsheets import defused
from airflow_dq_provider.reports import wording
from airflow_dq_provider.reports.console import render_table
from airflow_dq_provider.results.health import Scorecard
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report


def scorecard_csv(card: Scorecard) -> bytes:
    def hours(length: timedelta | None) -> float | None:
        return None if length is None else round(length / timedelta(hours=1), 3)

    headings = [card.by, "results", "passed", "failed", "pass_rate", "incidents", "recovered", "still_failing"]
    rows = (
        [
            *(score.name, score.judged, score.passed, score.judged - score.passed, score.rate),
            *(len(score.durations), len(score.recoveries), score.still_open),
            *(hours(score.mean_recovery), hours(score.median_recovery)),
        ]
        for score in card.scores
    )
    return _csv([*headings, "mean_hours_to_recover", "median_hours_to_recover"], rows)


def scorecard_text(card: Scorecard, width: int) -> str:
    headings = [card.by.capitalize(), "Pass rate", "Results", "Incidents", "Still failing", "Mean time to recover"]
    rows = [
        [
            "(none)" if score.name is None else str(score.name),
            wording.rate(score.rate),
            *map(wording.number, (score.judged, len(score.durations), score.still_open)),
            wording.duration(score.mean_recovery),
        ]
        for score in card.scores
    ]
    total = card.total
    rate = f"{wording.rate(total.rate)} of {wording.counted(total.judged, 'result')} passed"
    failing = f"Still failing: {total.still_open:,}" + f", of which {total.still_muted:,} muted" * bool(
        total.still_muted
    )
    totals = f"\n{wording.dates(card.period)}: {rate}. {failing}.\n" if total.judged else ""
    return render_table(headings, rows, width) + totals


def results_csv(reports: Iterable[Report]) -> bytes:
    return _csv(
        list(Result.model_fields), (result.to_row().values() for report in reports for result in report.results)
    )


def csv_line(cells: Iterable[Any]) -> bytes:
    text = StringIO()
    csv.writer(text).writerow(map(_cell, cells))
    return text.getvalue().encode(errors="backslashreplace")


def _csv(headings: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    return b"".join(map(csv_line, [headings, *rows]))


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return defused(value)
    return "" if value is None else value.isoformat() if isinstance(value, datetime) else exact_json.dumps(value)
