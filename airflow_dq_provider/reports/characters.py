"""Showing the characters in data that a reader could not see, such as a trailing space or U+202E."""

import json
import re
from typing import Any

from airflow_dq_provider.common import exact_json

# Characters that count as invisible although Python's `isprintable` accepts them, because fonts draw nothing for them:
# fillers, joiners and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def visible(text: str) -> str:
    r"""Replace each invisible character in the text with its JSON escape, such as `\u202e`.

    Tabs and line ends are kept. Some invisible characters also mislead: U+202E makes the text after it show in reverse.
    """
    if _is_seen(text):
        return text
    return "".join(each if _is_seen(each) or each in "\t\n\r" else json.dumps(each)[1:-1] for each in text)


def unmistakable(value: Any) -> str:
    """Write a value from the checked data so that a reader can see exactly what it is.

    Ordinary text is returned as it is. Anything else is written as JSON, so that text which is empty, or has stray
    spaces or invisible characters, appears in quotes.
    """
    is_plain = isinstance(value, str) and _is_seen(value) and value == " ".join(value.split())
    return value if is_plain and value[:1] not in ("", '"') else visible(exact_json.dumps(value))


def _is_seen(text: str) -> bool:
    return text.isprintable() and (text.isascii() or not _BLANK.search(text))
