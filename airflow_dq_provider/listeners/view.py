"""Turning an event into the plain values that alert templates use."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event
from airflow_dq_provider.listeners.incidents import job_of
from airflow_dq_provider.reports import wording
from airflow_dq_provider.reports.console import next_steps
from airflow_dq_provider.reports.wording import counted
from airflow_dq_provider.results import health
from airflow_dq_provider.results.result import Result, Status, TableStats
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.settings import Settings

_LONGEST_TEXT = 400
_LONGEST_ERROR = 1500
_LONGEST_LINK = 1000
_TABLES_NAMED = 3
_WORST_TABLES = 8
_MOST_TABLES = 30
_MOST_GROUPS = 20
_MOST_LISTENER_ERRORS = 5
_TONES = {"failure": "bad", "warning": "warn", "drop_threshold": "warn", LISTENER_ERROR: "warn", "recovery": "good"}


def template_values(event: Event, settings: Settings, most_rules: int) -> dict[str, Any]:
    """The variables for an alert's templates. Long lists and texts are cut to a length that a message can hold."""
    run, zone = event.run, ZoneInfo(settings.time_zone)
    is_summary = event.name in ("checkpoint", "completion")
    rules = worst_first([each for each in event.results if not is_summary or _is_problem(each)])
    tables = {table_key(name) for name in event.tables}
    stats = [each for each in event.report.stats if table_key(each.table_name) in tables]
    spellings = {table_key(each.table_name): each.table_name for each in rules}
    values: dict[str, Any] = {
        "event": event.name,
        "title": "[Trial] " * run.is_trial + _title(event, settings),
        "tone": _TONES.get(event.name) or ("plain" if event.name == "start" else "warn" if rules else "good"),
        "status": run.status.value,
        "run_id": run.run_id,
        "run_date": run.started_at.astimezone(zone).strftime(settings.execution_date_format),
        "reference_date": run.reference_date.astimezone(zone).strftime(settings.reference_date_format),
        "product_id": settings.product_id or settings.application_name,
        "dq_env": settings.dq_env,
        "dag_id": run.dag_id,
        "task_id": run.task_id,
        "task_url": link(run.task_url),
        "error": cut(run.error, _LONGEST_ERROR) if run.error and event.name != LISTENER_ERROR else None,
        "table_name": wording.first_few(event.tables, _TABLES_NAMED),
        "counts": event.report.counts,
        "rules": [_rule_view(each, is_stored=event.is_stored) for each in rules[:most_rules]],
        "more_rules": max(len(rules) - most_rules, 0),
        "rules_by_table": Counter(spellings[table_key(each.table_name)] for each in rules).most_common(_WORST_TABLES),
        "tables": [exact_json.plain(each.model_dump()) for each in stats[:_MOST_TABLES]],
        "table_counts": counts_section(stats, _MOST_TABLES),
        "is_stored": event.is_stored,
        "listener_errors": list(run.listener_errors or ())[:_MOST_LISTENER_ERRORS],
    }
    if event.name == "completion" and run.status == "failed":
        values["tone"] = "bad"
    labels = ("table_name", "run_id", "run_date", "reference_date", "product_id", "dq_env", "status", "error")
    rows = [[label, values[label]] for label in labels if values[label]]
    return values | {"rows": rows + [[each["rule_id"], each["finding"]] for each in values["rules"]]}


def with_fewer_rules(values: dict[str, Any], most_rules: int) -> dict[str, Any]:
    """A copy of a template's variables that lists at most `most_rules` rules, for a message that was too long."""
    fewer = max(len(values["rules"]) - most_rules, 0)
    # The template variable `rows` is a table that ends with a row for each listed rule. Remove the rows of the rules
    # that are no longer listed.
    rows = values["rows"][: len(values["rows"]) - fewer]
    return values | {"rules": values["rules"][:most_rules], "more_rules": values["more_rules"] + fewer, "rows": rows}


def _rule_view(result: Result, *, is_stored: bool) -> dict[str, Any]:
    steps = next_steps([result], is_stored=is_stored)
    fields: dict[str, Any] = exact_json.plain(result.model_dump(exclude={"kwargs", "groups"}))
    return fields | {
        "groups": exact_json.plain((result.groups or [])[:_MOST_GROUPS]),
        "finding": cut(wording.finding(result)),
        "description": result.description and cut(result.description),
        "rows_command": next((step for step in steps if step.startswith("dqctl")), None),
        "runbook": result.runbook_url and cut(result.runbook_url),
        "runbook_url": link(result.runbook_url),
    }


def section(title: str, headers: list[str], rows: list[list[Any]], most: int) -> dict[str, Any]:
    """A table for an email, with at most `most` rows and without the columns that are empty in every row."""
    kept = [place for place in range(len(headers)) if any(row[place] is not None for row in rows)]
    shown = [[row[place] for place in kept] for row in rows[:most]]
    return {
        "title": title,
        "headers": [headers[place] for place in kept],
        "rows": shown,
        "more": len(rows) - len(shown),
    }


def counts_section(stats: Sequence[TableStats], most: int) -> dict[str, Any]:
    rows: list[list[Any]] = [
        [each.table_name, each.partition_value, each.input_count, each.error_count, each.output_count]
        for each in sorted(stats, key=lambda each: -(each.error_count or 0))
    ]
    return section("Tables", ["Table", "Partition", "Rows", "Failed a rule", "Kept"], rows, most)


def worst_first(results: Sequence[Result]) -> list[Result]:
    """Sort results: failures and errors first, then muted and skipped results, then passes."""
    return sorted(
        results, key=lambda each: (not _is_problem(each), each.status is Status.PASSED, health.worst_first(each))
    )


def link(url: str | None) -> str | None:
    """The URL, escaped so that it cannot break out of an HTML or Markdown link. None if too long or not http(s)."""
    quoted = quote(url, safe="%/:?#=&+,;~") if url and len(url) <= _LONGEST_LINK else None
    return quoted if wording.is_web_address(quoted) else None


def cut(text: str, length: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _is_problem(result: Result) -> bool:
    return result.success is False and not result.muted


def _title(event: Event, settings: Settings) -> str:
    results, job = event.results, job_of(event.run, settings.application_name)
    tables, rules = wording.first_few(event.tables, _TABLES_NAMED), counted(len(results), "rule")
    passed = f"{sum(each.success is True for each in results):,} of {rules} passed"
    match event.name:
        case "start":
            return f"Started: checking {tables or job}"
        case "checkpoint":
            return f"Checked {tables}: {passed}"
        case "completion":
            return f"Run {event.run.status}: {passed} on {tables}" if results else f"Run {event.run.status}: {job}"
        case "failure" | "warning" if results:
            word, only = "Failed" if event.name == "failure" else "Warning", results[0]
            if len(results) > 1:
                return f"{word}: {rules} on {tables}"
            rows = f" ({counted(only.unexpected_count, 'row')})" if only.unexpected_count and only.element_count else ""
            return f"{word}: {only.rule_id} on {tables}{rows}"
        case "failure":
            return f"Failed: {job}" + " left no results" * (not event.report.results)
        case "drop_threshold":
            shares = [each.dropped_percentage or 0 for each in event.report.stats if each.drop_threshold_reached]
            return f"Dropped {'up to ' * (len(shares) > 1)}{max(shares):.3g}% of the rows of {tables}"
        case "recovery":
            return f"Recovered: {rules} on {tables}" if results else f"Recovered: {tables or job}"
    return f"A listener failed in {job}"
