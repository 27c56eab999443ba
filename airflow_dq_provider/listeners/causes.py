"""What can be wrong in a run, as the texts that an incident keeps."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.listeners.routing import FAULTS, fault_of, table_names
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import table_key
from airflow_dq_provider.settings.settings import Settings

_CRASH = "(crash)"
_IN_GIVEN_FILES = " in given files"  # Stores of schema version 1 mark the causes of runs with `--table` so.
_WITH_ENDING = re.compile(r"(.*) @([0-9a-f]*)/([0-9a-f]*)", re.DOTALL)


def job_of(run: Run, application_name: str) -> str:
    """What crashes, and later runs again."""
    mapped = str(run.map_index) if run.map_index is not None and run.map_index >= 0 else None
    return "/".join(filter(None, (run.dag_id, run.task_id, mapped))) or application_name


class CauseSet:
    """One table name may stand for different data, so a cause ends in the DAG and the source's variables, where there
    are any. A run that lacks either, as one by hand or a notifier does, agrees with every value of it.
    """

    def __init__(self, causes: Iterable[str]) -> None:
        self._places: dict[str, list[tuple[str, str, str]]] = defaultdict(list)
        for cause in causes:
            what, dag, data = _parts(cause)
            self._places[what].append((cause, dag, data))

    def agreeing_with(self, other: str) -> list[str]:
        what, dag, data = _parts(other)
        places = self._places.get(what, ())
        return [cause for cause, its_dag, its_data in places if _agree(dag, its_dag) and _agree(data, its_data)]

    def __contains__(self, other: str) -> bool:
        return bool(self.agreeing_with(other))


class Causes:
    """Of one run. `started_on` are the tables that it set out to check."""

    def __init__(self, report: Report, settings: Settings, started_on: Collection[str]) -> None:
        self._report = report
        self._settings = settings
        self._started_on = started_on
        self._job = job_of(report.run, settings.application_name)
        self._given = {name.lower() for name in report.run.given_tables or ()}
        self._endings: dict[str, str] = {}

    def of(self, result: Result) -> str:
        fault = fault_of(result)
        return self._on(result.table_name, f"({fault})" if fault else result.rule_id)

    @property
    def crash(self) -> set[str]:
        """Outside Airflow all jobs may have one name, and only their tables tell them apart."""
        tables = () if self._report.run.dag_id else self._started_on or self._given
        return {self._on(name, _CRASH) for name in tables} or {self._job}

    @cached_property
    def ran(self) -> CauseSet:
        """The crashes that this run ends by finishing."""
        tables = {*self._started_on, *self._given, *self._tables}
        return CauseSet([self._job, *(self._on(name, _CRASH) for name in tables)])

    @cached_property
    def sound(self) -> CauseSet:
        """The rules that passed, and the faults that the tables did not have."""
        faults = {self._on(each.table_name, f"({fault})") for each in self._report.stats for fault in FAULTS}
        passed = (cause for each, cause in zip(self._report.results, self._of_results, strict=True) if each.success)
        return CauseSet([*faults.difference(self._of_results), *passed])

    def is_mended_in(self, partitions: Collection[tuple[str, str]], cause: str) -> bool:
        """Whether this run found the cause gone from one of these partitions. Its hour and its DAG do not matter."""
        table = cause.partition(": ")[0]
        is_same_slice = any(each[0] == table and each in partitions for each in self._partitions)
        return is_same_slice and _in_any_dag(cause) in self.sound

    def results_of(self, causes: Iterable[str]) -> list[Result]:
        own = {each for cause in causes for each in self._checked.agreeing_with(_in_any_dag(cause))}
        return [each for each, cause in zip(self._report.results, self._of_results, strict=True) if cause in own]

    def tables_of(self, causes: Iterable[str]) -> list[str]:
        """Of those that this run checked."""
        named = {cause.partition(": ")[0] for cause in causes if ": " in cause}
        return [name for name in self._tables if name.lower() in named]

    @cached_property
    def _tables(self) -> list[str]:
        return table_names(self._report.results)

    @cached_property
    def _partitions(self) -> set[tuple[str, str]]:
        return {
            (table_key(each.table_name), each.partition_value) for each in self._report.results if each.partition_value
        }

    @cached_property
    def _of_results(self) -> list[str]:
        return [self.of(result) for result in self._report.results]

    @cached_property
    def _checked(self) -> CauseSet:
        return CauseSet(self._of_results)

    def _on(self, table_name: str, what: str) -> str:
        table = table_key(table_name)
        if table not in self._endings:
            self._endings[table] = self._place(table)
        return f"{table}: {what}{self._endings[table]}"

    def _place(self, table: str) -> str:
        given = sorted(self._settings.variables_of_source(table).items())
        dag_id = self._report.run.dag_id
        dag, data = digest(dag_id) if dag_id else "", digest(given) if given else ""
        return f" @{dag}/{data}" if dag or data else ""


def _parts(cause: str) -> tuple[str, ...]:
    found = _WITH_ENDING.fullmatch(cause)
    what, dag, data = found.groups() if found else (cause, "", "")
    return what.removesuffix(_IN_GIVEN_FILES), dag, data


def _in_any_dag(cause: str) -> str:
    what, _, data = _parts(cause)
    return f"{what} @/{data}"


def _agree(one: str, other: str) -> bool:
    return one == other or not one or not other
