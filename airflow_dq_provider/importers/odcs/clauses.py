"""Clauses: the single requirements of an ODCS contract, such as `required: true`, that each may become a rule."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from airflow_dq_provider.common.errors import suggest_if_alike
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.contract import Element, Part

Row = dict[str, Any]  # The fields of a rule, under their column names in `dq_rules`.
# The keys and values in an ODCS contract that state one requirement, such as `{"minimum": 0}`.
Spec = Mapping[str, Any]

# Advice to add to the "unknown key" error for two keys that ODCS 3 no longer has, but that contracts converted from
# ODCS 2 often keep.
_REMEDIES_FOR_VERSION_2 = {
    "isNullable": "; write `required` with the opposite value",
    "isPrimaryKey": "; write `primaryKey`",
}


class NothingToRun(Exception):  # noqa: N818
    """Raised for a part of a contract that is only prose or advice. The import prints a note and makes no rule."""


@dataclass(eq=False)
class Clause:
    """One requirement of a contract, with the function that converts it into the check of a rule."""

    element: Element  # The table or column that this requirement of the contract is about.
    part: Part  # The YAML mapping in the contract where this requirement is written.
    # A short name for the kind of requirement, such as "required". If the contract gives it no `id`, this name goes
    # into the rule's id, as in `orders.qty.required`.
    key: str
    spec: Spec
    convert: Callable[[Element, Spec], Row]
    # The rule's fields that do not change what is checked, such as its description, severity and tags.
    descriptive_fields: Row = field(default_factory=dict)
    given_id: str | None = None

    @property
    def rule_id(self) -> str:
        """The id of this requirement's rule. An ODCS `id` is unique only in its own list, so it cannot stand alone."""
        return f"{self.element.label}.{self.given_id or self.key}"


def check(name: str, **kwargs: Any) -> Row:
    """The fields of a rule with the check `expect_<name>`. Kwargs that are None or false are left out."""
    given = {key: value for key, value in kwargs.items() if value is not None and value is not False}
    return {"expectation_type": f"expect_{name}", "kwargs": given}


def unknown_keys(element: Element, part: Part, known: Collection[str]) -> Iterator[Clause]:
    """For each key in the contract's mapping `part` that ODCS does not define, yield a clause that reports an error.

    Otherwise a misspelling such as `requried: true` would be ignored, and the column would silently go unchecked. Keys
    that start with `x-` are allowed.
    """

    def refuse(_: Element, spec: Spec) -> NoReturn:
        refuse_key(next(iter(spec)), known)

    for key, value in part.fields.items():
        if key not in known and not key.startswith("x-"):
            yield Clause(element, part, key, {key: value}, refuse)


def refuse_key(key: str, known: Collection[str]) -> NoReturn:
    remedy = (
        _REMEDIES_FOR_VERSION_2.get(key)
        or suggest_if_alike(key, known)
        or "; remove it, or move it to customProperties"
    )
    raise Unsupported(f"ODCS has no key {key!r} in this place{remedy}")
