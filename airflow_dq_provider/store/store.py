"""The store's operations, each one transaction."""

from functools import cached_property

from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Report, Run, RunStatus
from airflow_dq_provider.store import rules, runs, schema
from airflow_dq_provider.store.database import Database


class Store:
    """Connects, and creates or migrates its tables, on first use."""

    def __init__(self, url: str) -> None:
        self._database = Database(url)

    @cached_property
    def _migrated(self) -> Database:
        if not self._database.read(schema.is_current):
            self._database.write(schema.upgrade)
        return self._database

    def read_rules(self) -> RuleBook:
        """Every rule, disabled and unreadable ones too."""
        return self._migrated.read(rules.read_rules)

    def import_rules(self, book: RuleBook, *, dry_run: bool = False) -> rules.RuleChanges:
        """Add or update by id. Nothing is deleted."""
        return self._migrated.write(lambda connection: rules.import_rules(connection, book, dry_run=dry_run))

    def begin_run(self, run: Run) -> Run:
        """The run with its new attempt, which supersedes every earlier one."""
        return self._migrated.write(lambda connection: runs.begin_run(connection, run))

    def finish_run(self, report: Report) -> None:
        """Replace the run's results, or raise SupersededError if its attempt is no longer open."""
        self._migrated.write(lambda connection: runs.finish_run(connection, report))

    def record_crash(self, run: Run, message: str) -> None:
        """Does nothing if the attempt is no longer open, so the first cause stays."""
        self._migrated.write(lambda connection: runs.end_run(connection, run.ended(RunStatus.ERROR, message)))

    def read_report(self, run_id: str) -> Report | None:
        """The current attempt. It has no results while it runs, or if it crashed."""
        return self._migrated.read(lambda connection: runs.read_report(connection, run_id))

    def recent_runs(self, limit: int) -> list[Run]:
        """Newest first."""
        return self._migrated.read(lambda connection: runs.recent_runs(connection, limit))

    def close(self) -> None:
        self._database.close()
