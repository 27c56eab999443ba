"""Running an unsaved rule, which the web form's "Try it" button sends to the ad hoc DAG in the DAG run's conf."""

from airflow.providers.common.compat.sdk import conf
from airflow.sdk import Context

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.rules.unsaved_rule import CONF_KEY, with_unsaved_rule


def is_trial(context: Context) -> bool:
    # `getattr` is used because users' unit tests of their DAGs may pass a fake DAG run that has no `conf`.
    return CONF_KEY in (getattr(context["dag_run"], "conf", None) or {})


def trial_rules(context: Context, settings: TaskSettings) -> RuleBook | None:
    """The stored rules plus the unsaved rule in the DAG run's conf, which the button "Try it" sent.

    The result is None if the conf has no such rule.
    """
    if not is_trial(context):
        return None
    # A rule can read any table, so only someone who may edit rules should run an unsaved one. That permission is
    # checked on the ad hoc DAG, so every other DAG refuses a rule in its conf.
    if context["ti"].dag_id != (ad_hoc := conf.get("dq", "ad_hoc_dag_id", fallback="dq_ad_hoc")):
        raise UsageError(
            f"Only the DAG {ad_hoc} may try an unsaved rule. If the pages use this DAG instead, set "
            "[dq] ad_hoc_dag_id on the workers too."
        )
    try:
        row = dict(exact_json.loads((context["dag_run"].conf or {})[CONF_KEY]))
    except (TypeError, ValueError, RecursionError):
        raise UsageError(f"{CONF_KEY} should be a rule as JSON text. Press Try it in the rule's form.") from None
    return with_unsaved_rule(settings.store.read_rules(), Rule.from_row(row, "the form"))
