"""The two kinds of plugin, and what each is given."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LISTENER_ERROR = "listener_error"  # The event that reports a broken listener. Every other listener gets it.


class ListenerError(DQError):
    """Its message is shown as it is. `was_sent` says that some got the message, so that a retry must not repeat it."""

    def __init__(self, message: str, *, was_sent: bool = False) -> None:
        super().__init__(message)
        self.was_sent = was_sent


@dataclass(frozen=True)
class Event:
    name: str
    report: Report  # Only the recipients' share of the results, statistics and samples.
    to: tuple[str, ...] = ()
    results: Sequence[Result] = ()  # Those that the event is about.
    tables: Sequence[str] = ()  # Likewise.
    incident: str | None = None  # The same for a failure or warning and for the recovery that ends it.
    is_stored: bool = False

    @property
    def run(self) -> Run:
        return self.report.run


class FailingRows(Protocol):
    """The rows of one table that failed row rules."""

    @property
    def table_name(self) -> str: ...

    @property
    def rule_ids(self) -> list[str]: ...

    @property
    def frame(self) -> "DataFrame":
        """As the quarantine has them: the table's columns and `dq_rule_ids`."""

    def on_executors(self, send: Callable[..., str | None], *arguments: Any) -> list[str]:
        """Call `send(batch, *arguments)` there, and return its answers. A row is (rule ids, key as JSON, JSON)."""

    def of_rules(self, rule_ids: Collection[str]) -> Self: ...

    def reading(self) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function for the reading thread to call first. That thread's Spark jobs are cancelled at the end."""


class Plugin:
    """Made once for each run, with its entry of `listeners:`."""

    def __init__(self, entry: Any, settings: Settings) -> None:
        self.entry = entry
        self.settings = settings


class Listener(Plugin):
    takes_one_address = False  # It is called for each address, so that a retry tells only those that it missed.

    @property
    def shows_listener_errors(self) -> bool:
        """Whether each message holds those so far, so that they need none of their own."""
        return False

    def notify(self, event: Event) -> None:
        raise NotImplementedError


class RowSender(Plugin):
    def send(self, rows: FailingRows, report: Report) -> None:
        raise NotImplementedError
