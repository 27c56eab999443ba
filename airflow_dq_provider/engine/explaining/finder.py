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
# About how many column values, such as `country = DE`, are tried as causes of a failure. Each column gets an equal
# share of this number, and spends it on its commonest values.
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
    """Find the column values, such as `country = DE`, that best explain a failure, and count their rows.

    `parts` has either one table, whose failing rows are compared with its good rows, or the failed partition and an
    earlier one. The first item returned has the totals of all rows. The causes follow it, best first.
    """
    attributes = [each for each in parts[0].texts if all(each in part.texts for part in parts)]
    sample = scans.sample(parts, attributes) if attributes else []
    columns = with_parts_of_times(zip(attributes, zip(*(row.cells for row in sample), strict=True), strict=False))
    is_first, is_comparison = [row.side == FIRST for row in sample], len(parts) > 1
    if is_comparison:
        columns = {attribute: cells for attribute, cells in columns.items() if _has_recurring_values(cells, is_first)}
    terms, distinct_counts, numbered = _numbered(columns, [is_comparison or each for each in is_first])
    symptoms = {number for number, term in terms.items() if nulls_are_symptoms and term.text is None}
    search = Search(contrast, len(columns), distinct_counts, symptoms)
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


def _has_recurring_values(cells: Cells, is_first: Sequence[bool]) -> bool:
    """Whether most sampled cells of a column, in one of two partitions, have a value that the other partition has too.

    A column whose values are new in every partition, such as the day or a batch id, always differs between partitions
    and so explains no failure. `is_first` is true for the cells of the failed partition.
    """
    sides = [*compress(cells, is_first)], [*compress(cells, (not each for each in is_first))]
    shared = set(sides[0]) & set(sides[1])
    return any(2 * sum(map(shared.__contains__, side)) > len(side) for side in sides)


def _numbered(
    columns: Mapping[Attribute, Cells], is_counted: Sequence[bool]
) -> tuple[dict[int, Term], Numbers, Numbers]:
    """Give a number to each column value, such as `country = DE`, that is frequent enough in the sample to be a cause.

    Only the sampled rows for which `is_counted` is true count towards a value's frequency. Three things are returned:

    - the column values, by their number;
    - for each number, how many different values that column has;
    - the sample as an array, in which each cell is replaced by the number of its value.
    """
    terms: dict[int, Term] = {}
    distinct_counts, numbered = [1], []
    for attribute, cells in columns.items():
        numbers, different = {}, len(set(cells))
        for text, count in Counter(compress(cells, is_counted)).most_common(_MOST_TERMS // len(columns) + 1):
            if count >= _FEWEST_ROWS_OF_A_TERM and different > 1:
                numbers[text] = len(distinct_counts)
                terms[len(distinct_counts)] = Term(attribute, text)
                distinct_counts.append(different)
        numbered.append(np.fromiter(map(numbers.get, cells, repeat(NO_TERM)), np.int32, len(cells)))
    return terms, np.array(distinct_counts, float), np.array(numbered)


def _totals(groups: Sequence[Group]) -> Numbers:
    """Turn Spark's counts and sums for groups of rows into the array that the statistical tests take.

    The array has a column for each group, with eight entries. A group of failing rows (or of the failed partition)
    fills the top four entries, and a group of good rows (or of the earlier partition) the bottom four. The rest are 0.
    """
    sides = np.array([group.side for group in groups])
    fields = [(group.rows, group.numbers, group.total or 0, group.squares or 0) for group in groups]
    added = np.array(fields, float).reshape(len(groups), len(Side._fields)).T
    return np.concatenate([np.where(sides == side, added, 0) for side in (FIRST, SECOND)])
