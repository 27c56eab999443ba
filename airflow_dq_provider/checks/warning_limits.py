"""The kwarg `warn`, which gives a rule a second, stricter set of limits. Breaking only those is a warning.

The rule's check is evaluated twice, side by side: once with each set of limits. The two evaluations share their scans
of the table, and a count or aggregate that both need is computed once.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from airflow_dq_provider.checks import parameters
from airflow_dq_provider.checks.base import CheckConfig, Evaluation, RowCheck
from airflow_dq_provider.checks.measures.kinds import Count, together
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.common.errors import RuleError, suggest

WARN = "warn"

_TOLERANCES = ("tolerance", "tolerance_below", "tolerance_above", "absolute_tolerance", "sigmas")
_STRICTER_IF_HIGHER = ("mostly", "min_value", "strict_min", "strict_max", "strictly", "exact_match", "ordered")
_STRICTER_IF_LOWER = ("max_unexpected", "max_value", "max_age", "threshold", "multiplier", "or_equal", *_TOLERANCES)
_UNORDERED = ("must_be", "change_must_be", "value_set", "value_pairs_set", "quantile_ranges", "ties_okay")
_LIMITS = {*_STRICTER_IF_HIGHER, *_STRICTER_IF_LOWER, *_UNORDERED}
# These kwargs say how many unexpected rows are allowed, and not which values are unexpected. They are the only limits
# that `warn` may loosen, provided that it makes another limit stricter.
_ALLOWANCES = ("mostly", "max_unexpected")
# Some limits can be stated in several ways, such as `mostly` and `max_unexpected`. If `warn` gives one of them, the
# rule's own value for the others is dropped from the warning's kwargs.
_REPLACES = {
    "mostly": ["max_unexpected", "must_be"],
    "max_unexpected": ["mostly", "must_be"],
    "must_be": ["mostly", "max_unexpected"],
    "tolerance": ["tolerance_below", "tolerance_above"],
}
_ANY_DAY = datetime(2000, 1, 1, tzinfo=UTC)


def limits_of(check: type[CheckConfig]) -> list[str]:
    """The names of the check's kwargs that are limits, and so may be given stricter values in the kwarg `warn`.

    In a user's own check, any added field except `column` is taken to be a limit.
    """
    if WARN in check.model_fields:
        return []
    of_user = set() if check.is_built_in() else check.model_fields.keys() - {"column", *RowCheck.model_fields}
    return [name for name in check.model_fields if name in _LIMITS or name in of_user]


def kwargs_for_warning(check: type[CheckConfig], kwargs: Mapping[str, Any]) -> dict[str, Any] | None:
    """A rule's kwargs with the stricter limits from its kwarg `warn` in place of its own. None without `warn`."""
    if WARN in check.model_fields or (given := kwargs.get(WARN)) is None:
        return None
    if not (limits := limits_of(check)):
        raise RuleError("this check has no limit to make stricter; remove warn, or set severity: warning")
    if not isinstance(given, dict):
        raise RuleError(f'should be a mapping of stricter limits, such as {{"{limits[0]}": ...}}')
    if unknown := [key for key in given if key not in limits]:
        raise RuleError(f"{unknown[0]!r} is not a limit of this check{suggest(unknown[0], limits)}")
    if blank := [key for key, value in given.items() if value is None]:
        raise RuleError(f"{blank[0]} is null, so it would never warn; give it a value, or remove it")
    replaced = {WARN, *(other for key in given for other in _REPLACES.get(key, ()))}
    own = {key: value for key, value in kwargs.items() if key not in replaced}
    by_column = {key: own[key] | given[key] for key in given if _is_by_column(own.get(key), given[key])}
    return (own | given | by_column) if given else None


def _is_by_column(*values: Any) -> bool:
    return all(isinstance(value, dict) and parameters.KEY not in value for value in values)


def require_stricter(own: CheckConfig, warning: CheckConfig, written: Mapping[str, Any]) -> None:
    """Raise RuleError if the limits in the kwarg `warn` are not stricter than the rule's own.

    `written` is the rule's kwargs, with any `$PARAMETER` unfilled. A limit with a parameter is not compared, because it
    may be the stricter one on some days only.
    """
    if parameters.KEY in (given := written[WARN]):
        return
    changes = {
        key: None if parameters.KEY in exact_json.dumps([value, written.get(key)]) else _change(key, own, warning)
        for key, value in given.items()
    }
    is_any_stricter = any(change in (1, None) for change in changes.values())
    for key, change in changes.items():
        # `warn` must make some limit stricter, and may loosen only the number of unexpected rows that are allowed. That
        # permits "fail if any value is above 100, and warn if a tenth are above 50".
        if not is_any_stricter or (change == -1 and key not in _ALLOWANCES):
            raise RuleError(
                f"{key} is not stricter than the rule's own limit, so it would never warn; "
                "put the stricter limit in warn, and beside warn the one at which the rule fails"
            )


def _change(key: str, own: CheckConfig, warning: CheckConfig) -> int | None:
    """1 if the warning's limit is stricter than the rule's own, -1 if looser, 0 if equal, and None if unknown."""
    old, new = own.limit(key), warning.limit(key)
    if old == new:
        return 0
    if not own.is_built_in() or key not in (*_STRICTER_IF_HIGHER, *_STRICTER_IF_LOWER):
        return None
    try:
        # A limit that is a dict holds a tolerance for each column. A column that is not in it has a tolerance of zero.
        if isinstance(old, dict):
            return -1 if any(limit > old.get(column, 0) for column, limit in new.items()) else 1
        if key == "max_age":
            old, new = (_ANY_DAY + parse_duration(age) for age in (old, new))
        return 1 if (new > old if key in _STRICTER_IF_HIGHER else new < old) else -1
    except (TypeError, ValueError, OverflowError):
        # The rule itself does not set this limit, or the two values cannot be compared.
        return None


def with_warning(own: Evaluation, warning: Evaluation) -> Evaluation:
    """Evaluate a rule with its own limits and with the stricter ones of the kwarg `warn`, and return one outcome.

    It is the outcome under the rule's own limits, unless those pass and the stricter ones fail.
    """
    outcome, stricter = yield from together([own, _left_out_of_statistics(warning)])
    if outcome.success is not True or stricter.success is not False:
        return outcome
    # `expected` is the range under the rule's ordinary limits, so that the range that charts draw and that a trend's
    # history stores is the same as without `warn`.
    return replace(stricter, message=f"warn: {stricter.message}", expected=outcome.expected, by_own_limits=outcome)


def _left_out_of_statistics(evaluation: Evaluation) -> Evaluation:
    """Run the evaluation for the kwarg `warn`, with the rows that it counts no longer flagged as unexpected.

    That keeps rows that break only the stricter limits out of the table's counts of failed and dropped rows.
    """
    values = None
    while True:
        try:
            measures = evaluation.send(values)  # type: ignore[arg-type]
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        values = yield [replace(each, are_unexpected=False) if isinstance(each, Count) else each for each in measures]
