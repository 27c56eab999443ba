"""The statistical tests of whether a set of rows, such as `country = DE`, explains a failure or stands out by chance.

Two sets of rows, called sides, are compared: failing rows with good rows, or the failed partition with an earlier one.
A candidate cause is judged by each side's counts and sums (its totals) over the rows that match the candidate, and over
all other rows. The totals are arrays with an entry for each candidate.

Evidence is the logarithm of a likelihood ratio. Each candidate has a `cost`, which is the logarithm of the number of
candidates like it that were tried. Chance alone seldom gives any of them more evidence than its cost.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

Numbers = Any  # A numpy array. It is typed as Any because numpy's own annotations lose their types in arithmetic.

# How much more evidence a cause needs than chance alone could give it. Evidence is the logarithm of a likelihood ratio,
# so 3 asks for a ratio about 20 times as high.
_MARGIN = 3
_LEAST_ODDS_RATIO = 2
_LEAST_SHARE_OF_UNEXPECTED = 0.05
_LEAST_VOLUME_RATIO = 1.25
_DRASTIC_VOLUME_RATIO = 4
_LEAST_SHARE_OF_A_CHANGE = 0.1
_SHARE_OF_A_CHANGE_FOR_ALL_CAUSES = 0.5


class Side(NamedTuple):
    """The counts and sums of one of the two sets of rows that are compared, such as the failing rows or the good ones.

    The fields are the number of rows, and the count, sum and sum of squares of the measured column's values in them.
    """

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
    """Split an array of counts and sums into those of the two sets of rows that are compared, such as failing and good.

    The array's first axis has the four fields of the first `Side`, and then those of the second.
    """
    return Side(*totals[: len(Side._fields)]), Side(*totals[len(Side._fields) :])


class Contrast(Protocol):
    def strength(self, inside: Numbers, outside: Numbers) -> Numbers:
        """A score for how much the rows of each possible cause, such as `country = DE`, differ from the other rows.

        `inside` has the counts and sums of the cause's rows, and `outside` those of the others. They may come from a
        sample that took failing and good rows at different rates.
        """

    def merit(self, inside: Numbers, outside: Numbers, whole: Numbers, cost: Numbers) -> Numbers:
        """Score each possible cause, such as `country = DE`, from exact counts. Only a score above 0 is reported.

        `inside` has the counts and sums of the cause's rows, and `outside` those of the other rows. Both leave out the
        rows of causes that were already reported. `whole` has the counts and sums of all rows. `cost` is the
        log-likelihood ratio that a cause could reach by chance, given how many were tried. A real cause must exceed it.
        """

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        """Whether the causes together explain enough of the failure to be shown.

        `rest` has the counts and sums of the rows that belong to none of the causes, and `whole` those of all rows.
        """


@dataclass(frozen=True)
class Gathering:
    """Scores a possible cause, such as `country = DE`, by how much more often its rows fail than other rows."""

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
    # Any other metric, which cannot be added up from subsets of the rows, such as a distinct count. A change in it is
    # blamed on some rows, such as `country = DE`, only if their share of the table has changed drastically.
    OTHER = auto()


@dataclass(frozen=True)
class Change:
    """Scores a possible cause, such as `country = DE`, of a change in a metric since an earlier partition.

    The score is high if leaving out the cause's rows would bring the metric back to its earlier value.
    """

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
        """The share of a metric's change since the earlier partition that disappears when a cause's rows are left out.

        `start` has the counts and sums of the rows with that cause, `rest` those without it, and `whole` those of all
        rows. The share is measured both in the metric's unit and relative to the size of the values, and the smaller
        one counts. Otherwise, when all values grow by a tenth, the rows with the largest values would be taken for the
        cause.
        """
        if self.metric is Metric.OTHER:
            return np.ones_like(rest[0])
        gaps = zip(self._gaps(start), self._gaps(rest), self._gaps(whole), strict=True)
        absolute, relative = ((first - left) / entire for first, left, entire in gaps)
        return np.where(np.isfinite(relative), np.minimum(absolute, relative), absolute)

    def _gaps(self, totals: Numbers) -> tuple[Numbers, Numbers]:
        """How far the metric has moved since the earlier partition, for the rows with these counts and sums.

        The change of a row count or a sum is divided by the earlier number of rows or values, to make it a change per
        row like that of a mean. It is given twice: in the metric's own unit, and relative to the size of the earlier
        values.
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
    """The evidence that a possible cause's rows are split differently from the others between the two compared sets.

    For example, 30% of the rows with `country = DE` fail, and only 1% of the rest. The evidence is the log-likelihood
    ratio of that 2 x 2 table, which is half of the G statistic.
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
