"""Converting Soda's keys that say which values are missing or invalid, such as `missing values` and `valid min`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from airflow_dq_provider.checks.sql.literals import read_number
from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.dialects import SPARK_DIALECTS
from airflow_dq_provider.importers.ranges import Range
from airflow_dq_provider.importers.regexes import java_regex
from airflow_dq_provider.importers.soda.check import Draft, SodaCheck, require_known, require_texts
from airflow_dq_provider.importers.soda.formats import FORMATS, NUMERIC_FORMATS
from airflow_dq_provider.importers.soda.names import Column
from airflow_dq_provider.importers.sql_text import literal

_LISTING_KEYS = [f"{kind} {way}" for kind in ("missing", "valid", "invalid") for way in ("values", "format", "regex")]
_NUMBER_KEYS = ["valid min", "valid max", "valid length", "valid min length", "valid max length"]
KEYS = [*_LISTING_KEYS, *_NUMBER_KEYS, "include null"]


class _Condition(NamedTuple):
    """One Soda condition on a value, such as `valid min`, as SQL and, if there is one, as a built-in check."""

    sql: str
    check: str | None = None
    kwargs: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Validity:
    """Which values of a column Soda takes for missing, and which for valid."""

    column: Column
    # The column's Soda settings by key, such as `valid min`. A regex is already rewritten for Java, and a format is
    # still its name, such as `email`.
    settings: Mapping[str, Any]

    @staticmethod
    def of(check: SodaCheck, column: Column) -> "Validity":
        """Combine a Soda check's own settings for a column with those from the section `configurations for`.

        The check's own setting wins, except that two lists of values are joined.
        """
        settings: dict[str, Any] = {}
        shared = check.file.configurations.get((str(check.table), column.name), {})
        require_known(shared, KEYS)
        for given in (shared, check.config):
            for key in KEYS:
                if key in given and given[key] not in ([], [None], ""):
                    value = _setting_value(check, key, given[key])
                    settings[key] = [*settings.get(key, ()), *value] if isinstance(value, list) else value
        return Validity(column, settings)

    @property
    def is_missing(self) -> str:
        return " OR ".join([f"{self.column.sql} IS NULL", *(test.sql for test in self._conditions_of_keys("missing"))])

    @property
    def is_not_invalid(self) -> str:
        """An SQL condition that is true for the rows that Soda's metric `invalid_count` does not count."""
        passes = f"{self.is_missing} OR {' AND '.join(test.sql for test in self._conditions_for_invalid_count())}"
        return f"{self.column.sql} IS NOT NULL AND ({passes})" if self.settings.get("include null") else passes

    @property
    def is_valid(self) -> str:
        """An SQL condition that is true for the rows that Soda's `valid_count` counts, and that its statistics use.

        As in Soda, keys such as `invalid values` apply here only if the column has no key such as `valid values`.
        """
        tests = [*self._conditions_for_validity()] or [*self._conditions_of_keys("invalid", negated=True)]
        passes = " AND ".join([f"NOT ({self.is_missing})", *(test.sql for test in tests)])
        return f"{passes} OR {self.column.sql} IS NULL" if tests and self.settings.get("include null") else passes

    @property
    def value(self) -> str:
        """The SQL for the column's value. If its `valid format` is numeric, text such as `12,5 %` becomes a number."""
        if (name := self.settings.get("valid format")) not in NUMERIC_FORMATS:
            return self.column.sql
        digits = f"replace(regexp_replace({self.column.sql}, '[^-0-9.,]', ''), ',', '.')"
        return f"CAST(IF({self.column.sql} RLIKE {literal(FORMATS[name])}, {digits}, NULL) AS DECIMAL(28, 6))"

    def missing_rows(self) -> Draft:
        if self.column.name and self.settings.keys().isdisjoint(["missing format", "missing regex"]):
            listed = {"missing_values": self.settings["missing values"]} if "missing values" in self.settings else {}
            return Draft("expect_column_values_to_not_be_null", listed, self.column.name)
        return Draft("expect_rows_to_satisfy", {"expression": f"NOT ({self.is_missing})"}, self.column.name)

    def invalid_rows(self) -> Draft:
        first, *others = self._conditions_for_invalid_count()
        has_more = others or any(self._conditions_of_keys("missing")) or self.settings.get("include null")
        if first.check and self.column.name and not has_more:
            return Draft(first.check, dict(first.kwargs), self.column.name)
        return Draft("expect_rows_to_satisfy", {"expression": self.is_not_invalid}, self.column.name)

    def _conditions_for_invalid_count(self) -> list[_Condition]:
        if not (tests := [*self._conditions_for_validity(), *self._conditions_of_keys("invalid", negated=True)]):
            raise Unsupported(
                f"nothing says which values of {self.column.name or self.column.sql} are valid, so it could never "
                "fail; add a key such as `valid values`, or move `configurations for` into this file"
            )
        return tests

    def _conditions_of_keys(self, kind: str, *, negated: bool = False) -> Iterator[_Condition]:
        """Yield the conditions that Soda's keys `<kind> values`, `<kind> format` and `<kind> regex` put on the column.

        `kind` is "missing", "valid" or "invalid". Each condition is true for a value that matches the key, or with
        `negated` for a value that does not.
        """
        in_sql, in_name = ("NOT ", "not_") if negated else ("", "")
        if values := self.settings.get(f"{kind} values"):
            has_text = any(isinstance(each, str) for each in values)
            listed = ", ".join(literal(str(each) if has_text else each) for each in values)
            check = f"expect_column_values_to_{in_name}be_in_set"
            value = f"string({self.column.sql})" if _has_a_word(values) else self.column.sql
            yield _Condition(f"{value} {in_sql}IN ({listed})", check, {"value_set": values})
        for regex in filter(
            None, [FORMATS.get(self.settings.get(f"{kind} format", "")), self.settings.get(f"{kind} regex")]
        ):
            check = f"expect_column_values_to_{in_name}match_regex"
            yield _Condition(f"{self.column.sql} {in_sql}RLIKE {literal(regex)}", check, {"regex": regex})

    def _conditions_for_validity(self) -> Iterator[_Condition]:
        yield from self._conditions_of_keys("valid")
        given, length = self.settings, f"length({self.column.sql})"
        if "valid length" in given:
            exactly = given["valid length"]
            yield _Condition(f"{length} = {exactly}", "expect_column_value_lengths_to_equal", {"value": exactly})
        if (lengths := Range(given.get("valid min length"), given.get("valid max length"))).kwargs:
            yield _Condition(lengths.condition(length), "expect_column_value_lengths_to_be_between", lengths.kwargs)
        if (numbers := Range(given.get("valid min"), given.get("valid max"))).kwargs:
            # In Soda's SQL, NaN is greater than every number, so it passes a `valid min` that has no `valid max`. The
            # built-in range check fails NaN, so it is used only if there is a maximum.
            check = "expect_column_values_to_be_between" if "valid max" in given else None
            is_plain = self.value == self.column.sql
            may_be_text = is_plain and ("missing regex" in given or _has_a_word(given.get("missing values", [])))
            number = f"try_cast({self.value} AS DOUBLE)" if may_be_text else self.value
            yield _Condition(numbers.condition(number), check, numbers.kwargs)


def _has_a_word(values: list[Any]) -> bool:
    """Whether a list of values has text with no digits, such as `N/A`, which Spark cannot compare with a number.

    The generated SQL must then cast the column, because a file's column may be read as text on a day when it holds such
    a word, and as numbers on other days.
    """
    return any(isinstance(each, str) and not any(map(str.isdigit, each)) for each in values)


def _setting_value(check: SodaCheck, key: str, given: Any) -> Any:
    if key == "include null":
        if not isinstance(given, bool):
            raise Unsupported("include null should be true or false")
        return given
    if key in _NUMBER_KEYS:
        number = read_number(check.filled(str(given)))
        if not isinstance(number, Decimal) or not number.is_finite():
            raise Unsupported(f"{key} should be a number; for a date or text, write a `failed rows` check")
        return number
    if key.endswith("values"):
        # Soda already counts null as missing and not as invalid, so a null in a list of values is dropped.
        given = [each for each in given if each is not None] if isinstance(given, list) else given
        require_texts(given, key)
        return [_unescaped(check, each) if isinstance(each, str) else each for each in given]
    if not isinstance(given, str):
        raise Unsupported(f"{key} should be text; put it in quotes")
    if key.endswith("regex"):
        return _regex(_unescaped(check, given), check.file.options.dialect)
    if given not in FORMATS:
        raise Unsupported(f"there is no format {given!r}{suggest(given, FORMATS) or '; write a regex'}")
    return given


def _unescaped(check: SodaCheck, text: str) -> str:
    """The text that a value in a Soda check stands for, with its variables filled in and `''` turned into `'`.

    Soda pastes a value between SQL's quotes without escaping it, so its users write `O''Brien` for `O'Brien`.
    """
    return check.filled(text).replace("''", "'")


def _regex(pattern: str, dialect: str | None) -> str:
    if dialect in SPARK_DIALECTS:
        return pattern
    # On Snowflake, Soda uses REGEXP_LIKE, which must match the whole value, so the regex gets anchors.
    return java_regex(f"^(?:{pattern})$" if dialect == "snowflake" else pattern)
