"""Checks on a table's columns and their types. In a table of several files, they must hold for every file."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar
from urllib.parse import unquote

from pydantic import AfterValidator, Field

from airflow_dq_provider.checks.base import (
    Allowance,
    CheckConfig,
    Conditional,
    Evaluation,
    MeasuredValue,
    Outcome,
    judged,
)
from airflow_dq_provider.checks.measures.kinds import ALL_ROWS, Count
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql.bounds import Bounds
from airflow_dq_provider.checks.sql.elements import on_any_element
from airflow_dq_provider.checks.sql.paths import Move, Step, declared_type
from airflow_dq_provider.checks.sql.table import Detail, FileSchema, Table
from airflow_dq_provider.checks.sql.tree import present
from airflow_dq_provider.common.errors import RuleError

_TYPE_NAME_REMEDY = "name a class of pyspark.sql.types, such as IntegerType or NumericType"
_TYPE_SYNONYMS = {"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint", "real": "float"}
_TYPE_SYNONYMS |= {"numeric": "decimal", "dec": "decimal", "timestamp_ltz": "timestamp", "character": "char"}
# Patterns that are replaced in this order, to bring a type's name into the form that Spark prints.
_TYPE_SPELLINGS = {
    r" not null\b| comment '[^']*'| collate utf8_binary\b": "",
    r"\btimestamp without time zone": "timestamp_ntz",
    r"\btimestamp with local time zone": "timestamp",
    r" without time zone": "",
    r" ?([<>(),:]) ?": r"\1",
    r"\b(decimal|dec|numeric)\((\d+)\)": r"decimal(\2,0)",
    r"`([^`]*)`[: ]": r"\1:",
    # In a struct, a space may stand for the colon after a field's name: `struct<a int>` becomes `struct<a:int>`.
    r"(?<=[<,])(\w+) (?!(?:collate|year|month|day|hour|minute|second)\b)": r"\1:",
}


def _class_name(name: str) -> str:
    if not name.endswith("Type"):
        raise ValueError(_TYPE_NAME_REMEDY)
    return name


class SchemaCheck(CheckConfig):
    needs: ClassVar[Detail] = Detail.NAMES
    is_about_counts = True
    refuses_groups = "this check judges the table's columns, which every group shares; remove it"

    def judge(self, table: Table) -> Outcome:
        raise NotImplementedError

    @property
    def required_columns(self) -> Collection[str]:
        return ()

    def evaluate(self, table: Table) -> Evaluation:
        yield ()
        outcome = self._judge_each_file(table)
        # A schema does not list a map's keys or an array's length. So a path such as `tags['color']` or `items[0]`
        # counts as existing only if some row has a value there.
        in_data = [
            name
            for name in (self.required_columns if outcome.success else ())
            if any(step.move in (Move.KEY, Move.INDEX) for step in _inner_path(table, name) or ())
        ]
        if not in_data:
            return outcome
        rows, *counts = yield ALL_ROWS, *(Count(on_any_element(present(table.column(name)))) for name in in_data)
        if absent := [name for name, count in zip(in_data, counts, strict=True) if rows and not count]:
            return replace(outcome, success=False, message=f"no row has a value in {', '.join(absent)}")
        return outcome

    def _judge_each_file(self, table: Table) -> Outcome:
        if not table.file_schemas or not (groups := table.file_schemas(self.needs)):
            return self.judge(table)
        outcomes = self._judge_files(table, groups)
        failures = [(group, outcome) for group, outcome in zip(groups, outcomes, strict=True) if not outcome.success]
        if not failures or sum(len(group.files) for group in groups) == 1:
            return outcomes[0]
        group, outcome = failures[0]
        if self.needs is Detail.TYPES and len(failures) == len(groups):
            # One bad CSV or JSON file can widen a column's type for all files, so that all of them fail. To name the
            # right file, look for one that also fails with the types guessed from it alone.
            alone = table.file_schemas(Detail.TYPES_OF_EACH_ALONE)
            blamed = [pair for pair in zip(alone, self._judge_files(table, alone), strict=True) if not pair[1].success]
            group, outcome = next((pair for pair in blamed if pair[1] == outcome), (blamed or failures)[0])
        return replace(outcome, message=f"in {unquote(group.files[0])}, {outcome.message}")

    def _judge_files(self, table: Table, groups: Sequence[FileSchema]) -> list[Outcome]:
        """The outcome for each group of files that share a schema.

        A RuleError, such as for a missing column, fails only its own group. If every group gives a RuleError, the first
        one is raised.
        """
        outcomes, errors = [], []
        for group in groups:
            try:
                outcomes.append(self.judge(replace(table, schema=group.schema)))
            except RuleError as error:
                outcomes.append(Outcome(False, str(error)))
                errors.append(error)
        if errors and len(errors) == len(groups):
            raise errors[0]
        return outcomes


class NamingCheck(SchemaCheck):
    """A schema check that is given column names.

    With `exact_case`, the names must match in letter case too, even if the setting `case_sensitive` is off.
    """

    exact_case: bool = False

    def evaluate(self, table: Table) -> Evaluation:
        if self.exact_case:
            table = replace(table, settings=table.settings.model_copy(update={"case_sensitive": True}))
        return super().evaluate(table)


@register_check_config("expect_column_to_exist")
class ColumnExists(NamingCheck):
    """The column exists, at the position `column_index` (from 0) if that is given."""

    column: str
    column_index: Annotated[int, Field(ge=0)] | None = None

    @property
    def required_columns(self) -> Collection[str]:
        return [self.column]

    def judge(self, table: Table) -> Outcome:
        if not (steps := table.find(self.column)):
            return Outcome(False, f"there is no column {self.column!r}{table.missing_column_hint}")
        index = table.column_names.index(steps[0].name)
        return Outcome(self.column_index in (None, index), f"it is at index {index}, not {self.column_index}")


@register_check_config("expect_table_column_count_to_be_between")
class ColumnCountBetween(MeasuredValue, SchemaCheck):
    """The number of columns is in a range. A struct is one column."""

    def judge(self, table: Table) -> Outcome:
        return self.within_limits(len(table.column_names), table)


@register_check_config("expect_table_column_count_to_equal")
class ColumnCountEqual(SchemaCheck):
    """The table has exactly `value` columns."""

    value: int = Field(ge=0)

    def judge(self, table: Table) -> Outcome:
        return judged(len(table.column_names), Bounds.exactly(self.value), table)


@register_check_config("expect_table_columns_to_match_ordered_list")
class ColumnsInOrder(SchemaCheck):
    """The table's columns are exactly those in `column_list`, in that order."""

    column_list: list[str] = Field(min_length=1)

    @property
    def required_columns(self) -> Collection[str]:
        return self.column_list

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, self.column_list, exact=True, ordered=True)
        return Outcome(not faults, "; ".join(faults), _shown_names(table, self.column_list))


@register_check_config("expect_table_columns_to_match_set")
class ColumnsInSet(NamingCheck):
    """The table has every column in `column_set`, and with `exact_match` no others."""

    column_set: list[str] = Field(min_length=1)
    exact_match: bool = True

    @property
    def required_columns(self) -> Collection[str]:
        return self.column_set

    def judge(self, table: Table) -> Outcome:
        faults = _name_faults(table, self.column_set, exact=self.exact_match, ordered=False)
        return Outcome(not faults, "; ".join(faults), sorted(_shown_names(table, self.column_set)))


@register_check_config("expect_table_columns_to_not_be_named")
class ColumnsNotNamed(NamingCheck):
    """No column has one of the `names`, in which `*` stands for any characters."""

    names: list[str] = Field(min_length=1)

    def judge(self, table: Table) -> Outcome:
        # Only `*` is a wildcard in a rule's column names. `fnmatchcase` would treat `?` and `[` as wildcards too, so
        # they are escaped by putting them in brackets.
        globs = {name: re.sub(r"[?[]", r"[\g<0>]", table.folded(name)) for name in self.names}
        columns = [*map(table.folded, table.column_names)]
        # The message names the columns as the rule does, not as the table does. If a CSV file has lost its header, the
        # table's column names are cells of data, which a message must not reveal.
        found = [name for name, glob in globs.items() if any(fnmatchcase(column, glob) for column in columns)]
        return Outcome(not found, f"there is a column named {', '.join(found)}")


@register_check_config("expect_table_schema_to_match")
class SchemaMatches(NamingCheck):
    """`columns` maps each name to its SQL type (`decimal(10,2)`, `array<string>`), a list of types, or null for any."""

    columns: dict[str, str | Annotated[list[str], Field(min_length=1)] | None] = Field(min_length=1)
    optional: tuple[str, ...] = ()  # The names in `columns` that the table may lack.
    exact_match: bool = True
    ordered: bool = False

    needs = Detail.TYPES

    @property
    def required_columns(self) -> Collection[str]:
        return [name for name in self.columns if name not in self.optional]

    def judge(self, table: Table) -> Outcome:
        names = [name for name in self.columns if name not in self.optional or table.find(name)]
        faults = _name_faults(table, names, exact=self.exact_match, ordered=self.ordered)
        columns = [[Step(Move.FIELD, each.name, each.dataType, each.metadata)] for each in table.schema]
        by_name = {table.folded(steps[0].name): steps for steps in columns}
        for name, given in self.columns.items():
            wanted = [given] if isinstance(given, str) else given
            steps = by_name.get(table.folded(name)) or table.find(name)
            # Spark reads VARCHAR(30) as a string, so a rule may name either type for such a column.
            actual = (declared_type(steps), steps[-1].data_type.simpleString()) if steps else ()
            if actual and wanted and not any(names_type(one, each) for one in wanted for each in actual):
                faults.append(f"{name} is {actual[0]}, not {' or '.join(wanted)}")
        types = map(declared_type, columns)
        return Outcome(not faults, "; ".join(faults), dict(zip(_shown_names(table, self.columns), types, strict=True)))


class TypeCheck(SchemaCheck):
    column: str

    needs = Detail.TYPES

    def judge_type(self, table: Table, names: list[str] | None) -> Outcome:
        from pyspark.sql import types

        steps = table.steps_to(self.column)
        actual = steps[-1].data_type
        padding = {"char": types.CharType, "varchar": types.VarcharType}.get(declared_type(steps).partition("(")[0])
        found: list[Any] = [getattr(types, name, None) for name in names or ()]
        classes = tuple(each for each in found if isinstance(each, type) and issubclass(each, types.DataType))
        if names is not None and not classes:
            raise RuleError(f"unknown type {', '.join(names)}; {_TYPE_NAME_REMEDY}")
        observed = type(actual).__name__
        message = f"the type is {observed}, not {' or '.join(names or ())}"
        return Outcome(names is None or isinstance(actual, classes) or padding in classes, message, observed)


@register_check_config("expect_column_type_to_be")
class ColumnTypeIs(TypeCheck):
    """The column's type is `type_`, a class of `pyspark.sql.types` such as `IntegerType`, or derives from it."""

    type_: Annotated[str, AfterValidator(_class_name)]

    def judge(self, table: Table) -> Outcome:
        return self.judge_type(table, [self.type_])


class TakesRowKwargs(Allowance, Conditional):
    """Lets a type check accept and ignore `mostly` and `row_condition`, which Great Expectations allows there."""


@register_check_config("expect_column_values_to_be_of_type")
class ValuesOfType(ColumnTypeIs, TakesRowKwargs):
    """The column has the type `type_`. This is Great Expectations' name for `expect_column_type_to_be`."""


@register_check_config("expect_column_values_to_be_in_type_list")
class ValuesInTypeList(TypeCheck, TakesRowKwargs):
    """The column's type is a class of `pyspark.sql.types` in `type_list`. Other names in the list are ignored."""

    type_list: list[str] | None = None

    def judge(self, table: Table) -> Outcome:
        return self.judge_type(table, self.type_list)


def _inner_path(table: Table, name: str) -> list[Step] | None:
    """Look up a nested name such as `address.city` or `items[0]`, and return each field or index on the way to it.

    A name in backticks is looked up too. None is returned if the name has no dot, bracket or backtick, or if the table
    has no such path.
    """
    return table.find(name) if set(name) & set(".[`") else None


def _name_faults(table: Table, names: list[str], *, exact: bool, ordered: bool) -> list[str]:
    """A message for each way in which the table's columns differ from `names`.

    A path in `names`, such as `items[].price`, counts as naming its top-level column, `items`.
    """
    actual, shown = [*map(table.folded, table.column_names)], _shown_names(table, names)
    wanted: list[str] = []
    missing = []
    for name in names:
        steps = _inner_path(table, name)
        column = table.folded(steps[0].name if steps else name)
        wanted += [] if steps and column in wanted else [column]
        missing += [] if column in actual else [name]
    extra = [label for name, label in zip(actual, shown, strict=True) if exact and name not in wanted]
    faults = [f"{fault}: {', '.join(found)}" for fault, found in (("missing", missing), ("extra", extra)) if found]
    if ordered and not faults and [name for name in actual if name in wanted] != wanted:
        faults.append(f"the order is {', '.join(shown)}")
    if missing and shown != table.column_names:
        faults.append("the first line may be a row of data, so it is not shown; check that the file has its header")
    return faults


def _shown_names(table: Table, expected: Collection[str]) -> list[str]:
    """The table's column names as a result may show them, given the names that the rule has `expected`.

    If a CSV file has lost its header, its column names are cells of data, which must not be revealed. So if few of the
    expected names are found, each unexpected name is replaced by its position, such as "(column 3)".
    """
    names, wanted = table.column_names, set(map(table.folded, expected))
    if not table.names_may_be_cells or table.has_header(expected):
        return names
    return [name if table.folded(name) in wanted else f"(column {place})" for place, name in enumerate(names, 1)]


def names_type(name: str, actual: str) -> bool:
    """Whether the type name that a rule gives, `name`, means the column's type `actual`.

    A name without parameters, such as `decimal`, `array` or `interval`, matches every type of that kind.
    """
    found = _canonical_type(actual)
    return _canonical_type(name) in (found, re.split("[(< ]", found)[0])


def _canonical_type(type_name: str) -> str:
    text = " ".join(type_name.lower().split())
    for pattern, printed in _TYPE_SPELLINGS.items():
        text = re.sub(pattern, printed, text)
    return re.sub(r"\w+\b(?!:)", lambda word: _TYPE_SYNONYMS.get(word[0], word[0]), text)
