"""Checks that a column's text parses as a date or as JSON."""

import json
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, field_validator

from airflow_dq_provider.checks.base import ValueCheck
from airflow_dq_provider.checks.registry import register_check_config
from airflow_dq_provider.checks.sql import strftime
from airflow_dq_provider.checks.sql.columns import STRING, Kind, Value
from airflow_dq_provider.checks.sql.computed import PythonTest
from airflow_dq_provider.checks.sql.table import Table
from airflow_dq_provider.checks.sql.tree import FALSE, Sql, only
from airflow_dq_provider.common import exact_json


def _known_directives(date_format: str) -> str:
    used = strftime.directives(date_format)
    if not used or len(set(used)) < len(used) or not set(used) <= set("aAbBcdfGHIjmMpSuUVwWxXyYzZ"):
        raise ValueError("should be a strptime format such as %Y-%m-%d, with each directive once")
    return date_format


StrftimeFormat = Annotated[str, AfterValidator(_known_directives)]


class ParsedInPython(ValueCheck):
    """A check that runs a Python parser on each value, because that parser defines what is valid.

    The functions sent to Spark are defined inside methods. Spark pickles the code of such a function, and not just its
    name, so executors do not need this package installed.
    """

    reads_text = True

    def parser(self) -> Callable[[str], object]:
        """Return a function that parses one text, and that raises ValueError if the text is not valid."""
        raise NotImplementedError

    def text_of(self, value: Value) -> Value:
        return value.require(Kind.TEXT, needs="text (a date or timestamp column is already parsed)").spelled()

    def passes(self, value: Value, table: Table) -> Sql:
        parse = self.parser()

        def parses(text: str | None) -> bool:
            try:
                if text is not None:
                    parse(text)
            except (ValueError, ArithmeticError, RecursionError):
                return False
            return True

        identity = f"{type(self).__name__}{dict(self)!r}"
        return PythonTest(args=(only(self.text_of(value), self.rows(table)),), identity=identity, function=parses)


@register_check_config("expect_column_values_to_match_strftime_format")
class MatchStrftime(ParsedInPython):
    """Each text is a real date or time in a format of Python's `strptime`."""

    strftime_format: StrftimeFormat

    def passes(self, value: Value, table: Table) -> Sql:
        return strftime.follows_format(self.text_of(value), self.strftime_format) or super().passes(value, table)

    def parser(self) -> Callable[[str], object]:
        date_format = self.strftime_format
        return lambda text: datetime.strptime(text, date_format)  # noqa: DTZ007


@register_check_config("expect_column_values_to_be_dateutil_parseable")
class DateutilParseable(ParsedInPython):
    """Each text is a date or time in any spelling that `dateutil` reads."""

    def parser(self) -> Callable[[str], object]:
        from dateutil.parser import parse

        # A fixed date supplies what the text leaves out. By default dateutil takes that from today, so "31" would be a
        # valid date in some months only.
        return lambda text: parse(text, default=datetime(2000, 1, 1), ignoretz=True)  # noqa: DTZ001


class JsonCheck(ParsedInPython):
    def text_of(self, value: Value) -> Value:
        if value.kind is Kind.VARIANT:
            return value.derived(STRING, "to_json({})")
        return value.require(Kind.TEXT, Kind.BINARY, needs="text, bytes or a variant").spelled()


@register_check_config("expect_column_values_to_be_json_parseable")
class JsonParseable(JsonCheck):
    """Each value is a variant, or text that holds JSON."""

    def passes(self, value: Value, table: Table) -> Sql:
        # In an integer column every value fails, although `5` is valid JSON. That matches Great Expectations, which
        # accepts only text here.
        return FALSE if value.kind is Kind.INTEGER else super().passes(value, table)

    def parser(self) -> Callable[[str], object]:
        # Integers are kept as text, because Python refuses to parse one of over 4,300 digits.
        return lambda text: json.loads(text, parse_int=str)


@register_check_config("expect_column_values_to_match_json_schema")
class MatchJsonSchema(JsonCheck):
    """Each JSON text, variant, map or struct (without its null fields) fits `json_schema`. No `$ref` is fetched."""

    json_schema: dict[str, Any]

    @field_validator("json_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Any]) -> Any:
        from jsonschema import SchemaError, validators

        schema = json.loads(exact_json.dumps(schema))
        try:
            validators.validator_for(schema).check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"is not a JSON Schema ({error.message}); correct it") from None
        return schema

    def text_of(self, value: Value) -> Value:
        return value.derived(STRING, "to_json({})") if value.kind in (Kind.STRUCT, Kind.MAP) else super().text_of(value)

    def parser(self) -> Callable[[str], object]:
        schema = self.json_schema
        # A jsonschema validator cannot be pickled, so each executor builds one on first use and keeps it in this list.
        validator: list[Any] = []

        def parse(text: str) -> None:
            if not validator:
                from jsonschema import validators
                from referencing import Registry

                validator.append(validators.validator_for(schema)(schema, registry=Registry()))
            if not validator[0].is_valid(json.loads(text)):
                raise ValueError

        return parse
