"""Running the checks of one table together, so that the counts and aggregates which they need share Spark queries."""

import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from airflow_dq_provider.checks.base import Evaluation, Outcome
from airflow_dq_provider.checks.measures.by_group import ungrouped
from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.common.errors import DQError, OutageError, RuleError
from airflow_dq_provider.engine.checking.measurer import Measurer, Step
from airflow_dq_provider.engine.measuring import planner
from airflow_dq_provider.engine.measuring.isolation import isolating
from airflow_dq_provider.engine.runtime.spark_errors import first_line, raise_if_outage
from airflow_dq_provider.rules.rule import Action, Rule

plan_log = logging.getLogger("airflow_dq_provider.plan")

Evaluate = Callable[[Table], Evaluation]


def judge(measurer: Measurer, checks: Mapping[Rule, Evaluate]) -> dict[Rule, Outcome | RuleError]:
    """Run the checks of one table, and return each rule's outcome or error.

    Each check is a generator that yields the counts and aggregates (measures) that it needs, and is sent their values.
    The checks advance in rounds. What they all ask for in a round is computed together, in shared Spark queries.
    """
    table = measurer.dataset.table
    running = {rule: started(evaluate, table) for rule, evaluate in checks.items()}
    answers: dict[Rule, Any] = dict.fromkeys(running)
    outcomes: dict[Rule, Outcome | RuleError] = {}
    while answers:
        asked: dict[Rule, Sequence[Measure]] = {}
        for rule, values in answers.items():
            try:
                step = advance(running[rule], values)
            except OutageError as outage:
                # An outage of another table that this rule reads fails only this rule. The exception is a drop rule:
                # without its verdict, the rules with `stage: output` would judge rows that should have been dropped.
                if rule.action is Action.DROP:
                    raise
                measurer.dataset.tables.outages[rule.rule_id] = outage
                step = RuleError(str(outage))
            if isinstance(step, Outcome | RuleError):
                outcomes[rule] = step
            else:
                asked[rule] = step
        # One rule can make the planning of the whole round fail, before any scan. `isolating` then splits the rules
        # until it finds that one, so that the others still get their values.
        taken = zip(asked, isolating(partial(_take, measurer), list(asked.items())), strict=True)
        answers = {rule: [values] if isinstance(values, RuleError) else values for rule, values in taken}
    return outcomes


def _take(measurer: Measurer, requests: Sequence[tuple[Rule, Sequence[Measure]]]) -> list[list[Any]]:
    asked = dict(requests)
    wanted = [measure for measures in asked.values() for measure in measures]
    _explain(measurer.dataset.table, measurer.take([*wanted, *_for_statistics(measurer, asked)]), asked)
    return [[measurer.values[measure] for measure in measures] for measures in asked.values()]


def _for_statistics(measurer: Measurer, asked: Mapping[Rule, Sequence[Measure]]) -> list[Measure]:
    """Extra counts for the table's statistics: the rows that fail any rule, and the rows that fail any drop rule.

    Rules that need a sort, a join or an exploded array are left out, so that these counts stay cheap.
    """
    failures = [
        (rule, each)
        for rule in asked
        for each in map(ungrouped, asked[rule])
        if isinstance(each, Count) and each.are_unexpected
    ]
    failures = [(rule, each) for rule, each in failures if not planner.moves_rows(each)]
    drops = (each for rule, each in failures if rule.action is Action.DROP)
    return [*measurer.union_of(each for _, each in failures), *measurer.union_of(drops)]


def started(evaluate: Evaluate, table: Table) -> Evaluation:
    """Wrap a check so that none of its code runs before `advance`, which then catches all of its errors."""
    return (yield from evaluate(table))


def advance(evaluation: Evaluation, values: Any) -> Sequence[Measure] | Outcome | RuleError:
    """Resume a check's generator with the values that it asked for, or with None to start it.

    Returns the counts and aggregates that it asks for next, or its outcome if it has finished, or its error.
    """
    if error := next((value for value in values or () if isinstance(value, RuleError)), None):
        return error
    try:
        return evaluation.send(values)
    except StopIteration as finished:
        outcome: Outcome = finished.value
        return outcome
    except RuleError as refusal:
        return refusal
    except DQError:
        raise
    except Exception as failure:
        raise_if_outage(failure)
        # Once a check has been sent values, its exception may quote the table's data. The message then gives the file
        # and line of the exception, and not its text.
        detail = f": {first_line(failure)}" if values is None else f" at {_place_of(failure)}; correct it there"
        return RuleError(f"the check raised {type(failure).__name__}{detail}")


def _place_of(failure: Exception) -> str:
    frame = traceback.extract_tb(failure.__traceback__)[-1]
    return f"line {frame.lineno} of {Path(frame.filename).name}"


def _explain(table: Table, steps: list[Step], asked: Mapping[Rule, Sequence[Measure]]) -> None:
    if not plan_log.isEnabledFor(logging.DEBUG):
        return
    for step in steps:
        taken = set(step.measures)
        rule_ids = [rule.rule_id for rule, measures in asked.items() if not taken.isdisjoint(measures)]
        plan_log.debug("%s: %s (%.2f s): %s", table.name, step.title, step.seconds, ", ".join(rule_ids))
