"""Choosing the rule id for a SodaCL check.

An id comes from its own check alone, and leaves out the numbers of thresholds and the lists of values. So a rule keeps
its id, and with it its history, when other checks are added or reordered, or when a threshold is adjusted.
"""

import re
import unicodedata
from contextlib import suppress

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.limits import ANY_NUMBER, kind_of_limit
from airflow_dq_provider.importers.soda import validity
from airflow_dq_provider.importers.soda.check import SodaCheck
from airflow_dq_provider.importers.soda.thresholds import thresholds_of

_THRESHOLD_START = re.compile(r"(?=[<>=!]|\b(?:not\s+)?between\b)")
_KEYS_THAT_CHOOSE_ROWS = ("filter", "fail condition", "fail query", "fail sql_file", "query")


def id_of(check: SodaCheck) -> str:
    """The check's `identity`, or else its dataset, its metric and its `name`, as in `orders.row_count.has_rows`."""
    if identity := check.config.get("identity"):
        return str(identity)
    metric, *threshold = _THRESHOLD_START.split(check.line, maxsplit=1)
    table = check.table or ""
    if table.startswith("@"):
        # The check is under `for each dataset` with wildcards. Excluding one more dataset should not change its id.
        table = _slug(f"each {table.partition('!')[0]}")
    name = _slug(str(check.config.get("name") or ""))
    details = [name] if name else _details(check, "".join(threshold))
    return ".".join(filter(None, [table, check.filter_name, _slug(metric), *details]))


def _details(check: SodaCheck, threshold: str) -> list[str]:
    """The words that tell a check with no `name` from other checks of the same metric."""
    words = [_slug(key) for key in validity.KEYS if key in check.config]
    configs = [check.config, *([check.group.config] if check.group else [])]
    if sql := [config[key] for config in configs for key in _KEYS_THAT_CHOOSE_ROWS if key in config]:
        words.append(f"if_{digest(sql, 6)}")
    # A check of freshness or of the schema has no threshold that is a number, and needs no word for its kind.
    with suppress(Unsupported):
        fails_unless, warns_unless = thresholds_of(check, threshold)
        words.append(kind_of_limit(fails_unless or warns_unless or ANY_NUMBER))
    only_warns = isinstance(check.config.get("warn"), str) and not threshold and "fail" not in check.config
    return [*words, "warn"] if only_warns else words


def _slug(text: str) -> str:
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", text)).strip("_").lower()
