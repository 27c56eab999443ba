"""Filling in SodaCL's `${variables}` by plain text replacement. No Jinja runs, and the environment is never read."""

import re
from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.checks.parameters import KEY
from airflow_dq_provider.importers.conversion import Unsupported

# If Soda's `for each dataset T` has wildcards, the table is not known until a run, so `${T}` is replaced with this
# word. The finished rule has `{batch}` in its place, but sqlglot could not parse that.
EACH_DATASET = "each_matching_dataset"

_VARIABLE = re.compile(r"\$\{\s*([^\W\d]\w*)\s*\}")
_STAND_IN = re.compile(r"dq_variable_(\w+?)_dq")
_LONGEST_TEXT = 1_000_000


def with_values(text: str, variables: Mapping[str, str]) -> str:
    """Fill in each Soda variable `${name}` in the text. A variable with no value in `variables` is left as it is."""
    if re.search(r"\$\{|\{%\s*[a-z-]", _VARIABLE.sub("", text)):
        raise Unsupported("it has Jinja other than ${name}, which is not run; put the result in a variable")
    if sum(len(variables.get(name, "")) for name in _VARIABLE.findall(text)) > _LONGEST_TEXT:
        raise Unsupported(f"its variables give more than {_LONGEST_TEXT:,} characters; shorten them")
    return _VARIABLE.sub(lambda found: variables.get(found[1], f"${{{found[1]}}}"), text)


def require_filled(text: str) -> str:
    if found := _VARIABLE.search(text):
        raise Unsupported(f"{found[0]} is needed at the import, and is not set; pass --var {found[1]}=VALUE")
    return text


def with_stand_ins(sql: str) -> str:
    """Replace each unfilled Soda variable `${name}` in the SQL with an ordinary word, so that sqlglot can parse it."""
    return _VARIABLE.sub(r"dq_variable_\1_dq", sql)


def without_stand_ins(text: str) -> str:
    """Turn each temporary word `dq_variable_<name>_dq` in the SQL back into the variable `${name}`.

    `with_stand_ins` put those words there so that sqlglot could parse the SQL. Soda's built-in variable NOW, the time
    of the scan, becomes the run's `${reference_date}`.
    """
    return _STAND_IN.sub(lambda found: "${reference_date}" if found[1] == "NOW" else f"${{{found[1]}}}", text)


def with_run_placeholders(kwarg: Any) -> Any:
    """Finish a kwarg of a rule imported from Soda, by turning its temporary words into placeholders for a run.

    The words were put in so that sqlglot could parse the SQL. The word for the dataset of a `for each` becomes
    `{batch}`. SQL that still has variables is wrapped in a `$PARAMETER`, so that each run fills in its own values.
    """
    if not isinstance(kwarg, str):
        return kwarg
    text = re.sub(rf"'{EACH_DATASET}'|`?{EACH_DATASET}`?", _as_batch, kwarg)
    return {KEY: without_stand_ins(text)} if _STAND_IN.search(text) else text


def _as_batch(found: re.Match[str]) -> str:
    if found[0].startswith("'"):
        raise Unsupported("its SQL uses the dataset's name as text; list the datasets without wildcards")
    return "{batch}"
