"""What can be refused in a rule's SQL from its text alone. Spark's analyser checks the rest, in `engine.vetting`."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

QUOTED_OR_COMMENT = re.compile(
    r"""\b[rR]'[^']*'|\b[rR]"[^"]*"|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|--(?:\\\n|[^\r\n])*|/\*.*?\*/"""
    r"""|(?P<unclosed>['"]|/\*).*""",
    re.DOTALL,
)

# Sought inside quotes and comments too: a difference between this scanner and Spark's must not let one through.
_NEXT = r"`?[\s\x00-\x20\u180e\u200b]*(?:/\*|--|%s)"
_FORBIDDEN = {
    r"(?<![a-z_])(?:reflect|try_reflect|java_method|identifier)" + _NEXT % r"\(": "call into the JVM",
    r"\$\{\s*[a-z]": "read variables or the environment with ${...}; use $PARAMETER",
}
_SCRIPT = r"\A(?>.*?(?<![a-z_])(?:transform|map|reduce)\b).*(?<![a-z_])using" + _NEXT % r"""r?['"]"""
# Spark 3.5's analyser lets a subquery through, so there this is the guard. Each starts with one of these words.
_SUBQUERY = re.compile(r"(?<![\w.])(?:select|using)\b|(?:^|\()\s*(?:from|table|values|with)\b(?!\s*[=<>!,)])", re.I)


def _refuse(text: str, forbidden: dict[str, str]) -> None:
    for pattern, deed in forbidden.items():
        if re.search(pattern, text, re.IGNORECASE | re.DOTALL):
            raise ValueError(f"may not {deed}")
    if any(found["unclosed"] for found in QUOTED_OR_COMMENT.finditer(text)):
        raise ValueError("has a quote or a comment that is never closed; close it")


def check_expression(text: str) -> str:
    _refuse(text, _FORBIDDEN)
    if any(re.match(r"/\*(\+|.*/\*)", found[0], re.DOTALL) for found in QUOTED_OR_COMMENT.finditer(text)):
        raise ValueError("may not hold a hint, or a comment inside a comment")
    bare = QUOTED_OR_COMMENT.sub(lambda found: " " if found[0][0] in "-/" else "`", text)
    if _SUBQUERY.search(bare):
        raise ValueError("may not hold a query; write one expression, or use unexpected_rows_expectation")
    if bare.count("(") != bare.count(")"):
        raise ValueError("has a bracket without its partner; add or remove one")
    return text


def check_query(text: str) -> str:
    _refuse(text, {**_FORBIDDEN, _SCRIPT: "run a script"})
    if not re.match(r"[\s(]*(?:select|with|from|table|values)\b", QUOTED_OR_COMMENT.sub(" ", text), re.IGNORECASE):
        raise ValueError("may only read; write a SELECT")
    return text.rstrip().rstrip(";")


ExpressionText = Annotated[str, Field(min_length=1), AfterValidator(check_expression)]
QueryText = Annotated[str, AfterValidator(check_query)]
