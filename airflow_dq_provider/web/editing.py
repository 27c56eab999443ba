"""Muting a rule or a table."""

from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Depends, HTTPException, Response
from pydantic import ValidationError

from airflow_dq_provider.common.errors import UsageError, explain
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.settings.moments import read_time
from airflow_dq_provider.store.mutes import add_mute
from airflow_dq_provider.web.page_request import Posted, Visit, require_editor

router = APIRouter(dependencies=[Depends(require_editor)])


@router.get("/mute")
def muting(visit: Visit, rule_id: str, table: str) -> Response:
    tomorrow = datetime.now(visit.site.zone) + timedelta(days=1)
    texts = {"until": f"{tomorrow:%Y-%m-%dT%H:%M}"}
    return visit.show("mute.html", rule_id=rule_id, table=table, texts=texts, mistakes=[])


@router.post("/mute")
def mute(visit: Visit, rule_id: str, table: str, posted: Posted) -> Response:
    target = {"table_name": table} if posted.get("target") == "table" else {"rule_id": rule_id}
    try:
        until = read_time(posted.get("until", ""), visit.site.zone.key)
        if until <= datetime.now(UTC):
            raise UsageError("until: this time has passed; choose a later one")
        _add(visit, until=until, reason=posted.get("reason"), **target)
    except UsageError as error:
        return visit.show("mute.html", 422, rule_id=rule_id, table=table, texts=posted, mistakes=[str(error)])
    return visit.go_to("rule", id=rule_id, done="muted")


@router.post("/unmute")
def unmute(visit: Visit, rule_id: str = "", table: str = "", back_to: str = "") -> Response:
    try:
        _add(visit, rule_id=rule_id, table_name=table, until=datetime.now(UTC), reason="Ended early")
    except UsageError as error:
        raise HTTPException(400, str(error)) from None
    return visit.go_to("rule" if back_to else "", id=back_to, done="unmuted")


def _add(visit: Visit, **fields: object) -> None:
    try:
        new = Mute.model_validate({**fields, "muted_by": visit.author.name})
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None
    except OverflowError:
        raise UsageError("until: this time is too far away; choose an earlier one") from None
    visit.site.store.write(lambda connection: add_mute(connection, new, visit.author))
