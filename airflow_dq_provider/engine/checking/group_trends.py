"""Giving each group of a trend rule a history of its own, and finding the groups that have vanished."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from airflow_dq_provider.checks.catalogue.trends import Trend
from airflow_dq_provider.checks.grouping.cohorts import Evaluate
from airflow_dq_provider.checks.grouping.judging import TrendGroup
from airflow_dq_provider.checks.sql.groups import GroupId
from airflow_dq_provider.checks.trending.history_requests import HistoryRequest, read_pasts
from airflow_dq_provider.checks.trending.past import Past
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.results.groups import GROUP_SERIES, GroupKey, as_text
from airflow_dq_provider.results.history import History


class EarlierGroup(NamedTuple):
    """A group, such as `country = DE`, that earlier runs of a trend rule saw, with that group's history."""

    key: GroupKey
    past: Past
    # The group's median number of rows over the recent runs in which it did not fail. Infinite if there is no such run.
    usual_size: float
    is_awaited: bool  # Whether the group is judged even if it has no rows now.


def earlier_groups(history: History, request: HistoryRequest, past: Past) -> dict[str, EarlierGroup]:
    """Read the history of each group that a trend rule with `group_by` saw in its recent runs.

    Those are the runs in the rule's window, its latest run, and runs that failed on this same partition. `past` is the
    history of the rule as a whole, which lists the runs. The result's keys are those under which each group's history
    is stored.
    """
    runs = sorted({*past.recent, *past.measured[-1:], *past.own_failures})
    sightings = defaultdict(list)
    for run in runs:
        for each in history.groups_of(run):
            sightings[each.series_key].append(each)
    pasts, _ = read_pasts(history, [replace(request, series_key=series_key) for series_key in sightings])
    return {
        series_key: EarlierGroup(
            seen[-1].key,
            group_past,
            statistics.median([each.row_count for each in seen if not each.failed] or [math.inf]),
            # A group that has vanished keeps being judged, so that its absence fails. That stops once having no rows
            # has become its normal level, and has lasted for a whole window of the trend rule.
            is_awaited=seen[-1].failed or any(each.row_count for each in seen),
        )
        for (series_key, seen), group_past in zip(sightings.items(), pasts, strict=True)
    }


@dataclass(frozen=True)
class GroupTrends:
    """Gives each group of a trend rule with `group_by` a check that judges it against that group's own history.

    `members` lists the groups to judge: those that have rows now, and earlier ones that have vanished.
    """

    # The rule's check with an empty history, as a new group would have it. Each known group gets a copy with its own
    # history.
    trend: Trend
    earlier: Mapping[str, EarlierGroup]
    check_of: Callable[[Trend], Evaluate]

    @property
    def series_key(self) -> str | None:
        return self.trend.series_key

    def members(self, keys: Mapping[GroupId, GroupKey], min_size: int) -> Mapping[GroupId, TrendGroup]:
        series_keys = {group: series_key_of_group(self.series_key, key) for group, key in keys.items()}
        members = {group: self._member(keys[group], series_key) for group, series_key in series_keys.items()}
        for series_key in self.earlier.keys() - series_keys.values():
            if (vanished := self.earlier[series_key]).is_awaited:
                is_missed = vanished.usual_size >= min_size
                members[series_key] = self._member(vanished.key, series_key, has_vanished=is_missed)
        return members

    def _member(self, key: GroupKey, series_key: str, *, has_vanished: bool = False) -> TrendGroup:
        earlier = self.earlier.get(series_key)
        past = earlier.past if earlier else self.trend.past
        trend = replace(self.trend, series_key=series_key, past=past, has_vanished=has_vanished)
        return TrendGroup(key, earlier.usual_size if earlier else 0, self.check_of(trend))


def series_key_of_group(of_rule: str | None, key: GroupKey) -> str:
    values = [as_text(key[name]) for name in sorted(key, key=lambda name: (name.lower(), name))]
    return GROUP_SERIES + exact_json.digest([of_rule, values], 32)
