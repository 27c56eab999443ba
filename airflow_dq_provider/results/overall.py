"""The one verdict of several runs that belong together, such as the levels of a DAG run or the windows of a stream."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from airflow_dq_provider.results.run import Ending, Run, RunStatus


def state_of(run: Run) -> str:
    """The run's status, or `held_back` for a run that counts as failed only because an earlier one did not pass."""
    return Ending.HELD_BACK if run.ending is Ending.HELD_BACK else run.status


@dataclass(frozen=True)
class Overall:
    states: Counter[str]  # How many runs have each state that `state_of` gives.
    missing_levels: list[int]  # The levels that were to follow these runs, and that no run has checked.
    is_partial: bool  # Whether a task that belongs with these runs has no run among them.

    @classmethod
    def of(cls, runs: Sequence[Run], *, is_partial: bool = False) -> Self:
        planned = {level for run in runs for level in run.later_levels}
        checked = {level for run in runs for level in run.levels}
        return cls(Counter(map(state_of, runs)), sorted(planned - checked), is_partial)

    @property
    def is_news(self) -> bool:
        """Whether this verdict says more than the status of a single run does."""
        return self.states.total() > 1 or bool(self.missing_levels)

    @property
    def verdict(self) -> str:
        """The worst status of the runs. If all passed but a level was not checked, the verdict is `incomplete`."""
        worst_first = RunStatus.FAILED, RunStatus.ERROR, RunStatus.RUNNING
        is_incomplete = self.missing_levels or self.is_partial or self.states[Ending.HELD_BACK]
        return next(filter(self.states.get, worst_first), "incomplete" if is_incomplete else RunStatus.PASSED)
