"""Converting Soda's freshness checks, such as `freshness(loaded_at) < 1d`."""

import re
from collections.abc import Iterator
from typing import Any

from airflow_dq_provider.checks.catalogue.statistics import ANY_AGE
from airflow_dq_provider.checks.parameters import KEY
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.soda.check import ALERTS, Draft, SodaCheck
from airflow_dq_provider.importers.soda.names import NAME, columns_in
from airflow_dq_provider.importers.soda.thresholds import alert_conditions

# Matches Soda's `freshness(loaded_at) < 1d`, and also its older form `freshness using loaded_at with NOW < 1d`.
FRESHNESS_LINE = re.compile(
    rf"freshness(?:\s*\(\s*|\s+using\s+)(?P<column>{NAME})(?:(?:\s*,\s*|\s+with\s+)(?P<now>\w+))?\s*\)?\s*"
    r"(?P<threshold>.+)?"
)

_CAST_TO_A_TIME = re.compile(r"(?i)::(?:timestamp\w*|datetime)$")
_MINUTES = {"d": 24 * 60, "h": 60, "m": 1}


def freshness_check(check: SodaCheck, line: re.Match[str]) -> Iterator[Draft]:
    check.allow_keys(*ALERTS, "filter")
    conditions = alert_conditions(check, line["threshold"])
    ages = {key: min((_age(text, ">") for text in texts), key=_minutes) for key, texts in conditions.items()}
    ages = ages or {"fail": _age(check.filled(line["threshold"]), "<")}
    # Soda fails a freshness check on a column with no values, even if the check has only a `warn` threshold. So the
    # rule is always critical, and with no `fail` threshold it allows any age.
    kwargs: dict[str, Any] = {"max_age": ages.get("fail", ANY_AGE), "ignore_future": False}
    kwargs["whole_days"] = not _CAST_TO_A_TIME.search(line["column"])
    if "warn" in ages and ("fail" not in ages or _minutes(ages["warn"]) < _minutes(ages["fail"])):
        kwargs["warn"] = {"max_age": ages["warn"]}
    now = line["now"] or "NOW"
    if now in check.file.variables:
        kwargs["as_of"] = check.filled(f"${{{now}}}")
    elif now != "NOW":
        kwargs["as_of"] = {KEY: now}
    # Soda's docs advise `freshness(loaded_at::timestamp)` for times that are stored as text. The cast is removed,
    # because `expect_column_to_be_fresh` parses such text by itself.
    (column,) = columns_in(_CAST_TO_A_TIME.sub("", check.filled(line["column"])))
    yield Draft("expect_column_to_be_fresh", kwargs | check.row_filter(), column.name)


def _age(threshold: str, sign: str) -> str:
    """Take the age, such as `1d12h`, out of a Soda freshness threshold such as `< 1d12h`.

    `<` and `<=` are read alike, and so are `>` and `>=`, because Soda always passes data of exactly that age.
    """
    if not (found := re.fullmatch(rf"{sign}=?((?:\d{{1,6}}[dhm])+)", "".join(threshold.split()))):
        raise Unsupported(f"{threshold.strip()!r} is no threshold for freshness; write one such as `{sign} 1d12h`")
    return found[1]


def _minutes(age: str) -> int:
    return sum(int(amount) * _MINUTES[unit] for amount, unit in re.findall(r"(\d+)([dhm])", age))
