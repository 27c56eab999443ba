"""Spark SQL's casts and operators, written so that Sail gives what Spark gives in ANSI mode.

Left to itself, Sail chooses other types for mixed operands, lets integers wrap around on overflow, and truncates
decimal quotients. So every operand is cast to the type that Spark would choose. Where that is not enough to get Spark's
answer, the SQL is refused.
"""

from dataclasses import dataclass
from decimal import Decimal
from functools import reduce

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import (
    BIGINT,
    DOUBLE,
    INT,
    LOCAL_TIMESTAMP,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    SINGLE_VALUES,
    STRING,
    TIMESTAMP,
    ColumnType,
    Kind,
    Value,
)
from airflow_dq_provider.checks.sql.comparisons import with_one_nan
from airflow_dq_provider.checks.sql.dialect import not_on_sail
from airflow_dq_provider.checks.sql.row_errors import Refusal
from airflow_dq_provider.checks.sql.tree import Operand, all_of, any_of, listed, literal, sql

BOOLEAN = ColumnType("boolean", Kind.BOOLEAN)
DATE = ColumnType("date", Kind.DATE)
VOID = ColumnType("void", Kind.TEXT)
ALWAYS_WHOLE = 2.0**53  # Every double of this size or more is a whole number.

# When a decimal result needs over 38 digits, Spark drops decimal places, but does not go below this many. It also gives
# a quotient of decimals at least this many places.
_LEAST_SCALE = 6
# When Sail divides decimals, the result has this many more decimal places than the dividend. Further digits are cut
# off, not rounded.
_PLACES_OF_A_QUOTIENT = 4
_LONGEST_SQL = 2_000_000
_SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86_400, "WEEK": 604_800}
_MONTHS = {"MONTH": 1, "YEAR": 12}


@dataclass(frozen=True, kw_only=True)
class Constant(Value):
    given: int | str | Decimal | None


@dataclass(frozen=True, kw_only=True)
class TimeSpan(Value):
    amount: int
    unit: str


class MayFail(Value):
    """A SQL value that can raise an error on some rows, such as `a / b`.

    The translation of AND and OR looks for this class, so that `b != 0 AND a / b > 1` does not divide where `b` is 0.
    """


def typed(of_type: ColumnType, template: str, *operands: Operand, may_fail: bool = False) -> Value:
    value = (MayFail if may_fail else Value)(template, tuple(map(literal, operands)), type=of_type, label="a value")
    if len(value.text) > _LONGEST_SQL:
        raise not_on_sail("SQL that is nested so deeply", "split it")
    return value


def constant(given: int | str | Decimal | None, of_type: ColumnType | None = None) -> Constant:
    if isinstance(given, int) and not of_type and not -(2**63) <= given < 2**63:
        given = Decimal(given)
    if isinstance(given, Decimal):
        whole, _, places = f"{given.copy_abs():f}".partition(".")
        of_type = of_type or ColumnType.decimal(max(len(whole.lstrip("0")) + len(places), 1), len(places))
        text = f"CAST('{given:f}' AS {of_type.name})"
    elif isinstance(given, int):
        of_type = of_type or (INT if -(2**31) <= given < 2**31 else BIGINT)
        text = f"CAST('{given}' AS {of_type.name})"
    else:
        of_type, text = VOID if given is None else STRING, literal(given).text
    return Constant(text, type=of_type, label="a value", given=given)


def interval(amount: int, unit: str) -> TimeSpan:
    if (unit := unit.upper().removesuffix("S")) not in _SECONDS | _MONTHS:
        raise not_on_sail("this kind of interval")
    return TimeSpan("NULL", type=ColumnType("interval", Kind.OTHER), label="an interval", amount=amount, unit=unit)


def cast(value: Value, target: ColumnType, function: str = "CAST") -> Value:
    source, kinds = value.type, {value.kind, target.kind}
    if source == target:
        return value
    if source == VOID and target.kind in SINGLE_VALUES:
        return typed(target, f"CAST(NULL AS {target.name})")
    # A float is not cast to text, because Spark prints 1.0E7 where Sail prints 10000000.0.
    is_printed_alike = value.kind is not Kind.FLOAT
    if target == STRING and value.kind in SINGLE_VALUES and is_printed_alike:
        return typed(STRING, "{}", dialect.as_string(value, source.name))
    families = (NUMBERS, MOMENTS, (Kind.INTEGER, Kind.BOOLEAN))
    is_matched = (source == STRING and target.kind in SINGLE_VALUES) or any(kinds <= set(each) for each in families)
    if value.kind is Kind.FLOAT and target.kind is Kind.DECIMAL:
        # Spark casts a float to a decimal through the digits that Java prints, so go through text too. Large numbers
        # are refused, because their printed digits depend on the version of Java.
        printed = sql("CAST(CAST({} AS DOUBLE) AS STRING)", value)
        is_large = sql("abs({0}) >= {1} AND abs({0}) < 1e38", value, ALWAYS_WHOLE)
        value = typed(STRING, "{}", dialect.refusing(is_large, Refusal.DQ_SAIL_NUMBER, printed))
    if not is_matched:
        raise not_on_sail(f"a cast from {source.name} to {target.name}")
    may_fail = function == "CAST" and not isinstance(value, Constant)
    return typed(target, "{}", dialect.converted(value, value.type.name, target.name, function), may_fail=may_fail)


def unified(*values: Value) -> list[Value]:
    """The values, cast to the one type in which Spark would compare them or choose among them."""
    common = reduce(_wider, sorted((value.type for value in values), key=lambda each: each.kind is Kind.TEXT))
    return [cast(value, common) for value in values]


def _wider(a: ColumnType, b: ColumnType) -> ColumnType:
    kinds = {a.kind, b.kind}
    if a == b or VOID in (a, b):
        return b if a == VOID else a
    if b == STRING and a.kind in SINGLE_VALUES:
        return BIGINT if a.kind is Kind.INTEGER else DOUBLE if a.kind in NUMBERS else a
    if kinds <= set(MOMENTS):
        return TIMESTAMP if Kind.TIMESTAMP in kinds else LOCAL_TIMESTAMP
    if kinds == {Kind.INTEGER}:
        return max(a, b, key=lambda each: each.bits)
    if kinds <= set(NUMBERS):
        scale = max(a.scale, b.scale)
        digits = max(each.precision - each.scale for each in map(as_decimal, (a, b))) + scale
        if Kind.FLOAT in kinds or digits <= MOST_DIGITS:
            return DOUBLE if Kind.FLOAT in kinds else ColumnType.decimal(digits, scale)
    raise not_on_sail(f"{a.name} together with {b.name}", "cast one to the other's type")


def as_decimal(number: ColumnType) -> ColumnType:
    return ColumnType.decimal(20 if number == BIGINT else number.precision, number.scale)


def _beside_decimals(*values: Value) -> list[Value]:
    """If any operand is a decimal, turn each integer constant into the narrowest decimal, as Spark does.

    For example, 100 becomes a decimal(3,0). This affects the precision of the result.
    """
    has_decimal = any(value.kind is Kind.DECIMAL for value in values)
    return [
        constant(Decimal(each.given))
        if has_decimal and isinstance(each, Constant) and type(each.given) is int
        else each
        for each in values
    ]


def normalised(value: Value) -> Value:
    """The value, rewritten so that Sail compares, sorts and groups it as Spark does.

    Only a float needs a change: its -NaN and -0.0 become NaN and 0.0. RuleError is raised for a type that Sail cannot
    be made to compare as Spark does, such as an array or CHAR(n).
    """
    if value.kind not in (*SINGLE_VALUES, Kind.BINARY) or value.type.padded_to:
        raise not_on_sail(f"comparing values of the type {value.type.name}")
    return with_one_nan(value)


def comparison(a: Value, operator: str, b: Value) -> Value:
    return typed(BOOLEAN, f"({{}} {operator} {{}})", *map(normalised, unified(*_beside_decimals(a, b))))


def is_in(value: Value, members: list[Value]) -> Value:
    if value.type == STRING and any(each.type not in (STRING, VOID) for each in members):
        raise not_on_sail("text in a list of other values", "put the values in quotes")
    tested, *others = map(normalised, unified(value, *members))
    # Sail's IN can give a wrong answer if the list holds an expression and not only constants. So `x IN (a, b)` is then
    # written as `x = a OR x = b`.
    if not all(isinstance(each, Constant) for each in members):
        return typed(BOOLEAN, "{}", any_of(*(sql("({} = {})", tested, each) for each in others)))
    return typed(BOOLEAN, "({} IN ({}))", tested, listed(others))


def truth(value: Value) -> Value:
    if value.type not in (BOOLEAN, VOID):
        raise not_on_sail(f"{value.type.name} in place of true or false", "write a comparison")
    return cast(value, BOOLEAN)


def junction(word: str, operands: list[Value]) -> Value:
    """Join the operands with `word`, which is AND or OR.

    Spark stops at the first operand that decides the result, but Sail may evaluate all of them. So if a later operand
    can raise an error, it is put in a CASE that reaches it only where the earlier ones do not decide.
    """
    tests = [*map(truth, operands)]
    join = all_of if word == "AND" else any_of
    fallible = [place for place, test in enumerate(tests) if place and any(isinstance(x, MayFail) for x in test.walk())]
    if not fallible:
        return typed(BOOLEAN, "{}", join(*tests))
    deciding = typed(BOOLEAN, str(word == "OR"))
    earlier = [comparison(test, "<=>", deciding) for test in tests[: fallible[-1]]]
    guarded = case(earlier, [*[deciding] * len(earlier), typed(BOOLEAN, "{}", join(*tests))])
    # `guarded` gives the whole answer, but Sail cannot use a CASE to skip files. So the leading operands that cannot
    # raise an error are repeated outside it: `a AND b` becomes `a AND CASE ... END`.
    return typed(BOOLEAN, "{}", join(*tests[: fallible[0]], guarded))


def case(tests: list[Value], results: list[Value]) -> Value:
    """The SQL for `CASE WHEN test THEN result ... END`. `results` has a value for each test, and then one for ELSE."""
    *chosen, otherwise = values = unified(*results)
    # A CASE that gives booleans is written to give integers, and its result is cast back. Sail rewrites a boolean CASE
    # into ANDs and ORs, and could then evaluate a branch, and raise its error, on rows that do not take that branch.
    if otherwise.type == BOOLEAN:
        numbers = [typed(INT, "CAST({} AS INT)", each) for each in values]
        return typed(BOOLEAN, "CAST({} AS BOOLEAN)", case(tests, numbers))
    branches = (part for test, value in zip(tests, chosen, strict=True) for part in (truth(test), value))
    return typed(otherwise.type, f"CASE {'WHEN {} THEN {} ' * len(tests)}ELSE {{}} END", *branches, otherwise)


def arithmetic(a: Value, operator: str, b: Value) -> Value:
    if isinstance(b, TimeSpan) and operator in "+-" and a.kind in MOMENTS:
        return _moved(a, b.amount if operator == "+" else -b.amount, b.unit)
    if a.kind is Kind.DATE and b.kind is Kind.INTEGER and b.type != BIGINT and operator in "+-":
        return typed(DATE, f"date_{'add' if operator == '+' else 'sub'}({{}}, {{}})", a, cast(b, INT))
    if a.kind is Kind.TEXT or b.kind is Kind.TEXT:
        a, b = unified(a, b)
    if not {a.kind, b.kind} <= set(NUMBERS) or (operator == "DIV" and {a.kind, b.kind} != {Kind.INTEGER}):
        raise not_on_sail(f"{a.type.name} {operator} {b.type.name}")
    if Kind.DECIMAL in (a.kind, b.kind) and Kind.FLOAT not in (a.kind, b.kind):
        return _of_decimals(*_beside_decimals(a, b), operator=operator)
    result = DOUBLE if operator == "/" else BIGINT if operator == "DIV" else _wider(a.type, b.type)
    if result.kind is Kind.INTEGER and operator in "+-*":
        roomy = ColumnType.decimal(19, 0) if result == BIGINT else BIGINT
        return _operation(typed(roomy, f"CAST({{}} AS {roomy.name})", a), operator, cast(b, roomy), result)
    return _operation(cast(a, result), operator, cast(b, result), result)


def _of_decimals(a: Value, b: Value, *, operator: str) -> Value:
    a, b = cast(a, as_decimal(a.type)), cast(b, as_decimal(b.type))
    (whole, places), (other_whole, other_places) = ((x.type.precision - x.type.scale, x.type.scale) for x in (a, b))
    digits, scale = {
        "*": (whole + other_whole + 1, places + other_places),
        "/": (whole + other_places, max(_LEAST_SCALE, places + b.type.precision + 1)),
        "%": (min(whole, other_whole), max(places, other_places)),
    }.get(operator, (max(whole, other_whole) + 1, max(places, other_places)))
    if digits + scale > MOST_DIGITS:
        scale = max(MOST_DIGITS - digits, min(scale, _LEAST_SCALE))
    result = ColumnType.decimal(min(digits + scale, MOST_DIGITS), scale)
    return quotient(a, b, result) if operator == "/" else _operation(a, operator, b, result)


def quotient(a: Value, b: Value, result: ColumnType) -> Value:
    """The SQL for `a / b` on decimals, with the type `result`.

    Sail cuts a quotient's digits off where Spark rounds them. So the quotient is computed to at least one more decimal
    place than `result` has, and the cast to `result` rounds it.
    """
    places = max(a.type.scale, result.scale + 1 - _PLACES_OF_A_QUOTIENT)
    return _operation(cast(a, ColumnType.decimal(MOST_DIGITS, places)), "/", b, result)


def _operation(a: Value, operator: str, b: Value, result: ColumnType) -> Value:
    # Spark gives NULL for NULL divided by zero, but Sail raises an error. So the divisor is made NULL wherever the
    # dividend is NULL.
    divisor = sql("IF({} IS NOT NULL, {}, NULL)", a, b) if operator not in "+-*" and not isinstance(b, Constant) else b
    value = sql(f"CAST({{}} {operator} {{}} AS {result.name})", a, divisor)
    return typed(
        result, "{}", value if result.kind is Kind.FLOAT else dialect.kept_cast(value, result.name), may_fail=True
    )


def _moved(moment: Value, amount: int, unit: str) -> Value:
    if moment.kind is Kind.DATE and unit in ("HOUR", "MINUTE", "SECOND"):
        moment = cast(moment, TIMESTAMP)
    if unit in _MONTHS and moment.kind is Kind.TIMESTAMP and not dialect.is_in_utc():
        raise not_on_sail("adding months to a timestamp outside UTC", "add days")
    if unit in _MONTHS:
        return typed(moment.type, f"({{}} + INTERVAL {amount * _MONTHS[unit]} MONTH)", moment)
    seconds = amount * _SECONDS[unit]
    days = int(seconds / _SECONDS["DAY"])
    if moment.kind is Kind.DATE:
        return typed(DATE, "date_add({}, {})", moment, days)
    if moment.kind is Kind.LOCAL_TIMESTAMP or not days or dialect.is_in_utc():
        return _later(moment, seconds)
    # Spark adds whole days in local time. If the result is a local time that occurs twice, as when summer time ends,
    # Spark keeps the original offset from UTC.
    by_hours, on_the_clock = (_later(each, days * _SECONDS["DAY"]) for each in (moment, cast(moment, LOCAL_TIMESTAMP)))
    keeps_offset = comparison(cast(by_hours, LOCAL_TIMESTAMP), "=", on_the_clock)
    micros = "timestamp_micros(IF({}, unix_micros({}), unix_micros({})))"
    moved = typed(TIMESTAMP, micros, keeps_offset, by_hours, cast(on_the_clock, TIMESTAMP))
    return _later(moved, seconds - days * _SECONDS["DAY"])


def _later(time: Value, seconds: int) -> Value:
    if time.kind is Kind.TIMESTAMP:
        return typed(TIMESTAMP, "timestamp_micros(unix_micros({}) + {})", time, seconds * 10**6)
    return typed(time.type, f"({{}} + INTERVAL {seconds} SECOND)", time)
