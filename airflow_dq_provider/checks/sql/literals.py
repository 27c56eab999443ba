"""Reading a rule's numbers and dates in a column's type, without rounding them to fit.

An integer, decimal, date or timestamp is handled as a count of its type's smallest unit, called a step: 1.25 in a
decimal(9,2) is 125 steps, and a date is its days since 1970. The same exact arithmetic then works for all four.
"""

import math
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from zoneinfo import ZoneInfo

from airflow_dq_provider.checks.sql.columns import FLOAT, ColumnType, Kind
from airflow_dq_provider.checks.sql.extreme_dates import EPOCH, MICROSECOND, FarMoment, Moment, iso_text

_FIRST_MICROSECOND, _LAST_MICROSECOND = (
    (end.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
    for end in (datetime.min, datetime.max)  # noqa: DTZ901
)
_DAY = 86_400_000_000
# Huge numbers in a rule are capped at this. It is larger than any finite Spark number, yet small enough for quick exact
# arithmetic.
_FAR = Decimal("1e400")


def read_number(given: object) -> Decimal | None:
    if isinstance(given, bool) or not isinstance(given, int | float | Decimal | str):
        return None
    try:
        number = Decimal(str(given).strip())
    except InvalidOperation:
        return None
    if not number.is_finite() or not number or abs(number.adjusted()) < _FAR.adjusted():
        return Decimal("NaN") if number.is_nan() else number
    return (_FAR if number.adjusted() > 0 else 1 / _FAR).copy_sign(number)


def read_moment(given: object) -> date | None:
    if not isinstance(given, str):
        return given if isinstance(given, date) else None
    text = given.strip()
    try:
        return date.fromisoformat(text) if len(text) <= len("2000-01-01") else datetime.fromisoformat(text)
    except ValueError:
        return None


def microseconds(moment: Moment, zone: ZoneInfo) -> int:
    """Microseconds since 1970 in UTC. A date stands for its midnight, and a time with no offset is in `zone`."""
    if isinstance(moment, FarMoment):
        return moment.microseconds
    exact = _with_time(moment)
    return ((exact if exact.tzinfo else exact.replace(tzinfo=zone)) - EPOCH) // MICROSECOND


def moment_at(count: int, zone: ZoneInfo) -> datetime | FarMoment:
    if not _FIRST_MICROSECOND <= count <= _LAST_MICROSECOND:
        return FarMoment(count, f"{iso_text(count)}+00:00")
    instant = EPOCH + count * MICROSECOND
    # A time on 0001-01-01 or 9999-12-31, which are common placeholders, is left in UTC. Converting it to another zone
    # could move it outside the years that Python can hold.
    return instant if instant.date() in (date.min, date.max) else instant.astimezone(zone)


def steps(given: Decimal | date, column_type: ColumnType, zone: ZoneInfo) -> Fraction:
    """A number or date as a count of the column type's smallest unit: 1.25 is 125 for a decimal(9,2).

    A date is counted in days since 1970, and a timestamp in microseconds. The count has a fractional part if the value
    lies between two values of the type.
    """
    if isinstance(given, Decimal):
        return Fraction(max(-_FAR, min(given, _FAR))) * Fraction(10) ** column_type.scale
    if column_type.kind is Kind.TIMESTAMP:
        return Fraction(microseconds(given, zone))
    exact = _with_time(given)
    on_the_wall = moment_at(microseconds(exact, zone), zone) if exact.tzinfo else exact
    count = microseconds(on_the_wall if isinstance(on_the_wall, FarMoment) else on_the_wall.replace(tzinfo=UTC), zone)
    return Fraction(count, _DAY if column_type.kind is Kind.DATE else 1)


def step_limits(column_type: ColumnType) -> tuple[int, int]:
    if column_type.kind is Kind.DECIMAL:
        return 1 - 10**column_type.precision, 10**column_type.precision - 1
    bits = column_type.bits if column_type.kind is Kind.INTEGER else 32 if column_type.kind is Kind.DATE else 64
    return -(2 ** (bits - 1)), 2 ** (bits - 1) - 1


def literal_of_steps(count: int, column_type: ColumnType) -> int | str:
    """Turn `count`, a value in its type's smallest unit, into the number or text that stands for it in SQL.

    For a decimal(9,2), 125 gives "1.25". The SQL from `literal_template` then casts that to the column's type.
    """
    if column_type.kind is Kind.DECIMAL:
        return f"{Decimal(f'{count}e{-column_type.scale}'):f}"
    if column_type.kind is Kind.LOCAL_TIMESTAMP:
        return iso_text(count)
    return count


def literal_template(column_type: ColumnType) -> str:
    """The SQL template that turns a number or text literal into a value of `column_type`.

    For a date it is `date_from_unix_date({})`. The literal to put into it comes from `literal_of_steps`.
    """
    match column_type.kind:
        case Kind.INTEGER | Kind.TEXT | Kind.BOOLEAN:
            return "{}"
        case Kind.DATE:
            return "date_from_unix_date({})"
        case Kind.TIMESTAMP:
            return "timestamp_micros({})"
    return f"CAST({{}} AS {column_type.name})"


def nearest_float(number: Decimal | Fraction | float, column_type: ColumnType) -> float | None:
    """The number rounded to the column's float or double type, or None if it would overflow or round to zero."""
    nearest = float(number)
    if column_type == FLOAT:
        try:
            nearest = struct.unpack("f", struct.pack("f", nearest))[0]
        except OverflowError:
            return None
    return None if nearest in (0, math.inf, -math.inf) and nearest != number else nearest


def _with_time(moment: date) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time())
