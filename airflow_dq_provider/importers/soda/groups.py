"""The checks `group by` and `group evolution`, which judge the rows of a query.

A query that only filters and groups the dataset becomes rules with `group_by`, which need no `allow_sql_queries`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import sqlglot
from sqlglot import exp

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.regexes import java_regex
from airflow_dq_provider.importers.soda import metrics, templates
from airflow_dq_provider.importers.soda.check import ALERTS, Check, Draft, operand, texts
from airflow_dq_provider.importers.soda.schemas import alerts_of
from airflow_dq_provider.importers.soda.thresholds import as_sql, thresholds_of
from airflow_dq_provider.results.rule_results import UNEXPECTED_ROWS
from airflow_dq_provider.rules.rule import table_key

_REQUIRED, _FORBIDDEN, _CHANGES = "when required group missing", "when forbidden group present", "when groups change"
_PLAIN_CLAUSES = {"expressions", "from_", "where", "group", "order", "distinct"}


@dataclass(frozen=True)
class _PlainQuery:
    """A query that does no more than filter one table and group it by columns."""

    selected: dict[str, exp.Expr]  # By the lower-case name of the query's column.
    keys: list[str]  # The columns by which it groups.
    rows: dict[str, str]  # The kwarg `row_condition`, if the query has a WHERE.

    def column(self, name: str) -> str | None:
        """The table's column that the query selects under this name, if it groups by that column."""
        found = self.selected.get(name.lower())
        is_key = isinstance(found, exp.Column) and found.name.lower() in map(str.lower, self.keys)
        return found.name if found and is_key else None


def grouped_check(check: Check, group: Check) -> Iterator[Draft]:
    """The rules for one of the checks under the `group by` check `group`."""
    line = metrics.METRIC_LINE.fullmatch(check.with_values(check.line))
    if not line or line["arguments"]:
        raise Unsupported("under `group by`, a check compares one of the query's columns, as in `total > 0`")
    check.allow_keys(*ALERTS)
    group.allow_keys("query", "fields", "checks", "group_limit", "group_name")
    query, fields = (
        group.sql(group.config.get("query"), "query").rstrip("; \n"),
        texts(group.config.get("fields"), "fields"),
    )
    plain = _plain(query, group)
    keys = [*filter(None, map(plain.column, fields))] if plain else []
    measured = plain and plain.selected.get(line["metric"].lower())
    if plain and measured and measured.find(exp.AggFunc) and len(set(keys)) == len(fields) == len(plain.keys):
        metric = metrics.aggregate_metric(measured.sql("spark"), plain.rows)
        grouping = {"group_by": keys, "allow_no_groups": True}
        draft = replace(metric.draft, kwargs=metric.draft.kwargs | grouping)
        yield metrics.judged(check, line, metric._replace(draft=draft))
        return
    if line["change"] or line["anomaly"]:
        raise Unsupported("a trend by group needs a query that only filters the dataset and groups it by columns")
    for alert, limit in zip(ALERTS, thresholds_of(check, line["threshold"]), strict=True):
        if limit:
            broken = (
                f"SELECT * FROM {operand(query)} AS grouped WHERE ({as_sql(limit, quoted(line['metric']))}) IS NOT TRUE"
            )
            yield Draft(UNEXPECTED_ROWS, {"unexpected_rows_query": broken}, None, ALERTS[alert], alert)


def group_evolution_check(check: Check, _: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys(*ALERTS, "query")
    alerts = alerts_of(check, [_REQUIRED, _FORBIDDEN, _CHANGES])
    plain = _plain(check.sql(check.config.get("query"), "query"), check)
    if not (plain and (column := plain.column(next(iter(plain.selected))))):
        raise Unsupported("its query should only filter the dataset and group it, as in SELECT a FROM t GROUP BY a")
    for alert, given in alerts.items():
        if _REQUIRED in given:
            name, required = "expect_column_distinct_values_to_contain_set", texts(given[_REQUIRED], _REQUIRED)
            yield Draft(name, {"value_set": required, **plain.rows}, column, ALERTS[alert], f"{alert}.required")
        if _FORBIDDEN in given:
            # Soda reads each name as a regex with the wildcards % and *, and looks for it at the start of a value.
            patterns = "|".join(re.sub("[%*]", ".*", name) for name in texts(given[_FORBIDDEN], _FORBIDDEN))
            name, kwargs = "expect_column_values_to_not_match_regex", {"regex": java_regex(f"^(?:{patterns})")}
            yield Draft(name, kwargs | plain.rows, column, ALERTS[alert], f"{alert}.forbidden")
    if any(_CHANGES in given for given in alerts.values()):
        raise Unsupported(f"`{_CHANGES}` has no rule of the same meaning; list the required and the forbidden groups")


def _plain(query: str, check: Check) -> _PlainQuery | None:
    try:
        select = sqlglot.parse_one(query, "spark")
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    if not isinstance(select, exp.Select) or not _clauses(select) <= _PLAIN_CLAUSES or "from_" not in _clauses(select):
        return None
    table = select.args["from_"].this
    if not isinstance(table, exp.Table) or not _clauses(table) <= {"this", "db", "catalog", "alias"}:
        return None
    name = table_key(".".join(part.name for part in table.parts))
    is_own_table = name in (table_key(str(check.table)), templates.EACH_DATASET)
    if not is_own_table or select.find(exp.Window) or len([*select.find_all(exp.Select)]) > 1:
        return None
    for column in select.find_all(exp.Column):
        if column.table.lower() == table.alias_or_name.lower():
            for qualifier in ("table", "db", "catalog"):
                column.set(qualifier, None)
    keys = _keys(select)
    if not keys or not all(isinstance(key, exp.Column) and not key.table and not key.is_star for key in keys):
        return None
    selected = {each.alias_or_name.lower(): each.unalias() for each in select.selects}
    rows = {"row_condition": where.this.sql("spark")} if (where := select.args.get("where")) else {}
    return _PlainQuery(selected, [key.name for key in keys], rows)


def _clauses(node: exp.Expr) -> set[str]:
    return {name for name, given in node.args.items() if given}


def _keys(select: exp.Select) -> list[exp.Expr]:
    """What the query groups by, with a position or an alias replaced by what it stands for."""
    if not (group := select.args.get("group")):
        return [each.unalias() for each in select.selects] if select.args.get("distinct") else []
    if _clauses(group) != {"expressions"}:
        return []
    meant = {str(place): each.unalias() for place, each in enumerate(select.selects, start=1)}
    meant |= {each.alias.lower(): each.unalias() for each in select.selects if each.alias}
    return [
        meant.get(key.name.lower(), key) if isinstance(key, exp.Column | exp.Literal) else key
        for key in group.expressions
    ]
