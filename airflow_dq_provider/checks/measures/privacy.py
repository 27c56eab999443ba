"""Which measured values a result may show. Results go to the store, alerts and reports, whatever `samples` says."""

from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.sql.extreme_dates import FarMoment

WITHHELD = "***"


def shown(value: Any) -> Any:
    """One number, time or truth value. Text may be a cell, and an array or struct may be many."""
    return value if isinstance(value, int | float | Decimal | date | FarMoment | time | timedelta | None) else WITHHELD


def shown_by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: shown(value) for name, value in values.items()}
