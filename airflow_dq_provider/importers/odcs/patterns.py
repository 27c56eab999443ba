"""Translating regexes between ECMA-262 (JavaScript), which ODCS prescribes, and Java, which Spark uses."""

import re

from airflow_dq_provider.importers.conversion import Unsupported

# The Java spelling of what `\s` matches in ECMA-262 (JavaScript) regexes, which is every Unicode space. Java's own `\s`
# matches only ASCII spaces.
_SPACES = r"\s\p{Z}\uFEFF"
# The Java spelling of ECMA-262 tokens that Java reads differently. For example, Java's `$` also matches before a final
# line break, and its `\v` matches any line break and not just a vertical tab.
_OUTSIDE_A_CLASS = {"$": r"\z", r"\s": f"[{_SPACES}]", r"\S": f"[^{_SPACES}]", r"\v": r"\x0B", "{": r"\{"}
_OUTSIDE_A_CLASS |= {"[^]": r"[\s\S]", "[]": r"[^\s\S]"}
_INSIDE_A_CLASS = {r"\s": _SPACES, r"\v": r"\x0B", r"\b": r"\x08", "[": r"\[", "&&": r"\&\&"}
_TOKEN = re.compile(r"\\[pPx]\{[^}]*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|.", re.DOTALL)
_ONLY_IN_JAVA = re.compile(r"\\[AZQGRXhHvVpPkeaN]|\\x\{|\(\?(?![:=!])|[*+?}]\+|&&|\[[^\]]*\[")

_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_GROUP = "[0-9A-Fa-f]{1,4}"
_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"


def _groups(most: int) -> str:
    """A regex for zero to `most` groups of an IPv6 address, with colons between them, such as `2001:db8`."""
    return f"(?:{_GROUP}(?::{_GROUP}){{0,{most - 1}}})?" if most else ""


_IPV6 = [
    f"(?:{_GROUP}:){{6}}(?:{_GROUP}:{_GROUP}|{_IPV4})",
    *(f"{_groups(before)}::{_groups(7 - before)}" for before in range(8)),
    *(f"{_groups(before)}::(?:{_GROUP}:){{0,{5 - before}}}{_IPV4}" for before in range(6)),
]
_DATE = r"\d{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01])"
_FORMATS = {
    "email": r"[^@\s]+@[^@\s]+\.[^@\s]+",
    "uuid": "[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}",
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*:\S*",
    "hostname": rf"{_LABEL}(?:\.{_LABEL}){{0,126}}\.?",
    "ipv4": _IPV4,
    "ipv6": f"(?:{'|'.join(_IPV6)})",
    "byte": "[A-Za-z0-9+/]*={0,2}",
    "date": _DATE,
    "date-time": rf"{_DATE}[Tt ](?:[01]\d|2[0-3]):[0-5]\d:(?:[0-5]\d|60)(?:\.\d+)?(?:[Zz]|[+-]\d\d:\d\d)",
}
FORMAT_REGEXES = {name: rf"^{regex}\z" for name, regex in _FORMATS.items()}


def java_regex_of_ecma(pattern: object) -> str:
    """Rewrite a contract's ECMA-262 (JavaScript) regex so that Spark, which uses Java's, matches the same text."""
    if not isinstance(pattern, str):
        raise Unsupported("pattern should be text; put it in 'quotes'")
    if re.search(r"\[:[a-z]+:\]", pattern):
        raise Unsupported("ECMA-262 patterns have no classes such as [:alpha:]; write a range such as A-Za-z")
    is_multiline = re.search(r"\(\?[a-z]*m", pattern)

    def respelled(token: re.Match[str]) -> str:
        if token[0] in _OUTSIDE_A_CLASS:
            return "$" if token[0] == "$" and is_multiline else _OUTSIDE_A_CLASS[token[0]]
        if token[0].startswith("["):
            return "[" + re.sub(r"\\.|&&|\[", lambda part: _INSIDE_A_CLASS.get(part[0], part[0]), token[0][1:])
        return token[0]

    return _TOKEN.sub(respelled, pattern)


def ecma_pattern(regex: str) -> str | None:
    """A Java regular expression as an ECMA-262 pattern, or None if it has syntax that only Java knows."""
    pattern = regex.replace(_SPACES, r"\s")
    pattern = _TOKEN.sub(lambda token: "$" if token[0] == r"\z" else token[0], pattern)
    return None if _ONLY_IN_JAVA.search(re.sub(r"\\[^A-Za-z]", "_", pattern)) else pattern
