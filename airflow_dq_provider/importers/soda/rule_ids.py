"""Choosing the rule ids for SodaCL checks.

An id stays the same when checks are reordered or a threshold's number is edited, unless two checks differ in nothing
else.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.importers.soda.check import ALERTS, LABELS, Check

_LONGEST_PART = 70
_SQL_THAT_SAYS_WHICH_ROWS = ("filter", "fail condition", "fail query")


def ids_of(checks: Sequence[Check]) -> list[str]:
    """The rule id for each Soda check: its `identity` if it has one, or else its dataset with its name or metric.

    Checks that would share an id get a short hash of what differs between them. Exact copies get `#2`, `#3` and so on.
    """
    plain_ids = ids = [*map(_plain_id, checks)]
    for tie_breaker in _TIE_BREAKERS:
        uses = Counter(ids)
        ids = [
            f"{plain_id}.{digest([rule_id, tie_breaker(check)], 6)}" if uses[rule_id] > 1 else rule_id
            for check, plain_id, rule_id in zip(checks, plain_ids, ids, strict=True)
        ]
    copies: Counter[str] = Counter()
    numbered = []
    for rule_id in ids:
        copies[rule_id] += 1
        numbered.append(rule_id if copies[rule_id] == 1 else f"{rule_id}#{copies[rule_id]}")
    return numbered


def _plain_id(check: Check) -> str:
    if identity := check.config.get("identity"):
        return str(identity)
    table = "each" if (check.table or "").startswith("@") else check.table
    name = _slug(str(check.config.get("name") or ""))
    rows = [check.config[key] for key in _SQL_THAT_SAYS_WHICH_ROWS if key in check.config and not name]
    parts = [table, check.filter_name, name or _slug(_subject(check)), f"if_{digest(rows, 6)}" if rows else None]
    return ".".join(_shortened(part) for part in parts if part)


def _subject(check: Check) -> str:
    """A Soda check's line without its threshold, such as `missing_count(email)` for `missing_count(email) = 0`."""
    return re.split(r"[<>=!]|\b(?:not\s+)?between\b", check.line)[0].strip()


def _slug(text: str) -> str:
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", text)).strip("_").lower()


def _shortened(part: str) -> str:
    return shortened(part, _LONGEST_PART, digest_length=6)


def _what_is_measured(check: Check) -> object:
    config = {key: value for key, value in sorted(check.config.items()) if key not in (*ALERTS, *LABELS)}
    return [check.table, _subject(check), config, check.group and _what_is_measured(check.group)]


_TIE_BREAKERS: tuple[Callable[[Check], object], ...] = (
    _what_is_measured,
    # Two checks of one metric, such as `row_count > 0` and `row_count < 100`, are first told apart by their thresholds
    # with the numbers removed. That way, editing a number does not change the rule's id.
    lambda check: re.sub(r"[-+\d.]+", "", str(_thresholds(check))),
    lambda check: _thresholds(check),
)


def _thresholds(check: Check) -> list[object]:
    return [check.line, *map(check.config.get, ALERTS)]
