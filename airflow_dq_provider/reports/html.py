"""The Jinja environment that reports and web pages share, and the reports that are a single HTML file."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from airflow_dq_provider.reports import charts, wording
from airflow_dq_provider.reports.characters import visible
from airflow_dq_provider.results.health import ResultPoint, Scorecard, worst_first
from airflow_dq_provider.results.overall import Overall, state_of
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report

# The most results that an HTML report shows. With this many the file is about 5 MB, which mail servers still accept.
_MOST_RESULTS = 5000


class _Part(NamedTuple):
    report: Report
    shown: list[Result]
    histories: Mapping[str, Sequence[ResultPoint]]
    # The full earlier results of each rule that failed, by rule id. The report draws charts only for those rules.
    charted: Mapping[str, Sequence[Result]]


def environment(*packages: str) -> Environment:
    """A Jinja environment that finds templates in the Python `packages`, and then in this package.

    A template that shows times must be rendered with a variable `zone`, the time zone to show them in.
    """
    jinja = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __name__.rpartition(".")[0])]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.globals |= {"say": wording, "charts": charts, "pages": None}
    jinja.filters |= {"local": _local, "state": state_of, "visible": visible}
    return jinja


def in_order(results: Sequence[Result]) -> list[Result]:
    """Sort results for display: failures and errors first, and then all other results by their rule's level.

    Among the failures and errors, the worst come first and muted ones last.
    """
    problems = sorted((r for r in results if r.success is False), key=lambda r: (r.muted, worst_first(r)))
    return problems + sorted((r for r in results if r.success is not False), key=lambda r: r.rule_level)


def run_report(
    reports: Sequence[Report],
    histories_of: Callable[[list[Result]], Mapping[str, Sequence[ResultPoint]]],
    in_full: Callable[[list[ResultPoint]], list[Result]],
    card: Scorecard,
    overall: Overall | None,
) -> bytes:
    """Render the HTML report of some runs. If there are too many results, only the worst are shown.

    `histories_of` is called with the shown results of each run, and returns their rules' histories by rule id. A
    history holds only a summary of each result, so `in_full` is called to fetch the complete results that the charts
    need.
    """
    shown = defaultdict(list)
    for result in in_order([result for report in reports for result in report.results])[:_MOST_RESULTS]:
        shown[result.run_id].append(result)
    parts = []
    for report in reports:
        results = shown[report.run_id]
        histories, charted = histories_of(results), defaultdict(list)
        for earlier in in_full(
            [point for each in results if each.success is False for point in histories[each.rule_id]]
        ):
            charted[earlier.rule_id].append(earlier)
        parts.append(_Part(report, results, histories, charted))
    return _file("report.html", card, parts=parts, overall=overall)


def scorecard_report(card: Scorecard) -> bytes:
    return _file("scorecard.html", card)


def _file(template: str, card: Scorecard, **values: Any) -> bytes:
    text = (
        environment().get_template(template).render(card=card, zone=card.period.zone, now=datetime.now(UTC), **values)
    )
    return text.encode(errors="backslashreplace")


@pass_context
def _local(context: Context, moment: datetime) -> str:
    return wording.local_time(moment, context["zone"])
