"""What a stream adds to a window's report: the rules that it skipped, and the rows that belong to no window."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

from airflow_dq_provider.reports.wording import counted
from airflow_dq_provider.results.result import Result, Status, TableStats
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule, Severity, spelling_among, table_key
from airflow_dq_provider.settings.streaming import Unjudged
from airflow_dq_provider.store import Store
from airflow_dq_provider.streams.ledger import Ledger

_CAUSES = {
    Unjudged.LATE: "came late, after the window had closed; raise streaming.watermark to wait longer",
    Unjudged.MALFORMED: "did not parse and had no event time, or opened a quote that never closes; repair the writer",
    Unjudged.NO_EVENT_TIME: "had no event time, or one before 1900; repair the writer, or give the source a filter",
    Unjudged.FUTURE: "had a time more than an hour in the future; check the writer's clock and time zone",
}
_SEVERITIES = {
    Unjudged.MALFORMED: Severity.CRITICAL,
    Unjudged.NO_EVENT_TIME: Severity.CRITICAL,
    Unjudged.FUTURE: Severity.WARNING,
}


@dataclass(frozen=True)
class WindowAdditions:
    """What a stream adds to a window's report: skipped rules, and results for rows that fit in no window."""

    level: int
    # For each source, how many rows fit in no time window, by reason. For example: `{"orders": {"late": 3}}`.
    unjudged: Mapping[str, Mapping[Unjudged, int]]
    skipped: Mapping[Rule, str]  # The rules that are not run on this window, each with the reason.
    emptiness: str  # The message for a source that has no rows in the window.
    mutes: Collection[Mute]
    # The owner of each source, from `dq_tables`. Results such as `orders:malformed` get that owner, so that alerts
    # about them reach the right team.
    owners: Mapping[str, str | None] = field(default_factory=dict)

    def added_to(self, report: Report) -> Report:
        skipped = (result_of(report.run, rule, Status.SKIPPED, message=why) for rule, why in self.skipped.items())
        results = {result.rule_id: self._reworded(result) for result in [*report.results, *skipped]}
        stats = {table_key(each.table_name): each for each in report.stats}
        for name, counts in self.unjudged.items():
            for fault in _faults(report.run, name, counts, self.mutes):
                merged = self._merged(fault, results)
                results[merged.rule_id] = merged
            known = stats.get(table_key(name)) or _no_rows(report.run, name)
            stats[table_key(name)] = known.model_copy(update={"late_count": counts.get(Unjudged.LATE, 0)})
        return replace(report, results=list(results.values()), stats=list(stats.values()))

    def _reworded(self, result: Result) -> Result:
        if result.expectation_type != TABLE_FAULTS["empty"] or result.status is not Status.FAILED:
            return result
        remedy = "look for an outage, or set streaming.allow_empty_windows"
        if late := self.unjudged.get(spelling_among(result.table_name, self.unjudged) or "", {}).get(Unjudged.LATE):
            remedy = f"{late:,} came late, so check whether the writer's times are stuck or behind"
        return result.model_copy(update={"message": f"{self.emptiness}; {remedy}"})

    def _merged(self, fault: Result, results: Mapping[str, Result]) -> Result:
        count = fault.unexpected_count or 0
        if existing := next((each for key, each in results.items() if key.lower() == fault.rule_id.lower()), None):
            # The report already has a result with this id, for malformed records inside the window. Add to it the count
            # of malformed rows that fit in no window.
            total, rows = (existing.unexpected_count or 0) + count, (existing.element_count or 0) + count
            counts = {"unexpected_count": total, "element_count": rows, "unexpected_percent": total / rows * 100}
            return existing.model_copy(update={**counts, "message": f"{existing.message}. Besides, {fault.message}"})
        return fault.model_copy(update={"rule_level": self.level, "owner": self.owners.get(fault.table_name)})


def _no_rows(run: Run, name: str) -> TableStats:
    dates = {"reference_date": run.reference_date, "execution_date": run.started_at}
    return TableStats.model_validate({"run_id": run.run_id, "table_name": name, "input_count": 0, **dates})


def waiting_failures(ledger: Ledger, run: Run, store: Store | None) -> list[str]:
    """Failure messages about the rows that fit in no window, such as malformed ones, and that no run has reported.

    There is a message for each source and reason, such as `orders:malformed`, that will fail the next window's run. The
    stream prints the messages at once, because the next window may not close for a long time.
    """
    waiting = {name: source.unjudged for name, source in ledger.sources.items() if source.unjudged}
    mutes = store.open_mutes() if store and waiting else ()
    faults = (fault for name, counts in waiting.items() for fault in _faults(run, name, counts, mutes))
    return [f"{fault.rule_id}: {fault.message}" for fault in faults if run.fail_on.is_broken_by(fault)]


def _faults(run: Run, name: str, counts: Mapping[Unjudged, int], mutes: Collection[Mute]) -> Iterator[Result]:
    for reason in filter(counts.__contains__, _SEVERITIES):
        rule_id, count = fault_id(name, reason), counts[reason]
        rule = Rule(
            rule_id=rule_id, table_name=name, expectation_type=TABLE_FAULTS[reason], severity=_SEVERITIES[reason]
        )
        message, is_muted = why_unjudged(reason, count), any(mute.covers(rule_id, name) for mute in mutes)
        yield result_of(run, rule, Status.FAILED, unexpected_count=count, message=message, muted=is_muted)


def fault_id(name: str, reason: Unjudged) -> str:
    return f"{name[: MAX_NAME_LENGTH - len(reason) - 1]}:{reason}"


def why_unjudged(reason: Unjudged, count: int) -> str:
    return f"{counted(count, 'row')} not judged: {_CAUSES[reason]}"
