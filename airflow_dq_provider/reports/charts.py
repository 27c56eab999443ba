"""Computing where a chart's dots, lines and bars go. The templates then draw them as SVG.

Positions on a full-size chart are percentages of its width and height.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from airflow_dq_provider.reports import limits, wording
from airflow_dq_provider.reports.time_axis import MOST_LABELS, TimeAxis, TimeRange, missed_turns
from airflow_dq_provider.results.health import Period, ResultPoint, Score
from airflow_dq_provider.results.result import Result

# Charted values are clamped to plus or minus this, so that the difference of two values cannot overflow to infinity.
_LARGEST = 1e300
# A rule's history is shown as a row of small bars, with a thin bar for each missed run. One gap between results gets at
# most this many thin bars, because more would make the bars of the real results too narrow to see.
_MOST_MISSED_BARS = 30

_VALUE, _SHARE, _COUNT, _GROUPS = "Observed value", "Unexpected rows", "Unexpected count", "Failing groups"
_FINDINGS = "Findings"


class Bars(NamedTuple):
    """A row of small bars that shows a history at a glance, with one bar for each day or run.

    `by_status` lists the bars of each status, which decides their colour. A bar is a pair of its position in the row
    and its height from 0 to 10.
    """

    width: int
    by_status: list[tuple[str, list[tuple[int, float]]]]


class ChartValue(NamedTuple):
    """One value on a chart, with the range in which its rule passes and the limits at which its rule warns."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    warnings: tuple[float, ...] = ()
    # The numbers in the rule's kwarg `must_be`, such as 1 and 5 in `< 1 or > 5`. The chart draws a line at each.
    edges: tuple[float, ...] = ()

    @property
    def limits(self) -> list[float]:
        return [limit for limit in (self.low, self.high, *self.edges) if limit is not None]


class _Column(NamedTuple):
    """One value on a chart, with its horizontal position `x`. Its allowed range is shaded from `left` to `right`."""

    reading: ChartValue
    status: str
    title: str
    x: float
    left: float
    right: float
    follows_a_gap: bool = False


class Mark(NamedTuple):
    x: float
    y: float
    status: str
    title: str


@dataclass(frozen=True)
class Chart:
    caption: str
    marks: list[Mark]
    labels: list[tuple[float, str]]  # The x position and text of each label under the chart.
    # The periods in which the rule was not checked. Each has its left edge, its width and its tooltip.
    gaps: Sequence[tuple[float, float, str]] = ()
    # The `points` text of each SVG polyline that joins the charted values. A gap in time or a missing value starts a
    # new polyline. This field and those below are empty if no result has a number, as the chart then shows only
    # statuses.
    lines: list[str] = field(default_factory=list)
    levels: list[tuple[float, str]] = field(default_factory=list)  # The y position and text of each grid line.
    band: str = ""  # The shaded area in which the rule passes, as an SVG path.
    limits: str = ""  # The lines at the limits beyond which the rule fails, as an SVG path.
    warnings: str = ""  # The lines at the rule's warning limits (its kwarg `warn`), as an SVG path.


def rate_chart(score: Score, period: Period) -> Chart:
    columns, labels, width = [], [], 100 / len(period.days)
    for at, (day, passed, judged) in enumerate(zip(period.days, score.passed_by_day, score.judged_by_day, strict=True)):
        rate, x = 100 * passed / judged if judged else None, round((at + 0.5) * width, 2)
        columns.append(
            _Column(ChartValue(rate), "plain", f"{day}: {passed:,} of {judged:,} ({wording.rate(rate)})", x, x, x)
        )
        labels.append((x, f"{day:%b} {day.day}"))
    lowest = min((each.reading.value for each in columns if each.reading.value is not None), default=0)
    return _chart(
        "Pass rate by day", columns, labels[:: -math.ceil(len(labels) / MOST_LABELS)], [min(lowest, 95), 100], "%"
    )


def history_chart(history: Sequence[Result], zone: ZoneInfo, span: TimeRange | None = None) -> Chart:
    """Lay out the chart of a rule's results over the time range `span`, by default from the first to the last.

    The chart shows the value that the rule measured, or how many rows or groups failed. If no result has a number, it
    shows only each result's status.
    """
    history = sorted(history, key=lambda result: result.reference_date)
    last_ran_at, caption = max(result.execution_date for result in history), _quantity(history)
    axis = TimeAxis([result.reference_date for result in history], zone, span, last_ran_at)
    columns = [
        _Column(_reading(result, caption), _mark(result), _title(result, zone), *place)
        for result, place in zip(history, axis.places, strict=True)
    ]
    readings = [each.reading for each in columns]
    if all(each.value is None for each in readings):
        return Chart("Status", [Mark(each.x, 50, each.status, each.title) for each in columns], axis.labels, axis.gaps)
    values = [value for each in readings for value in (each.value, *each.limits, *each.warnings) if value is not None]
    # A y axis that shows counts reaches at least 4. On a shorter one, grid lines would fall on fractions such as 0.5.
    extent = {_VALUE: values, _SHARE: [0, max(values) or 1]}.get(caption, [0, max(*values, 4)])
    return _chart(caption, columns, axis.labels, extent, "%" * (caption == _SHARE), axis.gaps)


def _quantity(history: Sequence[Result]) -> str:
    """Choose what the y axis of a rule's chart shows, such as "Observed value" or "Unexpected rows".

    A rule that was edited may have results of several kinds, so the newest result that has a number decides.
    """
    for result in reversed(history):
        if limits.group_counts(result):
            return _GROUPS
        if result.metric_value is not None:
            return _FINDINGS if limits.counts_findings(result) else _VALUE
        if result.unexpected_count is not None:
            allowance = limits.must_be(result.kwargs) or limits.allowance(result.kwargs)
            has_no_share = any(each.unexpected_count and not each.unexpected_percent for each in history)
            return _COUNT if has_no_share or (allowance and not allowance.is_percent) else _SHARE
    return _VALUE


def _reading(result: Result, quantity: str) -> ChartValue:
    groups, warn = limits.group_counts(result), limits.warning_limits(result)
    if groups or quantity == _GROUPS:
        return ChartValue(wording.bad_group_count(result) if groups and quantity == _GROUPS else None)
    if quantity == _FINDINGS:
        return ChartValue(result.metric_value)
    edges, warnings = _ends_of_must_be(result.kwargs, quantity), _ends_of_must_be(warn, quantity)
    if quantity == _VALUE and not limits.limits_the_unexpected(result):
        stricter = (warn.get(name) for name in ("min_value", "max_value"))
        warnings += tuple(float(limit) for limit in stricter if isinstance(limit, int | float | Decimal))
        return ChartValue(result.metric_value, result.expected_min, result.expected_max, warnings, edges)
    if result.unexpected_count is None:
        return ChartValue()
    values = {_VALUE: result.metric_value, _SHARE: limits.unexpected_share(result), _COUNT: result.unexpected_count}
    own, warning = (
        allowance.most if allowance and allowance.is_percent == (quantity == _SHARE) else None
        for allowance in map(limits.allowance, (result.kwargs, warn))
    )
    return ChartValue(values[quantity], None, own, warnings if warning is None else (warning,), edges)


def _ends_of_must_be(kwargs: Mapping[str, Any], quantity: str) -> tuple[float, ...]:
    limit = limits.must_be(kwargs)
    return tuple(sorted(map(float, limit.ends))) if limit and limit.is_percent == (quantity == _SHARE) else ()


def _tone(result: Result | ResultPoint) -> str:
    return "muted" if result.muted and result.status in ("failed", "error") else result.status


def _mark(result: Result) -> str:
    """The style of a result's dot on a chart, such as "passed", "failed" or "muted".

    A result that broke only the stricter limits in the kwarg `warn` is drawn as a warning, because its value still lies
    inside the shaded range.
    """
    return "warning" if result.is_warning_only and not result.muted else _tone(result)


def _title(result: Result, zone: ZoneInfo) -> str:
    expected = wording.expected(result) if result.success is not None else ""
    parts = (
        result.status,
        "muted" * (_tone(result) == "muted"),
        wording.observed(result),
        expected and f"expected {expected}",
    )
    return f"{wording.local_time(result.reference_date, zone)}: {', '.join(filter(None, parts))}"


def day_bars(score: Score) -> Bars:
    """A row of small bars with one for each day, whose height shows the share of that day's results that failed.

    A bar is low if all passed, clearly taller with any failure, and full if all failed. A day with no results gets only
    a thin line.
    """
    days = list(enumerate(zip(score.passed_by_day, score.judged_by_day, strict=True)))
    return Bars(
        len(days),
        [
            ("skipped", [(x, 0.4) for x, (_, judged) in days if not judged]),
            ("passed", [(x, 2) for x, (passed, judged) in days if judged and passed == judged]),
            ("failed", [(x, round(10 - 6 * passed / judged, 1)) for x, (passed, judged) in days if passed < judged]),
        ],
    )


def run_bars(history: Sequence[ResultPoint]) -> Bars:
    """A row of small bars with one for each of a rule's results, low for a pass and full for a failure or an error.

    A thin line stands for a skipped result, or for a run that seems to be missing, judging by how often the rule
    usually runs.
    """
    tones: list[str] = []
    for point, missed in zip(history, missed_turns([point.reference_date for point in history]), strict=True):
        tones += ["skipped"] * min(missed, _MOST_MISSED_BARS) + [_tone(point)]
    heights = {"skipped": 0.4, "passed": 3, "failed": 10, "error": 10, "muted": 10}
    return Bars(
        max(len(tones), 15),
        [(tone, [(x, height) for x, each in enumerate(tones) if each == tone]) for tone, height in heights.items()],
    )


def _chart(
    caption: str,
    columns: Sequence[_Column],
    labels: list[tuple[float, str]],
    extent: Sequence[float],
    unit: str,
    gaps: Sequence[tuple[float, float, str]] = (),
) -> Chart:
    ticks = _ticks(_bounded(min(extent)), _bounded(max(extent)))

    def y(value: float) -> float:
        return round(100 - (_bounded(value) - ticks[0]) / (ticks[-1] - ticks[0]) * 100, 2)

    marks: list[Mark] = []
    lines: list[list[str]] = [[]]
    for each in columns:
        value = each.reading.value
        if value is None or each.follows_a_gap:
            lines.append([])
        if value is not None:
            lines[-1].append(f"{each.x},{y(value)}")
        # A result with no value, such as an error, still gets a dot, at the bottom of the chart. A day with no results
        # on the pass-rate chart (status "plain") gets none.
        if value is not None or each.status != "plain":
            marks.append(Mark(each.x, 100 if value is None else y(value), each.status, each.title))
    return Chart(
        caption,
        marks,
        labels,
        gaps,
        lines=[" ".join(points) for points in lines if points],
        levels=[(y(tick), f"{tick:,.12g}{unit}") for tick in ticks],
        band="".join(_band(each, y) for each in columns if (each.reading.low, each.reading.high) != (None, None)),
        limits=_level_lines(columns, lambda reading: [*map(y, reading.limits)]),
        warnings=_level_lines(columns, lambda reading: [*map(y, reading.warnings)]),
    )


def _band(column: _Column, y: Callable[[float], float]) -> str:
    low, high = column.reading.low, column.reading.high
    top, bottom = 0 if high is None else y(high), 100 if low is None else y(low)
    return f"M{column.left} {top}H{column.right}V{max(bottom, top + 0.5)}H{column.left}Z"


def _level_lines(columns: Sequence[_Column], heights_of: Callable[[ChartValue], list[float]]) -> str:
    """An SVG path that draws the rule's limits as horizontal lines across the chart.

    Each result has its own limits. Where neighbouring results have the same ones, a single line spans them.
    """
    lines: list[tuple[float, float, list[float]]] = []
    for each in columns:
        heights = heights_of(each.reading)
        is_continued = bool(lines) and lines[-1][2] == heights and not each.follows_a_gap
        lines.append((lines.pop()[0] if is_continued else each.left, each.right, heights))
    return "".join(f"M{left} {y}H{right}" for left, right, heights in lines for y in heights)


def _ticks(low: float, high: float) -> list[float]:
    """The values for a chart's horizontal grid lines: evenly spaced round numbers that cover `low` to `high`."""
    if high - low <= max(abs(high) * 1e-9, 1e-300):
        margin = max(abs(high) / 10, 1)
        low, high = low - margin, high + margin
    power = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 5 >= high - low)
    return [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _bounded(value: float) -> float:
    return max(-_LARGEST, min(value, _LARGEST))
