"""Parsing the names of datasets and columns in SodaCL, which may be in quotes, backticks or square brackets."""

import re
from typing import NamedTuple

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.importers.conversion import Unsupported

_QUOTED = r'"[^"]+"|`[^`]+`|\[[^\]]+\]'
NAME = rf'(?:{_QUOTED}|[^\s"`<=>()\[\],])++'
NAMES = rf"{NAME}(?:\s*,\s*{NAME})*+"


class Column(NamedTuple):
    name: str  # The column's name, as a rule's `column_name` holds it. It is empty if `sql` is an expression.
    sql: str


def unquoted(name: str) -> str:
    return re.sub(_QUOTED, lambda found: found[0][1:-1], name)


def is_column(name: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_QUOTED}|[\w$#]+)(?:\.(?:{_QUOTED}|[\w$#]+))*", name))


def columns_in(names: str) -> list[Column]:
    """Parse the list of columns in a Soda check, such as `id, "Order Date", address.city`."""
    columns = []
    for name in re.findall(NAME, names):
        if not is_column(name):
            raise Unsupported(
                f"{name} is not a column's name; put the name in double quotes, or write the check in SQL"
            )
        steps = map(unquoted, re.findall(rf"{_QUOTED}|[^.]+", name))
        columns.append(Column(unquoted(name), ".".join(map(quoted, steps))))
    return columns
