"""Checking all of a run's rules, with tables checked in parallel.

The rules of one `rule_level` run after those of the levels that it depends on.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, Any

from pyspark.sql import DataFrame, SparkSession

from airflow_dq_provider.checks.monitoring.columns import storable_type
from airflow_dq_provider.checks.parameters import with_parameters
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.common.errors import OutageError, RuleError, SparkError
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.engine.checking.database_reads import DatabaseReads
from airflow_dq_provider.engine.checking.earlier_values import with_earlier_values
from airflow_dq_provider.engine.checking.monitoring import Monitoring
from airflow_dq_provider.engine.checking.preparation import Prepared, prepare
from airflow_dq_provider.engine.checking.row_frames import RowsForSenders, SplitRows
from airflow_dq_provider.engine.checking.source_pins import Pin, PinnedTable
from airflow_dq_provider.engine.checking.table_faults import with_unreadable_reported_once
from airflow_dq_provider.engine.checking.table_run import TableRun, as_result
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.engine.runtime.watchdog import Watchdog, naming
from airflow_dq_provider.results.history import History
from airflow_dq_provider.results.result import EarlierValue, Result, TableStats
from airflow_dq_provider.results.rule_results import held_back_result, was_not_run
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.results.schema_history import Columns
from airflow_dq_provider.rules.drop_rules import may_drop, shapes_output
from airflow_dq_provider.rules.levels import dependencies, waves
from airflow_dq_provider.rules.monitors import monitors_judge_emptiness
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Rule, Scope, Stage, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from airflow_dq_provider.rules.mutes import Mute

progress_log = logging.getLogger("airflow_dq_provider.progress")

# The data that a rule reads: its table's key (the normalised name), and the partition, or None for the whole table.
Place = tuple[str, Partition | None]


@dataclass(frozen=True)
class Evaluated:
    """What the checks found, before the run as a whole has passed or failed, and before any output is written."""

    report: Report
    tables: Tables
    # The tables whose clean and quarantined rows may now be written, by their names under `sources` in the settings. A
    # table that could not be opened is missing.
    to_publish: Mapping[str, PinnedTable]
    watchdog: Watchdog  # Holds what is left of the run's timeout, for writing the outputs.
    # The error that stopped the checks early, such as an outage, or None. After such an error the report has only the
    # results of the rules that were judged.
    failure: SparkError | None = None


def evaluate(
    spark: SparkSession,
    run: Run,
    rules: RuleBook,
    settings: Settings,
    *,
    variables: Mapping[str, Any],
    frames: Mapping[str, DataFrame] | None = None,
    history: History | None = None,
    mutes: Collection["Mute"] = (),
    held_back: Collection[str] = (),
    may_publish: Collection[str] = (),
    is_of_null_partition: bool = False,
    on_checkpoint: Callable[[Report], None] | None = None,
) -> Evaluated:
    """Check the rules, and return their results. Nothing is written or stored.

    `frames` are DataFrames that the caller supplies in place of tables. The rules of the tables in `held_back` are
    skipped. The tables in `may_publish` are guarded against change (see `Pin`), so that the rows written later are the
    rows that were judged. Both collections hold names as `table_key` normalises them. `on_checkpoint` is called, from
    any thread, with a table's results and statistics once the table's last rule is judged.
    """

    @cache
    def partition_of(name: str) -> Partition | None:
        options = rules.options_of(name)
        return Partition.of(options, run.reference_date, settings.time_zone, is_null=is_of_null_partition)

    with blaming(), run_settings(spark, settings):
        tables = Tables(spark, settings, run.reference_date, frames or {}, partition_of)
        evaluation = _Evaluation(run, rules, tables, variables, mutes, history, held_back, may_publish, on_checkpoint)
        watchdog = Watchdog(spark, settings.timeout)
        try:
            report = watchdog.watch(evaluation.report, evaluation.in_progress)
        except SparkError as failure:
            if not (so_far := evaluation.report_so_far()).results:
                raise
            return Evaluated(so_far, tables, {}, watchdog, failure)
        evaluation.databases.forget_partial_copies()
        return Evaluated(report, tables, evaluation.to_publish, watchdog)


class _Evaluation:
    def __init__(
        self,
        run: Run,
        book: RuleBook,
        tables: Tables,
        variables: Mapping[str, Any],
        mutes: Collection["Mute"],
        history: History | None,
        held_back: Collection[str],
        may_publish: Collection[str],
        on_checkpoint: Callable[[Report], None] | None,
    ) -> None:
        self._run = run
        self._book = book
        self._tables = tables
        self._mutes = mutes
        self._history = history
        self._earlier_values: list[EarlierValue] = []
        self._monitoring = Monitoring(run, tables, history, mutes)
        self._held_back = held_back
        self._may_publish = may_publish
        self.to_publish: dict[str, PinnedTable] = {}
        self._on_checkpoint = on_checkpoint
        self._rules_of: dict[str, list[Rule]] = defaultdict(list)  # The rules of each table, by the table's key.
        for rule in book:
            self._rules_of[tables.key(rule.table_name)].append(rule)
        self._unjudged = {key: len(rules) for key, rules in self._rules_of.items()}
        self._counting = Lock()
        self._table_runs: dict[Place, TableRun] = {}
        # The result `<table>:unreadable` of each table or partition that its monitors could not read.
        self._unreadable: dict[Place, list[Result]] = defaultdict(list)
        self._started: list[Rule] = []
        self._results: dict[str, Result] = {}
        # For each table whose rules could not all be judged because a service was down, the message of that outage.
        self._cut_short: dict[str, str] = {}
        self._lacking_drop_rules = {tables.key(rule.table_name) for rule in book.left_out if rule.may_drop}
        self._unfilled_kwargs = {rule.rule_id: with_parameters(rule.kwargs) for rule in book}
        self._prepared = prepare(run, book, tables, variables, history)
        self.databases = DatabaseReads(tables, [each for each in self._prepared.values() if isinstance(each, Prepared)])
        tables.before_scans = self.databases.before_scans
        self._emptiness_judged_by_rule = {
            self._place(each.rule)
            for each in self._prepared.values()
            if isinstance(each, Prepared) and each.decides_emptiness
        } | {self._place(rules[0]) for rules in self._rules_of.values() if monitors_judge_emptiness(rules)}

    def report(self) -> Report:
        self._check_levels()
        if self._cut_short:
            raise self._outage()
        runs = self._runs_of(self._book)
        main = _main_runs(runs)
        stats = side_by_side(self._tables.spark, self._stats, main)
        sampling = runs if self._tables.settings.samples.enabled else []
        return Report(
            self._run_with_versions(),
            self._results_of(self._book),
            list(filter(None, stats)),
            samples=[
                sample for found in side_by_side(self._tables.spark, TableRun.samples, sampling) for sample in found
            ],
            rows={each.dataset.table.name: SplitRows(each) for each in main},
            columns={table.name: _columns(table) for each in main if self._has_names(table := each.dataset.table)},
            failing_rows=[
                RowsForSenders(dataset, failing)
                for each in runs
                for dataset, failing in ((each.dataset, each.failing), (each.output, each.failing_in_output))
                if failing
            ],
            earlier_values=self._earlier_values,
            profiles=self._monitoring.profiles,
        )

    def _has_names(self, table: Table) -> bool:
        """Whether the table has real column names, which are safe to store with the results.

        A CSV file that lost its header has cells of data as its names, and those must not be stored. Where that may
        have happened, the names are compared with those that the table's rules use.
        """
        if table.is_blank or not table.names_may_be_cells:
            return not table.is_blank
        named = [name for rule in self._rules_of[self._tables.key(table.name)] for name in rule.columns]
        return bool(named) and table.has_header(named)

    def report_so_far(self) -> Report:
        """A report of the rules that were judged before the run was cut short.

        Rules that were skipped because an earlier level did not pass are left out, as the cause may be the outage and
        not the data.
        """
        judged = [
            rule for rule in self._book if (result := self._results.get(rule.rule_id)) and not result.is_held_back
        ]
        run, results = self._run_with_versions(), self._results_of(judged)
        return Report(run, results, earlier_values=self._earlier_values, profiles=self._monitoring.profiles)

    def _outage(self) -> OutageError:
        tables_of = defaultdict(list)
        for key, cause in sorted(self._cut_short.items()):
            tables_of[cause].append(key)
        sentences = (f"Cannot finish checking {first_few(keys)}: {cause}." for cause, keys in tables_of.items())
        return OutageError(" ".join(sentences))

    def _run_with_versions(self) -> Run:
        return self._run.model_copy(update={"table_versions": self._tables.versions.pinned or None})

    def in_progress(self) -> str:
        rules = [rule for rule in self._started if rule.rule_id not in self._results]
        return naming(rules) if rules else "taking statistics and samples"

    def _runs_of(self, rules: list[Rule]) -> list[TableRun]:
        return [self._table_runs[place] for place in self._places_of(rules) if place in self._table_runs]

    def _places_of(self, rules: list[Rule]) -> list[Place]:
        unruled = map(self._partition_with_no_rule, dict.fromkeys(rule.table_name for rule in rules))
        return [*dict.fromkeys([*map(self._place, rules), *filter(None, unruled)])]

    def _faults_at(self, place: Place) -> list[Result]:
        """The built-in checks, such as `<table>:empty`, that this table or partition did not pass."""
        table_run = self._table_runs.get(place)
        faults = [*(table_run.faults if table_run else ()), *self._unreadable.get(place, ())]
        return [self._marked(fault, place[1]) for fault in faults]

    def _results_of(self, rules: list[Rule]) -> list[Result]:
        """The results of these rules, followed by their tables' failed built-in checks, such as `<table>:empty`."""
        faults = {fault.rule_id: fault for place in self._places_of(rules) for fault in self._faults_at(place)}
        return [*(self._results[rule.rule_id] for rule in rules), *faults.values()]

    def _stats(self, table_run: TableRun) -> TableStats | None:
        return table_run.stats(has_every_drop_rule=self._has_every_drop_rule(table_run.dataset.table.name))

    def _check_levels(self) -> None:
        by_level: dict[int, list[Rule]] = defaultdict(list)
        for rule in self._book:
            by_level[rule.rule_level].append(rule)
        waits_for = dependencies(self._book)
        failed: dict[int, set[str]] = defaultdict(set)  # For each level, the keys of the tables that did not pass it.
        for wave in waves(self._book):
            ready = []
            for level in wave:
                blocking = {key: other for other in sorted(waits_for[level]) for key in failed[other]}
                for rule in by_level[level]:
                    key = self._tables.key(rule.table_name)
                    if table_key(rule.table_name) in self._held_back:
                        self._skip(rule, "the table did not pass an earlier level")
                    elif key in blocking or (blocking and self._tables.settings.hold_back == "level"):
                        self._skip(rule, f"level {blocking.get(key, min(blocking.values()))} did not pass")
                    else:
                        ready.append(rule)
            self._check(ready)
            for rule in filter(self._fails, ready):
                failed[rule.rule_level].add(self._tables.key(rule.table_name))

    def _skip(self, rule: Rule, cause: str) -> None:
        self._record(rule, held_back_result(self._run, rule, f"not run, as {cause}"))

    def _record(self, rule: Rule, result: Result) -> None:
        if unfilled := self._unfilled_kwargs[rule.rule_id]:
            result = result.model_copy(update={"unfilled_kwargs": unfilled})
        self._results[rule.rule_id] = self._marked(result, self._place(rule)[1])
        if may_drop(rule) and (was_not_run(result) or "stage" in rule.unreadable):
            self._lacking_drop_rules.add(self._tables.key(rule.table_name))
        if self._on_checkpoint and self._count_down(key := self._tables.key(rule.table_name)):
            rules = self._rules_of[key]
            stats = filter(None, map(self._stats, _main_runs(self._runs_of(rules))))
            self._on_checkpoint(Report(self._run, self._results_of(rules), list(stats)))

    def _count_down(self, key: str) -> bool:
        """Count one more rule of the table as judged, and return whether it was the table's last."""
        with self._counting:
            self._unjudged[key] -= 1
            return not self._unjudged[key]

    def _marked(self, result: Result, partition: Partition | None) -> Result:
        """Return the result with three fields filled in: whether it is muted, its partition, and its owner.

        The owner is that of the table, unless the result already has one.
        """
        is_muted = any(mute.covers(result.rule_id, result.table_name) for mute in self._mutes)
        # A built-in check, such as `<table>:empty`, has no rule to give its result an owner.
        owner = result.owner or self._book.options_of(result.table_name).owner
        marks = {"muted": is_muted, "partition_value": partition and partition.value, "owner": owner}
        return result.model_copy(update=marks) if is_muted or partition or owner != result.owner else result

    def _place(self, rule: Rule) -> Place:
        partition = None if rule.scope is Scope.TABLE else self._tables.partition_of(rule.table_name)
        return self._tables.key(rule.table_name), partition

    def _has_every_drop_rule(self, name: str) -> bool:
        return self._tables.key(name) not in self._lacking_drop_rules

    def _fails(self, rule: Rule) -> bool:
        """Whether the rule's result, or a built-in check of the rule's table, counts as a failure under `fail_on`.

        A rule that an outage left with no result has not passed either.
        """
        if rule.rule_id not in self._results:
            return True
        faults = self._faults_at(self._place(rule))
        return any(map(self._run.fail_on.is_broken_by, [self._results[rule.rule_id], *faults]))

    def _check(self, rules: list[Rule]) -> None:
        by_place: dict[Place, list[Prepared]] = defaultdict(list)
        for rule in (rule for rule in rules if self._tables.key(rule.table_name) not in self._cut_short):
            if isinstance(prepared := self._refusal(rule) or self._prepared[rule.rule_id], Prepared):
                by_place[self._place(rule)].append(prepared)
            else:
                self._record(rule, as_result(self._run, rule, prepared))
        side_by_side(self._tables.spark, self._check_table, list(by_place.values()))

    def _refusal(self, rule: Rule) -> RuleError | None:
        if rule.stage is Stage.OUTPUT and not self._has_every_drop_rule(rule.table_name):
            return RuleError("stage: it judges what the table's drop rules leave; select them too")
        if shapes_output(rule) and rule.scope is Scope.TABLE and self._tables.partition_of(rule.table_name):
            return RuleError("scope: outputs hold one partition, so a drop or output rule cannot read the whole table")
        return None

    def _check_table(self, rules: list[Prepared]) -> None:
        name, place, start = rules[0].rule.table_name, self._place(rules[0].rule), time.perf_counter()
        self._started += [each.rule for each in rules]
        try:
            if (published := self._partition_with_no_rule(name)) and published not in self._table_runs:
                self._table_runs[published] = self._start_table(name, published)
                self._table_runs[published].check([], rules[0].rule.rule_level)
            if place not in self._table_runs:
                self._table_runs[place] = self._start_table(name, place)
            results = self._table_runs[place].check(self._with_history(rules))
        except RuleError as error:
            results = [as_result(self._run, each.rule, error) for each in rules]
        except OutageError as outage:
            self._cut_short[place[0]] = str(outage)
            return
        results, unreadable = with_unreadable_reported_once(self._run, results, self._faults_at(place))
        self._unreadable[place] += unreadable
        passed = sum(result.success is True for result in results)
        progress_log.info("%s: %d of %d rules passed (%.1f s)", name, passed, len(rules), time.perf_counter() - start)
        for each, result in zip(rules, results, strict=True):
            if of_another_table := self._tables.outages.get(each.rule.rule_id):
                self._cut_short[place[0]] = str(of_another_table)
            else:
                self._record(each.rule, result)

    def _with_history(self, rules: list[Prepared]) -> list[Prepared]:
        options = self._book.options_of(rules[0].rule.table_name)
        completed, values = with_earlier_values(rules, self._tables, options, self._history, self._run.run_id)
        self._earlier_values.extend(values)
        return self._monitoring.watching(completed, options)

    def _partition_with_no_rule(self, name: str) -> Place | None:
        """The table's key and partition, if that partition may be written to an output but no rule reads it by itself.

        That happens when all of the table's rules have `scope: table`. The partition must still be opened and counted
        before it can be written. In any other case the result is None.
        """
        key, partition = self._tables.key(name), self._tables.partition_of(name)
        if partition and table_key(name) in self._may_publish:
            return (key, partition) if all(rule.scope is Scope.TABLE for rule in self._rules_of[key]) else None
        return None

    def _start_table(self, name: str, place: Place) -> TableRun:
        key, partition = place
        may_be_empty = place in self._emptiness_judged_by_rule or self._book.options_of(name).allow_empty
        dataset = self._tables.open(name, whole=partition is None)
        is_published = table_key(name) in self._may_publish and partition == self._tables.partition_of(name)
        is_copied = is_published and self.databases.copy(dataset)
        pin = Pin(dataset, dataset) if is_copied else Pin.of(dataset) if is_published else None
        table_run = TableRun(self._run, pin.dataset if pin else dataset, partition, may_be_empty=may_be_empty)
        if pin:
            self._tables.stand_in(partition, pin.dataset)
            self.to_publish[key] = PinnedTable(table_run, pin)
        return table_run


def _columns(table: Table) -> Columns:
    """The table's columns with their types. A type guessed from a file's text is left out, as it varies by chance."""
    return {each.name: None if table.types_are_guessed else storable_type(each.dataType) for each in table.schema}


def _main_runs(runs: list[TableRun]) -> list[TableRun]:
    """For each table, choose the TableRun that gives the table's statistics.

    A table has two TableRuns if some of its rules read one partition and others read the whole table. The one that
    reads the partition is then chosen.
    """
    main = {table_key(each.dataset.table.name): each for each in sorted(runs, key=lambda each: bool(each.partition))}
    return [each for each in runs if each in main.values()]
