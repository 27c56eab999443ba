"""Taking a plain Java regular expression apart, and spelling it in a form that Java runs faster."""

import re
import string

from airflow_dq_provider.checks.sql.columns import STRING, Value
from airflow_dq_provider.checks.sql.patterns import Pattern
from airflow_dq_provider.checks.sql.tree import Sql, literal

RANGE = r"[a-z]-[a-z]|[A-Z]-[A-Z]|[0-9]-[0-9]"
MEMBER = rf"{RANGE}|\\[^a-zA-Z0-9]|\\[dsw]|[^\\\[\]&-]|&(?!&)"
CLASS = re.compile(rf"\[\^?-?(?:{MEMBER})++-?\]")
_PART = re.compile(rf"{CLASS.pattern}|\\[^Qc]|\(\?:|\((?!\?)|[^\\\[(]", re.DOTALL)

_SHORTHANDS = {r"\d": string.digits, r"\w": f"{string.ascii_letters}{string.digits}_"}


def parts_of(regex: str) -> list[str] | None:
    """Split a regex into its character classes, escapes and single characters.

    None if the regex has syntax that is not handled here, such as flags, quoting, look-arounds or nested classes.
    """
    parts = _PART.findall(regex)
    return parts if "".join(parts) == regex else None


def is_plain_text(value: Sql) -> bool:
    """Whether the value's type is a plain STRING, the only type on which regex tests may be rewritten for speed.

    A rewrite could change the result for other types, because a collation can make Spark ignore case, and CHAR is
    padded.
    """
    return isinstance(value, Value) and value.type == STRING


def spelled_out(node: Sql) -> Sql | None:
    """Rewrite a regex test with its character classes written out, as `[abc]` for `[a-c]`, which Java matches faster.

    None if `node` is not a regex test on a plain STRING, or if its regex has syntax that is not handled here.
    """
    if not isinstance(node, Pattern) or not is_plain_text(node.args[0]) or not (parts := parts_of(node.regex)):
        return None
    if any(first > last for first, _, last in re.findall(RANGE, node.regex)):
        # A backward range such as [z-a] is an error that Java must report. Written out, it would be an empty list of
        # characters, so the regex is left as it is.
        return None
    regex = "".join(re.sub(MEMBER, _listed, part) if CLASS.fullmatch(part) else part for part in parts)
    return Pattern(node.template, (node.args[0], literal(regex), *node.args[2:]), regex=regex)


def _listed(member: re.Match[str]) -> str:
    text = member[0]
    if re.fullmatch(RANGE, text):
        return "".join(map(chr, range(ord(text[0]), ord(text[2]) + 1)))
    return _SHORTHANDS.get(text, text)
