"""From the examined rows to the causes and their exact totals, in two scans."""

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
# The most `column = value` terms to try. They are shared equally among the attributes, commonest values first.
_MOST_TERMS = 50_000


@dataclass(frozen=True)
class Segment:
    """The rows of which all of `terms` are true."""

    terms: list[Term]
    rows: int  # The segment's number of rows, including those that the rule does not judge, such as nulls.
    first: Side
    second: Side


def find(parts: Sequence[Examined], contrast: Contrast, *, nulls_are_symptoms: bool = False) -> list[Segment]:
    """The segment of all rows, followed by the causes, best first."""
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
    """Whether most rows of one partition have a value that the other also has.

    That is not so for a column such as the day or the id of a load, whose values are new in every partition.
    """
    sides = [*compress(cells, is_first)], [*compress(cells, (not each for each in is_first))]
    shared = set(sides[0]) & set(sides[1])
    return any(2 * sum(map(shared.__contains__, side)) > len(side) for side in sides)


def _numbered(
    columns: Mapping[Attribute, Cells], is_telling: Sequence[bool]
) -> tuple[dict[int, Term], Numbers, Numbers]:
    """Number the `column = value` terms that are frequent enough in the sample to be a cause.

    Returns the terms in the order of their numbers, and the arrays for `Search.rivals` and `Rows.terms`.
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
    """The counts and sums of each group of rows, as the array for the field `totals` of `search.Rows`."""
    sides = np.array([group.side for group in groups])
    fields = [(group.rows, group.numbers, group.total or 0, group.squares or 0) for group in groups]
    added = np.array(fields, float).reshape(len(groups), len(Side._fields)).T
    return np.concatenate([np.where(sides == side, added, 0) for side in (FIRST, SECOND)])
