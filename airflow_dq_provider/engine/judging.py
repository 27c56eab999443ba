"""Running the checks of one table together, a round of measures at a time."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from airflow_dq_provider.checks.base import Evaluation, Outcome
from airflow_dq_provider.checks.measures import Measure
from airflow_dq_provider.checks.table import Table
from airflow_dq_provider.engine.faults import first_line
from airflow_dq_provider.engine.measuring import Measurer, Step
from airflow_dq_provider.model.errors import DQError, RuleError

plan_log = logging.getLogger("airflow_dq_provider.plan")

Evaluate = Callable[[Table], Evaluation]


def judge(measurer: Measurer, checks: Mapping[str, Evaluate]) -> dict[str, Outcome | RuleError]:
    """The outcome of each check, by rule id."""
    table = measurer.dataset.table
    running = {rule_id: _started(evaluate, table) for rule_id, evaluate in checks.items()}
    answers: dict[str, Any] = dict.fromkeys(running)
    outcomes: dict[str, Outcome | RuleError] = {}
    while answers:
        asked: dict[str, Sequence[Measure]] = {}
        for rule_id, values in answers.items():
            step = _advance(running[rule_id], values)
            if isinstance(step, Outcome | RuleError):
                outcomes[rule_id] = step
            else:
                asked[rule_id] = step
        _explain(table, measurer.take(measure for measures in asked.values() for measure in measures), asked)
        answers = {rule_id: [measurer.values[measure] for measure in measures] for rule_id, measures in asked.items()}
    return outcomes


def _started(evaluate: Evaluate, table: Table) -> Evaluation:
    """Puts off even the start of the check, so that all of its errors arise in one place."""
    return (yield from evaluate(table))


def _advance(evaluation: Evaluation, values: Any) -> Sequence[Measure] | Outcome | RuleError:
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
        return RuleError(f"the check raised {type(failure).__name__}: {first_line(failure)}")


def _explain(table: Table, steps: list[Step], asked: Mapping[str, Sequence[Measure]]) -> None:
    if not plan_log.isEnabledFor(logging.DEBUG):
        return
    for step in steps:
        taken = set(step.measures)
        rule_ids = [rule_id for rule_id, measures in asked.items() if not taken.isdisjoint(measures)]
        plan_log.debug("%s: %s (%.2f s): %s", table.name, step.title, step.seconds, ", ".join(rule_ids))
