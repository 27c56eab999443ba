"""Converting Soda's check `failed rows`, in which an SQL condition or query selects the bad rows."""

import re
from collections.abc import Iterator

from airflow_dq_provider.checks.must_be import Limit
from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.sql_tokens import tokens_of, words_of
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.limits import count_limits, value_limits
from airflow_dq_provider.importers.plain_queries import row_counter
from airflow_dq_provider.importers.soda.check import ALERTS, Draft, SodaCheck
from airflow_dq_provider.importers.soda.thresholds import Thresholds, thresholds_of
from airflow_dq_provider.importers.sql_text import bracketed
from airflow_dq_provider.results.rule_results import UNEXPECTED_ROWS


def failed_rows_check(check: SodaCheck, _: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys(*ALERTS, "fail condition", "fail query", "fail sql_file")
    thresholds = thresholds_of(check, None) if check.config.keys() & ALERTS else Thresholds(Limit.parse("<= 0"), None)
    severity, limits = count_limits(**thresholds._asdict())
    if "fail condition" in check.config and check.table:
        condition = bracketed(check.sql(check.config["fail condition"], "fail condition"))
        if "SELECT" not in words_of(tokens_of(condition)):
            kwargs = {"expression": f"{condition} IS NOT TRUE", **check.row_filter(), **limits}
            yield Draft("expect_rows_to_satisfy", kwargs, severity=severity)
            return
        # Soda's `fail condition` has a subquery, which a rule's `expression` may not have, so the rule becomes a whole
        # query. The checked rows get the dataset's name as an alias, because the subquery may refer to them by it.
        alias = "" if check.table.startswith("@") else f" AS {quoted(check.table.rpartition('.')[2])}"
        query: str | None = f"SELECT * FROM {{batch}}{alias} WHERE {check.row_filter(condition)['row_condition']}"
    elif not (query := check.query("fail")):
        raise Unsupported("it needs a `fail query`, or a `fail condition` under `checks for DATASET`; add one")
    elif (counter := row_counter(query)) and check.is_on_dataset(counter.query):
        severity, limits = (count_limits if counter.finds_rows else value_limits)(**thresholds._asdict())
        yield Draft(counter.check, counter.kwargs | limits, severity=severity, query=counter.query)
        return
    yield Draft(UNEXPECTED_ROWS, {"unexpected_rows_query": query, **limits}, severity=severity)
