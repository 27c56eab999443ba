"""Keeping the rows of stream windows whose outputs were not written, to check them again after a repair."""

import logging

from airflow_dq_provider.results.result import Status
from airflow_dq_provider.results.run import Report
from airflow_dq_provider.streams.checkpoint import Checkpoint
from airflow_dq_provider.streams.ledger import ClosedWindow, KeptWindow, Ledger, Pile, moment

_log = logging.getLogger("airflow_dq_provider.progress")


def obstacles_in(report: Report) -> list[tuple[str, str]]:
    """List what stops a window's outputs from being written: rules that fail the run, and tables that lose every row.

    Examples are `("id_not_null", "failed")` and `("orders", "emptied")`. Two runs with equal lists failed in the same
    way.
    """
    emptied = [(each.table_name, "emptied") for each in report.stats if each.input_count and each.output_count == 0]
    broken = filter(report.run.fail_on.for_the_data.is_broken_by, report.results)
    return sorted([*((result.rule_id, result.status.value) for result in broken), *emptied])


def keep_if_unpublished(
    ledger: Ledger, window: ClosedWindow, piles: dict[str, Pile], report: Report, most: int
) -> None:
    """Keep a window's rows in the checkpoint, to check them again, if a repair could change the run's outcome.

    That is so if the window's clean output was not written for a fixable reason, such as a failed rule, or if a rule
    that could not be evaluated failed the run. A trial run, with other data or rules than the configured ones, keeps
    nothing. If more than `most` windows are kept, the rows of the oldest are deleted.
    """
    obstacles = obstacles_in(report)
    has_error = any(status == Status.ERROR for _, status in obstacles)
    if piles and (report.awaits_repair or has_error) and not report.run.is_trial:
        ledger.kept.append(KeptWindow(window=window, piles=piles, obstacles=obstacles))
    while len(ledger.kept) > most:
        ledger.kept.remove(oldest := min(ledger.kept, key=lambda each: each.window.start))
        _log.warning(
            "The rows of the unpublished window of %s are deleted, as streaming.kept_windows is %d.",
            moment(oldest.window.start).isoformat(),
            most,
        )


def forget_deleted(checkpoint: Checkpoint) -> None:
    """Stop keeping a window for another try if its rows are partly or wholly gone from the checkpoint.

    Deleting its folder is how a user gives up a window. A window that has lost only some rows is given up too, so that
    the rest is never written out as if it were the whole window.
    """
    ledger = checkpoint.ledger
    for kept in list(ledger.kept):
        start = kept.window.start
        if not all(checkpoint.holds(ledger.sources[name], start, pile) for name, pile in kept.piles.items()):
            _log.warning("The window of %s is given up, as its rows are gone.", moment(start).isoformat())
            ledger.kept.remove(kept)
