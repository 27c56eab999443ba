"""Finding a check by its name, and validating a rule's kwargs for it. No Spark is needed."""

import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from airflow_dq_provider.checks.base import Check, CheckConfig, RowCheck
from airflow_dq_provider.checks.custom import require_check_class
from airflow_dq_provider.checks.grouping.kwargs import GroupBy, group_by_of, kwargs_for_groups
from airflow_dq_provider.checks.parameters import KEY, Parameters, UnsetVariableError
from airflow_dq_provider.checks.warning_limits import WARN, kwargs_for_warning, limits_of, require_stricter
from airflow_dq_provider.common.errors import RuleError, UsageError, explain, suggest
from airflow_dq_provider.rules.rule import Action, Rule, Stage

C = TypeVar("C", bound=type[CheckConfig])

ENTRY_POINT_GROUP = "airflow_dq_provider.checks"
# Great Expectations accepts these kwargs on every expectation. They are accepted here too, and are ignored.
IGNORED_KWARGS = ("meta", "notes", "description", "id", "result_format", "catch_exceptions", "batch_id", "windows")

_configs: dict[str, type[CheckConfig]] = {}


def register_check_config(check_name: str) -> Callable[[C], C]:
    """A class decorator that registers a config, so that rules can give `check_name` as their `expectation_type`."""

    def register(config: C) -> C:
        require_check_class(config)
        earlier = _configs.get(check_name.lower(), config)
        if (earlier.__module__, earlier.__qualname__) != (config.__module__, config.__qualname__):
            raise ValueError(f"the check name {check_name!r} is taken by {earlier.__module__}; choose another")
        _configs[check_name.lower()] = config
        return config

    return register


def registered_checks() -> Mapping[str, type[CheckConfig]]:
    _load_installed_checks()
    return _configs


def load_check_modules(modules: Iterable[str], folder: Path | None = None) -> None:
    """Import the modules that register users' checks.

    Each module is either installed, or is found in `folder`, the folder of the settings file.
    """
    _load_installed_checks()
    for module in modules:
        if folder and str(folder) not in sys.path:
            sys.path.append(str(folder))
        _import_checks(module, "check_modules")


@cache
def _load_installed_checks() -> None:
    import_module("airflow_dq_provider.checks.catalogue")
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        _import_checks(entry_point.module, f"the entry point {entry_point.name!r}")


def _import_checks(module: str, named_by: str) -> None:
    try:
        import_module(module)
    except Exception as error:
        raise UsageError(
            f"Cannot import {module!r}, named by {named_by}: {type(error).__name__}: {error}. Install or correct it."
        ) from error


class CheckFactory:
    """Builds checks from raw mappings: `{"check": name, **kwargs}`."""

    @classmethod
    def from_dict(cls, raw: Mapping[str, Any]) -> Check:
        kwargs = dict(raw)
        name = str(kwargs.pop("check", ""))
        return config_of(Rule.from_row({"table_name": "?", "expectation_type": name, "kwargs": kwargs})).to_check()

    @classmethod
    def from_list(cls, raws: Iterable[Mapping[str, Any]]) -> list[Check]:
        return [cls.from_dict(raw) for raw in raws]


def config_of(rule: Rule) -> CheckConfig:
    """The validated kwargs of a rule. Any `$PARAMETER` in the rule must already be filled in."""
    config, problems = _validated(rule, deferred=set())
    if config is None or problems:
        raise RuleError("; ".join(problems))
    return config


def grouping_of(rule: Rule) -> GroupBy | None:
    """The rule's `group_by` settings, or None if it has none. The rule must already have passed `config_of`."""
    check = registered_checks().get(rule.expectation_type)
    return group_by_of(check, rule.kwargs) if check else None


def warning_rule(rule: Rule) -> Rule | None:
    """A copy of the rule that has the stricter limits from its kwarg `warn` as its only limits.

    Returns None if the rule has no `warn`.
    """
    check = registered_checks().get(rule.expectation_type)
    kwargs = kwargs_for_warning(check, rule.kwargs) if check else None
    return None if kwargs is None else rule.model_copy(update={"kwargs": kwargs})


def with_limits_of_result(rule: Rule, *, is_warning_only: bool) -> Rule:
    """The rule to run when the unexpected rows of a stored result are fetched again, as by `dqctl rows`.

    If the result broke only the stricter limits in the kwarg `warn` (`is_warning_only`), the rule uses those limits.
    Otherwise it uses its ordinary limits.
    """
    if (stricter := warning_rule(rule)) is None:
        return rule
    if is_warning_only:
        # A rule with `group_by` is returned with `warn` still in it, because each group chooses for itself: only the
        # groups that break the stricter limits have their rows judged by them.
        return rule if grouping_of(rule) else stricter
    return rule.model_copy(update={"kwargs": {key: value for key, value in rule.kwargs.items() if key != WARN}})


def problems_of(rule: Rule) -> list[str]:
    """A message for each mistake that is found in a rule without reading its data.

    Kwargs that depend on a `$PARAMETER` variable are validated later, at run time.
    """
    own, problems = _validated_as_written(rule)
    if problems or (isinstance(limits := rule.kwargs.get(WARN), dict) and KEY in limits):
        return problems
    try:
        if stricter := warning_rule(rule):
            warning, problems = _validated_as_written(stricter)
            if own and warning:
                require_stricter(own, warning, rule.kwargs)
    except RuleError as error:
        problems.append(str(error))
    return [f"{WARN}: {problem}" for problem in problems]


def _validated_as_written(rule: Rule) -> tuple[CheckConfig | None, list[str]]:
    parameters = Parameters({}, datetime.now(UTC))
    kwargs, deferred, problems = {}, set(), []
    for key, value in rule.kwargs.items():
        try:
            kwargs[key] = parameters.filled(value)
        except RuleError as error:
            kwargs[key] = value
            deferred.add(key)
            problems += [] if isinstance(error, UnsetVariableError) else [f"{key}: {error}"]
    config, mistakes = _validated(rule.model_copy(update={"kwargs": kwargs}), deferred)
    return config, problems + mistakes


def _validated(rule: Rule, deferred: set[str]) -> tuple[CheckConfig | None, list[str]]:
    problems = list(rule.unreadable.values())
    config_class = registered_checks().get(rule.expectation_type)
    if config_class is None and "expectation_type" not in rule.unreadable:
        remedy = suggest(rule.expectation_type, _configs) or "; `dqctl checks` lists them"
        problems.append(f"unknown expectation_type {rule.expectation_type!r}{remedy}")
    if config_class is None or "kwargs" in rule.unreadable:
        return None, problems
    known, for_groups = config_class.model_fields, kwargs_for_groups(config_class)
    shared = (WARN, *for_groups, *IGNORED_KWARGS)
    kwargs = {key: value for key, value in rule.kwargs.items() if key in known or key not in shared}
    # A null kwarg means the default, because Great Expectations saves unset kwargs as nulls.
    kwargs = {key: value for key, value in kwargs.items() if value is not None or key not in known}
    if "column" in known and rule.column_name and kwargs.setdefault("column", rule.column_name) != rule.column_name:
        problems.append("column_name and the kwarg 'column' differ; keep one")
    if rule.action is Action.DROP and not (issubclass(config_class, RowCheck) and rule.stage is Stage.SOURCE):
        problems.append("action: only a row check at the stage 'source' can drop rows; use 'report'")
    try:
        group_by_of(config_class, rule.kwargs)
    except RuleError as error:
        problems.append(str(error))
    except ValidationError as error:
        problems += _mistakes(error, for_groups, deferred)
    try:
        return config_class.model_validate(kwargs), problems
    except ValidationError as error:
        keys = [*known, *for_groups, *([WARN] if limits_of(config_class) else [])]
        return None, problems + _mistakes(error, keys, deferred)


def _mistakes(error: ValidationError, keys: list[str], deferred: set[str]) -> list[str]:
    return [
        line.replace("'column' is", "column_name is").replace(".pass_through.sql:", ":")
        for mistake, line in zip(error.errors(), explain(error, keys), strict=True)
        if mistake["type"] == "extra_forbidden" or deferred.isdisjoint(mistake["loc"][:1])
    ]
