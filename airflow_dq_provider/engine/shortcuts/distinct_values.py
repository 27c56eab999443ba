"""Running a rule's regex once for each distinct value of a column, and not once for each row.

The rows are grouped by the text columns that have few values, such as a country code. The tests of those columns then
run once for each group, and a failing group counts as all of its rows. All other tests run on the rows, in the same
scan.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from airflow_dq_provider.checks.measures.kinds import Count, Grouped, Measure, group_size
from airflow_dq_provider.checks.sql.columns import STRING, Field, Kind
from airflow_dq_provider.checks.sql.computed import Computed, Expression
from airflow_dq_provider.checks.sql.groups import Grouping
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, AnyOf, Sql, any_of, sql
from airflow_dq_provider.engine.measuring import scans
from airflow_dq_provider.engine.measuring.scans import Scan
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.shortcuts.first_rows import FirstRows

# Running a regex once for each distinct value pays only if the sample has at least this many rows for each value.
LEAST_ROWS_A_GROUP = 6
# Grouping rows by value saves time on each regex that then runs once for a group, but costs a little time on each test
# that still runs on every row. One regex saves about as much as this many other tests lose.
_COUNTS_A_PATTERN = 20
_MOST_KEYS = 8


def probes(measures: Iterable[Measure]) -> list[Sql]:
    return [_probe(key) for keys in _candidates(measures) for key in keys]


def probes_of(grouping: Grouping | None) -> list[Sql]:
    return [_probe(grouping.id)] if grouping else []


def has_many_groups(grouping: Grouping | None, first_rows: FirstRows) -> bool:
    """Whether a rule's `group_by` makes so many groups that also grouping by a tested column would merge few rows."""
    samples = (first_rows.get(probe, ()) for probe in probes_of(grouping))
    return any(len(set(sample)) * LEAST_ROWS_A_GROUP > len(sample) for sample in samples)


def keys_for(measures: Collection[Measure], first_rows: FirstRows) -> tuple[Sql, ...]:
    """Choose the columns to group the rows by, so that their regexes run once for each group and not for each row.

    Columns are added for as long as the sample still has few groups. The result is empty if too few regexes would move
    from the rows to the groups to pay for the grouping.
    """

    def has_few_groups(keys: Sequence[Sql]) -> bool:
        return len(keys) <= _MOST_KEYS and groups(keys) * LEAST_ROWS_A_GROUP <= len(first_rows[_probe(keys[0])])

    def groups(keys: Sequence[Sql]) -> int:
        return len(set(zip(*(first_rows[_probe(key)] for key in keys), strict=True)))

    candidates = {
        keys: has_pattern
        for keys, has_pattern in _candidates(measures).items()
        if all(_probe(key) in first_rows for key in keys)
    }
    chosen: tuple[Sql, ...] = ()
    for keys in sorted(candidates, key=lambda keys: (not candidates[keys], groups(keys))):
        with_these = tuple(dict.fromkeys((*chosen, *keys)))
        if (chosen or candidates[keys]) and has_few_groups(with_these):
            chosen = with_these
    tests = {test for each in measures if isinstance(each, Count) for test in _alternatives(each.where)}
    on_groups = {test for test in tests if set(_inputs(test)) <= set(chosen)}
    spared = {node for test in on_groups for node in test.walk() if isinstance(node, Pattern)}
    return chosen if len(spared) * _COUNTS_A_PATTERN >= len(tests - on_groups) else ()


def grouped_scan(keys: tuple[Sql, ...], counts: list[Measure]) -> Scan:
    return Scan("scan by distinct values", partial(_take, keys), counts)


def _take(keys: tuple[Sql, ...], dataset: Dataset, counts: Sequence[Count]) -> list[Any]:
    groups, totals = scans.groups_for(dataset, [Grouped(keys, _total(count.where, keys)) for count in counts])
    # The groups are few, so a single task counts them all. That saves Spark a further stage.
    return scans.counts_in(dataset, groups.coalesce(1), totals)


def _total(where: Sql, keys: tuple[Sql, ...]) -> Sql:
    """SQL that counts the rows for which `where` is true, after the rows have been grouped by `keys`.

    A test that reads only those columns runs once for each group, and then counts for all of the group's rows.
    """
    on_groups = any_of(*(test for test in _alternatives(where) if set(_inputs(test)) <= set(keys)))
    on_rows = any_of(*(test for test in _alternatives(where) if not set(_inputs(test)) <= set(keys)))
    otherwise = 0 if on_rows is FALSE else group_size(on_rows)
    rows = otherwise if on_groups is FALSE else sql("IF({}, {}, {})", on_groups, group_size(TRUE), otherwise)
    return sql("coalesce(sum({}), 0)", rows)


def _candidates(measures: Iterable[Measure]) -> dict[tuple[Sql, ...], bool]:
    """The sets of columns that the rows could be grouped by, so that tests run once for each distinct value.

    A set is the columns that one test reads, if they include a text column. It maps to True if a test of those columns
    has a regex. The result is empty if no set does, because only a regex is slow enough to pay for the grouping.
    """
    found: dict[tuple[Sql, ...], bool] = {}
    for test in (test for each in measures if isinstance(each, Count) for test in _alternatives(each.where)):
        keys = tuple(dict.fromkeys(_inputs(test)))
        if all(map(_can_be_key, keys)) and any(isinstance(key, Field) and key.type == STRING for key in keys):
            found[keys] = found.get(keys) or any(isinstance(node, Pattern) for node in test.walk())
    return found if any(found.values()) else {}


def _alternatives(where: Sql) -> tuple[Sql, ...]:
    return where.args if isinstance(where, AnyOf) else (where,)


def _inputs(node: Sql) -> Iterator[Sql]:
    """Yield the columns that a SQL test reads: the table's own, and hidden ones that hold the results of other SQL."""
    if isinstance(node, Field | Computed):
        yield node
    else:
        for arg in node.args:
            yield from _inputs(arg)


def _can_be_key(value: Sql) -> bool:
    """Whether GROUP BY on this column puts only identical values together, so that one can be tested for all.

    That is not so for floats, where 0.0 and -0.0 form one group, or for text whose collation ignores case.
    """
    if isinstance(value, Field):
        return value.type == STRING or value.kind in (Kind.BOOLEAN, Kind.INTEGER, Kind.DATE)
    # A rule's own SQL, such as its row_condition, is safe to group by, because it is just true, false or null.
    return isinstance(value, Expression)


def _probe(key: Sql) -> Sql:
    return sql("hash({})", key)
