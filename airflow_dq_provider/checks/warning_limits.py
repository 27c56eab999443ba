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
# The kwarg `warn` must normally be stricter than the rule in every limit. These two, which say how many bad rows are
# allowed, may be looser if another limit is stricter: "fail if any value is above 100, and warn if a tenth are above
# 50".
_ALLOWANCES = ("mostly", "max_unexpected")
# For each limit in the kwarg `warn`, the rule's kwargs that state the same limit in another way, and that it therefore
# replaces. With `warn: {mostly: 0.99}`, the rule's `max_unexpected` does not apply to the warning.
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
    """The kwargs with which a check is run for its warning: the rule's kwargs, overridden by those inside `warn`.

    Returns None if the rule has no `warn`. Raises RuleError if `warn` holds anything but limits of the check.
    """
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
    """Raise RuleError if the limits in the kwarg `warn` are not stricter than the rule's ordinary limits.

    `own` has the ordinary limits, `warning` has those of `warn`, and `written` is the rule's kwargs as the user wrote
    them. A limit that comes from a `$PARAMETER` is not compared, as it may be stricter on some days only.
    """
    if parameters.KEY in (given := written[WARN]):
        return
    changes = {
        key: None if parameters.KEY in exact_json.dumps([value, written.get(key)]) else _strictness(key, own, warning)
        for key, value in given.items()
    }
    is_any_stricter = any(change in (1, None) for change in changes.values())
    for key, change in changes.items():
        # At least one limit in `warn` must be stricter than the rule's. None may be looser, except those that say how
        # many bad rows are allowed.
        if not is_any_stricter or (change == -1 and key not in _ALLOWANCES):
            raise RuleError(
                f"{key} is not stricter than the rule's own limit, so it would never warn; "
                "put the stricter limit in warn, and beside warn the one at which the rule fails"
            )


def _strictness(key: str, own: CheckConfig, warning: CheckConfig) -> int | None:
    """Compare the limit `key` in the kwarg `warn` with the rule's ordinary one.

    Returns 1 if the one in `warn` is stricter, -1 if it is looser, 0 if they are equal, and None if that is unknown.
    """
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
    """Run a check with the rule's ordinary limits and with the stricter ones of its kwarg `warn`.

    The ordinary outcome is returned, unless that is a success and the stricter one is a failure.
    """
    outcome, stricter = yield from together([own, _left_out_of_statistics(warning)])
    if outcome.success is not True or stricter.success is not False:
        return outcome
    # The warning's result keeps the expected range of the rule's ordinary limits, so that adding `warn` to a rule does
    # not change the range that is stored and charted.
    return replace(stricter, message=f"warn: {stricter.message}", expected=outcome.expected, by_own_limits=outcome)


def _left_out_of_statistics(evaluation: Evaluation) -> Evaluation:
    """Wrap the check that uses the stricter limits of the kwarg `warn`, so that its bad rows do not count as failed.

    The table's totals of failed and dropped rows are built from the counts that are marked `are_unexpected`. This
    clears that mark on each count that the check asks for.
    """
    values = None
    while True:
        try:
            measures = evaluation.send(values)  # type: ignore[arg-type]
        except StopIteration as finished:
            return finished.value  # type: ignore[no-any-return]
        values = yield [replace(each, are_unexpected=False) if isinstance(each, Count) else each for each in measures]
