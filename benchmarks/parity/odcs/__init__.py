"""Compare imported data contracts (ODCS) with the tool datacontract-cli, which checks the same tables in DuckDB."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from airflow_dq_provider.rules.rule import Rule
from benchmarks import workspace
from benchmarks.parity.comparison import Case, Verdict, Verdicts
from benchmarks.parity.odcs.cases import write_case

__all__ = ["PACKAGES", "check_name", "their_verdicts", "write_case"]

PACKAGES = ("datacontract-cli[duckdb]==1.2.8",)

_VERDICTS = {"passed": Verdict.PASS, "warning": Verdict.WARN, "failed": Verdict.FAIL}
# This maps the last part of an imported rule's id to the types of the checks that datacontract-cli makes from the same
# contract keywords, so that the two sides' verdicts can be paired.
_CHECK_TYPES = {
    "exists": ["field_is_present"],
    "type": ["field_type"],
    "required": ["field_required", "field_primary_key_required"],
    "unique": ["field_unique", "field_primary_key_unique"],
    "primaryKey": ["primary_key_unique"],
    "length": ["field_min_length", "field_max_length"],
    "range": ["field_minimum", "field_maximum", "field_not_equal"],
    "items": ["field_min_items", "field_max_items"],
    "uniqueItems": ["field_unique_items"],
    "pattern": ["field_regex"],
    "enum": ["field_enum"],
    "references": ["field_relationships"],
}
_KEYS = {check_type: key for key, check_types in _CHECK_TYPES.items() for check_type in check_types}


def check_name(rule: Rule) -> str:
    if given_id := re.search(r"(rule_\d+|freshness|retention)$", rule.rule_id):
        return given_id[0]
    before, references, _ = rule.rule_id.partition(".references")
    return before + references


def their_verdicts(python: Path, cases: Sequence[Case]) -> list[Verdicts]:
    home = cases[0].rule_file.parent
    tests = [
        {"contract": str(case.rule_file), "tables": {name: str(path) for name, path in case.tables.items()}}
        for case in cases
    ]
    (home / "tests.json").write_text(json.dumps(tests))
    script = Path(__file__).with_name("run_tool.py")
    found = json.loads(workspace.run(python, "-P", script, "tests.json", folder=home, variables={"HOME": str(home)}))
    return [_worst_by_name(checks) for checks in found]


def _worst_by_name(checks: list[dict[str, str]]) -> Verdicts:
    verdicts = []
    for check in checks:
        parts = (check["model"], check["field"], _KEYS.get(check["type"], check["type"]))
        # datacontract-cli reports a check that it could not run as failed, which must not count as a verdict on the
        # data.
        has_crashed = (check["reason"] or "").startswith(("Error evaluating", "Could not"))
        verdict = Verdict.ERROR if has_crashed else _VERDICTS.get(check["result"], Verdict.ERROR)
        verdicts.append((check["qualityId"] or ".".join(filter(None, parts)), verdict))
    return dict(sorted(verdicts, key=lambda each: list(Verdict).index(each[1])))
