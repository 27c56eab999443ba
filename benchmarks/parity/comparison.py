"""Running a tool and the rules imported from its file on the same tables, and comparing their verdicts."""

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
    """From best to worst. `ERROR` also stands for a check to which a tool gave no verdict."""

    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    ERROR = "error"


Verdicts = dict[str, Verdict]  # By the name that the other tool has for each check.


@dataclass(frozen=True)
class Case:
    """A file of the other tool, and the Parquet files of the tables that it checks."""

    seed: int
    rule_file: Path
    tables: Mapping[str, Path]
    variables: Mapping[str, str] = field(default_factory=dict)
    reference_date: datetime = field(default_factory=lambda: datetime.now(UTC))


class Tool(Protocol):
    """What a module of this package offers for its tool."""

    PACKAGES: tuple[str, ...]  # The pinned requirements of the tool's own environment.

    def write_case(self, seed: int, folder: Path) -> Case: ...

    def their_verdicts(self, python: Path, cases: Sequence[Case]) -> list[Verdicts]:
        """Run the tool with its environment's interpreter. All cases come at once, so that it need start only once."""

    def check_name(self, rule: Rule) -> str:
        """The tool's name for the check that became this rule. Of a check's several rules, the worst verdict counts."""


@dataclass
class Comparison:
    agreed: Counter[Verdict] = field(default_factory=Counter)
    differences: list[str] = field(default_factory=list)

    def summary(self) -> str:
        counts = ", ".join(f"{self.agreed[verdict]:,} {verdict}" for verdict in Verdict)
        total = self.agreed.total() + len(self.differences)
        return f"{self.agreed.total():,} of {total:,} verdicts agree ({counts})."


def compare(tool: Tool, seeds: Iterable[int], folder: Path, spark: "SparkSession | str") -> Comparison:
    """Compare one case for each seed. A check that only one side reports is a difference."""
    cases = []
    for seed in seeds:
        (folder / str(seed)).mkdir(parents=True)
        cases.append(tool.write_case(seed, folder / str(seed)))
    # Compiling all of a tool's files takes longer than the few starts that it would speed up.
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
