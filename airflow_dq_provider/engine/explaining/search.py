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
# The sample is searched for causes in four rounds. These are the most `column = value` terms that may have been chosen
# in all after each round. The exact count that follows groups the rows by every combination of terms, so 16 terms give
# it at most 2^16 combinations.
_TERMS_BY_ROUND = (7, 10, 13, 16)
_MOST_CAUSES = 5
# A pair of terms, such as `country = DE` and `app = ios`, is tried only if one of the two is among this many of the
# strongest single terms.
_MOST_ANCHORS = 12
# A pair's score is multiplied by this, so that a pair is named only if it is clearly better than either of its terms
# alone.
_PAIR_DISCOUNT = 0.9

# A possible cause: the number of one `column = value` term, or the numbers of two that must both be true.
Candidate = tuple[int, ...]
# A function that scores possible causes, such as `country = DE`. It takes the counts and sums of each cause's rows,
# those of the other rows, and the evidence that chance alone could give the cause.
Score = Callable[[Numbers, Numbers, Numbers], Numbers]


@dataclass(frozen=True)
class Rows:
    """The data in which causes are searched for, as two arrays with a column for each sampled row or group of rows."""

    # For each attribute (such as `country`) and row, the number of the `column = value` term that it meets, or NO_TERM.
    terms: Numbers
    # What each row adds to the counts and sums of the two sets of rows that are compared, such as failing and good
    # rows. `contrasts.sides_of` reads this layout.
    totals: Numbers

    def having(self, candidate: Candidate) -> Numbers:
        return np.logical_and.reduce([(self.terms == term).any(axis=0) for term in candidate])

    def only(self, chosen: Numbers) -> "Rows":
        return Rows(self.terms[:, chosen], self.totals[:, chosen])

    @property
    def whole(self) -> Numbers:
        return self.totals.sum(axis=1, keepdims=True)

    def by_term(self, count: int) -> Numbers:
        """Add up the rows' counts and sums for each `column = value` term. The terms are numbered below `count`."""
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
    rivals: Numbers  # For each `column = value` term, how many different values its column has in the sample.
    # The `column = value` terms that may be an effect of the fault and not its cause, such as other columns being null
    # when a not-null rule fails. Once one is reported, the search goes on without any of them.
    symptoms: Collection[int] = ()

    def shortlist(self, sample: Rows) -> list[int]:
        """Choose the `column = value` terms that stand out most in the sample, and return their numbers.

        Only those terms are then counted exactly.
        """
        chosen: dict[int, None] = {}
        rounds = self._rounds(sample, lambda inside, outside, cost: self.contrast.strength(inside, outside) - cost / 2)
        for most, ranking in zip(_TERMS_BY_ROUND, rounds, strict=False):
            for candidate in ranking:
                if len({*chosen, *candidate}) <= most:
                    chosen |= dict.fromkeys(candidate)
        return [*chosen]

    def causes(self, groups: Rows) -> list[Candidate]:
        """The causes to report, best first, each as the numbers of one or two `column = value` terms.

        A cause is followed by any other single terms that select exactly the same rows. The list is empty if the causes
        together explain too little of the failure.
        """
        found: list[Candidate] = []
        whole = groups.whole
        rounds = self._rounds(groups, lambda inside, outside, cost: self.contrast.merit(inside, outside, whole, cost))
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

        Each round leaves out the rows of the previous round's best cause, so that it finds a different one. If that
        cause has one of `symptoms`, the rows stay and all those terms are left out instead.
        """
        while ranking := self._ranking(rows, score):
            yield ranking
            if any(term in self.symptoms for term in ranking[0]):
                rows = Rows(np.where(np.isin(rows.terms, [*self.symptoms]), NO_TERM, rows.terms), rows.totals)
            else:
                rows = rows.only(~rows.having(ranking[0]))

    # Silence numpy's warnings of division by zero, as for a cause with no rows. The resulting NaN scores 0.
    @np.errstate(all="ignore")
    def _ranking(self, rows: Rows, score: Score) -> list[Candidate]:
        whole, count = rows.whole, len(self.rivals)

        def scores(inside: Numbers, rivals: Numbers, length: int) -> Numbers:
            # The more values a column has, the likelier one of them stands out by chance, so the evidence needed grows
            # with their number. A sample misses most values of a column such as an id. So a candidate that has a
            # thousandth of the rows is assumed to be one of at least a thousand.
            size = _row_count(inside)
            cost = length * np.log(self.attribute_count) + np.log(np.maximum(rivals, _row_count(whole) / size))
            return np.where(size > 0, np.nan_to_num(score(inside, whole - inside, cost)), 0)

        totals = rows.by_term(count)
        alone = scores(totals, self.rivals, 1)
        found: dict[Candidate, float] = {(term,): alone[term] for term in _highest(alone, _TERMS_BY_ROUND[-1])}
        for anchor in _highest(np.nan_to_num(self.contrast.strength(totals, whole - totals)), _MOST_ANCHORS):
            inside = rows.only(rows.having((anchor,))).by_term(count)
            paired = _PAIR_DISCOUNT * scores(inside, self.rivals * self.rivals[anchor], 2)
            paired[paired <= np.maximum(alone, alone[anchor])] = 0
            found |= {(min(anchor, term), max(anchor, term)): paired[term] for term in _highest(paired, _MOST_ANCHORS)}
        return sorted(found, key=lambda candidate: -found[candidate])


def _row_count(totals: Numbers) -> Numbers:
    return sum(side.rows for side in sides_of(totals))


def _highest(scores: Numbers, most: int) -> list[int]:
    """The indexes of the `most` highest scores that are above 0, highest first. Equal scores keep their order."""
    return [int(place) for place in np.argsort(-scores, kind="stable")[:most] if scores[place] > 0]
