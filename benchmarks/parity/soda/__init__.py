"""Compare imported SodaCL checks with Soda Core 3 itself, which runs on DuckDB."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from airflow_dq_provider.rules.rule import Rule
from benchmarks import workspace
from benchmarks.parity.comparison import Case, Verdict, Verdicts
from benchmarks.parity.soda.cases import write_case

__all__ = ["PACKAGES", "check_name", "their_verdicts", "write_case"]

# Soda imports distutils, which Python 3.12 has only through setuptools. DuckDB needs pytz for times with a zone.
PACKAGES = ("soda-core-duckdb==3.5.6", "duckdb==1.0.0", "pytz", "setuptools")


def check_name(rule: Rule) -> str:
    return str(rule.description)


def their_verdicts(python: Path, cases: Sequence[Case]) -> list[Verdicts]:
    """Run Soda on the cases and return its verdicts, adjusted for the one intended difference in docs/soda.md.

    Soda gives no verdict on a metric that is null, and passes one that is NaN. An imported rule must fail on both, or
    warn if the check can only warn.
    """
    home = cases[0].rule_file.parent
    # Soda 3 sends telemetry unless this file in the home folder turns it off.
    (home / ".soda").mkdir()
    (home / ".soda/config.yml").write_text("send_anonymous_usage_stats: false\n")
    scans = [
        {
            "file": str(case.rule_file),
            "tables": {name: str(path) for name, path in case.tables.items()},
            "variables": {"NOW": case.reference_date.isoformat(), **case.variables},
        }
        for case in cases
    ]
    (home / "scans.json").write_text(json.dumps(scans))
    script = Path(__file__).with_name("scan.py")
    found = json.loads(workspace.run(python, "-P", script, "scans.json", folder=home, variables={"HOME": str(home)}))
    without_value = sum(each["lacks_value"] for scan in found for each in scan.values())
    print(f"{without_value:,} checks measured null or NaN, and must not pass here.", file=sys.stderr)
    return [{name: Verdict(each["verdict"]) for name, each in scan.items()} for scan in found]
