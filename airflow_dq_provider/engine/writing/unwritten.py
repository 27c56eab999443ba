"""The results of a run that was judged, and then could not write its outputs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from airflow_dq_provider.model.errors import DQError, StoreError
from airflow_dq_provider.model.run import Report, RunStatus

_log = logging.getLogger("airflow_dq_provider.progress")


@contextmanager
def keeping_results(report: Report) -> Iterator[None]:
    """If writing fails, the results are logged, and go with the error as its `report`. The run has no verdict."""
    try:
        yield
    except StoreError:
        raise
    except DQError as error:
        from airflow_dq_provider.formats.console import render_report

        error.report = replace(report, run=report.run.ended(RunStatus.ERROR, str(error)))
        _log.error("%s", render_report(error.report, problems_only=True))
        raise
