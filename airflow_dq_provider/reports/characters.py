"""Showing the characters in data that a reader could not see, such as a trailing space or U+202E."""

import json
import re
from typing import Any

from airflow_dq_provider.common import exact_json

# Python calls these characters printable, but fonts draw nothing for them: fillers, joiners and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def visible(text: str) -> str:
    r"""The text with each invisible character written as in JSON, such as `\u202e`. Tabs and line ends are kept.

    Left as it is, U+202E would also reverse the text that follows it.
    """
    if _is_seen(text):
        return text
    return "".join(each if _is_seen(each) or each in "\t\n\r" else json.dumps(each)[1:-1] for each in text)


def unmistakable(value: Any) -> str:
    """A value of the data as text. It is quoted if it is blank, or has spaces or characters that would go unnoticed."""
    is_plain = isinstance(value, str) and _is_seen(value) and value == " ".join(value.split())
    return value if is_plain and value[:1] not in ("", '"') else visible(exact_json.dumps(value))


def _is_seen(text: str) -> bool:
    return text.isprintable() and (text.isascii() or not _BLANK.search(text))
