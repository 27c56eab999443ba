"""Finding the column values, such as `country = DE`, that explain a failure.

One scan samples the rows to choose candidates, and a second counts the rows of those candidates exactly.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, repeat

import numpy as np

from airflow_dq_provider.engine.explaining import scans
from airflow_dq_provider.engine.explaining.attributes import Attribute, Cells, with_parts_of_times
from airflow_dq_provider.engine.explaining.contrasts import Contrast, Numbers, Side, sides_of
from airflow_dq_provider.engine.explaining.scans import FIRST, SECOND, Examined, Group, Term
from airflow_dq_provider.engine.explaining.search import NO_TERM, Rows, Search

_FEWEST_ROWS_OF_A_TERM = 3
# Roughly the most `column = value` terms to try as causes of a failure. They are shared equally among the columns,
# commonest values first.
_MOST_TERMS = 50_000


@dataclass(frozen=True)
class Segment:
    """The counts and sums of the rows that meet all of `terms`, such as `country = DE` and `app = ios`.

    `first` and `second` are for the two sets of rows that are compared, such as failing and good rows.
    """

    terms: list[Term]
    rows: int  # How many rows meet the terms, including those that the rule does not judge, such as nulls.
    first: Side
    second: Side


def find(parts: Sequence[Examined], contrast: Contrast, *, nulls_are_symptoms: bool = False) -> list[Segment]:
    """Find the `column = value` terms that best explain a failure, with the counts and sums of their rows.

    `parts` has one table, whose failing rows are compared with its good rows, or else the failed partition and an
    earlier one. The first item returned has no terms and covers all rows. The causes follow, best first.
    """
    attributes = [each for each in parts[0].texts if all(each in part.texts for part in parts)]
    sample = scans.sample(parts, attributes) if attributes else []
    columns = with_parts_of_times(zip(attributes, zip(*(row.cells for row in sample), strict=True), strict=False))
    is_first, is_comparison = [row.side == FIRST for row in sample], len(parts) > 1
    if is_comparison:
        columns = {attribute: cells for attribute, cells in columns.items() if _lasts(cells, is_first)}
    terms, rivals, numbered = _numbered(columns, [is_comparison or each for each in is_first])
    symptoms = {number for number, term in terms.items() if nulls_are_symptoms and term.text is None}
    search = Search(contrast, len(columns), rivals, symptoms)
    as_groups = [
        Group(side, 0, 1, number is not None, number, number and number * number) for side, number, _ in sample
    ]
    chosen = search.shortlist(Rows(numbered, _totals(as_groups))) if terms else []

    groups = scans.count(parts, [terms[number] for number in chosen])
    bits, sizes = np.array([group.terms for group in groups], int), np.array([group.rows for group in groups], int)
    having = np.array([np.where(bits >> place & 1, number, NO_TERM) for place, number in enumerate(chosen)], int)
    exact = Rows(having.reshape(len(chosen), len(groups)), _totals(groups))

    def segment(numbers: Sequence[int], rows: Numbers) -> Segment:
        sides = sides_of(exact.only(rows).whole[:, 0])
        return Segment([terms[number] for number in numbers], int(sizes[rows].sum()), *sides)

    causes = search.causes(exact) if chosen else []
    return [segment((), sizes > 0), *(segment(each, exact.having(each)) for each in causes)]


def _lasts(cells: Cells, is_first: Sequence[bool]) -> bool:
    """Whether a column is worth comparing between two partitions, judged by its sampled `cells`.

    It is if most rows of either partition have a value that the other also has. That is not so for a column such as the
    day or the id of a load, whose values are new in every partition. `is_first` says which partition each cell is of.
    """
    sides = [*compress(cells, is_first)], [*compress(cells, (not each for each in is_first))]
    shared = set(sides[0]) & set(sides[1])
    return any(2 * sum(map(shared.__contains__, side)) > len(side) for side in sides)


def _numbered(
    columns: Mapping[Attribute, Cells], is_telling: Sequence[bool]
) -> tuple[dict[int, Term], Numbers, Numbers]:
    """Number the `column = value` terms that are frequent enough in the sample to be a cause.

    Only the rows for which `is_telling` is true count towards that. Three things are returned: the terms by number; for
    each term, how many different values its column has; and for each column and row, the number of the row's term.
    """
    terms: dict[int, Term] = {}
    rivals, numbered = [1], []
    for attribute, cells in columns.items():
        numbers, different = {}, len(set(cells))
        for text, count in Counter(compress(cells, is_telling)).most_common(_MOST_TERMS // len(columns) + 1):
            if count >= _FEWEST_ROWS_OF_A_TERM and different > 1:
                numbers[text] = len(rivals)
                terms[len(rivals)] = Term(attribute, text)
                rivals.append(different)
        numbered.append(np.fromiter(map(numbers.get, cells, repeat(NO_TERM)), np.int32, len(cells)))
    return terms, np.array(rivals, float), np.array(numbered)


def _totals(groups: Sequence[Group]) -> Numbers:
    """Arrange the counts and sums of groups of rows as an array with a column for each group.

    Two sets of rows are compared, such as failing and good rows. A group of the first set fills the top four entries of
    its column, and a group of the second set the bottom four. The other four are 0.
    """
    sides = np.array([group.side for group in groups])
    fields = [(group.rows, group.numbers, group.total or 0, group.squares or 0) for group in groups]
    added = np.array(fields, float).reshape(len(groups), len(Side._fields)).T
    return np.concatenate([np.where(sides == side, added, 0) for side in (FIRST, SECOND)])
