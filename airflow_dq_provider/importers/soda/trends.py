"""Converting Soda's `change` and `anomaly` checks into trend rules, which compare a metric with its stored history."""

import re
from dataclasses import replace
from typing import Any

from airflow_dq_provider.checks.catalogue.trends import TREND_CHECK
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.soda.check import ALERTS, Draft, SodaCheck
from airflow_dq_provider.importers.soda.thresholds import thresholds_of
from airflow_dq_provider.rules.rule import Severity

PREFIX = (
    r"(?P<change>change)\s+(?:(?P<summary>avg|min|max)\s+last\s+(?P<runs>\d{1,6})\s+"
    r"|same day last (?P<season>week|month)\s+)?(?P<percent>percent\s+)?for\s+"
    r"|(?P<anomaly>anomaly)\s+(?:score|detection)\s+for\s+"
)

_METHODS = {"avg": "average", "min": "min", "max": "max"}
_SEASONS = {"week": "1w", "month": "1mo"}
_MODEL_KEYS = [
    *("model", "training_dataset_parameters", "severity_level_parameters"),
    "take_over_existing_anomaly_score_check",
]


def keys_for(line: re.Match[str]) -> list[str]:
    return [*_MODEL_KEYS, "warn_only"] if line["anomaly"] else []


def trend_rule(check: SodaCheck, line: re.Match[str], measuring: Draft, measured: dict[str, str] | None) -> Draft:
    """Convert a Soda `change` or `anomaly` check into a trend rule, which compares a metric with its history.

    `measuring` is the rule that would check the same metric against fixed thresholds, and supplies the column, filter
    and groups. `measured` has the kwargs that tell the trend rule what to measure.
    """
    if measured is None:
        raise Unsupported(f"a trend rule cannot follow {line['metric']}; write the metric as one aggregate expression")
    rows = {key: measuring.kwargs[key] for key in ("row_condition", "group_by") if key in measuring.kwargs}
    severity, limits = (_anomaly if line["anomaly"] else _change)(check, line)
    return replace(measuring, check=TREND_CHECK, kwargs=measured | rows | limits, severity=severity)


def _change(check: SodaCheck, line: re.Match[str]) -> tuple[Severity, dict[str, Any]]:
    kwargs: dict[str, Any] = {"method": "previous"}
    if line["summary"]:
        kwargs = {"method": _METHODS[line["summary"]], "window": int(line["runs"])}
    elif line["season"]:
        kwargs = {"method": "seasonal", "season": _SEASONS[line["season"]], "window": 1}
    thresholds = thresholds_of(check, line["threshold"])
    fails_unless, warns_unless = thresholds.changed_by(lambda limit: replace(limit, is_percent=bool(line["percent"])))
    kwargs["change_must_be"] = str(fails_unless or warns_unless)
    if fails_unless and warns_unless and fails_unless != warns_unless:
        kwargs["warn"] = {"change_must_be": str(warns_unless)}
    return Severity.CRITICAL if fails_unless else Severity.WARNING, kwargs


def _anomaly(check: SodaCheck, line: re.Match[str]) -> tuple[Severity, dict[str, Any]]:
    if (line["threshold"] or "< default").split() != ["<", "default"] or check.config.keys() & ALERTS:
        raise Unsupported("a score of Soda's model has no equal here; write `< default`, or no threshold")
    check.file.note("anomaly checks use the mean and standard deviation of the last 30 values, and not Soda's model")
    if check.config.get("warn_only") is True:
        return Severity.WARNING, {"method": "zscore", "sigmas": 3}
    return Severity.CRITICAL, {"method": "zscore", "sigmas": 4, "warn": {"sigmas": 3}}
