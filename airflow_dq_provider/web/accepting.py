"""The page "Accept", on which a user declares that a failed value is the new normal, as with `dqctl accept`.

It is for trend rules and monitors, which compare a value with its history.
"""

from collections.abc import Mapping

from fastapi import APIRouter, Depends, HTTPException, Response
from sqlalchemy import Connection, select

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.results.groups import label_of
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.store.acceptances import accept, can_be_accepted, values_to_accept
from airflow_dq_provider.store.changes import acceptances_of
from airflow_dq_provider.store.newest import latest_points
from airflow_dq_provider.store.points import in_full
from airflow_dq_provider.store.tables import dq_runs
from airflow_dq_provider.web.page_request import Posted, Visit, require_editor

router = APIRouter(dependencies=[Depends(require_editor)])


@router.get("/accept")
def accepting(visit: Visit, rule_id: str, run_id: str) -> Response:
    return _form_page(visit, rule_id, run_id, {})


@router.post("/accept")
def accept_values(visit: Visit, rule_id: str, run_id: str, posted: Posted) -> Response:
    reason, group = posted.get("reason", "").strip(), posted.get("group")

    def work(connection: Connection) -> None:
        # Accepting a trend rule's value as the new normal rescales the rule's earlier values. The run's row is locked
        # first, so that the rescaling happens only once if two people press Accept at the same time.
        connection.execute(select(dq_runs.c.run_id).where(dq_runs.c.run_id == run_id).with_for_update())
        for value in _unaccepted(connection, _failure(connection, visit, rule_id, run_id)):
            if not group or group == value.series_key:
                accept(connection, value, reason, visit.author, visit.site.zone.key)

    try:
        if not reason:
            raise UsageError("reason: say why the new data is right")
        visit.site.store.write(work)
    except UsageError as error:
        return _form_page(visit, rule_id, run_id, posted, str(error))
    return visit.go_to("rule", id=rule_id)


def _failure(connection: Connection, visit: Visit, rule_id: str, run_id: str) -> Result:
    """Fetch the failed result that a user wants to accept as the new normal.

    The request is refused if the rule has run again since, so that no one accepts a value they have not seen.
    """
    for point in latest_points(connection, rule_id):
        if (point.rule_id, point.run_id) == (rule_id, run_id) and visit.rights.audience.sees(point.dag_id):
            if can_be_accepted(point):
                return in_full(connection, [point])[0]
            raise HTTPException(409, "Only a failure of a trend rule or a monitor can be accepted.")
    raise HTTPException(409, "Nothing was accepted, as this is not the rule's latest result. Open its page again.")


def _unaccepted(connection: Connection, failure: Result) -> list[Result]:
    """The failed values in a result that no user has yet accepted as the new normal, each as its own `Result`.

    A rule with `group_by` has one such value for each failed group. Any other rule has at most one.
    """
    done = {change.new_values.get("group") for change in acceptances_of(connection, failure)}
    values = values_to_accept(connection, failure, {})
    return [each for each in values if (label_of(each.groups[0]["key"]) if each.groups else None) not in done]


def _form_page(visit: Visit, rule_id: str, run_id: str, texts: Mapping[str, str], *mistakes: str) -> Response:
    failure = visit.read(lambda connection: _failure(connection, visit, rule_id, run_id))
    try:
        values = visit.read(lambda connection: _unaccepted(connection, failure))
    except UsageError as error:
        raise HTTPException(409, str(error)) from None
    if not values:
        return visit.go_to("rule", id=rule_id)
    groups = [group for value in values for group in value.groups or ()]
    labels = {group["series_key"]: label_of(group["key"]) for group in groups}
    status = 422 if mistakes else 200
    return visit.show(
        "accept.html", status, failure=failure, groups=groups, labels=labels, texts=texts, mistakes=mistakes
    )
