"""A range of values from another tool's rule, written as the kwargs of a built-in check or as SQL."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Range(NamedTuple):
    """An end that is None is open. A strict end is itself outside the range."""

    low: Any
    high: Any
    strict_low: bool = False
    strict_high: bool = False

    @property
    def kwargs(self) -> dict[str, Any]:
        """Those of the kwargs `min_value`, `max_value`, `strict_min` and `strict_max` that the range needs."""
        ends = {"min": (self.low, self.strict_low), "max": (self.high, self.strict_high)}
        values = {f"{side}_value": end for side, (end, _) in ends.items() if end is not None}
        return values | {f"strict_{side}": True for side, (end, strict) in ends.items() if strict and end is not None}

    def condition(self, value: object, as_sql: Callable[[Any], str] = str) -> str:
        """An SQL condition that is true if `value` is in the range. `as_sql` writes an end as SQL."""
        ends = [(">" if self.strict_low else ">=", self.low), ("<" if self.strict_high else "<=", self.high)]
        return " AND ".join(f"{value} {sign} {as_sql(end)}" for sign, end in ends if end is not None)
