"""Data-quality checks on Spark, from Airflow.

Each public name is imported only when it is first used. That lets the package load on a Spark cluster, which has no
Airflow, and lets Airflow parse a DAG without importing pyspark.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_dq_provider.api import validate as validate
    from airflow_dq_provider.dag_factory import dags_from_yaml as dags_from_yaml
    from airflow_dq_provider.hooks.store import DQStoreHook as DQStoreHook
    from airflow_dq_provider.notifications.notifiers import DQAppriseNotifier as DQAppriseNotifier
    from airflow_dq_provider.notifications.notifiers import DQEmailNotifier as DQEmailNotifier
    from airflow_dq_provider.notifications.notifiers import DQMattermostNotifier as DQMattermostNotifier
    from airflow_dq_provider.notifications.notifiers import DQNotifier as DQNotifier
    from airflow_dq_provider.operators.assets import checked_table as checked_table
    from airflow_dq_provider.operators.cde import DQCdeOperator as DQCdeOperator
    from airflow_dq_provider.operators.clouds import DQDatabricksOperator as DQDatabricksOperator
    from airflow_dq_provider.operators.clouds import DQDataprocOperator as DQDataprocOperator
    from airflow_dq_provider.operators.clouds import DQEmrServerlessOperator as DQEmrServerlessOperator
    from airflow_dq_provider.operators.rule_level import DQRuleLevelOperator as DQRuleLevelOperator
    from airflow_dq_provider.operators.selection import selection_form as selection_form
    from airflow_dq_provider.operators.stream import DQStreamOperator as DQStreamOperator
    from airflow_dq_provider.operators.task_group import DQTaskGroup as DQTaskGroup
    from airflow_dq_provider.rule_files.loading import load_rules as load_rules
    from airflow_dq_provider.rules.rule import Rule as Rule
    from airflow_dq_provider.sensors.verdict import DQVerdictSensor as DQVerdictSensor

_MODULES = {
    "DQAppriseNotifier": "notifications.notifiers",
    "DQCdeOperator": "operators.cde",
    "DQDatabricksOperator": "operators.clouds",
    "DQDataprocOperator": "operators.clouds",
    "DQEmailNotifier": "notifications.notifiers",
    "DQEmrServerlessOperator": "operators.clouds",
    "DQMattermostNotifier": "notifications.notifiers",
    "DQNotifier": "notifications.notifiers",
    "DQRuleLevelOperator": "operators.rule_level",
    "DQStoreHook": "hooks.store",
    "DQStreamOperator": "operators.stream",
    "DQTaskGroup": "operators.task_group",
    "DQVerdictSensor": "sensors.verdict",
    "Rule": "rules.rule",
    "checked_table": "operators.assets",
    "dags_from_yaml": "dag_factory",
    "load_rules": "rule_files.loading",
    "selection_form": "operators.selection",
    "validate": "api",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
