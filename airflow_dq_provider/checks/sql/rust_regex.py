"""Java's regular expressions, rewritten so that Rust's engine, which Sail uses, finds the same matches.

The two read much of the same syntax differently: in Rust, `\\d` matches the digits of every script. So each character
and class is written out in full. Syntax with no exact equivalent raises a ValueError that names it.
"""

import re
from functools import lru_cache

from airflow_dq_provider.checks.sql.regex_depth import ESCAPE, QUANTIFIER, regex_tokens

_LINE_ENDS = r"\n\r\x85\x{2028}\x{2029}"
# Java's `$` in Rust's syntax. It matches at the end of the text, and also before a last line break, though not in the
# middle of \r\n.
_END = r"(?:(?mR:$)(?:\r\n|[\r\n])?|[\x85\x{2028}\x{2029}])\z"
_ANCHORS = {"^": r"\A", r"\A": r"\A", r"\z": r"\z", r"\b": r"(?-u:\b)"}
_CLASSES = {
    "d": "0-9",
    "w": "0-9A-Za-z_",
    "s": r"\t-\r\x20",
    "h": r"\t\x20\xa0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}",
    "v": r"\n-\r\x85\x{2028}\x{2029}",
}
_POSIX = ("Alpha", "Digit", "Alnum", "Upper", "Lower", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit", "Space")
_CATEGORY = re.compile(r"(?:Is)?(L[ultmo]?|M[nce]?|N[dlo]?|P[cdseifo]?|S[mcko]?|Z[slp]?|C[cf])")
_WITH_A_CASE = ("Upper", "Lower", "Lu", "Ll", "Lt")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f", "a": "\a", "e": "\x1b"}
# The non-ASCII letters that match an ASCII letter under Java's flags `(?iu)`, such as the Kelvin sign for k.
_UNICODE_TWINS = {"i": "\u0130\u0131", "k": "\u212a", "s": "\u017f"}
_OPENING = re.compile(r"\((?:\?<[A-Za-z][A-Za-z0-9]*>)?|\(\?(?P<on>[isu]*)(?:-(?P<off>[isu]*))?(?P<end>[:)])")
_MEMBER = re.compile(rf"({ESCAPE}|.)(?:-({ESCAPE}|.))?", re.DOTALL)


@lru_cache(maxsize=1024)
def rust_regex(java: str) -> str:
    """The Java pattern in Rust's syntax, with the same group numbers.

    One difference remains: where `$` matches before a final line break, that line break becomes part of the match.
    """
    tokens, parts = list(regex_tokens(java)), []
    if "".join(tokens) != java:
        raise ValueError("[")
    flags: list[set[str]] = [set()]  # The flags in force in each open group.
    may_repeat = False
    for place, token in enumerate(tokens):
        is_atom = False
        if opening := _OPENING.fullmatch(token):
            changed = (flags[-1] | set(opening["on"] or "")) - set(opening["off"] or "")
            flags[-1:] = [changed] if opening["end"] == ")" else [flags[-1], changed]
            parts.append({")": "", ":": "(?:", None: "("}[opening["end"]])
        elif token == ")" and len(flags) > 1:
            flags.pop()
            parts.append(token)
            is_atom = True
        elif token == "|" or (may_repeat and (repeat := QUANTIFIER.fullmatch(token)) and repeat[5] != "+"):
            parts.append(token)
        elif token in ("$", r"\Z") and _is_last(tokens[place + 1 :]):
            parts.append(_END)
        elif token in _ANCHORS:
            parts.append(_ANCHORS[token])
        else:
            parts.append(_atom(token, flags[-1]))
            is_atom = True
        may_repeat = is_atom
    return "".join(parts)


def _is_last(rest: list[str]) -> bool:
    """Whether a regex token is the last thing that must match, as the `$` in `a$|b` is.

    `rest` holds the tokens that follow it.
    """
    # After a `|`, the rest of the group is an alternative that need not match, and is skipped. This counts the brackets
    # that must close before the skipping ends.
    skipped_groups = 0
    for token in rest:
        if skipped_groups:
            skipped_groups += (token[0] == "(" and token[-1] != ")") - (token == ")")
        elif token == "|":
            skipped_groups = 1
        elif token not in (")", "?"):
            return False
    return True


def _atom(token: str, flags: set[str]) -> str:
    if token == ".":
        return "(?s:.)" if "s" in flags else f"[^{_LINE_ENDS}]"
    if token.startswith(r"\Q") and (quoted := token[2:].removesuffix(r"\E")):
        return "".join(_letter(character, flags) for character in quoted)
    if token[0] == "[":
        return _class(token, flags)
    if token[0] in "()*+?{$":
        raise ValueError(token)
    return _named_class(token, flags) or _letter(_character(token), flags)


def _class(token: str, flags: set[str]) -> str:
    opening = "[^" if token.startswith("[^") else "["
    rest, members = token[len(opening) : -1], []
    if re.search(r"\[|&&", re.sub(ESCAPE, "", rest)):
        raise ValueError(token)
    while found := _MEMBER.match(rest):
        named = _named_class(found[1], flags)
        members.append(named or _range(_character(found[1]), _character(found[2] or found[1]), flags))
        rest = rest[found.end(1 if named else 0) :]
    return f"{opening}{''.join(members)}]"


def _named_class(token: str, flags: set[str]) -> str | None:
    if re.fullmatch(r"\\[dwshvDWSHV]", token):
        members = _CLASSES[token[1].lower()]
    elif token[:2] in (r"\p", r"\P"):
        name = token[2:].strip("{}")
        category = _CATEGORY.fullmatch(name)
        if ("i" in flags and name.endswith(_WITH_A_CASE)) or not (category or name in (*_POSIX, "ASCII")):
            raise ValueError(token)
        members = rf"\p{{{category[1]}}}" if category else f"[:{name.lower()}:]"
    else:
        return None
    return f"[{'^' * token[1].isupper()}{members}]"


def _character(token: str) -> str:
    if code := re.fullmatch(
        r"\\(?:x([0-9a-fA-F]{2})|x\{([0-9a-fA-F]{1,5})\}|u(?![dD][89a-fA-F])([0-9a-fA-F]{4}))", token
    ):
        return chr(int(code[code.lastindex or 0], 16))
    if len(token) == 2 and token[0] == "\\" and (token[1] in _CONTROLS or not token[1].isalnum()):
        return _CONTROLS.get(token[1], token[1])
    if len(token) > 1 or token == "\\":
        raise ValueError(token)
    return token


def _letter(character: str, flags: set[str]) -> str:
    members = _range(character, character, flags)
    return members if members == _spelled(character) else f"[{members}]"


def _range(low: str, high: str, flags: set[str]) -> str:
    """The characters from `low` to `high`, written for the inside of a character class in Rust's syntax.

    Under the flag `i`, the other case of each letter is added. As in Java, that flag alone affects only ASCII letters.
    """
    members = _spelled(low) if low == high else f"{_spelled(low)}-{_spelled(high)}"
    if "i" not in flags:
        return members
    twins = "".join(letter.swapcase() for letter in map(chr, range(128)) if low <= letter <= high and letter.isalpha())
    if "u" in flags:
        is_caseless = low == high and low.upper() == low.lower()
        if not (is_caseless or (high.isascii() and (low == high or not twins))):
            raise ValueError("(?iu)")
        twins += _UNICODE_TWINS.get(twins.lower(), "")
    return members + "".join(map(_spelled, twins))


def _spelled(character: str) -> str:
    return character if character.isascii() and character.isalnum() else rf"\x{{{ord(character):x}}}"


def leading_lookaheads(java: str) -> list[tuple[str, bool]]:
    """Split a regex that starts with lookaheads, which Rust lacks, into (pattern, whether it must match) pairs.

    For `^(?=a)(?!b)c`, text must match `^a`, must not match `^b`, and must match `^c`. Any other regex is returned
    whole, as the only pair.
    """
    start = re.match(r"(?:\(\?[is]+\))*\^", java)
    found: list[tuple[str, bool]] = []
    rest, depth = "", 0
    for token in regex_tokens(java[start.end() :] if start else "|"):
        rest += token
        depth += (token[0] == "(" and token[-1] != ")") - (token == ")")
        if not depth and token == "|":
            return [(java, True)]
        if start and not depth and rest.startswith(("(?=", "(?!")):
            found.append((f"{start[0]}(?:{rest[3:]}", rest[2] == "="))
            rest = ""
    return [*found, (start[0] + rest, True)] if start and found else [(java, True)]
