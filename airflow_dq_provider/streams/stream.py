"""Running a stream as a series of passes.

Each pass reads all rows that have arrived, closes the time windows that need wait for no more rows, and checks them.
"""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.results.run import Report, RunStatus
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.request import Mode, Request
from airflow_dq_provider.runner.runner import announce_crash
from airflow_dq_provider.settings.streaming import Unjudged
from airflow_dq_provider.streams import kept_windows, timeline
from airflow_dq_provider.streams.checkpoint import Checkpoint, files_by_slot, size_of
from airflow_dq_provider.streams.findings import waiting_failures, why_unjudged
from airflow_dq_provider.streams.ledger import SourceState, is_window, lost_columns, moment, new_ledger
from airflow_dq_provider.streams.rules import checkpoint_folder, for_windows, streamed_sources, without_monitors
from airflow_dq_provider.streams.window_run import WindowRun, closed_window

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


_IN_WORDS = {
    Unjudged.LATE: "late",
    Unjudged.MALFORMED: "malformed",
    Unjudged.NO_EVENT_TIME: "with no event time",
    Unjudged.FUTURE: "dated in the future",
}

_NOT_ON_SAIL = "Streams do not run on Sail. Use Spark with Java, or check the files in batches with `dqctl run`."

_log = logging.getLogger("airflow_dq_provider.progress")


@dataclass(frozen=True)
class PassSummary:
    """What one pass of a stream did. A pass reads all rows that have arrived, and checks the windows that closed."""

    rows_read: int
    unjudged: dict[Unjudged, int]  # How many of the rows read fit in no window, by reason.
    windows_judged: int
    # The ids of the windows' runs that failed, including any that the stream had not yet reported when it was last
    # stopped.
    failed_runs: list[str]
    open_windows: list[int]
    kept_windows: list[int]  # The starts of the windows whose rows are kept, to be checked again after a repair.
    closed_until: int | None
    # Failure messages about rows that fit in no window, such as malformed ones, and that no run has recorded yet.
    waiting_failures: list[str]

    @property
    def success(self) -> bool:
        return not (self.failed_runs or self.waiting_failures)

    @property
    def has_news(self) -> bool:
        return bool(self.windows_judged or self.failed_runs or any(self.unjudged.values()))

    def summary(self) -> str:
        unjudged = "".join(f", {count:,} {_IN_WORDS[reason]}" for reason, count in self.unjudged.items() if count)
        failed = f", {len(self.failed_runs):,} failed ({first_few(self.failed_runs)})" if self.failed_runs else ""
        windows = f"{self.windows_judged:,} judged{failed}, {len(self.open_windows):,} open"
        windows += f", {len(self.kept_windows):,} kept to be judged again" if self.kept_windows else ""
        counts = f"Rows: {self.rows_read:,} read{unjudged}. Windows: {windows}."
        return "\n".join([counts, *(f"Failed: {failure}" for failure in self.waiting_failures)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": RunStatus.PASSED if self.success else RunStatus.FAILED,
            "failed_runs": self.failed_runs,
            "waiting_failures": self.waiting_failures,
            "read_count": self.rows_read,
            **{f"{reason}_count": count for reason, count in self.unjudged.items()},
            "open_windows": list(map(moment, self.open_windows)),
            "kept_windows": list(map(moment, self.kept_windows)),
            "closed_until": None if self.closed_until is None else moment(self.closed_until),
        }


@contextmanager
def started(request: Request, where: str | None, *, is_brief: bool) -> Iterator["RunningStream"]:
    """Open the checkpoint and a Spark session, and yield the running stream.

    Mistakes that can be found without Spark are refused before Spark starts. `is_brief` says that the stream will
    handle only the rows that have already arrived, and then stop.
    """
    from airflow_dq_provider.engine.reading.streams.streaming import require_shared
    from airflow_dq_provider.engine.runtime.sail import is_sail
    from airflow_dq_provider.engine.runtime.session import spark_session

    if where == "sail":
        raise UsageError(_NOT_ON_SAIL)
    settings, folder, spark = request.settings, checkpoint_folder(request.settings), None
    with ExitStack() as stack:
        if request.rules_are_in_lake:
            spark = stack.enter_context(spark_session(where, settings))
        sources = streamed_sources(without_monitors(request.choose_rules(spark)), settings, request.variables)
        wanted = new_ledger(request.settings.streaming, settings.time_zone, request.selection, sources, time.time())
        if request.run.is_trial:
            # A trial run, with other data or rules than the configured ones, gets a checkpoint of its own, so that it
            # takes no rows from the real stream. The trial's checkpoint is a subfolder of the real one, because the
            # cluster is known to reach that place.
            tried = [rule.to_row() for rule in request.written or ()], request.run.given_tables, dict(request.selection)
            folder /= f".trial-{digest(tried)}"
        checkpoint = stack.enter_context(Checkpoint.opened(folder, wanted))
        try:
            spark = spark or stack.enter_context(spark_session(where, settings, sources if is_brief else ()))
            if is_sail(spark):
                raise UsageError(_NOT_ON_SAIL)
            require_shared(spark, folder / "probe")
            yield RunningStream(spark, request, checkpoint)
        except Exception as error:  # Alert the listeners, or nobody would hear that the stream has stopped.
            announce_crash(request.run, error, settings, request.store)
            raise


@dataclass
class RunningStream:
    spark: "SparkSession"
    request: Request
    checkpoint: Checkpoint
    is_first_pass: bool = True

    def take_pass(self, show: Callable[[Report], None], now: float | None = None) -> PassSummary:
        """Read the rows that have arrived, and check the windows that have closed. Returns a summary of that work.

        `show` is called with each window's report as soon as that report is stored.
        """
        ledger, now = self.checkpoint.ledger, time.time() if now is None else now
        read: Counter[str] = Counter()
        for name, source in ledger.sources.items():
            read += self._read(name, source, now)
        timeline.close_windows(ledger, self.request.settings.streaming, now)
        self.checkpoint.commit()
        judged = 0
        if timeline.next_due(ledger) or (self.is_first_pass and ledger.kept):
            sources = {name: self.request.settings.sources[name] for name in ledger.sources}
            rules = for_windows(without_monitors(self.request.choose_rules(self.spark)), sources)
            for report in chain(self._judge_kept_windows(rules), self._judge_closed_windows(rules)):
                if not report.success:
                    ledger.failed_runs.append(report.run_id)
                self.checkpoint.commit()
                show(report)
                judged += 1
            self.checkpoint.commit()
        self.is_first_pass = False
        unjudged = {reason: read[reason] for reason in Unjudged}
        failed, waiting = list(ledger.failed_runs), waiting_failures(ledger, self.request.run, self.request.store)
        kept = sorted(each.window.start for each in ledger.kept)
        return PassSummary(read.total(), unjudged, judged, failed, ledger.windows, kept, ledger.closed_until, waiting)

    def acknowledge(self) -> None:
        """Clear the saved list of failed runs, once the caller has shown them to the user.

        Until this is called, a restarted stream reports those runs again.
        """
        if self.checkpoint.ledger.failed_runs:
            self.checkpoint.ledger.failed_runs = []
            self.checkpoint.save()

    def _read(self, name: str, source: SourceState, now: float) -> Counter[str]:
        """Copy a source's new rows into the checkpoint, where they wait for their window to close.

        Returns the number of rows read, by the start of their window or by the reason why they fit in no window.
        """
        from airflow_dq_provider.engine.reading.streams.streaming import (
            open_stream,
            report_hidden_records,
            spooling,
            survey,
        )

        checkpoint, settings = self.checkpoint, self.request.settings
        ledger = checkpoint.ledger
        read: Counter[str] = Counter()
        with spooling(self.spark, settings):
            if stream := open_stream(self.spark, name, settings.sources[name], source.columns, ledger.window, now):
                checkpoint.require_unchanged(lost_columns(name, source.columns, stream.columns))
                if source.columns != stream.columns:
                    source.columns = stream.columns
                    checkpoint.save()
                stream.land(checkpoint.progress(source), checkpoint.landing(source), source.last_batch)
            for batch in checkpoint.landed(source):
                report_hidden_records(
                    self.spark, batch, settings.sources[name], settings.time_zone, ledger.closed_until
                )
                arrivals = survey(self.spark, batch)
                sizes = {slot: size_of(files) for slot, files in files_by_slot(batch).items()}
                timeline.count_batch(ledger, self.request.settings.streaming, source, arrivals, sizes, now)
                source.last_batch = int(batch.name)
                checkpoint.commit()
                for arrival in arrivals:
                    read[timeline.slot_for(ledger, arrival.slot)] += arrival.rows
        if read:
            _log.info("%s: rows read: %s", name, f"{read.total():,}")
        for reason in (Unjudged(slot) for slot in read if not is_window(slot)):
            _log.warning("%s: %s", name, why_unjudged(reason, read[reason]))
        return read

    def _judge_closed_windows(self, rules: RuleBook) -> Iterator[Report]:
        ledger, settings = self.checkpoint.ledger, self.request.settings.streaming
        while due := timeline.next_due(ledger):
            _log.info("Window of %s", moment(due.start).isoformat())
            window = closed_window(ledger, settings, due)
            report = WindowRun(self.spark, self.checkpoint, window).report(self.request, rules)
            piles = {
                name: pile for name, source in ledger.sources.items() if (pile := source.piles.get(str(due.start)))
            }
            kept_windows.keep_if_unpublished(ledger, window, piles, report, settings.kept_windows)
            timeline.mark_checked(ledger, due)
            yield report

    def _judge_kept_windows(self, rules: RuleBook) -> Iterator[Report]:
        """Check again the windows whose rows were kept after a failure, and yield the report of each stored run.

        A window whose own rules had failed gets a dry run first. If the dry run fails in the same way, nothing has been
        repaired: no run is stored, and the window moves to the end of the queue. To save time, other windows with the
        same failures are then skipped until the next call.
        """
        ledger, request = self.checkpoint.ledger, self.request
        kept_windows.forget_deleted(self.checkpoint)
        unrepaired = []
        for kept in list(ledger.kept):
            if kept.obstacles in unrepaired or kept not in ledger.kept:
                continue
            _log.info("Trying again the window of %s", moment(kept.window.start).isoformat())
            again = WindowRun(self.spark, self.checkpoint, kept.window, is_first_run=False)
            dry_run = replace(request, mode=Mode.DRY)
            # `kept.obstacles` lists the failures of the window's own run. If the list is empty, a failure in another
            # run kept the outputs from being written. A dry run would not see that failure, so the window gets a real
            # run at once.
            if kept.obstacles and kept_windows.obstacles_in(again.report(dry_run, rules)) == kept.obstacles:
                ledger.kept.remove(kept)
                ledger.kept.append(kept)
                unrepaired.append(kept.obstacles)
                continue
            report = again.report(request, rules)
            ledger.kept.remove(kept)
            most = request.settings.streaming.kept_windows
            kept_windows.keep_if_unpublished(ledger, kept.window, kept.piles, report, most)
            if not kept.obstacles and report.run.withheld_outputs:
                unrepaired.append(kept.obstacles)
            yield report
