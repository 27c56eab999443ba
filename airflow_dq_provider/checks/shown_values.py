"""How a measured value appears in a result: masked if it could reveal a table's cells, and rounded in messages.

Masking is needed because results go to the store, alerts and reports even when samples of rows are switched off.
"""

import math
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.sql.extreme_dates import FarMoment
from airflow_dq_provider.common import exact_json

WITHHELD = "***"


def shown(value: Any) -> Any:
    """The value if it is None or a single number, time or boolean, and otherwise the mask `***`.

    Text is masked because it could be a cell of the table, and an array or struct because it could hold many cells.
    """
    return value if isinstance(value, int | float | Decimal | date | FarMoment | time | timedelta | None) else WITHHELD


def shown_by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: shown(value) for name, value in values.items()}


def rounded(number: Any) -> Decimal:
    """The number rounded to six significant digits, but keeping every digit before the point."""
    return Decimal(f"{number:.0f}" if abs(number) >= 10**5 else f"{float(number):.6g}")


def shown_beside(observed: Any, limits: Iterable[object]) -> Any:
    """The observed value for a result's message, in which a float is rounded unless that would mislead.

    A float keeps all its digits if rounding would make it reach or cross one of the rule's `limits`. Otherwise
    4.9999999 could fail with the message "observed 5; must be >= 5".
    """
    if not isinstance(observed, float) or not math.isfinite(observed) or float(short := rounded(observed)) == observed:
        return exact_json.plain(observed)
    low, high = sorted((float(short), observed))
    is_close = any(low <= float(limit) <= high for limit in limits if isinstance(limit, Decimal | float))
    return observed if is_close else short
