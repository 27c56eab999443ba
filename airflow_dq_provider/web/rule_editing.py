"""Adding, editing and disabling a rule."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import TypeAdapter, ValidationError

from airflow_dq_provider.checks.descriptions import descriptions
from airflow_dq_provider.checks.registry import problems_of, registered_checks
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rule_files.review import refuse_inconsistent
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.store.rules import Check, EditConflictError, add_rule, replace_rule, switch_rule, version_of
from airflow_dq_provider.web.page_request import Posted, Visit, require_editor
from airflow_dq_provider.web.rule_form import RuleForm

router = APIRouter(dependencies=[Depends(require_editor)])

RuleId = Annotated[str, Query(alias="id")]
_TEXTS = TypeAdapter(dict[str, str])


@router.get("/add")
def adding(visit: Visit, check: str = "", table: str = "") -> Response:
    visit.site.load_checks()
    if not check:
        return visit.show("checks.html", checks=descriptions())
    form = RuleForm(check)
    return _form_page(visit, form, form.texts(Rule(table_name="?", expectation_type="?")) | {"table_name": table})


@router.post("/add")
def add(visit: Visit, posted: Posted) -> Response:
    return _save(visit, posted, None)


@router.get("/edit")
def editing(visit: Visit, rule_id: RuleId) -> Response:
    visit.site.load_checks()
    rule = _stored_rule(visit, rule_id)
    form = RuleForm(rule.expectation_type)
    return _form_page(visit, form, form.texts(rule), rule, mistakes=problems_of(rule))


@router.post("/edit")
def edit(visit: Visit, rule_id: RuleId, posted: Posted) -> Response:
    return _save(visit, posted, _stored_rule(visit, rule_id))


@router.post("/switch")
def switch(visit: Visit, rule_id: RuleId, enabled: bool) -> Response:
    work = partial(switch_rule, rule_id=rule_id, enabled=enabled, author=visit.author, check=_consistency_check(visit))
    try:
        visit.site.store.write(work)
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    return visit.go_to("rule", id=rule_id, done="enabled" if enabled else "disabled")


def _save(visit: Visit, posted: Mapping[str, str], old: Rule | None) -> Response:
    visit.site.load_checks()
    form = RuleForm(posted.get("expectation_type", ""))
    if old and posted.get("version") != version_of(old):
        return _conflict(visit, posted, old)
    if "show_fields" in posted or posted.get("fields_of") != form.check:
        return _form_page(visit, form, posted, old, is_other_check=True)
    rule, mistakes = form.read(posted, old)
    if mistakes:
        return _form_page(visit, form, posted, old, 422, mistakes=mistakes)
    store, author, check = visit.site.store, visit.author, _consistency_check(visit)
    try:
        if old:
            store.write(lambda connection: replace_rule(connection, rule, version_of(old), author, check))
        else:
            rule = store.write(lambda connection: add_rule(connection, rule, author, check))
    except EditConflictError:
        return _conflict(visit, posted, _stored_rule(visit, rule.rule_id))
    except UsageError as error:
        return _form_page(visit, form, posted, old, 422, mistakes=[str(error)])
    return visit.go_to("rule", id=rule.rule_id, done="saved")


def _conflict(visit: Visit, posted: Mapping[str, str], current: Rule) -> Response:
    """Show the form again after someone else changed the rule while this user was editing it.

    The form holds the other person's version, except in the fields that this user changed.
    """
    try:
        began_with = _TEXTS.validate_json(posted.get("began_with", ""))
    except ValidationError:
        raise HTTPException(409, "The rule has changed since this form was opened. Open it again.") from None
    current_texts = RuleForm(current.expectation_type).texts(current)
    texts = current_texts | {name: text for name, text in posted.items() if text != began_with.get(name, "")}
    differences = [(name, began_with.get(name, ""), text) for name, text in current_texts.items()]
    return _form_page(
        visit,
        RuleForm(texts["expectation_type"]),
        texts,
        current,
        409,
        conflict=[(name, was, now) for name, was, now in differences if was != now],
        last_change=visit.read(lambda connection: recent_changes(connection, 1, rule_id=current.rule_id)),
    )


def _form_page(
    visit: Visit,
    form: RuleForm,
    texts: Mapping[str, str],
    old: Rule | None = None,
    status: int = 200,
    mistakes: Sequence[str] = (),
    **notices: Any,
) -> Response:
    return visit.show(
        "rule_form.html",
        status,
        form=form,
        texts={**texts, "expectation_type": form.check},
        old=old,
        version=old and version_of(old),
        began_with=old and RuleForm(old.expectation_type).texts(old),
        checks={name: name for name in sorted(registered_checks())},
        tables=visit.site.sources,
        mistakes=mistakes,
        rules_are_in_lake=visit.site.settings.rules_are_in_lake,
        **notices,
    )


def _stored_rule(visit: Visit, rule_id: str) -> Rule:
    for rule in visit.site.store.read_rules():
        if rule.rule_id == rule_id:
            return rule
    raise HTTPException(404, "The store has no such rule. It may have been deleted, or be kept in a file.")


def _consistency_check(visit: Visit) -> Check:
    return partial(refuse_inconsistent, sources=visit.site.sources)
