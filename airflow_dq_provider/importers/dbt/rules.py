"""Turning each test of a dbt project into one rule."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import explain, suggest_if_alike
from airflow_dq_provider.common.limits import require_few_enough_rules
from airflow_dq_provider.importers.conversion import Conversion, ImportOptions, Unsupported
from airflow_dq_provider.importers.converter_calls import call_converter, parameters_of
from airflow_dq_provider.importers.dbt import expectations_tests, generic_tests, utils_tests
from airflow_dq_provider.importers.dbt.arguments import Reader, Sql, SqlReader
from airflow_dq_provider.importers.dbt.failures import Candidates, Check
from airflow_dq_provider.importers.dbt.freshness import source_freshness
from airflow_dq_provider.importers.dbt.jinja import Functions, with_jinja_evaluated
from airflow_dq_provider.importers.dbt.project import FRESHNESS, SINGULAR, DbtTest, Project, start_of_generated_name
from airflow_dq_provider.importers.dbt.project_variables import ProjectVariables
from airflow_dq_provider.importers.dbt.table_names import RELATION_IN_SQL, Relation, TableNames
from airflow_dq_provider.importers.dbt.thresholds import Thresholds
from airflow_dq_provider.importers.plain_queries import row_counter
from airflow_dq_provider.rules.rule import Scope, Severity

_BOOLEAN = TypeAdapter(bool)
_NO_DEFAULT = object()
# The types for which dbt has a macro, such as `dbt.type_string()`, that gives the warehouse's name of the type. The
# importer replaces such a call with the name listed here.
_TYPE_MACROS = ("string", "timestamp", "float", "numeric", "bigint", "int", "boolean")
# A dbt test's `fail_calc` is the SQL that counts its failures. These spellings, with spaces removed, make `unique` and
# `accepted_values` count failing rows instead of failing values.
_COUNTS_ROWS = ("sum(n_records)", "casewhencount(*)>0thensum(n_records)else0end", "coalesce(sum(n_records),0)")
# These three tests of dbt-utils set their own `fail_calc`, the SQL that counts their failures. Each pattern recognises
# that SQL, with spaces removed, so that it is not refused as a custom one that the user wrote.
_OWN_FAIL_CALC = {
    "dbt_utils.equal_rowcount": r"(sum\()?coalesce\(diff_count,0\)\)?",
    "dbt_utils.fewer_rows_than": r"(sum\()?coalesce\(row_count_delta,0\)\)?",
    "dbt_utils.equality": r"count\(\*\)\+(coalesce\()?abs\(sum\(casewhenwhich_diff.*",
}


def _singular(reader: Reader, query: str) -> Candidates:
    query = reader.query(query)
    counter = row_counter(query)
    if counter and RELATION_IN_SQL.findall(counter.query.table) == RELATION_IN_SQL.findall(query) != []:
        return Candidates(Check(counter.check, counter.kwargs))
    query = RELATION_IN_SQL.sub(lambda found: f"{{{bytes.fromhex(found[1]).decode()}}}", query)
    return Candidates(Check("unexpected_rows_expectation", {"unexpected_rows_query": query}))


def _date_add(datepart: str, interval: int, from_date_or_timestamp: str) -> str:
    """The SQL that stands in for dbt's macro `dbt.dateadd()`. It adds an INTERVAL, which sqlglot can translate."""
    return f"({from_date_or_timestamp} + INTERVAL '{interval}' {str(datepart).upper()})"


def _conditions(where: Sql | None = None, row_condition: Sql | None = None) -> list[str | None]:
    """A converter that only returns its arguments, so that `call_converter` translates their SQL."""
    return [where, row_condition]


TESTS = generic_tests.TESTS | utils_tests.TESTS | expectations_tests.TESTS | {SINGULAR: _singular}


def convert_project(project: Project, tables: TableNames, origin: str, options: ImportOptions) -> Conversion:
    require_few_enough_rules(len(project.tests), origin)
    converter = _Converter(project, tables, origin, options)
    conversion = Conversion()
    disabled = project.disabled_tests
    for test in project.tests:
        rule_id = _rule_id(test)
        with conversion.converting(test.origin, rule_id, test.resource.versioned_name if test.resource else None):
            if converter.is_enabled(test):
                conversion.add(test.origin, rule_id=rule_id, **converter.row(test))
            else:
                disabled += 1
    others = {"disabled tests": disabled, "unit tests": project.unit_tests, "constraints": project.constraints}
    if found := [f"{what}: {count:,}" for what, count in others.items() if count]:
        conversion.notes.append(f"{origin}: not imported, as dbt runs none of them on a table: {', '.join(found)}.")
    if not project.tests:
        conversion.notes.append(f"{origin} declares no dbt test.")
    conversion.notes += [f"{origin}: {note}" for note in converter.notes(conversion)]
    return conversion


def _rule_id(test: DbtTest) -> str:
    """The rule id for a dbt test: its name in dbt, with whatever else is needed to tell it from any other test."""
    if test.macro in (SINGULAR, FRESHNESS) or not test.resource:
        return test.name
    column = str(test.arguments.get("column_name") or "").strip('"`')
    if not test.name.startswith(start_of_generated_name(test.macro, test.resource)):
        # dbt lets the user give one name to tests of different tables and columns.
        return ".".join(filter(None, [test.resource.source, test.resource.versioned_name, column, test.name]))
    # A generated name keeps only the ASCII letters and digits of the arguments' values, so `min_value: 0` and
    # `max_value: 0` give the same one. That loses nothing of a built-in test on a column with a plain name.
    is_distinct = test.macro in generic_tests.TESTS and re.fullmatch(r"[\w. ]+", column, re.ASCII)
    return test.name if is_distinct else f"{test.name}.{exact_json.digest(test.arguments, 6)}"


class _Converter:
    """Converts the tests of one dbt file, and gathers the notes that the import prints about them."""

    def __init__(self, project: Project, tables: TableNames, origin: str, options: ImportOptions) -> None:
        self._variables = options.variables
        self._project_variables = ProjectVariables(Path(origin))
        self._reader = SqlReader(options, project.adapter)
        self._tables = tables
        self._defaults_used: set[str] = set()
        self._functions: Functions = {
            "ref": self._tables.ref,
            "source": self._tables.source,
            "var": self._variable,
            "env_var": self._variable,
            "dbt.current_timestamp": lambda: "current_timestamp",
            "dbt.dateadd": _date_add,
            "dbt_expectations.type_timestamp": partial(str, "timestamp"),
            "dbt_expectations.type_datetime": partial(str, "timestamp"),
            **{f"dbt.type_{name}": partial(str, name) for name in _TYPE_MACROS},
        }

    def is_enabled(self, test: DbtTest) -> bool:
        try:
            return _BOOLEAN.validate_python(self._evaluated(test.config.get("enabled", True), test))
        except ValidationError:
            raise Unsupported("enabled should be true or false") from None

    def row(self, test: DbtTest) -> dict[str, Any]:
        if test.mistake or not test.resource:
            raise Unsupported(test.mistake or "it reads no model or source that the manifest has; write it as a rule")
        table_name = self._tables.of(test.resource)
        severity, check = self._severity_and_check(test, table_name)
        return {
            "table_name": table_name,
            "column_name": check.column,
            "expectation_type": check.name,
            "kwargs": check.written_kwargs(),
            "severity": severity,
            "scope": Scope.TABLE,  # dbt always tests the whole table, so the rule must not be limited to a partition.
            "description": test.description or check.description,
            "owner": test.labels.owner,
            "tags": test.labels.tags,
        }

    def notes(self, conversion: Conversion) -> list[str]:
        notes = []
        if names := sorted(set(self._tables.qualified.values()) & {rule.table_name for rule in conversion.rules}):
            notes.append(f"these tables keep a prefix, as another table has their name: {', '.join(names)}.")
        if self._defaults_used:
            names = sorted(self._defaults_used)
            notes.append(f"these variables took their defaults; pass --var if dbt sets them: {', '.join(names)}.")
        if self._reader.is_foreign:
            notes.append(f"it is for {self._reader.adapter}, and its SQL is read as Spark's; --dialect translates it.")
        return notes

    def _severity_and_check(self, test: DbtTest, table_name: str) -> tuple[Severity, Check]:
        if test.macro == FRESHNESS:
            return call_converter(source_freshness, self._evaluated(test.arguments, test), self._reader)
        if not (converter := TESTS.get(test.macro)):
            guess = "" if test.macro in expectations_tests.NOT_IMPORTED else suggest_if_alike(test.macro, TESTS)
            remedy = guess or "; write it as a rule"
            raise Unsupported(f"the test {test.macro} has no counterpart here, and its macro is not run{remedy}")
        arguments = self._evaluated(dict(test.arguments), test)
        settings = {key: test.config.get(key) for key in ("where", "fail_calc", *Thresholds.model_fields)}
        try:
            settings = self._evaluated(settings, test)
        except Unsupported as reason:
            raise Unsupported(f"{reason}, or import target/manifest.json, in which dbt has worked it out") from None
        # dbt ignores the config `where` on a singular test (a file of SQL), so the import ignores it too.
        conditions = {"where": None if test.macro == SINGULAR else settings["where"] or None}
        if test.macro.startswith("dbt_expectations.") and "row_condition" not in parameters_of(converter):
            conditions["row_condition"] = arguments.pop("row_condition", None) or None
        if "model" in parameters_of(converter):
            arguments["model"] = Relation(table_name)
        candidates = _with_fail_calc(call_converter(converter, arguments, self._reader), test.macro, settings)
        try:
            thresholds = Thresholds.model_validate(settings)
        except ValidationError as error:
            raise Unsupported("; ".join(explain(error))) from None
        if candidates.counting and candidates.counting.observes_failure_count:
            meaning = f"The observed value is the number of failures of dbt's test {test.macro}."
            candidates = replace(candidates, counting=replace(candidates.counting, description=meaning))
        return thresholds.severity_and_check(candidates.where(*call_converter(_conditions, conditions, self._reader)))

    def _evaluated(self, value: Any, test: DbtTest) -> Any:
        package = test.resource.package if test.resource else None
        return with_jinja_evaluated(value, {**self._functions, "var": partial(self._project_variable, package)})

    def _project_variable(self, package: str | None, name: str, default: Any = _NO_DEFAULT) -> Any:
        """Evaluate dbt's `var()`. As in dbt, `--var` wins over `dbt_project.yml`, and that file over the default."""
        if name not in self._variables and name in (declared := self._project_variables.of(package)):
            return with_jinja_evaluated(declared[name], self._functions)
        return self._variable(name, default)

    def _variable(self, name: str, default: Any = _NO_DEFAULT) -> Any:
        """A variable's value from the import's `--var` options, or else its default. The environment is never read."""
        if name in self._variables:
            with suppress(ValueError, RecursionError):
                return exact_json.loads(self._variables[name])
            return self._variables[name]
        if default is _NO_DEFAULT:
            raise Unsupported(f"it needs the variable {name!r}; pass --var {name}=VALUE")
        self._defaults_used.add(str(name))
        return default


def _with_fail_calc(candidates: Candidates, macro: str, settings: Mapping[str, Any]) -> Candidates:
    """Adjust the checks for a dbt test to its `fail_calc`, the SQL with which dbt counts the test's failures.

    For example, `sum(n_records)` on `unique` counts rows instead of values. Raises Unsupported for a `fail_calc` that
    is not recognised.
    """
    written = "".join(str(settings["fail_calc"] or "").lower().split())
    if macro in _OWN_FAIL_CALC and settings["limit"] is not None:
        raise Unsupported("with a limit, this test's verdict depends on which rows come first; remove limit")
    if not written or re.fullmatch(_OWN_FAIL_CALC.get(macro, r"count\((\*|1)\)"), written):
        return candidates
    counts_values = macro in ("unique", "accepted_values") and candidates.pass_or_fail and settings["limit"] is None
    if written in _COUNTS_ROWS and counts_values:
        return replace(candidates, counting=candidates.pass_or_fail)
    raise Unsupported("its fail_calc is not a count of failures; remove it, or write the test as a rule")
