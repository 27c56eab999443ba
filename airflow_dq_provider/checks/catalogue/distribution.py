"""The check that compares a column's distribution with an expected distribution."""

import math
from decimal import Decimal
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from airflow_dq_provider.checks.base import Conditional, Evaluation, Outcome, Share
from airflow_dq_provider.checks.catalogue.distinct import distinct_count
from airflow_dq_provider.checks.measures.kinds import Asking, Count, Frequencies, Grouped, group_size
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.shown_values import shown_beside
from airflow_dq_provider.checks.sql.bounds import Bounds, Number
from airflow_dq_provider.checks.sql.columns import DOUBLE, NUMBERS, Kind, Value
from airflow_dq_provider.checks.sql.comparisons import with_one_nan
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, listed, only, present, sql, untrue
from airflow_dq_provider.checks.sql.value_sets import ValueSet, among


class ExpectedDistribution(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    weights: list[Share] = Field(min_length=1)
    values: ValueSet | None = None
    bins: list[Number] | None = None
    tail_weights: tuple[Share, Share] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        places = len(self.bins) - 1 if self.bins else len(self.values or ())
        if (self.bins is None) == (self.values is None) or places != len(self.weights):
            raise ValueError("give values with a weight for each, or bins with one edge more than there are weights")
        if any(low >= high for low, high in pairwise(self.bins or ())):
            raise ValueError("bins should rise")
        if self.tail_weights and self.finite_ends != [True, True]:
            raise ValueError("tail_weights need bins with finite ends")
        if not math.isclose(sum(self.weights) + sum(self.tail_weights or ()), 1, abs_tol=1e-4):
            raise ValueError("the weights should add up to 1")
        return self

    @property
    def finite_ends(self) -> list[bool]:
        """For the first and the last bin edge, whether it is finite, so that values can lie beyond it.

        The list is empty if the distribution is given as values and not as bins.
        """
        return [self.bins[0].is_finite(), self.bins[-1].is_finite()] if self.bins else []


@register_check_config("expect_column_kl_divergence_to_be_less_than")
class KlDivergence(Conditional):
    """The column's Kullback-Leibler divergence from the distribution in `partition_object` is at most `threshold`."""

    column: str
    partition_object: ExpectedDistribution | None = None
    threshold: Annotated[float, Field(ge=0)] | None = None
    internal_weight_holdout: Share = 0
    tail_weight_holdout: Share = 0
    bucketize_data: bool = True
    min_value: Any = None
    max_value: Any = None

    @model_validator(mode="after")
    def _holdouts_have_a_place(self) -> Self:
        partition = self.partition_object
        has_no_tails = partition and partition.bins and (partition.tail_weights or not any(partition.finite_ends))
        if self.tail_weight_holdout and has_no_tails:
            raise ValueError("tail_weight_holdout needs a finite end of the bins, and no tail_weights")
        if self.tail_weight_holdout + self.internal_weight_holdout >= 1:
            raise ValueError("the holdouts should add up to less than 1")
        return self

    def evaluate(self, table: Table) -> Evaluation:
        value = table.column(self.column)
        where, partition = all_of(self.rows(table), present(value)), self.partition_object
        (count,) = yield (Count(where),)
        # Without a `partition_object`, Great Expectations compares the column with itself, so the divergence is 0.
        divergence = 0.0 if count else math.inf
        if partition and count:
            measure = self._over_bins if partition.bins else self._over_values
            divergence = yield from measure(partition, value, where, count, table)
        success = self.threshold is None or divergence <= self.threshold
        shown = shown_beside(divergence, [self.threshold])
        message = f"observed {shown}; expected at most {self.threshold}" if count else "there are no values"
        expected = Bounds(high=None if self.threshold is None else Decimal(self.threshold))
        return Outcome(success, message, divergence if math.isfinite(divergence) else None, expected=expected)

    def _over_values(
        self, partition: ExpectedDistribution, value: Value, where: Sql, count: int, table: Table
    ) -> Asking[float]:
        tests = [among(value, [member], table.zone) for member in partition.values or ()]
        unlisted = untrue(among(value, partition.values or (), table.zone))
        sizes = only(group_size(where), unlisted)
        frequencies, others, weighted = yield (
            _histogram(tests, where),
            distinct_count(value, where, unlisted),
            Grouped((with_one_nan(value),), sql("sum({0} * ln(greatest({0}, 1)))", sizes)),
        )
        *counts, elsewhere = _counts(frequencies, len(tests))
        holdout = self.tail_weight_holdout if others else 0
        weights = [weight / sum(partition.weights) * (1 - holdout) for weight in partition.weights]
        if not others:
            return _divergence(counts, weights, count)
        # The column has values that the expected distribution does not list. The kwarg `tail_weight_holdout` is the
        # share of rows that such values are expected to have, divided equally among them. `beyond` is what they add to
        # the divergence, which is infinite if that share is 0.
        beyond = (weighted - elsewhere * math.log(count * holdout / others)) / count if holdout else math.inf
        return float(_divergence(counts, weights, count) + beyond)

    def _over_bins(
        self, partition: ExpectedDistribution, value: Value, where: Sql, count: int, table: Table
    ) -> Asking[float]:
        value = value.cast(DOUBLE) if value.kind is Kind.TEXT else value.require(*NUMBERS, needs="numbers")
        *edges, last = partition.bins or []
        below = [Bounds(high=edge, strict_high=True) for edge in edges]
        tests = [bounds.test(value, table.zone) for bounds in [*below, Bounds(high=last)]]
        (frequencies,) = yield (_histogram(tests, where),)
        kept, empty = 1 - self.tail_weight_holdout - self.internal_weight_holdout, partition.weights.count(0)
        inner = [weight * kept if weight else self.internal_weight_holdout / empty for weight in partition.weights]
        ends = partition.finite_ends
        low, high = partition.tail_weights or [self.tail_weight_holdout / sum(ends) if end else 0 for end in ends]
        weights = [low, *inner, high]
        return _divergence(_counts(frequencies, len(tests)), [weight / sum(weights) for weight in weights], count)


def _histogram(tests: list[Sql], where: Sql) -> Frequencies:
    """A request to count the rows in each bin of a histogram. `tests` has a SQL test for each bin.

    A row is counted under the number, from 1, of the first test that it passes, or under 0 if it passes none.
    """
    return Frequencies(sql("array_position(array({}), true)", listed(tests)), where, len(tests) + 1)


def _counts(frequencies: list[Any], tests: int) -> list[int]:
    """Turn the result of `_histogram` into a list: the row count of each bin or value, then that of all other rows."""
    found = {place: count for place, count, _ in frequencies}
    return [found.get(place, 0) for place in [*range(1, tests + 1), 0]]


def _divergence(counts: list[int], weights: list[float], total: int) -> float:
    shares = [(count / total, weight) for count, weight in zip(counts, weights, strict=True) if count]
    return math.fsum(share * math.log(share / weight) if weight else math.inf for share, weight in shares)
