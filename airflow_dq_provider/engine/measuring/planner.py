"""Deciding which of a table's measures, such as counts and aggregates, can be computed by the same Spark query."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from airflow_dq_provider.checks.measures.by_group import OfNoRows, RankedInGroups
from airflow_dq_provider.checks.measures.kinds import (
    Aggregate,
    Count,
    Duplicates,
    Frequencies,
    Grouped,
    LaterCopies,
    Measure,
    OpaqueAggregate,
    Orphans,
    OverGroups,
    QueryValue,
    Ranked,
    group_size,
)
from airflow_dq_provider.checks.measures.pairing import Pairs
from airflow_dq_provider.checks.measures.unpivoted import CellSums, ValueCounts
from airflow_dq_provider.checks.sql.computed import CopyNumber, Lookup, Previous, Repeats
from airflow_dq_provider.checks.sql.elements import AnyElement, Element
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, sql
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.measuring import over_groups, scans, unpivoting
from airflow_dq_provider.engine.measuring.isolation import isolating
from airflow_dq_provider.engine.measuring.scans import Scan
from airflow_dq_provider.engine.reading.dataset import Dataset, Reading
from airflow_dq_provider.engine.reading.queries import count_query

SHARED_SCAN = "shared scan"
# The most columns that a key may have for the optimisations that join a table with its own rows grouped by that key.
# For such a join on n columns, Spark's optimiser infers 2^n filters, and so takes too long to plan a wide key.
MOST_KEYS_TO_REJOIN = 6

# Counts and aggregates with equal keys of this type are computed by the same Spark query. The key has the query's
# title, the function that runs it, and whatever else they must share, such as the columns to group by.
QueryKey = tuple[str, Callable[..., Any], Hashable]


def sharing_shuffles(measures: list[Measure]) -> dict[Measure, Measure]:
    """For each count or aggregate, choose an equivalent one to compute in its place, so that fewer shuffles are needed.

    A count of duplicates is rewritten as a sum over the rows grouped by its key, so that all rules on that key share
    one GROUP BY. A count of rows whose key is missing from another table shares it too, if the key is the same.
    Anything else is left as it is.
    """
    grouped = {
        frozenset(measure.keys) for measure in measures if isinstance(measure, Grouped | Duplicates | LaterCopies)
    }
    grouped = {keys for keys in grouped if len(keys) <= MOST_KEYS_TO_REJOIN}
    forms: dict[Measure, Measure] = {}
    for measure in measures:
        if isinstance(measure, Duplicates):
            repeated = sql("coalesce(sum(IF({0} > 1, {0}, 0)), 0)", group_size(measure.where))
            forms[measure] = Grouped(measure.keys, repeated)
        elif isinstance(measure, LaterCopies):
            later = sql("coalesce(sum(greatest({} - 1, 0)), 0)", group_size(measure.where))
            forms[measure] = Grouped(measure.keys, later)
        elif isinstance(measure, Orphans) and frozenset(measure.lookup.args) in grouped:
            unmatched = sql("coalesce(sum(IF({} IS NULL, {}, 0)), 0)", measure.lookup, group_size(measure.where))
            forms[measure] = Grouped(measure.lookup.args, unmatched)
        else:
            forms[measure] = measure
    return forms


def fused(measures: Iterable[Measure]) -> list[Scan]:
    """Sort the requested counts and aggregates into Spark queries, with one `Scan` for all that can share a query."""
    by_query: dict[QueryKey, list[Measure]] = defaultdict(list)
    for measure in measures:
        by_query[_query_key(measure)].append(measure)
    return [Scan(title, take, sharing) for (title, take, _), sharing in by_query.items()]


def is_in_shared_scan(measure: Measure) -> bool:
    return _query_key(measure)[0] == SHARED_SCAN


def _query_key(measure: Measure) -> QueryKey:
    """A key for the Spark query that computes this count or aggregate. Measures with equal keys share one query."""
    match measure:
        case OpaqueAggregate(where=where) if where is not TRUE:
            return "filtered scan", scans.aggregate, where
        case Count() | Aggregate() | OpaqueAggregate():
            # An aggregate that needs a sort, a join or an exploded array is kept out of the query that the plain
            # aggregates share. There it would make Spark shuffle or repeat the columns of all the other aggregates too.
            moving = moves_rows(measure)
            return "sorted scan" if moving else SHARED_SCAN, scans.aggregate, moving
        case Grouped(keys=keys):
            return "grouping", scans.group, frozenset(keys)
        case Orphans(lookup=lookup):
            return f"join with {lookup.other.name}", scans.anti_join, lookup
        case Pairs(rows=rows):
            return f"comparison with {rows.other.name}", scans.pair, replace(rows, test=TRUE)
        case Ranked(value=value, where=where) | RankedInGroups(value=value, where=where):
            return "ranking", scans.rank, (value, where)
        case OverGroups(here=here, there=there):
            return "summary of groups", over_groups.summarise, (here, there)
        case Frequencies():
            return "frequencies", scans.commonest, measure
        case QueryValue():
            return "query", scans.query_value, measure
        case ValueCounts():
            return "counts of values", unpivoting.count_values, measure
        case CellSums():
            return "sums of cells", unpivoting.sum_cells, measure
        case OfNoRows():
            return "scan of no rows", _of_no_rows, None
    return "query", count_query, measure


def _of_no_rows(dataset: Dataset, measures: Sequence[OfNoRows]) -> list[Any]:
    """Compute what each aggregate gives for a table with no rows, such as 0 for a count and None for a mean."""
    empty = replace(dataset, reading=Reading(dataset.frame.where("false")), facts={})
    values: dict[Measure, Any] = {}
    for scan in fused(each.measure for each in measures):
        values |= zip(scan.measures, isolating(partial(scan.take, empty), scan.measures), strict=True)
    return [None if isinstance(value := values[each.measure], RuleError) else value for each in measures]


def moves_rows(measure: Measure) -> frozenset[Sql]:
    """The sub-expressions in a measure's SQL that need a sort, a join or an exploded array. Empty if there is none."""
    nodes = (node for tree in measure.trees() for node in tree.walk())
    return frozenset(
        node for node in nodes if isinstance(node, Previous | Repeats | CopyNumber | Lookup | Element | AnyElement)
    )
