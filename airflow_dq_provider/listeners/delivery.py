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

        A retry of the run does not repeat an event that an earlier try delivered. Two events count as the same if they
        have the same name, recipients and `identity`, a value of the caller's choice. `named` lists the rules or tables
        that the event is about, and the event is sent again if it names any that the earlier one did not.
        """
        entry, plugin = listener.entry, listener.plugin
        if event.name not in (*entry.events, LISTENER_ERROR) or (entry.is_notification and not event.to):
            return []
        assert isinstance(plugin, Listener)
        parts: list[Addresses] = [(address,) for address in event.to] if plugin.takes_one_address else [event.to]
        event = replace(event, report=self._with_errors(event.report), is_stored=self._is_stored)
        # Make the full list of recipients part of the event's identity. An address that is listed for two rule owners
        # then gets a message about each owner's rules, rather than having the second skipped as a repeat.
        identity = [event.to, identity]
        return [to for to in parts if not self._deliver(listener, plugin, replace(event, to=to), identity, named)]

    def note_errors(self, plugin: GuardedPlugin) -> None:
        for error in plugin.errors:
            if error not in self._errors:
                _log.error("%s", error)
                self._errors.append(error)

    def owes_errors_to(self, listener: GuardedPlugin) -> bool:
        """Whether this listener should get a `listener_error` event, which reports the failures of other listeners.

        It gets one if it has not failed itself, and some other listener's error has not yet appeared in its messages.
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
            # Save a write to the store for each table, by not recording that this `checkpoint` event was sent. The
            # record would never be used: a listener such as Kafka gets all events again in each attempt of the run, and
            # within one attempt each table's `checkpoint` event comes only once.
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
        """Call `work` with the store's record of sent alerts, and return its result, or None if there is no store.

        If the store fails, the result is None too, and the store is not used again for this run's alerts. They may then
        be repeated, which is better than losing one.
        """
        try:
            return work(self._notices) if self._notices else None
        except DQError as error:
            _log.warning("Listeners go on without the store, so they may repeat themselves. %s", error)
            self._notices = None
            return None
