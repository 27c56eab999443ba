"""What is wrong in a run, and which earlier troubles it ends."""

from collections.abc import Iterable
from uuid import uuid4

from airflow_dq_provider.listeners.routing import FAULTS, fault_of
from airflow_dq_provider.model.notice import Notice
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rule import Action, Severity
from airflow_dq_provider.model.run import FailOn, Report, Run


def failures(report: Report) -> list[Result]:
    """`never` keeps a task green. People are still told."""
    fail_on = FailOn.CRITICAL if report.run.fail_on is FailOn.NEVER else report.run.fail_on
    return list(filter(fail_on.is_broken_by, report.results))


def warnings(report: Report) -> list[Result]:
    return [each for each in report.results if FailOn.ANY.is_broken_by(each) and each.severity is not Severity.CRITICAL]


def heavy_drops(report: Report) -> list[Result]:
    """The rules that dropped rows of a table that reached the threshold."""
    tables = {each.table_name.lower() for each in report.stats if each.drop_threshold_reached}
    drops = (each for each in report.results if each.action is Action.DROP and each.unexpected_count)
    return [each for each in drops if each.table_name.lower() in tables and not each.muted]


def cause_of(result: Result) -> str:
    fault = fault_of(result)
    return f"{result.table_name.lower()}: {f'({fault})' if fault else result.rule_id}"


def job_of(run: Run, application_name: str) -> str:
    """What crashes, and later runs again."""
    mapped = str(run.map_index) if run.map_index is not None and run.map_index >= 0 else None
    return "/".join(filter(None, (run.dag_id, run.task_id, mapped))) or application_name


class Incidents:
    """Of one listener. An incident holds its causes: rules, or the job if that crashed."""

    def __init__(self, listener: str, earlier: Iterable[Notice], report: Report, job: str) -> None:
        self._listener = listener
        self._run = report.run
        self._job = job
        self._earlier = {each.notice_key: each for each in earlier if each.listener == listener}
        sound = {f"{each.table_name.lower()}: ({fault})" for each in report.stats for fault in FAULTS}
        sound -= {cause_of(each) for each in report.results}
        sound |= {cause_of(each) for each in report.results if each.success}
        self._now = {}
        for key, each in self._earlier.items():
            # Good data of an earlier day mends nothing.
            gone = sound if each.reference_date <= report.run.reference_date else set()
            left = [cause for cause in each.details or () if cause not in gone and (cause != job or report.run.error)]
            self._now[key] = each.model_copy(update={"details": left})

    def join(self, event: str, recipients: str, results: Iterable[Result]) -> str:
        """The key of the incident that these belong to: one with some of the same causes, else a new one."""
        causes = {*map(cause_of, results), *([self._job] if self._run.error and event == "failure" else [])}
        related = (
            self._now[key]
            for key, each in self._earlier.items()
            if (each.event, each.subject) == (event, recipients) and (causes | {self._job}) & set(each.details or ())
        )
        incident = next(related, None) or Notice(
            notice_key=uuid4().hex,
            run_id=self._run.run_id,
            listener=self._listener,
            event=event,
            subject=recipients,
            is_open=True,
            reference_date=self._run.reference_date,
        )
        latest = max(incident.reference_date, self._run.reference_date)
        changes = {"details": sorted({*(incident.details or ()), *causes}), "reference_date": latest}
        self._now[incident.notice_key] = incident.model_copy(update=changes)
        return incident.notice_key

    def changed(self) -> list[Notice]:
        """Those that stay open."""
        return [each for key, each in self._now.items() if each.details and each != self._earlier.get(key)]

    def ended(self) -> list[Notice]:
        """With the causes that they last had."""
        return [self._earlier[key] for key, each in self._now.items() if not each.details]
