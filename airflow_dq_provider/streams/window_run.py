"""A closed window as an ordinary run."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from airflow_dq_provider import job
from airflow_dq_provider.model.outcomes import skipped_results
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, Run
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.model.slices import source_labels
from airflow_dq_provider.model.sources import WINDOW_FOLDER, SourceInWindow
from airflow_dq_provider.store.sealing import saved_settings
from airflow_dq_provider.streams.checkpoint import Checkpoint
from airflow_dq_provider.streams.choosing import source_name
from airflow_dq_provider.streams.findings import Findings, fault_id
from airflow_dq_provider.streams.request import StreamRequest
from airflow_dq_provider.streams.timeline import Due, unwatched_until
from airflow_dq_provider.streams.window_ids import moment, run_id_of, stamp

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True)
class WindowRun:
    spark: "SparkSession"
    request: StreamRequest
    checkpoint: Checkpoint
    due: Due

    def report(self, rules: RuleBook) -> Report:
        request, start = self.request, self.due.start
        run = request.run.model_copy(
            update={
                "run_id": run_id_of(self.checkpoint.ledger, start),
                "reference_date": moment(start),
                "started_at": datetime.now(UTC),
                "is_backfill": False,  # Whatever started it, no other run will tell of this window.
                "settings": saved_settings(request.settings),
                "source_variables": source_labels(request.settings),
            }
        )
        return job.run_job(
            run,
            request.selection,
            request.store,
            lambda run, _: self._drive(run, rules),
            lambda: rules,
            request.settings,
        )

    def _drive(self, run: Run, rules: RuleBook) -> Report:
        store, sources, settings = self.request.store, self.checkpoint.ledger.sources, self._settings()
        skipped = self._skipped(run, rules)
        skipped_ids = {result.rule_id for result in skipped}
        checked = [rule for rule in rules if rule.rule_id not in skipped_ids]
        findings = Findings(
            run,
            level=min(rule.rule_level for rule in rules),
            unjudged={name: source.unjudged for name, source in sources.items()},
            skipped=skipped,
            emptiness=self._emptiness,
            mutes=store.open_mutes() if store else (),
        )
        self._quarantine_unjudged(run, settings)
        book = RuleBook(checked, rules.levels, rules.tables, rules.left_out)
        return job.drive_on(self.spark, run, book, settings, store, self.request.variables, amend=findings.added_to)

    @property
    def _emptiness(self) -> str:
        if self.due.count == 1:
            return "the window has no rows"
        return f"the window has no rows, nor have the {self.due.count - 1:,} after it, which get no run"

    def _skipped(self, run: Run, rules: RuleBook) -> list[Result]:
        start, sources, results = self.due.start, self.checkpoint.ledger.sources, []
        for name, source in sources.items():
            if start in source.windows:
                continue
            its_rules = [rule for rule in rules if source_name(rule.table_name, sources) == name]
            if unwatched_until(source, start) > start:
                cause = "the source goes by processing time, and was not read during this window"
                results += skipped_results(run, its_rules, cause)
            elif self.request.streaming.allow_empty_windows:
                results += skipped_results(run, its_rules, self._emptiness)
        return results

    def _settings(self) -> Settings:
        """Each stream is the window's spool, and its clean output a folder of the window's own."""
        settings, ledger, start = self.request.settings, self.checkpoint.ledger, self.due.start
        sources = dict(settings.sources)
        for name, state in ledger.sources.items():
            (spool := self.checkpoint.spool(state, start)).mkdir(parents=True, exist_ok=True)
            fields: dict[str, Any] = dict(sources[name]) | {"spool": spool, "columns": state.columns}
            if clean := sources[name].clean:
                fields["clean"] = clean.model_copy(update={"path": f"{clean.path}/{WINDOW_FOLDER}={stamp(start)}"})
            sources[name] = SourceInWindow.model_construct(**fields, start=start, end=start + ledger.window)
        return settings.model_copy(update={"sources": sources})

    def _quarantine_unjudged(self, run: Run, settings: Settings) -> None:
        from airflow_dq_provider.engine.reading.streaming import spooling
        from airflow_dq_provider.engine.tables import Tables
        from airflow_dq_provider.engine.writing.outputs import quarantine_unjudged

        for name, source in self.checkpoint.ledger.sources.items():
            if source.unjudged and settings.sources[name].quarantine:
                folders = {fault_id(name, reason): self.checkpoint.spool(source, reason) for reason in source.unjudged}
                with spooling(self.spark, settings):
                    dataset = Tables(self.spark, settings, run.reference_date, {}).open(name)
                    quarantine_unjudged(run.run_id, dataset, folders)
