"""Muting a rule or a table, and ending a mute."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import partial

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import ValidationError
from sqlalchemy import Connection

from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.moments import read_time
from airflow_dq_provider.store.mutes import add_mute, open_mutes
from airflow_dq_provider.web.page_request import Posted, Visit, require_editor
from airflow_dq_provider.web.rule_states import KnownRules, RuleStates

router = APIRouter(dependencies=[Depends(require_editor)])


@router.get("/mute")
def muting(visit: Visit, table: str, rule_id: str = "") -> Response:
    """Show the form that mutes a rule or its whole table. Without `rule_id`, the form can only mute the table."""
    tomorrow = datetime.now(visit.site.zone) + timedelta(days=1)
    return _form_page(visit, rule_id, table, {"until": f"{tomorrow:%Y-%m-%dT%H:%M}"})


@router.post("/mute")
def mute(visit: Visit, table: str, posted: Posted, rule_id: str = "") -> Response:
    target = {"table_name": table} if posted.get("target") == "table" or not rule_id else {"rule_id": rule_id}
    try:
        until = read_time(posted.get("until", ""), visit.site.zone.key)
        if until <= datetime.now(UTC):
            raise UsageError("until: this time has passed; choose a later one")
        _add(visit, _new_mute(visit, until=until, reason=posted.get("reason"), **target))
    except UsageError as error:
        return _form_page(visit, rule_id, table, posted, str(error))
    return visit.go_to("rule", id=rule_id, done="muted") if rule_id else visit.go_to("table", name=table, done="muted")


@router.get("/unmute")
def unmuting(visit: Visit, table: str, back_to: str = "") -> Response:
    """Show the page that asks a user to confirm ending a table's mute.

    It lists the failing rules that only this mute covers, because they can fail runs again once it ends.
    """
    states = visit.read(lambda connection: RuleStates(connection, visit.site.sources, visit.rights.audience))
    mutes = [each for each in states.mutes if each.target == (None, table_key(table))]
    if not mutes:
        raise HTTPException(404, f"The table {table} is not muted. Its mute may have ended already.")
    failing = [point for point in states.latest.values() if point.is_bad and states.mutes_of(point) == mutes]
    return visit.show("unmute.html", mute=mutes[-1], failing=failing, back_to=back_to)


@router.post("/unmute")
def unmute(visit: Visit, rule_id: str = "", table: str = "", back_to: str = "") -> Response:
    try:
        _add(visit, _new_mute(visit, rule_id=rule_id, table_name=table, until=datetime.now(UTC), reason="Ended early"))
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    # A rule may be muted both by itself and through its table. So after one mute is ended, the user is sent to the page
    # of the rule or the table, which shows whether another mute is still in force.
    if not (page_of := back_to or rule_id):
        return visit.go_to("table", name=table, done="unmuted")
    return visit.go_to("rule" if _has_page(visit, page_of) else "", id=page_of, done="unmuted")


def _has_page(visit: Visit, rule_id: str) -> bool:
    states = visit.read(lambda connection: RuleStates(connection, visit.site.sources, visit.rights.audience, rule_id))
    return rule_id in states.rules or rule_id in states.latest


def _form_page(visit: Visit, rule_id: str, table: str, texts: Mapping[str, str], *mistakes: str) -> Response:
    known = visit.read(partial(KnownRules, sources=visit.site.sources))
    mutes = [each for each in known.mutes if each.covers(rule_id, table)]
    status = 422 if mistakes else 200
    return visit.show("mute.html", status, rule_id=rule_id, table=table, texts=texts, mistakes=mistakes, mutes=mutes)


def _new_mute(visit: Visit, **fields: object) -> Mute:
    try:
        return Mute.model_validate({**fields, "muted_by": visit.author.name})
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None
    except OverflowError:
        raise UsageError("until: this time is too far away; choose an earlier one") from None


def _add(visit: Visit, new: Mute) -> None:
    """Store a new mute. To end the mute of a rule or table early, the caller passes a mute whose `until` has passed.

    Nothing is stored if it would change nothing, as when a form is sent twice.
    """

    def add_once(connection: Connection) -> None:
        in_force = [each for each in open_mutes(connection).values() if each.target == new.target]
        if in_force != ([new] if new.until > datetime.now(UTC) else []):
            add_mute(connection, new, visit.author)

    visit.site.store.write(add_once)
