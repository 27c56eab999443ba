"""The rule form's field for each kwarg of a check, and how the text that people type into a field is read."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from airflow_dq_provider.checks import parameters
from airflow_dq_provider.checks.base import CheckConfig
from airflow_dq_provider.checks.grouping.kwargs import GroupBy, kwargs_for_groups, why_no_groups
from airflow_dq_provider.checks.warning_limits import WARN, limits_of
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rule_files.doubts import COLUMN_KWARGS, IN_QUOTES, PATTERN_KWARGS

# Kwargs that many checks have. The rule form shows them in this order, after the kwargs that are special to the check.
_SHARED = ("mostly", "max_unexpected", "must_be", "count_distinct", "each_element", "row_condition")
# The kwargs that get no field of their own: `column` is edited as `column_name`, and `condition_parser` has no effect.
_NOT_SHOWN = ("column", "condition_parser")
_HINTS = {
    "mostly": "The share of rows that must pass: 99% or 0.99.",
    "max_unexpected": "How many rows may fail, in place of mostly.",
    "must_be": "Any other limit, such as != 0 or >= 1 and < 5.",
    "count_distinct": "Limit the distinct failing values, not their rows.",
    "among": "Look for repeats in the partition, or in the whole table.",
    "row_condition": "Check only these rows: a Spark SQL condition such as status = 'open'.",
    "metric": "Such as row_count, null_share or mean.",
    "window": "A number of runs, or a time such as 28d.",
    "max_age": "Such as 36h, before the reference date.",
    "missing_values": "Values that count as missing besides null, such as N/A. One a line.",
    "ignore_null_parent": "For a nested field: pass where the struct, array or map around it is null.",
    "allow_nan": "Whether NaN counts as in range.",
    "keep_first": "Let the first row of each set of duplicates pass.",
    "ignore_row_if": "Which rows with nulls are not judged.",
    "other_row_condition": "Use only these rows of the other table: a Spark SQL condition.",
    "as_of": "The time from which the age is counted, in place of the reference date.",
    "whole_days": "Whether a date is as new as the end of its day.",
    "min_history": "How many earlier values the rule needs before it judges.",
    "tolerance_below": "The tolerance for values that are too low.",
    "tolerance_above": "The tolerance for values that are too high.",
    "absolute_tolerance": "A distance that is always allowed.",
    "each_element": "Test each element of an array.",
    "strict_min": "Whether min_value itself is out of range.",
    "strict_max": "Whether max_value itself is out of range.",
    "group_by": "The columns whose values make a group, one a line.",
    "min_group_size": "A group with fewer rows is not judged.",
    "allow_no_groups": "Whether the rule passes if no group is judged.",
}
_SHARE = re.compile(r"(?P<number>\d+|\d*[.,]\d+)\s*(?P<percent>%)?")
_QUOTED = rf'"(?:[^"\\]|\\.)*"|{IN_QUOTES.pattern}'
_QUOTED_ITEMS = re.compile(rf"(?:(?:{_QUOTED})\s*[,;]\s*)*(?:{_QUOTED})")
_QUOTED_IN_BRACKETS = re.compile(r"""[\[({]\s*(['"\u2018\u201c].*)[\])}]""", re.DOTALL)


class Section(StrEnum):
    CHECK = auto()
    GROUPS = auto()
    WARN = auto()


@dataclass(frozen=True)
class KwargField:
    name: str  # The kwarg's name. A limit nested in the kwarg `warn` has a dotted name, such as `warn.mostly`.
    section: Section
    is_required: bool
    default: str
    hint: str
    choices: list[str]
    is_list: bool
    is_text: bool  # Whether the value, or each item of a list, is text even if it looks like a number.
    is_share: bool
    is_long: bool

    @property
    def options(self) -> dict[str, str]:
        unset = f"default: {self.default}" if self.default else "choose one" if self.is_required else "not set"
        return {"": unset, **{choice: choice for choice in self.choices}} if self.choices else {}

    @property
    def names_columns(self) -> bool:
        return self.name in COLUMN_KWARGS

    def written(self, value: Any) -> str:
        """The text that this form field shows for a stored kwarg value.

        It is the value as a person would type it, if `read` would turn that text into the same value. Otherwise it is
        JSON.
        """
        if value is None:
            return ""
        value = [value] if self.is_list and isinstance(value, str) else value
        items = value if self.is_list and isinstance(value, list) else [value]
        for text in (
            "\n".join(item if isinstance(item, str) else exact_json.dumps(item) for item in items),
            "\n".join(map(exact_json.dumps, items)),
        ):
            with suppress(ValueError):
                if text.strip() and exact_json.digest(self.read(text)) == exact_json.digest(value):
                    return text
        return exact_json.dumps(value)

    def read(self, text: str) -> Any:
        """Parse the text that was typed into this form field into the kwarg's value.

        A list is typed with one item on each line, or as JSON. A list that is typed as the single line `a, b` raises
        ValueError, as it could mean one item or two.
        """
        whole = _json_or_text(text)
        if isinstance(whole, dict) and (parameters.KEY in whole or not self.is_text):
            return whole
        if self.is_share and isinstance(whole, str) and (share := _SHARE.fullmatch(text.strip())):
            return exact_json.number(str(Decimal(share["number"].replace(",", ".")) / (100 if share["percent"] else 1)))
        if not self.is_list:
            return text if self.is_text else _item(text.strip())
        if isinstance(whole, list) and (not self.is_text or all(isinstance(item, str) for item in whole)):
            return whole
        # Quotes and trailing commas are stripped from the items of most lists. A list of regex or LIKE patterns keeps
        # them, because they may be part of what a pattern looks for.
        is_pattern = self.name in PATTERN_KWARGS
        lines = filled_lines(text) if is_pattern else _without_separators(text)
        items = list(map(_json_or_text if is_pattern else _item, lines))
        if items == lines and len(lines) == 1 and "," in lines[0]:
            raise ValueError("put each value on a line of its own, and one that holds a comma in double quotes")
        return [
            line if self.is_text and not isinstance(item, str) else item
            for line, item in zip(lines, items, strict=True)
        ]


def filled_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _without_separators(text: str) -> list[str]:
    """Split typed text into a list's items, allowing for a list that was pasted from SQL or Python.

    For example, `('a', 'b')` gives the items `'a'` and `'b'`. The brackets and commas go, and the quotes stay.
    """
    listed = _QUOTED_IN_BRACKETS.fullmatch(text.strip())
    # Brackets around the whole text are removed, unless each line is a list of its own. With the lines `["a", 1]` and
    # `["b", 2]`, the first and the last bracket belong to different items.
    lines = filled_lines(listed[1] if listed and not re.search(r"[\])][\s,]*\n\s*[\[(]", text) else text)
    items = []
    for line in (re.sub(r"(?<=[^,;\s])\s*[,;]$", "", line) for line in lines):
        items += [found[0] for found in re.finditer(_QUOTED, line)] if _QUOTED_ITEMS.fullmatch(line) else [line]
    return items


def _item(text: str) -> Any:
    return text[1:-1] if IN_QUOTES.fullmatch(text) else _json_or_text(text)


def _json_or_text(text: str) -> Any:
    try:
        return exact_json.loads(text)
    except (ValueError, RecursionError, ArithmeticError):
        return text.strip()


def kwarg_fields(check: str, config: type[CheckConfig]) -> list[KwargField]:
    shares = ("mostly", "quantile", *(("min_value", "max_value") if "_proportion_of_" in check else ()))
    own = [
        _field(name, info, Section.CHECK, is_share=name in shares)
        for name, info in config.model_fields.items()
        if name not in _NOT_SHOWN
    ]
    own.sort(key=lambda field: (not field.is_required, ("", *_SHARED).index(field.name * (field.name in _SHARED))))
    for_groups = [
        replace(_field(name, GroupBy.model_fields[name], Section.GROUPS, is_share=False), is_required=False)
        for name in ([] if why_no_groups(config) else kwargs_for_groups(config))
    ]
    limits = [
        replace(field, name=f"{WARN}.{field.name}", section=Section.WARN, is_required=False, default="", hint="")
        for field in own
        if field.name in limits_of(config)
    ]
    return own + for_groups + limits


def _field(name: str, info: FieldInfo, section: Section, *, is_share: bool) -> KwargField:
    kinds = list(_alternatives(info.annotation))
    is_list = all((get_origin(kind) or kind) in (list, tuple, set, frozenset) for kind in kinds)
    items = (
        [item for kind in kinds for each in get_args(kind)[:1] for item in _alternatives(each)] if is_list else kinds
    )
    choices = ["true", "false"] if kinds == [bool] else []
    if all(get_origin(kind) is Literal for kind in kinds):
        choices = [str(option) for kind in kinds for option in get_args(kind)]
    default = None if info.is_required() or info.default_factory else info.default
    return KwargField(
        name,
        section,
        is_required=info.is_required(),
        default="" if default in (None, (), []) else default if isinstance(default, str) else exact_json.dumps(default),
        hint=info.description or _HINTS.get(name, "One value a line." if is_list else ""),
        choices=choices,
        is_list=is_list,
        is_text=items == [str],
        is_share=is_share,
        is_long=is_list or name.endswith(("expression", "query", "condition", "schema", "object", "ranges", "columns")),
    )


def _alternatives(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _alternatives(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for each in get_args(annotation):
            yield from _alternatives(each)
    elif annotation is not NoneType:
        yield annotation
