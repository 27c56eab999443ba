"""Regular expressions and LIKE patterns."""

import re
import warnings
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import Value
from airflow_dq_provider.checks.sql.regex_depth import MOST_CALLS, Loop, RegexShape, shape_of
from airflow_dq_provider.checks.sql.row_errors import Refusal
from airflow_dq_provider.checks.sql.rust_regex import leading_lookaheads
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, listed, literal, sql
from airflow_dq_provider.common.errors import RuleError

# A rule's regex is in Java's syntax, but is validated with Python's `re` before Spark starts. The two differ, so a
# regex is refused only if Python's error message matches this list of mistakes that Java refuses too. For example, the
# range `[z-a]` is wrong in both, while `[\w-a]` is wrong only in Python.
_FAULTS_IN_JAVA_TOO = re.compile(
    r"unterminated character set|missing \), unterminated|unbalanced paren|nothing to repeat"
    r"|bad character range .-.$|min repeat greater than max|bad escape \(end of pattern"
)
_READ_OTHERWISE_BY_JAVA = re.compile(r"\\[Qc0]|\(\?[a-zA-Z-]*x|\[[^\]]*\[|[\^$bB][*+?{]|^\{")
# A regex that does not start with an anchor such as `^` is tried from each character of the text, which can take
# quadratic time. So on text of more than this many bytes, `_matches_long_text` does not try its extra, simplified
# versions of such a regex.
_LONGEST_TO_SEARCH = 20_000
_MOST_MARKERS = 4


@dataclass(frozen=True, kw_only=True)
class Pattern(Sql):
    """The test that a Java regular expression is found in `args[0]`.

    `args[2]`, if present, is the test that is used instead on text long enough to overflow Java's stack.
    """

    regex: str


def matches(value: Value, regex: str) -> Sql:
    if dialect.on_sail():
        parts = [(_matches_on_sail(value.spelled(), part), must) for part, must in leading_lookaheads(regex)]
        return all_of(*(test if must else sql("(NOT {})", test) for test, must in parts))
    text, shape = value.spelled(), shape_of(regex)
    if not shape.safe_length:
        raise RuleError("regex: it is too long or too deeply nested for Java's stack; split it into a regex_list")
    if not shape.loops:
        return Pattern("({} RLIKE {})", (text, literal(regex)), regex=regex)
    # Text that is long enough to overflow Java's stack gets a safer test. Its length is taken in bytes, because Spark
    # stores that number, and no text has more characters than bytes.
    template = f"IF(octet_length({{0}}) > {shape.safe_length}, {{2}}, {{0}} RLIKE {{1}})"
    return Pattern(template, (text, literal(regex), _matches_long_text(text, regex, shape)), regex=regex)


def _matches_on_sail(text: Value, regex: str) -> Sql:
    test = Pattern("({} RLIKE {})", (text, dialect.regex(regex)), regex=regex)
    if r"\b" not in regex.replace("\\\\", ""):
        return test
    # Whether `\b` counts a non-ASCII letter as part of a word depends on the Java version, so such text is refused.
    has_other_letters = sql("{} RLIKE {}", text, dialect.regex(r"[^\x00-\x7f\p{P}\p{S}\p{Z}]"))
    return dialect.refusing(has_other_letters, Refusal.DQ_SAIL_WORD_BOUNDARY, test)


def _matches_long_text(text: Value, regex: str, shape: RegexShape) -> Sql:
    """The SQL test that a regex matches text which is so long that matching could overflow Java's stack.

    The SQL first tries two simplified regexes that cannot overflow it. Text that matches the stricter one,
    `shape.narrow`, passes. Text that does not match the looser one, `shape.wide`, fails.

    If neither decides, or they cannot be used, the SQL estimates how often the real regex's groups could repeat in the
    text. It runs the real regex if the stack has room for that, and otherwise ends the rule with an error.
    """
    calls = (sql("{} * {}", loop.calls, _most_passes(text, loop)) for loop in shape.loops)
    has_room = sql("aggregate(array({}), 0L, (a, b) -> a + b) <= {}", listed(calls), MOST_CALLS - shape.calls)
    answer = sql("IF({}, {} RLIKE {}, {})", has_room, text, regex, Refusal.DQ_REGEX_TOO_DEEP.test)
    if not shape.can_be_simplified:
        return answer
    is_anchored = re.match(r"(\(\?\w+\))*(\^|\\A)", regex)
    is_quick = TRUE if is_anchored else sql("octet_length({}) <= {}", text, _LONGEST_TO_SEARCH)
    return sql(
        "CASE WHEN {0} AND {1} RLIKE {2} THEN true WHEN {0} AND NOT {1} RLIKE {3} THEN false ELSE {4} END",
        *(is_quick, text, shape.narrow, shape.wide, answer),
    )


def _most_passes(text: Value, loop: Loop) -> Sql:
    by_length = sql("length({}) div {}", text, max(loop.shortest, 1))
    by_markers = [sql("regexp_count({}, {})", text, marker) for marker in loop.markers[:_MOST_MARKERS]]
    return sql("array_min(array({}))", listed([by_length, *by_markers]))


def is_like(value: Value, pattern: str, escape: str | None) -> Sql:
    """The SQL test that a value matches a LIKE pattern. If `escape` is None, even a backslash is a plain character."""
    # Spark runs LIKE as a Java regular expression, so too many wildcards would overflow Java's stack.
    if 2 * (pattern.count("_") + pattern.count("%")) > MOST_CALLS:
        raise RuleError(f"like_pattern: it has more than {MOST_CALLS // 2:,} wildcards; shorten it")
    escaped = f"{re.escape(escape)}(.?)" if escape else "(?!)(.)"

    def for_spark(found: re.Match[str]) -> str:
        character = found[1] or found[0]
        return "\\" + character if character in "%_\\" else character

    return sql("({} LIKE {})", value.spelled(), re.sub(rf"{escaped}|\\", for_spark, pattern, flags=re.DOTALL))


def _plausible(regex: str) -> str:
    """Validate a Java regular expression with Python's parser, refusing only what is wrong in both languages."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(regex)
    except re.error as error:
        if _FAULTS_IN_JAVA_TOO.match(error.msg) and not _READ_OTHERWISE_BY_JAVA.search(regex):
            raise ValueError(f"is not a regular expression ({error}); correct it") from None
    except (OverflowError, RecursionError):
        pass
    return regex


Regex = Annotated[str, AfterValidator(_plausible)]
