"""What the operator hands a driver."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from airflow_dq_provider.model import exact_json
from airflow_dq_provider.model.rule import Level, Rule, TableOptions
from airflow_dq_provider.model.rulebook import RuleBook
from airflow_dq_provider.model.run import Run
from airflow_dq_provider.model.selection import Selection
from airflow_dq_provider.model.settings import SettingsDocument

STORE_URL_SECRET = "DQ_STORE_URL"


class JobSpec(BaseModel):
    """An open run and its rules. Secrets are only names: the driver finds them in its environment or a private file."""

    model_config = ConfigDict(frozen=True)

    run: Run
    rules: list[Rule]
    levels: list[Level] = []
    tables: list[TableOptions] = []
    left_out: list[Rule] = []
    selection: Selection | None = None  # Instead of rules, where they are in the lake and the driver reads them.
    sequential: bool = False
    held_back: list[str] = []  # Tables that failed an earlier task.
    settings: SettingsDocument
    variables: dict[str, str] = {}

    @classmethod
    def of(cls, rules: RuleBook | Selection, **fields: Any) -> Self:
        if isinstance(rules, Selection):
            return cls(rules=[], selection=rules, **fields)
        return cls(rules=rules, levels=rules.levels, tables=rules.tables, left_out=rules.left_out, **fields)

    def to_json(self) -> str:
        return exact_json.dumps(self.model_dump())

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.model_validate(exact_json.loads(text))
