"""What the operator hands a driver."""

from typing import Self

from pydantic import BaseModel, ConfigDict

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.results.run import Run
from airflow_dq_provider.rules.levels import LaterLevel
from airflow_dq_provider.rules.rule import Level, Rule, TableOptions
from airflow_dq_provider.rules.rulebook import OmittedRule
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.settings import SettingsDocument

STORE_URL_SECRET = "DQ_STORE_URL"


class JobSpec(BaseModel):
    """An open run, with its rules and settings.

    The spec only names secrets. The driver finds their values in its environment or in a private file.
    """

    model_config = ConfigDict(frozen=True)

    run: Run
    # None if the driver must choose the rules, as when they are in a table in the lake.
    rules: list[Rule] | None = None
    levels: list[Level] = []
    tables: list[TableOptions] = []
    left_out: list[OmittedRule] = []
    selection: Selection = Selection()
    sequential: bool = False
    held_back: list[str] = []  # Tables that failed an earlier task.
    later_levels: list[LaterLevel] = []
    settings: SettingsDocument
    variables: dict[str, str] = {}

    def to_json(self) -> str:
        return exact_json.dumps(self.model_dump())

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate(exact_json.loads(text))
