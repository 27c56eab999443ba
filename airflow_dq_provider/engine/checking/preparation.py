"""Turning each rule into a check that is ready to run: kwargs filled in and validated, and any history read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from airflow_dq_provider.checks.base import CheckConfig, Evaluation
from airflow_dq_provider.checks.catalogue.trend_metrics import METRICS
from airflow_dq_provider.checks.catalogue.trends import FollowsTrend, Trend
from airflow_dq_provider.checks.grouping.cohorts import Evaluate
from airflow_dq_provider.checks.grouping.judging import by_group
from airflow_dq_provider.checks.grouping.kwargs import GroupBy
from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.registry import config_of, grouping_of, warning_rule
from airflow_dq_provider.checks.sql.clock import stopped_at
from airflow_dq_provider.checks.sql.paths import spellings_of
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.warning_limits import WARN, require_stricter, with_warning
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.group_trends import EarlierGroup, GroupTrends
from airflow_dq_provider.engine.checking.trend_history import TrendHistory, TrendRule, Trends, histories_of
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.results.history import History
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.rule import Action, Rule, Scope, Stage


@dataclass(frozen=True)
class Prepared:
    rule: Rule  # The rule, with the parameters in its kwargs filled in.
    config: CheckConfig
    started_at: datetime
    trend: Trend | None = None
    # The same rule with the stricter limits under its kwarg `warn`, which only give a warning. None without `warn`.
    warning: "Prepared | None" = None
    group_by: GroupBy | None = None
    # For a trend rule with `group_by`, the history of each group that its earlier runs saw.
    earlier_groups: Mapping[str, EarlierGroup] = field(default_factory=dict)
    # This is set for a trend rule that has too little history, and can get more by measuring earlier partitions.
    short_of_history: TrendRule | None = None
    # If the rule is a monitor, this is the function that judges it against the table's history.
    monitor: Evaluate | None = None

    def evaluate(self, table: Table) -> Evaluation:
        if self.rule.scope is Scope.TABLE:
            table = replace(table, other=table.whole, all_partitions=lambda: None)
        judging = self._with_stopped_clock(table)
        if not self.group_by:
            return judging._as_one_group(table)
        histories = GroupTrends(self.trend, self.earlier_groups, self._check_of_group) if self.trend else None
        return by_group(self.group_by, judging.config, judging._as_one_group, table, histories)

    def with_history(self, found: TrendHistory) -> "Prepared":
        return replace(self.following(found.trend), earlier_groups=found.groups, short_of_history=found.short)

    def following(self, trend: Trend) -> "Prepared":
        """A copy of this trend rule that judges against the history in `trend`.

        Its `warn` limits use that history too.
        """
        assert isinstance(self.config, FollowsTrend)
        warning = self.warning and self.warning.following(trend)
        return replace(self, trend=replace(trend, config=self.config), warning=warning)

    def _check_of_group(self, trend: Trend) -> Evaluate:
        return self.following(trend)._as_one_group

    def _as_one_group(self, table: Table) -> Evaluation:
        own = (self.monitor or (self.trend or self.config.to_check()).evaluate)(table)
        return with_warning(own, self.warning._as_one_group(table)) if self.warning else own

    def _with_stopped_clock(self, table: Table) -> "Prepared":
        """For a drop rule, a copy whose SQL has the run's start time in place of `now()` and similar calls.

        Every read of the table then drops the same rows. Any other rule is returned as it is.
        """
        if self.rule.action is not Action.DROP:
            return self
        stopped = stopped_at(self.started_at, self.rule.kwargs, table.column_names, self.config.more_sql_kwargs)
        is_same = stopped == self.rule.kwargs
        config = self.config if is_same else config_of(self.rule.model_copy(update={"kwargs": stopped}))
        return replace(self, config=config, warning=self.warning and self.warning._with_stopped_clock(table))

    @property
    def decides_emptiness(self) -> bool:
        return self.config.decides_emptiness and self.rule.stage is Stage.SOURCE


def prepare(
    run: Run, rules: Iterable[Rule], tables: Tables, variables: Mapping[str, Any], history: History | None = None
) -> dict[str, Prepared | RuleError]:
    """Make each rule ready to run, and return, by rule id, the prepared check or the error that makes the rule invalid.

    Call this before any table is opened, because it tells `tables` which columns must also be kept as their original
    text, for rules that test how a value is written.
    """
    parameters = Parameters({"reference_date": run.reference_date, **variables}, run.started_at)
    prepared: dict[str, Prepared | RuleError] = {}
    trends = Trends(run, tables.settings, variables)
    for rule in rules:
        try:
            filled = rule.model_copy(update={"kwargs": parameters.filled(rule.kwargs)})
            config = config_of(filled)
            warning, group_by = _warning(run, rule, filled, config), grouping_of(filled)
            if isinstance(config, FollowsTrend):
                trends.add(rule, config, group_by, tables.partition_of(rule.table_name))
        except RuleError as error:
            prepared[rule.rule_id] = error
            continue
        prepared[rule.rule_id] = Prepared(filled, config, run.started_at, warning=warning, group_by=group_by)
        if _reads_text(config):
            tables.keep_text_of(rule.table_name, [each for name in filled.columns for each in spellings_of(name)])
    for rule_id, found in histories_of(trends.rules, history).items():
        if isinstance(each := prepared[rule_id], Prepared):
            prepared[rule_id] = each.with_history(found)
    return prepared


def _warning(run: Run, written: Rule, filled: Rule, own: CheckConfig) -> Prepared | None:
    try:
        if (stricter := warning_rule(filled)) is None:
            return None
        config = config_of(stricter)
        require_stricter(own, config, written.kwargs)
    except RuleError as error:
        raise RuleError(f"{WARN}: {error}") from None
    return Prepared(stricter, config, run.started_at)


def _reads_text(config: CheckConfig) -> bool:
    if isinstance(config, FollowsTrend) and config.measured:
        return METRICS[config.measured].reads_text
    return config.reads_text
