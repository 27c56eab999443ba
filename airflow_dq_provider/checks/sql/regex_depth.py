"""Estimating how much of Java's stack a regular expression needs.

Java's matcher recurses each time that a group repeats, so `(a|b)*` overflows the stack on long text, and Spark then
ends the whole JVM. A repeated class such as `[ab]*`, and a possessive group such as `(a|b)*+`, are safe, because Java
matches them in a loop.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

# The most nested calls that Java's regex matcher is allowed. The usual stack of 1 MiB holds about 7,000, and more once
# the JIT has compiled the matcher.
MOST_CALLS = 5000

_FEW_CALLS = 1000
_CALLS_A_GROUP = 3
_ANY = r"\s\S"
_BEYOND_16_BITS = r"[\x{10000}-\x{10ffff}]"
_LEADING_FLAGS = re.compile(r"(?:\(\?[imsuU]+\))*")
ESCAPE = (
    r"\\(?:Q.*?(?:\\E|\Z)|[pPxNb]\{[^\d}][^}]*\}|x\{\w+\}|[pPc].|x..|u[dD][89abAB]..\\u....|u....|0[0-7]{1,3}|k<\w+>|.)"
)
_TOKEN = re.compile(rf"{ESCAPE}|\[\^?\]?|\(\?(?:<?[=!]|>|<\w+>|[\w-]*[:)])|[*+?][+?]?|\{{\d+,?\d*\}}[+?]?|.", re.S)
QUANTIFIER = re.compile(r"(?:([*+?])|\{(\d+)(,?)(\d*)\})([+?]?)")
_PLAIN_GROUP = re.compile(r"\((?:\?:|\?<\w+>)?")


@dataclass(frozen=True)
class Loop:
    """A repeated part of a regex, such as `(a|b)*`, that takes more of Java's stack each time that it repeats."""

    calls: int  # The nested Java calls that each repetition adds.
    shortest: int  # The fewest characters of text that one repetition matches.
    # Patterns of one character that every repetition must match, such as the comma in `(\w+,)*`. Counting those
    # characters in a text gives an upper limit on the number of repetitions.
    markers: tuple[str, ...]


@dataclass(frozen=True)
class RegexShape:
    """What is known about the stack use of a regular expression, or of a part of one."""

    # Two simplified versions of the regex, which are safe on long text because their repetitions do not grow the stack.
    # Text that matches `narrow` surely matches the real regex, and text that does not match `wide` surely does not. For
    # `(ab|c)*`, `narrow` is the possessive `(ab|c)*+`, and `wide` is `[abc]*`.
    narrow: str
    wide: str
    can_be_simplified: bool = True  # False if the simplified patterns `narrow` and `wide` may give wrong answers.
    calls: int = 1  # The nested Java calls that a match needs if each repeated part of the regex matches just once.
    shortest: int = 0  # The fewest characters that a match takes.
    # All the characters that this regex can match, as items for a character class. For `a\d+` they are `a` and `\d`.
    members: tuple[str, ...] = ()
    is_one_character: bool = False
    markers: tuple[str, ...] = ()
    loops: tuple[Loop, ...] = ()

    @property
    def safe_length(self) -> float:
        """The most characters that a text can have without any risk that matching it overflows Java's stack."""
        spare = MOST_CALLS - self.calls
        lengths = (spare * max(loop.shortest, 1) // loop.calls for loop in self.loops)
        return min(lengths, default=math.inf) if spare > 0 else 0


@lru_cache(maxsize=1024)
def shape_of(regex: str) -> RegexShape:
    """Work out how much of Java's stack a regex needs, and build simplified versions of it for long text.

    A malformed regex raises nothing here, and is left for Java to refuse.
    """
    flags = regex[: _LEADING_FLAGS.match(regex).end()]  # type: ignore[union-attr]
    body = regex.removeprefix(flags)
    # Under the flag x, Java ignores spaces and comments in a regex, so they are removed before the analysis.
    if re.search(r"\(\?[a-zA-Z]*x", body):
        body = re.sub(r"(\\.)|#.*|\s", lambda found: found[1] or "", body)
    # A stack of the groups that are still open: each one's opening token, and its `|` alternatives so far.
    groups: list[tuple[str, list[list[RegexShape]]]] = [("", [[]])]
    for token in regex_tokens(body):
        parts = groups[-1][1][-1]
        if token == "|":
            groups[-1][1].append([])
        elif token[0] == "(" and token[-1] != ")":
            groups.append((token, [[]]))
        elif token == ")" and len(groups) > 1:
            closed = _group(*groups.pop())
            groups[-1][1][-1].append(closed)
        elif parts and (quantifier := QUANTIFIER.fullmatch(token)):
            parts[-1] = _repeated(parts[-1], quantifier)
        else:
            parts.append(_atom(token, flags))
    whole = _group(*groups[0])
    loops = tuple(replace(loop, markers=tuple(flags + marker for marker in loop.markers)) for loop in whole.loops)
    return replace(whole, narrow=flags + whole.narrow, wide=flags + whole.wide, loops=loops)


def regex_tokens(regex: str) -> Iterator[str]:
    """Split a regular expression into tokens. A character class is one token, with any classes nested in it."""
    depth, pending = 0, ""
    for token in _TOKEN.findall(regex):
        depth = max(depth + (token[0] == "[") - (token == "]"), 0)
        pending += token
        if not depth:
            yield pending
            pending = ""


def _atom(token: str, flags: str) -> RegexShape:
    if token in ("^", "$") or re.match(r"\\[bBAzZG]", token):
        return RegexShape(token, token)
    # The token sets flags, refers back to a group, or starts quoted text (\Q). A regex with such a token cannot be
    # simplified reliably.
    if re.match(r"\(.|\\[1-9kQ]", token):
        return RegexShape(token, token, can_be_simplified=False, members=(_ANY,))
    if token in (r"\R", r"\X"):
        return RegexShape(token, token, shortest=1, members=(_ANY,))
    if token == ".":
        member = _ANY if "s" in flags else r"[^\n\r\x85\u2028\u2029]"
    else:
        member = token if len(token) > 1 else rf"\x{{{ord(token):x}}}"
    return RegexShape(token, token, shortest=1, members=(member,), is_one_character=True, markers=(f"[{member}]",))


def _group(opening: str, alternatives: list[list[RegexShape]]) -> RegexShape:
    parts = [part for alternative in alternatives for part in alternative]
    closing, has_choice = ")" if opening else "", len(alternatives) > 1
    loops = tuple(loop for part in parts for loop in part.loops)
    group = RegexShape(
        narrow=opening + "|".join("".join(part.narrow for part in branch) for branch in alternatives) + closing,
        wide=opening + "|".join("".join(part.wide for part in branch) for branch in alternatives) + closing,
        can_be_simplified=all(part.can_be_simplified for part in parts),
        calls=_CALLS_A_GROUP + 2 * has_choice + max(map(_calls_in_turn, alternatives)),
        shortest=min(sum(part.shortest for part in branch) for branch in alternatives),
        members=tuple(dict.fromkeys(member for part in parts for member in part.members)),
        is_one_character=all(len(branch) == 1 and branch[0].is_one_character for branch in alternatives),
        markers=() if has_choice else tuple(dict.fromkeys(marker for part in parts for marker in part.markers)),
        loops=loops,
    )
    if not opening or _PLAIN_GROUP.fullmatch(opening):
        return group
    # This group is a look-around, an atomic group, or a group with flags such as `(?i:...)`. The simplified versions of
    # the regex may give wrong answers if the group has flags, or if a repetition inside it was simplified.
    can_be_simplified = group.can_be_simplified and not loops and opening[-1] != ":"
    return replace(group, can_be_simplified=can_be_simplified, shortest=0, is_one_character=False, markers=())


def _calls_in_turn(parts: list[RegexShape]) -> int:
    """The depth of Java calls needed to match these consecutive pieces of a regex.

    A run of plain characters, such as `abc`, takes only one call.
    """
    is_letter = [len(part.narrow) == 1 and part.narrow not in ".^$" for part in parts]
    follows_letter = [False, *is_letter]
    return sum(part.calls for place, part in enumerate(parts) if not (is_letter[place] and follows_letter[place]))


def _repeated(part: RegexShape, quantifier: re.Match[str]) -> RegexShape:
    sign, low, comma, high, manner = quantifier.groups()
    least = int(sign == "+") if sign else int(low)
    most = 1 if sign == "?" else math.inf if sign or (comma and not high) else int(high or low)
    repeated = replace(
        part,
        narrow=part.narrow + quantifier[0],
        wide=part.wide + quantifier[0],
        calls=part.calls + 1,
        shortest=part.shortest * least,
        is_one_character=False,
        markers=part.markers if least else (),
    )
    is_class = part.is_one_character and part.calls == 1
    if manner == "+" or (is_class and (most == math.inf or most <= _FEW_CALLS)):
        return replace(repeated, can_be_simplified=part.can_be_simplified and not part.loops)
    if most * part.calls <= _FEW_CALLS:
        return replace(repeated, calls=int(most) * part.calls + 1)
    any_of_them = f"[{''.join(part.members) or _ANY}]"
    if part.is_one_character and most == math.inf:
        narrow = wide = any_of_them + quantifier[0]
    else:
        narrow, wide = f"{part.narrow}{quantifier[0][: -1 if manner else None]}+", f"{any_of_them}*"
    # A repeated character class with an upper limit, such as `[ab]{1,5000}`, grows Java's stack only where the text
    # switches between ordinary characters and those above U+FFFF, such as emoji. So it is enough to count the latter.
    loop = Loop(2, 1, (_BEYOND_16_BITS,)) if is_class else Loop(part.calls, part.shortest, part.markers)
    # If the repeated part can match empty text, as in `(a?)*`, Java may end with one more repetition that matches
    # nothing. That repetition uses the stack too, so the estimate of calls is doubled.
    calls = repeated.calls if part.shortest else 2 * repeated.calls
    return replace(repeated, narrow=narrow, wide=wide, calls=calls, loops=(*part.loops, loop))
