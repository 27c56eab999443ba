"""Converting the Soda checks that use a second dataset: `values in ... must exist in`, and `row_count same as`."""

import re
from collections.abc import Iterator

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.soda.check import Draft, SodaCheck
from airflow_dq_provider.importers.soda.names import NAME, NAMES, columns_in, unquoted
from airflow_dq_provider.rules.rule import table_key

REFERENCE_LINE = re.compile(
    rf"values in\s+\(?\s*(?P<columns>{NAMES})\s*\)?\s*must\s+(?P<forbidden>not\s+)?exist in\s+(?P<table>{NAME})"
    rf"\s*\(?\s*(?P<other_columns>{NAMES})\s*\)?"
)
SAME_ROW_COUNT_LINE = re.compile(
    rf"row_count same as\s+(?P<table>{NAME})(?:\s+\[(?P<filter>[^\]]+)\])?(?:\s+in\s+(?P<source>{NAME}))?"
)


def reference_check(check: SodaCheck, line: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys()
    here, there = ([each.name for each in columns_in(check.filled(line[key]))] for key in ("columns", "other_columns"))
    if len(here) != len(there):
        raise Unsupported("the two lists of columns should be of one length")
    kwargs = {"other_table": unquoted(line["table"]), **check.row_filter()}
    keys = {"column_list": here, "other_column_list": there}
    if line["forbidden"]:
        yield Draft("expect_compound_columns_to_not_exist_in_table", kwargs | keys)
    elif len(here) == 1:
        yield Draft("expect_column_values_to_exist_in_table", kwargs | {"other_column": there[0]}, here[0])
    else:
        # Soda skips a row only if all the columns of its key are null. A key with only some nulls matches no row of the
        # other table, and so fails.
        nulls = {"ignore_row_if": "all_values_are_missing"}
        yield Draft("expect_compound_columns_to_exist_in_table", kwargs | keys | nulls)


def same_row_count_check(check: SodaCheck, line: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys()
    other = unquoted(line["table"])
    other_rows = check.dataset_filter(other, line["filter"])
    if line["source"]:
        # Soda can compare a dataset with one of the same name in another data source. Rules have no data sources, so
        # the source's name is put in front. Otherwise the table would be compared with itself.
        other = f"{unquoted(line['source'])}.{other}" if table_key(other) == table_key(str(check.table)) else other
        check.note(f"the dataset in the data source {line['source']} is read as the table {other}")
    if other_rows:
        kwargs = {"expression": "count(*)", "other_table": other, "other_row_condition": other_rows}
        yield Draft("expect_aggregate_to_match_other_table", kwargs | check.row_filter())
    else:
        yield Draft("expect_table_row_count_to_equal_other_table", {"other_table_name": other, **check.row_filter()})
