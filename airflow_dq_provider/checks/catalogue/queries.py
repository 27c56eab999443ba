"""Checks that are written as whole SQL queries. They run only if the setting `allow_sql_queries` is on."""

from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from airflow_dq_provider.checks.base import Allowance, CheckConfig, Evaluation, MeasuredValue, NoBoolean, Outcome
from airflow_dq_provider.checks.measures.kinds import CommonRows, Query, QueryValue
from airflow_dq_provider.checks.must_be import MustBe
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.guard import QueryText
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.results.rule_results import UNEXPECTED_ROWS


class QueryCheck(CheckConfig):
    refuses_groups = "a query's rows need not belong to any group of the table; use GROUP BY in the query"

    @property
    def names_its_columns(self) -> bool:
        return False  # A query can read columns that it does not name, as a natural join does.


@register_check_config(UNEXPECTED_ROWS)
class UnexpectedRows(QueryCheck):
    """A query gives no rows. In it, `{batch}` stands for the rule's table, and other tables have their own names."""

    unexpected_rows_query: QueryText
    max_unexpected: Annotated[int, NoBoolean] = Field(0, ge=0)
    must_be: MustBe | None = None

    @model_validator(mode="after")
    def _has_one_count(self) -> Self:
        if self.must_be and (self.must_be.is_percent or self.max_unexpected):
            raise ValueError("must_be: give a number of rows, with no % and no max_unexpected")
        return self

    def limit(self, kwarg: str) -> Any:
        return None if self.must_be and kwarg == "max_unexpected" else super().limit(kwarg)

    def evaluate(self, table: Table) -> Evaluation:
        query = Query(self.unexpected_rows_query)
        (count,) = yield (query,)
        allowance = Allowance.model_construct(max_unexpected=self.max_unexpected, must_be=self.must_be)
        message = f"the query gives {count:,} rows{allowance.allowed}"
        return Outcome(allowance.allows(count, count), message, count, unexpected_count=count, failing_query=query)


@register_check_config("expect_query_result_to_be_between")
class QueryResultBetween(QueryCheck, MeasuredValue):
    """The one value that a query gives is in a range. True counts as 1 and false as 0. NULL, or no row, fails."""

    query: QueryText

    takes_dates = True

    def evaluate(self, table: Table) -> Evaluation:
        (observed,) = yield (QueryValue(self.query),)
        return self.within_limits(int(observed) if isinstance(observed, bool) else observed, table)


@register_check_config("expect_query_results_to_match_comparison")
class QueriesMatch(QueryCheck, Allowance):
    """Two queries give the same rows in any order. In the second, `{batch}` is `comparison_data_source_name`."""

    base_query: QueryText
    comparison_data_source_name: str
    comparison_query: QueryText

    def evaluate(self, table: Table) -> Evaluation:
        base, comparison = Query(self.base_query), Query(self.comparison_query, self.comparison_data_source_name)
        both = CommonRows(base, comparison)
        *sizes, common = yield base, comparison, both
        return replace(self.share_outcome(max(sizes), 0, max(sizes) - common), failing_query=both)
