"""Clauses: the single requirements of an ODCS contract, such as `required: true`, that each may become a rule."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from airflow_dq_provider.common.errors import suggest_if_alike
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.contract import Element, Part
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH

Row = dict[str, Any]  # The fields of a rule, under their column names in `dq_rules`.
# The keys and values in an ODCS contract that state one requirement, such as `{"minimum": 0}`.
Words = Mapping[str, Any]

# Advice to add to the "unknown key" error for two keys that ODCS 3 no longer has, but that contracts converted from
# ODCS 2 often keep.
_OF_VERSION_2 = {"isNullable": "; write `required` with the opposite value", "isPrimaryKey": "; write `primaryKey`"}


class NothingToRun(Exception):  # noqa: N818
    """Raised for a part of a contract that is only prose or advice. The import prints a note and makes no rule."""


@dataclass(eq=False)
class Clause:
    element: Element  # The table or column that this requirement of the contract is about.
    part: Part  # The YAML mapping in the contract where this requirement is written.
    # A short name for the kind of requirement, such as "required". If the contract gives it no `id`, this name goes
    # into the rule's id, as in `orders.qty.required`.
    key: str
    words: Words
    convert: Callable[[Element, Words], Row]
    # The rule's fields that do not change what is checked, such as its description, severity and tags.
    remarks: Row = field(default_factory=dict)
    given_id: str | None = None


def check(name: str, **kwargs: Any) -> Row:
    """The fields of a rule with the check `expect_<name>`. Kwargs that are None or false are left out."""
    given = {key: value for key, value in kwargs.items() if value is not None and value is not False}
    return {"expectation_type": f"expect_{name}", "kwargs": given}


def unknown_keys(element: Element, part: Part, known: Collection[str]) -> Iterator[Clause]:
    """For each key in the contract's mapping `part` that ODCS does not define, yield a clause that reports an error.

    Otherwise a misspelling such as `requried: true` would be ignored, and the column would silently go unchecked. Keys
    that start with `x-` are allowed.
    """

    def refuse(_: Element, words: Words) -> NoReturn:
        refuse_key(next(iter(words)), known)

    for key, value in part.fields.items():
        if key not in known and not key.startswith("x-"):
            yield Clause(element, part, key, {key: value}, refuse)


def refuse_key(key: str, known: Collection[str]) -> NoReturn:
    remedy = _OF_VERSION_2.get(key) or suggest_if_alike(key, known) or "; remove it, or move it to customProperties"
    raise Unsupported(f"ODCS has no key {key!r} in this place{remedy}")


def by_rule_id(clauses: Sequence[Clause]) -> dict[str, Clause]:
    """Give each requirement (clause) of a contract a rule id, and return the clauses by those ids.

    A clause's own `id` is used if it has one, and otherwise a name such as `orders.qty.required`. ODCS requires an `id`
    to be unique only within its own list, so an `id` that occurs twice gets its table and column in front. Ids stay the
    same when the contract is reordered or a threshold is edited, unless two clauses differ in nothing else.
    """
    given = Counter(clause.given_id for clause in clauses)
    ids = [
        clause.given_id
        if clause.given_id and given[clause.given_id] == 1
        else f"{clause.element.label}.{clause.given_id or clause.key}"
        for clause in clauses
    ]
    for suffix_of in _TIE_BREAKERS:
        suffixes: dict[str, set[str]] = {}
        for rule_id, clause in zip(ids, clauses, strict=True):
            suffixes.setdefault(rule_id, set()).add(suffix_of(clause))
        ids = [
            f"{rule_id}.{suffix_of(clause)}" if len(suffixes[rule_id]) > 1 else rule_id
            for rule_id, clause in zip(ids, clauses, strict=True)
        ]
    named, uses = {}, Counter[str]()
    for rule_id, clause in zip(ids, clauses, strict=True):
        uses[rule_id] += 1
        name = f"{rule_id}#{uses[rule_id]}" if uses[rule_id] > 1 else rule_id
        named[shortened(name, MAX_NAME_LENGTH)] = clause
    return named


def _without_thresholds(clause: Clause) -> str:
    return digest({key: key.startswith("must") or value for key, value in clause.words.items()}, 6)


_TIE_BREAKERS: tuple[Callable[[Clause], str], ...] = (
    lambda clause: str(clause.remarks.get("severity", "critical")),
    _without_thresholds,
    lambda clause: digest(clause.words, 6),
)
