"""Saving results to a private file when the store cannot take them, and storing them from that file later."""

import logging
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp

from pydantic import TypeAdapter
from sqlalchemy import Connection

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import StoreError, SupersededError, UsageError
from airflow_dq_provider.reports.console import render_report
from airflow_dq_provider.results.run import Report, RunStatus
from airflow_dq_provider.store import runs
from airflow_dq_provider.store.store import Store
from airflow_dq_provider.store.tables import dq_runs

_FORMAT = 2

_log = logging.getLogger("airflow_dq_provider.progress")


@contextmanager
def keeping(report: Report) -> Iterator[None]:
    """If the block fails to write to the store, save the report to a file for `dqctl store recover`.

    The report is also logged, because a Spark driver's disk may vanish when the driver ends.
    """
    try:
        yield
    except SupersededError:
        raise
    except StoreError as error:
        _log.error("These results are not in the store:\n%s", render_report(report))
        try:
            command = shlex.join(["dqctl", "store", "recover", str(_write(report))])
        except (OSError, RuntimeError):
            raise StoreError(f"{error} The results are only in the log. Run again.") from None
        raise StoreError(f"{error} Then run again, or store the results that were kept with: {command}") from None


def _write(report: Report) -> Path:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "airflow-dq-provider")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    rows = {name: [dict(row) for row in getattr(report, name)] for name in ("results", "stats", "samples")}
    rows |= {name: [each._asdict() for each in getattr(report, name)] for name in ("earlier_values", "profiles")}
    descriptor, name = mkstemp(prefix="unsaved-", suffix=".json", dir=folder)
    with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
        file.write(exact_json.dumps({"format": _FORMAT, "report": {"run": dict(report.run), **rows}}))
    return Path(name)


def store_kept(store: Store, path: Path) -> Report:
    """Store the report that `keeping` saved, and delete its file. Raises if the run has had a later attempt."""
    try:
        document = exact_json.loads(path.read_text(encoding="utf-8"))
        if document["format"] > _FORMAT:
            raise UsageError(f"{path} was written by a newer airflow-dq-provider. Upgrade the package.")
        # Files in format 1 lack the field `is_held_back`, which marks a rule that was skipped because an earlier level
        # failed. It is recovered from the result's message.
        if document["format"] == 1:
            for result in document["report"]["results"]:
                result["is_held_back"] = (result["message"] or "").startswith("not run, as")
        report = TypeAdapter(Report).validate_python(document["report"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"Cannot read the results in {path} ({type(error).__name__}). Check the path.") from None

    def finish(connection: Connection) -> None:
        has_crashed = dq_runs.c.status == RunStatus.ERROR
        this_attempt = (dq_runs.c.run_id == report.run_id) & (dq_runs.c.attempt == report.run.attempt)
        connection.execute(dq_runs.update().where(this_attempt, has_crashed), {"status": RunStatus.RUNNING})
        runs.finish_run(connection, report)

    store.write(finish)
    path.unlink()
    return report
