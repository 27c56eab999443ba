"""Giving a run's trend rules their history, which is read once for all of them."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from airflow_dq_provider.checks.catalogue.trend_metrics import ROW_COUNT
from airflow_dq_provider.checks.catalogue.trends import FollowsTrend, Trend
from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.trending.windows import Window
from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.history import History, Span, latest_of_each_date
from airflow_dq_provider.model.partition import Partition
from airflow_dq_provider.model.rule import Rule, Scope
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.settings import Settings

_ANY_DAY = datetime(2000, 1, 1, tzinfo=UTC)


class Trends:
    def __init__(self, run: Run, settings: Settings, variables: Mapping[str, Any]) -> None:
        self._run = run
        self._settings = settings
        # A condition that moves with the reference date measures the same thing each day.
        self._timeless = Parameters({**variables, "reference_date": _ANY_DAY}, _ANY_DAY)
        self._rules: dict[str, tuple[FollowsTrend, str, Window]] = {}
        self._wanted: dict[str, list[Span]] = defaultdict(list)

    def add(self, written: Rule, config: FollowsTrend, partition: Partition | None) -> None:
        key = self._series_key(written, config, partition)
        window = config.window_at(self._run.reference_date, self._settings.time_zone)
        self._wanted[key] += window.spans()
        self._rules[written.rule_id] = config, key, window

    def checks(self, history: History | None) -> dict[str, Trend]:
        """By rule id."""
        if history is None or not self._rules:
            return {rule_id: Trend(config, key) for rule_id, (config, key, _) in self._rules.items()}
        points, checks = history.read(self._wanted), {}
        for rule_id, (config, key, window) in self._rules.items():
            of_other_runs = (point for point in points[key] if point.run_id != self._run.run_id)
            checks[rule_id] = Trend(config, key, window.select(latest_of_each_date(of_other_runs, rule_id)))
        return checks

    def _series_key(self, rule: Rule, config: FollowsTrend, partition: Partition | None) -> str:
        """Of what is measured, and nothing of how it is judged."""
        column = "" if config.measured in (None, ROW_COUNT) else str(config.column)
        column = column if self._settings.case_sensitive else column.lower()
        texts = [self._timeless.filled(rule.kwargs.get(key) or None) for key in ("expression", "row_condition")]
        part = [partition.column.lower(), partition.format] if partition and rule.scope is Scope.PARTITION else None
        measured = [rule.table_name.lower(), config.measured, column, *texts, rule.stage, part]
        given = sorted(self._settings.variables_of_source(rule.table_name).items())
        return exact_json.digest([*measured, *given], 32)
