"""Choosing the optimisations (shortcuts) with which a table's counts and aggregates are computed, and their order.

The setting `shortcuts: false` turns them off.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.bounds import Range
from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import Sql
from airflow_dq_provider.checks.sql.value_sets import InPairs, InSet
from airflow_dq_provider.engine.measuring import planner
from airflow_dq_provider.engine.measuring.scans import Scan
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.files.layout import layout_of
from airflow_dq_provider.engine.runtime.sail import is_sail
from airflow_dq_provider.engine.shortcuts import (
    common_matches,
    distinct_values,
    first_rows,
    footers,
    large_sets,
    ranges,
    regexes,
    similar_columns,
)
from airflow_dq_provider.engine.shortcuts.proofs import Proofs

# The most aggregates in one query on a large Parquet or ORC table. Spark gives up whole-stage code generation above 100
# fields, and a further query on such a table is cheap, because it reads only the columns that it needs.
MOST_IN_A_COLUMNAR_SCAN = 95
MOST_IN_A_SCAN = 250


@dataclass
class Plan:
    """How to get a table's counts and aggregates: which are known from file statistics, and which need queries."""

    dataset: Dataset
    # Maps each count or aggregate that checks asked for to the one that is really computed. That has the same value,
    # but its SQL may have been rewritten to run faster.
    forms: dict[Measure, Measure]
    known: dict[Measure, Any] = field(default_factory=dict)
    # The columns to group the rows by before counting, so that their regexes run once for each distinct value. Empty if
    # that would not pay.
    keys: tuple[Sql, ...] = ()

    @property
    def unknown(self) -> list[Measure]:
        return [form for form in dict.fromkeys(self.forms.values()) if form not in self.known]

    @property
    def scans(self) -> list[Scan]:
        return [part for scan in planner.fused(self.unknown) for part in self._parts(scan)]

    def rewrite(self, change: Callable[[Sql], Sql | None]) -> None:
        self.forms |= {asked: form.rewritten(change) for asked, form in self.forms.items() if form not in self.known}

    def settle(self, proofs: Proofs) -> None:
        self.forms = {measure: proofs.simplified(form) for measure, form in self.forms.items()}
        # Parquet's statistics give some counts with no query, but only for the whole table. If the counts are wanted
        # for each group, only a total of 0 helps, because every group's count is then 0 too.
        self.known |= {count: n for count, n in proofs.counts().items() if not n or not self.dataset.grouping}

    def _parts(self, scan: Scan) -> list[Scan]:
        """The Spark queries that together do the work of `scan`, which is usually just `scan` itself.

        Only the main scan, which has all of a table's plain counts and aggregates, is ever changed. It is split if it
        has too many aggregates, and its counts may move to a query on rows grouped by distinct values.
        """
        if scan.title != planner.SHARED_SCAN:
            return [scan]
        layout = layout_of(self.dataset)
        most = MOST_IN_A_COLUMNAR_SCAN if layout.is_columnar and not layout.is_small else MOST_IN_A_SCAN
        counts: list[Measure] = [measure for measure in scan.measures if isinstance(measure, Count)]
        if self.keys and counts and len(counts) + len(self.keys) <= most:
            aggregates = [measure for measure in scan.measures if not isinstance(measure, Count)]
            return [distinct_values.grouped_scan(self.keys, counts), *_split(scan, aggregates, most)]
        if len(scan.measures) <= most:
            return [scan]
        unpivots = self.dataset.tables.settings.shortcuts and not is_sail(self.dataset.tables.spark)
        unpivots = unpivots and not self.dataset.grouping
        unpivoted, rest = similar_columns.unpivoted(scan.measures) if unpivots else ([], scan.measures)
        return [*unpivoted, *_split(scan, rest, most)]


def planned(dataset: Dataset, measures: list[Measure]) -> Plan:
    plan = Plan(dataset, {measure: measure for measure in measures})
    if not dataset.tables.settings.shortcuts:
        return plan
    layout, on_java = layout_of(dataset), not is_sail(dataset.tables.spark)
    nodes = {type(node) for measure in measures for tree in measure.trees() for node in tree.walk()}
    if not nodes.isdisjoint([InSet, InPairs]):
        plan.rewrite(partial(large_sets.as_join, dataset))
    if layout.is_small:
        if on_java:
            # A small table is read in one task, with no shuffle. Scheduling more tasks would take longer than reading
            # the rows.
            plan.dataset = replace(dataset, reading=replace(dataset.reading, frame=dataset.frame.coalesce(1)))
        return plan
    if proofs := footers.read_footers(dataset, layout.parquet_files, plan.unknown):
        plan.settle(proofs)
    if layout.is_worth_sampling:
        _learn_from_first_rows(plan, on_java=on_java)
    if on_java and not nodes.isdisjoint([Pattern, Range]):
        plan.rewrite(_cheaper_for_java)
    return plan


def _cheaper_for_java(node: Sql) -> Sql | None:
    return ranges.by_bytes_first(node) or regexes.spelled_out(node) or ranges.with_compact_ends(node)


def _learn_from_first_rows(plan: Plan, *, on_java: bool) -> None:
    """Sample the table's first rows, and add to `plan` the optimisations that those rows show to be worthwhile.

    There are two: running a regex once for each distinct value, and searching for a regex's common matches as plain
    text.
    """
    measures = plan.unknown
    for_matches = common_matches.probes(measures) if on_java else {}
    grouping, for_keys = plan.dataset.grouping, distinct_values.probes(measures)
    for_groups = distinct_values.probes_of(grouping) if for_keys else []
    seen = first_rows.sample(plan.dataset, [*for_groups, *for_keys, *for_matches])
    plan.keys = () if distinct_values.has_many_groups(grouping, seen) else distinct_values.keys_for(measures, seen)
    plan.rewrite(common_matches.quicker_tests(for_matches, seen).get)


def _split(scan: Scan, measures: list[Measure], most: int) -> list[Scan]:
    """Split a query into copies that each compute at most `most` of these counts and aggregates.

    They are sorted by column first, so that few of the queries read the same column.
    """
    ordered = sorted(measures, key=_columns_of)
    return [replace(scan, measures=ordered[start : start + most]) for start in range(0, len(ordered), most)]


def _columns_of(measure: Measure) -> list[str]:
    return [node.text for tree in measure.trees() for node in tree.walk() if isinstance(node, Field)]
