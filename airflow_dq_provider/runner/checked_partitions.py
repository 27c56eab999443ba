"""What earlier runs found in a partition, and whether that still holds or the partition must be checked again."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial

from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Run, RunStatus
from airflow_dq_provider.results.slices import is_table_fault
from airflow_dq_provider.rules.levels import prerequisites
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Rule, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.fingerprints import Fingerprints
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.source_labels import source_label
from airflow_dq_provider.store.partition_checks import runs_by_partition

Place = tuple[str, Partition]  # A table's name in lower case, and one of that table's partitions.


def runs_that_checked(request: Request, places: Collection[Place]) -> dict[Place, list[Run]]:
    """For each partition, the stored runs that have checked it, newest first.

    Only runs whose source had the same variables as this run's, such as `region=eu`, are included.
    """
    wanted = {(table, partition.value) for table, partition in places}
    stored = request.store.read(partial(runs_by_partition, places=wanted)) if request.store and places else {}
    found = {}
    for table, partition in places:
        source = source_label(request.settings.variables_of_source(table))
        runs = stored.get((table, partition.value), ())
        found[table, partition] = [run for run in runs if (run.source_variables or {}).get(table, "") == source]
    return found


@dataclass(frozen=True)
class CheckedPartition:
    """An earlier partition, or the rows whose partition is null, that a run may have to check again.

    It holds the runs that have checked the partition so far, if there are any.
    """

    request: Request
    book: RuleBook
    table: str  # The table's name in lower case, as `table_key` gives it.
    rules: list[Rule]  # The selected rules that would run on the partition.
    partition: Partition
    reference_date: datetime  # The reference date with which the partition would be checked again.
    checks: list[Run]  # The stored runs that have checked this partition, newest first.

    def is_due(self, fingerprints: Fingerprints) -> bool:
        """Whether the partition must be checked: it has unchecked rows, or its data or rules have changed.

        It must also be checked if its failure has already failed an earlier try of the current run, so that a retry
        fails too.
        """
        if not any(map(_has_verdict, self.checks)):
            return fingerprints.may_have_rows(self.table, self.reference_date)
        outdated = [rule for rule in self.rules if not self._has_checked(rule, fingerprints)]
        return self._has_rule_to_run(outdated) or self._has_failed_this_date

    def is_checked_along_with(self, run_id: str) -> bool:
        """Whether to check this unchanged partition anyway, when the run `run_id` rechecks other tables for its date.

        That is needed if the run will replace this partition's stored results, as in a retry. It is also needed if the
        partition passed, but its outputs were not written because another table failed, which may now be repaired.
        """
        if any(run.run_id == run_id for run in self.checks):
            return True
        withheld = [run for run in self.checks[:1] if self.table in map(table_key, run.withheld_outputs or ())]
        return any(run.status is RunStatus.FAILED for run in withheld) and not self._failures

    @cached_property
    def results(self) -> list[Result]:
        """For each rule that has run on this partition, its current result, which no later run has replaced."""
        request, value = self.request, self.partition.value
        if not (self.checks and request.store):
            return []
        run = request.run.model_copy(update={"reference_date": self.reference_date})
        found = request.store.standing_results(run, request.settings, self.table, value)
        return [each for each in found if each.partition_value == value]

    @property
    def own_failures(self) -> list[Result]:
        """The partition's current results that would fail this run, which leaves out rules that it has not selected."""
        unselected = {rule.rule_id for rule in self.book.left_out}
        return [each for each in self._failures if each.rule_id not in unselected]

    def _has_checked(self, rule: Rule, fingerprints: Fingerprints) -> bool:
        """Whether the rule's last run on this partition has a verdict, and the rule and data are unchanged since."""
        for run in self.checks:
            if stored := (run.fingerprints or {}).get(rule.rule_id):
                return _has_verdict(run) and fingerprints.is_unchanged(rule, self.reference_date, stored)
        return False

    def _has_rule_to_run(self, outdated: list[Rule]) -> bool:
        """Whether any of these rules would really run, and not be skipped because a level it waits for fails here."""
        ids = {rule.rule_id for rule in outdated}
        failed_levels = {each.rule_level for each in self._failures if each.rule_id not in ids} if ids else set()
        levels = {rule.rule_level for rule in outdated}
        return any(failed_levels.isdisjoint(prerequisites(self.book, level)) for level in levels)

    @property
    def _has_failed_this_date(self) -> bool:
        """Whether an earlier try of today's run rechecked this old partition, and a selected rule still fails on it.

        That try failed, and a retry must not pass merely because the bad rows have not changed since.
        """
        options, zone = self.book.options_of(self.table), self.request.settings.time_zone
        dates = filter(None, (run.rechecked_for for run in self.checks))
        today = Partition.of(options, self.request.run.reference_date, zone)
        return today in (Partition.of(options, date, zone) for date in dates) and bool(self.own_failures)

    @cached_property
    def _failures(self) -> list[Result]:
        """The partition's current results that would fail a run, except those of disabled or deleted rules."""
        enabled = {rule.rule_id for rule in self.book} | {rule.rule_id for rule in self.book.left_out}
        broken = filter(self.request.run.fail_on.is_broken_by, self.results)
        return [each for each in broken if each.rule_id in enabled or is_table_fault(each)]


def _has_verdict(run: Run) -> bool:
    """Whether the run passed or failed, as opposed to having crashed or still running."""
    return run.status in (RunStatus.PASSED, RunStatus.FAILED)
