"""The gate: whether stored runs show that a set of rules has passed, for tasks that wait for checked data."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.rule_results import was_not_run
from airflow_dq_provider.results.run import WINDOW_RUN_ID, FailOn, Report, RunStatus
from airflow_dq_provider.results.slices import Slice, is_table_fault, standing
from airflow_dq_provider.rules.rule import table_key


class Gate:
    """Tells which rules have failed or are unchecked, from the reports of stored runs.

    A rule has passed only if its last result is a pass on every partition that it was checked on. Trial runs, which use
    substituted data or rules, are ignored.

    The report of a run that is being retried holds the previous attempt's results. A pass among those results is
    ignored, and a failure leaves its rule unchecked until the run has ended.
    """

    def __init__(
        self, reports: Iterable[Report], fail_on: FailOn, is_asked_for: Callable[[Result], bool] = lambda _: True
    ) -> None:
        self._is_broken = fail_on.for_the_data.is_broken_by
        # For each result, by (run id, rule id): the name under which it is reported as failed, such as the rule's id or
        # `orders:empty`. It is None if the result blocks nothing.
        self._fault_by_result: dict[tuple[str, str], str | None] = {}
        self._running_run_ids: set[str] = set()
        results = [each for report in reports for each in self._usable_results(report) if is_asked_for(each)]
        counting = standing((result for result in results if not result.is_trial), _slice_of)
        table_fault_by_slice = {
            _slice_of(result): result.rule_id
            for result in counting
            if is_table_fault(result) and self._is_broken(result) and result.run_id not in self._running_run_ids
        }
        # By rule id, an entry for each partition or other piece of data that the rule checked: the name under which to
        # report the failure there, or None if nothing blocks the rule there.
        self._faults: dict[str, list[str | None]] = defaultdict(list)
        self._awaited_rule_ids: set[str] = set()
        for result in counting:
            if result.run_id in self._running_run_ids:
                self._awaited_rule_ids.add(result.rule_id)
            else:
                fault = self._fault_by_result[result.run_id, result.rule_id]
                self._faults[result.rule_id].append(fault or table_fault_by_slice.get(_slice_of(result)))

    def failed(self, rule_ids: Iterable[str]) -> list[str]:
        """The names of the failures that keep these rules from counting as passed.

        A name is the rule's id, with "(held back)" added if an earlier failure kept the rule from running. If a
        built-in check of the rule's table failed instead, the name is that check's id, such as `orders:empty`.
        """
        return list(dict.fromkeys(fault for rule_id in rule_ids for fault in self._faults.get(rule_id, ()) if fault))

    def unchecked(self, rule_ids: Iterable[str]) -> list[str]:
        """The rules among `rule_ids` that have no usable result yet, or whose run is still going."""
        return [rule_id for rule_id in rule_ids if rule_id not in self._faults or rule_id in self._awaited_rule_ids]

    def _usable_results(self, report: Report) -> list[Result]:
        """The results of the report that can be trusted: all if the run has a verdict, and otherwise only the failures.

        This also notes each result's failure in `_fault_by_result`, and the run in `_running_run_ids` if it is running.
        """
        if report.status is RunStatus.RUNNING:
            self._running_run_ids.add(report.run_id)
        fault_by_table = {
            table_key(result.table_name): result.rule_id
            for result in report.results
            if is_table_fault(result) and self._is_broken(result)
        }
        levels_run = {result.rule_level for result in report.results if not was_not_run(result)}
        usable = []
        for result in report.results:
            held_back = result.is_held_back or (not report.success and result.rule_level not in levels_run)
            fault = result.rule_id if self._is_broken(result) else fault_by_table.get(table_key(result.table_name))
            self._fault_by_result[result.run_id, result.rule_id] = (
                f"{result.rule_id} (held back)" if held_back else fault
            )
            # A pass in a crashed or unfinished run does not count, as the run's outputs may not be written.
            if fault or report.status not in (RunStatus.ERROR, RunStatus.RUNNING):
                # A rule that an earlier failure kept from running is given the status `error`, so that it replaces an
                # older pass of that rule on the same data.
                usable.append(result.model_copy(update={"status": Status.ERROR}) if held_back else result)
        return usable


def _slice_of(result: Result) -> Slice:
    """A key for the data that a result is about: its table, source variables and partition.

    The reference date is normally left out, because a `Gate` treats all runs in its period as checks of the same data.
    It is kept for the time windows of a stream, as each window holds different data.
    """
    return Slice.of(result) if WINDOW_RUN_ID.fullmatch(result.run_id) else Slice.undated(result)
