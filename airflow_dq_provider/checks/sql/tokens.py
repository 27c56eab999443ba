"""The Spark SQL that users write, as tokens with their places in the text.

Only sqlglot's tokenizer is used. Its parser does not know all of Spark's syntax, and no SQL is made from a tree.
"""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, ClassVar, NamedTuple

if TYPE_CHECKING:
    from sqlglot.tokens import Tokenizer

STRING = "'"
QUOTED_NAME = "`"


class Token(NamedTuple):
    word: str  # A keyword, name, number or symbol in upper case. For anything in quotes it is STRING or QUOTED_NAME.
    text: str  # As it was typed, without its quotes.
    start: int
    end: int

    @property
    def is_name(self) -> bool:
        """Keywords count too, since Spark lets most of them name a column or a table."""
        return self.word == QUOTED_NAME or f"_{self.word}".replace(".", "").isidentifier()


@cache
def _tokenizer() -> type["Tokenizer"]:
    """Importing sqlglot takes a tenth of a second, which rules without SQL should not pay."""
    from sqlglot.dialects.spark import Spark
    from sqlglot.tokenizer_core import TokenType

    class WordTokenizer(Spark.Tokenizer):
        # Each word is a token of its own. As in Spark, a hint is code between two symbols, and not a comment.
        KEYWORDS: ClassVar = {"/*+": TokenType.HINT, "*/": TokenType.HINT, "!=": TokenType.NEQ}
        HINT_START = ""
        HEX_STRINGS: ClassVar = []

    return WordTokenizer


def tokens_of(sql: str) -> list[Token]:
    """Comments are left out. Raises ValueError if a quote or a comment is never closed."""
    from sqlglot.errors import TokenError

    try:
        found = _tokenizer()("spark").tokenize(with_lines_joined(sql))
    except TokenError:
        raise ValueError("has a quote or a comment that is never closed; close it") from None
    words = {"'": STRING, '"': STRING, "`": QUOTED_NAME}
    return [Token(words.get(sql[each.end], each.text.upper()), each.text, each.start, each.end + 1) for each in found]


def with_lines_joined(sql: str) -> str:
    """In Spark, a backslash at the end of a line carries a `--` comment on to the next line. The length is kept."""
    return sql.replace("\\\n", "\\ ")


def with_whole_names(tokens: Iterable[Token]) -> list[Token]:
    """The tokens, with a dotted name such as `sales.orders` as one."""
    joined: list[Token] = []
    for token in tokens:
        if len(joined) > 1 and joined[-1].word == "." and joined[-2].is_name and token.is_name:
            joined[-2:] = [Token(QUOTED_NAME, f"{joined[-2].text}.{token.text}", joined[-2].start, token.end)]
        else:
            joined.append(token)
    return joined


def words_of(tokens: Iterable[Token]) -> list[str]:
    """Two empty words follow the last one, so that a caller can look ahead from any token."""
    return [*(token.word for token in tokens), "", ""]


def spliced(sql: str, replacements: Iterable[tuple[int, int, str]]) -> str:
    """Each replacement is a start, an end and the new text. They come in order, and do not overlap."""
    parts, position = [], 0
    for start, end, text in replacements:
        parts += [sql[position:start], text]
        position = end
    return "".join([*parts, sql[position:]])
