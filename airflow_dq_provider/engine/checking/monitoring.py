"""Running a table's monitors, which are the rules that test whether its data looks as it usually does.

The monitors share one profile (a summary) of the checked table or partition, and are judged together.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from functools import partial
from itertools import count
from operator import attrgetter
from typing import Any, cast
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.base import Evaluation
from airflow_dq_provider.checks.catalogue.monitors import LooksAsUsual
from airflow_dq_provider.checks.measures.kinds import Asking, Measure
from airflow_dq_provider.checks.monitoring.baselines import DAY, TableHistory
from airflow_dq_provider.checks.monitoring.columns import ColumnFilter
from airflow_dq_provider.checks.monitoring.findings import Case
from airflow_dq_provider.checks.monitoring.incidents import Verdicts
from airflow_dq_provider.checks.monitoring.profiling import Plan, profiled, surveyed
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.checking.earlier_profiles import Timeline, missing_profiles
from airflow_dq_provider.engine.checking.preparation import Prepared
from airflow_dq_provider.engine.checking.rounds import Evaluate
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.history import History
from airflow_dq_provider.results.profiles import Profile, ProfiledSlice
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.monitors import Monitor
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import Rule, Scope, Severity, Stage, TableOptions, table_key

_LONGEST_PERIOD = timedelta(days=370)


class Monitoring:
    """Sets up the monitors of one run, and collects the profiles (summaries of data) that they measure."""

    def __init__(self, run: Run, tables: Tables, history: History | None, mutes: Collection[Mute]) -> None:
        self._run, self._tables, self._history, self._mutes = run, tables, history, mutes
        self._groups: list[_TableMonitors] = []

    def watching(self, rules: Sequence[Prepared], options: TableOptions) -> list[Prepared]:
        """Return these rules of one table, with each monitor among them connected to the table's history."""
        sharing: dict[tuple[ColumnFilter, Stage], dict[Rule, LooksAsUsual]] = defaultdict(dict)
        for each in rules:
            if isinstance(each.config, LooksAsUsual):
                sharing[each.config.column_filter, each.rule.stage][each.rule] = each.config
        checks: dict[Rule, Evaluate] = {}
        for (column_filter, _), monitors in sharing.items():
            group = _TableMonitors(
                self._run, self._tables, self._history, self._mutes, options, column_filter, monitors
            )
            self._groups.append(group)
            checks |= {rule: partial(group.evaluate, config) for rule, config in monitors.items()}
        return [replace(each, monitor=checks[each.rule]) if each.rule in checks else each for each in rules]

    @property
    def profiles(self) -> list[ProfiledSlice]:
        return [profile for group in self._groups for profile in group.new_profiles]


class _SharedProfiling:
    """Lets a table's monitors share one generator that measures the table, so that its work is done once.

    The first monitor to reach each step advances the generator, and the others replay what it yielded.
    """

    def __init__(self, asking: Asking[Profile]) -> None:
        self._asking = asking
        # The list of aggregates that the generator has asked for at each step. Once it has ended, the last item is its
        # StopIteration or its error.
        self._rounds: list[Sequence[Measure] | Exception] = []

    def followed(self) -> Asking[Profile]:
        values: Any = None
        for number in count():
            if number == len(self._rounds):
                try:
                    self._rounds.append(self._asking.send(values))
                except Exception as ending:
                    self._rounds.append(ending)
            if isinstance(step := self._rounds[number], Exception):
                break
            values = yield step
        if isinstance(step, StopIteration):
            return cast(Profile, step.value)
        raise cast(Exception, step)


class _TableMonitors:
    """Runs the monitors that watch the same columns of one table or partition.

    They share one profile (a summary) of the data, and one history of earlier profiles to compare it with.
    """

    def __init__(
        self,
        run: Run,
        tables: Tables,
        history: History | None,
        mutes: Collection[Mute],
        options: TableOptions,
        column_filter: ColumnFilter,
        monitors: dict[Rule, LooksAsUsual],
    ) -> None:
        rule = next(iter(monitors))
        self._run, self._tables, self._options, self._name = run, tables, options, rule.table_name
        self._partition = partition = tables.partition_of(self._name) if rule.scope is Scope.PARTITION else None
        # Two rules may use one monitor, such as `schema` for added columns and for removed ones. The monitor counts as
        # critical if any of its rules is.
        worst_last = sorted(monitors, key=lambda each: each.severity is Severity.CRITICAL)
        self._severities = {monitors[each].monitor: each.severity for each in worst_last}
        self._muted = {
            config.monitor
            for each, config in monitors.items()
            if any(mute.covers(each.rule_id, each.table_name) for mute in mutes)
        }
        self._changes = {
            change for each in monitors.values() if each.monitor is Monitor.SCHEMA for change in each.changes
        }
        self._timeline = timeline = Timeline.of(options, partition, run.reference_date, tables.settings.time_zone)
        self._series_key = self._key_of(rule)
        stored = history.profiles(self._series_key, timeline.moment) if history else []
        # The stored profiles (summaries of data) from which to choose what to measure. When a date is checked again,
        # its own profile is left out. So are the copies of profiles that `dqctl accept` makes.
        earlier = [each for each in stored if each.moment < timeline.moment and not each.accepted_monitor]
        partition_columns = [part.column.lower() for part in partition.parts] if partition else []
        # The time is cut to midnight, so that all runs of a day send the same SQL, which Spark compiles only once.
        today = datetime.combine(max(run.started_at, run.reference_date), time(), UTC)
        self._plan = Plan(
            column_filter, partition_columns, today + DAY + min(2 * (timeline.step or DAY), _LONGEST_PERIOD)
        )
        measured = missing_profiles(tables, self._name, timeline, earlier, self._plan)
        self.new_profiles = [ProfiledSlice(self._series_key, self._name, *each) for each in measured.items()]
        self._earlier = [*stored, *self.new_profiles]
        in_order = sorted([*earlier, *self.new_profiles], key=attrgetter("moment"))
        filled = [each.profile for each in in_order if each.profile["rows"]]
        self._plan, self._is_new = (self._plan.following(filled), False) if filled else (self._plan, True)
        self._profiling: _SharedProfiling | None = None
        self._verdicts: Verdicts | None = None

    def evaluate(self, config: LooksAsUsual, table: Table) -> Evaluation:
        """Judge the monitor `config`, and return its outcome.

        The table is summarised only once for all the monitors here, and the first call to finish judges all of them.
        """
        self._profiling = self._profiling or _SharedProfiling(self._profiled(table))
        profile = yield from self._profiling.followed()
        if not self._verdicts:
            self._verdicts = Verdicts.of(self._case(table, profile), self._severities, self._muted)
            findings = {monitor.value: self._verdicts.subjects(monitor) for monitor in self._severities}
            moment, run_id = self._timeline.moment, self._run.run_id
            self.new_profiles.append(ProfiledSlice(self._series_key, self._name, moment, profile, findings, "", run_id))
        outcome = self._verdicts.outcome(config.monitor, config.changes)
        return replace(outcome, series_key=f"{self._series_key}:{config.monitor}")

    def _profiled(self, table: Table) -> Asking[Profile]:
        plan = (yield from surveyed(table, self._plan)) if self._is_new else self._plan
        return (yield from profiled(table, plan))

    def _case(self, table: Table, profile: Profile) -> Case:
        critical = frozenset(monitor for monitor, severity in self._severities.items() if severity is Severity.CRITICAL)
        partition, source = self._partition, self._tables.source(self._name)
        return Case(
            profile,
            self._timeline.moment,
            TableHistory(self._earlier, self._timeline.moment, self._timeline.step, critical),
            table.zone,
            is_watched=lambda name: (
                self._plan.column_filter.keeps(name) and name.lower() not in self._plan.partition_columns
            ),
            partition=f"{partition.column}={partition.value}" if partition else None,
            types_are_guessed=table.types_are_guessed and not (source and source.declared_schema),
            names_may_be_cells=table.names_may_be_cells,
            may_be_empty=self._options.allow_empty,
            schema_changes=self._changes,
        )

    def _key_of(self, rule: Rule) -> str:
        """The key under which the monitors' history is stored.

        It is a digest of the table's name, how it is partitioned, the rule's stage, and the variables of its source.
        The watched columns are not part of it, so changing `monitor_columns` or `monitor_ignore` keeps the history.
        """
        settings, partition = self._tables.settings, self._partition
        start = self._timeline.moment.astimezone(ZoneInfo(settings.time_zone))
        part = partition and [partition.column.lower(), partition.format, self._timeline.step and f"{start:%H:%M:%S}"]
        variables = sorted(settings.variables_of_source(rule.table_name).items())
        return exact_json.digest([table_key(rule.table_name), part, rule.stage, variables], 32)
