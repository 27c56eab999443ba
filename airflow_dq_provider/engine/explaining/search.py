"""Searching for the column values, and pairs of values, that best explain a failure.

The same search runs twice: on a sample, to choose a few terms such as `country = DE`, and on the exact counts of those
terms' rows, to name the causes.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from airflow_dq_provider.engine.explaining.contrasts import Contrast, Numbers, sides_of

NO_TERM = 0
# The sample is searched four times for column values, such as `country = DE`, that may have caused a failure. The
# shortlist may hold 7 values after the first search, 10 after the second, and so on. It stops at 16 because Spark then
# counts the rows of every combination of these values, which makes up to 2^16 groups.
_TERMS_BY_ROUND = (7, 10, 13, 16)
_MOST_CAUSES = 5
# A pair of column values, such as `country = DE` and `app = ios`, is tried as a cause only if one of the two is among
# this many best-scoring single values.
_MOST_ANCHORS = 12
# The score of a pair of column values, such as `country = DE` and `app = ios`, is multiplied by this. So a pair is
# named as the cause of a failure only if it explains clearly more than either value alone.
_PAIR_DISCOUNT = 0.9

# A possible cause of a failure: one column value such as `country = DE`, or a pair of them, each given by its number.
Candidate = tuple[int, ...]
# A function that scores possible causes, such as `country = DE`. It takes the counts and sums of each cause's rows,
# those of the other rows, and the evidence that chance alone could give the cause.
Score = Callable[[Numbers, Numbers, Numbers], Numbers]


@dataclass(frozen=True)
class Rows:
    """The rows in which a failure's cause is looked for. Each array has a column for each row, or group of rows."""

    # The rows' cells, with each value such as `country = DE` replaced by its number. A value that is not being tried as
    # a cause is NO_TERM.
    terms: Numbers
    # Each row's counts and sums, in the layout that `contrasts.sides_of` splits into those of failing and good rows.
    totals: Numbers

    def having(self, candidate: Candidate) -> Numbers:
        return np.logical_and.reduce([(self.terms == term).any(axis=0) for term in candidate])

    def only(self, chosen: Numbers) -> "Rows":
        return Rows(self.terms[:, chosen], self.totals[:, chosen])

    @property
    def whole(self) -> Numbers:
        return self.totals.sum(axis=1, keepdims=True)

    def by_term(self, count: int) -> Numbers:
        """Add up the rows' counts and sums for each of `count` numbered column values, such as `country = DE`."""
        found = np.zeros((len(self.totals), count))
        for field, weights in enumerate(self.totals):
            adds = weights != 0
            terms = self.terms[:, adds]
            found[field] = np.bincount(terms.ravel(), np.tile(weights[adds], len(terms)), count)
        found[:, NO_TERM] = 0
        return found


@dataclass(frozen=True)
class Search:
    contrast: Contrast
    attribute_count: int
    distinct_counts: Numbers  # For each `column = value` term, how many different values its column has in the sample.
    # The column values that may be an effect of the fault and not its cause: when a not-null rule fails, the nulls in
    # other columns. Once one of them is reported, the search ignores the rest, which would crowd out the real cause.
    symptoms: Collection[int] = ()

    def shortlist(self, sample: Rows) -> list[int]:
        """Choose the `column = value` terms that stand out most in the sample, and return their numbers.

        Only those terms are then counted exactly.
        """
        chosen: dict[int, None] = {}
        rounds = self._rounds(
            sample, lambda inside, outside, by_chance: self.contrast.rough_score(inside, outside) - by_chance / 2
        )
        for most, ranking in zip(_TERMS_BY_ROUND, rounds, strict=False):
            for candidate in ranking:
                if len({*chosen, *candidate}) <= most:
                    chosen |= dict.fromkeys(candidate)
        return [*chosen]

    def causes(self, groups: Rows) -> list[Candidate]:
        """The causes to report, best first, each as the numbers of one or two `column = value` terms.

        If two values select exactly the same rows, as `country = DE` and `currency = EUR` may, both are listed. The
        list is empty if the causes together explain too little of the failure.
        """
        found: list[Candidate] = []
        whole = groups.whole
        rounds = self._rounds(
            groups, lambda inside, outside, by_chance: self.contrast.final_score(inside, outside, whole, by_chance)
        )
        for best, *others in islice(rounds, _MOST_CAUSES):
            rows = groups.having(best)
            found += [best, *(each for each in others if len(each) == 1 and (groups.having(each) == rows).all())]
        found = found[:_MOST_CAUSES]
        if not found:
            return []
        rest = groups.only(~np.logical_or.reduce([*map(groups.having, found)])).whole
        with np.errstate(all="ignore"):
            return found if self.contrast.is_explained(rest, whole) else []

    def _rounds(self, rows: Rows, score: Score) -> Iterator[list[Candidate]]:
        """Yield, for each round of the search, a list of the possible causes that score above 0, best first.

        Each round leaves out the rows of the previous round's best cause, so that it finds a different one. But if that
        cause may be only an effect of the fault (see `symptoms`), its rows stay, as their real cause is still unknown.
        """
        while ranking := self._ranking(rows, score):
            yield ranking
            if any(term in self.symptoms for term in ranking[0]):
                rows = Rows(np.where(np.isin(rows.terms, [*self.symptoms]), NO_TERM, rows.terms), rows.totals)
            else:
                rows = rows.only(~rows.having(ranking[0]))

    # A possible cause with no rows makes numpy divide by zero. The warning is silenced, and the NaN is scored as 0.
    @np.errstate(all="ignore")
    def _ranking(self, rows: Rows, score: Score) -> list[Candidate]:
        whole, count = rows.whole, len(self.distinct_counts)

        def scores(inside: Numbers, distinct_counts: Numbers, length: int) -> Numbers:
            # The more values a column has, the likelier it is that one of them stands out by chance, so the more
            # evidence a cause needs. The sample may miss most of a column's values, so their number is also estimated
            # from the cause's size: a value that has 1/1000 of the rows is taken to be one of at least 1,000 values.
            size = _row_count(inside)
            values_tried = np.maximum(distinct_counts, _row_count(whole) / size)
            by_chance = length * np.log(self.attribute_count) + np.log(values_tried)
            return np.where(size > 0, np.nan_to_num(score(inside, whole - inside, by_chance)), 0)

        totals = rows.by_term(count)
        alone = scores(totals, self.distinct_counts, 1)
        found: dict[Candidate, float] = {(term,): alone[term] for term in _highest(alone, _TERMS_BY_ROUND[-1])}
        for anchor in _highest(np.nan_to_num(self.contrast.rough_score(totals, whole - totals)), _MOST_ANCHORS):
            inside = rows.only(rows.having((anchor,))).by_term(count)
            paired = _PAIR_DISCOUNT * scores(inside, self.distinct_counts * self.distinct_counts[anchor], 2)
            paired[paired <= np.maximum(alone, alone[anchor])] = 0
            found |= {(min(anchor, term), max(anchor, term)): paired[term] for term in _highest(paired, _MOST_ANCHORS)}
        return sorted(found, key=lambda candidate: -found[candidate])


def _row_count(totals: Numbers) -> Numbers:
    return sum(side.rows for side in sides_of(totals))


def _highest(scores: Numbers, most: int) -> list[int]:
    """The indexes of the `most` highest scores that are above 0, highest first. Equal scores keep their order."""
    return [int(place) for place in np.argsort(-scores, kind="stable")[:most] if scores[place] > 0]
