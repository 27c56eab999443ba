"""Two tiny tables, with a rule on each of three levels."""

from airflow_dq_provider.model.result import Result, Status
from airflow_dq_provider.model.rule import Level
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, Run

NOT_NULL = "expect_column_values_to_not_be_null"
SETTINGS = "sources: {orders: orders.csv, customers: customers.csv, returns: returns.csv}\n"


def rule(rule_id, level=1, table="orders", column="id", **fields):
    """It passes, or with the column `note` fails."""
    row = {"rule_level": level, "table_name": table, "column_name": column, "expectation_type": NOT_NULL}
    return {"rule_id": rule_id, **row, **fields}


def rule_book(*more, depends_on=None):
    rules = [rule("order_id"), rule("customer_id", 2, "customers"), rule("amount", 3, column="amount"), *more]
    return RuleBook(rules, [Level(rule_level=level, depends_on=needs) for level, needs in (depends_on or {}).items()])


def lay_out(folder):
    """Returns the settings file."""
    (folder / "orders.csv").write_text("id,amount,note\n1,10,a\n2,20,\n3,30,c\n")
    (folder / "customers.csv").write_text("id,note\n1,\n2,b\n")
    (folder / "returns.csv").write_text("id,note\n")
    (folder / "dq.yaml").write_text(SETTINGS)
    return folder / "dq.yaml"


def record(store, statuses, **run_fields):
    """Store a finished run whose rules ended as `statuses` says. A rule that the store lacks is the table's own."""
    rules = {known.rule_id: known.to_row() for known in store.read_rules()}
    run = store.begin_run(Run(**run_fields))
    results = [
        Result(
            **{"severity": "critical", **rules.get(rule_id, rule(rule_id))},
            run_id=run.run_id,
            status=status,
            success=None if status == Status.SKIPPED else status == Status.PASSED,
            reference_date=run.reference_date,
            execution_date=run.started_at,
        )
        for rule_id, status in statuses.items()
    ]
    report = Report.judged(run, results)
    store.finish_run(report)
    return report
