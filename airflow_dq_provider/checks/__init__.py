"""The data-quality checks: what each one computes from a table, and how it decides whether the table passes.

The names exported here are for writing checks of your own.
"""

from airflow_dq_provider.checks.base import CheckConfig
from airflow_dq_provider.checks.custom import (
    BaseAggregateCheck,
    BaseAggregateCheckConfig,
    BaseRowCheck,
    BaseRowCheckConfig,
    Columns,
)
from airflow_dq_provider.checks.registry import CheckFactory, register_check_config

__all__ = [
    "BaseAggregateCheck",
    "BaseAggregateCheckConfig",
    "BaseRowCheck",
    "BaseRowCheckConfig",
    "CheckConfig",
    "CheckFactory",
    "Columns",
    "register_check_config",
]
