"""The few forms of SQL that must be written differently for Sail, a Spark-compatible engine that needs no JVM.

A check calls these functions without knowing the engine. It gets SQL that gives Spark's answer on the engine in use.
The package `checks/sql/sail`, which rewrites users' own SQL, calls them too.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

from airflow_dq_provider.checks.sql.row_errors import USE_JAVA, Refusal
from airflow_dq_provider.checks.sql.rust_regex import rust_regex
from airflow_dq_provider.checks.sql.tree import Sql, literal, quoted, sql
from airflow_dq_provider.common.errors import RuleError

# The `_ODD_` patterns match unusual spellings, such as `1d` or a number beside a no-break space, that Spark and Sail
# cast differently.
_ODD_BLANK = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\x85\xa0\u1680\u2000-\u205f\u3000]"
_ODD_SPACE = rf"^\s*{_ODD_BLANK}|{_ODD_BLANK}\s*\z"
_ODD_FRACTION = r"(?i)^\s*[+-]?(?:[\d.]+(?:e[+-]?\d+)?[df]|0x[\da-f.]+p.*)\s*\z|^\s*[+-]nan"
_ODD_DECIMAL = r"[^\x00-\x7f\P{Nd}]|^\s*[+-]?\.\s*\z"
_WITH_EXPONENT = r"^\s*([+-]?)(\d*)\.?(\d*)[eE]([+-]?\d{1,9})\s*\z"
_BOOLEAN = r"(?i)^\s*(?:t|true|y|yes|1|f|false|n|no|0)\s*\z"
_DATE = r"^\s*([+-]?\d{4,}(?:-\d\d?(?:-\d\d?)?)?)\s*\z|^\s*([+-]?\d{4,}-\d\d?-\d\d?)[T ]"
_DIGITS_OF_A_DOUBLE = 15
# How many decimal digits each integer type holds, for telling whether a cast can overflow. A tinyint counts as 2.5,
# because it holds every number of two digits, but those of three digits only up to 127.
_WHOLE_DIGITS = {"tinyint": 2.5, "smallint": 4.5, "int": 9.5, "bigint": 18.5}
_MORE_THAN_A_DECIMAL_HOLDS = 41

# While a run is on the Sail engine, this is the run's time zone. It is None on Spark. A global is safe, because a
# process has only one run at a time, and all threads of that run must see the value.
_sail_zone: str | None = None


@contextmanager
def writing_for(sail_zone: str | None) -> Iterator[None]:
    """Within this block, the functions of this module write SQL for Sail in the time zone `sail_zone`.

    If `sail_zone` is None, they write SQL for Spark.
    """
    global _sail_zone
    before, _sail_zone = _sail_zone, sail_zone
    try:
        yield
    finally:
        _sail_zone = before


def on_sail() -> bool:
    return _sail_zone is not None


def is_in_utc() -> bool:
    return _sail_zone == "UTC"


def not_on_sail(what: str, remedy: str = "") -> RuleError:
    return RuleError(f"Sail cannot give Spark's answer for {what}; {remedy}{', or ' * bool(remedy)}{USE_JAVA}")


def regex(java: str) -> Sql:
    """A Java regular expression as a literal for the engine in use."""
    try:
        return literal(rust_regex(java) if on_sail() else java)
    except ValueError as error:
        raise not_on_sail(f"{error} in the regex {java!r}", "write it another way") from None


def above_the_scan(test: str) -> str:
    """The SQL filter `test`, wrapped in a `coalesce` so that the optimiser cannot push it down into the file reader.

    The wrapper keeps the same rows. It is needed because Sail's readers fail on some filters, such as one with a
    lambda.
    """
    return f"coalesce({test}, {'rand() > 2' if on_sail() else 'false'})"


def struct_field(names: Sequence[str]) -> str:
    """The SQL for a field of nested structs, such as `a.b.c`.

    On Sail it first tests each struct for null, because Sail makes up a value for a non-nullable field of a null
    struct.
    """
    *structs, field = accumulate(map(quoted, names), "{}.{}".format)
    if not (structs and on_sail()):
        return field
    return f"IF({' AND '.join(f'{struct} IS NOT NULL' for struct in structs)}, {field}, NULL)"


def window_frame() -> str:
    """The frame clause for a window function with ORDER BY.

    Sail needs one, because its default frame cannot sort by a struct. Spark gets none, because its `lag` refuses one.
    """
    return " ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW" if on_sail() else ""


def as_string(value: Sql, type_name: str) -> Sql:
    if on_sail() and type_name == "timestamp":
        value = _wall_clock(value)
    return sql("CAST({} AS STRING)", value)


def converted(value: Sql, source: str, target: str, function: str = "try_cast") -> Sql:
    """The SQL that casts `value` from the type named `source` to `target`, with Spark's result on Sail too.

    `function` is "try_cast" or "CAST".
    """
    template = f"{function}({{}} AS {target})"
    if not on_sail():
        return sql(template, value)
    if source == "string":
        return _parsed(value, target, template)
    if source == "timestamp" and target in ("date", "timestamp_ntz"):
        value = _wall_clock(value)
    elif source in ("date", "timestamp_ntz") and target == "timestamp":
        return _within_zone_rules(sql("CAST({} AS TIMESTAMP_NTZ)", value), sql(template, value))
    elif source.startswith("decimal") and target in ("float", "double"):
        is_exact = target == "double" and sum(_digits(source)) <= _DIGITS_OF_A_DOUBLE
        # Sail's own cast from decimal to floating point rounds twice, and can differ from Spark's. So the value is cast
        # to text first, unless it has few enough digits for a double to keep them all.
        value = value if is_exact else sql("CAST({} AS STRING)", value)
    elif any(new < old for new, old in zip(_digits(target), _digits(source), strict=False)):
        return kept_cast(sql(template, value), target)
    return sql(template, value)


def kept_cast(cast: Sql, type_name: str) -> Sql:
    """A cast between integer or decimal types, wrapped in a `greatest` that does not change its value.

    Without the wrapper, Sail's optimiser removes a cast whose result is compared with a constant.
    """
    return sql(f"greatest({{}}, CAST(NULL AS {type_name}))", cast)


def _digits(type_name: str) -> tuple[float, ...]:
    """How many digits an integer or decimal type has before and after the point. Empty for any other type."""
    if found := re.fullmatch(r"decimal\((\d+),(\d+)\)", type_name):
        return int(found[1]) - int(found[2]), int(found[2])
    return (_WHOLE_DIGITS[type_name], 0) if type_name in _WHOLE_DIGITS else ()


def _parsed(text: Sql, target: str, template: str) -> Sql:
    """The SQL that casts text to the type `target` on Sail. `template` is the CAST or try_cast to use.

    Text that Sail would parse differently from Spark is rewritten first, or else makes the rule end with an error.
    """

    def having(pattern: str) -> Sql:
        return sql("{} RLIKE {}", text, regex(pattern))

    parsed = sql(template, text)
    if target == "timestamp":
        return _within_zone_rules(sql("try_cast({} AS TIMESTAMP_NTZ)", text), parsed)
    if target == "timestamp_ntz":
        return parsed
    if target == "date":
        day = sql("concat(regexp_extract({0}, {1}, 1), regexp_extract({0}, {1}, 2))", text, regex(_DATE))
        return sql(template, day)
    if target == "boolean":
        parsed = sql(template, sql("IF(NOT ({}), 'neither', {})", having(_BOOLEAN), text))
    if target.startswith("decimal"):
        has_exponent = sql("{} AND {}", having(r"\d\.?[eE]"), having(_WITH_EXPONENT))
        parsed = sql(template, sql("IF({}, {}, {})", has_exponent, _without_exponent(text), text))
    odd = _ODD_DECIMAL if target.startswith("decimal") else _ODD_FRACTION if target in ("float", "double") else None
    return refusing(having(f"{_ODD_SPACE}|{odd}" if odd else _ODD_SPACE), Refusal.DQ_SAIL_NUMBER, parsed)


def _without_exponent(text: Sql) -> Sql:
    """Text such as 1.5e3 rewritten without its exponent, since Sail cannot cast that form to a decimal."""
    sign, whole, places, exponent = (
        sql("regexp_extract({}, {}, {})", text, regex(_WITH_EXPONENT), group) for group in (1, 2, 3, 4)
    )
    digits = sql("concat({0}, {1}, {2}, {0})", "0" * _MORE_THAN_A_DECIMAL_HOLDS, whole, places)
    point = sql("greatest(1, {} + length({}) + try_cast({} AS INT))", _MORE_THAN_A_DECIMAL_HOLDS, whole, exponent)
    return sql("concat({0}, left({1}, {2}), '.', substring({1}, {2} + 1, 39))", sign, digits, point)


def extreme(function: str, number: Sql, type_name: str, aggregate: Callable[[str, Sql], Sql] | None = None) -> Sql:
    """The SQL for the `min` or `max` of `number`, with NaN counted as above every number, as in Spark.

    Sail's own `min` and `max` may skip a NaN, or take it for the least value.
    """
    aggregate = aggregate or (lambda name, value: sql(f"{name}({{}})", value))
    if not on_sail():
        return aggregate(function, number)
    if type_name not in ("float", "double"):
        # `greatest(x, x)` is just x, but makes Sail read the rows. For the `min` or `max` of a bare column, Sail would
        # use Parquet's statistics, which give a wrong answer if some row groups have none.
        return aggregate(function, sql("greatest({0}, {0})", number))
    real = sql("IF(NOT isnan({0}), {0}, NULL)", number)

    def if_any(test: Sql, result: Sql) -> Sql:
        return sql("IF({} > 0, {}, NULL)", aggregate("count", sql("IF({}, 1, NULL)", test)), result)

    # If every value is -inf, Sail's `max` wrongly gives a finite number, and so does its `min` if every value is inf.
    # The SQL therefore tests for that case itself.
    nan, far = (sql(f"CAST({{}} AS {type_name})", each) for each in ("NaN", "-inf" if function == "max" else "inf"))
    of_reals = if_any(sql("{} != {}", real, far), aggregate(function, real)), if_any(sql("{} = {}", real, far), far)
    of_nans = if_any(sql("isnan({})", number), nan)
    return sql("coalesce({}, {}, {})", *((of_nans, *of_reals) if function == "max" else (*of_reals, of_nans)))


def _wall_clock(instant: Sql) -> Sql:
    """A timestamp as local time in the run's time zone. Sail's own casts and date functions would use UTC."""
    in_utc = sql("CAST({} AS TIMESTAMP_NTZ)", instant)
    if is_in_utc():
        return in_utc
    return _within_zone_rules(in_utc, sql("convert_timezone('UTC', {}, {})", _sail_zone, in_utc))


def _within_zone_rules(time: Sql, shifted: Sql) -> Sql:
    """The SQL `shifted`, which converts `time` to another zone, plus an error for times that Sail would get wrong.

    Sail applies no summer time after 2099, so February to November of later years are refused. December and January are
    allowed, which lets the common placeholder 9999-12-31 through.
    """
    if is_in_utc():
        return shifted
    return refusing(sql("year({0}) > 2099 AND month({0}) BETWEEN 2 AND 11", time), Refusal.DQ_SAIL_FAR_TIME, shifted)


def refusing(where: Sql, refusal: Refusal, value: Sql) -> Sql:
    """The SQL for `value`, changed so that it raises the error `refusal` on any row for which `where` is true."""
    return sql("CASE WHEN IF({}, {}, true) THEN {} END", where, refusal.test, value)
