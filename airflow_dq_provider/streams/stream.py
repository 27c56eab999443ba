"""Running a stream, in passes: read all that has arrived, move the watermark, and judge the windows behind it."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_dq_provider import job
from airflow_dq_provider.model.run import Report
from airflow_dq_provider.model.streaming import Unjudged
from airflow_dq_provider.streams import timeline
from airflow_dq_provider.streams.changes import lost_columns, new_ledger
from airflow_dq_provider.streams.checkpoint import Checkpoint, files_by_slot, size_of
from airflow_dq_provider.streams.choosing import checkpoint_folder, for_windows, streamed_sources
from airflow_dq_provider.streams.findings import waiting_failures, why_unjudged
from airflow_dq_provider.streams.ledger import SourceState, is_window
from airflow_dq_provider.streams.passes import Pass
from airflow_dq_provider.streams.request import StreamRequest
from airflow_dq_provider.streams.window_ids import moment
from airflow_dq_provider.streams.window_run import WindowRun

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_log = logging.getLogger("airflow_dq_provider.progress")


@contextmanager
def started(request: StreamRequest, where: str | None, *, is_brief: bool) -> Iterator["RunningStream"]:
    """Whatever can be refused without Spark is refused before it starts."""
    from airflow_dq_provider.engine.reading.streaming import require_shared
    from airflow_dq_provider.engine.runtime.session import spark_session

    settings, folder, spark = request.settings, checkpoint_folder(request.settings), None
    with ExitStack() as stack:
        if request.rules_are_in_lake:
            spark = stack.enter_context(spark_session(where, settings))
        sources = streamed_sources(request.read_rules(), settings, request.variables)
        wanted = new_ledger(request.streaming, settings.time_zone, request.selection, sources, time.time())
        checkpoint = stack.enter_context(Checkpoint.opened(folder, wanted))
        try:
            spark = spark or stack.enter_context(spark_session(where, settings, sources if is_brief else ()))
            require_shared(spark, folder / "probe")
            yield RunningStream(spark, request, checkpoint)
        except Exception as error:  # A stream that has stopped would otherwise be an outage that nobody hears of.
            job.announce_crash(request.run, error, settings, request.store)
            raise


@dataclass(frozen=True)
class RunningStream:
    spark: "SparkSession"
    request: StreamRequest
    checkpoint: Checkpoint

    def take_pass(self, show: Callable[[Report], None], now: float | None = None) -> Pass:
        """`show` gets each window's report as soon as it is stored."""
        ledger, now = self.checkpoint.ledger, time.time() if now is None else now
        read: Counter[str] = Counter()
        for name, source in ledger.sources.items():
            read += self._read(name, source, now)
        timeline.advance(ledger, self.request.streaming, now)
        self.checkpoint.commit()
        judged = self._judge_closed_windows(show)
        unjudged = {reason: read[reason] for reason in Unjudged}
        failed, waiting = list(ledger.failed_runs), waiting_failures(ledger, self.request.run, self.request.store)
        return Pass(read.total(), unjudged, judged, failed, ledger.windows, ledger.closed_until, waiting)

    def acknowledge(self) -> None:
        """The pass's verdict has been given. Until then a restart gives it again."""
        if self.checkpoint.ledger.failed_runs:
            self.checkpoint.ledger.failed_runs = []
            self.checkpoint.save()

    def _read(self, name: str, source: SourceState, now: float) -> Counter[str]:
        """How many rows came, by slot."""
        from airflow_dq_provider.engine.reading.streaming import open_stream, spooling, survey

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
                arrivals = survey(self.spark, batch)
                sizes = {slot: size_of(files) for slot, files in files_by_slot(batch).items()}
                timeline.take_in(ledger, self.request.streaming, source, arrivals, sizes, now)
                source.last_batch = int(batch.name)
                checkpoint.commit()
                for arrival in arrivals:
                    read[timeline.slot_for(ledger, arrival.slot)] += arrival.rows
        if read:
            _log.info("%s: rows read: %s", name, f"{read.total():,}")
        for reason in (Unjudged(slot) for slot in read if not is_window(slot)):
            _log.warning("%s: %s", name, why_unjudged(reason, read[reason]))
        return read

    def _judge_closed_windows(self, show: Callable[[Report], None]) -> int:
        ledger, count = self.checkpoint.ledger, 0
        if not timeline.next_due(ledger):
            return 0
        sources = {name: self.request.settings.sources[name] for name in ledger.sources}
        rules = for_windows(self.request.read_rules(), sources)
        while due := timeline.next_due(ledger):
            _log.info("Window of %s", moment(due.start).isoformat())
            report = WindowRun(self.spark, self.request, self.checkpoint, due).report(rules)
            timeline.settle(ledger, due)
            if not report.success:
                ledger.failed_runs.append(report.run_id)
            self.checkpoint.commit()
            show(report)
            count += 1
        return count
