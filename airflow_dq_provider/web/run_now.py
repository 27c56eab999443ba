"""The page "Run now", which triggers a DAG run that checks the levels, tables, rules and date that a user chose."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial

from fastapi import APIRouter, Depends, Response

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rules.rule_sets import unset_variable
from airflow_dq_provider.rules.selection import NothingSelectedError, new_selection
from airflow_dq_provider.web import ad_hoc
from airflow_dq_provider.web.access import ad_hoc_dag_id
from airflow_dq_provider.web.kwarg_fields import filled_lines
from airflow_dq_provider.web.page_request import Posted, Visit, require_runner
from airflow_dq_provider.web.rule_states import KnownRules, RuleStates

router = APIRouter(dependencies=[Depends(require_runner)])

_FILTERS = ("levels", "tables", "rule_ids")


@router.get("/run-now")
def choosing(visit: Visit, tables: str = "", rule_ids: str = "") -> Response:
    """Show the form "Run now".

    If it is opened for a rule whose latest result is of one partition, the form is filled in with that result's
    reference date, so that the run checks the same partition again.
    """
    texts = {"tables": tables, "rule_ids": rule_ids}
    if not rule_ids:
        return _form_page(visit, _known_rules(visit), texts, ad_hoc.obstacle())
    states = visit.read(lambda connection: RuleStates(connection, visit.site.sources, visit.rights.audience, rule_ids))
    if (latest := states.latest.get(rule_ids)) and latest.partition_value:
        texts[ad_hoc.DATE] = _as_typed(latest.reference_date.astimezone(visit.site.zone))
    return _form_page(visit, states, texts, ad_hoc.obstacle(), partition=latest and latest.partition_value)


@router.post("/run-now")
def run_now(visit: Visit, posted: Posted) -> Response:
    known = _known_rules(visit)
    try:
        # An unknown form field is refused. If a misspelt filter were ignored, the real filter would stay empty, and
        # every rule would run.
        if unknown := posted.keys() - {*_FILTERS, ad_hoc.DATE, ad_hoc.TOKEN}:
            raise UsageError(f"The form has no field {min(unknown)!r}.")
        selection = new_selection(**{name: filled_lines(posted.get(name, "")) for name in _FILTERS})
        if not (visit.site.settings.rules_are_in_lake or any(map(unset_variable, known.rules.values()))):
            selection.choose(known.book, visit.site.sources, {})
        answers = selection.model_dump(mode="json", include=set(_FILTERS), exclude_defaults=True)
        dag_run_id = ad_hoc.start(visit, answers, posted)
    except (UsageError, NothingSelectedError) as error:
        return _form_page(visit, known, posted, str(error), 422)
    return visit.go_to("dag-run", dag_id=ad_hoc_dag_id(), dag_run_id=dag_run_id)


def _as_typed(moment: datetime) -> str:
    """Write a local time for the form's date field, as briefly as possible: midnight is written as just the date.

    The UTC offset is written only for the second pass through the hour that repeats when the clocks go back. Without
    the offset, that time could not be told from the first pass.
    """
    shown = moment if moment.fold else moment.replace(tzinfo=None)
    return shown.isoformat(timespec="seconds").removesuffix("T00:00:00")


def _known_rules(visit: Visit) -> KnownRules:
    return visit.read(partial(KnownRules, sources=visit.site.sources))


def _form_page(
    visit: Visit,
    known: KnownRules,
    texts: Mapping[str, str],
    mistake: str | None,
    status: int = 200,
    partition: str | None = None,
) -> Response:
    rules = [rule for rule in known.rules.values() if rule.enabled and not rule.rule_set]
    names = {level.rule_level: level.name for level in known.book.levels}
    return visit.show(
        "run_now.html",
        status,
        dag_id=ad_hoc_dag_id(),
        levels={level: names.get(level) for level in sorted({rule.rule_level for rule in rules})},
        tables=sorted({rule.table_name for rule in rules}),
        rule_ids=sorted(rule.rule_id for rule in rules),
        texts=texts,
        partition=partition,
        now=datetime.now(visit.site.zone),
        was_sent=status != 200,
        mistakes=[mistake] if mistake else [],
    )
