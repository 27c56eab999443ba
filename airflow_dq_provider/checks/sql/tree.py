"""Spark SQL as a frozen tree, which the engine can compare and rewrite, and send to Spark in one call.

A node's template always comes from this project's code. A rule's values enter only as escaped literals, so they cannot
inject SQL.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

_LONGEST_CHAIN = 16
# Matches text that is safe to put between quotes as it is: printable ASCII, except ' " $ and \.
_PLAIN_TEXT = re.compile(r"[ !#%&(-\[\]-~]*")


@dataclass(frozen=True)
class Sql:
    """A SQL expression: a `template` such as `{} > {}`, and the expressions, `args`, that fill its braces."""

    template: str
    args: tuple["Sql", ...] = ()

    @cached_property
    def text(self) -> str:
        return self.template.format(*(arg.text for arg in self.args)) if self.args else self.template

    @property
    def or_null(self) -> "Sql":
        """This value as it should be tested for null. Subclasses turn a variant's JSON `null` into SQL's NULL here."""
        return self

    def walk(self) -> Iterator["Sql"]:
        """Every node of the tree, with children before their parent."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    def rewritten(self, change: Callable[["Sql"], "Sql | None"]) -> "Sql":
        """A copy of the tree in which each node is replaced by what `change` returns for it, from the root down.

        If `change` returns None, the node is kept and its children are rewritten in the same way.
        """
        if (changed := change(self)) is not None:
            return changed
        args = tuple(arg.rewritten(change) for arg in self.args)
        return self if all(new is old for new, old in zip(args, self.args, strict=True)) else self.made_of(args)

    def made_of(self, args: tuple["Sql", ...]) -> "Sql":
        return replace(self, args=args)


Operand = Sql | str | int | float | None

TRUE = Sql("true")
FALSE = Sql("false")


def sql(template: str, *operands: Operand) -> Sql:
    return Sql(template, tuple(map(literal, operands)))


def literal(value: Operand) -> Sql:
    match value:
        case Sql():
            return value
        case None:
            return Sql("NULL")
        case bool():
            return TRUE if value else FALSE
        case int():
            return Sql(str(value) if -(2**31) < value < 2**31 else f"{value}L")
        case float():
            return Sql(f"CAST('{value!r}' AS DOUBLE)")
    if _PLAIN_TEXT.fullmatch(value):
        return Sql(f"'{value}'")
    # Session settings change how Spark reads escapes, so text with special characters is sent as hexadecimal bytes.
    return from_hex(value.encode(errors="replace").hex())


def from_hex(digits: str) -> Sql:
    """A string literal made of the bytes in `digits`, even if they are not valid UTF-8."""
    return Sql(f"CAST(X'{digits}' AS STRING)")


def listed(operands: Iterable[Operand]) -> Sql:
    args = tuple(map(literal, operands))
    return Sql(", ".join(["{}"] * len(args)), args)


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class AllOf(Sql):
    def made_of(self, args: tuple[Sql, ...]) -> Sql:
        return all_of(*args)


class AnyOf(Sql):
    def made_of(self, args: tuple[Sql, ...]) -> Sql:
        return any_of(*args)


class Untrue(Sql):
    def made_of(self, args: tuple[Sql, ...]) -> Sql:
        return untrue(*args)


class IsNull(Sql):
    pass


def all_of(*tests: Sql) -> Sql:
    return _joined(AllOf, " AND ", tests, neutral=TRUE, deciding=FALSE)


def any_of(*tests: Sql) -> Sql:
    return _joined(AnyOf, " OR ", tests, neutral=FALSE, deciding=TRUE)


def untrue(test: Sql) -> Sql:
    """True where `test` is false or NULL. With a plain NOT, a row whose test is NULL would not count as failing."""
    if test is TRUE or test is FALSE:
        return literal(test is FALSE)
    if isinstance(test, Untrue) and isinstance(test.args[0], IsNull):
        return test.args[0]
    # `NOT (x <=> true)` is written in place of the equivalent `x IS NOT TRUE`, because Sail fails to plan a query in
    # which two aggregates share the same `IS NOT TRUE`.
    return Untrue("(NOT {})" if isinstance(test, IsNull) else "(NOT (({}) <=> true))", (test,))


def is_null(value: Sql) -> Sql:
    return IsNull("({} IS NULL)", (value.or_null,))


def present(value: Sql) -> Sql:
    return untrue(is_null(value))


def only(value: Sql, where: Sql) -> Sql:
    """The SQL for `value` on rows for which `where` is true, and NULL on the others, so that aggregates skip them."""
    return value if where is TRUE else sql("IF({}, {}, NULL)", where, value)


def _joined(node: type[Sql], operator: str, tests: tuple[Sql, ...], neutral: Sql, deciding: Sql) -> Sql:
    if any(test is deciding for test in tests):
        return deciding
    kept = tuple(test for test in tests if test is not neutral)
    if len(kept) < 2:
        return kept[0] if kept else neutral
    return node(_chain(operator, len(kept)), kept)


def _chain(operator: str, length: int) -> str:
    """The SQL template that joins `length` tests with `operator`, such as `({} AND {} AND {})`.

    A long chain is split into bracketed halves, because it would otherwise overflow Sail's stack.
    """
    if length <= _LONGEST_CHAIN:
        return f"({operator.join(['{}'] * length)})"
    return f"({_chain(operator, length // 2)}{operator}{_chain(operator, length - length // 2)})"
