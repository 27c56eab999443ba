"""The words for results, numbers and times, shared by the console, alerts, JUnit, HTML reports and web pages."""

import math
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.names import first_few as first_few  # The pages' templates call it as `say.first_few`.
from airflow_dq_provider.reports import limits
from airflow_dq_provider.reports.characters import unmistakable, visible
from airflow_dq_provider.results.groups import label_of
from airflow_dq_provider.results.health import Period, ResultPoint
from airflow_dq_provider.results.overall import Overall
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, counts_rows
from airflow_dq_provider.rules.rule import table_key

TRIAL = "This run is a trial. It overrode the configured data or rules, so it counts for no gate, history or overview."

# The words that users see for two of a run's states. Every other state is shown under its own name.
STATES = {"error": "crashed", "held_back": "held back"}

_LONGEST_OBSERVED_VALUE = 200
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def number(value: float | Decimal | None) -> str:
    if value is None:
        return ""
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.2f}".removesuffix(".00") if 1e5 <= math.fabs(value) < 1e15 else f"{value:,.6g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rate(percent: float | None) -> str:
    """A pass rate as text such as `99.9%`. It is rounded down, so that 100% is shown only when nothing failed."""
    return "" if percent is None else f"{math.floor(round(percent * 10, 9)) / 10:g}%"


def share(percent: float | None) -> str:
    """A percentage as text with three significant digits, such as `0.00125%`.

    A tiny share never shows as 0%, and a share just under 100 never shows as 100%.
    """
    return "" if percent is None else rate(percent) if percent > 99.9 else f"{Decimal(f'{percent:.3g}'):f}%"


def duration(length: timedelta | None) -> str:
    """A length of time in its largest unit and the next smaller one, such as `2 d 3 h`."""
    if length is None:
        return ""
    seconds = round(length.total_seconds())
    for (unit, size), (smaller, small_size) in pairwise(_UNITS):
        if seconds >= size:
            rest = seconds % size // small_size
            return f"{seconds // size} {unit}" + (f" {rest} {smaller}" if rest else "")
    return f"{seconds} s"


def ago(moment: datetime) -> str:
    length = datetime.now(UTC) - moment
    if abs(length) < timedelta(minutes=1):
        return "just now"
    rough = " ".join(duration(abs(length)).split()[:2])
    return f"{rough} ago" if length > timedelta() else f"in {rough}"


def local_time(moment: datetime, zone: ZoneInfo) -> str:
    # A time such as a mute's end at 9999-12-31 23:59 overflows when converted to a zone east of UTC. Such a time is
    # shown unconverted.
    with suppress(OverflowError):
        moment = moment.astimezone(zone)
    return f"{moment:%Y-%m-%d %H:%M}"


def dates(period: Period) -> str:
    """A period as text, such as `2025-03-01 to 2025-03-30`. A start that is not at midnight also shows its time."""
    return f"{local_time(period.start, period.zone).removesuffix(' 00:00')} to {period.days[-1]}"


def brief(value: Any, most: int = 300) -> str:
    text = value if isinstance(value, str) and value else exact_json.dumps(value)
    return visible(text if len(text) <= most else f"{text[:most]}…")


def datum(value: Any, most: int = 300) -> str:
    """Write a value from the data or from a kwarg so that stray spaces and invisible characters can be seen."""
    return brief(unmistakable(value), most)


def check_name(expectation_type: str) -> str:
    return expectation_type.removeprefix("expect_").replace("_", " ")


def part(result: Result | ResultPoint, usual_table: str | None = None) -> str:
    """A label that tells apart one rule's results on different data, such as `region=eu · 2025-03-01`.

    It has the values of the variables in the source's location, and the partition. The table's name comes first if
    `usual_table` is given and the result is of another table.
    """
    is_unusual = usual_table is not None and table_key(usual_table) != table_key(result.table_name)
    parts = result.table_name * is_unusual, result.source_variables, result.partition_value
    return visible(" · ".join(filter(None, parts)))


def observed(result: Result) -> str:
    """The text for the "Observed" field of a page or report: the value that a rule measured, or what it counted."""
    value, unexpected = result.observed_value, result.unexpected_count
    if limits.group_counts(result):
        return _groups_by_state(result)
    if limits.counts_findings(result):
        return (
            ""
            if result.status not in (Status.PASSED, Status.FAILED)
            else counted(int(result.metric_value or 0), "finding")
        )
    if unexpected is not None and limits.is_set(result.kwargs, "count_distinct"):
        return f"{counted(value or 0, 'distinct unexpected value')} in {counted(unexpected, 'row')}"
    if value is None:
        # A check that compares a column's distinct values with a list counts no rows, so it has no `element_count`. Its
        # `missing_count` is not a count of nulls: it is how many of the listed values the column lacks.
        absent = result.missing_count if result.element_count is None else None
        counts = {f"unexpected{_unexpected_share(result)}": unexpected, "listed but absent": absent}
        return ", ".join(f"{count:,} {words}" for words, count in counts.items() if count is not None)
    return _numbers(result)[0] or datum(value)


def _unexpected_share(result: Result) -> str:
    """The share of unexpected rows as text to put after their count, such as ` (0.25%)`, or "" if it is zero.

    More digits are shown if rounding would mislead: 1.004% must not read as 1% when the rule allows at most 1%.
    """
    percent, allowance = limits.unexpected_share(result), limits.allowance(result.kwargs)
    text = share(percent)
    if allowance and allowance.is_percent and (float(text[:-1]) > allowance.most) != (percent > allowance.most):
        text = f"{percent:.8g}%"
    return f" ({text})" if percent else ""


def _numbers(result: Result) -> list[str]:
    """The observed number, the expected minimum and the expected maximum as three texts, each "" if absent.

    They are rounded, unless that would mislead: a failing 5.0000001 must not read as 5 when the maximum is 5.
    """
    is_number = type(result.observed_value) in (int, float, Decimal)
    values = [result.observed_value if is_number else None, result.expected_min, result.expected_max]
    texts = [*map(number, values)]
    exact = {Decimal(str(value)) for value in values if value is not None}
    is_strict = limits.is_set(result.kwargs, "strict_min") or limits.is_set(result.kwargs, "strict_max")
    if len(exact) > len({*filter(None, texts)}) and (result.success is False or is_strict):
        return ["" if value is None else f"{value:,}".removesuffix(".0") for value in values]
    return texts


def unjudged_rows(result: Result) -> str:
    """The number of rows that the rule skipped because their value is null, as text, or "" if it skipped none."""
    return number(result.missing_count) if result.missing_count and result.element_count is not None else ""


def _groups_by_state(result: Result) -> str:
    """Summarise the result of a rule that has `group_by`, as in `50 groups: 2 failed, 48 passed`."""
    counts = limits.group_counts(result)
    states = ", ".join(f"{count:,} {state}" for state, count in counts.items())
    return f"{counted(result.observed_value['groups'], 'group')}: {states}"


def bad_group_count(result: Result) -> int:
    return sum(limits.group_counts(result).get(state, 0) for state in ("error", "failed", "warned"))


def failing_groups(result: Result, most: int) -> list[tuple[str, str]]:
    """The worst groups that failed or had an error, for a rule with `group_by`, as pairs of label and message.

    If there are more than `most`, a last pair says how many are left out.
    """
    bad = [group for group in (result.groups or [])[:most] if group["status"] in (Status.FAILED, Status.ERROR)]
    lines = [(visible(label_of(group["key"])), visible(group["message"] or "")) for group in bad]
    more = bad and bad_group_count(result) - len(bad)
    return [*lines, (f"and {more:,} more", "")] if more else lines


def expected(result: Result) -> str:
    """The text for the "Expected" field of a page or report, such as `at most 1% unexpected` or `1 to 5`."""
    if limits.counts_findings(result):
        return "nothing unusual"
    own = _allowed(result.kwargs) if limits.limits_the_unexpected(result) else _range(result)
    others = {key: value for key, value in result.kwargs.items() if key not in ("warn", "group_by")}
    text = "in each group: " * bool(limits.group_counts(result)) + (own or _listed(others))
    warn = limits.warning_limits(result)
    return text + (f"; warn: {_warning_limit(result, warn)}" if warn else "")


def _warning_limit(result: Result, warn: dict[str, Any]) -> str:
    """Describe the rule's warning limits, which are in its kwarg `warn`, for the "Expected" field of a report.

    A single limit on unexpected rows is worded like the rule's main limit, as in `at most 1% unexpected`.
    """
    if len(warn) == 1 and limits.allowance(warn):
        others = {key: value for key, value in result.kwargs.items() if key not in limits.ALLOWANCES}
        return _allowed(others | warn)
    return _listed(warn)


def _allowed(kwargs: dict[str, Any]) -> str:
    """Describe how many unexpected rows or values a rule's kwargs allow, as in `at most 1% unexpected`."""
    what = "distinct unexpected values" if limits.is_set(kwargs, "count_distinct") else "unexpected"
    if kwargs.get("must_be") is not None:
        return f"{what} {brief(kwargs['must_be'])}"
    if (allowance := limits.allowance(kwargs)) and allowance.most:
        amount = f"{Decimal(f'{allowance.most:.8g}'):f}%" if allowance.is_percent else number(allowance.most)
        return f"at most {amount} {what}"
    by_variable = {key: kwargs[key] for key in limits.ALLOWANCES if isinstance(kwargs.get(key), dict)}
    return _listed(by_variable) or "none unexpected"


def _range(result: Result) -> str:
    """Describe the range that a rule allows its measured value, as in `above 1 and at most 5`, or "" if it has none."""
    kwargs, (_, low, high) = result.kwargs, _numbers(result)
    # `expected_min` and `expected_max` hold only numbers, so a range of dates is taken from the rule's kwargs.
    if not (low or high):
        low, high = ("" if kwargs.get(key) is None else brief(kwargs[key]) for key in ("min_value", "max_value"))
    above, below = limits.is_set(kwargs, "strict_min"), limits.is_set(kwargs, "strict_max")
    if low and high and not (above or below):
        parts = [low if low == high else f"{low} to {high}"]
    else:
        ends = (("above" if above else "at least", low), ("below" if below else "at most", high))
        parts = [f"{word} {end}" for word, end in ends if end]
    parts += [f"at most {brief(kwargs['max_age'])} old"] if "max_age" in kwargs else []
    return " and ".join(parts + ([] if kwargs.get("must_be") is None else [brief(kwargs["must_be"])]))


def _listed(kwargs: dict[str, Any]) -> str:
    return brief(", ".join(f"{key} {datum(value)}" for key, value in kwargs.items())) if kwargs else ""


def message(result: Result) -> str:
    """The result's message without its leading rule id, which is shown beside the message anyway."""
    return visible((result.message or "").removeprefix(f"rule {result.rule_id!r}: "))


def finding(result: Result) -> str:
    """What the rule found, as a phrase for the console and for alerts.

    That is the result's message if it has one, and otherwise its count of unexpected rows or its observed value.
    The likeliest cause follows the message, if the run found one.
    """
    if result.message:
        return message(result) + (f". Likely cause: {visible(result.causes[0]['text'])}" if result.causes else "")
    if limits.group_counts(result):
        return _groups_by_state(result)
    if result.observed_value is not None and not (result.unexpected_count and result.element_count):
        return f"observed {brief(exact_json.dumps(result.observed_value), _LONGEST_OBSERVED_VALUE)}"
    if result.element_count is None:
        return ""
    return f"{result.unexpected_count:,} unexpected in {result.element_count:,} rows"


def muted_among(results: Sequence[Result], status: str) -> str:
    """A note such as `2 muted`, which says how many of the results with `status` (failed or error) were muted.

    Returns "" if none was.
    """
    count = sum(result.muted and result.success is False and result.status == status for result in results)
    return f"{count:,} muted" if count else ""


def overall(runs: Overall) -> str:
    """Explain the joint verdict of several runs, as in `Runs: 1 passed, 1 failed. Level 3 did not run.`"""
    counts = ", ".join(f"{count:,} {STATES.get(state, state)}" for state, count in runs.states.items())
    levels = f"Level{'s' * (len(runs.missing_levels) > 1)} {', '.join(map(str, runs.missing_levels))}"
    return f"Runs: {counts}." + f" {levels} did not run." * bool(runs.missing_levels)


def console_status(result: Result) -> str:
    """The text for a result in the console's "Status" column, such as `passed` or `FAILED (critical)`.

    A failure or error that is not muted is in capitals and has its severity.
    """
    if result.muted:
        return f"{result.status} (muted)"
    return result.status if result.success is not False else f"{result.status.upper()} ({result.severity})"


def rows_command(result: Result) -> str:
    """The `dqctl rows` command line with which a user can list the rows that failed in a stored result.

    Returns "" if the result has no failing rows, or reports a fault of the whole table, such as malformed records.
    """
    has_rows = result.success is False and result.unexpected_count and counts_rows(result)
    if not has_rows or result.expectation_type in TABLE_FAULTS.values():
        return ""
    ids = [result.run_id, result.rule_id]
    end_of_options = ["--"] if any(each.startswith("-") for each in ids) else []
    return shlex.join(["dqctl", "rows", *end_of_options, *ids])


def is_web_address(text: str | None) -> bool:
    return bool(re.fullmatch(r"https?://\S+", text or "", re.IGNORECASE))
