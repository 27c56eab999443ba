"""Helpers that write finished runs with made-up results into a store, so that a test needs no Spark."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rule_sets import expanded

NOW = datetime.now(UTC).replace(microsecond=0)
EMPTY = Rule(rule_id="orders:empty", table_name="orders", expectation_type=TABLE_FAULTS["empty"])


def stored_run(store, outcomes, days_ago=0, *, samples=(), more_rules=(), **run_fields):
    """Store a finished run with made-up results, and return its report.

    `outcomes` maps each rule id to a status, or to a pair of a status and further fields of the result.
    """
    rules = {rule.rule_id: rule for rule in [*expanded(store.read_rules()), EMPTY, *more_rules]}
    run = store.begin_run(Run(**{"started_at": NOW - timedelta(days=days_ago), **run_fields}))
    outcomes = {rule_id: (it, {}) if isinstance(it, str) else it for rule_id, it in outcomes.items()}
    results = [result_of(run, rules[key], Status(status), **found) for key, (status, found) in outcomes.items()]
    report = replace(Report.judged(run, results), samples=list(samples))
    store.finish_run(report)
    return report


def bad_rows(count, of=100, **found):
    counts = {"unexpected_count": count, "element_count": of, "unexpected_percent": 100 * count / of}
    return "failed", {**counts, "message": f"unexpected in {count} rows", **found}


def checked(store, outcomes, reference_date, partition=None, *, source="", **run_fields):
    """Store a made-up run that starts now and is about one partition of the table `orders`, and return its report.

    `source` stands for the run's `--var` values. Runs with different values count as having read different data.
    """
    outcomes = {rule_id: (it, {}) if isinstance(it, str) else it for rule_id, it in outcomes.items()}
    outcomes = {key: (status, {"partition_value": partition, **found}) for key, (status, found) in outcomes.items()}
    fields = {"started_at": datetime.now(UTC), "source_variables": {"orders": source} if source else None, **run_fields}
    return stored_run(store, outcomes, reference_date=reference_date, **fields)
