"""What a stream is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from airflow_dq_provider import job
from airflow_dq_provider.model.levels import in_sequence
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.selection import Selection
from airflow_dq_provider.model.settings import Settings
from airflow_dq_provider.model.spec import JobSpec
from airflow_dq_provider.model.streaming import StreamingSettings
from airflow_dq_provider.store import Store


@dataclass(frozen=True)
class StreamRequest:
    settings: Settings
    store: Store | None
    run: Run  # What the runs of all windows have in common.
    selection: Selection = field(default_factory=Selection)
    written: RuleBook | None = None  # From a rule file. Without one, the rules are the control table's.
    variables: Mapping[str, str] = field(default_factory=dict)
    sequential: bool = False

    @classmethod
    def of_spec(cls, spec: JobSpec, settings: Settings, store: Store) -> Self:
        assert spec.selection
        return cls(settings, store, spec.run, spec.selection, None, spec.variables, spec.sequential)

    @property
    def streaming(self) -> StreamingSettings:
        return self.settings.streaming or StreamingSettings()

    @property
    def rules_are_in_lake(self) -> bool:
        return self.written is None and bool(self.settings.lake.rules_table)

    def read_rules(self) -> RuleBook:
        """As they are now. For those in the lake, Spark must be running."""
        given = job.rules_in_lake(self.settings, self.store, None) if self.rules_are_in_lake else self.written
        chosen = job.choose_rules(self.selection, given, self.settings, self.store, self.variables)
        return in_sequence(chosen) if self.sequential else chosen
