"""Which shortcuts a round of measures takes, and in what order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.columns import Characters, Field
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import Sql
from airflow_dq_provider.checks.sql.value_sets import InPairs, InSet
from airflow_dq_provider.engine.measuring import planner
from airflow_dq_provider.engine.measuring.scans import Scan
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.reading.layout import Layout, layout_of
from airflow_dq_provider.engine.shortcuts import (
    common_matches,
    common_values,
    first_rows,
    footers,
    large_sets,
    lengths,
    regexes,
    similar_columns,
)

# Spark gives up whole-stage code generation above 100 fields. A scan of Parquet or ORC stays below that, because
# another scan reads only the columns that it needs.
MOST_IN_A_COLUMNAR_SCAN = 95
MOST_IN_A_SCAN = 250


@dataclass(frozen=True)
class Plan:
    """How a table's measures are taken: which values are already known, and which scans take the rest."""

    dataset: Dataset
    # For each measure that was asked for, the rewritten measure that is taken in its place.
    forms: dict[Measure, Measure]
    known: dict[Measure, Any]
    scans: list[Scan]


def planned(dataset: Dataset, measures: list[Measure]) -> Plan:
    layout = layout_of(dataset)
    forms = {measure: measure for measure in measures}
    known: dict[Measure, Any] = {}

    def rewrite(change: Callable[[Sql], Sql | None]) -> None:
        forms.update({measure: form.rewritten(change) for measure, form in forms.items() if form not in known})

    nodes = {type(node) for measure in measures for tree in measure.trees() for node in tree.walk()}
    if not nodes.isdisjoint([InSet, InPairs]):
        rewrite(partial(large_sets.as_join, dataset))
    if layout.is_small:
        # A small table is read in one task with no shuffle, because scheduling is nearly all that it costs.
        dataset = replace(dataset, reading=replace(dataset.reading, frame=dataset.frame.coalesce(1)))
    else:
        if layout.parquet_files and (found := footers.read_footers(dataset, layout.parquet_files, forms.values())):
            forms, known = {measure: found.simplified(form) for measure, form in forms.items()}, {**found.counts()}
        if Pattern in nodes:
            wheres = dict.fromkeys(form.where for form in forms.values() if isinstance(form, Count))
            rewrite(lengths.quicker_tests(wheres).get)
            # The first rows of a query or a filtered table are not sampled, because finding them may take a full scan.
            if layout.is_stored and not dataset.reading.is_filtered:
                tests = first_rows.tests_in(wheres)
                probes = [*common_matches.probes(tests), *common_values.probes(tests)]
                rewrite(first_rows.quicker_tests(dataset, probes).get)
        if not nodes.isdisjoint([Pattern, Characters]):
            rewrite(lambda node: lengths.by_bytes_first(node) or regexes.spelled_out(node))
    fused = planner.fused(form for form in dict.fromkeys(forms.values()) if form not in known)
    return Plan(dataset, forms, known, [part for scan in fused for part in _parts(scan, layout)])


def _parts(scan: Scan, layout: Layout) -> list[Scan]:
    """Split a shared scan that has too many measures into several scans, keeping the measures of a column together."""
    if scan.title != planner.SHARED_SCAN:
        return [scan]
    most = MOST_IN_A_COLUMNAR_SCAN if layout.is_columnar and not layout.is_small else MOST_IN_A_SCAN
    if len(scan.measures) <= most:
        return [scan]
    unpivoted, rest = similar_columns.unpivoted(scan.measures)
    rest.sort(key=lambda each: [node.text for tree in each.trees() for node in tree.walk() if isinstance(node, Field)])
    return [*unpivoted, *(replace(scan, measures=rest[start : start + most]) for start in range(0, len(rest), most))]
