"""The form for editing a rule: converting a rule to the text of the form's fields, and back.

A field that the user did not change keeps its stored value exactly.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from airflow_dq_provider.checks.registry import problems_of, registered_checks
from airflow_dq_provider.checks.warning_limits import WARN
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.rule import RULE_COLUMNS, Rule
from airflow_dq_provider.web.kwarg_fields import Section, kwarg_fields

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
        # One form field for each kwarg of the check. The key is the field's HTML name, such as `kwargs.mostly`.
        self.fields = {_KWARG + field.name: field for field in (kwarg_fields(check, config) if config else [])}

    def texts(self, rule: Rule) -> dict[str, str]:
        """The text of each form field for a rule, exactly as a browser would post it back if nobody edited it."""
        kwargs = self._by_field(rule.kwargs)
        texts = {name: _text(getattr(rule, name)) for name in _COLUMNS}
        if self.has_column and not rule.column_name and isinstance(kwargs.get("column"), str):
            texts["column_name"] = kwargs.pop("column")
        texts |= {name: field.written(kwargs.pop(field.name, None)) for name, field in self.fields.items()}
        texts[_OTHER_KWARGS] = exact_json.dumps(kwargs) if kwargs else ""
        return {name: text.replace("\r\n", "\n").replace("\r", "\n") for name, text in texts.items()}

    def read(self, typed: Mapping[str, str], old: Rule | None) -> tuple[Rule, list[str]]:
        """Build the rule that a posted form describes. Returns the rule and the error messages from validating it.

        `old` is the stored rule that is being edited, if any. Fields that the user did not change keep its values.
        """
        before = self.texts(old) if old and old.expectation_type == self.check else {}
        texts = before | dict(typed) | {"expectation_type": self.check}
        kept = {name for name in before if texts[name] == before[name]}
        row = {name: getattr(old, name) if name in kept else texts.get(name) for name in _COLUMNS}
        others = Rule.from_row({"kwargs": texts.get(_OTHER_KWARGS)})
        mistakes = [f"other {others.unreadable['kwargs']}"] if "kwargs" in others.unreadable else []
        old_kwargs = self._by_field(old.kwargs) if old else {}
        kwargs: dict[str, Any] = dict(others.kwargs)
        if "column_name" in kept and self.has_column and not row["column_name"] and "column" in old_kwargs:
            kwargs["column"] = old_kwargs["column"]
        limits: dict[str, Any] = {}
        for name, field in self.fields.items():
            into, key = limits if field.section is Section.WARN else kwargs, field.name.rpartition(".")[2]
            if name in kept and field.name in old_kwargs:
                into[key] = old_kwargs[field.name]
            elif (text := texts.get(name, "")).strip():
                try:
                    into[key] = field.read(text)
                except ValueError as error:
                    into[key] = [text]
                    mistakes.append(f"{field.name.replace('.', ': ')}: {error}")
        if limits and kwargs.setdefault(WARN, limits) is not limits:
            mistakes.append(f"{WARN} is given both in its own fields and in Other kwargs; keep one")
        rule = Rule.from_row({**row, "kwargs": kwargs, **({"rule_id": old.rule_id} if old else {})})
        return rule, mistakes + problems_of(rule)

    def left_over(self, texts: Mapping[str, str]) -> dict[str, str]:
        """The texts that the user typed into kwarg fields that the newly chosen check does not have.

        The form carries them along, so that they are not lost if the user switches back to the earlier check.
        """
        return {
            name: text for name, text in texts.items() if name.startswith(_KWARG) and name not in self.fields and text
        }

    def items_in(self, name: str, text: str) -> list[Any] | None:
        """Parse the text of the form field `name` as a list, such as the tags or a set of allowed values.

        Returns None if that field does not hold a list, or if the text cannot be parsed.
        """
        items = None
        if name == "tags":
            rule = Rule.from_row({"tags": text})
            items = None if "tags" in rule.unreadable else list(rule.tags)
        elif name in self.fields and self.fields[name].is_list:
            with suppress(ValueError):
                items = self.fields[name].read(text)
        return items if isinstance(items, list) else None

    def text_of(self, name: str, items: list[Any]) -> str:
        """Write a list as the text of the form field `name`. This is the reverse of `items_in`."""
        return _text(tuple(items)) if name == "tags" else self.fields[name].written(items or None)

    def _by_field(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Flatten the nested kwarg `warn`, so that the keys of the kwargs match the form's fields.

        For example, `{"warn": {"mostly": 0.9}}` becomes `{"warn.mostly": 0.9}`. If the form has no field for one of the
        keys in `warn`, the kwargs are returned unchanged.
        """
        given = kwargs.get(WARN)
        limits = {f"{WARN}.{key}": value for key, value in given.items()} if isinstance(given, dict) else {}
        if not limits or any(_KWARG + name not in self.fields for name in limits):
            return dict(kwargs)
        return {key: value for key, value in kwargs.items() if key != WARN} | limits


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return exact_json.dumps(value) if any(mark in tag for tag in value for mark in ",;[") else ", ".join(value)
    return "" if value is None else value if isinstance(value, str) else exact_json.dumps(value)
