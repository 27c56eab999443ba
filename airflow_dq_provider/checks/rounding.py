"""Shortening a measured number for a result's message. The result's `observed_value` keeps every digit."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from airflow_dq_provider.common import exact_json


def rounded(number: Any) -> Decimal:
    """The number rounded to six significant digits, but keeping every digit before the point."""
    return Decimal(f"{number:.0f}" if abs(number) >= 10**5 else f"{float(number):.6g}")


def shown_beside(observed: Any, limits: Iterable[object]) -> Any:
    """The observed value as a result's message shows it: a float is rounded, unless that would mislead.

    It is left unrounded if rounding would reach or cross one of the rule's `limits`. That avoids "observed 5; must be
    >= 5" for 4.9999999.
    """
    if not isinstance(observed, float) or not math.isfinite(observed) or float(short := rounded(observed)) == observed:
        return exact_json.plain(observed)
    low, high = sorted((float(short), observed))
    is_close = any(low <= float(limit) <= high for limit in limits if isinstance(limit, Decimal | float))
    return observed if is_close else short
