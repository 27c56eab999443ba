"""Rewriting a database's regular expression (RE2 or POSIX) so that Java, which Spark uses, finds the same matches."""

import re

_TOKEN = re.compile(r"\\Q.*?(?:\\E|\Z)|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*+\]|\(\?P<\w+>|.", re.DOTALL)
_IN_A_CLASS = re.compile(r"\\.|\[:(\w+):\]|\[|&(?=&)", re.DOTALL)
_FLAGS = re.compile(r"\(\?([a-zA-Z]+)[-:)]")
_POSIX_CLASSES = {"word": r"\w", "xdigit": r"\p{XDigit}", "ascii": r"\p{ASCII}"}


def java_regex(pattern: str) -> str:
    """Rewrite a database's regex (RE2 or POSIX) so that Spark, which uses Java's regexes, matches the same text.

    Java differs in that `$` also matches before a final line break, `.` does not match a carriage return, and `[`
    inside a character class starts a nested class.
    """
    flags = "".join(_FLAGS.findall(pattern))
    respelled = {"$": "$" if "m" in flags else r"\z", ".": "." if "s" in flags else r"[^\n]"}
    # In Java, the regex flag `i` ignores the case of ASCII letters only. So a case-insensitive pattern that has other
    # characters also gets the flag `u`, which extends that to Unicode.
    parts = ["(?u)"] if "i" in flags and not pattern.isascii() else []
    for token in _TOKEN.findall(pattern):
        if token.startswith("["):
            parts.append("[" + _IN_A_CLASS.sub(_member, token[1:]))
        else:
            parts.append("(" if token.startswith("(?P<") else respelled.get(token, token))
    return "".join(parts)


def _member(found: re.Match[str]) -> str:
    if name := found[1]:
        return _POSIX_CLASSES.get(name, rf"\p{{{name.title()}}}")
    return found[0] if found[0].startswith("\\") else f"\\{found[0]}"
