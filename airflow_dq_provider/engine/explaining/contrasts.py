"""The statistical tests of whether a set of rows, such as `country = DE`, explains a failure or stands out by chance.

Two sets of rows are compared: failing rows with good rows, or the failed partition with an earlier one. A possible
cause is judged from each set's counts and sums, taken once over the rows that match the cause and once over all other
rows. These totals are numpy arrays with an entry for each possible cause, so that all causes are judged at once.

The tests measure evidence as a log-likelihood ratio. If n causes are tried, the best of them reaches about log(n) by
chance alone. The code calls that amount `by_chance`, and reports a cause only if its evidence is clearly higher.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np

Numbers = Any  # A numpy array. It is typed as Any because numpy's own annotations lose their types in arithmetic.

# To be reported as the cause of a failure, a column value needs a log-likelihood ratio this much higher than chance
# alone would give. As e^3 is about 20, the value must be about 20 times as likely to be a real cause.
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
    """Split an array of counts and sums in half: one half for the failing rows, and one for the good rows.

    When partitions are compared, the halves are for the failed and the earlier partition. Each half has four entries,
    in the order of the fields of `Side`.
    """
    return Side(*totals[: len(Side._fields)]), Side(*totals[len(Side._fields) :])


class Contrast(Protocol):
    def rough_score(self, inside: Numbers, outside: Numbers) -> Numbers:
        """Score how much the rows of each possible cause, such as `country = DE`, differ from the other rows.

        `inside` has the counts and sums of the cause's rows, and `outside` those of the others. The counts may come
        from a sample, so this score is used to choose which causes are worth counting exactly.
        """

    def final_score(self, inside: Numbers, outside: Numbers, whole: Numbers, by_chance: Numbers) -> Numbers:
        """Give each possible cause of a failure its final score, from exact counts. Only a score above 0 is reported.

        For a cause such as `country = DE`, `inside` has the counts and sums of the German rows, `outside` those of the
        other rows, and `whole` those of the entire table. Rows that an earlier cause explains count only in `whole`.
        `by_chance` is the score that the cause could reach by chance, given how many causes were tried.
        """

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        """Whether the causes together explain enough of the failure to be shown.

        `rest` has the counts and sums of the rows that belong to none of the causes, and `whole` those of all rows.
        """


@dataclass(frozen=True)
class FailureRate:
    """Scores a possible cause, such as `country = DE`, by how much more often its rows fail than other rows."""

    # How many rows fail together because of one mistake. It is 2 for a uniqueness rule, where one repeated key fails
    # both of its rows. The evidence for a cause is divided by this number, so that no mistake is counted twice.
    copies: int = 1

    def rough_score(self, inside: Numbers, outside: Numbers) -> Numbers:
        evidence = _count_evidence(inside, outside) / self.copies
        return np.where(_odds_ratio(inside, outside) > 1, evidence, 0)

    def final_score(self, inside: Numbers, outside: Numbers, whole: Numbers, by_chance: Numbers) -> Numbers:
        (bad, good), (other_bad, other_good) = sides_of(inside), sides_of(outside)
        surplus = bad.rows - (bad.rows + good.rows) * other_bad.rows / (other_bad.rows + other_good.rows)
        matters = surplus >= _LEAST_SHARE_OF_UNEXPECTED * sides_of(whole)[0].rows
        matters &= _odds_ratio(inside, outside) >= _LEAST_ODDS_RATIO
        return np.where(matters, self.rough_score(inside, outside) - by_chance - _MARGIN, 0)

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        return True


class Metric(Enum):
    ROWS = auto()
    SUM = auto()
    MEAN = auto()
    # A metric that cannot be added up from parts of the table, such as a distinct count. When it changes, a value such
    # as `country = DE` is named as the cause only if that value's share of the rows has grown or shrunk about fourfold.
    OTHER = auto()


@dataclass(frozen=True)
class Change:
    """Scores a possible cause, such as `country = DE`, of a change in a metric since an earlier partition.

    The score is high if leaving out the cause's rows would bring the metric back to its earlier value.
    """

    metric: Metric

    def rough_score(self, inside: Numbers, outside: Numbers) -> Numbers:
        (now, before), (rest, rest_before) = sides_of(inside), sides_of(outside)
        variance = np.maximum(*(side.variance for side in sides_of(inside + outside)))
        noise = variance * sum(1 / side.numbers for side in (now, before, rest, rest_before))
        return np.fmax(self._of_volume(inside, outside), _shift(inside, outside) ** 2 / noise / 2)

    def final_score(self, inside: Numbers, outside: Numbers, whole: Numbers, by_chance: Numbers) -> Numbers:
        # A few huge values can move the mean of a cause's rows by chance. So each mean is judged against the variance
        # of its own rows, which such values raise too. A handful of rows may have a variance of 0 by chance, so the
        # variance of the whole earlier partition is used as a lower limit. Here each mean is
        # judged against the variance of its own rows, which huge values raise too. That variance is taken to be at
        # least the earlier partition's, because that of a few rows may be 0 by chance.
        now, before = sides_of(inside + outside)
        least = np.where(before.variance > 0, before.variance, now.variance)
        noise = sum(np.maximum(side.variance, least) / side.numbers for side in (*sides_of(inside), *sides_of(outside)))
        evidence = np.fmax(self._of_volume(inside, outside), _shift(inside, outside) ** 2 / noise / 2)
        share = self._share_gone(inside + outside, outside, whole)
        is_cause = (evidence > by_chance + _MARGIN) & (share >= _LEAST_SHARE_OF_A_CHANGE)
        return np.where(is_cause, np.maximum(self.rough_score(inside, outside) - by_chance, 1) * share, 0)

    def is_explained(self, rest: Numbers, whole: Numbers) -> bool:
        return bool(self._share_gone(whole, rest, whole) >= _SHARE_OF_A_CHANGE_FOR_ALL_CAUSES)

    def _of_volume(self, inside: Numbers, outside: Numbers) -> Numbers:
        ratio = _odds_ratio(inside, outside)
        least = _DRASTIC_VOLUME_RATIO if self.metric is Metric.OTHER else _LEAST_VOLUME_RATIO
        return np.where((ratio >= least) | (ratio <= 1 / least), _count_evidence(inside, outside), 0)

    def _share_gone(self, start: Numbers, rest: Numbers, whole: Numbers) -> Numbers:
        """The share of a metric's change since the earlier partition that disappears when a cause's rows are left out.

        `start` has the counts and sums before those rows are left out, `rest` those afterwards, and `whole` those of
        the entire table. The share is worked out for both the absolute and the relative change, and the smaller counts.
        With the absolute change alone, a 10% rise in all prices would be blamed on the most expensive products.
        """
        if self.metric is Metric.OTHER:
            return np.ones_like(rest[0])
        gaps = zip(self._gaps(start), self._gaps(rest), self._gaps(whole), strict=True)
        absolute, relative = ((first - left) / entire for first, left, entire in gaps)
        return np.where(np.isfinite(relative), np.minimum(absolute, relative), absolute)

    def _gaps(self, totals: Numbers) -> tuple[Numbers, Numbers]:
        """The absolute and the relative change of a row count, sum or mean since the earlier partition.

        The change of a row count or a sum is divided by the earlier number of rows, so that the changes of a small and
        a large part of the table can be compared.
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
    """Measure how unlikely it is by chance that a possible cause's rows fail at another rate than the other rows.

    For example, 30% of the rows with `country = DE` fail, and only 1% of the rest. The result is the log-likelihood
    ratio of that 2 x 2 table, which is half of the G statistic. When two partitions are compared, being in the failed
    partition takes the place of failing.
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
