"""SodaCL's `${variables}`. They are replaced as text: no Jinja runs, and the environment is never read."""

import re
from collections.abc import Mapping
from typing import Any

from airflow_dq_provider.checks.parameters import KEY
from airflow_dq_provider.importers.conversion import Unsupported

# In `for each dataset T` with wildcards, `${T}` becomes this name. SQL parsers can read it, unlike `{batch}`.
EACH_DATASET = "each_matching_dataset"

_VARIABLE = re.compile(r"\$\{\s*([^\W\d]\w*)\s*\}")
_STAND_IN = re.compile(r"dq_variable_(\w+?)_dq")
_LONGEST_TEXT = 1_000_000


def with_values(text: str, variables: Mapping[str, str]) -> str:
    """Fill in the variables that have a value, and leave the others as `${name}`."""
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
    """The SQL with a plain word for each `${name}`, so that it can be parsed."""
    return _VARIABLE.sub(r"dq_variable_\1_dq", sql)


def with_variables(text: str) -> str:
    """Undo `with_stand_ins`. Soda's own variable NOW is the time of the scan, which here is the reference date."""
    return _STAND_IN.sub(lambda found: "${reference_date}" if found[1] == "NOW" else f"${{{found[1]}}}", text)


def for_the_run(kwarg: Any) -> Any:
    """A finished kwarg, as a `$PARAMETER` if it is SQL with variables that each run must give."""
    if not isinstance(kwarg, str):
        return kwarg
    text = re.sub(rf"'{EACH_DATASET}'|`?{EACH_DATASET}`?", _as_batch, kwarg)
    return {KEY: with_variables(text)} if _STAND_IN.search(text) else text


def _as_batch(found: re.Match[str]) -> str:
    if found[0].startswith("'"):
        raise Unsupported("its SQL uses the dataset's name as text; list the datasets without wildcards")
    return "{batch}"
