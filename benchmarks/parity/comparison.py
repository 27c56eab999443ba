"""Run another tool and the rules imported from its file on the same tables, and compare their verdicts."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from airflow_dq_provider.api import validate
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.rule_files.loading import load_rules
from airflow_dq_provider.rules.rule import Rule, Severity
from airflow_dq_provider.rules.rule_sets import expanded
from benchmarks import workspace

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class Verdict(StrEnum):
    """A check's verdict in either tool, listed from best to worst. `ERROR` also means that no verdict was given."""

    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    ERROR = "error"


Verdicts = dict[str, Verdict]  # Verdicts are keyed by the name that the other tool gives each check.


@dataclass(frozen=True)
class Case:
    """One case to compare: a rule file in the other tool's format, and the Parquet files of the tables it checks."""

    seed: int
    rule_file: Path
    tables: Mapping[str, Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    reference_date: datetime = field(default_factory=lambda: datetime.now(UTC))


class Tool(Protocol):
    """The interface that the module for each compared tool (`dbt`, `odcs` or `soda`) must implement."""

    PACKAGES: tuple[str, ...]  # These requirements are installed into a separate environment in which the tool runs.

    def write_case(self, seed: int, folder: Path) -> Case: ...

    def their_verdicts(self, python: Path, cases: Sequence[Case]) -> list[Verdicts]:
        """Run the other tool on all the cases with the interpreter `python`, and return its verdicts for each.

        The cases are passed together so that the tool has to start only once.
        """

    def check_name(self, rule: Rule) -> str:
        """Return the other tool's name for the check from which this rule was imported.

        If one check became several rules, the worst of their verdicts is the one that is compared.
        """


@dataclass
class Comparison:
    agreed: Counter[Verdict] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)

    def summary(self) -> str:
        counts = ", ".join(f"{self.agreed[verdict]:,} {verdict}" for verdict in Verdict)
        total = self.agreed.total() + len(self.differences)
        return f"{self.agreed.total():,} of {total:,} verdicts agree ({counts})."


def compare(tool: Tool, seeds: Iterable[int], folder: Path, spark: "SparkSession | str") -> Comparison:
    """Generate a case for each seed, and compare both sides' verdicts.

    A check that only one side has is a difference.
    """
    cases = []
    for seed in seeds:
        (folder / str(seed)).mkdir(parents=True)
        cases.append(tool.write_case(seed, folder / str(seed)))
    # The tool is installed without compiling its bytecode, which would take longer than it saves in so few starts.
    python = workspace.python_with("parity", tool.PACKAGES, is_compiled=False)
    comparison = Comparison()
    for case, theirs in zip(cases, tool.their_verdicts(python, cases), strict=True):
        ours = _worst_results(tool, case, spark)
        for name in sorted(theirs.keys() | ours.keys()):
            result = ours.get(name)
            if result and verdict_of(result) == theirs.get(name):
                comparison.agreed[theirs[name]] += 1
            else:
                found = _described(result) if result else "no rule"
                comparison.differences.append(f"Seed {case.seed}, {name}: theirs {theirs.get(name)}, ours {found}")
    return comparison


def verdict_of(result: Result) -> Verdict:
    if result.status is Status.FAILED:
        return Verdict.FAIL if result.severity is Severity.CRITICAL else Verdict.WARN
    return Verdict.PASS if result.status is Status.PASSED else Verdict.ERROR


def _worst_results(tool: Tool, case: Case, spark: "SparkSession | str") -> dict[str, Result]:
    """Import and run the case's file, and return the worst result for each of the tool's checks."""
    rules = load_rules(case.rule_file, variables=case.variables)
    report = validate(
        rules,
        case.tables,
        spark=spark,
        settings={"allow_sql_queries": True},
        variables=case.variables,
        reference_date=case.reference_date,
    )
    names = {rule.rule_id: tool.check_name(rule) for rule in expanded(rules, case.tables)}
    best_first = sorted(report.results, key=lambda result: list(Verdict).index(verdict_of(result)))
    # Results that no rule asked for, such as `<table>:empty`, have no counterpart in the other tool.
    return {names[result.rule_id]: result for result in best_first if result.rule_id in names}


def _described(result: Result) -> str:
    found = result.observed_value if result.unexpected_count is None else f"{result.unexpected_count} unexpected"
    return f"{verdict_of(result)} ({result.expectation_type} {result.kwargs}: {found}; {result.message})"
