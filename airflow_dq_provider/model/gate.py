"""What stored runs say of a set of rules, as those who wait for checked data ask."""

from collections.abc import Iterable

from airflow_dq_provider.model.outcomes import HELD_BACK, TABLE_FAULTS, was_not_run
from airflow_dq_provider.model.result import Status
from airflow_dq_provider.model.run import FailOn, Report, RunStatus


class Gate:
    """Each rule's latest result counts. `reports` come oldest first."""

    def __init__(self, reports: Iterable[Report], fail_on: FailOn) -> None:
        self._faults: dict[str, str | None] = {}
        for report in reports:
            broken = {result.rule_id for result in report.results if fail_on.for_the_data.is_broken_by(result)}
            of_tables = {
                result.table_name.lower(): result.rule_id
                for result in report.results
                if result.rule_id in broken and result.expectation_type in TABLE_FAULTS.values()
            }
            levels_run = {result.rule_level for result in report.results if not was_not_run(result)}
            for result in report.results:
                held_back = not report.success and result.rule_level not in levels_run
                held_back |= result.status is Status.SKIPPED and (result.message or "").startswith(HELD_BACK)
                fault = result.rule_id if result.rule_id in broken else of_tables.get(result.table_name.lower())
                if fault or report.status is not RunStatus.ERROR:  # A pass whose outputs are not there opens nothing.
                    self._faults[result.rule_id] = f"{result.rule_id} (held back)" if held_back else fault

    def failed(self, rule_ids: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self._faults.get, rule_ids))))

    def unchecked(self, rule_ids: Iterable[str]) -> list[str]:
        return [rule_id for rule_id in rule_ids if rule_id not in self._faults]
