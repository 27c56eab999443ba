"""Converting the entries under `quality` in an ODCS contract: metrics, SQL, prose, and rules for other engines."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.common.errors import UsageError, suggest
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.common.exact_yaml import parse_yaml
from airflow_dq_provider.importers import great_expectations
from airflow_dq_provider.importers.conversion import ImportOptions, Unsupported
from airflow_dq_provider.importers.limits import count_limits, kind_of_limit, value_limits
from airflow_dq_provider.importers.odcs import properties
from airflow_dq_provider.importers.odcs.clauses import Clause, NothingToRun, Row, Spec, check, refuse_key
from airflow_dq_provider.importers.odcs.contract import Element, Part
from airflow_dq_provider.importers.odcs.operators import OPERATORS, limit_of
from airflow_dq_provider.importers.odcs.patterns import java_regex_of_ecma
from airflow_dq_provider.importers.odcs.queries import sql_check
from airflow_dq_provider.importers.odcs.references import column_named
from airflow_dq_provider.importers.sql_text import literal
from airflow_dq_provider.rules.rule import Severity

OUR_ENGINE = "airflow-dq-provider"
# In an ODCS quality rule, the link under `authoritativeDefinitions` that has this `type` is the rule's `runbook_url`.
RUNBOOK = "runbook"

# These keys of an ODCS quality rule describe it, and do not change what it checks.
_DESCRIPTIVE_KEYS: tuple[str, ...] = (
    "id",
    "name",
    "description",
    "dimension",
    "method",
    "severity",
    "businessImpact",
    "tags",
)
_DESCRIPTIVE_KEYS += ("authoritativeDefinitions", "customProperties", "scheduler", "schedule", "scheduleCronExpression")
_NOT_CRITICAL = {
    "info": Severity.INFO,
    **dict.fromkeys(("warning", "warn", "low", "minor", "trivial"), Severity.WARNING),
}
_DIMENSIONS = {"ac": "accuracy", "cp": "completeness", "cf": "conformity", "cs": "consistency", "cv": "coverage"}
_DIMENSIONS |= {"tm": "timeliness", "uq": "uniqueness"}
_UNITS = {
    **dict.fromkeys(("rows", "row", "records", "values", "count"), ""),
    "percent": "%",
    "percentage": "%",
    "%": "%",
}
# The names that ODCS 3.0 has for three metrics, with their later names. Under an old name, a quality rule may have no
# operator, which means `mustBe: 0`.
_OLD_NAMES = {"nullCheck": "nullValues", "validValues": "invalidValues", "duplicateCount": "duplicateValues"}
_GREAT_EXPECTATIONS = ("greatexpectations", "gx")


def quality_clauses(element: Element, options: ImportOptions) -> Iterator[Clause]:
    for part in element.part.parts("quality"):
        spec = part.given(*(key for key in part.fields if key not in _DESCRIPTIVE_KEYS and not key.startswith("x-")))
        kind = part.text("type") or ("sql" if "query" in spec else "library" if spec else "text")
        descriptive_fields, convert = _descriptive_fields(element, part), partial(_converted, kind.lower(), options)
        key = part.text("name") or _default_name(part, kind, descriptive_fields["severity"])
        yield Clause(element, part, key, spec, convert, descriptive_fields, part.text("id"))


def _default_name(part: Part, kind: str, severity: Severity) -> str:
    """Name a quality rule that has no `id` or `name` by what it checks, as in `rowCount.at_least.warning`.

    The name leaves out thresholds' numbers and lists of values, so that adjusting those keeps the rule's history.
    """
    body = part.fields.get("query") or part.fields.get("implementation") or part.text("description")
    arguments = part.fields.get("arguments")
    given = {**part.fields, **(arguments if isinstance(arguments, Mapping) else {})}
    words = [part.text("metric") or part.text("rule") or f"{kind}.{digest(body, 6)}"]
    words += [key for key in ("validValues", "pattern") if given.get(key) and key not in words]
    if isinstance(given.get("properties"), list):
        words.append("+".join(map(str, given["properties"])))
    # A rule whose operator is missing or invalid is refused later, with the reason.
    with suppress(Unsupported):
        words.append(kind_of_limit(limit_of(part.given(*OPERATORS))))
    return ".".join(filter(None, [*words, "" if severity is Severity.CRITICAL else severity]))


def _descriptive_fields(element: Element, part: Part) -> Row:
    links = (each.text("url") for each in part.parts("authoritativeDefinitions") if each.text("type") == RUNBOOK)
    dimension = (part.text("dimension") or "").lower()
    return {
        "severity": _NOT_CRITICAL.get((part.text("severity") or "").lower(), Severity.CRITICAL),
        "description": part.text("description") or part.text("name"),
        "tags": [*element.tags, *part.texts("tags"), *filter(None, [_DIMENSIONS.get(dimension, dimension)])],
        "runbook_url": next(links, None),
    }


def _converted(kind: str, options: ImportOptions, element: Element, spec: Spec) -> Row:
    match kind:
        case "text":
            raise NothingToRun("it is text for people, and has nothing to run")
        case "library":
            return _metric_check(element, spec)
        case "sql":
            _require_known(spec, "type", "query", "unit", *OPERATORS)
            return sql_check(element, spec, options)
        case "custom":
            _require_known(spec, "type", "engine", "implementation", "unit")
            return _custom_check(element, spec)
    raise Unsupported(f"ODCS has no rule of the type {kind!r}; use library, sql, custom or text")


def _require_known(spec: Spec, *keys: str) -> None:
    for key in spec:
        if key not in keys:
            refuse_key(key, [*keys, *_DESCRIPTIVE_KEYS])


def _metric_check(element: Element, spec: Spec) -> Row:
    written = str(spec.get("metric") or spec.get("rule") or "")
    if (metric := _OLD_NAMES.get(written, written)) not in _METRICS:
        remedy = suggest(written, _METRICS) or f"; use {', '.join(_METRICS)}, or write an SQL rule"
        raise Unsupported(f"ODCS defines no metric {written!r}{remedy}")
    convert, argument_names = _METRICS[metric]
    if not isinstance(arguments := spec.get("arguments", {}), Mapping):
        raise Unsupported("arguments should be a mapping")
    _require_known(arguments, *argument_names)
    # A metric's arguments, such as `validValues`, belong under `arguments`. ODCS 3.0 and some examples in the later
    # standard put them next to `metric`, so both places are accepted.
    _require_known(spec, "type", "metric", "rule", "arguments", "unit", *argument_names, *OPERATORS)
    if (unit := _UNITS.get(str(spec.get("unit", "rows")).lower())) is None:
        raise Unsupported(f"its unit {spec['unit']!r} has no defined meaning; use rows or percent")
    is_bare = written in _OLD_NAMES and spec.keys().isdisjoint(OPERATORS)
    limit = limit_of({"mustBe": 0} if is_bare else spec, unit)
    row = convert(element, {**spec, **{key: value for key, value in arguments.items() if value is not None}})
    if metric == "rowCount" and unit:
        raise Unsupported("a rowCount cannot be a percentage; remove the unit")
    limits = (value_limits if metric == "rowCount" else count_limits)(fails_unless=limit)[1]
    # ODCS counts a value that is on three rows as one duplicate, so the rule must count distinct values. If no
    # duplicate is allowed at all, counting rows gives the same verdict, and the kwarg is left out.
    if metric == "duplicateValues" and limits and not element.is_in_array:
        limits["count_distinct"] = True
    return row | {"kwargs": row["kwargs"] | limits}


def _of_a_property(convert: Callable[[Element, Spec], Row], element: Element, spec: Spec) -> Row:
    if not element.steps:
        raise Unsupported("this metric judges one column; move the rule under a property")
    return convert(element, spec)


def _invalid_values(element: Element, spec: Spec) -> Row:
    values = [value for value in properties.values_of(spec, "validValues") if value is not None]
    if "pattern" not in spec:
        if "validValues" not in spec:
            raise Unsupported("invalidValues needs validValues or a pattern under arguments; add one")
        return check("column_values_to_be_in_set", value_set=values)
    regex = java_regex_of_ecma(spec["pattern"])
    if "validValues" not in spec:
        return check("column_values_to_match_regex", regex=regex)
    column, listed = element.column_sql, ", ".join(literal(str(value)) for value in values) or "NULL"
    is_valid = f"{column} IN ({listed}) AND CAST({column} AS STRING) RLIKE {literal(regex)}"
    return check("rows_to_satisfy", expression=f"{column} IS NULL OR ({is_valid})")


def _duplicate_values(element: Element, spec: Spec) -> Row:
    names = properties.values_of(spec, "properties")
    if bool(names) == bool(element.steps):
        raise Unsupported("duplicateValues should be under a property, or under an object with arguments.properties")
    if element.steps:
        return properties.unique(element, spec)
    return properties.unique_together(element, {"columns": [column_named(element, str(name)) for name in names]})


_METRICS: dict[str, tuple[Callable[[Element, Spec], Row], tuple[str, ...]]] = {
    "nullValues": (partial(_of_a_property, properties.not_null), ()),
    "missingValues": (partial(_of_a_property, properties.not_null), ("missingValues",)),
    "invalidValues": (partial(_of_a_property, _invalid_values), ("validValues", "pattern")),
    "duplicateValues": (_duplicate_values, ("properties",)),
    "rowCount": (lambda *_: check("table_row_count_to_be_between") | {"column_name": None}, ()),
}


def _custom_check(element: Element, spec: Spec) -> Row:
    engine, implementation = str(spec.get("engine", "")), spec.get("implementation")
    if engine.lower() == "soda":
        raise Unsupported("for the engine 'soda', only SodaCL 3 is read; list checks such as `- row_count > 0`")
    if engine != OUR_ENGINE and re.sub(r"[^a-z]", "", engine.lower()) not in _GREAT_EXPECTATIONS:
        raise Unsupported(f"it is a custom rule for the engine {engine!r}; write it as a metric or an SQL rule")
    try:
        fields = (
            parse_yaml(implementation, Path("implementation")) if isinstance(implementation, str) else implementation
        )
    except UsageError as error:
        raise Unsupported(str(error)) from None
    if not isinstance(fields, Mapping) or not isinstance(fields.get("kwargs") or {}, Mapping):
        raise Unsupported("its implementation should be one expectation, with a type and kwargs")
    return dict(fields) if engine == OUR_ENGINE else _expectation(element, fields)


def _expectation(element: Element, fields: Spec) -> Row:
    # The ODCS standard's example writes Great Expectations' kwargs in camel case, so `minValue` is turned into
    # `min_value`. A lone capital is kept, so that `columnA` becomes `column_A`.
    kwargs = {
        re.sub(r"(?<=[a-z])[A-Z][a-z]*", lambda word: f"_{word[0].lower() if word[0][1:] else word[0]}", key): value
        for key, value in (fields.get("kwargs") or {}).items()
    }
    suite = {"expectations": [{**fields, "kwargs": kwargs}]}
    (rule,) = great_expectations.suite_rules(suite, "", element.table)
    if rule.unreadable:
        raise Unsupported("; ".join(rule.unreadable.values()))
    config = registered_checks().get(rule.expectation_type)
    column = rule.column_name or (element.column if config and "column" in config.model_fields else None)
    stated = rule.model_dump(include={"expectation_type", "kwargs", "severity", "description"}, exclude_defaults=True)
    return stated | {"column_name": column}
