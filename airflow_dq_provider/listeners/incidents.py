"""Which results of a run are failures or warnings, and which incidents the run opens, joins or ends."""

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
    """The results of the rules that dropped rows from a table that reached its drop threshold, unless muted."""
    tables = {table_key(each.table_name) for each in report.stats if each.drop_threshold_reached}
    drops = (each for each in report.results if each.action is Action.DROP and each.unexpected_count)
    return [each for each in drops if table_key(each.table_name) in tables and not each.muted]


class Incidents:
    """The open incidents of one listener, as one run changes them.

    An incident lists its causes, such as failed rules or a crashed job, and ends when all of them are gone.
    """

    def __init__(self, listener: str, earlier: Iterable[Notice], run: Run, causes: Causes) -> None:
        self._listener = listener
        self._run = run
        self.causes = causes
        self._earlier = {each.notice_key: each for each in earlier if each.listener == listener}
        self._current = {key: self._without_what_is_mended(each) for key, each in self._earlier.items()}

    def join(self, event: str, recipients: str, results: Iterable[Result]) -> str:
        """Add these results to an open incident that shares a cause with them, or to a new one. Returns its key."""
        causes = set(map(self.causes.of, results))
        if self._run.error and event == "failure":
            causes |= self.causes.crash
        # The date is capped at the run's start, because no later run could end an incident dated in a mistyped year.
        date = min(self._run.reference_date, self._run.started_at)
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
        self._current[incident.notice_key] = incident.model_copy(update=changes)
        return incident.notice_key

    def changed(self) -> list[Notice]:
        """The incidents that this run opened or changed, and that stay open."""
        return [each for key, each in self._current.items() if each.details and each != self._earlier.get(key)]

    def ended(self) -> list[Notice]:
        """The incidents that this run ended, each with the causes that it had before the run."""
        return [self._earlier[key] for key, each in self._current.items() if not each.details]

    def _without_what_is_mended(self, incident: Notice) -> Notice:
        remaining = incident.details or []
        # A pass on older data, as in a backfill, does not end an incident.
        if incident.reference_date <= self._run.reference_date:
            remaining = [cause for cause in remaining if cause not in self.causes.gone]
            remaining = [cause for cause in remaining if self._run.error or cause not in self.causes.ended_crashes]
        remaining = [cause for cause in remaining if not self.causes.is_mended_in(incident.partitions, cause)]
        return incident.model_copy(update={"details": remaining})

    def _related(self, event: str, recipients: str, causes: Iterable[str]) -> Notice | None:
        new = CauseSet(causes)
        for key, each in self._earlier.items():
            is_alike = (each.event, each.subject) == (event, recipients)
            if is_alike and any(cause in new or cause in self.causes.ended_crashes for cause in each.details or ()):
                return self._current[key]
        return None
