"""Running all monitors on a partition or table, and reporting each problem only once.

One problem, such as a double load, can trip several monitors. It is reported by the one that is nearest to its cause.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.checks.monitoring import arrival
from airflow_dq_provider.checks.monitoring.few_values import shifts_of_the_mix, vanished_and_new_values
from airflow_dq_provider.checks.monitoring.findings import USUAL_SCHEMA_CHANGES, Case, Finding, SchemaChange
from airflow_dq_provider.checks.monitoring.nulls import nulls
from airflow_dq_provider.checks.monitoring.scale import scale
from airflow_dq_provider.checks.monitoring.schema_changes import schema_changes
from airflow_dq_provider.rules.monitors import Monitor
from airflow_dq_provider.rules.rule import Severity

_MOST_IN_A_MESSAGE = 5
_MOST_IN_A_RESULT = 50
_SEVERITY_RANK = {Severity.INFO: 0, Severity.WARNING: 1, Severity.CRITICAL: 2}
# These monitors find that rows are missing or extra, which changes what all other monitors measure. So their findings
# can be reported as the cause of other findings.
_MONITORS_OF_ROWS = (Monitor.FRESHNESS, Monitor.DAY_END, Monitor.REPEATS, Monitor.VOLUME, Monitor.VALUES, Monitor.MIX)
_MONITORS_OF_COLUMNS = (Monitor.NULLS, Monitor.VALUES, Monitor.MIX, Monitor.SCALE)
_DETECTORS: Sequence[Callable[[Case], list[Finding]]] = (
    schema_changes,
    arrival.delays,
    arrival.repeats,
    arrival.volume,
    nulls,
    vanished_and_new_values,
    shifts_of_the_mix,
    scale,
)


@dataclass(frozen=True)
class Verdicts:
    """What all monitors found in one partition or table, divided into findings to report and their side effects."""

    case: Case
    reported: Mapping[Monitor, Sequence[Finding]]
    # The findings that are only side effects of another finding, such as a high row count after a double load. Each is
    # listed under the monitor that reports the underlying problem.
    consequences: Mapping[Monitor, Sequence[Finding]]

    @classmethod
    def of(cls, case: Case, severities: Mapping[Monitor, Severity], muted: Collection[Monitor] = ()) -> "Verdicts":
        """Run the monitors on a partition or table, and work out which findings are side effects of others.

        `severities` has the monitors that this run checks. Findings of other monitors are dropped, so that they cannot
        hide a finding as their side effect.
        """
        detectors = _DETECTORS if case.today["rows"] else [arrival.missing_slice]
        found = [each for detect in detectors for each in detect(case) if each.monitor in severities]
        reported, consequences = defaultdict(list), defaultdict(list)
        causes: list[Finding] = []
        # A finding is treated as a side effect only of one that is at least as severe. Otherwise a critical finding
        # could hide behind a warning, and the run would pass when it should fail. A muted monitor fails no run, so it
        # counts as a warning at most.
        weights = {monitor: _SEVERITY_RANK[severity] for monitor, severity in severities.items()}
        weights |= {monitor: min(weights[monitor], _SEVERITY_RANK[Severity.WARNING]) for monitor in muted}
        for finding in _causes_first(found):
            weight = weights[finding.monitor]
            cause = next(
                (each for each in causes if weights[each.monitor] >= weight and _explains(each, finding)), None
            )
            if cause:
                consequences[cause.monitor].append(finding)
            else:
                causes.append(finding)
                reported[finding.monitor].append(finding)
        return cls(case, dict(reported), dict(consequences))

    def subjects(self, monitor: Monitor) -> list[str]:
        """The unusual measurements, such as `nulls:price`, in a monitor's findings and their side effects."""
        return sorted({each.subject for each in (*self.reported.get(monitor, ()), *self.consequences.get(monitor, ()))})

    def outcome(self, monitor: Monitor, changes: Collection[SchemaChange] = USUAL_SCHEMA_CHANGES) -> Outcome:
        """The outcome of one monitor's rule.

        The number for charts is the row count for the monitor `volume`, and the number of findings for the others.
        """
        found = [each for each in self.reported.get(monitor, ()) if each.message and each.is_among(changes)]
        is_volume = monitor is Monitor.VOLUME
        observed = self.case.today["rows"] if is_volume else len(found)
        expected = arrival.usual_rows(self.case) if is_volume else None
        if found:
            details = [{"column": each.column or None, **each.details} for each in found[:_MOST_IN_A_RESULT]]
            message = _message(found, self.consequences.get(monitor, ()))
            shown = observed if is_volume else details
            return Outcome(False, message, shown, expected=expected, metric_value=observed)
        if reason := self._reason_to_skip(monitor):
            return Outcome(None, reason, observed if is_volume else None, expected=expected, metric_value=observed)
        return Outcome(True, observed_value=observed if is_volume else None, expected=expected, metric_value=observed)

    def _reason_to_skip(self, monitor: Monitor) -> str | None:
        for cause, findings in self.consequences.items():
            if any(each.monitor is monitor for each in findings):
                return f"unusual, but reported with its cause by the monitor '{cause}'"
        if not self.case.today["rows"]:
            return None if monitor is Monitor.FRESHNESS else "there are no rows to judge"
        if monitor in _MONITORS_OF_COLUMNS and not self.case.today["nulls"]:
            return "no column is watched; check monitor_columns and monitor_ignore against the table's columns"
        everything = self.case.earlier.all_slices
        needed = {Monitor.SCHEMA: 1, Monitor.REPEATS: arrival.FEWEST_FOR_REPEATS}.get(monitor, everything.needed)
        if (count := len(everything.with_rows)) < needed:
            return f"too little history: of earlier slices, this monitor needs {needed} and has {count}"
        return None


def _causes_first(found: Collection[Finding]) -> list[Finding]:
    """Order the findings so that each comes after those that could have caused it."""
    changed_rows = max((each.rows for each in found if each.monitor is Monitor.VOLUME), default=0)

    def rank(finding: Finding) -> tuple[int, float]:
        # Duplicate rows or a vanished value are blamed for a change in the row count only if they account for at least
        # half of that change.
        is_most = finding.rows >= changed_rows / 2
        match finding.monitor:
            case Monitor.SCHEMA | Monitor.FRESHNESS | Monitor.DAY_END:
                place = 0
            case Monitor.REPEATS:
                place = 1 if is_most else 5
            case Monitor.NULLS | Monitor.SCALE:
                place = 2 if finding.stands_alone else 8
            case Monitor.VALUES:
                place = 3 if is_most else 6
            case Monitor.VOLUME:
                place = 4
            case Monitor.MIX:
                place = 7
        return place, -finding.rows

    return sorted(found, key=rank)


def _explains(cause: Finding, finding: Finding) -> bool:
    """Whether `finding` could be a mere side effect of `cause`."""
    if cause.monitor is finding.monitor:
        return cause.monitor in (Monitor.REPEATS, Monitor.FRESHNESS, Monitor.DAY_END)
    if finding.column and finding.column == cause.column:
        return True
    return cause.monitor in _MONITORS_OF_ROWS and not finding.stands_alone


def _message(found: Sequence[Finding], consequences: Sequence[Finding]) -> str:
    parts = [each.message for each in found[:_MOST_IN_A_MESSAGE]]
    parts += [f"And {len(found) - len(parts)} more columns"] if len(found) > len(parts) else []
    parts += [f"The slice has {each.message}" for each in consequences if each.monitor is Monitor.VOLUME]
    named = {"", *(each.column for each in found), *(each.details.get("new_name") for each in found)}
    others = dict.fromkeys(f"{each.monitor} of {each.column}" for each in consequences if each.column not in named)
    if others:
        more = f" and {len(others) - _MOST_IN_A_MESSAGE} more" if len(others) > _MOST_IN_A_MESSAGE else ""
        parts.append(f"Also unusual: {', '.join(list(others)[:_MOST_IN_A_MESSAGE])}{more}")
    return ". ".join(parts)
