"""The base classes of checks, and the outcome that a check returns.

A check runs no Spark query itself. Its method `evaluate` is a generator that yields "measures": objects that describe
the numbers it needs, such as a count of nulls. The engine computes those numbers and sends them back, and the generator
finally returns an `Outcome`. The engine advances all checks of a table together, so that their measures can share scans
of the table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from airflow_dq_provider.checks.measures.kinds import (
    Asking,
    CommonRows,
    Count,
    Duplicates,
    Grouped,
    Query,
    Restartable,
    RowMeasure,
    group_size,
)
from airflow_dq_provider.checks.measures.pairing import Differences
from airflow_dq_provider.checks.must_be import MustBe
from airflow_dq_provider.checks.shown_values import shown, shown_beside
from airflow_dq_provider.checks.sql.bounds import Bound, Bounds
from airflow_dq_provider.checks.sql.columns import DOUBLE, ColumnType, Value
from airflow_dq_provider.checks.sql.comparisons import key_of
from airflow_dq_provider.checks.sql.conditions import RowCondition
from airflow_dq_provider.checks.sql.elements import (
    AnyElement,
    element_of,
    elements_in,
    is_element,
    on_any_element,
    require_within,
)
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, any_of, present, sql, untrue


@dataclass(frozen=True)
class Outcome:
    """A check's verdict on one table, which the engine turns into the rule's result."""

    success: bool | None  # None if the rule cannot be judged yet, as when a trend has too little history.
    message: str | None = None  # Why the rule did not pass. The message of a success is discarded.
    observed_value: Any = None
    element_count: int | None = None
    unexpected_count: int | None = None
    unexpected_percent: float = 0.0
    missing_count: int | None = None
    expected: Bounds | None = None
    # The count whose SQL test picks out the unexpected rows, for samples and for `action: drop`.
    failing_rows: RowMeasure | None = None
    # How to fetch the unexpected rows when they are not simply rows of the rule's table: they may be the rows that a
    # query gives, or the differences between two queries or two tables.
    failing_query: Query | CommonRows | Differences | None = None
    # When two tables are compared, the number of unexpected rows that only the other table has. `failing_rows` cannot
    # pick those out, as it tests the rule's own table.
    unexpected_elsewhere: int = 0
    # For a trend rule, which compares a metric with its values in earlier runs, the key under which the results store
    # keeps those values. If None, the key is derived from the rule.
    series_key: str | None = None
    # The number that charts plot for this result. It is needed only if `observed_value` is not that number.
    metric_value: float | None = None
    # If this is true and `success` is None, the result gets the status `error` instead of `skipped`. A check sets it in
    # place of raising RuleError when the observed value must still be stored, for later runs to compare with.
    is_error: bool = False
    # Set only if the data meets the rule's ordinary limits but breaks the stricter ones in its kwarg `warn`. It then
    # holds the passing outcome under the ordinary limits, which alone decide which rows `action: drop` removes.
    by_own_limits: "Outcome | None" = None


Evaluation = Asking[Outcome]


class Check(Protocol):
    def evaluate(self, table: Table) -> Evaluation: ...


def _refuse_boolean(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError("should be a number, not true or false")
    return given


# Add this to a numeric kwarg's type. Pydantic would otherwise read `mostly: false` as 0, with which any data passes.
NoBoolean = BeforeValidator(_refuse_boolean)
Share = Annotated[float, Field(ge=0, le=1), NoBoolean]
# Add this to the type of a kwarg that is a list, so that `order_by: day` is accepted as `order_by: [day]`.
OneOrMore = BeforeValidator(lambda given: [given] if isinstance(given, str | int) else given)


class CheckConfig(BaseModel):
    """A check's kwargs, validated before Spark starts. A built-in check's config also implements `evaluate`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    # True if the check judges the values of `column` as text, as a regex check does, so that 007 differs from 7.
    reads_text: ClassVar[bool] = False
    # True if the check only looks at the schema, or counts rows or nulls. A database can then do the counting itself,
    # without sending its rows to Spark.
    is_about_counts: ClassVar[bool] = False
    # For a check that cannot take the kwarg `group_by`, the error message that says why and what to do instead.
    refuses_groups: ClassVar[str] = ""
    # The check's kwargs that may hold SQL, apart from common ones such as `expression` and `row_condition`. In a rule
    # that drops rows, `now()` in these kwargs is replaced by the run's start time.
    more_sql_kwargs: ClassVar[tuple[str, ...]] = ()

    def to_check(self) -> Check:
        return self

    def evaluate(self, table: Table) -> Evaluation:
        raise NotImplementedError

    def limit(self, kwarg: str) -> Any:
        """The value that applies for a limit such as `mostly`, used to verify that the kwarg `warn` is stricter.

        None means that the limit has no value to compare. Subclasses override this where one kwarg implies another:
        `mostly: 1` implies `max_unexpected: 0`.
        """
        return getattr(self, kwarg)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith(f"{__package__}.catalogue.")

    @property
    def decides_emptiness(self) -> bool:
        """Whether this rule already says if the table may be empty, as a rule on the number of rows does.

        An empty table normally fails an automatic rule, `<table>:empty`. That rule is not run if this is true.
        """
        return False

    @property
    def only_counts(self) -> bool:
        """Whether the check needs no more of its table than the schema and the numbers of rows and nulls."""
        return self.is_about_counts and not getattr(self, "row_condition", None)

    @property
    def names_its_columns(self) -> bool:
        """Whether every column that the check reads is named in the rule's text, or is selected by a `*` in its SQL.

        If so, the columns that no rule names need not be fetched from a JDBC database. This is false for a user's own
        check, whose code may read any column.
        """
        return self.is_built_in()


class Conditional(CheckConfig):
    """A check that takes a `row_condition`."""

    row_condition: RowCondition = None
    condition_parser: Literal["spark", "great_expectations", "great_expectations__experimental__"] | None = None

    @property
    def judged_columns(self) -> list[str]:
        """The names of the columns whose values the check judges."""
        given = vars(self)
        listed = given["column_list"] if isinstance(given.get("column_list"), list) else []
        return [
            name for name in (*map(given.get, ("column", "column_A", "column_B")), *listed) if isinstance(name, str)
        ]

    def rows(self, table: Table) -> Sql:
        """The SQL test for the rows that `row_condition` keeps.

        If the check's columns are inside an array, as `items[].price` is, the test is for that array's elements. A
        count that is filtered by the test then counts elements instead of rows.
        """
        in_arrays = [table.column(name) for name in self.judged_columns if table.is_in_array(name)]
        return rows_meeting(self.row_condition, table, in_arrays)


def rows_meeting(condition: RowCondition, table: Table, values: Sequence[Sql] = (), key: str = "row_condition") -> Sql:
    """The SQL test for the rows that meet `condition`, which came from the kwarg named `key`.

    If the columns `values` are inside an array, as `items[].price` is, the test is for that array's elements.
    """
    elements = elements_in(*values)
    return all_of(is_element(elements), require_within(elements, condition.test(table), key) if condition else TRUE)


def counted_in(rows: Sql) -> str:
    """The noun for a count in a message: "elements" if the test `rows` is on array elements, else "rows"."""
    return "elements" if elements_in(rows) else "rows"


class Ranged(CheckConfig):
    """A check that takes a range, as `min_value` and `max_value`."""

    min_value: Bound | None = None
    max_value: Bound | None = None
    strict_min: bool = False
    strict_max: bool = False

    needs_a_bound: ClassVar[bool] = False
    needs_bounds_in_order: ClassVar[bool] = True
    takes_dates: ClassVar[bool] = False

    @property
    def bounds(self) -> Bounds:
        return Bounds(self.min_value, self.max_value, self.strict_min, self.strict_max)

    @model_validator(mode="after")
    def _bounds_make_sense(self) -> Self:
        if self.needs_a_bound and self.min_value is None and self.max_value is None:
            raise ValueError("give min_value, max_value or both")
        self.bounds.require_sense(in_order=self.needs_bounds_in_order)
        if self.bounds.are_dates and not self.takes_dates:
            raise ValueError("min_value and max_value should be numbers")
        return self


def judged(observed: Any, bounds: Bounds, table: Table, precision: ColumnType = DOUBLE) -> Outcome:
    """The outcome of comparing one measured value with a range. A value that is null or NaN fails."""
    success = bounds.contain(observed, table.zone, precision)
    if observed is None or observed != observed:
        return Outcome(False, f"there is no value, or it is NaN; expected {bounds}", expected=bounds)
    if isinstance(observed, Fraction):
        observed = float(observed) if abs(observed) < 2**53 else Decimal(observed.numerator) / observed.denominator
    observed = shown(observed)
    message = f"observed {shown_beside(observed, (bounds.low, bounds.high))}; expected {bounds}"
    return Outcome(success, message, observed, expected=bounds)


class MeasuredValue(Ranged):
    """A check that measures one value, such as a mean, and compares it with limits.

    The value must lie between `min_value` and `max_value`, and also meet the kwarg `must_be`, such as `!= 0`.
    """

    must_be: MustBe | None = None

    @model_validator(mode="after")
    def _has_no_percentage(self) -> Self:
        if self.must_be and self.must_be.is_percent:
            raise ValueError("must_be: only a count of rows can be a percentage; write the number itself")
        return self

    def within_limits(self, observed: Any, table: Table, precision: ColumnType = DOUBLE) -> Outcome:
        outcome = judged(observed, self.bounds, table, precision)
        if not (self.must_be and outcome.success) or self.must_be.allows(observed, precision):
            return outcome
        message = f"observed {shown_beside(outcome.observed_value, self.must_be.ends)}; must be {self.must_be}"
        return replace(outcome, success=False, message=message)


class Allowance(CheckConfig):
    """How many unexpected rows a check allows, as `mostly`, `max_unexpected` or `must_be`. The default is none."""

    mostly: Share = 1.0
    max_unexpected: Annotated[int | None, NoBoolean] = Field(default=None, ge=0)
    must_be: MustBe | None = None

    @model_validator(mode="after")
    def _is_stated_once(self) -> Self:
        if self.max_unexpected is not None and "mostly" in self.model_fields_set:
            raise ValueError("max_unexpected takes the place of mostly; keep one")
        if self.must_be and (self.max_unexpected is not None or "mostly" in self.model_fields_set):
            raise ValueError("must_be takes the place of mostly and max_unexpected; keep one")
        return self

    def limit(self, kwarg: str) -> Any:
        if self.must_be and kwarg in ("mostly", "max_unexpected"):
            return None
        # `mostly: 0.99` cannot be compared with `max_unexpected: 10`, because the table's size decides which is
        # stricter. So None is returned for the kwarg that the rule does not use. The exception is a rule that allows no
        # unexpected row, which is both `mostly: 1` and `max_unexpected: 0`.
        if kwarg == "mostly" and self.max_unexpected:
            return None
        if kwarg == "max_unexpected" and self.mostly == 1:
            return self.max_unexpected or 0
        return super().limit(kwarg)

    def share_outcome(self, elements: int, missing: int, unexpected: int, failing: RowMeasure | None = None) -> Outcome:
        """The outcome of a check that judges rows one by one: a success if few enough rows are unexpected.

        `elements` is the number of all rows. `missing` of them were not judged, usually because their value is null.
        """
        considered = elements - missing
        percent = unexpected / considered * 100 if considered else 0.0
        if self.must_be or self.max_unexpected is not None:
            success = self.allows(unexpected, elements)
        else:
            success = not considered or (considered - unexpected) / considered >= self.mostly
        of = elements if self.must_be and self.must_be.is_percent else considered
        share = unexpected / (of or 1) * 100
        # If the share of unexpected rows is only just too large, the message shows more digits. Otherwise it could say
        # "5%; mostly allows 5%" of a rule that failed.
        digits = 3 if float(f"{share:.3g}") > round(100 - self.mostly * 100, 12) or success else 8
        return Outcome(
            success=success,
            message=f"unexpected in {unexpected:,} of {of:,} rows ({share:.{digits}g}%){self.allowed}",
            element_count=elements,
            unexpected_count=unexpected,
            unexpected_percent=percent,
            missing_count=missing,
            failing_rows=failing,
        )

    def allows(self, count: int, rows: int) -> bool:
        """Whether the kwarg `must_be` or `max_unexpected` allows `count` unexpected rows or values.

        If `must_be` is a percentage, such as `< 5%`, it is compared with `count` as a percentage of `rows`.
        """
        if not self.must_be:
            return count <= (self.max_unexpected or 0)
        return self.must_be.allows(Fraction(100 * count, rows or 1) if self.must_be.is_percent else count)

    @property
    def allowed(self) -> str:
        """The end of a failure's message, which says how many unexpected rows would have passed."""
        if self.must_be:
            return f"; must be {self.must_be}"
        if self.max_unexpected:
            return f"; max_unexpected allows {self.max_unexpected:,}"
        return f"; mostly allows {100 - self.mostly * 100:.6g}%" if self.mostly < 1 else ""


class RowCheck(Allowance, Conditional):
    """A check that judges rows one by one, and passes if few enough of them are unexpected (bad)."""

    # If true, `max_unexpected` or `must_be` limits the number of distinct unexpected values, and not the number of rows
    # that hold them.
    count_distinct: bool = False

    @model_validator(mode="after")
    def _has_values_to_count(self) -> Self:
        if self.count_distinct and not self.judged_columns:
            raise ValueError("count_distinct: this check names no column whose values could be counted; remove it")
        if self.count_distinct and self.mostly < 1:
            raise ValueError("count_distinct: mostly is a share of rows; use max_unexpected or must_be")
        return self

    def count_rows(self, table: Table, considered: Sql, passes: Sql) -> Evaluation:
        failing = Count(all_of(self.rows(table), considered, untrue(passes)), are_unexpected=True)
        return self.count_failing(table, considered, failing)

    def count_failing(self, table: Table, considered: Sql, failing: RowMeasure) -> Evaluation:
        """Judge the table by its number of unexpected rows, which `failing` counts.

        `considered` is the SQL test for the rows that are judged at all, such as those that are not null. If `failing`
        counts array elements, a row fails when any of its elements does.
        """
        condition = self.row_condition.test(table) if self.row_condition else TRUE
        rows = on_any_element(condition)
        considered = on_any_element(considered if rows is condition else all_of(condition, considered))
        by_row = failing
        if (flag := on_any_element(failing.flag)) != failing.flag:
            by_row = Count(flag, are_unexpected=True)
        # For a column inside an array, such as `items[].sku`, tracing the failing elements back to their rows can take
        # a shuffle. The elements are then counted first, so that the shuffle is skipped if none of them fails.
        first = failing if isinstance(flag, AnyElement) else by_row
        measures = Count(rows), Count(all_of(rows, untrue(considered))), first

        def count() -> Evaluation:
            elements, missing, unexpected = yield measures
            if unexpected and first is not by_row:
                (unexpected,) = yield (by_row,)
            outcome = self.share_outcome(elements, missing, unexpected, by_row)
            return (yield from self._by_distinct_values(outcome, table, failing)) if self.count_distinct else outcome

        return Restartable(count)

    def _by_distinct_values(self, by_rows: Outcome, table: Table, failing: RowMeasure) -> Evaluation:
        """The outcome when the kwarg `count_distinct` makes the limit apply to distinct bad values, and not to rows.

        Null counts as a value. `by_rows` is the outcome of counting rows, whose row counts are kept.
        """
        rows, values = by_rows.element_count or 0, 0
        if by_rows.unexpected_count:
            keys = tuple(key_of(table.column(name)) for name in self.judged_columns)
            is_unexpected = sql("{} > 0", group_size(failing.flag))
            if isinstance(failing, Duplicates):
                # For a uniqueness check, a value is unexpected if more than one row has it. Testing the size of the
                # value's group is cheaper than `failing.flag`, which needs a window function to mark each duplicate
                # row.
                is_unexpected = sql("{} > 1", group_size(failing.where))
            (values,) = yield (Grouped(keys, sql("count_if({})", is_unexpected)),)
        found = f"{values:,} distinct unexpected value{'s' * (values != 1)}"
        message = f"{found}, in {by_rows.unexpected_count:,} of {rows:,} rows{self.allowed}"
        return replace(by_rows, success=self.allows(values, rows), message=message, observed_value=values)


class ValueCheck(RowCheck):
    """A row check that tests each non-null value of one column."""

    column: str
    each_element: bool = False

    def passes(self, value: Value, table: Table) -> Sql:
        raise NotImplementedError

    def evaluate(self, table: Table) -> Evaluation:
        column = table.written(self.column) if self.reads_text else table.column(self.column)
        value = element_of(column) if self.each_element else column
        passes = self.passes(value, table)
        failing = all_of(self.rows(table), present(value), untrue(passes))
        return self.count_failing(table, present(column), Count(failing, are_unexpected=True))


def ignoring(when: str, values: Sequence[Sql]) -> Sql:
    """The SQL test for the rows that the kwarg `ignore_row_if` does not skip, given the columns `values`.

    `when` is that kwarg's value. For example, `any_value_is_missing` skips a row with a null in any of the columns.
    """
    if when in ("never", "neither"):
        return TRUE
    return (all_of if when.startswith(("any", "either")) else any_of)(*map(present, values))
