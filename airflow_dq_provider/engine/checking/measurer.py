"""Computing and remembering the measures of one table: the counts and aggregates that its checks ask for."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from airflow_dq_provider.checks.measures.by_group import ByGroup, GroupValues, ungrouped
from airflow_dq_provider.checks.measures.kinds import Count, Elsewhere, Measure
from airflow_dq_provider.checks.measures.unpivoted import FromFewRows
from airflow_dq_provider.checks.sql.groups import Grouping
from airflow_dq_provider.checks.sql.tree import FALSE, any_of
from airflow_dq_provider.engine.measuring import planner
from airflow_dq_provider.engine.measuring.expression_validation import refusals
from airflow_dq_provider.engine.measuring.isolation import isolating
from airflow_dq_provider.engine.measuring.scans import Scan
from airflow_dq_provider.engine.reading.dataset import Dataset
from airflow_dq_provider.engine.runtime.slow_reader import with_either_reader
from airflow_dq_provider.engine.runtime.threads import side_by_side
from airflow_dq_provider.engine.shortcuts.few_rows import values_from_rows
from airflow_dq_provider.engine.shortcuts.plan import planned

# The most rules whose conditions are joined by OR, to count the rows that fail any of them.
MOST_IN_A_UNION = 80
_MOST_COUNTS_ADDED = 10
_NO_ROWS = Count(FALSE)


@dataclass(frozen=True)
class Step:
    """One Spark query, or one read of file statistics, with the counts and aggregates that it gave.

    `dqctl run --explain` shows these steps.
    """

    title: str
    seconds: float
    measures: list[Measure]


@dataclass
class Measurer:
    """Computes the measures (counts and aggregates) of one table, and remembers them so that none is computed twice.

    A measure that could not be computed has a RuleError as its value.
    """

    dataset: Dataset
    values: dict[Measure, Any] = field(default_factory=lambda: {_NO_ROWS: 0})
    # For each count that `union_of` has made, the counts whose conditions it joins.
    unions: dict[Measure, list[Count]] = field(default_factory=dict)

    def union_of(self, counts: Iterable[Count]) -> list[Measure]:
        """A list with one count of the rows that match any of `counts`, such as the rows that fail any rule.

        The list is empty if there are too few or too many counts to combine. Computed in the same query as `counts`,
        the extra count costs little, because it shares their conditions.
        """
        parts = list(dict.fromkeys(counts))
        if not 1 < len(parts) <= MOST_IN_A_UNION:
            return []
        union = Count(any_of(*(part.where for part in parts)))
        self.unions[union] = parts
        return [union]

    def take(self, measures: Iterable[Measure]) -> list[Step]:
        new = [measure for measure in dict.fromkeys(measures) if measure not in self.values]
        steps = self._take_elsewhere([measure for measure in new if isinstance(measure, Elsewhere)])
        refused = refusals(self.dataset, [ungrouped(measure) for measure in new if measure not in self.values])
        self.values |= {measure: refused[ungrouped(measure)] for measure in new if ungrouped(measure) in refused}
        self.values |= self.dataset.tables.before_scans(self.dataset, [each for each in new if each not in self.values])
        steps += self._take_from_few_rows([measure for measure in new if isinstance(measure, FromFewRows)])
        steps += self._take_by_group([measure for measure in new if measure not in self.values])
        return steps + self._scan([measure for measure in new if measure not in self.values])

    def _take_from_few_rows(self, hints: list[FromFewRows]) -> list[Step]:
        """Where a check expects a table to be tiny, fetch its rows once and compute that check's measures from them."""
        steps = []
        for hint in hints:
            start = time.perf_counter()
            found = values_from_rows(self.dataset, hint)
            self.values |= {hint: None, **found}
            steps += [Step("fetch of few rows", time.perf_counter() - start, [hint, *found])] if found else []
        return steps

    def _take_by_group(self, measures: list[Measure]) -> list[Step]:
        """Compute the measures that are wanted for each group (`ByGroup`), and return the steps that this took.

        Those that group by the same columns are computed together, with the same optimisations as for a whole table.
        """
        wanted: dict[Grouping, dict[Measure, ByGroup]] = defaultdict(dict)
        for measure in measures:
            if isinstance(measure, ByGroup):
                wanted[measure.grouping][measure.measure] = measure
        steps = []
        for grouping, asked_as in wanted.items():
            grouped = Measurer(replace(self.dataset, grouping=grouping))
            added = _counts_to_add([each for each in measures if each not in self.values], asked_as)
            for step in grouped._scan([each for each in {**asked_as, **dict.fromkeys(added)} if each != _NO_ROWS]):
                served = [asked_as.get(each, each) for each in step.measures]
                steps.append(Step(f"{step.title} by {', '.join(grouping.names)}", step.seconds, served))
            for measure, value in grouped.values.items():
                # The only plain number here is the 0 of `_NO_ROWS`, a count whose condition is never true. It needs no
                # query, and an empty `GroupValues` stands for a count of 0 in every group.
                value = GroupValues() if isinstance(value, int) else value
                if measure in asked_as:
                    self.values[asked_as[measure]] = value
                if isinstance(measure, Count) and isinstance(value, GroupValues):
                    self.values[measure] = sum(value.cells)
        return steps

    def _scan(self, measures: list[Measure]) -> list[Step]:
        if not (forms := planner.sharing_shuffles(measures)):
            return []
        plan, steps = planned(self.dataset, list(dict.fromkeys(forms.values()))), []
        asked_as = defaultdict(list)
        for measure, form in forms.items():
            asked_as[plan.forms[form]].append(measure)
        scanned = side_by_side(self.dataset.tables.spark, partial(self._run, plan.dataset), plan.scans)
        for title, seconds, values in [("file statistics", 0.0, plan.known), *scanned]:
            if found := {measure: value for form, value in values.items() for measure in asked_as[form]}:
                self.values |= found
                steps.append(Step(title, seconds, list(found)))
        return steps

    @staticmethod
    def _run(dataset: Dataset, scan: Scan) -> tuple[str, float, dict[Measure, Any]]:
        start = time.perf_counter()
        values = isolating(partial(with_either_reader, dataset.tables.spark, scan.take, dataset), scan.measures)
        return scan.title, time.perf_counter() - start, dict(zip(scan.measures, values, strict=True))

    def _take_elsewhere(self, measures: list[Elsewhere]) -> list[Step]:
        """Compute the counts and aggregates that this table's checks ask of other tables. Returns the queries run."""
        steps = []
        for table in dict.fromkeys(measure.table for measure in measures):
            there, other = [each for each in measures if each.table is table], Measurer(self.dataset.tables.of(table))
            for step in other.take(each.measure for each in there):
                served: list[Measure] = [each for each in there if each.measure in step.measures]
                steps.append(Step(f"{step.title} of {table.name}", step.seconds, served))
            self.values |= {each: other.values[each.measure] for each in there}
        return steps


def _counts_to_add(measures: Iterable[Measure], by_group: Iterable[Measure]) -> list[Measure]:
    """The counts over the whole table that can be added to a query by group, and so need no query of their own.

    Their totals are then summed from the groups. The list is empty unless the table's plain aggregates are just a few
    counts, such as those of the built-in checks. More would slow the grouped query by more than they save.
    """
    shared = [*filter(planner.is_in_shared_scan, measures)]
    are_few = len(shared) <= _MOST_COUNTS_ADDED and all(isinstance(each, Count) for each in shared)
    return shared if are_few and any(map(planner.is_in_shared_scan, by_group)) else []
