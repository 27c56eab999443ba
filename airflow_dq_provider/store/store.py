"""The class `Store`, through which the rest of the package reads and writes rules, runs and results."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Self, TypeVar

from sqlalchemy import Connection

from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.results.publications import Publication
from airflow_dq_provider.results.result import Result, Sample
from airflow_dq_provider.results.run import Ending, Report, Run, RunStatus
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import EncryptionSettings, Settings, StoreSettings
from airflow_dq_provider.settings.source_labels import source_label
from airflow_dq_provider.store import mutes, publications, rules, runs, schema, secrets, slices
from airflow_dq_provider.store.database import Database, full_url
from airflow_dq_provider.store.secrets import Cipher

T = TypeVar("T")


class Store:
    """The database of rules and results.

    A Store connects on first use, and then creates or migrates its tables unless `auto_migrate` is off.
    """

    def __init__(self, url: str, *, auto_migrate: bool = True) -> None:
        self._database = Database(url)
        self._auto_migrate = auto_migrate

    @classmethod
    def from_settings(cls, settings: StoreSettings) -> Self:
        return cls(full_url(settings), auto_migrate=settings.auto_migrate)

    @classmethod
    def for_reading(cls, settings: StoreSettings) -> Self | None:
        """A Store that never creates or migrates tables, or None if the store has not been created yet."""
        store = cls(full_url(settings), auto_migrate=False)
        return store if store._database.exists and store._database.read(schema.is_created) else None

    @cached_property
    def _migrated(self) -> Database:
        if self._auto_migrate:
            self.upgrade()
        elif not self._database.read(schema.is_current):
            raise UsageError(
                "The store's tables are missing or out of date, and this process may not migrate them. Run "
                "`dqctl store upgrade` with an account that may, or give it the output of `dqctl store upgrade --sql`."
            )
        return self._database

    def upgrade(self) -> bool:
        """Create or migrate the tables, and say whether there was anything to do."""
        outdated = not self._database.read(schema.is_current)
        if outdated:
            self._database.write(partial(schema.upgrade, schema=self._database.schema))
        return outdated

    def upgrade_sql(self) -> str:
        """The statements that `upgrade` would run. The store is only read."""
        return self._database.read(partial(schema.upgrade_sql, schema=self._database.schema))

    def read(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in a transaction that sees one consistent snapshot of the store."""
        return self._migrated.read(work)

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction, and again if it lost a race with another writer."""
        return self._migrated.write(work)

    def read_rules(self) -> RuleBook:
        """Every stored rule, including those that are disabled or cannot be parsed."""
        return self._migrated.read(rules.read_rules)

    def import_rules(
        self,
        book: RuleBook,
        *,
        dry_run: bool = False,
        sync: rules.Sync | None = None,
        check: Callable[[RuleBook], None] | None = None,
        by: str | None = None,
    ) -> rules.RuleChanges:
        """Add or update the rules, levels and table options in `book`.

        Nothing is deleted, but `sync` disables rules that were once imported and are now gone. `check` is given all
        rules as they would be after the import, and may raise to refuse the import.
        """
        work = partial(rules.import_rules, book=book, dry_run=dry_run, sync=sync, check=check)
        return self._migrated.write(partial(work, author=Author.of_this_process(by)))

    def open_mutes(self) -> list[Mute]:
        """The mutes that are in force now, by the clock and not by any run's reference date."""
        return list(self._migrated.read(mutes.open_mutes).values())

    def add_mute(self, mute: Mute) -> None:
        self._migrated.write(partial(mutes.add_mute, mute=mute, author=Author.of_this_process(mute.muted_by)))

    def require_open(self, run: Run) -> None:
        """Raise SupersededError if this attempt of the run has ended, or a later attempt has begun."""
        self._migrated.read(partial(runs.require_open, run=run))

    def read_samples(self, run_id: str) -> list[Sample]:
        """A run's samples of failing rows as they are stored, which may be encrypted."""
        return self._migrated.read(partial(runs.read_samples, run_id=run_id))

    def rotate_key(self, encryption: EncryptionSettings) -> int:
        """Encrypt every encrypted value again with the current secret, and return the number of values.

        Each run's values are rewritten in a transaction of their own.
        """
        rotate = partial(secrets.rotate_run, cipher=Cipher(encryption))
        return sum(self._migrated.write(partial(rotate, run_id=each)) for each in self._migrated.read(runs.run_ids))

    def begin_run(self, run: Run) -> Run:
        """Record a new attempt of the run, which supersedes all earlier ones. Returns the run with its `attempt`."""
        begun = self._migrated.write(lambda connection: runs.begin_run(connection, run))
        self.end_lost_runs()
        return begun

    def beat(self, run: Run, *, is_handed_over: bool = False) -> None:
        """Record a heartbeat of the run's attempt. A store error is ignored, so that it does not stop the run."""
        with suppress(StoreError):
            self._migrated.write(partial(runs.beat, run=run, is_handed_over=is_handed_over))

    @contextmanager
    def beating(self, run: Run) -> Iterator[None]:
        """Record heartbeats of the run from a background thread until the block ends."""
        has_ended = threading.Event()

        def keep_beating() -> None:
            while not has_ended.wait(runs.HEARTBEAT_SECONDS):
                self.beat(run)

        threading.Thread(target=keep_beating, daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()

    def end_lost_runs(self) -> None:
        """Record as crashed the runs whose process has died, or has been silent for ten minutes.

        An error of the store is ignored, so that an account that may only read can call this too.
        """
        database = self._migrated
        with suppress(StoreError):
            for run in database.read(runs.lost_runs):
                database.write(partial(runs.end_as_lost, run=run))

    def finish_run(self, report: Report) -> None:
        """Store the run's outcome, and replace any results of its earlier attempts.

        Raises SupersededError if this attempt has already ended, or a later attempt has begun.
        """
        self._migrated.write(lambda connection: runs.finish_run(connection, report))

    def add_publications(self, found: Sequence[Publication]) -> None:
        self._migrated.write(partial(publications.add_publications, publications=found))

    def record_crash(self, run: Run, message: str, ending: Ending | None = None) -> None:
        """Record that the attempt crashed. If it has already ended, nothing changes, so the first cause is kept."""
        self._migrated.write(lambda connection: runs.end_run(connection, run.ended(RunStatus.ERROR, message, ending)))

    def read_report(self, run_id: str) -> Report | None:
        """The report of a run's current attempt, or None if the store has no such run.

        The report has no results while the attempt runs, or if the attempt crashed before any rule was judged.
        """
        return self._migrated.read(lambda connection: runs.read_report(connection, run_id))

    def named_report(self, run_id: str) -> Report:
        """Like `read_report`, for a run id that a user typed: an unknown id raises UsageError."""
        if report := self.read_report(run_id):
            return report
        raise UsageError(f"The store has no run {run_id!r}. See the latest with `dqctl results --last 10`.")

    def recent_runs(self, limit: int) -> list[Run]:
        """The runs that started last, newest first."""
        return self._migrated.read(lambda connection: runs.recent_runs(connection, limit))

    def latest_reports(self) -> list[Report]:
        """The reports of the run that started last, and of the runs that belong with it.

        Those are the other runs of its DAG run, sorted by level; or the other dates that its Spark job checked; or the
        other time windows that its `dqctl stream` process checked.
        """
        return self._migrated.read(runs.latest_reports)

    def reports_of_dag_run(self, dag_id: str, dag_run_id: str) -> list[Report]:
        """The reports of all runs of one Airflow DAG run, oldest first."""
        return self._migrated.read(lambda connection: runs.reports_of_dag_run(connection, dag_id, dag_run_id))

    def standing_results(
        self, run: Run, settings: Settings, table_name: str, partition_value: str | None
    ) -> list[Result]:
        """What other runs found in the data that `run` reads from a table: the current result of each rule.

        Failures of built-in checks, such as `orders:empty`, are included unless a later run has shown that they are
        over.

        A run that was given no reference date reads an unpartitioned table as it is now, so results of every reference
        date are considered. The rules may since have been disabled or deleted, and `muted` is as it was when they ran.
        """
        source = source_label(settings.variables_of_source(table_name))
        return self.read(lambda db: slices.standing_results(db, run, table_name, source, partition_value))
