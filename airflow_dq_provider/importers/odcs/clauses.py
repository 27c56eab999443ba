"""A clause is one promise of an ODCS contract, such as `required: true` on a column, that may become a rule."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from airflow_dq_provider.common.errors import suggest_if_alike
from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.contract import Element, Part
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH

Row = dict[str, Any]  # The fields of a rule, under their column names in `dq_rules`.
Words = Mapping[str, Any]  # The keys and values in a contract that state one promise, such as `{"minimum": 0}`.

# Advice for two keys that ODCS 3 no longer has, but that contracts converted from ODCS 2 often keep.
_OF_VERSION_2 = {"isNullable": "; write `required` with the opposite value", "isPrimaryKey": "; write `primaryKey`"}


class NothingToRun(Exception):  # noqa: N818
    """Raised for a part of a contract that is only prose or advice. The import prints a note and makes no rule."""


@dataclass(eq=False)
class Clause:
    element: Element  # The table or column that this promise of the contract is about.
    part: Part  # The YAML mapping in the contract where the promise is written.
    key: str  # A short name for the promise, such as "required". It ends the rule's id if `given_id` is None.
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
    """Yield a clause whose conversion fails, for each key in `part` that ODCS does not define.

    Otherwise a misspelling such as `requried: true` would be ignored, and the column would silently go unchecked.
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
    """Choose the rule id for each promise of a contract, so that it survives reordering and edited thresholds.

    The promise's own `id` is used if it has one. ODCS requires an `id` to be unique only within its own list, so an
    `id` that occurs twice gets its table and column in front.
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
        named[name if len(name) <= MAX_NAME_LENGTH else f"{name[: MAX_NAME_LENGTH - 9]}~{digest(name)}"] = clause
    return named


def _without_thresholds(clause: Clause) -> str:
    return digest({key: key.startswith("must") or value for key, value in clause.words.items()}, 6)


_TIE_BREAKERS: tuple[Callable[[Clause], str], ...] = (
    lambda clause: str(clause.remarks.get("severity", "critical")),
    _without_thresholds,
    lambda clause: digest(clause.words, 6),
)
