"""The classes that users derive their own checks from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_dq_provider.checks.base import CheckConfig, Conditional, Evaluation, Outcome, RowCheck
from airflow_dq_provider.checks.measures.kinds import OpaqueAggregate
from airflow_dq_provider.checks.measures.privacy import shown, shown_by_name
from airflow_dq_provider.checks.sql.computed import Custom
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, all_of, present
from airflow_dq_provider.common import exact_json

if TYPE_CHECKING:
    from pyspark.sql import Column


class Columns:
    """Finds columns for a user's check. `columns["ship.day"]` matches the name as a built-in check would."""

    def __init__(self, table: Table) -> None:
        self._table = table

    def __getitem__(self, name: str) -> "Column":
        from pyspark.sql import functions as F

        return F.col(self._table.column(name).text)


class BaseRowCheck(ABC):
    config: "BaseRowCheckConfig"
    skips_nulls: ClassVar[bool] = True  # Whether rows are skipped where the config's `column`, if it has one, is null.

    @abstractmethod
    def passes(self, columns: Columns) -> "Column":
        """A Spark column that is true for a good row. Rows where it is false or NULL are unexpected."""

    def evaluate(self, table: Table) -> Evaluation:
        name = getattr(self.config, "column", None)
        considered = present(table.column(name)) if name and self.skips_nulls else TRUE
        test = self.passes(Columns(table))
        where = all_of(self.config.rows(table), considered)
        passes = Custom(args=(where,), identity=_identity(self.config), build=lambda: test)
        return self.config.count_rows(table, considered, passes)


class BaseAggregateCheck(ABC):
    config: "BaseAggregateCheckConfig"

    @abstractmethod
    def aggregates(self, columns: Columns) -> Mapping[str, "Column"]:
        """The aggregate columns to measure, each under the name by which `passes` gets its value."""

    @abstractmethod
    def passes(self, observed: Mapping[str, Any]) -> bool:
        """Whether the check passes, given the measured value of each aggregate."""

    def evaluate(self, table: Table) -> Evaluation:
        aggregates = self.aggregates(Columns(table))
        values = yield [self._measure(name, column, table) for name, column in aggregates.items()]
        observed = dict(zip(aggregates, values, strict=True))
        by_name = shown_by_name(observed)
        kept = shown(values[0]) if len(values) == 1 else by_name
        return Outcome(bool(self.passes(observed)), f"observed {exact_json.dumps(by_name)}", kept)

    def _measure(self, name: str, column: "Column", table: Table) -> OpaqueAggregate:
        value = Custom(identity=f"{name} of {_identity(self.config)}", build=lambda: column)
        return OpaqueAggregate(value, self.config.rows(table))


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
