"""The store's operations, each one transaction."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Self, TypeVar

from sqlalchemy import Connection

from airflow_dq_provider.common.errors import StoreError, UsageError
from airflow_dq_provider.results.result import Result, Sample
from airflow_dq_provider.results.run import Report, Run, RunStatus
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.rules.mutes import Mute
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import EncryptionSettings, Settings, StoreSettings
from airflow_dq_provider.settings.source_labels import source_label
from airflow_dq_provider.store import liveness, mutes, rules, runs, schema, secrets, slices
from airflow_dq_provider.store.database import Database, full_url
from airflow_dq_provider.store.encryption import Cipher

T = TypeVar("T")


class Store:
    """Connects on first use, and then creates or migrates its tables unless `auto_migrate` is off."""

    def __init__(self, url: str, *, auto_migrate: bool = True) -> None:
        self._database = Database(url)
        self._auto_migrate = auto_migrate

    @classmethod
    def from_settings(cls, settings: StoreSettings) -> Self:
        return cls(full_url(settings), auto_migrate=settings.auto_migrate)

    @classmethod
    def for_reading(cls, settings: StoreSettings) -> Self | None:
        """It neither creates nor migrates anything. None if the store has not been created yet."""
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
        """Run `work` on one snapshot."""
        return self._migrated.read(work)

    def write(self, work: Callable[[Connection], T]) -> T:
        """Run `work` in one transaction, and again if it lost a race with another writer."""
        return self._migrated.write(work)

    def read_rules(self) -> RuleBook:
        """Every rule, disabled and unreadable ones too."""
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
        """Add or update by id. Nothing is deleted. `check` sees all rules as they would be, and may refuse them."""
        work = partial(rules.import_rules, book=book, dry_run=dry_run, sync=sync, check=check)
        return self._migrated.write(partial(work, author=Author.of_this_process(by)))

    def open_mutes(self) -> list[Mute]:
        """Those that have not ended, by the clock."""
        return list(self._migrated.read(mutes.open_mutes).values())

    def add_mute(self, mute: Mute) -> None:
        self._migrated.write(partial(mutes.add_mute, mute=mute, author=Author.of_this_process(mute.muted_by)))

    def require_open(self, run: Run) -> None:
        """Raise SupersededError unless this is the run's open attempt."""
        self._migrated.read(partial(runs.require_open, run=run))

    def read_samples(self, run_id: str) -> list[Sample]:
        """As they are stored, so perhaps encrypted."""
        return self._migrated.read(partial(runs.read_samples, run_id=run_id))

    def rotate_key(self, encryption: EncryptionSettings) -> int:
        """Encrypt each encrypted value again with the current secret, one run in a transaction. Returns how many."""
        rotate = partial(secrets.rotate_run, cipher=Cipher(encryption))
        return sum(self._migrated.write(partial(rotate, run_id=each)) for each in self._migrated.read(runs.run_ids))

    def begin_run(self, run: Run) -> Run:
        """The run with its new attempt, which supersedes every earlier one."""
        begun = self._migrated.write(lambda connection: runs.begin_run(connection, run))
        self.end_lost_runs()
        return begun

    def beat(self, run: Run, *, is_handed_over: bool = False) -> None:
        """Say that the run's attempt is still going. A beat that is missed harms nothing."""
        with suppress(StoreError):
            self._migrated.write(partial(runs.beat, run=run, is_handed_over=is_handed_over))

    @contextmanager
    def beating(self, run: Run) -> Iterator[None]:
        has_ended = threading.Event()

        def keep_beating() -> None:
            while not has_ended.wait(liveness.HEARTBEAT_SECONDS):
                self.beat(run)

        threading.Thread(target=keep_beating, daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()

    def end_lost_runs(self) -> None:
        """Record as crashed the runs whose process has died, if this account may write."""
        database = self._migrated
        with suppress(StoreError):
            for run in database.read(liveness.lost_runs):
                database.write(partial(liveness.end_as_lost, run=run))

    def finish_run(self, report: Report) -> None:
        """Replace the run's results, or raise SupersededError if its attempt is no longer open."""
        self._migrated.write(lambda connection: runs.finish_run(connection, report))

    def record_crash(self, run: Run, message: str) -> None:
        """Does nothing if the attempt is no longer open, so the first cause stays."""
        self._migrated.write(lambda connection: runs.end_run(connection, run.ended(RunStatus.ERROR, message)))

    def read_report(self, run_id: str) -> Report | None:
        """The current attempt. It has no results while it runs, or if it crashed before they were judged."""
        return self._migrated.read(lambda connection: runs.read_report(connection, run_id))

    def named_report(self, run_id: str) -> Report:
        """For a run that a user asked for."""
        if report := self.read_report(run_id):
            return report
        raise UsageError(f"The store has no run {run_id!r}. See the latest with `dqctl results --last 10`.")

    def recent_runs(self, limit: int) -> list[Run]:
        """Newest first."""
        return self._migrated.read(lambda connection: runs.recent_runs(connection, limit))

    def latest_reports(self) -> list[Report]:
        """The latest run, with the others of its DAG run by level, or the other windows of its `dqctl stream`."""
        return self._migrated.read(runs.latest_reports)

    def reports_of_dag_run(self, dag_id: str, dag_run_id: str) -> list[Report]:
        """Oldest first."""
        return self._migrated.read(lambda connection: runs.reports_of_dag_run(connection, dag_id, dag_run_id))

    def standing_results(
        self, run: Run, settings: Settings, table_name: str, partition_value: str | None
    ) -> list[Result]:
        """For each rule and fault of a table, the result of another run that counts for the data which `run` reads.

        A run with no reference date reads an unpartitioned table as it is now, so there every reference date counts.
        The rules may since have been disabled or deleted, and `muted` is as it was when they ran.
        """
        source = source_label(settings.variables_of_source(table_name))
        return self.read(lambda db: slices.standing_results(db, run, table_name, source, partition_value))
