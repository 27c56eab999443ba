"""Converting Soda's checks `group by` and `group evolution`, which judge the groups that an SQL query returns.

If the query only filters and groups the dataset, it is replaced with built-in checks. Those run even if the setting
`allow_sql_queries` is off.
"""

import re
from collections.abc import Iterator

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.regexes import java_regex
from airflow_dq_provider.importers.soda import metrics
from airflow_dq_provider.importers.soda.check import ALERTS, Draft, SodaCheck, require_texts
from airflow_dq_provider.importers.soda.schemas import alerts_of
from airflow_dq_provider.importers.soda.thresholds import limit_as_sql, thresholds_of
from airflow_dq_provider.importers.sql_text import bracketed
from airflow_dq_provider.results.rule_results import UNEXPECTED_ROWS

_REQUIRED, _FORBIDDEN, _CHANGES = "when required group missing", "when forbidden group present", "when groups change"


def grouped_check(check: SodaCheck, group: SodaCheck) -> Iterator[Draft]:
    """Convert `check`, which is nested in the Soda `group by` check `group`, into rules that test each group."""
    line = metrics.METRIC_LINE.fullmatch(check.with_values(check.line))
    if not line or line["arguments"]:
        raise Unsupported("under `group by`, a check compares one of the query's columns, as in `total > 0`")
    check.allow_keys(*ALERTS)
    group.allow_keys("query", "fields", "checks", "group_limit", "group_name")
    query = group.sql(group.config.get("query"), "query")
    fields, plain = require_texts(group.config.get("fields"), "fields"), group.as_plain_query(query)
    keys = [*filter(None, map(plain.key, fields))] if plain else []
    if plain and (measured := plain.aggregate(line["metric"])) and len(set(keys)) == len(fields) == len(plain.keys):
        metric = metrics.aggregate_metric(measured, {"group_by": keys, "allow_no_groups": True})
        yield metrics.with_thresholds(check, line, metric.in_place_of(plain))
        return
    if line["change"] or line["anomaly"]:
        raise Unsupported("a trend by group needs a query that only filters the dataset and groups it by columns")
    for alert, limit in zip(ALERTS, thresholds_of(check, line["threshold"]), strict=True):
        if limit:
            passes = limit_as_sql(limit, quoted(line["metric"]))
            broken = f"SELECT * FROM {bracketed(query)} AS grouped WHERE ({passes}) IS NOT TRUE"
            yield Draft(UNEXPECTED_ROWS, {"unexpected_rows_query": broken}, None, ALERTS[alert], alert)


def group_evolution_check(check: SodaCheck, _: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys(*ALERTS, "query")
    alerts = alerts_of(check, [_REQUIRED, _FORBIDDEN, _CHANGES])
    plain = check.as_plain_query(check.sql(check.config.get("query"), "query"))
    if not (plain and (column := plain.key(plain.selected[0].alias_or_name))):
        raise Unsupported("its query should only filter the dataset and group it, as in SELECT a FROM t GROUP BY a")
    for alert, given in alerts.items():
        if _REQUIRED in given:
            name, required = "expect_column_distinct_values_to_contain_set", require_texts(given[_REQUIRED], _REQUIRED)
            yield Draft(name, {"value_set": required}, column, ALERTS[alert], f"{alert}.required").in_place_of(plain)
        if _FORBIDDEN in given:
            # Soda treats each forbidden group's name as a regex in which % and * are wildcards, and matches it against
            # the start of a value.
            patterns = "|".join(re.sub("[%*]", ".*", name) for name in require_texts(given[_FORBIDDEN], _FORBIDDEN))
            name, kwargs = "expect_column_values_to_not_match_regex", {"regex": java_regex(f"^(?:{patterns})")}
            yield Draft(name, kwargs, column, ALERTS[alert], f"{alert}.forbidden").in_place_of(plain)
    if any(_CHANGES in given for given in alerts.values()):
        raise Unsupported(f"`{_CHANGES}` has no rule of the same meaning; list the required and the forbidden groups")
