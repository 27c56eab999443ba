"""Resolving an ODCS contract's references to columns, and converting its `relationships` into foreign-key rules."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.clauses import Clause, Row, Spec, check, unknown_keys
from airflow_dq_provider.importers.odcs.contract import Element

_KEYS = ("id", "type", "from", "to", "description", "customProperties")


def find(among: Sequence[Element], reference: str) -> Element | None:
    """Find the table or column that a reference in a contract points to, or None.

    A reference is a path of names, such as `orders.address.city`, or of ids, such as
    `schema/orders_id/properties/city_id`.
    """
    path = reference.removeprefix("#").strip("/")
    return _by_names(among, reference) or _by_ids(among, path.split("/")[1::2] if path.startswith("schema/") else [])


def _by_names(among: Sequence[Element], path: str) -> Element | None:
    # A table's or column's name may itself contain dots, so the path cannot be split at its dots. Each name is tried as
    # a prefix of the path instead.
    for key in ("name", "physicalName"):
        for element in among:
            if (name := element.part.text(key)) == path:
                return element
            if path.startswith(f"{name}.") and (found := _by_names(_named_in(element), path[len(f"{name}.") :])):
                return found
    return None


def _by_ids(among: Sequence[Element], ids: list[str]) -> Element | None:
    found = next((each for each in among if ids and (each.part.text("id") or each.part.text("name")) == ids[0]), None)
    return _by_ids(_named_in(found), ids[1:]) if found and ids[1:] else found


def _named_in(element: Element) -> list[Element]:
    """The columns or nested fields whose names can come after this element in a reference such as `orders.address`.

    An array's `items` have no name, so their fields count as the array's own: `lines.price` is a field of each line.
    """
    return [each for child in element.children for each in (_named_in(child) if child.steps[-1] == "[]" else [child])]


def column_named(table: Element, name: str) -> str:
    """The name in the stored table, such as a `physicalName`, of the column that the contract calls `name`.

    If the contract describes no such column, `name` is returned unchanged.
    """
    found = find(table.children, name) or find([table], name)
    return found.column if found and found.column else name


def relationship_clauses(element: Element, tables: Sequence[Element]) -> Iterator[Clause]:
    for part in element.part.parts("relationships"):
        yield from unknown_keys(element, part, _KEYS)
        spec = part.given("type", "from", "to")
        key = f"references.{'+'.join(_references(spec.get('to')))}"
        descriptive_fields = {"description": part.text("description")}
        yield Clause(element, part, key, spec, partial(_foreign_key, tables), descriptive_fields, part.text("id"))


def _references(given: Any) -> list[str]:
    return [str(each) for each in (given if isinstance(given, list) else [given]) if each]


def _foreign_key(tables: Sequence[Element], element: Element, spec: Spec) -> Row:
    if spec.get("type", "foreignKey") != "foreignKey":
        raise Unsupported(f"ODCS has no relationship of the type {spec['type']!r}; use foreignKey")
    if element.steps and "from" in spec:
        raise Unsupported("a relationship under a property starts from that property; remove `from`")
    here = [find(element.children, each) or _column(tables, each) for each in _references(spec.get("from"))]
    here, there = [element] if element.steps else here, [_column(tables, each) for each in _references(spec.get("to"))]
    if not here or len(here) != len(there):
        raise Unsupported("`from` and `to` should name the same number of properties")
    if any(each.table not in {table.table for table in tables} for each in here):
        raise Unsupported("`from` should name properties of this contract")
    if any(len({each.table for each in side}) > 1 for side in (here, there)):
        raise Unsupported("the properties of one key should be of one object")
    ours, theirs, other = [each.column for each in here], [each.column for each in there], there[0].table
    if len(here) == 1:
        row = check("column_values_to_exist_in_table", other_table=other, other_column=theirs[0])
        return row | {"table_name": here[0].table, "column_name": ours[0]}
    row = check("compound_columns_to_exist_in_table", column_list=ours, other_table=other, other_column_list=theirs)
    return row | {"table_name": here[0].table}


def _column(tables: Sequence[Element], reference: str) -> Element:
    if (found := find(tables, reference)) and found.steps:
        return found
    # A foreign key often points to a table that this contract does not describe. Such a reference is taken as
    # `table.column`, with the names that the database uses.
    table, _, column = reference.rpartition(".")
    if table and not re.search("[#/]", reference) and not (find(tables, table) or find(tables, table.split(".")[0])):
        return Element(tables[0].part, table, tables[0].part, (), (column,))
    where = "is in another contract, which is not opened" if "#" in reference[1:] else "is no property of the contract"
    raise Unsupported(f"{reference!r} {where}; list its object and property in this contract's schema")
