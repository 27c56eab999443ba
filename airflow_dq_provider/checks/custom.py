"""The classes that users derive their own checks from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_dq_provider.checks.base import CheckConfig, Conditional, Evaluation, Outcome, RowCheck, rows_meeting
from airflow_dq_provider.checks.measures.kinds import Count, OpaqueAggregate
from airflow_dq_provider.checks.shown_values import shown, shown_by_name
from airflow_dq_provider.checks.sql import user_sql
from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.elements import elements_in, is_element
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import Sql, all_of, present, untrue
from airflow_dq_provider.common import exact_json

if TYPE_CHECKING:
    from pyspark.sql import Column


class Columns:
    """Gives a user's own check the table's columns: `columns["ship.day"]` is the Spark column for that name or path."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.given: list[Value] = []  # The columns that the user's check has looked up so far.

    def __getitem__(self, name: str) -> "Column":
        from pyspark.sql import functions as F

        value = self._table.column(name)
        self.given.append(value)
        return F.expr(value.text) if value.args else F.col(value.text)

    def elements_used_by(self, column: "Column") -> list[Sql]:
        """The arrays that a user's Spark column looks into, each as the SQL for its element, such as `items[]`.

        A Spark column does not list its inputs, so the element's SQL is searched for in the column's `repr`.
        """
        return [element for value in self.given for element in elements_in(value) if element.text in repr(column)]


class BaseRowCheck(ABC):
    config: "BaseRowCheckConfig"
    # If true, and the config has a field `column`, rows in which that column is null are not judged.
    skips_nulls: ClassVar[bool] = True

    @abstractmethod
    def passes(self, columns: Columns) -> "Column":
        """A Spark column that is true for a good row. Rows where it is false or NULL are unexpected."""

    def evaluate(self, table: Table) -> Evaluation:
        name = getattr(self.config, "column", None)
        values = [table.column(name)] if name and self.skips_nulls else []
        considered, columns = all_of(*map(present, values)), Columns(table)
        test = self.passes(columns)
        rows = rows_meeting(self.config.row_condition, table, [*values, *columns.elements_used_by(test)])
        passes = user_sql.custom(test, _identity(self.config), table, columns.given, all_of(rows, considered))
        failing = Count(all_of(rows, considered, untrue(passes)), are_unexpected=True)
        return self.config.count_failing(table, considered, failing)


class BaseAggregateCheck(ABC):
    config: "BaseAggregateCheckConfig"

    @abstractmethod
    def aggregates(self, columns: Columns) -> Mapping[str, "Column"]:
        """The aggregates to compute, as Spark columns by name. `passes` gets their values under the same names."""

    @abstractmethod
    def passes(self, observed: Mapping[str, Any]) -> bool:
        """Whether the check passes, given the measured value of each aggregate."""

    def evaluate(self, table: Table) -> Evaluation:
        columns = Columns(table)
        aggregates = self.aggregates(columns)
        values = yield [self._measure(name, column, columns, table) for name, column in aggregates.items()]
        observed = dict(zip(aggregates, values, strict=True))
        by_name = shown_by_name(observed)
        kept = shown(values[0]) if len(values) == 1 else by_name
        return Outcome(bool(self.passes(observed)), f"observed {exact_json.dumps(by_name)}", kept)

    def _measure(self, name: str, column: "Column", columns: Columns, table: Table) -> OpaqueAggregate:
        elements = columns.elements_used_by(column)
        args = (is_element(elements_in(*elements)),) if elements else ()
        value = user_sql.custom(column, f"{name} of {_identity(self.config)}", table, columns.given, *args)
        return OpaqueAggregate(value, rows_meeting(self.config.row_condition, table, elements))


class _NamesItsCheck(CheckConfig):
    check_class: ClassVar[type]
    check_base: ClassVar[type]

    def to_check(self) -> Any:
        """Build `check_class`, passing it the fields that the user's config declares as keyword arguments."""
        shared = (RowCheck if isinstance(self, RowCheck) else Conditional).model_fields
        check = self.check_class(**{name: value for name, value in self if name not in shared})
        check.config = self
        return check


class BaseRowCheckConfig(_NamesItsCheck, RowCheck):
    check_base = BaseRowCheck


class BaseAggregateCheckConfig(_NamesItsCheck, Conditional):
    check_base = BaseAggregateCheck


def require_check_class(config: type[CheckConfig]) -> None:
    if issubclass(config, _NamesItsCheck) and not issubclass(getattr(config, "check_class", object), config.check_base):
        raise TypeError(f"{config.__name__} needs a check_class that derives from {config.check_base.__name__}")


def _identity(config: CheckConfig) -> str:
    return f"{type(config).__module__}.{type(config).__qualname__}{dict(config)!r}"
