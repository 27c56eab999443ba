"""Finding out whether an unchanged partition's failures have been repaired by a change in other data.

A foreign key fails until its parent row arrives, and `among: table` fails until the other day's copy of a key is
deleted. Such other data may change every day, so a change of it is no reason to check the partition again: that would
read every recent partition in every run, and fail each run on the same old rows. Instead, only the rules that failed
are tried, and the partition is checked again if they have improved.
"""

from pyspark.sql import SparkSession

from airflow_dq_provider.checks.catalogue.queries import QueryCheck
from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.engine.checking.evaluation import evaluate
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.rules.drop_rules import may_drop
from airflow_dq_provider.rules.rule import Action, Rule, Stage
from airflow_dq_provider.rules.rule_sets import other_tables
from airflow_dq_provider.runner.checked_partitions import CheckedPartition


def is_repaired_elsewhere(checked: CheckedPartition, spark: SparkSession) -> bool:
    """Whether checking the partition again would clear a failure or release quarantined rows, and fail no run."""
    reading_others = {rule.rule_id for rule in checked.rules if _reads_other_data(rule)}
    if not reading_others:
        return False
    before = {each.rule_id: each for each in checked.results if each.rule_id in reading_others and _is_flawed(each)}
    if not before or any(each.rule_id not in before for each in checked.own_failures):
        return False
    now = _tried(checked, [rule for rule in checked.rules if rule.rule_id in before], spark)
    if any(map(checked.request.run.fail_on.is_broken_by, now)):
        return False
    return any(_is_better(each, before[each.rule_id]) for each in now if each.rule_id in before)


def _reads_other_data(rule: Rule) -> bool:
    """Whether the rule's result can depend on rows outside the partition that it checks."""
    check = registered_checks().get(rule.expectation_type)
    is_query = bool(check and issubclass(check, QueryCheck))
    return is_query or bool(other_tables(rule)) or rule.kwargs.get("among") == "table"


def _is_flawed(result: Result) -> bool:
    return result.success is False or (result.action is Action.DROP and bool(result.unexpected_count))


def _is_better(now: Result, before: Result) -> bool:
    if now.success and not before.success:
        return True
    dropped = now.unexpected_count if now.action is Action.DROP else None
    return dropped is not None and dropped < (before.unexpected_count or 0)


def _tried(checked: CheckedPartition, rules: list[Rule], spark: SparkSession) -> list[Result]:
    """Run these rules on the partition, and return their results without storing or announcing them."""
    request = checked.request
    # A rule with `stage: output` judges the rows that the drop rules leave, so it cannot run without them.
    if any(rule.stage is Stage.OUTPUT for rule in rules):
        rules = [*rules, *filter(may_drop, checked.rules)]
    ids = {rule.rule_id for rule in rules}
    evaluated = evaluate(
        spark,
        request.with_run(reference_date=checked.reference_date).run,
        checked.book.only(lambda rule: rule.rule_id in ids),
        request.settings,
        variables=request.variables,
        frames=request.frames,
        mutes=request.store.open_mutes() if request.store else (),
        is_of_null_partition=checked.partition.is_null,
    )
    return [*evaluated.report.results]
