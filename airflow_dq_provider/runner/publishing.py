"""Deciding, after the verdict, whether a run writes each table's two outputs, and writing them.

The clean output holds the rows that are kept, and the quarantine the rows that rules dropped. A stream's rows that fit
in no time window do not come through here: `streams/window_run.py` quarantines those itself.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property

from airflow_dq_provider.common.errors import StoreError
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.engine.checking.evaluation import Evaluated
from airflow_dq_provider.engine.checking.source_pins import PinnedTable
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from airflow_dq_provider.engine.writing import outputs
from airflow_dq_provider.engine.writing.overlaps import require_safe
from airflow_dq_provider.results.publications import Publication
from airflow_dq_provider.results.result import Result, Status, TableStats
from airflow_dq_provider.results.rule_results import was_not_run
from airflow_dq_provider.results.run import FailOn, Report, Run
from airflow_dq_provider.rules.drop_rules import may_drop, writing_level
from airflow_dq_provider.rules.levels import LaterLevel, prerequisites
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import Action, Rule, Severity, table_key
from airflow_dq_provider.rules.rulebook import OmittedRule, RuleBook
from airflow_dq_provider.runner.request import Mode, Request
from airflow_dq_provider.settings.sources import Source


class WithholdReason(StrEnum):
    """Why a run does not write a table's clean output, which is the copy of the table without the dropped rows."""

    TRIAL = "trial"  # The run is a dry run, or a trial with substituted data or rules.
    PARTIAL = "partial"  # The selection leaves out rules that must run before the output is written.
    UNCHECKED = "unchecked"  # A rule did not run, or the rows to drop could not be determined.
    NO_DELIVERY = "no_delivery"  # The source's data is missing, or is empty without `allow_empty`.
    EARLIER_FAILURE = "earlier_failure"  # A critical rule failed on the same data in another run.
    FAILURE = "failure"  # A rule failed in this run.
    ALL_DROPPED = "all_dropped"  # Every row was dropped, and `allow_empty` is not set.


# If the clean output is not written for one of these reasons, every row was still judged. So the dropped rows are
# written to the quarantine output all the same.
_QUARANTINE_STILL_WRITTEN = (WithholdReason.FAILURE, WithholdReason.ALL_DROPPED)
# A run that writes nothing for one of these reasons was never meant to write. It gets no row in `dq_publications`,
# so the web UI does not show its output as withheld.
_NOT_MEANT_TO_WRITE = (WithholdReason.TRIAL, WithholdReason.PARTIAL)
# If outputs are not written for one of these reasons, fixing a rule or the data and checking the same rows again would
# not write them either. A stream therefore does not keep those rows for another try.
_BEYOND_REPAIR = (*_NOT_MEANT_TO_WRITE, WithholdReason.NO_DELIVERY)

_log = logging.getLogger("airflow_dq_provider.progress")


@dataclass(frozen=True)
class _Withholding:
    """Why a table's outputs are not written: `reason` is for code, and `why` is for the user."""

    reason: WithholdReason
    why: str


@dataclass
class _Table:
    """A table that has a clean or quarantine output, with everything that decides whether the run writes them."""

    name: str  # The table's key under `sources` in the settings.
    source: Source
    rules: list[Rule] = field(default_factory=list)
    omitted: list[OmittedRule] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    stats: TableStats | None = None
    pinned: PinnedTable | None = None
    committed: list[outputs.Write] = field(default_factory=list)

    @property
    def level(self) -> int:
        return writing_level(self.rules, self.omitted)


class Publisher:
    """Decides which tables' clean and quarantine outputs one run may write, and writes them."""

    def __init__(self, request: Request, rules: RuleBook) -> None:
        self._request = request
        self._rules = rules
        # The run's tables that have a clean or quarantine output, by lower-case name.
        self._tables: dict[str, _Table] = {}
        rules_of: dict[str, list[Rule]] = defaultdict(list)
        # A run that checks the rows whose partition is null writes no outputs. An output has a folder for each date,
        # and those rows have no date.
        for rule in () if request.is_of_null_partition else rules:
            rules_of[table_key(rule.table_name)].append(rule)
        for key, table_rules in rules_of.items():
            name = request.settings.source_name(table_rules[0].table_name)
            if name and request.settings.sources[name].outputs:
                self._tables[key] = _Table(name, request.settings.sources[name], table_rules)
        for omitted in rules.left_out:
            if table := self._tables.get(table_key(omitted.table_name)):
                table.omitted.append(omitted)

    @property
    def candidates(self) -> set[str]:
        """The lower-case names of the tables whose outputs will be written if the checks allow it."""
        return {key for key, table in self._tables.items() if not self._known_before_checking(table)}

    @cached_property
    def _mutes(self) -> Sequence[Mute]:
        return self._request.store.open_mutes() if self._request.store else ()

    def publish(self, report: Report, evaluated: Evaluated) -> Report:
        """Write each table's clean and quarantine outputs, where the results allow it.

        `report` must already have its verdict. The returned report also says which outputs were not written, and why.
        """
        if not self._tables:
            return report
        self._attach_results(report, evaluated)
        breaking = [result.rule_id for result in report.results if report.run.fail_on.is_broken_by(result)]
        withheld = {
            table.name: withholding for table in self._tables.values() if (withholding := self._decide(table, breaking))
        }
        with (
            self._logging_publications(report.run, withheld),
            blaming(),
            run_settings(evaluated.tables.spark, self._request.settings),
        ):
            self._write(report, evaluated, withheld)
            for key in self.candidates:
                if self._tables[key].name in withheld:
                    outputs.finish_interrupted(evaluated.tables, self._tables[key].source)
        reported = {}
        for table in self._tables.values():
            withholding = withheld.get(table.name)
            if withholding and (table.source.clean or not _still_writes_quarantine(withholding)):
                reported[table.name] = withholding
            what = "clean output" if withholding and _still_writes_quarantine(withholding) else "outputs"
            outcome = f"{what} not written: {reported[table.name].why}" if table.name in reported else "outputs written"
            _log.info("%s: %s", table.name, outcome)
        # End the run again, so that its end time includes the writing.
        run = report.run.ended(report.status, report.run.error)
        run = run.model_copy(update={"withheld_outputs": {name: each.why for name, each in reported.items()} or None})
        return replace(
            report, run=run, awaits_repair=any(each.reason not in _BEYOND_REPAIR for each in reported.values())
        )

    def _attach_results(self, report: Report, evaluated: Evaluated) -> None:
        for result in report.results:
            if table := self._tables.get(table_key(result.table_name)):
                table.results.append(result)
        stats = {table_key(each.table_name): each for each in report.stats}
        pinned = {table_key(key): each for key, each in evaluated.to_publish.items()}
        for key, table in self._tables.items():
            table.stats, table.pinned = stats.get(key), pinned.get(key)

    def _decide(self, table: _Table, breaking: list[str]) -> _Withholding | None:
        """The first reason not to write the table's clean or quarantine output, or None if the run may write both."""
        return (
            self._known_before_checking(table)
            or _unchecked(table)
            or self._no_delivery(table)
            or self._earlier_failure(table)
            or _failure(table, breaking)
            or self._all_dropped(table)
        )

    def _known_before_checking(self, table: _Table) -> _Withholding | None:
        """A reason not to write the table's outputs that is known before any rule has run, or None.

        That is a dry run, a trial (a run with substituted data or rules), or a selection that leaves out rules on which
        the outputs depend.
        """
        if self._request.mode is Mode.DRY:
            return _Withholding(WithholdReason.TRIAL, "this is a dry run")
        if self._request.run.is_trial:
            return _Withholding(WithholdReason.TRIAL, "this is a trial")
        level = table.level
        if missing := [rule.rule_id for rule in table.omitted if rule.rule_level == level or rule.shapes_output]:
            why = f"writing the outputs needs all of the table's rules at level {level}"
            return _Withholding(WithholdReason.PARTIAL, f"{why}, and this run leaves out {first_few(missing)}")
        return None

    def _no_delivery(self, table: _Table) -> _Withholding | None:
        assert table.stats
        assert table.pinned
        if table.stats.input_count:
            return None
        if not table.pinned.was_delivered:
            what = "partition" if table.pinned.run.partition else "data"
            return _Withholding(WithholdReason.NO_DELIVERY, f"the source's {what} is missing")
        if not self._rules.options_of(table.name).allow_empty:
            return _Withholding(WithholdReason.NO_DELIVERY, "the source has no rows, and allow_empty is not set")
        return None

    def _earlier_failure(self, table: _Table) -> _Withholding | None:
        """A reason not to write the outputs if a critical rule that this run leaves out has failed on the same data.

        Otherwise None. Only the rule's latest result counts, and a muted rule does not count. Nor do the rules of
        levels that wait for `table.level`, the level that writes the outputs, since those can pass again only after
        that level has run.
        """
        request, store, level = self._request, self._request.store, table.level
        waiting = {each for each in {rule.rule_level for rule in table.omitted} if self._waits_for_writing(each, table)}
        critical = {
            rule.rule_id
            for rule in table.omitted
            if rule.severity is Severity.CRITICAL and rule.rule_level not in waiting
        }
        if not (store and critical and table.stats):
            return None
        # Look under the partition None too, where the results of rules with `scope: table` are stored.
        partitions = {table.stats.partition_value, None}
        standing = {
            result.rule_id: result
            for partition in sorted(partitions, key=bool)
            for result in store.standing_results(request.run, request.settings, table.name, partition)
        }
        failed = [
            result
            for rule_id, result in sorted(standing.items())
            if rule_id in critical and result.success is False and not result.is_warning_only
            if not any(mute.covers(rule_id, table.name) for mute in self._mutes)
        ]
        if not failed:
            return None
        why = f"{first_few([each.rule_id for each in failed])} did not pass on this data in the run {failed[0].run_id}"
        return _Withholding(WithholdReason.EARLIER_FAILURE, f"{why}; once that passes, run level {level} again")

    def _waits_for_writing(self, level: int, table: _Table) -> bool:
        request, writing = self._request, table.level
        in_a_later_task = {LaterLevel(level), LaterLevel(level, table_key(table.name))} & {*request.later_levels}
        is_later = bool(in_a_later_task) or (request.sequential and level > writing)
        return is_later or writing in prerequisites(self._rules, level)

    def _all_dropped(self, table: _Table) -> _Withholding | None:
        if (table.stats and table.stats.output_count) or self._rules.options_of(table.name).allow_empty:
            return None
        return _Withholding(WithholdReason.ALL_DROPPED, "every row was dropped, and allow_empty is not set")

    def _write(self, report: Report, evaluated: Evaluated, withheld: dict[str, _Withholding]) -> None:
        """Write the outputs in two steps: stage all of them first, and then commit them one by one.

        If another run has meanwhile stored a critical failure on a table's data, that table's outputs are not
        committed, and the table is added to `withheld`.
        """
        writes = {table.name: _writes(report, table, withheld.get(table.name)) for table in self._tables.values()}
        if not (every_write := [write for table_writes in writes.values() for write in table_writes]):
            return
        self._require_open()
        with outputs.staged(report.run_id, every_write, evaluated.watchdog) as commit:
            self._require_open()
            for table in (table for table in self._tables.values() if writes[table.name]):
                if found := self._earlier_failure(table):
                    withheld[table.name] = found
                    continue
                for write in writes[table.name]:
                    commit(write)
                    table.committed.append(write)

    @contextmanager
    def _logging_publications(self, run: Run, withheld: Mapping[str, _Withholding]) -> Iterator[None]:
        """Record in the store which outputs the enclosed code wrote, even if it then fails, and which were withheld."""
        try:
            yield
        finally:
            found = (_publication(run, table, withheld.get(table.name)) for table in self._tables.values())
            if (store := self._request.results_store) and (publications := [*filter(None, found)]):
                try:
                    store.add_publications(publications)
                except StoreError as error:
                    # The store could not record which outputs were written. The run still goes on, so that its results
                    # are stored, or are saved to a file if the store stays down.
                    _log.warning("The table's page will not list this run's outputs. %s", error)

    def _require_open(self) -> None:
        """Raise if a retry has taken over the run, so that this older driver cannot overwrite the retry's rows."""
        if store := self._request.results_store:
            store.require_open(self._request.run)


def _publication(run: Run, table: _Table, withholding: _Withholding | None) -> Publication | None:
    """The row of `dq_publications` that says which of a table's outputs the run wrote, or why it did not.

    Returns None if there is nothing to list on the table's web page, because the run was never meant to write the
    outputs, as with a trial.
    """
    why = withholding.why if withholding and withholding.reason not in _NOT_MEANT_TO_WRITE else None
    if not (table.committed or why):
        return None
    counts = {write.is_clean: write.judged_count for write in table.committed}
    return Publication(
        run.run_id,
        table_key(table.name),
        table.results[0].source_variables,
        next((each.partition_value for each in table.results if each.partition_value), None),
        run.reference_date,
        datetime.now(UTC),
        clean_count=counts.get(True),
        quarantined_count=counts.get(False),
        withheld_because=why if table.source.clean or not table.committed else None,
    )


def _unchecked(table: _Table) -> _Withholding | None:
    """A reason not to write the outputs if the table was not fully checked, as bad rows may have gone unnoticed.

    Returns None if the table was fully checked.
    """
    results, level = {result.rule_id: result for result in table.results}, table.level
    if skipped := [
        rule.rule_id for rule in table.rules if rule.rule_level == level and was_not_run(results[rule.rule_id])
    ]:
        return _Withholding(WithholdReason.UNCHECKED, f"{first_few(skipped)} did not run")
    if not (table.pinned and table.stats):
        return _Withholding(WithholdReason.UNCHECKED, "the table could not be read")
    dropping = {rule.rule_id for rule in table.rules if may_drop(rule)}
    dropping |= {result.rule_id for result in table.pinned.run.faults if result.action is Action.DROP}
    applied = {each.rule.rule_id for each in table.pinned.run.drop_rules}
    if broken := sorted(rule_id for rule_id in dropping - applied if results[rule_id].status is not Status.PASSED):
        return _Withholding(WithholdReason.UNCHECKED, f"{first_few(broken)} could not pick out the rows to drop")
    if table.stats.output_count is None:
        return _Withholding(WithholdReason.UNCHECKED, "the rows to drop could not be counted")
    return None


def _failure(table: _Table, breaking: list[str]) -> _Withholding | None:
    """A reason not to write the clean output because rules failed, or None.

    `breaking` has the ids of the rules, of any table, that failed the run. Even if it is empty, as with `fail_on:
    never`, a failed critical rule of this table is a reason, because its bad rows are still in the data. A rule with
    `action: drop` is not, as it has removed them.
    """
    failed = breaking or [
        each.rule_id for each in table.results if FailOn.CRITICAL.is_broken_by(each) and each.action is not Action.DROP
    ]
    return _Withholding(WithholdReason.FAILURE, f"{first_few(failed)} did not pass") if failed else None


def _still_writes_quarantine(withholding: _Withholding) -> bool:
    return withholding.reason in _QUARANTINE_STILL_WRITTEN


def _writes(report: Report, table: _Table, withholding: _Withholding | None) -> list[outputs.Write]:
    """The writes to make for one table: its quarantine and its clean output, as far as `withholding` allows.

    The quarantine comes first, so that a crash between the two writes cannot leave a dropped row in neither output.
    """
    if withholding and not _still_writes_quarantine(withholding):
        return []
    assert table.pinned
    assert table.stats
    require_safe(table.pinned.pin.source, table.source)
    writes = outputs.quarantine_write(report.run_id, table.pinned, table.source, table.stats)
    return writes if withholding else writes + outputs.clean_write(table.pinned, table.source, table.stats)
