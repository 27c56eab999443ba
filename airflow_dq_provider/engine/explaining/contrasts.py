"""The statistics by which a set of rows is taken for a cause, or for chance.

Rows have one of two sides: unexpected and good, or of the failed partition and of an earlier one. A candidate, such as
`country = DE`, is judged by the totals of the rows inside it and of those outside. The totals are arrays with an entry
for each candidate.

Evidence is the logarithm of a likelihood ratio. Each candidate has a `cost`, which is the logarithm of the number of
candidates like it that were tried. Chance alone seldom gives any of them more evidence than its cost.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

Numbers = Any  # An array of numpy, whose own annotations lose their types in arithmetic.

# The evidence that a cause needs beyond its cost. As a logarithm, 3 asks for a likelihood ratio 20 times as high.
_MARGIN = 3
_LEAST_ODDS_RATIO = 2
_LEAST_SHARE_OF_UNEXPECTED = 0.05
_LEAST_VOLUME_RATIO = 1.25
_DRASTIC_VOLUME_RATIO = 4
_LEAST_SHARE_OF_A_CHANGE = 0.1
_SHARE_OF_A_CHANGE_FOR_ALL_CAUSES = 0.5


class Side(NamedTuple):
    """The totals of one side: its rows, and the count, sum and sum of squares of the numbers that they hold."""

    rows: Numbers
    numbers: Numbers
    total: Numbers
    squares: Numbers

    @property
    def mean(self) -> Numbers:
        return self.total / self.numbers

    @property
    def variance(self) -> Numbers:
        return np.maximum(self.squares / self.numbers - self.mean**2, 0)


def sides_of(totals: Numbers) -> tuple[Side, Side]:
    """The two sides in an array whose first axis has the fields of one `Side`, and then those of the other."""
    return Side(*totals[: len(Side._fields)]), Side(*totals[len(Side._fields) :])


class Contrast(Protocol):
    def strength(self, inside: Numbers, outside: Numbers) -> Numbers:
        """A score for how much the rows of each possible cause, such as `country = DE`, differ from the other rows.

        It can be used on a sample that took failing and good rows at different rates.
        """

    def merit(self, inside: Numbers, outside: Numbers, whole: Numbers, cost: Numbers) -> Numbers:
        """Score each possible cause, such as `country = DE`, from exact counts. Only a score above 0 is reported.

        `inside` has the totals of its rows and `outside` those of the others. Both leave out the rows of causes that
        were already reported, and `whole` includes them.
        """

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        """Whether the causes together explain enough of the failure to be shown.

        `rest` has the totals of the rows that belong to none of the causes.
        """


@dataclass(frozen=True)
class Gathering:
    """Scores a candidate, such as `country = DE`, by how much more often its rows are unexpected than other rows."""

    # How many rows fail because of one fault: 2 for a uniqueness rule, where both copies of a key fail. Such rows are
    # not independent evidence, so they count as one.
    copies: int = 1

    def strength(self, inside: Numbers, outside: Numbers) -> Numbers:
        evidence = _count_evidence(inside, outside) / self.copies
        return np.where(_odds_ratio(inside, outside) > 1, evidence, 0)

    def merit(self, inside: Numbers, outside: Numbers, whole: Numbers, cost: Numbers) -> Numbers:
        (bad, good), (other_bad, other_good) = sides_of(inside), sides_of(outside)
        surplus = bad.rows - (bad.rows + good.rows) * other_bad.rows / (other_bad.rows + other_good.rows)
        matters = surplus >= _LEAST_SHARE_OF_UNEXPECTED * sides_of(whole)[0].rows
        matters &= _odds_ratio(inside, outside) >= _LEAST_ODDS_RATIO
        return np.where(matters, self.strength(inside, outside) - cost - _MARGIN, 0)

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        return True


class Metric(Enum):
    ROWS = auto()
    SUM = auto()
    MEAN = auto()
    # For a metric that is not a sum over parts of the table, such as a distinct count. Only a drastic change in the
    # share of some rows is then reported as a cause.
    OTHER = auto()


@dataclass(frozen=True)
class Change:
    """Scores a candidate by whether leaving out its rows would bring the metric back to its earlier value."""

    metric: Metric

    def strength(self, inside: Numbers, outside: Numbers) -> Numbers:
        (now, before), (rest, rest_before) = sides_of(inside), sides_of(outside)
        variance = np.maximum(*(side.variance for side in sides_of(inside + outside)))
        noise = variance * sum(1 / side.numbers for side in (now, before, rest, rest_before))
        return np.fmax(self._of_volume(inside, outside), _shift(inside, outside) ** 2 / noise / 2)

    def merit(self, inside: Numbers, outside: Numbers, whole: Numbers, cost: Numbers) -> Numbers:
        # `strength` uses one variance for all rows, so a few huge values can make it large by chance. Here each mean is
        # judged against the variance of its own rows, which huge values raise too. That variance is taken to be at
        # least the earlier partition's, because that of a few rows may be 0 by chance.
        now, before = sides_of(inside + outside)
        least = np.where(before.variance > 0, before.variance, now.variance)
        noise = sum(np.maximum(side.variance, least) / side.numbers for side in (*sides_of(inside), *sides_of(outside)))
        evidence = np.fmax(self._of_volume(inside, outside), _shift(inside, outside) ** 2 / noise / 2)
        share = self._share_gone(inside + outside, outside, whole)
        is_cause = (evidence > cost + _MARGIN) & (share >= _LEAST_SHARE_OF_A_CHANGE)
        return np.where(is_cause, np.maximum(self.strength(inside, outside) - cost, 1) * share, 0)

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        return bool(self._share_gone(whole, rest, whole) >= _SHARE_OF_A_CHANGE_FOR_ALL_CAUSES)

    def _of_volume(self, inside: Numbers, outside: Numbers) -> Numbers:
        ratio = _odds_ratio(inside, outside)
        least = _DRASTIC_VOLUME_RATIO if self.metric is Metric.OTHER else _LEAST_VOLUME_RATIO
        return np.where((ratio >= least) | (ratio <= 1 / least), _count_evidence(inside, outside), 0)

    def _share_gone(self, start: Numbers, rest: Numbers, whole: Numbers) -> Numbers:
        """The share of the metric's change that disappears when the rows of `start` are narrowed to those of `rest`.

        The share is measured both in the metric's unit and relative to the size of the values, and the smaller one
        counts. Otherwise, when all values grow by a tenth, the rows with the largest values would be taken for the
        cause.
        """
        if self.metric is Metric.OTHER:
            return np.ones_like(rest[0])
        gaps = zip(self._gaps(start), self._gaps(rest), self._gaps(whole), strict=True)
        absolute, relative = ((first - left) / entire for first, left, entire in gaps)
        return np.where(np.isfinite(relative), np.minimum(absolute, relative), absolute)

    def _gaps(self, totals: Numbers) -> tuple[Numbers, Numbers]:
        """The change of the metric, divided by the number of earlier rows.

        It is given twice: in the metric's own unit, and relative to the size of the earlier values.
        """
        now, before = sides_of(totals)
        if self.metric is Metric.ROWS:
            return (gap := abs(now.rows / before.rows - 1)), gap
        gap = abs(now.mean - before.mean if self.metric is Metric.MEAN else (now.total - before.total) / before.numbers)
        return gap, gap / np.sqrt(before.squares / before.numbers)


def _odds_ratio(inside: Numbers, outside: Numbers) -> Numbers:
    (first, second), (other_first, other_second) = sides_of(inside), sides_of(outside)
    return first.rows * other_second.rows / (second.rows * other_first.rows)


def _count_evidence(inside: Numbers, outside: Numbers) -> Numbers:
    """The evidence that the first side's share of rows differs between the candidate's rows and the others.

    It is the log-likelihood ratio of a 2 x 2 table, which is half of the G statistic.
    """

    def likelihood(totals: Numbers) -> Numbers:
        counts = np.array([side.rows for side in sides_of(totals)])
        return np.where(counts > 0, counts * np.log(counts / counts.sum(axis=0)), 0).sum(axis=0)

    return likelihood(inside) + likelihood(outside) - likelihood(inside + outside)


def _shift(inside: Numbers, outside: Numbers) -> Numbers:
    """How much more the mean has changed in a possible cause's rows, such as `country = DE`, than in the rest.

    The result is NaN if there are no numbers to average.
    """
    (now, before), (rest, rest_before) = sides_of(inside), sides_of(outside)
    return now.mean - before.mean - (rest.mean - rest_before.mean)
