"""What is wrong in a run, and which earlier troubles it ends."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from uuid import uuid4

from airflow_dq_provider.listeners.routing import FAULTS, fault_of
from airflow_dq_provider.model.exact_json import digest
from airflow_dq_provider.model.notice import Notice
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rule import Action, Severity
from airflow_dq_provider.model.run import FailOn, Report, Run
from airflow_dq_provider.model.settings import Settings

_CRASH = "(crash)"
_WITH_ENDING = re.compile(r"(.*) @([0-9a-f]*)/([0-9a-f]*)", re.DOTALL)


def failures(report: Report) -> list[Result]:
    return list(filter(report.run.fail_on.for_the_data.is_broken_by, report.results))


def warnings(report: Report) -> list[Result]:
    return [each for each in report.results if FailOn.ANY.is_broken_by(each) and each.severity is not Severity.CRITICAL]


def heavy_drops(report: Report) -> list[Result]:
    """The rules that dropped rows of a table that reached the threshold."""
    tables = {each.table_name.lower() for each in report.stats if each.drop_threshold_reached}
    drops = (each for each in report.results if each.action is Action.DROP and each.unexpected_count)
    return [each for each in drops if each.table_name.lower() in tables and not each.muted]


def job_of(run: Run, application_name: str) -> str:
    """What crashes, and later runs again."""
    mapped = str(run.map_index) if run.map_index is not None and run.map_index >= 0 else None
    return "/".join(filter(None, (run.dag_id, run.task_id, mapped))) or application_name


class Causes:
    """What can be wrong in one run, as the texts that an incident keeps.

    One table name may stand for different data, so a cause ends in the DAG and the source's variables, where there
    are any. A run that lacks either, as one by hand or a notifier does, agrees with every value of it.
    """

    def __init__(self, report: Report, settings: Settings, started_on: Collection[str]) -> None:
        run = report.run
        self._settings = settings
        self._dag = digest(run.dag_id) if run.dag_id else ""
        self._endings: dict[str, str] = {}
        job = job_of(run, settings.application_name)
        # Outside Airflow all jobs may have one name, and only their tables tell them apart.
        tables = () if run.dag_id else started_on or run.given_tables or ()
        self.crash = {self._on(name, _CRASH) for name in tables} or {job}
        checked = {*started_on, *(run.given_tables or ()), *(each.table_name for each in report.results)}
        self.ran = {job, *(self._on(name, _CRASH) for name in checked)}
        self.sound = {self._on(each.table_name, f"({fault})") for each in report.stats for fault in FAULTS}
        self.sound -= set(map(self.of, report.results))
        self.sound |= {self.of(each) for each in report.results if each.success}

    def of(self, result: Result) -> str:
        fault = fault_of(result)
        return self._on(result.table_name, f"({fault})" if fault else result.rule_id)

    def _on(self, table_name: str, what: str) -> str:
        if table_name not in self._endings:
            used = self._settings.variables_of_source(table_name)
            given = {name: value for name, value in used.items() if os.environ.get(name) != value}
            data = digest(sorted(given.items())) if given else ""
            self._endings[table_name] = f" @{self._dag}/{data}" if self._dag or data else ""
        return f"{table_name.lower()}: {what}{self._endings[table_name]}"


def among(causes: Iterable[str], others: Iterable[str]) -> set[str]:
    """Those of `causes` that one of `others` agrees with."""
    places = defaultdict(list)
    for what, *place in map(_parts, others):
        places[what].append(place)

    def is_among(cause: str) -> bool:
        what, *place = _parts(cause)
        return any(all(a == b or not (a and b) for a, b in zip(place, other, strict=True)) for other in places[what])

    return set(filter(is_among, causes))


def _parts(cause: str) -> tuple[str, ...]:
    found = _WITH_ENDING.fullmatch(cause)
    return found.groups() if found else (cause, "", "")


class Incidents:
    """Of one listener. An incident holds its causes: rules, or what crashed."""

    def __init__(self, listener: str, earlier: Iterable[Notice], run: Run, causes: Causes) -> None:
        self._listener = listener
        self._run = run
        self.causes = causes
        self._earlier = {each.notice_key: each for each in earlier if each.listener == listener}
        self._now = {}
        for key, each in self._earlier.items():
            # Good data of an earlier day mends nothing.
            sound = causes.sound if each.reference_date <= run.reference_date else set()
            gone = among(each.details or (), sound if run.error else sound | causes.ran)
            self._now[key] = each.model_copy(update={"details": [c for c in each.details or () if c not in gone]})

    def join(self, event: str, recipients: str, results: Iterable[Result]) -> str:
        """The key of the incident that these belong to: one with some of the same causes, else a new one."""
        causes = {*map(self.causes.of, results), *(self.causes.crash if self._run.error and event == "failure" else ())}
        related = (
            self._now[key]
            for key, each in self._earlier.items()
            if (each.event, each.subject) == (event, recipients) and among(each.details or (), causes | self.causes.ran)
        )
        date = min(self._run.reference_date, self._run.started_at)  # No run would be as new as a mistyped year.
        incident = next(related, None) or Notice(
            notice_key=uuid4().hex,
            run_id=self._run.run_id,
            listener=self._listener,
            event=event,
            subject=recipients,
            is_open=True,
            reference_date=date,
        )
        known = incident.details or []
        details = sorted({*known, *causes - among(causes, known)})
        changes = {"details": details, "reference_date": max(incident.reference_date, date)}
        self._now[incident.notice_key] = incident.model_copy(update=changes)
        return incident.notice_key

    def changed(self) -> list[Notice]:
        """Those that stay open."""
        return [each for key, each in self._now.items() if each.details and each != self._earlier.get(key)]

    def ended(self) -> list[Notice]:
        """With the causes that they last had."""
        return [self._earlier[key] for key, each in self._now.items() if not each.details]
