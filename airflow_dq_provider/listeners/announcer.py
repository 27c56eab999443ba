"""Turning one run into events, and giving each to the listeners that want it, once."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from threading import Lock
from typing import TypeVar

from airflow_dq_provider.listeners import incidents
from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, FailingRows, Listener, RowSender
from airflow_dq_provider.listeners.guard import Guarded
from airflow_dq_provider.listeners.incidents import Causes, Incidents, among
from airflow_dq_provider.listeners.routing import Addresses, by_addresses, share_of, shares, table_names
from airflow_dq_provider.model.errors import DQError, SupersededError
from airflow_dq_provider.model.exact_json import digest
from airflow_dq_provider.model.listeners import Entry
from airflow_dq_provider.model.notice import Notice, Notices
from airflow_dq_provider.model.result import Result
from airflow_dq_provider.model.rule import Rule
from airflow_dq_provider.model.run import Report, Run, RunStatus, crash_cause
from airflow_dq_provider.model.settings import Settings

T = TypeVar("T")
OnCheckpoint = Callable[[Report], None]

_ANNOUNCED = "_dq_announced"  # Marks an exception, which may pass several places that would each tell of it.
_KEY_LENGTH = 32
_THE_RUN = ""  # Among the rules of an alert, stands for a run that failed as a whole.

_log = logging.getLogger("airflow_dq_provider.progress")


class Announcer:
    """Nothing that a listener or the store does makes it raise."""

    def __init__(self, run: Run, settings: Settings, notices: Notices | None = None) -> None:
        self._run = run
        self._settings = settings
        self._notices = notices
        self._is_stored = notices is not None
        self._one_at_a_time = Lock()
        self._started_on: list[str] = []
        self._errors: list[str] = []
        self._errors_shown: dict[str, set[str]] = defaultdict(set)

    @cached_property
    def _sent(self) -> dict[str, list[str] | None]:
        return self._with_store(lambda store: store.sent_in(self._run.run_id)) or {}

    @cached_property
    def _plugins(self) -> list[Guarded]:
        plugins = [Guarded(entry, self._settings) for entry in self._settings.listeners if self._is_on(entry)]
        for each in plugins:
            each.load()
            self._note_errors(each)
        return plugins

    @property
    def _listeners(self) -> list[Guarded]:
        return [each for each in self._plugins if isinstance(each.plugin, Listener)]

    def around(self, rules: Sequence[Rule], check: Callable[[OnCheckpoint | None], Report]) -> Report:
        """Tell of the start, of each table that `check` finishes, and of how it ends."""
        self.start(rules)
        wants_checkpoints = any("checkpoint" in each.entry.events for each in self._listeners)
        try:
            report = check(self._checkpoint if wants_checkpoints else None)
        except BaseException as error:
            self.crash(error)
            raise
        return self.end(report)

    def start(self, rules: Sequence[Rule]) -> None:
        self._started_on = table_names(rules)
        for listener in self._listeners:
            for to, its in by_addresses(listener.entry, rules).items():
                self._tell(listener, Event("start", Report(self._run), to, tables=table_names(its)))

    def crash(self, error: BaseException) -> None:
        """The run of a superseded attempt goes on."""
        if not (isinstance(error, SupersededError) or hasattr(error, _ANNOUNCED)):
            setattr(error, _ANNOUNCED, True)
            self.end(Report(self._run.ended(RunStatus.ERROR, crash_cause(error))))

    def end(self, report: Report) -> Report:
        """The report, with the errors of listeners."""
        encryption = self._settings.encryption
        told = replace(report, samples=[]) if encryption.secret and encryption.encrypt_samples else report
        names = [each.entry.name for each in self._listeners]
        earlier = self._with_store(lambda store: store.open_incidents(names)) or []
        causes = Causes(report, self._settings, self._started_on)
        for listener in self._listeners:
            self._tell_verdict(listener, told, Incidents(listener.entry.name, earlier, report.run, causes))
        for each in self._plugins:  # After the alerts, which must not wait for rows.
            for rows in report.failing_rows:
                self._send_rows(each, rows, told)
        for listener in self._listeners:
            if not listener.errors and set(self._errors) - self._errors_shown[listener.entry.name]:
                broken = [each.entry.name for each in self._plugins if each.errors]
                self._tell(listener, Event(LISTENER_ERROR, Report(report.run), listener.entry.addresses()), broken)
        if not self._errors:
            return report
        self._with_store(lambda store: store.add_errors(report.run, self._errors))
        return self._with_errors(report)

    def _is_on(self, entry: Entry) -> bool:
        if entry.is_notification and not self._settings.allow_notifications:
            return False
        if entry.is_notification and not (entry.to or entry.to_owners):
            _log.warning("Listener %r has no recipients, so it sends nothing. Name them under `to`.", entry.name)
            return False
        return entry.backfills or not self._run.is_backfill

    def _checkpoint(self, of_table: Report) -> None:
        with self._one_at_a_time:
            # Waiting for a broken listener at each of many tables would hold up the run.
            for listener in (each for each in self._listeners if not each.errors):
                for to, share in shares(listener.entry, of_table).items():
                    event = _event("checkpoint", share, to, share.results)
                    self._tell(listener, event, [event.tables, _outcome(share.results)])

    def _tell_verdict(self, listener: Guarded, report: Report, its: Incidents) -> None:
        wanted = listener.entry.events
        for to, share in shares(listener.entry, report).items():
            failures, warnings = incidents.failures(share), incidents.warnings(share)
            if "failure" in wanted:
                told = {each.rule_id for each in failures}
                warnings = [each for each in warnings if each.rule_id not in told]
            # A listener of recoveries alone still follows the failures.
            follows_failures = "failure" in wanted or ("recovery" in wanted and "warning" not in wanted)
            is_crash = bool(report.run.error) and to == listener.entry.addresses()
            troubles = [("failure", failures)] if follows_failures and (failures or is_crash) else []
            troubles += [("warning", warnings)] if "warning" in wanted and warnings else []
            for name, results in troubles:
                incident = its.join(name, _digest(to), results)
                event = replace(_event(name, share, to, results), incident=incident)
                self._tell(listener, event, incident, _outcome(results) or [_THE_RUN])
            if drops := incidents.heavy_drops(share):
                self._tell(listener, _event("drop_threshold", share, to, drops), named=table_names(drops))
            if share.results or not report.run.error:
                completion = _event("completion", share, to, share.results)
                self._tell(listener, completion, [report.status, _outcome(share.results)])
        for open_incident in its.changed():
            self._save(open_incident)
        self._tell_recoveries(listener, report, its)

    def _tell_recoveries(self, listener: Guarded, report: Report, its: Incidents) -> None:
        entry = listener.entry
        groups = list(map(entry.addresses, [None, *entry.to_owners]))
        recipients = {_digest(to): to for to in [*groups, *((address,) for group in groups for address in group)]}
        # Last come those still owed to one address, which may be down for good.
        for incident in sorted(its.ended(), key=lambda each: each.event == "recovery"):
            if (to := recipients.get(incident.subject)) is None:
                continue  # Other settings that share the store have a listener of this name.
            causes, key = incident.details or (), incident.notice_key.partition("/")[0]
            mended = among(map(its.causes.of, report.results), causes)
            results = [each for each in report.results if its.causes.of(each) in mended]
            tables = [name for name in table_names(report.results) if any(_is_on_table(c, name) for c in causes)]
            missed = self._tell(listener, Event("recovery", share_of(report, results), to, results, tables, key), key)
            if missed == [to]:
                continue  # The next run tries again.
            for subject in map(_digest, missed):
                owed = {"notice_key": f"{key}/{subject}", "event": "recovery", "subject": subject}
                self._save(incident.model_copy(update=owed))
            self._save(incident.model_copy(update={"is_open": False}))

    def _tell(
        self, listener: Guarded, event: Event, matter: object = None, named: Collection[str] = ()
    ) -> list[Addresses]:
        """Those who are still owed it.

        It repeats an earlier try's event of that name unless `matter` differs, or some of `named` is new.
        """
        entry, plugin = listener.entry, listener.plugin
        if event.name not in (*entry.events, LISTENER_ERROR) or (entry.is_notification and not event.to):
            return []
        assert isinstance(plugin, Listener)
        parts: list[Addresses] = [(address,) for address in event.to] if plugin.takes_one_address else [event.to]
        event = replace(event, report=self._with_errors(event.report), is_stored=self._is_stored)
        matter = [event.to, matter]  # One address may hear for several owners.
        return [to for to in parts if not self._deliver(listener, plugin, replace(event, to=to), matter, named)]

    def _deliver(
        self, listener: Guarded, plugin: Listener, event: Event, matter: object, named: Collection[str]
    ) -> bool:
        entry, run = listener.entry, self._run
        attempt = run.attempt if entry.is_feed else None
        # A date that nobody gave is the clock's, and moves with each try.
        date = run.reference_date.date() if run.reference_date == run.started_at else run.reference_date
        key = _digest([run.run_id, date.isoformat(), attempt, entry.name, event.to, event.name, matter])
        told = set(self._sent.get(key) or ())
        if key in self._sent and told.issuperset(named):
            self._errors_shown[entry.name].update(self._errors)
            return True
        was_sent = listener.call(event.name, partial(plugin.notify, event))
        self._note_errors(listener)
        if not was_sent:
            return False
        if plugin.shows_listener_errors:
            self._errors_shown[entry.name].update(self._errors)
        self._sent[key] = sorted(told.union(named)) or None
        self._save(
            Notice(
                notice_key=key,
                run_id=run.run_id,
                listener=entry.name,
                event=event.name,
                subject=_digest(event.to),
                details=self._sent[key],
                reference_date=run.reference_date,
            )
        )
        return True

    def _send_rows(self, sender: Guarded, rows: FailingRows, report: Report) -> None:
        if not isinstance(plugin := sender.plugin, RowSender):
            return
        selected = [result for its in by_addresses(sender.entry, report.results).values() for result in its]
        rows = rows.of_rules({result.rule_id for result in selected})
        if not rows.rule_ids:
            return
        doing = f"the rows of {rows.table_name}"

        def send(join_in: Callable[[], None]) -> None:
            join_in()
            plugin.send(rows, share_of(report, selected))

        try:
            with rows.reading() as join_in:
                sender.call(doing, partial(send, join_in))
        except Exception as error:  # Spark is gone.
            sender.note(doing, error)
        self._note_errors(sender)

    def _note_errors(self, plugin: Guarded) -> None:
        for error in plugin.errors:
            if error not in self._errors:
                _log.error("%s", error)
                self._errors.append(error)

    def _with_errors(self, report: Report) -> Report:
        return replace(report, run=report.run.model_copy(update={"listener_errors": tuple(self._errors) or None}))

    def _save(self, notice: Notice) -> None:
        self._with_store(lambda store: store.save(notice))

    def _with_store(self, work: Callable[[Notices], T]) -> T | None:
        """Better told twice than never."""
        try:
            return work(self._notices) if self._notices else None
        except DQError as error:
            _log.warning("Listeners go on without the store, so they may repeat themselves. %s", error)
            self._notices = None
            return None


def _event(name: str, share: Report, to: Addresses, results: Sequence[Result]) -> Event:
    return Event(name, share, to, results, table_names(results))


def _outcome(results: Iterable[Result]) -> list[str]:
    return sorted(each.rule_id for each in results if each.success is False)


def _is_on_table(cause: str, table_name: str) -> bool:
    return cause.startswith(f"{table_name.lower()}: ")


def _digest(value: object) -> str:
    return digest(value, _KEY_LENGTH)
