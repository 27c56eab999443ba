"""What is wrong in a run, and which earlier troubles it ends."""

from collections.abc import Iterable
from uuid import uuid4

from airflow_dq_provider.listeners.causes import Causes, CauseSet
from airflow_dq_provider.results.notices import Notice
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import FailOn, Report, Run
from airflow_dq_provider.rules.rule import Action, Severity, table_key


def failures(report: Report) -> list[Result]:
    return list(filter(report.run.fail_on.for_the_data.is_broken_by, report.results))


def warnings(report: Report) -> list[Result]:
    return [each for each in report.results if FailOn.ANY.is_broken_by(each) and each.severity is not Severity.CRITICAL]


def heavy_drops(report: Report) -> list[Result]:
    """The rules that dropped rows of a table that reached the threshold."""
    tables = {table_key(each.table_name) for each in report.stats if each.drop_threshold_reached}
    drops = (each for each in report.results if each.action is Action.DROP and each.unexpected_count)
    return [each for each in drops if table_key(each.table_name) in tables and not each.muted]


class Incidents:
    """Of one listener. An incident holds its causes: rules, or what crashed."""

    def __init__(self, listener: str, earlier: Iterable[Notice], run: Run, causes: Causes) -> None:
        self._listener = listener
        self._run = run
        self.causes = causes
        self._earlier = {each.notice_key: each for each in earlier if each.listener == listener}
        self._now = {key: self._without_what_is_mended(each) for key, each in self._earlier.items()}

    def join(self, event: str, recipients: str, results: Iterable[Result]) -> str:
        """The key of the incident that these belong to: one with some of the same causes, else a new one."""
        causes = set(map(self.causes.of, results))
        if self._run.error and event == "failure":
            causes |= self.causes.crash
        date = min(self._run.reference_date, self._run.started_at)  # No run would be as new as a mistyped year.
        incident = self._related(event, recipients, causes) or Notice(
            notice_key=uuid4().hex,
            run_id=self._run.run_id,
            listener=self._listener,
            event=event,
            subject=recipients,
            is_open=True,
            reference_date=date,
        )
        known = CauseSet(incident.details or ())
        details = sorted([*(incident.details or ()), *(cause for cause in causes if cause not in known)])
        changes = {"details": details, "reference_date": max(incident.reference_date, date)}
        self._now[incident.notice_key] = incident.model_copy(update=changes)
        return incident.notice_key

    def changed(self) -> list[Notice]:
        """Those that stay open."""
        return [each for key, each in self._now.items() if each.details and each != self._earlier.get(key)]

    def ended(self) -> list[Notice]:
        """With the causes that they last had."""
        return [self._earlier[key] for key, each in self._now.items() if not each.details]

    def _without_what_is_mended(self, incident: Notice) -> Notice:
        left = incident.details or []
        if incident.reference_date <= self._run.reference_date:  # Good data of an earlier day mends nothing.
            left = [cause for cause in left if cause not in self.causes.sound]
            left = [cause for cause in left if self._run.error or cause not in self.causes.ran]
        left = [cause for cause in left if not self.causes.is_mended_in(incident.partitions, cause)]
        return incident.model_copy(update={"details": left})

    def _related(self, event: str, recipients: str, causes: Iterable[str]) -> Notice | None:
        new = CauseSet(causes)
        for key, each in self._earlier.items():
            is_alike = (each.event, each.subject) == (event, recipients)
            if is_alike and any(cause in new or cause in self.causes.ran for cause in each.details or ()):
                return self._now[key]
        return None
