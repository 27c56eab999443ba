"""A rule that `dqctl suggest` proposes, and helpers that loosen its limits so that new data may differ a little."""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Any, NamedTuple

from airflow_dq_provider.common import exact_json

# With fewer values than this, a column shows too little of its usual range, format or length. Such rules are then
# loosened, or not suggested.
ENOUGH_ROWS = 30
_MOST_TO_ROUND = 10**15  # A whole number from this size on is not written out as an integer.


class Idea(NamedTuple):
    """A rule to suggest, before it is given its table, column and level."""

    name: str  # The end of the rule's id, such as `not_null`.
    check: str  # The rule's `expectation_type`, without `expect_`.
    kwargs: dict[str, Any]
    evidence: str  # What the data showed. It becomes the comment above the rule.
    is_critical: bool = False
    is_offered: bool = False  # True for a rule that cannot pass yet, and so is written out as a comment.


def mostly(counts: Iterable[tuple[int, int]], room: float = 0.02) -> dict[str, Any]:
    """The kwarg `mostly` for a suggested rule, or an empty dict if no row fails the rule.

    `counts` has each partition's number of failing rows and of all rows. The limit lets the worst partition's share of
    failing rows triple or rise by `room`, whichever is more, but by at most 15 percentage points. Three standard errors
    are allowed on top, for chance.
    """
    allowed = [
        share + min(max(2 * share, room), 0.15) + 3 * math.sqrt(share * (1 - share) / rows)
        for bad, rows in counts
        if (share := bad and bad / rows)
    ]
    return {"mostly": math.floor((1 - max(allowed)) * 1000) / 1000} if allowed else {}


def between(low: float, high: float, digits: int = 2) -> dict[str, Any]:
    """The kwargs `min_value` and `max_value`, each rounded outwards to this many significant digits."""
    return {"min_value": _rounded(low, digits, ROUND_FLOOR), "max_value": _rounded(high, digits, ROUND_CEILING)}


def _rounded(number: float, digits: int, rounding: str) -> int | float | Decimal:
    rounded = Context(digits, rounding).create_decimal(str(number))
    return (
        int(rounded) if rounded == int(rounded) and abs(rounded) < _MOST_TO_ROUND else exact_json.number(str(rounded))
    )


def shown(number: float) -> str:
    """Format a number for the comment above a suggested rule, with three significant digits: "about 1,230"."""
    rounded = _rounded(number, 3, ROUND_HALF_EVEN)
    return f"{'about ' * (rounded != number)}{rounded:,}"
