"""SQL that works on the digits of numbers written as text, so that no number is rounded, however long it is."""

from airflow_dq_provider.checks.sql.columns import DOUBLE, Value
from airflow_dq_provider.checks.sql.dialect import regex
from airflow_dq_provider.checks.sql.tree import Operand, Sql, only, present, sql


def whole_digits(text: Value) -> Sql:
    """The SQL for how many digits a number in text has before the point, without leading zeros: 2 for 12.5.

    For a number below 1, the result is 0 or negative: 0 for 0.5, -1 for 0.05 or 5e-2, and -2 for 0.005.
    """
    exponent = sql("coalesce(try_cast(regexp_extract({}, {}, 1) AS DOUBLE), 0)", text, regex(r"[eE]([+-]?\d+)"))
    fraction = sql("regexp_extract({}, {}, 1)", text, regex(r"\.(\d*)"))
    return sql("({} + length({}) - length({}))", exponent, _without_leading_zeros(text), fraction)


def decimal_places(text: Value) -> Sql:
    return sql("(length({}) - {})", _significant(text), whole_digits(text))


def exact_key(number: Value) -> Sql:
    """The SQL for a struct (sign, size, digits) that sorts and compares exactly as a number of any length does.

    It is NULL for text that is not a number.
    """
    text = number.as_text()
    size, digits = whole_digits(text), _significant(text)
    # A negative number's digits must sort in reverse: -0.9 before -0.1, and -0.15 before -0.1. Replacing each digit d
    # by 9 - d gives the first order. Appending `:`, which sorts after every digit, gives the second.
    mirrored = sql("concat(translate({}, '0123456789', '9876543210'), ':')", digits)
    key = sql(
        "CASE WHEN {} = '' THEN {} WHEN {} RLIKE {} THEN {} ELSE {} END",
        digits,
        _key(0, 0.0, ""),
        text,
        regex(r"^\s*-"),
        _key(-1, sql("-{}", size), mirrored),
        _key(1, size, digits),
    )
    # A shortcut for the commonest values, positive whole numbers: their key is built without the regular expressions
    # that the general `key` above needs.
    plain = _key(1, sql("CAST(length({}) AS DOUBLE)", text), sql("trim(TRAILING '0' FROM {})", text))
    return sql("IF({} RLIKE {}, {}, {})", text, regex(r"^[1-9]\d*\z"), plain, only(key, present(number.cast(DOUBLE))))


def _key(sign: int, size: Operand, digits: Operand) -> Sql:
    return sql("named_struct('sign', {}, 'size', {}, 'digits', {})", sign, size, digits)


def _without_leading_zeros(text: Value) -> Sql:
    return sql("regexp_extract(replace({}, '.', ''), {}, 1)", text, regex(r"^[^1-9eE]*(\d*)"))


def _significant(text: Value) -> Sql:
    return sql("trim(TRAILING '0' FROM {})", _without_leading_zeros(text))
