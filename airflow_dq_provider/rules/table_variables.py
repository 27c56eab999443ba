"""Variables in table names, as in `${env}.orders`.

Values never come from environment variables, which may hold secrets that a rule's author must not read.
"""

import re
from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.rules.rule import Rule, TableOptions

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_TABLE_KWARGS = ("other_table", "other_table_name")


def rule_with(variables: Mapping[str, Any], rule: Rule) -> Rule:
    """Fill the given variables into the rule's table names, and leave other variables as written.

    The rule's id is filled in too, because the id of a rule that overrides a set's rule contains the table's name.
    """
    if not unset_variable(rule):
        return rule
    kwargs = {key: _filled(name, variables) for key, name in _other_tables(rule).items()}
    names = {"rule_id": _filled(rule.rule_id, variables), "table_name": _filled(rule.table_name, variables)}
    return rule.model_copy(update={**names, "kwargs": rule.kwargs | kwargs})


def table_with(variables: Mapping[str, Any], row: TableOptions) -> TableOptions:
    return row.model_copy(update={"table_name": _filled(row.table_name, variables)})


def unset_variable(row: Rule | TableOptions) -> str | None:
    """An error message if a table name in the row still contains a `${variable}`, or else None."""
    others = _other_tables(row).values() if isinstance(row, Rule) else ()
    found = _VARIABLE.search(" ".join([row.table_name, *others]))
    return found and f"{found[0]} is not set; pass --var {found[1]}=VALUE, or give it in `variables`"


def _other_tables(rule: Rule) -> dict[str, str]:
    return {key: name for key in _TABLE_KWARGS if isinstance(name := rule.kwargs.get(key), str)}


def _filled(text: str, variables: Mapping[str, Any]) -> str:
    return _VARIABLE.sub(lambda found: str(variables.get(found[1], found[0])), text)
