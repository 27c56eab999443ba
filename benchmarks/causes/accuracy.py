# mypy: disable-error-code="import-untyped"
"""Run each table with a planted fault through `dqctl run` and `dqctl explain`, and check the first cause named."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from typer.testing import CliRunner

from airflow_dq_provider.cli.app import app
from airflow_dq_provider.results.causes import FILE_COLUMN, Cause
from benchmarks.causes.cases import Case, cases, rows_with
from benchmarks.work import BenchmarkError


def measure(tables: Mapping[str, pd.DataFrame], seed: int) -> Iterator[str]:
    """Yield a line for each case that `dqctl explain` got wrong, and the totals. A Spark session must be running."""
    for has_cause, title in ((True, "Right cause first"), (False, "Nothing named")):
        right, tried = Counter[str](), Counter[str]()
        for case in cases(tables, seed, has_cause=has_cause):
            causes = [Cause(**each) for each in explained(case)["causes"]]
            is_right = bool(causes) and _has_the_same_rows(causes[0], case) if has_cause else not causes
            right[case.kind] += is_right
            tried[case.kind] += 1
            if not is_right:
                found = causes[0].text if causes else "nothing"
                yield f"Wrong: {case.table}, {case.kind}: planted {case.cause}, found {found}"
        yield f"{title}: {right.total()} of {tried.total()}"
        yield from (f"  {kind}: {right[kind]} of {count}" for kind, count in tried.items())


def _has_the_same_rows(found: Cause, case: Case) -> bool:
    """Whether the cause that was found covers exactly the rows of the planted cause.

    The columns may differ, because no data could tell apart two descriptions of the same rows.
    """
    frames = [each for each in (case.today, case.yesterday) if each is not None]
    return all(rows_with(found.terms, each).equals(rows_with(case.cause, each)) for each in frames)


def explained(case: Case) -> Any:
    with TemporaryDirectory() as folder, chdir(folder):
        rules = {
            "rules": [{"rule_id": "planted", "table_name": "t", **case.rule}],
            "tables": [{"table_name": "t", "partition_column": "loaded"}],
        }
        Path("rules.json").write_text(json.dumps(rules))
        Path("dq.yaml").write_text("sources: {t: {path: t, format: parquet}}")
        for day, rows, status in (("2024-01-01", case.yesterday, 0), ("2024-01-02", case.today, 1)):
            if rows is not None:
                (partition := Path("t", f"loaded={day}")).mkdir(parents=True)
                for name, in_file in rows.groupby(FILE_COLUMN):
                    in_file.drop(columns=FILE_COLUMN).to_parquet(partition / name, index=False)
                _dqctl(status, "run", "--rules", "rules.json", "--reference-date", day, "--run-id", day)
        return json.loads(_dqctl(0, "explain", "2024-01-02", "planted", "--format", "json"))


def _dqctl(status: int, *arguments: str) -> str:
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    # The log handlers that `dqctl` added write to a stream that CliRunner has now closed, so they are removed.
    logging.getLogger("airflow_dq_provider.progress").handlers.clear()
    if done.exit_code != status:
        raise BenchmarkError(f"`dqctl {' '.join(arguments)}` exited with {done.exit_code}:\n{done.output}")
    return done.stdout
