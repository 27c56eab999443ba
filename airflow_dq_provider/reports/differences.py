"""Describing an edit of a rule's field, so that the change is easy to see even in a long list or a long text."""

from collections import Counter
from os.path import commonprefix
from typing import Any, NamedTuple

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.names import first_few
from airflow_dq_provider.reports.characters import visible
from airflow_dq_provider.reports.wording import brief

_MOST_ITEMS = 100
_MOST_CHARACTERS = 300
_CONTEXT = 40  # How many unchanged characters are shown on each side of a change in a long text.


class Difference(NamedTuple):
    name: str
    old: str
    new: str
    # Whether the changed value is a list that gained or lost items. If so, `old` has only the removed items and `new`
    # only the added ones, and either text may be empty.
    is_of_items: bool = False


def differences(name: str, old: Any, new: Any) -> list[Difference]:
    """Describe how a rule's field `name` changed from `old` to `new`. None means that the field was not set.

    A dict, such as the kwargs, gives one difference for each key that changed.
    """
    if exact_json.digest(old) == exact_json.digest(new):
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        return [each for key in old | new for each in differences(f"{name}.{key}", old.get(key), new.get(key))]
    if isinstance(old, list) and isinstance(new, list):
        before, after = (Counter(map(exact_json.dumps, items)) for items in (old, new))
        if before != after:
            return [Difference(name, _listed(before - after), _listed(after - before), is_of_items=True)]
    texts = [_text(old), _text(new)]
    # Different values can look the same as text, like the number 1 and the string "1". Both are then shown as JSON,
    # where the string has quotes.
    if texts[0] == texts[1]:
        texts = [exact_json.dumps(old), exact_json.dumps(new)]
    if max(map(len, texts)) > _MOST_CHARACTERS:
        texts = _around_the_change(texts)
    return [Difference(name, visible(texts[0]), visible(texts[1]))]


def _text(value: Any) -> str:
    return "(none)" if value is None else value if isinstance(value, str) and value else exact_json.dumps(value)


def _listed(items: Counter[str]) -> str:
    return visible(first_few([brief(item, _MOST_CHARACTERS) for item in items.elements()], _MOST_ITEMS))


def _around_the_change(texts: list[str]) -> list[str]:
    """Shorten the old and the new version of a long text to the part that differs, with a little text around it."""
    start = len(commonprefix(texts))  # noqa: RUF071
    end = len(commonprefix([text[start:][::-1] for text in texts]))  # noqa: RUF071
    start, end = max(start - _CONTEXT, 0), max(end - _CONTEXT, 0)
    return [
        "…" * bool(start) + brief(text[start : len(text) - end] + "…" * bool(end), 10 * _MOST_CHARACTERS)
        for text in texts
    ]
