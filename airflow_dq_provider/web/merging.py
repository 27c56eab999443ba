"""Merging a user's edit of a rule with one that someone else saved while the user's form was open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.web.rule_form import RuleForm

# One change to a field of a rule: the field's name, its earlier value and its later value.
_Change = tuple[str, Any, Any]


@dataclass
class Merge:
    texts: dict[str, str]  # The text to show in each field of the rule form, with both people's changes.
    # The changes that the other person saved while this user's form was open.
    theirs: list[_Change] = field(default_factory=list)
    # The conflicts: fields that both people changed, in ways that cannot be combined. Each entry has the field's name,
    # the other person's value, and this user's value, which is the one that the form keeps.
    replaced: list[_Change] = field(default_factory=list)


def merged(began_with: Mapping[str, str], typed: Mapping[str, str], current: Rule) -> Merge:
    """Combine this user's edit of a rule with the edit that another person saved in the meantime.

    `began_with` has the form's texts as this user opened it, and `typed` has them as this user sent it. `current` is
    the rule as the other person saved it.
    """
    saved = RuleForm(current.expectation_type).texts(current)
    own_changes = {name: text for name, text in typed.items() if text != began_with.get(name, "")}
    merge = Merge(saved | own_changes)
    form = RuleForm(merge.texts["expectation_type"])
    for name in {**began_with, **saved}:
        base, theirs = began_with.get(name, ""), saved.get(name, "")
        if base == theirs:
            continue
        texts = [base, theirs, own_changes.get(name, base)]
        lists = [items for text in texts if (items := form.items_in(name, text)) is not None]
        values: list[Any] = lists if len(lists) == len(texts) else [text or None for text in texts]
        label = name.removeprefix("kwargs.")
        merge.theirs.append((label, values[0], values[1]))
        if own_changes.get(name, theirs) == theirs:
            continue
        if values is lists and (items := _merged_items(*lists)) is not None:
            merge.texts[name] = form.text_of(name, items)
        else:
            merge.replaced.append((label, values[1], values[2]))
    return merge


def _merged_items(*lists: list[Any]) -> list[Any] | None:
    """Merge two people's edits of one list, such as a rule's allowed values.

    The arguments are the list that both began with, the other person's version, and this user's version. The result is
    the other person's version with this user's additions and removals. It is None if this user also reordered the
    items.
    """
    # Items are compared as JSON, because Python takes 1, 1.0 and True for the same value.
    base, theirs, own = ({exact_json.dumps(item): item for item in items} for items in lists)
    if [key for key in own if key in base] != [key for key in base if key in own]:
        return None
    kept = {key: item for key, item in theirs.items() if key in own or key not in base}
    # Order matters in some lists, such as a table's columns. So an item that this user added is placed before the same
    # item that follows it in this user's version.
    added_before: dict[str, list[Any]] = {}
    added: list[Any] = []
    for key, item in own.items():
        if key in kept:
            added_before[key], added = added, []
        elif key not in base:
            added.append(item)
    return [each for key, item in kept.items() for each in (*added_before.get(key, ()), item)] + added
