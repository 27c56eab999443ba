"""The base classes of plugins, `Listener` and `RowSender`, and the events and rows that they are given."""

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

# The name of the event that tells the working listeners that another listener failed. A listener gets this event even
# if its `events` setting does not list it.
LISTENER_ERROR = "listener_error"


class ListenerError(DQError):
    """A listener's expected failure, such as a refused login. The user sees just its message.

    `was_sent` means that at least some recipients got the alert, so a retry must not send it again.
    """

    def __init__(self, message: str, *, was_sent: bool = False) -> None:
        super().__init__(message)
        self.was_sent = was_sent


@dataclass(frozen=True)
class Event:
    name: str
    # The run's report, with only the results, statistics and sample rows that concern the recipients in `to`.
    report: Report
    to: tuple[str, ...] = ()
    results: Sequence[Result] = ()  # The results that the event is about, such as the failures.
    tables: Sequence[str] = ()  # The names of the tables that the event is about.
    # An id that a `failure` or `warning` event shares with the later `recovery` event that ends it.
    incident: str | None = None
    is_stored: bool = False

    @property
    def run(self) -> Run:
        return self.report.run


class FailingRows(Protocol):
    """The rows of one table that failed a row-by-row rule, such as "not null". A `RowSender` is given these."""

    @property
    def table_name(self) -> str: ...

    @property
    def rule_ids(self) -> list[str]: ...

    @property
    def frame(self) -> "DataFrame":
        """The failing rows, with the table's columns and a column `dq_rule_ids` of the rules that each row failed."""

    def on_executors(self, send: Callable[..., str | None], *arguments: Any) -> list[str]:
        """Call `send(batch, *arguments)` on the executors for each batch of rows, and return the texts it returns.

        Each row of a batch is a tuple of the ids of the rules that it failed, its key as JSON, and the row as JSON.
        """

    def of_rules(self, rule_ids: Collection[str]) -> Self: ...

    def reading(self) -> AbstractContextManager[Callable[[], None]]:
        """A context manager that lets another thread read the rows, and cancels that thread's Spark jobs at its end.

        It yields a function that the other thread must call before it uses Spark, to tag its jobs.
        """


class Plugin:
    """The base of all plugins. One instance is made for each run, from an entry under `listeners:` in the settings."""

    def __init__(self, entry: Any, settings: Settings) -> None:
        self.entry = entry
        self.settings = settings


class Listener(Plugin):
    # If true, `notify` is called once for each address, so that a retry goes only to the addresses that were missed.
    takes_one_address = False

    @property
    def shows_listener_errors(self) -> bool:
        """Whether this listener's usual messages already list the errors that other listeners have had.

        If they do not, this listener is told of those errors in a separate `listener_error` event.
        """
        return False

    def notify(self, event: Event) -> None:
        raise NotImplementedError


class RowSender(Plugin):
    def send(self, rows: FailingRows, report: Report) -> None:
        raise NotImplementedError
