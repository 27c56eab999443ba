"""Computing the same values for each of several partitions of a table, in queries that group by partition.

This is how trend rules and monitors get a history from a table's earlier partitions.
"""

import logging
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from airflow_dq_provider.checks.base import Evaluation, Outcome
from airflow_dq_provider.checks.grouping.cohorts import Cohorts, Verdict
from airflow_dq_provider.checks.measures.kinds import Asking
from airflow_dq_provider.checks.sql.groups import GroupId
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.checking.measurer import Measurer
from airflow_dq_provider.engine.checking.rounds import judge
from airflow_dq_provider.engine.reading.dataset import Dataset, Reading
from airflow_dq_provider.engine.reading.several_partitions import (
    PartitionGroups,
    has_other_partitions,
    without_absent_folders,
)
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.spark_errors import blame
from airflow_dq_provider.rules.partitions import Partition
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

# A generator function that yields the counts and aggregates that it needs, grouped by partition, is sent their values,
# and finally returns a result for each partition.
AskingByPartition = Callable[[PartitionGroups], Asking[dict[Partition, T]]]

# If a query over many partitions fails, they are halved repeatedly to find the broken partition, which takes 13 reads
# for one among 64. This is the most reads that are made in all.
_MOST_ATTEMPTS = 30

_log = logging.getLogger("airflow_dq_provider.progress")


def measure_partitions(
    tables: Tables, name: str, partitions: Sequence[Partition], askers: Mapping[K, Callable[[Table], Asking[T]]]
) -> dict[K, dict[Partition, T]]:
    """Run each generator function in `askers` on each partition, and return the results by its key and by partition.

    Like a check, such a generator yields the counts and aggregates that it needs of a table, is sent their values, and
    returns a result. It sees each partition as a whole table, although the partitions share their Spark queries.
    Partitions with no rows are left out, and so are those on which the generator fails.
    """
    return scan_partitions(tables, name, partitions, {key: in_each_partition(ask) for key, ask in askers.items()})


def in_each_partition(ask: Callable[[Table], Asking[T]]) -> AskingByPartition[T]:
    """Turn a generator that measures one table into one that measures each partition that has rows."""
    evaluate = as_check(ask)

    def by_partition(groups: PartitionGroups) -> Asking[dict[Partition, T]]:
        cohorts = Cohorts(groups.table, groups.grouping)
        sizes = yield from cohorts.sizes(evaluate, TRUE)
        partitions = {group: partition for group in sizes if (partition := groups.partition_of(group))}
        verdicts = yield from cohorts.verdicts(dict.fromkeys(partitions, evaluate))
        return {partitions[group]: found for group, found in returned_for_groups(verdicts).items()}

    return by_partition


def as_check(ask: Callable[[Table], Asking[Any]]) -> Callable[[Table], Evaluation]:
    """Turn the generator function `ask` into a check, so that the engine can run it like any rule.

    `ask` yields the counts and aggregates that it needs, and is sent their values. The check passes, and its observed
    value is whatever `ask` returns.
    """

    def evaluate(table: Table) -> Evaluation:
        return Outcome(True, observed_value=(yield from ask(table)))

    return evaluate


def returned_for_groups(verdicts: Sequence[Verdict]) -> dict[GroupId, Any]:
    """Map each group's id to what a generator returned for that group, after `as_check` made it run as a check.

    A group for which the generator raised an error is left out.
    """
    return {group: each.outcome.observed_value for each in verdicts if each.outcome.success for group in each.groups}


def scan_partitions(
    tables: Tables, name: str, partitions: Sequence[Partition], askers: Mapping[K, AskingByPartition[T]]
) -> dict[K, dict[Partition, T]]:
    """Run the generators in `askers` on these partitions, and return the results by each one's key and by partition.

    Each generator yields the aggregates that it needs, grouped by partition, and all share their Spark queries. Those
    that fail are tried again on each half of the partitions, and so on, so that a broken partition loses only its own
    values. Such a failure is logged. Only a failure of Spark itself, or an outage, is raised.
    """
    found: dict[K, dict[Partition, T]] = {key: {} for key in askers}
    waiting: list[tuple[Sequence[Partition], list[K]]] = []
    with logging_failure(name):
        if has_other_partitions(tables, name) and (present := without_absent_folders(tables, name, partitions)):
            waiting.append((present, [*askers]))
    for _ in range(_MOST_ATTEMPTS):
        if not waiting:
            return found
        some, keys = waiting.pop()
        errors: dict[K, RuleError] = {}
        for key, answer in _attempt(tables, name, some, {key: askers[key] for key in keys}).items():
            if isinstance(answer, RuleError):
                errors[key] = answer
            else:
                found[key] |= answer
        if errors and len(some) == 1:
            cause = next(iter(errors.values()))
            _log.warning("%s: the partition %s is left out of the history: %s", name, some[0].value, cause)
        elif errors:
            waiting += [(some[len(some) // 2 :], [*errors]), (some[: len(some) // 2], [*errors])]
    if left := sum(len(some) for some, _ in waiting):
        _log.warning("%s: too many earlier partitions are broken, so %d more are left out of the history.", name, left)
    return found


@contextmanager
def logging_failure(name: str) -> Iterator[None]:
    """Log and swallow an error in reading a table's earlier partitions, so that the run goes on without them.

    A failure of Spark itself, or an outage of a service, is still raised.
    """
    try:
        yield
    except Exception as error:
        _log.warning("%s: its earlier partitions give no history: %s", name, blame(error))


def _attempt(
    tables: Tables, name: str, partitions: Sequence[Partition], askers: Mapping[K, AskingByPartition[T]]
) -> dict[K, dict[Partition, T] | RuleError]:
    """Open these partitions together, and return what each generator in `askers` found in them.

    If a generator fails, its result is its error, so that the caller can try again with fewer partitions. If that could
    not help, its result is empty instead.
    """
    try:
        dataset = tables.open_partitions(name, partitions)
    except RuleError as error:
        return dict.fromkeys(askers, error)
    answers = _answers(dataset, partitions, askers)
    failed = {key: askers[key] for key, answer in answers.items() if isinstance(answer, RuleError)}
    if failed and not dataset.table.mixed_columns:
        # A generator that also fails on an empty table, as when it names a missing column, would fail on any
        # partitions. It gets an empty result, so that no reads are wasted on halving them.
        empty = replace(dataset, reading=Reading(dataset.frame.where("false")), facts={})
        hopeless = [key for key, answer in _answers(empty, partitions, failed).items() if isinstance(answer, RuleError)]
        answers |= {key: {} for key in hopeless}
    return answers


def _answers(
    dataset: Dataset, partitions: Sequence[Partition], askers: Mapping[K, AskingByPartition[T]]
) -> dict[K, dict[Partition, T] | RuleError]:
    """Run the generators in `askers` on these open partitions, and return each one's results or its error."""

    def on_table(ask: AskingByPartition[T], table: Table) -> Asking[dict[Partition, T]]:
        return ask(PartitionGroups(table, partitions))

    # `judge` runs only rules, so each generator is given a made-up rule. `dqctl run --explain` shows these rules' ids.
    rules = {
        key: Rule(rule_id=f"history {place}: {key}"[:MAX_NAME_LENGTH], table_name="history", expectation_type="history")
        for place, key in enumerate(askers, 1)
    }
    # The dataset keeps its measurer, so that a later call for the same partitions reuses what was already computed.
    measurer = dataset.facts.setdefault(Measurer, Measurer(dataset))
    outcomes = judge(measurer, {rules[key]: as_check(partial(on_table, ask)) for key, ask in askers.items()})
    answers = {key: outcomes[rule] for key, rule in rules.items()}
    return {key: each if isinstance(each, RuleError) else each.observed_value for key, each in answers.items()}
