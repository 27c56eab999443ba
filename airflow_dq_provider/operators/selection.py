"""Reading which rules to check from a task's arguments, or from the form that Airflow shows to trigger a DAG.

An empty argument or an unknown form field is refused, because ignoring it would select more rules than were meant.
"""

import re
from ast import literal_eval
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from airflow.sdk import DAG, Context, Param
from pydantic import ValidationError

from airflow_dq_provider.common.errors import UsageError, explain, suggest
from airflow_dq_provider.rules.selection import Selection

FORM_FIELDS = {"levels": "Rule levels", "tables": "Tables", "rule_ids": "Rule ids"}
DATE_FIELD = "reference_date"


def selection_form() -> dict[str, Param]:
    """The fields of a DAG's trigger form, in which a user picks the rules and the date to check.

    Pass the result as the `params` of a DAG whose tasks have `from_form=True`.
    """
    description = "One a line. Leave it empty for all."
    lists = {
        name: Param([], type=["array", "null"], title=title, description=description)
        for name, title in FORM_FIELDS.items()
    }
    about_date = "The date of the data, as in 2024-01-31 or 2024-01-31T06:00. Leave it empty for the logical date."
    return lists | {DATE_FIELD: Param(None, type=["string", "null"], title="Reference date", description=about_date)}


def form_answers(context: Context, dag: DAG) -> dict[str, Any]:
    params = context["params"]
    if not FORM_FIELDS.keys() <= set(params):
        raise UsageError("from_form needs the form. Give the DAG params=selection_form().")
    # Refuse unknown keys in the DAG run's conf, where Airflow accepts any key. A misspelt key would leave its field
    # empty, which selects every rule.
    declared = set(dag.params)
    if unknown := sorted(set(context["dag_run"].conf or {}) - declared - {DATE_FIELD}):
        raise UsageError(f"The trigger form has no field {unknown[0]!r}{suggest(unknown[0], sorted(declared))}")
    return {name: values for name in FORM_FIELDS if (values := _values_of_field(name, params[name]))}


def _values_of_field(name: str, lines: Any) -> Any:
    """The values typed into one field of the trigger form, without the blank lines that Airflow passes on.

    Lines of levels or tables are split at commas and semicolons. A line of rule ids stays whole, because an id may hold
    a comma. `Selection.apply` splits such a line later, if no rule has the whole line as its id.
    """
    if not isinstance(lines, list):
        return lines
    text = [str(line).strip() for line in lines]
    if name != "rule_ids":
        text = [part.strip() for line in text for part in re.split(r"[,;\s]" if name == "levels" else "[,;]", line)]
    return list(filter(None, text))


def form_date(context: Context) -> str:
    """The reference date that was typed into the trigger form, or empty text."""
    return str(context["params"].get(DATE_FIELD) or "").strip()


def strict_selection(filters: Mapping[str, Any]) -> Selection:
    try:
        selection = Selection.model_validate({name: _parse_rendered_list(value) for name, value in filters.items()})
    except ValidationError as error:
        raise UsageError(f"The selection cannot be read: {'; '.join(explain(error))}") from None
    if empty := [name for name in filters if not (values := getattr(selection, name)) or "" in values]:
        raise UsageError(f"No rule selected: {empty[0]} is empty or has a blank. To take all, leave the argument out.")
    return selection


def _parse_rendered_list(value: Any) -> Any:
    """Turn text such as "['a', 'b']", which is how a template renders a list, back into that list."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "(")):
        with suppress(ValueError, SyntaxError):
            return literal_eval(value.strip())
    return value
