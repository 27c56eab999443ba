"""The functions of Spark SQL that users may call on Sail, each written so that it gives Spark's answer.

tests/data/sail_sql.yaml compares every one of them on both engines. Any other function is refused.
"""

import re
from collections.abc import Callable
from functools import partial

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import (
    BIGINT,
    DOUBLE,
    INT,
    LOCAL_TIMESTAMP,
    MOMENTS,
    MOST_DIGITS,
    NUMBERS,
    STRING,
    TIMESTAMP,
    ColumnType,
    Kind,
    Value,
)
from airflow_dq_provider.checks.sql.dialect import not_on_sail
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.regex_depth import shape_of
from airflow_dq_provider.checks.sql.row_errors import Refusal
from airflow_dq_provider.checks.sql.sail.operators import (
    ALWAYS_WHOLE,
    BOOLEAN,
    DATE,
    VOID,
    Constant,
    arithmetic,
    as_decimal,
    case,
    cast,
    comparison,
    constant,
    normalised,
    quotient,
    truth,
    typed,
    unified,
)
from airflow_dq_provider.checks.sql.tree import listed, sql

Function = Callable[..., Value]

_FIELDS = ("yyyy", "MM", "dd", "HH", "mm", "ss")
_FORMAT_PART = re.compile(rf"{'|'.join(_FIELDS)}|'T'|[-/.: ]")


class _UnmatchedError(Exception):
    """Raised while translating a SQL function call, if Sail's answer for its arguments might differ from Spark's."""


def _fixed(value: Value, kind: type) -> str:
    """The text of a SQL function's argument that must be a constant of the Python type `kind`, and not a column."""
    if not isinstance(value, Constant) or type(value.given) is not kind:
        raise _UnmatchedError
    return str(value.given)


def _count(value: Value, least: int = 0) -> int:
    """The value of a SQL function's argument that must be an integer constant of at least `least`.

    It is used for lengths and positions. Any other argument is refused, because Sail treats negative numbers and NULL
    differently from Spark there.
    """
    if (count := int(_fixed(value, int))) < least:
        raise _UnmatchedError
    return count


def _require(value: Value, *kinds: Kind) -> Value:
    if value.kind not in kinds:
        raise _UnmatchedError
    return value


def text(value: Value) -> Value:
    return cast(value, STRING)


def _date(value: Value) -> Value:
    return cast(_require(value, *MOMENTS, Kind.TEXT), DATE)


def _clock(value: Value) -> Value:
    """The value as a local time (TIMESTAMP_NTZ) in the run's time zone."""
    is_local = _require(value, *MOMENTS, Kind.TEXT).kind is Kind.LOCAL_TIMESTAMP
    return value if is_local else cast(cast(value, TIMESTAMP), LOCAL_TIMESTAMP)


def _double(value: Value) -> Value:
    return cast(_require(value, *NUMBERS, Kind.TEXT), DOUBLE)


def _int(value: Value) -> Value:
    return cast(_require(value, Kind.INTEGER), INT)


def _plain(result: ColumnType, template: str, *readers: Callable[[Value], Value | int]) -> Function:
    """Build the translator to Sail for a SQL function that needs only its arguments converted.

    `template` is the SQL of the call, and `result` its type. `readers` holds one function for each argument, which
    casts the argument to the type that is needed, or refuses it.
    """

    def call(*values: Value) -> Value:
        if len(values) != len(readers):
            raise _UnmatchedError
        operands = (read(value) for read, value in zip(readers, values, strict=True))
        return typed(result, f"CAST({template} AS {result.name})", *operands)

    return call


def _choice(name: str, first: Value, *others: Value) -> Value:
    values = unified(first, *others)
    return typed(values[0].type, f"{name}({{}})", listed(values if name == "coalesce" else map(normalised, values)))


def _substring(value: Value, start: Value, length: Value | None = None) -> Value:
    if length is None:
        place = int(_fixed(start, int))
        return typed(STRING, "right({}, {})" if place < 0 else "substring({}, {})", text(value), abs(place) or 1)
    return typed(STRING, "substring({}, {}, {})", text(value), _count(start) or 1, _count(length))


def _like(value: Value, pattern: Value) -> Value:
    if re.search(r"\\(?![%_\\])", re.sub(r"\\\\", "", given := _fixed(pattern, str))):
        raise _UnmatchedError  # In a LIKE pattern, Spark allows a backslash only before `%`, `_` or another backslash.
    return typed(BOOLEAN, "({} LIKE {})", text(value), given)


def _regexp_extract(value: Value, pattern: Value, group: Value | None = None) -> Value:
    java, number = _fixed(pattern, str), 1 if group is None else _count(group)
    # Spark and Sail differ on which text a repeated group captures, and on whether a match that ends in `$` includes a
    # final line break. Patterns for which that matters are refused.
    if re.search(r"\)[*+{]|\\[bZ]", java) or "$" in (java[:-1] if number else java):
        raise _UnmatchedError
    return typed(STRING, "regexp_extract({}, {}, {})", text(value), dialect.regex(java), number)


def _by_matches(result: ColumnType, template: str, value: Value, pattern: Value, *more: Value) -> Value:
    """Translate `regexp_replace` or `split`, which use every match of a pattern.

    Cases on which Spark and Sail differ are refused, such as a pattern that can match empty text, or `$` in the
    replacement.
    """
    java, texts = _fixed(pattern, str), [_fixed(each, str) for each in more]
    if not shape_of(java).shortest or re.search(r"\$|\\[bZ]", java) or re.search(r"[$\\]", "".join(texts)):
        raise _UnmatchedError
    return typed(result, template, text(value), dialect.regex(java), *texts)


def _round(value: Value, places: Value | None = None) -> Value:
    count = 0 if places is None else _count(places)
    if _require(value, *NUMBERS).kind is Kind.INTEGER:
        return value
    # Spark rounds the decimal digits that a float prints as: 38.605 gives 38.61, although its binary value is slightly
    # below 38.605. To get the same on Sail, the float is rounded by casting it to a decimal.
    if value.kind is Kind.FLOAT:
        rounded = cast(cast(value, ColumnType.decimal(MOST_DIGITS, count)), value.type)
        return typed(value.type, "IF(abs({0}) < {1}, {2}, {0})", value, ALWAYS_WHOLE, rounded)
    scale = min(count, value.type.scale)
    return cast(value, ColumnType.decimal(min(value.type.precision - value.type.scale + 1 + scale, MOST_DIGITS), scale))


def _to_whole(name: str, value: Value) -> Value:
    if _require(value, *NUMBERS).kind is Kind.DECIMAL:
        digits = min(value.type.precision - value.type.scale + bool(value.type.scale), MOST_DIGITS)
        return typed(ColumnType.decimal(digits, 0), f"CAST({name}({{}}) AS DECIMAL({digits}, 0))", value)
    if value.kind is Kind.INTEGER:
        return cast(value, BIGINT)
    too_large = sql("abs({0}) > 9e18 AND NOT isnan({0})", value)
    return typed(BIGINT, "{}", dialect.refusing(too_large, Refusal.DQ_SAIL_NUMBER, sql(f"{name}({{}})", value)))


def _parse(target: ColumnType, function: str, value: Value, pattern: Value | None = None) -> Value:
    """Translate `to_date`, `to_timestamp` or `try_to_timestamp`.

    With a format such as dd/MM/yyyy, the text's fields are rearranged into an ISO timestamp, which is then cast.
    """
    if pattern is None:
        return cast(_require(value, *MOMENTS, Kind.TEXT), target, function)
    parts = _format_parts(pattern)
    if {*_FIELDS[:3]} - {*parts} or any(parts.count(field) > 1 for field in _FIELDS):
        raise _UnmatchedError
    shape = "".join(rf"\d{{{len(part)}}}" if part in _FIELDS else re.escape(part.strip("'")) for part in parts)
    picture, written = "".join(parts).replace("'", ""), text(_require(value, Kind.TEXT))
    fields = (
        sql("substring({}, {}, {})", written, picture.index(field) + 1, len(field)) if field in parts else "00"
        for field in _FIELDS
    )
    iso = sql("concat({}, '-', {}, '-', {}, ' ', {}, ':', {}, ':', {})", *fields)
    fitting = typed(STRING, "IF(NOT {}, 'unfit', {})", matches(written, rf"^{shape}\z"), iso)
    return cast(cast(fitting, TIMESTAMP, function), target)


def _format_parts(pattern: Value) -> list[str]:
    parts = _FORMAT_PART.findall(given := _fixed(pattern, str))
    if "".join(parts) != given or re.search(r"y{5}|([MdHms])\1\1", given):
        raise _UnmatchedError
    return parts


def _date_format(value: Value, pattern: Value) -> Value:
    return typed(STRING, "date_format({}, {})", _clock(cast(value, TIMESTAMP)), "".join(_format_parts(pattern)))


def _first_day(value: Value, unit: Value, units: str) -> Value:
    if (name := _fixed(unit, str).upper()) not in units.split():
        raise _UnmatchedError
    days_since = {"Y": "dayofyear({0}) - 1", "M": "day({0}) - 1", "W": "(dayofweek({0}) + 5) % 7", "D": "0"}[name[0]]
    return typed(DATE, f"date_sub({{0}}, CAST({days_since} AS INT))", _date(value))


def element(container: Value, key: Value, first: int = 0) -> Value:
    """The SQL for `array[key]` or `map[key]`. `first` is the index of an array's first element, 0 or 1."""
    if (part := _require(container, Kind.ARRAY, Kind.MAP).type.element) and container.kind is Kind.ARRAY:
        return typed(part, "{}[{}]", container, _count(key, first) - first, may_fail=True)
    if not part or part.fields[0][1] != key.type or key.kind is Kind.FLOAT:
        raise _UnmatchedError
    return typed(part.fields[1][1], "element_at({}, {})", container, key)


def _array(first: Value, *others: Value) -> Value:
    values = unified(first, *others)
    return typed(
        ColumnType(f"array<{values[0].type.name}>", Kind.ARRAY, element=values[0].type), "array({})", listed(values)
    )


def _array_contains(array: Value, wanted: Value) -> Value:
    each = Value("dq_member", type=_require(array, Kind.ARRAY).type.element or VOID, label="an element")
    if (each.kind is Kind.TEXT) != (wanted.kind is Kind.TEXT):
        raise _UnmatchedError
    found = "IF({3} IS NOT NULL, exists({0}, {1} -> {2}), NULL)"
    return typed(BOOLEAN, found, array, each, comparison(each, "=", wanted), wanted)


_POSITION = partial(_count, least=1)
_FUNCTIONS: dict[str, Function] = {
    "coalesce nvl ifnull": partial(_choice, "coalesce"),
    "greatest": partial(_choice, "greatest"),
    "least": partial(_choice, "least"),
    "if": lambda test, a, b: case([test], [a, b]),
    "nullif": lambda a, b: case([comparison(a, "=", b)], [constant(None), a]),
    "isnull": lambda value: typed(BOOLEAN, "({} IS NULL)", value.or_null),
    "isnotnull": lambda value: typed(BOOLEAN, "({} IS NOT NULL)", value.or_null),
    "isnan": _plain(BOOLEAN, "isnan({}) <=> true", _double),
    "abs": lambda value: typed(value.type, "abs({})", _require(value, *NUMBERS)),
    "negative": lambda value: typed(value.type, "(-{})", _require(value, *NUMBERS)),
    "mod": lambda a, b: arithmetic(a, "%", b),
    "round": _round,
    "floor": partial(_to_whole, "floor"),
    "ceil ceiling": partial(_to_whole, "ceil"),
    "sqrt": _plain(DOUBLE, "sqrt(IF({0} < 0, CAST('NaN' AS DOUBLE), {0}))", _double),
    "length len char_length character_length": _plain(INT, "length({})", text),
    "octet_length": _plain(INT, "octet_length({})", text),
    "upper ucase": _plain(STRING, "upper({})", text),
    "lower lcase": _plain(STRING, "lower({})", text),
    **{name: _plain(STRING, f"{name}({{}})", text) for name in ("trim", "ltrim", "rtrim", "reverse", "md5")},
    **{name: _plain(BOOLEAN, f"{name}({{}}, {{}})", text, text) for name in ("contains", "startswith", "endswith")},
    **{name: _plain(STRING, f"{name}({{}}, {{}})", text, _count) for name in ("left", "right")},
    **{name: _plain(STRING, f"{name}({{}}, {{}}, {{}})", text, _count, text) for name in ("lpad", "rpad")},
    "instr": _plain(INT, "instr({}, {})", text, text),
    "locate position": _plain(INT, "instr({1}, {0})", text, text),
    "replace": _plain(STRING, "replace({}, {}, {})", text, text, text),
    "split_part": _plain(STRING, "split_part({}, {}, {})", text, text, _POSITION),
    "substring substr": _substring,
    "concat": lambda first, *others: typed(STRING, "concat({})", listed(map(text, (first, *others)))),
    "concat_ws": lambda glue, first, *more: typed(STRING, "concat_ws({})", listed(map(text, (glue, first, *more)))),
    "like": _like,
    "ilike": lambda value, pattern: _like(call("lower", [value]), constant(_fixed(pattern, str).lower())),
    "rlike regexp regexp_like": lambda value, pattern: typed(BOOLEAN, "{}", matches(text(value), _fixed(pattern, str))),
    "regexp_extract": _regexp_extract,
    "regexp_replace": lambda a, pattern, new: _by_matches(STRING, "regexp_replace({}, {}, {})", a, pattern, new),
    "split": lambda value, pattern: _by_matches(
        ColumnType("array<string>", Kind.ARRAY, element=STRING), "split({}, {})", value, pattern
    ),
    **{name: _plain(INT, f"{name}({{}})", _date) for name in ("year", "quarter", "month", "dayofweek", "dayofyear")},
    **{name: _plain(INT, f"{name}({{}})", _clock) for name in ("hour", "minute", "second")},
    "day dayofmonth": _plain(INT, "day({})", _date),
    "weekday": _plain(INT, "(dayofweek({}) + 5) % 7", _date),
    "last_day": _plain(DATE, "last_day({})", _date),
    **{name: _plain(DATE, f"{name}({{}}, {{}})", _date, _int) for name in ("date_add", "date_sub", "add_months")},
    "datediff date_diff": _plain(INT, "datediff({}, {})", _date, _date),
    "trunc": lambda value, unit: _first_day(value, unit, "YEAR YYYY MONTH MM WEEK"),
    "date_trunc": lambda unit, value: cast(_first_day(value, unit, "YEAR MONTH WEEK DAY"), TIMESTAMP),
    "unix_timestamp": _plain(BIGINT, "unix_timestamp({})", lambda value: cast(_require(value, *MOMENTS), TIMESTAMP)),
    "timestamp_micros": _plain(TIMESTAMP, "timestamp_micros({})", lambda value: _require(value, Kind.INTEGER)),
    "unix_seconds": _plain(BIGINT, "unix_seconds({})", lambda value: _require(value, Kind.TIMESTAMP)),
    "to_date": partial(_parse, DATE, "CAST"),
    "to_timestamp": lambda value, *pattern: _parse(TIMESTAMP, "CAST", _require(value, Kind.TEXT), *pattern),
    "try_to_timestamp": lambda value, *pattern: _parse(TIMESTAMP, "try_cast", _require(value, Kind.TEXT), *pattern),
    "date_format": _date_format,
    "size cardinality": _plain(
        INT, "IF({0} IS NOT NULL, size({0}), NULL)", lambda a: _require(a, Kind.ARRAY, Kind.MAP)
    ),
    "element_at": lambda container, key: element(container, key, 1),
    "[]": lambda container, key: element(container, key),
    "array": _array,
    "array_contains": _array_contains,
}


def _sum(over: Function, value: Value) -> Value:
    if _require(value, *NUMBERS).kind is Kind.FLOAT:
        return over(DOUBLE, "sum", _double(value))
    # Integers are summed as decimals, because Sail's integer sum wraps around on overflow. The cast back to bigint then
    # fails on overflow, as Spark's sum does.
    total = ColumnType.decimal(min(as_decimal(value.type).precision + 10, MOST_DIGITS), value.type.scale)
    exact = over(total, "try_sum" if total.precision == MOST_DIGITS else "sum", cast(value, as_decimal(value.type)))
    if total.precision == MOST_DIGITS:
        overflowed = sql("{} IS NULL AND {} > 0", exact, over(BIGINT, "count", value))
        exact = typed(total, "{}", dialect.refusing(overflowed, Refusal.DQ_SAIL_NUMBER, exact))
    return cast(exact, BIGINT if value.kind is Kind.INTEGER else total)


def _average(over: Function, value: Value) -> Value:
    if value.kind is not Kind.DECIMAL:
        return over(DOUBLE, "avg", _double(value))
    result = ColumnType.decimal(*(min(digits + 4, MOST_DIGITS) for digits in (value.type.precision, value.type.scale)))
    return quotient(_sum(over, value), cast(over(BIGINT, "count", value), as_decimal(BIGINT)), result)


def _extreme(name: str, over: Function, value: Value) -> Value:
    found = dialect.extreme(name, normalised(value), value.type.name, partial(over, value.type))
    return typed(value.type, "{}", found)


def _of_doubles(name: str) -> Function:
    return lambda over, value: over(DOUBLE, name, normalised(_double(value)))


# The translators of SQL aggregates. Each is called with `over` and then the user's arguments.
# `over(result_type, name, *operands)` writes a call of Sail's aggregate `name`, adding any DISTINCT and OVER clause
# that the user wrote.
_AGGREGATES: dict[str, Function] = {
    "count": lambda over, value: over(BIGINT, "count", value),
    "count_if": lambda over, test: over(BIGINT, "count", case([test], [constant(1), constant(None)])),
    "sum": _sum,
    "avg mean": _average,
    "min": partial(_extreme, "min"),
    "max": partial(_extreme, "max"),
    "bool_and every": lambda over, test: over(BOOLEAN, "bool_and", truth(test)),
    "bool_or any some": lambda over, test: over(BOOLEAN, "bool_or", truth(test)),
    "stddev stddev_samp std": _of_doubles("stddev_samp"),
    "stddev_pop": _of_doubles("stddev_pop"),
    "variance var_samp": _of_doubles("var_samp"),
    "var_pop": _of_doubles("var_pop"),
    "percentile": lambda over, value, share: over(DOUBLE, "percentile", normalised(_double(value)), _double(share)),
}
_WINDOW_FUNCTIONS: dict[str, Function] = {
    **{name: partial(lambda name, over: over(INT, name), name) for name in ("row_number", "rank", "dense_rank")},
    **{name: partial(lambda name, over, a: over(a.type, name, a), name) for name in ("lag", "lead")},
}
FUNCTIONS, AGGREGATES, WINDOW_FUNCTIONS = (
    {name: function for names, function in table.items() for name in names.split()}
    for table in (_FUNCTIONS, _AGGREGATES, _WINDOW_FUNCTIONS)
)


def call(name: str, values: list[Value], over: Function | None = None) -> Value:
    """The SQL for Sail that calls the Spark function `name`. Raises RuleError if Sail could give another answer.

    For an aggregate or a window function, the caller passes `over`: a function that writes the call together with the
    DISTINCT and OVER clauses that the user wrote.
    """
    if not (function := (AGGREGATES | WINDOW_FUNCTIONS if over else FUNCTIONS).get(name)):
        raise not_on_sail(f"the function {name}")
    arguments = [over, *values] if over else values
    try:
        return function(*arguments)
    except (TypeError, _UnmatchedError):
        raise not_on_sail(f"{name}({', '.join(value.type.name for value in values)}) with these arguments") from None
