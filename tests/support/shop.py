"""A tiny example project for tests: three CSV tables, and one passing rule on each of the levels 1, 2 and 3."""

import shutil
from dataclasses import replace

from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.rule_results import TABLE_FAULTS, result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Level, Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from tests.support.processes import ROOT

NOT_NULL = "expect_column_values_to_not_be_null"
SETTINGS = "sources: {orders: orders.csv, customers: customers.csv, returns: returns.csv}\n"
OWN_CHECKS = "check_modules: [shop_checks]\n"


def rule(rule_id, level=1, table="orders", column="id", **fields):
    """Return a not-null rule for an example table.

    It passes by default, and fails with `column="note"`, which has nulls.
    """
    row = {"rule_level": level, "table_name": table, "column_name": column, "expectation_type": NOT_NULL}
    return {"rule_id": rule_id, **row, **fields}


def rule_book(*more, depends_on=None):
    rules = [rule("order_id"), rule("customer_id", 2, "customers"), rule("amount", 3, column="amount"), *more]
    return RuleBook(rules, [Level(rule_level=level, depends_on=needs) for level, needs in (depends_on or {}).items()])


def lay_out(folder):
    """Write the example tables, a module of custom checks and dq.yaml into `folder`, and return the path of dq.yaml."""
    (folder / "orders.csv").write_text("id,amount,note\n1,10,a\n2,20,\n3,30,c\n")
    (folder / "customers.csv").write_text("id,note\n1,\n2,b\n")
    (folder / "returns.csv").write_text("id,note\n")
    shutil.copy(ROOT / "tests/data/shop_checks.py", folder)
    (folder / "dq.yaml").write_text(SETTINGS)
    return folder / "dq.yaml"


def record(store, statuses, **run_fields):
    """Store a finished run without running Spark, and return its report. `statuses` maps each rule id to its status."""
    empty = Rule(rule_id="orders:empty", table_name="orders", expectation_type=TABLE_FAULTS["empty"])
    rules = {known.rule_id: known for known in [*store.read_rules(), empty]}
    run = store.begin_run(Run(**run_fields))
    report = Report.judged(
        run, [result_of(run, rules[rule_id], Status(status)) for rule_id, status in statuses.items()]
    )
    store.finish_run(report)
    return report


def record_columns(store, run=None, **columns):
    """Store a finished run that has no results, and records only which columns each named table had."""
    untyped = {table: dict.fromkeys(names) for table, names in columns.items()}
    store.finish_run(replace(Report.judged(store.begin_run(run or Run()), []), columns=untyped))
