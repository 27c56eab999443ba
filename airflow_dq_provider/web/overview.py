"""The overview page, which shows what is failing now, and the page of pass rates over time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from sqlalchemy import Connection

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.results.health import EVERYONE, Grouping, Period, ResultPoint, Scorecard, Tally
from airflow_dq_provider.rules.rule import Rule, table_key
from airflow_dq_provider.store.crashes import broken_runs
from airflow_dq_provider.store.points import failing_since, in_full
from airflow_dq_provider.store.runs import runs_of_dag_run
from airflow_dq_provider.web.page_request import Page, PageNumber, Site, Visit
from airflow_dq_provider.web.rule_states import RuleStates
from airflow_dq_provider.web.task_tries import FailedTask, unrepaired_failures

router = APIRouter()

_DAYS, _MOST_DAYS = 14, 90
Days = Annotated[int, Query(ge=1, le=_MOST_DAYS)]
_FAILURES_ON_A_PAGE = 15
# The overview shows this many runs that left no verdict, and as many tasks that stored no run. One more of each is
# read, to learn whether there are others.
_MOST_ERRORS = 5


def fill_pass_count_cache() -> None:
    """Fill the cache of daily pass counts at start-up, so that the first visitor does not have to wait for them.

    If the store cannot be read, the error is ignored here, because the first visitor's page will show it.
    """
    with suppress(DQError):
        site = Site()
        period = Period.last_days(_MOST_DAYS, datetime.now(UTC), site.zone)
        site.store.read(lambda connection: site.tallies.by_day(connection, period, EVERYONE))


@dataclass(frozen=True)
class _Filter:
    """The table and the owner by which a user filters the overview or the pass rates.

    An empty text means no filter. Names are matched without regard to letter case.
    """

    table: str = ""
    owner: str = ""

    def __bool__(self) -> bool:
        return bool(self.table or self.owner)

    def allows(self, table_name: str, owner: str | None) -> bool:
        is_of_table = not self.table or table_key(self.table) == table_key(table_name)
        return is_of_table and (not self.owner or self.owner.lower() == (owner or "").lower())

    def tallies(self, days: list[list[Tally]]) -> list[list[Tally]]:
        return [[each for each in day if self.allows(each.table_name, each.owner)] for day in days] if self else days


Filter = Annotated[_Filter, Depends(_Filter)]


@router.get("/")
def overview(visit: Visit, chosen: Filter, days: Days = _DAYS, page: PageNumber = 1) -> Response:
    site, audience, now = visit.site, visit.rights.audience, datetime.now(UTC)
    period = Period.last_days(days, now, site.zone)
    failed_tasks = unrepaired_failures(audience, period.start)

    def gather(connection: Connection) -> dict[str, Any]:
        states = RuleStates(connection, site.sources, audience)
        failing = [
            each for each in states.failing(period.start) if chosen.allows(each.table_name, states.owner_of(each))
        ]
        overdue, mutes = states.overdue(site.stale_before(now), period.start), states.mutes
        known: list[Rule | ResultPoint] = [rule for rule in states.rules.values() if not rule.rule_set]
        known += states.current(period.start)
        if chosen:
            kept = [each for each in known if chosen.allows(each.table_name, states.owner_of(each))]
            tables = {table_key(each.table_name) for each in kept}
            overdue = [each for each in overdue if table_key(each.table_name) in tables]
            mutes = [mute for mute in mutes if any(mute.covers(each.rule_id, each.table_name) for each in kept)]
        shown = Page.of(failing, page, _FAILURES_ON_A_PAGE)
        tallies = chosen.tallies(site.tallies.by_day(connection, period, audience))
        return {
            "rule_states": states,
            "failing_count": len(failing),
            "unmuted": [point for point in failing if not states.mutes_of(point)],
            "failures": shown,
            "results": in_full(connection, shown.items),
            "since": failing_since(connection, shown.items, audience),
            "overdue": overdue,
            "mutes": mutes,
            # Crashed runs are shown whatever table or owner the user filters by, because a run may crash before it has
            # chosen its tables.
            "broken": broken_runs(connection, audience, period.start, _MOST_ERRORS + 1, states.book, site.zone.key),
            "unstored": list(islice(_without_runs(connection, failed_tasks), _MOST_ERRORS + 1)),
            "most_errors": _MOST_ERRORS,
            "cards": [Scorecard.of(period, by, tallies) for by in reversed(Grouping)],
            "tables": _menu({each.table_name for each in known}),
            "owners": _menu({each.owner for each in known}),
        }

    return visit.show("overview.html", days=days, chosen=chosen, texts=vars(chosen), **visit.read(gather))


@router.get("/rates")
def rates(visit: Visit, chosen: Filter, by: Grouping = Grouping.TABLE, days: Days = _DAYS) -> Response:
    period = Period.last_days(days, datetime.now(UTC), visit.site.zone)
    tallies = visit.read(lambda connection: visit.site.tallies.by_day(connection, period, visit.rights.audience))
    return visit.show("rates.html", days=days, chosen=chosen, card=Scorecard.of(period, by, chosen.tallies(tallies)))


def _without_runs(connection: Connection, failed: Iterable[FailedTask]) -> Iterator[FailedTask]:
    """Those of the failed tasks that stored no run, as when `dq.yaml` is broken. The store knows nothing of them."""
    for each in failed:
        if not any(map(each.latest.has_stored, runs_of_dag_run(connection, each.dag_id, each.dag_run_id))):
            yield each


def _menu(names: Iterable[str | None]) -> dict[str, str]:
    """The options of the drop-down that filters by table or by owner.

    "All" comes first. Names that differ only in letter case are listed once.
    """
    spellings = {name.lower(): name for name in sorted(filter(None, names))}
    return {"": "All"} | {name: name for _, name in sorted(spellings.items())}
