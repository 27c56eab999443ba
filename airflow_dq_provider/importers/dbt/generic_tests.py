"""Converting dbt's four built-in tests. Each converter has the name and the arguments of dbt's macro."""

from collections.abc import Callable, Sequence
from typing import Any

from airflow_dq_provider.importers.dbt.arguments import Column, ColumnOrExpression, Reader, Table, Values, ValueSet
from airflow_dq_provider.importers.dbt.failures import Candidates, check, distinct_values, failing_rows, group_summary


def not_null(column_name: Column) -> Candidates:
    return failing_rows(column_name, "column_values_to_not_be_null", f"{column_name} IS NOT NULL")


def unique(column_name: Column) -> Candidates:
    if column_name.name:
        return distinct_values(check("column_values_to_be_unique", column_name.name))
    return Candidates(group_summary("count_if(here > 1)", [column_name]).where(f"{column_name} IS NOT NULL"))


def accepted_values(reader: Reader, column_name: Column, values: Values, quote: bool = True) -> Candidates:
    return values_outside(column_name, ValueSet.read(values, reader, are_quoted=quote))


def relationships(column_name: Column, to: Table, field: Column) -> Candidates:
    return orphans(column_name, to, field)


def values_outside(column: ColumnOrExpression, values: ValueSet, *, are_forbidden: bool = False) -> Candidates:
    """Convert a dbt test that counts the distinct values of a column that are not in a list.

    With `are_forbidden`, it counts those that are in the list. Null never counts.
    """
    if column.name and values.constants:
        name = f"column_values_to_{'not_' * are_forbidden}be_in_set"
        return distinct_values(check(name, column.name, value_set=values.constants))
    return Candidates(
        group_summary("count(*)", [column]).where(f"{column} {'IN' if are_forbidden else 'NOT IN'} ({values.sql})")
    )


def orphans(
    column: ColumnOrExpression, other_table: str, other_column: ColumnOrExpression, other_rows: str | None = None
) -> Candidates:
    """Convert a dbt test such as `relationships`, which counts the rows whose value the other table lacks.

    A row whose value is null passes.
    """
    other: dict[str, Any] = {"other_table": other_table, "other_row_condition": other_rows}
    if column.name and other_column.name:
        return Candidates(
            check("column_values_to_exist_in_table", column.name, other_column=other_column.name, **other)
        )
    unmatched = group_summary(
        "coalesce(sum(IF(there IS NULL, here, 0)), 0)", [column], other_keys=[other_column.key], **other
    )
    return Candidates(unmatched.where(f"{column} IS NOT NULL"))


def repeated_combinations(columns: Sequence[ColumnOrExpression], ignore_row_if: str = "never") -> Candidates:
    if all(names := [each.name for each in columns]):
        return distinct_values(check("compound_columns_to_be_unique", column_list=names, ignore_row_if=ignore_row_if))
    return Candidates(group_summary("count_if(here > 1)", columns).where(rows_to_judge(columns, ignore_row_if)))


def rows_to_judge(columns: Sequence[ColumnOrExpression], ignore_row_if: str) -> str | None:
    """An SQL condition for the rows that `ignore_row_if` does not skip, or None if it skips none."""
    joint = {"all_values_are_missing": " OR ", "any_value_is_missing": " AND "}.get(ignore_row_if)
    return joint and joint.join(f"{each} IS NOT NULL" for each in columns)


# A project may also write these tests with dbt's own package name in front, as in `dbt.unique`.
TESTS: dict[str, Callable[..., Candidates]] = {
    package + each.__name__: each
    for each in (not_null, unique, accepted_values, relationships)
    for package in ("", "dbt.")
}
