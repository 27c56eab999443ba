"""Delivering events to listeners without repeating them when a run is retried, and collecting listeners' errors."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeVar

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.listeners.base import LISTENER_ERROR, Event, Listener
from airflow_dq_provider.listeners.plugin_calls import GuardedPlugin
from airflow_dq_provider.listeners.routing import Addresses
from airflow_dq_provider.results.notices import Notice, Notices
from airflow_dq_provider.results.run import Report, Run

T = TypeVar("T")

_KEY_LENGTH = 32

_log = logging.getLogger("airflow_dq_provider.progress")


def key_of(value: object) -> str:
    """A digest of `value`, such as an alert's recipients, to save in the store in place of the value itself.

    The store must not hold addresses, because they may be secrets, as a webhook's URL is.
    """
    return digest(value, _KEY_LENGTH)


class Courier:
    """Delivers the events of one run.

    `notices` is the store's record of sent alerts. If it is given, events that an earlier try of the run delivered are
    not repeated.
    """

    def __init__(self, run: Run, notices: Notices | None) -> None:
        self._run = run
        self._notices = notices
        self._is_stored = notices is not None
        self._errors: list[str] = []
        self._errors_shown: dict[str, set[str]] = defaultdict(set)

    def tell(
        self, listener: GuardedPlugin, event: Event, identity: object = None, named: Collection[str] = ()
    ) -> list[Addresses]:
        """Give an event to a listener that wants it, and return the recipients that could not be reached.

        The event is skipped if an earlier try of the run delivered one with the same name, recipients and `identity`,
        which is any value that tells such events apart. `named` lists the rules or tables that the event is about. If
        the earlier event lacked any of them, the event is sent again.
        """
        entry, plugin = listener.entry, listener.plugin
        if event.name not in (*entry.events, LISTENER_ERROR) or (entry.is_notification and not event.to):
            return []
        assert isinstance(plugin, Listener)
        parts: list[Addresses] = [(address,) for address in event.to] if plugin.takes_one_address else [event.to]
        event = replace(event, report=self._with_errors(event.report), is_stored=self._is_stored)
        # The whole group of recipients is part of what identifies the event. An address that is in the groups of
        # several rule owners thus gets a message for each group.
        identity = [event.to, identity]
        return [to for to in parts if not self._deliver(listener, plugin, replace(event, to=to), identity, named)]

    def note_errors(self, plugin: GuardedPlugin) -> None:
        for error in plugin.errors:
            if error not in self._errors:
                _log.error("%s", error)
                self._errors.append(error)

    def owes_errors_to(self, listener: GuardedPlugin) -> bool:
        """Whether this listener should get a `listener_error` event, which reports the failures of other listeners.

        It should if it has had no error itself, and its messages have not yet shown all errors of the others.
        """
        return not listener.errors and not self._errors_shown[listener.entry.name].issuperset(self._errors)

    def record_errors(self, report: Report) -> Report:
        """Save the listeners' errors in the store, and return the report with the errors added."""
        if not self._errors:
            return report
        self._with_store(lambda store: store.add_errors(report.run, self._errors))
        return self._with_errors(report)

    def open_incidents(self, listeners: Iterable[GuardedPlugin]) -> list[Notice]:
        names = [each.entry.name for each in listeners]
        return self._with_store(lambda store: store.open_incidents(names)) or []

    def save(self, notice: Notice) -> None:
        self._with_store(lambda store: store.save(notice))

    @cached_property
    def _sent(self) -> dict[str, list[str] | None]:
        return self._with_store(lambda store: store.sent_in(self._run.run_id)) or {}

    def _deliver(
        self, listener: GuardedPlugin, plugin: Listener, event: Event, identity: object, named: Collection[str]
    ) -> bool:
        """Notify the listener, unless an earlier try of the run sent this event.

        Returns whether the recipients now have the event, from this try or an earlier one.
        """
        entry, run = listener.entry, self._run
        attempt = run.attempt if entry.is_feed else None
        # The reference date is part of the key by which a sent event is recognised. If the user gave no date, it is the
        # run's start time, which differs in each try, so only its day goes into the key.
        date = run.reference_date.date() if run.reference_date == run.started_at else run.reference_date
        key = key_of([run.run_id, date.isoformat(), attempt, entry.name, event.to, event.name, identity])
        already_named = set(self._sent.get(key) or ())
        if key in self._sent and already_named.issuperset(named):
            self._errors_shown[entry.name].update(self._errors)
            return True
        was_sent = listener.call(event.name, partial(plugin.notify, event))
        self.note_errors(listener)
        if not was_sent:
            return False
        if plugin.shows_listener_errors:
            self._errors_shown[entry.name].update(self._errors)
        if entry.is_feed and event.name == "checkpoint":
            # This event is not recorded as sent, because nothing would look it up. A listener that feeds a program,
            # such as Kafka, gets its events again in every attempt, and no `checkpoint` event comes twice within one
            # attempt.
            return True
        self._sent[key] = sorted(already_named.union(named)) or None
        self.save(
            Notice(
                notice_key=key,
                run_id=run.run_id,
                listener=entry.name,
                event=event.name,
                subject=key_of(event.to),
                details=self._sent[key],
                reference_date=run.reference_date,
            )
        )
        return True

    def _with_errors(self, report: Report) -> Report:
        return replace(report, run=report.run.model_copy(update={"listener_errors": tuple(self._errors) or None}))

    def _with_store(self, work: Callable[[Notices], T]) -> T | None:
        """Call `work` with the store's record of sent alerts, and return its result. None if there is no store.

        If the store fails, the result is None too, and the run's alerts go on without the store, because a repeated
        alert is better than a lost one.
        """
        try:
            return work(self._notices) if self._notices else None
        except DQError as error:
            _log.warning("Listeners go on without the store, so they may repeat themselves. %s", error)
            self._notices = None
            return None
