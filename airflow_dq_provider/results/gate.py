"""What stored runs say of a set of rules, as those who wait for checked data ask."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import was_not_run
from airflow_dq_provider.results.run import WINDOW_RUN_ID, FailOn, Report, RunStatus
from airflow_dq_provider.results.slices import Slice, is_table_fault, standing
from airflow_dq_provider.rules.rule import table_key


class Gate:
    """A rule has passed once it has on each slice that the reports hold. Trials say nothing.

    A report that is still running has the results of its last attempt. Their passes no longer vouch for the data, and
    their failures leave the rule unchecked until the run has ended.
    """

    def __init__(
        self, reports: Iterable[Report], fail_on: FailOn, is_asked_for: Callable[[Result], bool] = lambda _: True
    ) -> None:
        self._is_broken = fail_on.for_the_data.is_broken_by
        self._own_faults: dict[tuple[str, str], str | None] = {}  # By run and rule.
        self._running: set[str] = set()
        results = [each for report in reports for each in self._verdicts(report) if is_asked_for(each)]
        counting = standing((result for result in results if not result.is_trial), _slice_of)
        of_slices = {
            _slice_of(result): result.rule_id
            for result in counting
            if is_table_fault(result) and self._is_broken(result) and result.run_id not in self._running
        }
        self._faults: dict[str, list[str | None]] = defaultdict(list)  # By rule, one for each slice.
        self._awaited: set[str] = set()
        for result in counting:
            if result.run_id in self._running:
                self._awaited.add(result.rule_id)
            else:
                fault = self._own_faults[result.run_id, result.rule_id] or of_slices.get(_slice_of(result))
                self._faults[result.rule_id].append(fault)

    def failed(self, rule_ids: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(fault for rule_id in rule_ids for fault in self._faults.get(rule_id, ()) if fault))

    def unchecked(self, rule_ids: Iterable[str]) -> list[str]:
        return [rule_id for rule_id in rule_ids if rule_id not in self._faults or rule_id in self._awaited]

    def _verdicts(self, report: Report) -> list[Result]:
        """The results that say something, after noting what each of them fails for."""
        if report.status is RunStatus.RUNNING:
            self._running.add(report.run_id)
        of_tables = {
            table_key(result.table_name): result.rule_id
            for result in report.results
            if is_table_fault(result) and self._is_broken(result)
        }
        levels_run = {result.rule_level for result in report.results if not was_not_run(result)}
        verdicts = []
        for result in report.results:
            held_back = result.is_held_back or (not report.success and result.rule_level not in levels_run)
            fault = result.rule_id if self._is_broken(result) else of_tables.get(table_key(result.table_name))
            self._own_faults[result.run_id, result.rule_id] = f"{result.rule_id} (held back)" if held_back else fault
            # A pass whose outputs are not there opens nothing.
            if fault or report.status not in (RunStatus.ERROR, RunStatus.RUNNING):
                # A rule that was held back could not be checked, and that outweighs its earlier pass.
                verdicts.append(result.model_copy(update={"status": Status.ERROR}) if held_back else result)
        return verdicts


def _slice_of(result: Result) -> Slice:
    """The reference dates that a gate was given all stand for the same data, but each window of a stream is its own."""
    return Slice.of(result) if WINDOW_RUN_ID.fullmatch(result.run_id) else Slice.undated(result)
