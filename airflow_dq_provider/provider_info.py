"""The provider's description for Airflow: its hooks, operators, connection types and configuration options.

Every `airflow` command loads this module, so it must stay free of heavy imports.
"""

from typing import Any

PAGES_PATH = "/dq"
PAGES_TITLE = "Data Quality"
# The key of the XCom in which a task saves the error that stopped it, for the Data Quality web pages to show.
ERROR_XCOM = "dq_error"

_PACKAGE = "airflow_dq_provider"
_INTEGRATION = "Data quality"


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-dq-provider",
        "name": _INTEGRATION,
        "description": "Run data-quality rules from a control table on Spark, by rule level.",
        "hooks": _modules("hooks.store", "hooks.cde"),
        "operators": _modules("operators.rule_level", "operators.cde", "operators.clouds", "operators.stream"),
        "sensors": _modules("sensors.verdict"),
        "triggers": _modules("triggers.verdict", "triggers.job"),
        "notifications": [
            f"{_PACKAGE}.notifications.notifiers.DQ{kind}Notifier" for kind in ("", "Email", "Mattermost", "Apprise")
        ],
        "extra-links": [f"{_PACKAGE}.operators.link.DQResultsLink", f"{_PACKAGE}.operators.job.DQJobLink"],
        "config": {
            "dq": {
                "description": f"The {PAGES_TITLE} pages.",
                "options": {
                    "conn_id": _option("The connection of the store that the pages show.", "dq_default"),
                    "config": _option("The settings file. By default $DQ_CONFIG, else dq.yaml in the DAGs folder.", ""),
                    "ad_hoc_dag_id": _option("The DAG of Run now. Who may edit it may edit rules.", "dq_ad_hoc"),
                    "stale_after": _option("A table is overdue when it was not checked for this long.", "2d"),
                },
            },
        },
        "connection-types": [
            {
                "connection-type": "dq",
                "hook-name": "Data quality store",
                "hook-class-name": f"{_PACKAGE}.hooks.store.DQStoreHook",
                "ui-field-behaviour": {
                    "hidden-fields": ["port", "schema"],
                    "relabeling": {"host": "Database URL, without the password"},
                    "placeholders": {"host": "postgresql://db.example.com:5432/dq?sslmode=require"},
                },
                "conn-fields": {
                    "auto_migrate": {
                        "label": "Create and migrate the tables automatically",
                        "schema": {"type": ["boolean", "null"], "default": True},
                    },
                },
            },
            {
                "connection-type": "dq_cde",
                "hook-name": "Data quality on Cloudera Data Engineering",
                "hook-class-name": f"{_PACKAGE}.hooks.cde.DQCdeHook",
                "ui-field-behaviour": {
                    "hidden-fields": ["port", "schema"],
                    "relabeling": {"host": "Jobs API URL", "login": "Workload user", "password": "Workload password"},
                    "placeholders": {"host": "https://VC.cde-ID.example.com/dex/api/v1"},
                },
                "conn-fields": {
                    "ca_cert_path": {"label": "CA certificate file", "schema": {"type": ["string", "null"]}},
                    "auth_url": {"label": "Token URL, if not the usual one", "schema": {"type": ["string", "null"]}},
                },
            },
        ],
    }


def _option(description: str, default: str) -> dict[str, Any]:
    return {"description": description, "version_added": "0.1.0", "type": "string", "example": None, "default": default}


def _modules(*names: str) -> list[dict[str, Any]]:
    return [{"integration-name": _INTEGRATION, "python-modules": [f"{_PACKAGE}.{name}" for name in names]}]
