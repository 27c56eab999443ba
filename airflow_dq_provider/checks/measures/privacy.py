"""Masking computed values that could reveal a table's cells, before they are put in a result.

This is needed because results go to the store, alerts and reports even when samples of rows are switched off.
"""

from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.sql.extreme_dates import FarMoment

WITHHELD = "***"


def shown(value: Any) -> Any:
    """The value if it is None or a single number, time or boolean, and otherwise the mask `***`.

    Text is masked because it could be a cell of the table, and an array or struct because it could hold many cells.
    """
    return value if isinstance(value, int | float | Decimal | date | FarMoment | time | timedelta | None) else WITHHELD


def shown_by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: shown(value) for name, value in values.items()}
