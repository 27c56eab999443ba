"""Tracking incidents, so that a listener can say when a failure has recovered.

An incident is a failure or warning that was announced and has not recovered yet. It is stored in `dq_notices` with its
causes, and ends when all of them are gone. A cause is a text: `orders: id_not_null` for a failed rule, `orders:
(empty)` for a problem of the whole table, and `orders: (crash)` or a job's name for a crash. A cause on a table may end
in ` @<DAG digest>/<source digest>`, which tells apart tables of the same name.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from uuid import uuid4

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.listeners.routing import FAULTS, fault_of, table_names
from airflow_dq_provider.results.notices import Notice
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import FailOn, Report, Run
from airflow_dq_provider.rules.rule import Action, Severity, table_key
from airflow_dq_provider.settings.settings import Settings

_CRASH = "(crash)"
# Incidents that were stored with schema version 1 may describe a failure as `orders: id_not_null in given files`, if
# the run used `--table`. The suffix is ignored in comparisons, so that such incidents can still recover.
_IN_GIVEN_FILES = " in given files"
_WITH_SUFFIX = re.compile(r"(.*) @([0-9a-f]*)/([0-9a-f]*)", re.DOTALL)


def job_of(run: Run, application_name: str) -> str:
    """The name that identifies a job across its runs: its Airflow task, or else the application's name."""
    mapped = str(run.map_index) if run.map_index is not None and run.map_index >= 0 else None
    return "/".join(filter(None, (run.dag_id, run.task_id, mapped))) or application_name


class CauseSet:
    """A set of texts that say what failed, such as `orders: id_not_null @<DAG digest>/<source digest>`.

    The two digests stand for the DAG's id and the source's variables, because one table name can mean different data.
    In this set an empty digest matches any digest. A run from the command line has no DAG, and an Airflow notifier
    knows no variables, yet each must recognise the failures of scheduled runs.
    """

    def __init__(self, causes: Iterable[str]) -> None:
        self._by_what: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for cause in causes:
            what, dag, source = _parts(cause)
            self._by_what[what].append((cause, dag, source))

    def agreeing_with(self, other: str) -> list[str]:
        what, dag, source = _parts(other)
        places = self._by_what.get(what, ())
        return [
            cause
            for cause, cause_dag, cause_source in places
            if _agree(dag, cause_dag) and _agree(source, cause_source)
        ]

    def __contains__(self, other: str) -> bool:
        return bool(self.agreeing_with(other))


class Causes:
    """Lists what went wrong in one run, and which earlier problems the run shows to be gone.

    Each problem is a text called a cause, such as `orders: id_not_null`. Causes are stored when an alert is sent, so
    that a later run can announce the recovery. `started_on` names the tables that the run set out to check.
    """

    def __init__(self, report: Report, settings: Settings, started_on: Collection[str]) -> None:
        self._report = report
        self._settings = settings
        self._started_on = started_on
        self._job = job_of(report.run, settings.application_name)
        self._given = {table_key(name) for name in report.run.given_tables or ()}
        self._suffixes: dict[str, str] = {}

    def of(self, result: Result) -> str:
        fault = fault_of(result)
        return self._cause_on(result.table_name, f"({fault})" if fault else result.rule_id)

    @property
    def crash(self) -> set[str]:
        """The texts to store for a crash of this run, so that a later run can announce the recovery.

        In Airflow the one text is the task's name. Outside Airflow all jobs may have the same name, so there is a text
        such as `orders: (crash)` for each of the run's tables, if those are known.
        """
        tables = () if self._report.run.dag_id else self._started_on or self._given
        return {self._cause_on(name, _CRASH) for name in tables} or {self._job}

    @cached_property
    def ended_crashes(self) -> CauseSet:
        """The earlier crashes that are over if this run ends without an error, as the texts that were stored for them.

        Those are crashes of the same job, stored as its name, and crashes on this run's tables, such as `orders:
        (crash)`.
        """
        tables = {*self._started_on, *self._given, *self._tables}
        return CauseSet([self._job, *(self._cause_on(name, _CRASH) for name in tables)])

    @cached_property
    def gone(self) -> CauseSet:
        """The problems that this run shows to be gone, as texts such as `orders: id_not_null` or `orders: (empty)`.

        There is a text for each rule that passed, and for each problem of a whole table that a checked table does not
        have.
        """
        faults = {self._cause_on(each.table_name, f"({fault})") for each in self._report.stats for fault in FAULTS}
        passed = (cause for each, cause in zip(self._report.results, self._result_causes, strict=True) if each.success)
        return CauseSet([*faults.difference(self._result_causes), *passed])

    def is_mended_in(self, partitions: Collection[tuple[str, str]], cause: str) -> bool:
        """Whether this run checked one of `partitions` again, and found that the problem `cause` is gone from it.

        `cause` is a text such as `orders: id_not_null`. `partitions` are those in which the problem was found, as pairs
        such as `("orders", "2024-01-31")`. A repair counts whatever the run's reference date and DAG are.
        """
        table = cause.partition(": ")[0]
        is_same_slice = any(each[0] == table and each in partitions for each in self._partitions)
        return is_same_slice and _in_any_dag(cause) in self.gone

    def results_of(self, causes: Iterable[str]) -> list[Result]:
        matching = {each for cause in causes for each in self._checked.agreeing_with(_in_any_dag(cause))}
        return [
            each for each, cause in zip(self._report.results, self._result_causes, strict=True) if cause in matching
        ]

    def tables_of(self, causes: Iterable[str]) -> list[str]:
        """The tables that this run checked and that are named in `causes`, texts such as `orders: id_not_null`."""
        named = {cause.partition(": ")[0] for cause in causes if ": " in cause}
        return [name for name in self._tables if table_key(name) in named]

    @cached_property
    def _tables(self) -> list[str]:
        return table_names(self._report.results)

    @cached_property
    def _partitions(self) -> set[tuple[str, str]]:
        return {
            (table_key(each.table_name), each.partition_value) for each in self._report.results if each.partition_value
        }

    @cached_property
    def _result_causes(self) -> list[str]:
        return [self.of(result) for result in self._report.results]

    @cached_property
    def _checked(self) -> CauseSet:
        return CauseSet(self._result_causes)

    def _cause_on(self, table_name: str, what: str) -> str:
        """The text, such as `orders: id_not_null`, that is stored to say what went wrong on a table.

        `what` is a rule id, a problem of the whole table such as `(empty)`, or `(crash)`.
        """
        table = table_key(table_name)
        if table not in self._suffixes:
            self._suffixes[table] = self._suffix(table)
        return f"{table}: {what}{self._suffixes[table]}"

    def _suffix(self, table: str) -> str:
        """The suffix ` @<DAG digest>/<source digest>` for a stored text such as `orders: id_not_null`.

        The suffix keeps a pass in one DAG from counting as the recovery of a failure in another, and does the same for
        different values of the source's variables. It is empty if the run has no DAG and the source has no variables.
        """
        given = sorted(self._settings.variables_of_source(table).items())
        dag_id = self._report.run.dag_id
        dag, source = digest(dag_id) if dag_id else "", digest(given) if given else ""
        return f" @{dag}/{source}" if dag or source else ""


def _parts(cause: str) -> tuple[str, ...]:
    """Split a text such as `orders: id_not_null @<DAG digest>/<source digest>` into its three parts.

    They are `orders: id_not_null` and the two digests. A digest that is absent is returned as empty text.
    """
    found = _WITH_SUFFIX.fullmatch(cause)
    what, dag, source = found.groups() if found else (cause, "", "")
    return what.removesuffix(_IN_GIVEN_FILES), dag, source


def _in_any_dag(cause: str) -> str:
    what, _, source = _parts(cause)
    return f"{what} @/{source}"


def _agree(one: str, other: str) -> bool:
    return one == other or not one or not other


def failures(report: Report) -> list[Result]:
    return list(filter(report.run.fail_on.for_the_data.is_broken_by, report.results))


def warnings(report: Report) -> list[Result]:
    return [each for each in report.results if FailOn.ANY.is_broken_by(each) and each.severity is not Severity.CRITICAL]


def heavy_drops(report: Report) -> list[Result]:
    """The results of the unmuted rules that dropped rows, on tables that lost enough rows to reach `drop_threshold`."""
    tables = {table_key(each.table_name) for each in report.stats if each.drop_threshold_reached}
    drops = (each for each in report.results if each.action is Action.DROP and each.unexpected_count)
    return [each for each in drops if table_key(each.table_name) in tables and not each.muted]


class Incidents:
    """The open incidents of one listener, and the changes that one run makes to them.

    An incident is a failure or warning that has not recovered yet. It lists its causes, such as failed rules or a
    crashed job, and ends when all of them are gone.
    """

    def __init__(self, listener: str, earlier: Iterable[Notice], run: Run, causes: Causes) -> None:
        self._listener = listener
        self._run = run
        self.causes = causes
        self._earlier = {each.notice_key: each for each in earlier if each.listener == listener}
        self._current = {key: self._without_what_is_mended(each) for key, each in self._earlier.items()}

    def join(self, event: str, recipients: str, results: Iterable[Result]) -> str:
        """Add the failed results, and the run's crash if any, to an incident: an alert that awaits its recovery.

        An open incident is reused if it has the same event and recipients, and lists one of these failures or an
        earlier crash of this job. Otherwise a new incident is opened. Returns the incident's key.
        """
        causes = set(map(self.causes.of, results))
        if self._run.error and event == "failure":
            causes |= self.causes.crash
        # Never date an incident later than the run's start. A failure recovers only through a run of the same or a
        # later reference date, so a failure with a mistyped year, such as 2204, would otherwise never recover.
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
        """The incidents (failures that await recovery) that this run opened or changed, and that are still open."""
        return [each for key, each in self._current.items() if each.details and each != self._earlier.get(key)]

    def ended(self) -> list[Notice]:
        """The earlier alerts whose failures are all gone in this run, so that a recovery message is due.

        Each is returned as it was before the run, still listing what had failed.
        """
        return [self._earlier[key] for key, each in self._current.items() if not each.details]

    def _without_what_is_mended(self, incident: Notice) -> Notice:
        remaining = incident.details or []
        # Remove from the incident the failures that this run shows to be gone. A run of an older reference date, as in
        # a backfill, says nothing about newer data. Such a run removes a failure only if it checked the very partition
        # that had failed, which `is_mended_in` tests.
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
