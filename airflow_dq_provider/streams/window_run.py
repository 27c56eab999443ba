"""Checking a stream's closed window as an ordinary run."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_dq_provider.results.run import WINDOW_RUN_ID, Report
from airflow_dq_provider.rules.rule import spelling_among, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner import runner
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.source_labels import source_labels
from airflow_dq_provider.settings.sources import WINDOW_FOLDER, SourceInWindow
from airflow_dq_provider.settings.streaming import StreamingSettings, Unjudged
from airflow_dq_provider.store.secrets import saved_settings
from airflow_dq_provider.streams.checkpoint import Checkpoint
from airflow_dq_provider.streams.findings import WindowAdditions, fault_id
from airflow_dq_provider.streams.ledger import ClosedWindow, Ledger, moment
from airflow_dq_provider.streams.timeline import unwatched_until

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def closed_window(ledger: Ledger, settings: StreamingSettings, due: ClosedWindow) -> ClosedWindow:
    skipped = {}
    for name, source in ledger.sources.items():
        if due.start in source.windows:
            continue
        if unwatched_until(source, due.start) > due.start:
            skipped[name] = "the source goes by processing time, and was not read during this window"
        # With `allow_empty_windows`, the rules of a source with no rows in this window are skipped. A stuck source is
        # an exception: its rows keep arriving but are all late, so its empty window still fails.
        elif settings.allow_empty_windows and not (source.is_stuck and Unjudged.LATE in source.piles):
            skipped[name] = _emptiness(due.count)
    unjudged = {name: source.unjudged for name, source in ledger.sources.items()}
    return ClosedWindow(start=due.start, count=due.count, skipped=skipped, unjudged=unjudged)


def _emptiness(windows: int) -> str:
    if windows == 1:
        return "the window has no rows"
    return f"the window has no rows, nor have the {windows - 1:,} after it, which get no run"


@dataclass(frozen=True)
class WindowRun:
    """Checks the rows of one closed stream window as an ordinary run.

    The object is also that run's launcher: `runner.run` calls `launch`, which does the checks on the stream's Spark
    session.
    """

    spark: "SparkSession"
    checkpoint: Checkpoint
    window: ClosedWindow
    is_first_run: bool = True

    def report(self, stream: Request, rules: RuleBook) -> Report:
        window, ledger = self.window, self.checkpoint.ledger
        causes = {rule: window.skipped.get(spelling_among(rule.table_name, ledger.sources) or "") for rule in rules}
        findings = WindowAdditions(
            level=min(rule.rule_level for rule in rules),
            unjudged=window.unjudged,
            skipped={rule: cause for rule, cause in causes.items() if cause},
            emptiness=_emptiness(window.count),
            mutes=stream.store.open_mutes() if stream.store else (),
            owners={name: rules.options_of(name).owner for name in window.unjudged},
        )
        checked = RuleBook((rule for rule in rules if not causes[rule]), rules.levels, rules.tables, rules.left_out)
        request = replace(stream, settings=self._settings(stream.settings), chosen=checked, amend=findings.added_to)
        request = request.with_run(
            # A window's run id is the same after a restart, so checking the window again replaces its results.
            run_id=f"stream-{ledger.stream_id}-{_stamp(window.start)}-{ledger.window}s",
            reference_date=moment(window.start),
            started_at=datetime.now(UTC),
            # A window is never marked as a backfill, however old it is. Listeners may ignore backfills, and no other
            # run would alert on this window.
            is_backfill=False,
            settings=saved_settings(stream.settings),
            source_variables=source_labels(stream.settings),
        )
        return runner.run(request, self)

    def launch(self, request: Request) -> Report:
        if self.is_first_run and not request.run.is_trial:
            self._quarantine_unjudged(request)
        return runner.drive(request, self.spark)

    def _settings(self, settings: Settings) -> Settings:
        """The settings for this window's run.

        Each streamed source reads the window's rows from the checkpoint, and writes its clean output to a folder for
        that window.
        """
        ledger, start = self.checkpoint.ledger, self.window.start
        sources = dict(settings.sources)
        for name, state in ledger.sources.items():
            (spool := self.checkpoint.spool(state, start)).mkdir(parents=True, exist_ok=True)
            fields: dict[str, Any] = dict(sources[name]) | {"spool": spool, "columns": state.columns}
            fields |= {"start": start, "end": start + ledger.window, "clean_folder": f"{WINDOW_FOLDER}={_stamp(start)}"}
            sources[name] = SourceInWindow.model_construct(**fields)
        return settings.model_copy(update={"sources": sources})

    def _quarantine_unjudged(self, request: Request) -> None:
        from airflow_dq_provider.engine.reading.streams.streaming import spooling
        from airflow_dq_provider.engine.reading.tables import Tables
        from airflow_dq_provider.engine.writing.outputs import quarantine_unjudged

        run, settings = request.run, request.settings
        for name, source in self.checkpoint.ledger.sources.items():
            if source.unjudged and settings.sources[name].quarantine:
                folders = {fault_id(name, reason): self.checkpoint.spool(source, reason) for reason in source.unjudged}
                with spooling(self.spark, settings):
                    dataset = Tables(self.spark, settings, run.reference_date, {}).open(name)
                    quarantine_unjudged(run.run_id, dataset, folders)


def narrowed_to_window(settings: Settings, report: Report) -> Settings:
    """The settings with which `dqctl rows` finds a run's rows again.

    If the report is of a stream's window, the sources that it checked are narrowed to that window.
    """
    if not (found := WINDOW_RUN_ID.fullmatch(report.run_id)):
        return settings
    start, checked = int(report.run.reference_date.timestamp()), {table_key(stats.table_name) for stats in report.stats}
    narrowed = {
        name: SourceInWindow.model_construct(**dict(source), start=start, end=start + int(found["seconds"]))
        for name, source in settings.sources.items()
        if table_key(name) in checked
    }
    return settings.model_copy(update={"sources": settings.sources | narrowed})


def _stamp(start: int) -> str:
    return f"{moment(start):%Y%m%dT%H%M%SZ}"
