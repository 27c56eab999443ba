"""Classes for reading an ODCS contract: its YAML mappings, and the tree of tables and columns in its schema."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from airflow_dq_provider.checks.sql.tree import quoted
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_yaml import YamlMapping
from airflow_dq_provider.importers.conversion import Unsupported

VARIABLE = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}")


@dataclass(frozen=True, eq=False)
class Part:
    """One YAML mapping in an ODCS contract, with methods that read its values.

    The methods raise UsageError if a value has the wrong shape, such as a list where ODCS requires text.
    """

    fields: Mapping[str, Any]
    file: str

    @property
    def origin(self) -> str:
        return f"{self.file}, line {self.fields.line}" if isinstance(self.fields, YamlMapping) else self.file

    def given(self, *keys: str) -> dict[str, Any]:
        """The entries of this mapping that have one of these keys and are not null."""
        return {key: self.fields[key] for key in keys if self.fields.get(key) is not None}

    def text(self, key: str) -> str | None:
        """The value of `key` as the text that was typed in the YAML, so that a name like 1.10 does not become 1.1."""
        if (value := self._as_typed(key)) is None:
            return None
        return str(self._require_shape(key, value, not isinstance(value, Mapping | list), "text")).strip() or None

    def texts(self, key: str) -> list[str]:
        values = self._as_typed(key) or []
        is_flat = isinstance(values, list) and not any(isinstance(each, Mapping | list) for each in values)
        return [str(each) for each in self._require_shape(key, values, is_flat, "a list of words") if each is not None]

    def is_true(self, key: str) -> bool:
        word = (self.text(key) or "false").lower()
        self._require_shape(key, word, word in ("true", "yes", "on", "false", "no", "off"), "true or false")
        return word in ("true", "yes", "on")

    def part(self, key: str) -> "Part":
        value = self.fields.get(key) or {}
        return Part(self._require_shape(key, value, isinstance(value, Mapping), "a mapping"), self.file)

    def parts(self, key: str) -> list["Part"]:
        values = self.fields.get(key) or []
        is_list = isinstance(values, list) and all(isinstance(each, Mapping | None) for each in values)
        self._require_shape(key, values, is_list, "a list of mappings, each of which starts with `- `")
        return [Part(each, self.file) for each in values if each]

    @cached_property
    def custom_properties(self) -> "Part":
        """The entries of `customProperties` as one mapping, from each `property` to its `value`."""
        listed = self.parts("customProperties")
        return Part({each.text("property") or "": each.fields.get("value") for each in listed}, self.file)

    def _as_typed(self, key: str) -> Any:
        if isinstance(self.fields, YamlMapping) and key in self.fields:
            return self.fields.as_typed(key)
        return self.fields.get(key)

    def _require_shape(self, key: str, value: Any, is_right: bool, shape: str) -> Any:
        if not is_right:
            raise UsageError(f"{self.origin}: {key} should be {shape}. Correct it.")
        return value


@dataclass(eq=False)
class Element:
    """A table (an "object" in ODCS) in a contract's schema, or a column or nested field (a "property") in it."""

    part: Part
    table: str
    table_part: Part  # The YAML mapping in the contract that describes this element's table.
    tags: tuple[str, ...]
    # The path from the table to this element, such as ("items", "[]", "price"). It is empty for a table. "[]" stands
    # for an array's items or a map's values.
    steps: tuple[str, ...] = ()
    children: list["Element"] = field(default_factory=list)

    @property
    def column(self) -> str | None:
        """This column or nested field as a rule's `column_name`, such as `items[].price`. None for a table."""
        # In a path to a nested field, a name that contains a dot, a bracket or a backtick needs backticks around it. A
        # top-level column needs none, because rules find a column by its exact name.
        needs_quotes = [len(self.steps) > 1 and step != "[]" and re.search(r"[.`\[\]]", step) for step in self.steps]
        steps = (quoted(step) if needs else step for step, needs in zip(self.steps, needs_quotes, strict=True))
        return "".join(step if step == "[]" else f".{step}" for step in steps)[1:] or None

    @property
    def label(self) -> str:
        return f"{self.table}.{self.column}" if self.steps else self.table

    @property
    def is_in_array(self) -> bool:
        return "[]" in self.steps

    @property
    def column_sql(self) -> str:
        if not self.steps:
            raise Unsupported("it names {property}, but is not under a property; move it, or name the column")
        if self.is_in_array:
            raise Unsupported("it needs SQL, which cannot name the items of an array; write an SQL rule on the array")
        return ".".join(map(quoted, self.steps))

    def child(self, part: Part, step: str) -> "Element":
        return Element(part, self.table, self.table_part, (*self.tags, *part.texts("tags")), (*self.steps, step))

    def walk(self) -> Iterator["Element"]:
        yield self
        for child in self.children:
            yield from child.walk()


def tables_of(contract: Part, variables: Mapping[str, str]) -> list[Element]:
    def stored_name(part: Part) -> str:
        if not (name := part.text("physicalName") or part.text("name")):
            raise UsageError(f"{part.origin}: an object or property has no name. Give it one.")
        return with_variables(name, variables)

    def with_children(element: Element) -> Element:
        part = element.part
        inner = [(each, stored_name(each)) for each in part.parts("properties")]
        inner += [(each, "[]") for each in (part.part("items"), part.part("map").part("value")) if each.fields]
        # A property with `semanticType: measure`, such as SUM(revenue), is computed in queries. The table has no such
        # column, so it is skipped.
        stored = [(each, step) for each, step in inner if each.text("semanticType") != "measure"]
        element.children = [with_children(element.child(each, step)) for each, step in stored]
        return element

    return [
        with_children(Element(each, stored_name(each), each, (*contract.texts("tags"), *each.texts("tags"))))
        for each in contract.parts("schema")
    ]


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `${name}` and `${name:-default}`. A variable that has no value and no default stays as it is written."""

    def value(found: re.Match[str]) -> str:
        return variables.get(found["name"]) or (found[0] if found["default"] is None else found["default"])

    return VARIABLE.sub(value, text)
