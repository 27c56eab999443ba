"""What file statistics prove about a table's columns, and simplifying the tests whose answers follow from that."""

from dataclasses import dataclass, field

from airflow_dq_provider.checks.measures.kinds import Count, Measure
from airflow_dq_provider.checks.sql.bounds import Range
from airflow_dq_provider.checks.sql.columns import Field
from airflow_dq_provider.checks.sql.comparisons import Above
from airflow_dq_provider.checks.sql.tree import FALSE, TRUE, AllOf, IsNull, Sql, all_of, is_null, present, untrue


@dataclass
class Proofs:
    """What Parquet's footers say about a table: its number of rows, and each column's nulls and range of values."""

    rows: int | None = None
    nulls: dict[Sql, int] = field(default_factory=dict)
    # For each column, two numbers between which all of its values lie. They are whole numbers in the type's smallest
    # unit, such as days for a date, or hundredths for a decimal with two places.
    extremes: dict[Field, tuple[int, int]] = field(default_factory=dict)

    def simplified(self, measure: Measure) -> Measure:
        """Simplify a count's condition by what the files' statistics prove. Any other aggregate is returned unchanged.

        For example, `x IS NULL` becomes FALSE if the statistics show that x has no nulls.
        """
        if not isinstance(measure, Count):
            return measure
        return Count(measure.where.rewritten(self._proved).rewritten(_impossible))

    def counts(self) -> dict[Measure, int]:
        """The counts that file statistics give without a query: all rows, and each column's nulls and non-nulls."""
        known: dict[Measure, int] = {Count(FALSE): 0}
        if self.rows is not None:
            known[Count(TRUE)] = self.rows
            for column, nulls in self.nulls.items():
                known |= {Count(is_null(column)): nulls, Count(present(column)): self.rows - nulls}
        return known

    def _proved(self, node: Sql) -> Sql | None:
        if isinstance(node, IsNull):
            return FALSE if self.nulls.get(node.args[0]) == 0 else None
        if not self._holds_for_every_value(node):
            return None
        return all_of(*(present(arg) for arg in node.args if isinstance(arg, Field))).rewritten(self._proved)

    def _holds_for_every_value(self, node: Sql) -> bool:
        match node:
            case Range(args=(Field() as column, *_)) if column in self.extremes:
                least, most = self.extremes[column]
                return node.low <= least and most <= node.high
            case Above(args=(Field() as a, Field() as b)) if a.type == b.type and {a, b} <= self.extremes.keys():
                return self.extremes[a][0] + node.or_equal > self.extremes[b][1]
        return False


def _impossible(node: Sql) -> Sql | None:
    """FALSE if the condition requires a value to be both null and not null. Otherwise None, for no change.

    Simplifying can produce such a condition. A range rule counts the rows where "x is not null and x is not in range".
    If the statistics show that all values are in range, "x is not in range" is replaced by "x is null", so no row can
    match.
    """
    nulls = [test for test in node.args if isinstance(test, IsNull)] if isinstance(node, AllOf) else []
    return FALSE if any(untrue(test) in node.args for test in nulls) else None
