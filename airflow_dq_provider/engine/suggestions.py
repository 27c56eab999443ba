"""Suggesting rules for tables: summarising their data, deriving rules from that, and keeping the rules that pass."""

import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from pyspark.sql import SparkSession

from airflow_dq_provider.checks.base import Outcome
from airflow_dq_provider.checks.measures.by_group import ByGroup
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Asking
from airflow_dq_provider.checks.sql.groups import GroupId
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.suggesting.profile import Partitions, Profile, profile
from airflow_dq_provider.checks.suggesting.proposals import SuggestedTable, suggestions
from airflow_dq_provider.checks.suggesting.references import references_of
from airflow_dq_provider.common.durations import period_of_format
from airflow_dq_provider.common.errors import DQError, RuleError
from airflow_dq_provider.engine.checking import table_faults
from airflow_dq_provider.engine.checking.by_partition import as_check
from airflow_dq_provider.engine.checking.measurer import Measurer
from airflow_dq_provider.engine.checking.preparation import Prepared, prepare
from airflow_dq_provider.engine.checking.rounds import Evaluate, judge
from airflow_dq_provider.engine.reading import partition_discovery as discovery
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.several_partitions import PartitionGroups, has_other_partitions
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import DatedPartition, Partition
from airflow_dq_provider.rules.rule import Rule, TableOptions, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings

T = TypeVar("T")

# Rules are suggested from at most this many of the latest partitions. A year of days includes every season and holiday.
MOST_PARTITIONS = 366

_log = logging.getLogger("airflow_dq_provider.progress")


@dataclass(frozen=True)
class _Profiled:
    profile: Profile
    measurer: Measurer
    # The partitions that were measured, newest first. It is empty if the table was measured as a whole.
    partitions: Sequence[DatedPartition] = ()


def suggested(
    spark: SparkSession,
    run: Run,
    names: Iterable[str],
    settings: Settings,
    stored: RuleBook | None = None,
    *,
    partition_column: str | None = None,
    whole: bool = False,
) -> list[SuggestedTable]:
    """Suggest rules for each named table. A table that fails gets an error in place of its rules.

    `stored` has the rules and table options that are already in the store.
    """
    with blaming(), run_settings(spark, settings):
        book = RuleBook() if stored is None else stored
        suggester = _Suggester(spark, run, settings, book, partition_column, whole=whole)
        names = [*names]
        side_by_side(spark, partial(suggester.attempt, suggester.profile), names)
        side_by_side(spark, partial(suggester.attempt, suggester.propose), [*suggester.profiled])
        return [suggester.done[name] for name in names]


class _Suggester:
    def __init__(
        self, spark: SparkSession, run: Run, settings: Settings, stored: RuleBook, column: str | None, *, whole: bool
    ) -> None:
        self._run, self._stored, self._column, self._whole = run, stored, column, whole
        self._partition_of: dict[str, Partition | None] = {}
        self._tables = Tables(spark, settings, run.reference_date, {}, self._partition_of.get)
        self.profiled: dict[str, _Profiled] = {}
        self.done: dict[str, SuggestedTable] = {}

    def attempt(self, step: Callable[[str], None], name: str) -> None:
        """Call `step` with a table's name. A DQError is recorded as that table's result, so that other tables go on."""
        try:
            with blaming():
                step(name)
        except DQError as error:
            self.done[name] = SuggestedTable(name, error=error)

    def profile(self, name: str) -> None:
        if not (options := self._partitioning(name)):
            measurer = Measurer(self._tables.open(name, whole=True))
            found = _profile_of(measurer, lambda table: profile(table, table, None))
            self.profiled[name] = _Profiled(found, measurer)
            return
        self._partition_of[name] = Partition.of(options, self._run.reference_date, self._tables.settings.time_zone)
        existing = discovery.existing_partitions(self._tables, name, options)
        if not (partitions := existing[:MOST_PARTITIONS]):
            raise RuleError(
                f"no row is in a partition of {options.partition_column!r} up to the reference date; give "
                "--reference-date a date that has rows, or pass --whole"
            )
        if len(partitions) > 1 and self._is_still_filling(partitions[0], options):
            del partitions[0]
        while name not in self.profiled:
            try:
                rows = self._open(name, [each.partition for each in partitions], len(existing))
                self.profiled[name] = self._profile_partitions(rows, options, partitions)
            except RuleError as error:
                if len(partitions) == 1:
                    raise
                del partitions[len(partitions) // 2 :]
                _log.warning("%s: trying only its newest %d partitions, since %s", name, len(partitions), error)

    def _partitioning(self, name: str) -> TableOptions | None:
        """The table's options, with its partition column, if rules should be suggested for one partition at a time.

        None if the table is to be treated as a whole.
        """
        options = self._stored.options_of(name)
        if self._whole or not has_other_partitions(self._tables, name):
            return None
        if options.partition_column:
            return options
        found = None
        if self._column and self._tables.open(name, whole=True).table.find(self._column.partition(",")[0]):
            found = discovery.partitioning_by_column(self._tables, name, self._column)
        elif self._column:
            _log.warning("%s has no column %r, so it is profiled whole.", name, self._column)
        # Detect a partition column from the folder names only if the table has no stored rules. Importing a suggested
        # partition column would make existing rules check one partition instead of the whole table.
        elif all(table_key(rule.table_name) != table_key(name) for rule in self._stored):
            # An error is ignored here, because opening the table next raises it again with a better message.
            with suppress(RuleError):
                found = discovery.partitioning_by_folders(self._tables, name)
        if not found:
            return None
        return options.model_copy(
            update={"table_name": name, "partition_column": found[0], "partition_format": found[1]}
        )

    def _is_still_filling(self, newest: DatedPartition, options: TableOptions) -> bool:
        """Whether the partition is for the current day, hour or month, and so may still be receiving rows."""
        by_the_clock = options.model_copy(update={"partition_offset": None})
        return newest.partition == Partition.of(by_the_clock, self._run.started_at, self._tables.settings.time_zone)

    def _open(self, name: str, partitions: Sequence[Partition], existing: int) -> Dataset:
        if 2 * len(partitions) <= existing:
            return self._tables.open_partitions(name, partitions)
        # When more than half of the partitions are wanted, Spark plans one filtered read of the table several times
        # faster than a read that names each folder.
        whole = self._tables.open(name, whole=True)
        return self._tables.register(name, whole.reading.where(PartitionGroups(whole.table, partitions).rows.text))

    def _profile_partitions(self, rows: Dataset, options: TableOptions, dated: Sequence[DatedPartition]) -> _Profiled:
        name, now, measurer = rows.table.name, self._run.reference_date, Measurer(rows)
        groups = PartitionGroups(rows.table, [each.partition for each in dated])
        ids = {groups.partition_of(group): group for group in _answer(measurer, lambda _: _groups_with_rows(groups))}
        if not (dated := [each for each in dated if each.partition in ids]):
            raise RuleError("it has no rows to learn from; name a table that has")
        self._partition_of[name] = dated[0].partition
        newest = self._tables.open(name).table
        dates = {ids[partition]: date for date, partition in reversed(dated)}
        chosen = Partitions(options, groups.grouping, dates, now + period_of_format(options.partition_format) - now)
        return _Profiled(_profile_of(measurer, lambda table: profile(table, newest, chosen)), measurer, dated)

    def propose(self, name: str) -> None:
        profiled, others = self.profiled[name], [each.profile for key, each in self.profiled.items() if key != name]
        found = profiled.profile
        try:
            found.references = _answer(profiled.measurer, lambda _: references_of(found, others))
        except RuleError as error:
            _log.warning("%s: no foreign key is suggested, since %s", name, error)
        proposed = suggestions(found)
        failed = self._failing(profiled, [each.rule for each in proposed if not each.is_offered])
        for rule_id in sorted(failed):
            _log.warning("Left out %r, which did not pass", rule_id)
        kept = [each for each in proposed if each.rule.rule_id not in failed]
        _log.info("%s: %d rules from %s rows", name, sum(not each.is_offered for each in kept), f"{found.rows:,}")
        options = found.partitions.options if found.partitions else None
        self.done[name] = SuggestedTable(name, kept, options, self._note(profiled))

    def _failing(self, profiled: _Profiled, rules: Sequence[Rule]) -> set[str]:
        """Try the suggested rules, and return the ids of those that fail or raise an error.

        A partitioned table is tried on its newest partition, read as a real run would read it.
        """
        run, tables, measurer = self._run, self._tables, profiled.measurer
        if profiled.partitions:
            run = run.model_copy(update={"reference_date": profiled.partitions[0].reference_date})
            tables = Tables(tables.spark, tables.settings, run.reference_date, {}, self._partition_of.get)
        prepared = prepare(run, rules, tables, {})
        if profiled.partitions:
            measurer = Measurer(tables.open(measurer.dataset.table.name))
        tried = judge(measurer, {each.rule: each.evaluate for each in prepared.values() if isinstance(each, Prepared)})
        # Only rules that failed or raised are returned, not those that were skipped. A trend rule is skipped here for
        # lack of history, and so is kept: its tolerance was chosen to fit the partitions that will become its history.
        return prepared.keys() - {
            rule.rule_id for rule, found in tried.items() if isinstance(found, Outcome) and found.success is not False
        }

    def _note(self, profiled: _Profiled) -> str:
        if not (partitions := profiled.profile.partitions):
            return ""
        newest, oldest, count = profiled.partitions[0], profiled.partitions[-1], len(partitions.dates)
        note = (
            f"Learnt from {count:,} partition{'s' * (count != 1)}, {oldest.partition.value} to "
            f"{newest.partition.value}. A run checks the partition of its reference date, plus any partition_offset."
        )
        gaps = round((newest.reference_date - oldest.reference_date) / partitions.period) + 1 - count
        if gaps > 0 and not partitions.options.allow_empty:
            note += f" {gaps:,} between them have no rows, which fails a run. If that is normal, set allow_empty and "
            note += "remove the rules on volume, freshness, mean and spread."
        return note


def _groups_with_rows(groups: PartitionGroups) -> Asking[list[GroupId]]:
    (sizes,) = yield [ByGroup(groups.grouping, ALL_ROWS)]
    return [*sizes.places]


def _profile_of(measurer: Measurer, ask: Callable[[Table], Asking[Profile]]) -> Profile:
    return _answer(measurer, ask, partial(table_faults.records_parse, measurer.dataset))


def _answer(measurer: Measurer, ask: Callable[[Table], Asking[T]], *preconditions: Evaluate) -> T:
    """Run the generator `ask` on the measurer's table, and return what it returns.

    `ask` yields the aggregates that it needs, and is sent their values. `preconditions` are checks that run in the same
    Spark queries. RuleError is raised if `ask` or any of those checks fails.
    """
    name, checks = measurer.dataset.table.name, [*preconditions, as_check(ask)]
    rules = [Rule(rule_id=f"profile {n}", table_name=name, expectation_type="profile") for n in range(len(checks))]
    outcomes = judge(measurer, dict(zip(rules, checks, strict=True)))
    for outcome in map(outcomes.__getitem__, rules):
        if isinstance(outcome, RuleError):
            raise outcome
        if not outcome.success:
            raise RuleError(outcome.message)
        answer: T = outcome.observed_value
    return answer
