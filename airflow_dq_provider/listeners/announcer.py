"""Turning a run into events, such as `start`, `failure` and `recovery`, for the listeners that want them."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from threading import Lock

from airflow_dq_provider.common.errors import DQError, SupersededError
from airflow_dq_provider.listeners import incidents
from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, FailingRows, Listener, RowSender
from airflow_dq_provider.listeners.delivery import Courier, key_of
from airflow_dq_provider.listeners.incidents import Causes, Incidents
from airflow_dq_provider.listeners.plugin_calls import GuardedPlugin
from airflow_dq_provider.listeners.routing import Addresses, share_of, table_names
from airflow_dq_provider.results.merging import with_earlier_runs
from airflow_dq_provider.results.notices import Notices
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report, Run, RunStatus, crash_cause
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.settings.listeners import ListenerEntry
from airflow_dq_provider.settings.settings import Settings

# Once the listeners have been told of an exception, an attribute of this name is set on the exception. Several handlers
# may catch the same exception, and only the first should send an alert.
_ANNOUNCED = "_dq_announced"
# The store records which rule ids each alert named, so that a retry does not repeat the alert. An alert that names no
# rule, as for a crash, is recorded with this placeholder as its rule id.
_NO_RULE_ID = ""

_log = logging.getLogger("airflow_dq_provider.progress")


class Announcer:
    """Tells the listeners about one run. An error of a listener or of the store is never raised to the caller."""

    def __init__(self, run: Run, settings: Settings, notices: Notices | None = None) -> None:
        self._run = run
        self._settings = settings
        self._courier = Courier(run, notices)
        self._one_at_a_time = Lock()
        self._started_on: list[str] = []

    @cached_property
    def _plugins(self) -> list[GuardedPlugin]:
        plugins = [
            GuardedPlugin(entry, self._settings) for entry in self._settings.listeners if self._is_enabled(entry)
        ]
        for plugin in plugins:
            plugin.load()
            self._courier.note_errors(plugin)
        return plugins

    @property
    def _listeners(self) -> list[GuardedPlugin]:
        return [each for each in self._plugins if isinstance(each.plugin, Listener)]

    @property
    def on_checkpoint(self) -> Callable[[Report], None] | None:
        """The callback that sends the `checkpoint` event, or None if no listener wants that event.

        The run calls it with each table's results as soon as that table has been checked.
        """
        return self._checkpoint if any("checkpoint" in each.entry.events for each in self._listeners) else None

    def start(self, rules: Sequence[Rule]) -> None:
        self._started_on = table_names(rules)
        for listener in self._listeners:
            for to, routed in listener.routes.by_addresses(rules).items():
                self._courier.tell(listener, Event("start", Report(self._run), to, tables=table_names(routed)))

    def crash(self, error: BaseException) -> None:
        """Tell the listeners that the run crashed, unless they have already been told of this exception.

        A SupersededError is not announced, because it means that a later attempt has taken over the run.
        """
        if not (isinstance(error, SupersededError) or hasattr(error, _ANNOUNCED)):
            # A run with a `lead_run_id` checks an earlier date on behalf of the job's main run, and most listeners get
            # no alerts about it. So its error is not marked as announced, and the main run can still announce that
            # error.
            if not self._run.lead_run_id:
                setattr(error, _ANNOUNCED, True)
            if isinstance(error, DQError) and error.report:
                self.end(replace(error.report, failing_rows=()))
            else:
                self.end(Report(self._run.ended(RunStatus.ERROR, crash_cause(error))))

    def end(self, report: Report) -> Report:
        """Tell the listeners how the run ended, and send its failing rows to the listeners that take rows.

        No rows are sent for a trial, which is a run with other data or rules than the configured ones. Returns the
        report with the listeners' errors added.
        """
        encryption = self._settings.encryption
        # Choose the report that a listener is shown, by the listener's setting `backfills`. When a job checks a range
        # of dates, a listener with `backfills: true` has already been told of each earlier date, so it is shown only
        # the last one. Any other listener is shown all dates merged into one report.
        report_for = {True: replace(report, earlier=()), False: with_earlier_runs(report, self._settings.time_zone)}
        if encryption.secret and encryption.encrypt_samples:
            report_for = {backfills: replace(each, samples=[]) for backfills, each in report_for.items()}
        # A trial run, with other data or rules than the configured ones, says nothing about the real table. So its
        # failures are not remembered for a later recovery message, and its passes do not count as a recovery.
        is_trial = self._run.is_trial
        earlier = [] if is_trial else self._courier.open_incidents(self._listeners)
        causes = {backfills: Causes(each, self._settings, self._started_on) for backfills, each in report_for.items()}
        for listener in self._listeners:
            name, backfills = listener.entry.name, listener.entry.backfills
            shown = report_for[backfills]
            self._tell_verdict(listener, shown, Incidents(name, earlier, shown.run, causes[backfills]))
        for sender in self._plugins:  # Failing rows are sent after the alerts, so that no alert waits for them.
            for rows in () if is_trial else report.failing_rows:
                self._send_rows(sender, rows, report_for[True])
        for listener in self._listeners:
            if self._courier.owes_errors_to(listener):
                broken = [each.entry.name for each in self._plugins if each.errors]
                event = Event(LISTENER_ERROR, Report(report.run), listener.entry.addresses())
                self._courier.tell(listener, event, broken)
        return self._courier.record_errors(report)

    def _is_enabled(self, entry: ListenerEntry) -> bool:
        if entry.is_notification and not self._settings.allow_notifications:
            return False
        if entry.is_notification and not (entry.to or entry.to_owners):
            _log.warning("Listener %r has no recipients, so it sends nothing. Name them under `to`.", entry.name)
            return False
        return entry.backfills or not (self._run.is_backfill or self._run.lead_run_id)

    def _checkpoint(self, of_table: Report) -> None:
        with self._one_at_a_time:
            # A `checkpoint` event tells of one table's results. A listener that has already failed gets no more of
            # them, as waiting for it at every table would delay the run.
            for listener in (each for each in self._listeners if not each.errors):
                for to, share in listener.routes.shares(of_table).items():
                    event = _event("checkpoint", share, to, share.results)
                    self._courier.tell(listener, event, [event.tables, _failed_rule_ids(share.results)])

    def _tell_verdict(self, listener: GuardedPlugin, report: Report, listener_incidents: Incidents) -> None:
        for to, share in listener.routes.shares(report).items():
            for name, results in _incident_events(listener.entry, share, to).items():
                incident = None if self._run.is_trial else listener_incidents.join(name, key_of(to), results)
                event = replace(_event(name, share, to, results), incident=incident)
                self._courier.tell(listener, event, incident, _failed_rule_ids(results) or [_NO_RULE_ID])
            if drops := incidents.heavy_drops(share):
                self._courier.tell(listener, _event("drop_threshold", share, to, drops), named=table_names(drops))
            if "completion" in listener.entry.events and (share.results or not report.run.error):
                completion = _event("completion", share, to, share.results)
                self._courier.tell(listener, completion, [report.status, _failed_rule_ids(share.results)])
        for open_incident in listener_incidents.changed():
            self._courier.save(open_incident)
        self._tell_recoveries(listener, report, listener_incidents)

    def _tell_recoveries(self, listener: GuardedPlugin, report: Report, listener_incidents: Incidents) -> None:
        entry = listener.entry
        groups = list(map(entry.addresses, [None, *entry.to_owners]))
        recipients = {key_of(to): to for to in [*groups, *((address,) for group in groups for address in group)]}
        # Send a recovery message for each incident (an earlier failure or warning) that this run ended. The list also
        # holds recovery messages that an earlier run could not deliver, which have the event "recovery". Those are
        # sorted last, because their address may be down for good and would delay the other messages.
        for incident in sorted(listener_incidents.ended(), key=lambda each: each.event == "recovery"):
            if (to := recipients.get(incident.subject)) is None:
                # Skip the recovery message, as its recipients are unknown. Either they were removed from the listener
                # after the failure's alert, or that alert came from a listener of the same name in another settings
                # file.
                continue
            key, causes = incident.notice_key.partition("/")[0], incident.details or ()
            results, tables = listener_incidents.causes.results_of(causes), listener_incidents.causes.tables_of(causes)
            recovery = Event("recovery", share_of(report, results), to, results, tables, key)
            missed = self._courier.tell(listener, recovery, key)
            if missed == [to]:
                # No recipient got the recovery message. Leave the failure on record, so that the next run tries again.
                continue
            for subject in map(key_of, missed):
                owed = {"notice_key": f"{key}/{subject}", "event": "recovery", "subject": subject}
                self._courier.save(incident.model_copy(update=owed))
            self._courier.save(incident.model_copy(update={"is_open": False}))

    def _send_rows(self, sender: GuardedPlugin, rows: FailingRows, report: Report) -> None:
        if not isinstance(plugin := sender.plugin, RowSender):
            return
        selected = [result for share in sender.routes.by_addresses(report.results).values() for result in share]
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
        except Exception as error:  # The rows cannot be read, for example because Spark's session has ended.
            sender.note(doing, error)
        self._courier.note_errors(sender)


def _incident_events(entry: ListenerEntry, share: Report, to: Addresses) -> dict[str, list[Result]]:
    """Decide whether the recipients `to` get a `failure` event, a `warning` event or both.

    Returns the results that each event is about, by event name. `share` is the part of the run's report that concerns
    these recipients.
    """
    failures, warnings = incidents.failures(share), incidents.warnings(share)
    if "failure" in entry.events:
        failed_ids = {each.rule_id for each in failures}
        warnings = [each for each in warnings if each.rule_id not in failed_ids]
    # A listener that wants only recoveries must still track failures, to know what has recovered.
    follows_failures = "failure" in entry.events or ("recovery" in entry.events and "warning" not in entry.events)
    is_crash = bool(share.run.error) and to == entry.addresses()
    events = {}
    if follows_failures and (failures or is_crash):
        events["failure"] = failures
    if "warning" in entry.events and warnings:
        events["warning"] = warnings
    return events


def _event(name: str, share: Report, to: Addresses, results: Sequence[Result]) -> Event:
    return Event(name, share, to, results, table_names(results))


def _failed_rule_ids(results: Iterable[Result]) -> list[str]:
    return sorted(each.rule_id for each in results if each.success is False)
