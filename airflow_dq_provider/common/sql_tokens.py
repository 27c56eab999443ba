"""Splitting the Spark SQL that users write into tokens, each with its place in the text.

This module uses sqlglot's tokenizer but not its parser, which does not know all of Spark's syntax.
"""

from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer

STRING = "'"
QUOTED_NAME = "`"
_BEFORE_A_TABLE = ("FROM", "JOIN", "TABLE", ",", "{")


class Token(NamedTuple):
    # The token in upper case, such as SELECT or `(`. A string literal has the marker STRING here in place of its text,
    # and a name in backticks has QUOTED_NAME, so that neither is mistaken for a keyword.
    word: str
    text: str  # The token as it was typed, without its quotes.
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        """Whether the token could name a column or a table.

        Keywords count, since Spark allows most of them as names.
        """
        return self.word == QUOTED_NAME or f"_{self.word}".replace(".", "").isidentifier()


@cache
def _tokenizer() -> type["Tokenizer"]:
    """The class that splits Spark SQL into tokens.

    sqlglot is imported on first use, because importing it takes a tenth of a second and many rules have no SQL.
    """
    from sqlglot.dialects.spark import Spark
    from sqlglot.tokenizer_core import TokenType

    class WordTokenizer(Spark.Tokenizer):
        # Replace sqlglot's keywords, so that a phrase such as ORDER BY gives one token for each word. `/*+` and `*/`
        # are tokens too, so that the text of a hint is read as code, as Spark reads it, and not skipped as a comment.
        KEYWORDS: ClassVar = {"/*+": TokenType.HINT, "*/": TokenType.HINT, "!=": TokenType.NEQ}
        HINT_START = ""
        HEX_STRINGS: ClassVar = []

    return WordTokenizer


def tokens_of(sql: str) -> list[Token]:
    """The tokens of the SQL, without comments. Raises ValueError if a quote or a comment is never closed."""
    from sqlglot.errors import TokenError

    try:
        found = _tokenizer()("spark").tokenize(with_lines_joined(sql))
    except TokenError:
        raise ValueError("has a quote or a comment that is never closed; close it") from None
    words = {"'": STRING, '"': STRING, "`": QUOTED_NAME}
    return [Token(words.get(sql[each.end], each.text.upper()), each.text, each.start, each.end + 1) for each in found]


def with_lines_joined(sql: str) -> str:
    """The SQL with a space in place of each line break that follows a backslash.

    In Spark, a backslash at the end of a line carries a `--` comment on to the next line. Joining the lines makes the
    tokenizer do the same. The text keeps its length, so positions in it stay valid.
    """
    return sql.replace("\\\n", "\\ ")


def with_whole_names(tokens: Iterable[Token]) -> list[Token]:
    """The tokens, with each dotted name such as `sales.orders` joined into one token."""
    joined: list[Token] = []
    for token in tokens:
        if len(joined) > 1 and joined[-1].word == "." and joined[-2].is_name and token.is_name:
            joined[-2:] = [Token(QUOTED_NAME, f"{joined[-2].text}.{token.text}", joined[-2].start, token.end)]
        else:
            joined.append(token)
    return joined


def possible_tables(query: str) -> set[str]:
    """The names in a query that could be tables: those after FROM, JOIN, TABLE, a comma or `{`.

    So a column that follows a comma is included too. A query with an unclosed quote gives an empty set and no error,
    because its mistake is reported when the query runs.
    """
    try:
        pairs = pairwise(with_whole_names(tokens_of(query)))
    except ValueError:
        return set()
    return {token.text for before, token in pairs if before.word in _BEFORE_A_TABLE and token.is_name}


def words_of(tokens: Iterable[Token]) -> list[str]:
    """The SQL tokens in upper case, then two empty strings so that `words[i + 2]` is safe for any token `i`."""
    return [*(token.word for token in tokens), "", ""]


def spliced(sql: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """The SQL with parts replaced.

    Each replacement is (start, end, new text); they must be in order and not overlap.
    """
    parts, position = [], 0
    for start, end, text in replacements:
        parts += [sql[position:start], text]
        position = end
    return "".join([*parts, sql[position:]])
