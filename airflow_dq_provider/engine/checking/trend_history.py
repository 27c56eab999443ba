"""Reading the history of a run's trend rules, which compare a value such as the row count with its earlier values.

The store is asked for all the rules' histories together.
"""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from airflow_dq_provider.checks.catalogue.trend_metrics import ROW_COUNT
from airflow_dq_provider.checks.catalogue.trends import FollowsTrend, Trend
from airflow_dq_provider.checks.grouping.kwargs import GroupBy
from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.sql.clock import stopped_at
from airflow_dq_provider.checks.sql.paths import in_lower_case
from airflow_dq_provider.checks.trending.history_requests import HistoryRequest, read_pasts
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.engine.checking.group_trends import EarlierGroup, earlier_groups
from airflow_dq_provider.results.history import History
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import Rule, Scope, Stage, table_key
from airflow_dq_provider.settings.settings import Settings

_ANY_DAY = datetime(2000, 1, 1, tzinfo=UTC)
# The kwargs of a trend rule that hold SQL which decides what is measured.
_MEASURING_KWARGS = ("expression", "row_condition")


class TrendRule(NamedTuple):
    """A trend rule of this run, with the request by which its history is read."""

    config: FollowsTrend
    request: HistoryRequest
    group_by: GroupBy | None
    # True if measuring an earlier partition today gives the value that a run on that day would have stored. That is not
    # so if, for example, the rule uses `current_date()`.
    can_measure_earlier: bool

    @property
    def rule_id(self) -> str:
        return self.request.rule_id


class TrendHistory(NamedTuple):
    """One trend rule's history, as it was read from the store."""

    trend: Trend
    # For a rule with `group_by`, the history of each group that its earlier runs saw.
    groups: Mapping[str, EarlierGroup]
    # The rule, if its history is short and measuring earlier partitions could add to it. Otherwise None.
    short: TrendRule | None


def histories_of(rules: Sequence[TrendRule], history: History | None) -> dict[str, TrendHistory]:
    """Read the history of these rules, and return it by rule id."""
    pasts = read_pasts(history, [each.request for each in rules])[0] if history and rules else [None] * len(rules)
    new = [each.rule_id for each, past in zip(rules, pasts, strict=True) if past and not past.points]
    starting_anew = history.always_starting_anew(new) if history and new else ()
    found = {}
    for rule, past in zip(rules, pasts, strict=True):
        request, groups = rule.request, {}
        is_short = not (past and past.baseline and any(point.is_of_a_run for point in past.measured))
        if history and past and rule.group_by:
            # With `group_by`, each group is judged against its own history. The rule's own history only records how
            # many groups there were, so it is replaced by an empty one.
            groups, past = earlier_groups(history, request, past), request.past((), ())
        trend = Trend(rule.config, request.series_key, past, rule.rule_id in starting_anew)
        found[rule.rule_id] = TrendHistory(trend, groups, rule if is_short and rule.can_measure_earlier else None)
    return found


class Trends:
    """Collects a run's trend rules, and works out the key and the window by which each one's history is read."""

    def __init__(self, run: Run, settings: Settings, variables: Mapping[str, Any]) -> None:
        self._run = run
        self._settings = settings
        # A series key identifies a rule's history. It is made with a fixed date, so that a rule whose condition uses
        # the reference date keeps the same key from day to day.
        self._timeless = Parameters({**variables, "reference_date": _ANY_DAY}, _ANY_DAY)
        self._today = Parameters({"reference_date": run.reference_date, **variables}, run.started_at)
        self.rules: list[TrendRule] = []

    def add(self, written: Rule, config: FollowsTrend, by: GroupBy | None, partition: Partition | None) -> None:
        read = partition if written.scope is Scope.PARTITION else None
        window = config.window_at(self._run.reference_date, self._settings.time_zone)
        # Called only so that a window which reaches too far back raises here, as an error of this rule alone.
        window.spans()
        key = self._series_key(written, config, by, read)
        request = config.history_request(written, key, window, read.value if read else None, self._run.run_id)
        can_measure_earlier = bool(read) and written.stage is Stage.SOURCE and not self._depends_on_the_day(written)
        self.rules.append(TrendRule(config, request, by, can_measure_earlier))

    def _depends_on_the_day(self, rule: Rule) -> bool:
        """Whether what the rule measures depends on the reference date or the clock, as `current_date()` does."""
        measured = {key: rule.kwargs.get(key) for key in _MEASURING_KWARGS}
        return bool(self._timeless.filled(measured) != stopped_at(_ANY_DAY, self._today.filled(measured), ()))

    def _series_key(self, rule: Rule, config: FollowsTrend, by: GroupBy | None, partition: Partition | None) -> str:
        """The key under which a trend rule's history is stored: a digest of what the rule measures.

        The rule's limits are left out, so changing them keeps the history.
        """
        column = "" if config.measured in (None, ROW_COUNT) else str(config.column)
        column = column if self._settings.case_sensitive else in_lower_case(column)
        texts = [self._timeless.filled(rule.kwargs.get(key) or None) for key in _MEASURING_KWARGS]
        part = [partition.column.lower(), partition.format] if partition else None
        measured = [table_key(rule.table_name), config.measured, column, *texts, rule.stage, part]
        given = sorted(self._settings.variables_of_source(rule.table_name).items())
        names = (
            sorted(name if self._settings.case_sensitive else in_lower_case(name) for name in by.group_by) if by else []
        )
        return exact_json.digest([*measured, *given, *names], 32)
