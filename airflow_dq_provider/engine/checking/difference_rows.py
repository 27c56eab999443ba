"""Showing the rows in which two tables differ: each key, and both values of each differing column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.measures.pairing import HAS_HERE, Differences
from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql.elements import as_one_value
from airflow_dq_provider.checks.sql.tree import Sql, listed, quoted, sql
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.names import distinct_names
from airflow_dq_provider.engine.checking.failing_rows import DIFFERENCE, as_json, key_fields
from airflow_dq_provider.engine.checking.query_rows import RowsApart
from airflow_dq_provider.engine.measuring import pairing
from airflow_dq_provider.engine.measuring.computed_columns import both_sides
from airflow_dq_provider.results.result import Sample

VALUES = "dq_values"


@dataclass(frozen=True)
class DifferingRows(RowsApart):
    differences: Differences
    # If True, only the rule's columns and the source's key fields are shown, and not the whole row.
    is_sample: bool = False

    def samples(self, run_id: str) -> list[Sample]:
        return RowsApart.samples(replace(self, is_sample=True), run_id)

    def json_rows(self) -> DataFrame:
        """A DataFrame with one JSON list for each difference between the two tables.

        The list has the row of the rule's table, the row of the other table, and a text with the indexes of the columns
        that differ. A row that one table lacks is null.
        """
        rows, columns = self.differences.rows, self.differences.columns
        here, there = both_sides(self.dataset, rows)
        theirs = [(name, _as_compared(their, our)) for name, (our, their) in self._compared.items()]
        # Turning a row into JSON is slow. So the keys of the differing rows are found first, and only those rows are
        # turned into JSON.
        wrong_keys = pairing.pairs(here, there, rows).where(rows.test.text).select(*pairing.key_names(rows))
        paired = pairing.pairs(
            _with_key_among(here, rows.args, wrong_keys),
            _with_key_among(there, rows.other_keys, wrong_keys),
            rows,
            carried=[as_json(here, [*self._our_cells.items()]), as_json(there, theirs)],
        )
        first, second = Sql(pairing.CARRIED), Sql(pairing.THEIR_CARRIED)
        our_row = sql("IF({}, {}, 'null')", HAS_HERE, first)
        their_row = sql("IF({}, coalesce({}, 'null'), {})", HAS_HERE, second, first)
        places = listed(["", *(sql("IF({}, {}, '')", test, f" {place}") for place, (*_, test) in enumerate(columns))])
        text = sql("""concat('[', {}, ',', {}, ',"', {}, '"]')""", our_row, their_row, places)
        return paired.where(rows.test.text).selectExpr(f"{text.text} AS row")

    def row(self, text: str) -> dict[str, Any]:
        here, there, places = exact_json.loads(text)
        differing = [self.differences.columns[int(place)][0] for place in places.split()]
        values = {name: {"here": here[name], "there": there[name]} for name in differing}
        difference = "only_here" if there is None else "only_there" if here is None else "differs"
        cells = {shown: (here or there).get(name) for name, shown in self._shown_names.items()}
        return {DIFFERENCE: difference, **cells, VALUES: values or None}

    @cached_property
    def _compared(self) -> dict[str, tuple[Value, Value]]:
        """For each key column and compared column, its SQL in the rule's table and its SQL in the other table."""
        table, other = self.dataset.table, self.differences.rows.other
        names = [*self.differences.keys, *((ours, theirs) for ours, theirs, _ in self.differences.columns)]
        return {ours: (as_one_value(table.column(ours)), as_one_value(other.column(theirs))) for ours, theirs in names}

    @cached_property
    def _our_cells(self) -> dict[str, Sql]:
        table = self.dataset.table
        cells: dict[str, Sql] = {name: _as_compared(*pair) for name, pair in self._compared.items()}
        known = set(map(table.folded, cells))
        for name in key_fields(self.dataset) if self.is_sample else table.readable_names:
            if table.folded(name) not in known:
                cells[name] = as_one_value(table.column(name)) if self.is_sample else Sql(quoted(name))
        return cells

    @cached_property
    def _shown_names(self) -> dict[str, str]:
        return dict(zip(self._our_cells, distinct_names([DIFFERENCE, VALUES, *self._our_cells])[2:], strict=True))


def _as_compared(value: Value, other: Value) -> Sql:
    """The SQL for showing `value` beside `other`, the other table's column that it is compared with.

    A float that is compared with a double or an integer is shown as a double. The float 0.1 differs from the double
    0.1, and only its digits as a double, 0.10000000149011612, show why.
    """
    if re.fullmatch("(array<)*float>*", value.type.name) and re.search("double|int", other.type.name):
        return sql(f"CAST({{}} AS {value.type.name.replace('float', 'double')})", value)
    return value


def _with_key_among(frame: DataFrame, values: Sequence[Sql], keys: DataFrame) -> DataFrame:
    """The rows of `frame` whose key is one of the rows of `keys`. Nulls match each other.

    `values` starts with the SQL of each of the key's columns, and any further items are ignored.
    """
    names = [f"{HIDDEN_PREFIX}{name}" for name in keys.columns]
    matching = " AND ".join(f"({value.text}) <=> {name}" for value, name in zip(values, names, strict=False))
    return frame.join(keys.toDF(*names), F.expr(matching), "left_semi")
