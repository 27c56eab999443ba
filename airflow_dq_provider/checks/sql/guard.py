"""Refusing unsafe or plainly broken SQL in a rule from its text alone.

Spark's analyser checks the rest, in `engine.measuring.expression_validation`.
"""

import re
from itertools import pairwise
from typing import Annotated

from pydantic import AfterValidator, Field

from airflow_dq_provider.common.sql_tokens import STRING, Token, tokens_of, with_lines_joined, words_of

# The SQL functions that a rule may not use, because they can call into the JVM. IDENTIFIER is listed because it can
# spell the name of any of the others.
_JVM_CALLS = "REFLECT|TRY_REFLECT|JAVA_METHOD|IDENTIFIER"
_QUERY_STARTS = ("SELECT", "WITH", "FROM", "TABLE", "VALUES")
_AFTER_A_COLUMN = ("=", "!=", "<", ">", ",", ")")
# An expression that ends with one of these tokens is incomplete. ">" is not listed, because a complete expression can
# end with it, as the cast `x::array<int>` does.
_NEEDS_MORE = ("=", "!=", "<", "+", "-", "/", ",", "AND", "OR")
_CURLY_QUOTE = re.compile("[\u2018\u2019\u201c\u201d]")
_VARIABLE = re.compile(r"\$\{\s*[a-z]", re.IGNORECASE)
_PLAIN_COMMENTS = re.compile(r"(?:\s|--[^\r\n]*|/\*(?:(?!/\*).)*?\*/)*+", re.DOTALL)


def check_expression(text: str) -> str:
    tokens = _harmless_tokens(text)
    words = words_of(tokens)
    if "/*+" in words or _has_nested_comment(text, tokens):
        raise ValueError("may not hold a hint, or a comment inside a comment")
    if _has_subquery(words) or _runs_script(words):
        raise ValueError("may not hold a query; write one expression, or use unexpected_rows_expectation")
    if words.count("(") != words.count(")"):
        raise ValueError("has a bracket without its partner; add or remove one")
    if tokens and tokens[-1].word in _NEEDS_MORE:
        raise ValueError(f"ends with {tokens[-1].text!r}; complete it")
    return text


def check_query(text: str) -> str:
    tokens = _harmless_tokens(text)
    words = words_of(tokens)
    if _runs_script(words):
        raise ValueError("may not run a script")
    # Spark and sqlglot can disagree on where a nested comment ends, so any text in such a query might be code. The
    # whole text is therefore searched for forbidden words, including what looks like a comment or a string.
    if _has_nested_comment(text, tokens) and (doubtful := re.search(f"{_JVM_CALLS}|USING", text.upper())):
        raise ValueError(f"may not hold both {doubtful[0]} and a comment inside a comment; remove the inner comment")
    if next(word for word in words if word != "(") not in _QUERY_STARTS:
        raise ValueError("may only read; write a SELECT")
    return text.rstrip().rstrip(";")


def _harmless_tokens(text: str) -> list[Token]:
    # Spark fills in `${...}` before it parses the SQL, so a variable is refused even inside quotes.
    if _VARIABLE.search(text):
        raise ValueError("may not read variables or the environment with ${...}; use $PARAMETER")
    tokens = tokens_of(text)
    # Spark 4 reads $$...$$ as one quoted text and sqlglot does not, so `$` could hide code from these checks.
    if "$" in words_of(tokens):
        raise ValueError("may not hold a $ outside quotes; put text in 'quotes', and a name in `backticks`")
    if any(_CURLY_QUOTE.search(token.word) for token in tokens):
        raise ValueError("has a curly quote, as word processors type it; put text in 'straight quotes'")
    called = (name.text.upper() for name, after in pairwise(tokens) if after.word == "(")
    # A forbidden function is also looked for at the end of a longer token. sqlglot reads `1e+5reflect` as one token,
    # but Spark reads it as a number followed by `reflect`.
    if any(re.search(rf"(?<![A-Z_])(?:{_JVM_CALLS})$", name) for name in called):
        raise ValueError("may not call into the JVM")
    return tokens


def _has_subquery(words: list[str]) -> bool:
    """Whether an expression's tokens hold a subquery, which an expression in a rule may not have.

    Spark 3.5's analyser allows subqueries, so on that version this test is the only one that refuses them.
    """
    return any(
        (word == "SELECT" and before != ".")
        or (before == "(" and word in _QUERY_STARTS and after not in _AFTER_A_COLUMN)
        for before, word, after in zip(["(", *words], words, words[1:], strict=False)
    )


def _runs_script(words: list[str]) -> bool:
    """Whether the SQL's tokens hold USING 'command', with which TRANSFORM, MAP and REDUCE run a script.

    Any token that ends in USING counts, because sqlglot reads `1e+5USING` as one token and Spark as two.
    """
    return any(word.endswith("USING") and after == STRING for word, after in pairwise(words))


def _has_nested_comment(text: str, tokens: list[Token]) -> bool:
    text = with_lines_joined(text)
    gaps = zip([0, *(token.end for token in tokens)], [*(token.start for token in tokens), len(text)], strict=True)
    return not all(_PLAIN_COMMENTS.fullmatch(text, start, end) for start, end in gaps)


ExpressionText = Annotated[str, Field(min_length=1), AfterValidator(check_expression)]
QueryText = Annotated[str, AfterValidator(check_query)]
