"""The checks that compare a table's rows with another table's: by key, or as sets of distinct rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from pydantic import Field, field_validator

from airflow_dq_provider.checks.base import (
    Allowance,
    Conditional,
    Evaluation,
    OneOrMore,
    RowCheck,
    rows_meeting,
)
from airflow_dq_provider.checks.measures.kinds import Count, Elsewhere, Groups, OpaqueAggregate, Orphans, OverGroups
from airflow_dq_provider.checks.measures.pairing import (
    HAS_COPIES,
    HAS_HERE,
    HAS_THERE,
    Differences,
    InPair,
    Pairs,
    value_here,
    value_there,
)
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import user_sql
from airflow_dq_provider.checks.sql.columns import DOUBLE, MOST_DIGITS, ColumnType, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import equality_keys, key_of
from airflow_dq_provider.checks.sql.computed import CopyNumber, Lookup
from airflow_dq_provider.checks.sql.conditions import RowCondition
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tolerances import MOST_PLACES, Distance
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, Sql, all_of, any_of, is_null, only, sql, untrue
from airflow_dq_provider.common.errors import RuleError, suggest
from airflow_dq_provider.common.names import first_few

T = TypeVar("T")

_BOTH = all_of(HAS_HERE, HAS_THERE)

Tolerance = Annotated[Decimal, Field(ge=0, lt=10**12, decimal_places=MOST_PLACES)]


@dataclass(frozen=True)
class _Column:
    """A column of the rule's table, together with the column of the other table that it is compared with."""

    name: str
    other_name: str
    # The SQL by which the two columns are compared, as pairs of (SQL on the rule's table, SQL on the other table).
    # There is usually one pair, and a second if a value may fail to convert. The columns are equal if every pair is
    # equal.
    forms: Sequence[tuple[Sql, Sql]]
    distance: Distance | None = None
    tolerance: Decimal = Decimal(0)

    def differs(self, first_place: int) -> Sql:
        """The SQL test that a pair of matched rows differs in this column.

        The compared values of all columns are kept in one list. `first_place` is the index in that list of this
        column's first value.
        """
        values = [(value_here(place), value_there(place)) for place, _ in enumerate(self.forms, first_place)]
        is_equal = all_of(*(sql("({} <=> {})", *each) for each in values))
        is_near = self.distance.is_within(self.tolerance, *values[0]) if self.distance and self.tolerance else FALSE
        return all_of(_BOTH, untrue(any_of(is_equal, is_near)))


class RowComparison(Allowance, Conditional):
    """A check that compares a table's rows with those of `other_table`, in `column_list` or in all columns."""

    other_table: str
    column_list: list[str] | None = None

    refuses_groups = (
        "a row may be in one group here and in another there; "
        "remove it, or compare the groups' totals with expect_aggregate_to_match_other_table"
    )

    @property
    def names_its_columns(self) -> bool:
        return self.column_list is not None

    @property
    def judged_columns(self) -> list[str]:
        # The base class returns `column_list`, and its method `rows` then counts array elements if that list has a path
        # such as `items[].price`. This check compares whole rows, with such a path as one list of prices for each row,
        # so it returns no column.
        return []


@register_check_config("expect_table_rows_to_match_other_table")
class RowsMatch(RowComparison, RowCheck):
    """Another table has [the same rows](reconcile.md), by key and `column_list` (default: all columns)."""

    key_columns: list[str] = Field(min_length=1)
    column_map: dict[str, str] = Field({})
    tolerance: dict[str, Tolerance] = Field({})
    other_row_condition: RowCondition = None

    @field_validator("tolerance", mode="before")
    @classmethod
    def _is_by_column(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            raise ValueError('should give a number for each column, such as {"amount": 0.01}; for times, seconds')
        return given

    def evaluate(self, table: Table) -> Evaluation:
        other, rows = table.other(self.other_table), self.rows(table)
        other_rows = rows_meeting(self.other_row_condition, other, key="other_row_condition")
        differences = _differences(rows, other, other_rows, *self._columns(table, other))
        wrong = differences.rows
        tests = [untrue(HAS_THERE), untrue(HAS_HERE), all_of(_BOTH, wrong.test), all_of(HAS_COPIES, wrong.test)]
        tests += [differs for _, _, differs in differences.columns]
        here, there, only_here, only_there, differing, copies, *counts = yield [
            Count(rows),
            Elsewhere(other, Count(other_rows)),
            *(Pairs(rows, replace(wrong, test=test)) for test in tests),
        ]
        named = ((name, count) for (name, _, _), count in zip(differences.columns, counts, strict=True) if count)
        by_column = dict(sorted(named, key=lambda each: -each[1]))
        unmatched = only_here + differing
        failing = Count(Pairs(rows, _with_copy_number(wrong, table) if copies else wrong).flag)
        worst = first_few([f"{name} ({count:,})" for name, count in by_column.items()])
        found = {"only here": only_here, "only there": only_there, f"differing in {worst}": differing}
        findings = ", ".join(f"{count:,} {words}" for words, count in found.items() if count)
        return replace(
            self.share_outcome(here + only_there, 0, unmatched + only_there, failing),
            message=f"{here:,} rows here and {there:,} in {other.name}: {findings}{self.allowed}",
            observed_value={
                "unmatched": unmatched,
                "only_here": only_here,
                "only_in_other": only_there,
                "differs": differing,
                "columns": by_column,
            },
            unexpected_elsewhere=only_there,
            failing_query=differences,
        )

    def _columns(self, table: Table, other: Table) -> tuple[list[_Column], list[_Column]]:
        """Return the key columns, by which the two tables' rows are paired, and the columns that are then compared."""
        keys = {table.folded(name): name for name in self.key_columns}
        listed = table.column_names if self.column_list is None else self.column_list
        values = {table.folded(name): name for name in listed if table.folded(name) not in keys}
        renamed = _by_folded_name(self.column_map, table, "column_map")
        tolerances = _by_folded_name(self.tolerance, table, "tolerance")
        for name in () if table.is_blank else self.column_map:
            if not table.find(name):
                raise RuleError(f"column_map: {table.name!r} has no column {name!r}; write this table's name first")
        for name in () if table.is_blank else self.tolerance:
            if table.folded(name) in keys:
                raise RuleError(f"tolerance: {name!r} is in key_columns, which must match exactly; remove it")
            if table.folded(name) not in values:
                raise RuleError(f"tolerance: {name!r} is not a compared column{suggest(name, values.values())}")

        def column(folded: str, name: str) -> _Column:
            return _column(table, name, other, renamed.get(folded, name), tolerances.get(folded))

        return [column(*each) for each in keys.items()], [column(*each) for each in values.items()]


def _by_folded_name(given: Mapping[str, T], table: Table, kwarg: str) -> dict[str, T]:
    if len(folded := {table.folded(name): value for name, value in given.items()}) < len(given):
        raise RuleError(f"{kwarg}: a column is named twice, in different letter cases; spell it one way")
    return folded


def _column(table: Table, name: str, other: Table, other_name: str, tolerance: Decimal | None) -> _Column:
    here = as_one_value(table.column(name))
    try:
        there = as_one_value(other.column(other_name))
    except RuleError as error:
        if other.find(other_name):
            raise
        raise RuleError(f"{error} (column_map renames a column, and column_list can leave it out)") from None
    if tolerance is not None:
        distance = Distance(here, there)
        return _Column(name, other_name, [distance.numbers, distance.other_values], distance, tolerance)
    return _Column(name, other_name, equality_keys(here, there))


def _differences(rows: Sql, other: Table, other_rows: Sql, keys: list[_Column], values: list[_Column]) -> Differences:
    # If several rows share a key, they are paired with the other table's rows in the order of their values. The columns
    # without a tolerance are sorted on first, because they must be exactly equal.
    places, value_count = {}, 0
    for column in (in_order := sorted(values, key=lambda column: column.distance is not None)):
        places[column.name] = value_count
        value_count += len(column.forms)
    ours, theirs = zip(*(form for column in [*keys, *in_order] for form in column.forms), strict=True)
    columns = tuple((column.name, column.other_name, column.differs(places[column.name])) for column in values)
    test = any_of(untrue(_BOTH), *(differs for _, _, differs in columns))
    wrong = InPair(
        args=ours,
        where=rows,
        other=other,
        other_keys=theirs,
        other_where=other_rows,
        value_count=value_count,
        test=test,
    )
    return Differences(wrong, tuple((column.name, column.other_name) for column in keys), columns)


def _with_copy_number(rows: InPair, table: Table) -> InPair:
    """Refine the SQL `rows`, which marks the unmatched rows, so that it can tell identical rows apart.

    If a row occurs three times in the rule's table and twice in the other, only one copy must be marked. So the copies
    are numbered 1, 2, 3. They are sorted by all their columns for that, so that every query marks the same copy.
    """
    columns = (table.column(name) for name in table.column_names if name not in table.mixed_columns)
    order: list[Sql] = [key_of(column) for column in columns if column.kind is not Kind.OTHER] or [TRUE]
    args = (sql("({}) IS TRUE", rows.where), *rows.args, *order)
    return replace(rows, args=(*rows.args, CopyNumber(args=args, directions=("ASC",) * len(order))))


@register_check_config("expect_distinct_rows_to_match_other_table")
class DistinctRowsMatch(RowComparison):
    """Another table has [the same distinct rows](checks.md#summaries-of-groups), in `column_list` or in all columns."""

    column_list: Annotated[list[str], Field(min_length=1)] | None = None
    exclude_columns: tuple[str, ...] = ()
    round_to: Annotated[tuple[Annotated[int, Field(ge=0, le=MOST_PLACES)], ...], OneOrMore] = ()

    def evaluate(self, table: Table) -> Evaluation:
        other, rows = table.other(self.other_table), self.rows(table)
        columns = [[as_one_value(each.column(name)) for each in (table, other)] for name in self._names(table, other)]
        ours, theirs = zip(*(form for pair in columns for form in self._rounded(*pair)), strict=True)
        here, there = (
            Groups(each, keys, OpaqueAggregate(user_sql.expression("count(*)", "expression", each), where))
            for each, keys, where in ((table, ours, rows), (other, theirs, TRUE))
        )
        summaries = ("coalesce(sum(here), 0)", "count(here)", "count(there)", "count(here + there)")
        row_count, distinct_here, distinct_there, common = yield [OverGroups(each, here, there) for each in summaries]
        only_here, only_there = distinct_here - common, distinct_there - common
        # A row that was changed shows up twice: its new version is only in one table, and its old version only in the
        # other. Taking the larger of the two counts, and not their sum, counts that row as one difference.
        differences = max(only_here, only_there)
        unmatched = Orphans(rows, Lookup(args=ours, other=other, other_keys=theirs, nulls_match=True))
        (unexpected,) = (yield (unmatched,)) if only_here else (0,)
        return replace(
            self.share_outcome(row_count, 0, unexpected, unmatched),
            success=self.share_outcome(common + differences, 0, differences).success,
            message=f"distinct rows: {only_here:,} only here, and {only_there:,} only in {other.name}{self.allowed}",
            observed_value={"only_here": only_here, "only_in_other": only_there},
        )

    def _names(self, table: Table, other: Table) -> list[str]:
        """The names of the columns to compare.

        Without `column_list`, these are all columns of either table, so a column that one table lacks is an error.
        """
        listed = self.column_list or [*table.column_names, *other.column_names]
        excluded = set(map(table.folded, self.exclude_columns))
        names = {folded: name for name in listed if (folded := table.folded(name)) not in excluded}
        if not names:
            raise RuleError("there is no column to compare; give column_list, or shorten exclude_columns")
        return [*names.values()]

    def _rounded(self, *pair: Value) -> Sequence[tuple[Sql, ...]]:
        """The SQL by which a column is matched with the other table's, after the kwarg `round_to` has rounded both.

        It is a list of (SQL on the rule's table, SQL on the other table). The columns are equal only if every pair is.
        """
        exact = equality_keys(*pair)
        if not self.round_to or {Kind.FLOAT, Kind.DECIMAL}.isdisjoint(each.kind for each in pair):
            return exact
        rounded = pair
        for places in self.round_to:
            rounded = tuple(each.cast(ColumnType.decimal(MOST_DIGITS, places)) for each in rounded)
        # NaN and numbers that are too large for a decimal become NULL when they are rounded. A second pair of values
        # compares those numbers unrounded, so that they do not all count as equal.
        unfit = (only(key_of(old.cast(DOUBLE)), is_null(new)) for old, new in zip(pair, rounded, strict=True))
        return [rounded, tuple(unfit), *exact[1:]]
