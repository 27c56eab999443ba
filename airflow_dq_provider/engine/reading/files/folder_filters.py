"""Reducing a filter to its tests of partition columns, since only those can rule out a whole folder."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

from airflow_dq_provider.common.sql_tokens import Token, tokens_of

_DEPTH_CHANGES = {"(": 1, "[": 1, "CASE": 1, ")": -1, "]": -1, "END": -1}


def loosened(condition: str, is_decided: Callable[[str], bool]) -> str:
    """Keep a condition's tests of partition columns, and put `true` in place of its other tests.

    With folders by day, `day = 1 AND country = 'DE'` becomes `(day = 1) AND (true)`. The result is true wherever the
    condition is. `is_decided` says whether a piece of SQL uses only partition columns.
    """

    def loosen(tokens: Sequence[Token]) -> str:
        if not tokens:
            return "true"
        if is_decided(text := condition[tokens[0].start : tokens[-1].end]):
            return text
        for operator in ("OR", "AND"):
            if len(operands := _split(tokens, operator)) > 1:
                return f" {operator} ".join(f"({loosen(operand)})" for operand in operands)
        is_bracketed = tokens[0].word == "(" and all(_depths(tokens)[:-1])
        return loosen(tokens[1:-1]) if is_bracketed else "true"

    tokens = tokens_of(condition)
    depths = _depths(tokens)
    # If brackets and CASE ... END do not balance, the condition cannot be split safely, so it is kept or dropped as a
    # whole. That happens when a column is named `case` or `end`, and is taken for the keyword.
    if not depths or depths[-1] or min(depths) < 0:
        return condition if is_decided(condition) else "true"
    return loosen(tokens)


def _depths(tokens: Sequence[Token]) -> list[int]:
    """For each token, how many brackets and CASE expressions are open after it."""
    return list(accumulate(_DEPTH_CHANGES.get(token.word, 0) for token in tokens))


def _split(tokens: Sequence[Token], operator: str) -> list[Sequence[Token]]:
    """Split the tokens at each `operator` (AND or OR) that is outside all brackets and CASE expressions.

    The AND of `x BETWEEN 1 AND 2` does not count as an operator.
    """
    cuts, is_in_between = [-1], False
    for place, (token, depth) in enumerate(zip(tokens, _depths(tokens), strict=True)):
        if depth:
            continue
        if token.word == "BETWEEN" or (is_in_between and token.word == "AND"):
            is_in_between = token.word == "BETWEEN"
        elif token.word == operator:
            cuts.append(place)
    return [tokens[start + 1 : end] for start, end in pairwise([*cuts, len(tokens)])]
