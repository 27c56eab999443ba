"""The page of one table: its rules and monitors, a calendar of its partitions, its schema changes and its outputs."""

from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection

from airflow_dq_provider.checks.catalogue.trends import rule_as_run
from airflow_dq_provider.results.calendar import Calendar, newest_dated
from airflow_dq_provider.results.health import ResultPoint
from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.schema_history import schema_history
from airflow_dq_provider.rules.monitors import Monitor, is_monitor
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule, table_key
from airflow_dq_provider.store.changes import recent_changes
from airflow_dq_provider.store.points import in_full
from airflow_dq_provider.store.publications import recent_publications
from airflow_dq_provider.store.table_points import (
    deciding_points,
    partition_format_of,
    recent_failures,
    recent_schema_changes,
)
from airflow_dq_provider.web.page_request import Page, PageNumber, Visit
from airflow_dq_provider.web.rule_states import RuleStates

router = APIRouter()

# A rule that is not in the store, such as one that runs from a file, is listed on its table's page for this long after
# its last run.
_LISTED_FOR = timedelta(days=31)
_MOST_RULES = 100
_MOST_SCHEMA_FAILURES = 100
_MOST_SCHEMA_CHANGES = 50
_PUBLICATIONS_ON_A_PAGE = 15


@router.get("/table")
def table(
    visit: Visit,
    name: Annotated[str, Query(max_length=MAX_NAME_LENGTH, pattern=r"\S")],
    until: Annotated[date | None, Query(ge=date(1000, 1, 1), le=date(9000, 1, 1))] = None,
    page: PageNumber = 1,
) -> Response:
    """Show the page of one table.

    An unknown name gets a page too, and no 404, because the table may exist in Spark and the user may want to add its
    first rule.
    """
    audience = visit.rights.audience

    def gather(connection: Connection) -> dict[str, Any]:
        rule_states = RuleStates(connection, visit.site.sources, audience, table_name=name)
        rules = _rules_of(connection, name, rule_states)
        written, monitors = ([rule for rule in rules if is_monitor(rule) == wanted] for wanted in (False, True))
        failing = rule_states.failing(datetime.now(UTC) - _LISTED_FOR)
        skipped = [point for point in rule_states.latest.values() if point.status == Status.SKIPPED]
        not_passed = [*failing[:_MOST_RULES], *skipped[:_MOST_RULES]]
        return {
            "rule_states": rule_states,
            "options": rule_states.book.options_of(name),
            "rules": Page.of(written, 1, _MOST_RULES),
            "rule_count": len(written),
            "monitors": monitors,
            "changed": rule_states.changed(connection, [*written[:_MOST_RULES], *monitors]),
            "failing": failing,
            "not_passed": {result.rule_id: result for result in in_full(connection, not_passed[::-1])},
            "mutes": [mute for mute in rule_states.mutes if mute.covers("", name)],
            "muted_ids": [rule.rule_id for rule in rules if rule_states.mutes_of(rule)],
            "publications": Page.fetched(
                lambda limit, offset: recent_publications(connection, name, audience, limit, offset),
                page,
                _PUBLICATIONS_ON_A_PAGE,
            ),
            **_calendar(connection, visit, newest_dated(rule_states.latest.values()), until),
            **_schema_history(connection, visit, name, monitors),
        }

    return visit.show("table.html", name=name, **visit.read(gather))


def _rules_of(connection: Connection, name: str, rule_states: RuleStates) -> list[Rule]:
    """The table's rules, failing ones first.

    A rule that ran lately but is not in the store, such as one from a file, is rebuilt from its latest result.
    """
    rules = {key: rule for key, rule in rule_states.rules.items() if table_key(rule.table_name) == table_key(name)}
    others = [point for point in rule_states.current(datetime.now(UTC) - _LISTED_FOR) if point.rule_id not in rules]
    rules |= {result.rule_id: rule_as_run(dict(result)) for result in in_full(connection, others)}

    def is_failing(rule: Rule) -> bool:
        return rule.enabled and rule.rule_id in rule_states.latest and rule_states.latest[rule.rule_id].is_bad

    return sorted(rules.values(), key=lambda rule: (not is_failing(rule), rule.rule_level, rule.rule_id))


def _calendar(connection: Connection, visit: Visit, newest: ResultPoint | None, until: date | None) -> dict[str, Any]:
    if not newest:
        return {"calendar": None}
    calendar = Calendar(newest, partition_format_of(connection, newest), visit.site.zone, until)
    points = deciding_points(connection, newest.table_name, visit.rights.audience, *calendar.reference_dates)
    return {"calendar": calendar, "weeks": calendar.weeks(points)}


def _schema_history(connection: Connection, visit: Visit, name: str, monitors: list[Rule]) -> dict[str, Any]:
    """The changes to a table's columns, and the records of users accepting those that its schema monitor reported.

    The acceptances are read from the change log `dq_changes`. The failed result that a user accepted may be gone,
    because clearing its task in Airflow replaces it with a new result.
    """
    ids = [rule.rule_id for rule in monitors if rule.kwargs.get("monitor") == Monitor.SCHEMA]
    failures = recent_failures(connection, ids, visit.rights.audience, _MOST_SCHEMA_FAILURES)
    changes = [each for rule_id in ids for each in recent_changes(connection, _MOST_SCHEMA_CHANGES, rule_id=rule_id)]
    recorded = recent_schema_changes(connection, name, visit.rights.audience, _MOST_SCHEMA_CHANGES)
    return {
        "schema_changes": schema_history(recorded, in_full(connection, failures))[:_MOST_SCHEMA_CHANGES],
        "acceptances": [change for change in changes if change.event == "accepted"],
    }
