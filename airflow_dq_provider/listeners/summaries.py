"""The template values of two kinds of mail: `report`, about a whole run, and `custom`, with a table's statistics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.base import RowCheck
from airflow_dq_provider.checks.catalogue.queries import QueryCheck
from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.listeners.view import counts_section, cut, section, worst_first
from airflow_dq_provider.reports.wording import counted, finding
from airflow_dq_provider.results.result import Result, Status, TableStats
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.rules.rule import Action, Stage
from airflow_dq_provider.settings.settings import Settings

_MOST_ROWS = 100  # The most rows in each section of a report mail, because mail programs cut a long message short.

# The names of the statistics that a `kind: custom` mail can show. They are the names that the library Spark
# Expectations uses, so that mail templates written for that library work here too.
_STAGES = ("source_agg_dq", "source_query_dq", "row_dq", "final_agg_dq", "final_query_dq")
_COUNTS = ("input_count", "error_count", "output_count", "output_percentage", "success_percentage", "error_percentage")
USUAL_FIELDS = ("product_id", "table_name", *_COUNTS, "dq_status", "meta_dq_run_id", "meta_dq_run_datetime", "dq_env")
FIELDS = (
    *USUAL_FIELDS,
    *(f"{stage}_results" for stage in _STAGES if stage != "row_dq"),
    *("row_dq_res_summary", "row_dq_error_threshold", "dq_run_time", "dq_rules", "meta_dq_run_date"),
    *TableStats.model_fields,
)


def report_sections(report: Report) -> list[dict[str, Any]]:
    by_check: dict[str, Counter[Status]] = defaultdict(Counter)
    for result in report.results:
        by_check[result.expectation_type][result.status] += 1
    checks = [[check, found.total(), *(found[status] for status in Status)] for check, found in by_check.items()]
    rules = [_row(result) for result in worst_first(report.results)]
    sections = [
        counts_section(report.stats, _MOST_ROWS),
        section("By check", ["Check", "Rules", *(status.title() for status in Status)], checks, _MOST_ROWS),
        section(
            "By rule and column",
            ["Rule", "Table", "Column", "Status", "Rows", "Unexpected", "Found"],
            rules,
            _MOST_ROWS,
        ),
    ]
    return [each for each in sections if each["rows"]]


def _row(result: Result) -> list[Any]:
    status = f"{result.status} (muted)" if result.muted else str(result.status)
    head = [result.rule_id, result.table_name, result.column_name, status]
    if result.element_count is None:
        return [*head, None, None, cut(finding(result), 120)]
    return [*head, result.element_count, result.unexpected_count, f"{_valid_percent(result):g}% valid"]


def table_statistics(table_name: str, report: Report, settings: Settings) -> dict[str, Any]:
    """The statistics of one table for a `kind: custom` mail, with a value for each name in FIELDS.

    `report` must hold only that table's results and statistics.
    """
    run, stats = report.run, exact_json.plain(report.stats[0].model_dump()) if report.stats else {}
    by_stage: dict[str, list[Result]] = {stage: [] for stage in _STAGES}
    for result in report.results:
        by_stage[_stage(result)].append(result)
    rows = [_described(each) for each in by_stage["row_dq"]]
    started = run.started_at.astimezone(ZoneInfo(settings.time_zone))
    sizes = {stage: len(results) for stage, results in by_stage.items()}
    return {
        **{name: stats.get(name) for name in TableStats.model_fields},
        **{name: round(value, 2) for name, value in stats.items() if name.endswith("_percentage") and value},
        "product_id": settings.product_id or settings.application_name,
        "dq_env": settings.dq_env,
        "table_name": table_name,
        **{f"{stage}_results": [*map(_described, by_stage[stage])] for stage in _STAGES if stage != "row_dq"},
        "row_dq_res_summary": rows,
        "row_dq_error_threshold": [
            {
                **each,
                "rule_name": each["rule"],
                "error_drop_threshold": settings.drop_threshold,
                "error_drop_percentage": round(each["failed_row_count"] / (stats.get("input_count") or 1) * 100, 2),
            }
            for each in rows
            if each["failed_row_count"]
        ],
        "dq_status": {stage: _status(results) for stage, results in by_stage.items()}
        | {"run_status": run.status.title()},
        "dq_run_time": {"run_time": run.finished_at and round((run.finished_at - run.started_at).total_seconds(), 1)},
        "dq_rules": {
            "rules": {"num_dq_rules": len(report.results), "num_row_dq_rules": sizes["row_dq"]},
            **{
                f"{kind}_rules": {
                    f"num_{kind}_rules": sizes[f"source_{kind}"] + sizes[f"final_{kind}"],
                    **{f"num_{stage}_{kind}_rules": sizes[f"{stage}_{kind}"] for stage in ("source", "final")},
                }
                for kind in ("agg_dq", "query_dq")
            },
        },
        "meta_dq_run_id": run.run_id,
        "meta_dq_run_date": started.date().isoformat(),
        "meta_dq_run_datetime": started.strftime(settings.execution_date_format),
    }


def shown(value: Any) -> list[str]:
    """Format one value of a table's statistics as lines of text for a mail.

    A list of rule results is cut to ten, with the rules that passed last.
    """
    if isinstance(value, list):
        worst = sorted(value, key=lambda each: each["status"] == "pass")[:10]
        lines = [_line(each) for each in worst]
        if more := len(value) - len(worst):
            lines.append(f"and {counted(more, 'more rule')}")
        return lines or ["none"]
    if isinstance(value, dict):
        nested = (line for item in value.values() if isinstance(item, dict) for line in shown(item))
        return [*(f"{key}: {item}" for key, item in value.items() if not isinstance(item, dict)), *nested]
    return ["" if value is None else f"{value:,}" if type(value) is int else str(value)]


def _line(described: dict[str, Any]) -> str:
    outcome = ", ".join(filter(None, (described["status"], described["finding"])))
    return cut(f"{described['rule']}: {outcome}")


def _stage(result: Result) -> str:
    config = registered_checks().get(result.expectation_type)
    if result.element_count is not None or (config and issubclass(config, RowCheck)):
        return "row_dq"
    kind = "query" if config and issubclass(config, QueryCheck) else "agg"
    return f"{'source' if result.stage is Stage.SOURCE else 'final'}_{kind}_dq"


def _described(result: Result) -> dict[str, Any]:
    action_unless_dropped = "fail" if result.severity == "critical" else "ignore"
    return {
        "rule": result.rule_id,
        "rule_type": _stage(result).removeprefix("source_").removeprefix("final_"),
        "column_name": result.column_name,
        "description": result.description,
        "tag": ",".join(result.tags),
        "status": {Status.PASSED: "pass", Status.FAILED: "fail"}.get(result.status, result.status.value),
        "action_if_failed": "drop" if result.action is Action.DROP else action_unless_dropped,
        "failed_row_count": result.unexpected_count or 0,
        "finding": cut(finding(result)),
    }


def _status(results: Sequence[Result]) -> str:
    outcomes = {each.success for each in results}
    return "Failed" if False in outcomes else "Passed" if True in outcomes else "Skipped"


def _valid_percent(result: Result) -> float:
    """The percentage of valid rows. It is never rounded up to 100 if any row is unexpected."""
    return min(round(100 - result.unexpected_percent, 2), 99.99 if result.unexpected_count else 100)
