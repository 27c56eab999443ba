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
    # How many of the runs have each status. Runs that an earlier failure kept from checking anything count as
    # `held_back`.
    states: Counter[str]
    # The rule levels that downstream tasks should have checked after these runs, but that no run has checked.
    missing_levels: list[int]
    # True if a task of the same DAG run stored no run and left data unchecked, so the verdict covers only part of the
    # checks.
    is_partial: bool

    @classmethod
    def of(cls, runs: Sequence[Run], *, is_partial: bool = False) -> Self:
        planned = {level for run in runs for level in run.later_levels}
        checked = {level for run in runs for level in run.levels}
        return cls(Counter(map(state_of, runs)), sorted(planned - checked), is_partial)

    @property
    def is_news(self) -> bool:
        """Whether the overall verdict is worth showing: there are several runs, or a level was never checked."""
        return self.states.total() > 1 or bool(self.missing_levels)

    @property
    def verdict(self) -> str:
        """One status for all the runs: `failed` if any failed, else `error`, else `running`, else `passed`.

        It is `incomplete` instead of `passed` if some of the planned checks never ran.
        """
        worst_first = RunStatus.FAILED, RunStatus.ERROR, RunStatus.RUNNING
        is_incomplete = self.missing_levels or self.is_partial or self.states[Ending.HELD_BACK]
        return next(filter(self.states.get, worst_first), "incomplete" if is_incomplete else RunStatus.PASSED)
