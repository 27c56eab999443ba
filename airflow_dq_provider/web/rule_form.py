"""A rule as the texts of a form, and back. A field that nobody touched keeps its value exactly."""

from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.checks.registry import problems_of, registered_checks
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Rule
from airflow_dq_provider.web.kwarg_fields import kwarg_fields

_COLUMNS = [name for name in RULE_COLUMNS if name != "kwargs"]
_OTHER_KWARGS = "other_kwargs"
_KWARG = "kwargs."


class RuleForm:
    def __init__(self, check: str) -> None:
        self.check = check
        config = registered_checks().get(check)
        self.meaning = (config.__doc__ or "") if config else ""
        column = config.model_fields.get("column") if config else None
        self.has_column = config is None or column is not None
        self.needs_column = bool(column and column.is_required())
        self.fields = kwarg_fields(config) if config else []

    def texts(self, rule: Rule) -> dict[str, str]:
        """The text of each form field for a rule, exactly as a browser would post it back if nobody edited it."""
        kwargs = dict(rule.kwargs)
        texts = {name: _text(getattr(rule, name)) for name in _COLUMNS}
        if self.has_column and not rule.column_name and isinstance(kwargs.get("column"), str):
            texts["column_name"] = kwargs.pop("column")
        texts |= {_KWARG + field.name: field.written(kwargs.pop(field.name, None)) for field in self.fields}
        texts[_OTHER_KWARGS] = exact_json.dumps(kwargs) if kwargs else ""
        return {name: text.replace("\r\n", "\n").replace("\r", "\n") for name, text in texts.items()}

    def read(self, typed: Mapping[str, str], old: Rule | None) -> tuple[Rule, list[str]]:
        """The rule that a posted form describes, and every mistake that `dqctl rules import` would find in it."""
        before = self.texts(old) if old and old.expectation_type == self.check else {}
        texts = before | dict(typed) | {"expectation_type": self.check}
        kept = {name for name in before if texts[name] == before[name]}
        row = {name: getattr(old, name) if name in kept else texts.get(name) for name in _COLUMNS}
        others = Rule.from_row({"kwargs": texts.get(_OTHER_KWARGS)})
        mistakes = [f"other {others.unreadable['kwargs']}"] if "kwargs" in others.unreadable else []
        old_kwargs = old.kwargs if old else {}
        kwargs: dict[str, Any] = dict(others.kwargs)
        if "column_name" in kept and self.has_column and not row["column_name"] and "column" in old_kwargs:
            kwargs["column"] = old_kwargs["column"]
        for field in self.fields:
            text = texts.get(_KWARG + field.name, "")
            if _KWARG + field.name in kept and field.name in old_kwargs:
                kwargs[field.name] = old_kwargs[field.name]
            elif text.strip():
                try:
                    kwargs[field.name] = field.read(text)
                except ValueError as error:
                    kwargs[field.name] = [text]
                    mistakes.append(f"{field.name}: {error}")
        rule = Rule.from_row({**row, "kwargs": kwargs, **({"rule_id": old.rule_id} if old else {})})
        return rule, mistakes + problems_of(rule)


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return exact_json.dumps(value) if any(mark in tag for tag in value for mark in ",;[") else ", ".join(value)
    return "" if value is None else value if isinstance(value, str) else exact_json.dumps(value)
