"""The pages that list and search rules, and list the changes to rules."""

from typing import Any

from fastapi import APIRouter, Response

from airflow_dq_provider.rules.rule import Rule, table_key
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.web.page_request import Page, PageNumber, Visit
from airflow_dq_provider.web.rule_states import RuleStates

router = APIRouter()

_FILTERS = {"table": "table_name", "level": "rule_level", "owner": "owner", "severity": "severity"}
_OUTCOMES = {"passed": "passing", "failed": "failing", "error": "failing"}
_STATES = ["failing", "passing", "unchecked", "changed", "muted", "disabled"]
_RULES_ON_A_PAGE = 50
_CHANGES_ON_A_PAGE = 50


@router.get("/rules")
def rules(
    visit: Visit,
    q: str = "",
    table: str = "",
    level: str = "",
    owner: str = "",
    severity: str = "",
    state: str = "",
    page: PageNumber = 1,
) -> Response:
    rule_states = visit.read(lambda connection: RuleStates(connection, visit.site.sources, visit.rights.audience))
    all_rules = sorted(
        rule_states.rules.values(), key=lambda rule: (table_key(rule.table_name), rule.rule_level, rule.rule_id)
    )
    texts = {"q": q, "table": table, "level": level, "owner": owner, "severity": severity, "state": state}
    wanted, words = {column: texts[name].lower() for name, column in _FILTERS.items() if texts[name]}, q.lower().split()
    found = [
        rule
        for rule in all_rules
        if all(str(getattr(rule, name)).lower() == text for name, text in wanted.items())
        and (state in ("", "changed") or state in _states(rule, rule_states))
        and all(word in _searchable_text(rule) for word in words)
    ]
    # If a rule was edited after it last ran, its last result says nothing about the rule as it is now. So the state
    # filter lists it under "changed", and under neither "passing" nor "failing".
    if state in ("changed", *_OUTCOMES.values()):
        edited = visit.read(lambda connection: rule_states.changed(connection, found))
        found = [rule for rule in found if rule.enabled and (rule.rule_id in edited) == (state == "changed")]
    offered = {column: sorted({getattr(rule, column) for rule in all_rules} - {None}) for column in _FILTERS.values()}
    choices = {name: list(map(str, offered[column])) for name, column in _FILTERS.items()} | {"state": _STATES}
    menus = [
        (name, name.capitalize(), {"": "All", **{each: each for each in options}}) for name, options in choices.items()
    ]
    shown = Page.of(found, page, _RULES_ON_A_PAGE)
    changed = visit.read(lambda connection: rule_states.changed(connection, shown.items))
    return visit.show(
        "rules.html",
        rule_states=rule_states,
        rules=shown,
        changed=changed,
        count=len(found),
        filters=menus,
        texts=texts,
    )


@router.get("/changes")
def changes(visit: Visit, page: PageNumber = 1) -> Response:
    def fetch(limit: int, offset: int) -> Any:
        return visit.read(lambda connection: recent_changes(connection, limit, offset))

    return visit.show("changes.html", changes=Page.fetched(fetch, page, _CHANGES_ON_A_PAGE))


def _searchable_text(rule: Rule) -> str:
    texts = rule.rule_id, rule.table_name, rule.expectation_type, rule.description, rule.owner
    return " ".join(filter(None, [*texts, *rule.columns, *rule.tags])).lower()


def _states(rule: Rule, rule_states: RuleStates) -> set[str]:
    if not rule.enabled:
        return {"disabled"}
    latest = rule_states.latest.get(rule.rule_id)
    outcome = _OUTCOMES.get(latest.status if latest else "", "unchecked")
    return {outcome, "muted"} if rule_states.mutes_of(rule) else {outcome}
