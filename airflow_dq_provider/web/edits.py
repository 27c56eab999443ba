"""Finding out whether a rule was edited after one of its results, which then no longer describes the rule."""

from airflow_dq_provider.checks.parameters import with_parameters
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.results.health import Definition
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import WINDOW_RUN_ID
from airflow_dq_provider.rules.rule import Rule, Scope, Severity, table_key
from airflow_dq_provider.rules.rule_sets import other_tables
from airflow_dq_provider.rules.rulebook import RuleBook


def edited_fields(rule: Rule, result: Result | Definition, book: RuleBook) -> list[str]:
    """The names of the rule's fields and kwargs that have been edited since the run that gave `result`.

    The rule is compared with the copy of its settings that the result holds. The change log `dq_changes` is not used,
    because it misses edits that were made directly by SQL. A field that cannot change a verdict, such as the
    description, is not compared.
    """
    # A rule may name its table with a variable, as in `${env}.orders`, while its result holds the filled-in name, such
    # as `prod.orders`. The two would always differ, so they are not compared.
    has_variable = "${" in rule.table_name
    severity = Severity.WARNING if result.is_warning_only and rule.severity is Severity.CRITICAL else rule.severity
    differs = {
        "table_name": not has_variable and table_key(rule.table_name) != table_key(result.table_name),
        "column_name": rule.column_name != result.column_name and "column" not in rule.kwargs,
        "expectation_type": rule.expectation_type != result.expectation_type,
        "severity": severity != result.severity,
        "action": rule.action != result.action,
        "stage": rule.stage != result.stage,
        "scope": not has_variable and _reads_other_rows(rule, result, book),
    }
    return [name for name, is_edited in differs.items() if is_edited] + _edited_kwargs(rule, result)


def _edited_kwargs(rule: Rule, result: Result | Definition) -> list[str]:
    # An old result does not say how its `$PARAMETER`s were written, so they are taken to be unchanged.
    unfilled = with_parameters(rule.kwargs) if result.unfilled_kwargs is None else result.unfilled_kwargs
    as_run = result.kwargs | unfilled
    return [
        name
        for name in rule.kwargs | as_run
        if _differ(rule.kwargs.get(name), as_run.get(name)) and "${" not in other_tables(rule).get(name, "")
    ]


def _differ(one: object, other: object) -> bool:
    """Whether two values of a kwarg differ. They are compared as JSON, because Python takes 1 and True for equal."""
    # Most kwargs are unchanged, and comparing reprs finds that out faster than hashing their JSON.
    return repr(one) != repr(other) and digest(one, 64) != digest(other, 64)


def _reads_other_rows(rule: Rule, result: Result | Definition, book: RuleBook) -> bool:
    """Whether the rule now checks the whole table although `result` is of one partition, or the reverse."""
    # Two kinds of result never name a partition: that of a rule that was held back (not run), and that of a stream's
    # time window. They cannot show whether the rule was set to check a partition, so no edit is reported.
    if result.is_held_back or WINDOW_RUN_ID.fullmatch(result.run_id):
        return False
    reads_a_partition = rule.scope is Scope.PARTITION and bool(book.options_of(rule.table_name).partition_column)
    return reads_a_partition != (result.partition_value is not None)
