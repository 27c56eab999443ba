"""What one pass of a stream did."""

from dataclasses import dataclass
from typing import Any

from airflow_dq_provider.results.run import RunStatus
from airflow_dq_provider.settings.streaming import Unjudged
from airflow_dq_provider.streams.window_ids import moment

_NAMED_AT_MOST = 5
_IN_WORDS = {
    Unjudged.LATE: "late",
    Unjudged.MALFORMED: "malformed",
    Unjudged.NO_EVENT_TIME: "with no event time",
    Unjudged.FUTURE: "dated in the future",
}


@dataclass(frozen=True)
class Pass:
    rows_read: int
    unjudged: dict[Unjudged, int]  # How many of the rows read fit in no window, by reason.
    windows_judged: int
    failed_runs: list[str]  # The ids of failed runs, including those of an earlier pass that was cut short.
    open_windows: list[int]
    kept_windows: list[int]  # The starts of the windows that published nothing and wait for a repair.
    closed_until: int | None
    waiting_failures: list[str]  # Messages about rows that fit in no window and that no run has recorded yet.

    @property
    def success(self) -> bool:
        return not (self.failed_runs or self.waiting_failures)

    @property
    def has_news(self) -> bool:
        return bool(self.windows_judged or self.failed_runs or any(self.unjudged.values()))

    def summary(self) -> str:
        unjudged = "".join(f", {count:,} {_IN_WORDS[reason]}" for reason, count in self.unjudged.items() if count)
        named = ", ".join(self.failed_runs[:_NAMED_AT_MOST])
        if len(self.failed_runs) > _NAMED_AT_MOST:
            named += ", ..."
        failed = f", {len(self.failed_runs):,} failed ({named})" if named else ""
        windows = f"{self.windows_judged:,} judged{failed}, {len(self.open_windows):,} open"
        windows += f", {len(self.kept_windows):,} kept to be judged again" if self.kept_windows else ""
        counts = f"Rows: {self.rows_read:,} read{unjudged}. Windows: {windows}."
        return "\n".join([counts, *(f"Failed: {failure}" for failure in self.waiting_failures)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": RunStatus.PASSED if self.success else RunStatus.FAILED,
            "failed_runs": self.failed_runs,
            "waiting_failures": self.waiting_failures,
            "read_count": self.rows_read,
            **{f"{reason}_count": count for reason, count in self.unjudged.items()},
            "open_windows": list(map(moment, self.open_windows)),
            "kept_windows": list(map(moment, self.kept_windows)),
            "closed_until": None if self.closed_until is None else moment(self.closed_until),
        }
