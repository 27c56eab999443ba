"""The elements of arrays, which a column path such as `items[].price` stands for.

A check builds its SQL on an `Element` as it would on a column. To count or aggregate such SQL, the engine explodes the
array into a DataFrame with one row for each element. `on_any_element` turns a test of elements back into a test of the
table's rows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from itertools import pairwise
from typing import TypeVar

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.columns import ColumnType, Field, Kind, Value
from airflow_dq_provider.checks.sql.computed import HIDDEN_PREFIX, Computed
from airflow_dq_provider.checks.sql.tree import TRUE, Sql, all_of, sql
from airflow_dq_provider.common.errors import RuleError

S = TypeVar("S", bound=Sql)


@dataclass(frozen=True)
class Element(Computed):
    """The SQL node that stands for each element of the array `args[0]`, as `tags[]` does for `tags`.

    The array may itself lie inside an element of another array, as in `orders[].items[]`.
    """

    @cached_property
    def text(self) -> str:
        return (
            f"{HIDDEN_PREFIX}element_{blake2b(self.args[0].text.encode(errors='replace'), digest_size=8).hexdigest()}"
        )

    @property
    def array(self) -> Sql:
        """The SQL for the array itself, in which a null array is replaced by an array of one null element."""
        return sql("coalesce({}, array(NULL))", self.args[0])

    @property
    def index(self) -> Sql:
        """The element's index in its array, from 0.

        When the engine explodes an empty array, it keeps one placeholder row, on which the index is NULL.
        """
        return Sql(f"{self.text}_index", (self,))


class NestedField(Value):
    """A field of a struct that is inside an array or a map. `args` are the struct and the field's quoted name."""


class IsElement(Sql):
    """The test that a row of an exploded array holds a real element, and is not an empty array's placeholder."""


@dataclass(frozen=True)
class RowNumber(Computed):
    """An id of a table's row, which tells after exploding an array which elements came from the same row.

    A row may get another id in the next scan.
    """


@dataclass(frozen=True, kw_only=True)
class AnyElement(Computed):
    """SQL that is true on a row if `test` is true of any element of the row's array.

    SQL's `exists` does the same, but its lambda cannot hold a join, a window function or a user's code. For such tests,
    the engine explodes the array and gathers the answers by row. `args` are what it must compute before exploding: an
    id for the row, and any hidden columns of `test` that do not depend on the element.
    """

    test: Sql


def element_of(array: Value) -> Value:
    element_type = array.require(Kind.ARRAY, needs="an array, as each_element is set").type.element
    assert element_type
    return Value("{}", (Element(args=(array,)),), type=element_type, label=f"an element of {array.label}")


def elements_in(*trees: Sql) -> list[Element]:
    """The array elements that these SQL expressions refer to, from the outermost array to the innermost.

    Raises RuleError if two of the arrays are not nested, because nothing says which of their elements go together.
    """
    found = list(dict.fromkeys(node for tree in trees for node in tree.walk() if isinstance(node, Element)))
    for outer, inner in pairwise(found):
        if outer not in inner.walk():
            raise RuleError(
                "its columns are in different arrays, whose elements do not pair up; "
                "use columns of one array, or expect_rows_to_satisfy with arrays_zip"
            )
    return found


def is_element(elements: Iterable[Element]) -> Sql:
    return all_of(*(IsElement("({} IS NOT NULL)", (element.index,)) for element in elements))


def require_within(elements: list[Element], tree: S, key: str) -> S:
    """Return the SQL `tree` unchanged, or raise RuleError if it looks into an array that the rule does not judge.

    For example, a rule on `items[].price` cannot have a condition on `tags[]`. `elements` stands for the arrays that
    the rule judges, and `key` names the kwarg that `tree` came from, for the error's message.
    """
    if not set(elements).issuperset(node for node in tree.walk() if isinstance(node, Element)):
        raise RuleError(
            f"{key}: it names the elements of an array that the rule does not judge; name a column with one value "
            "for each row, or in a condition use Spark SQL, as in exists(items, item -> item.price > 0)"
        )
    return tree


def on_any_element(test: Sql) -> Sql:
    """Turn a test of array elements into a test of rows, which is true if any of a row's elements meets it.

    A test that uses no array element is returned as it is.
    """
    if not (elements := elements_in(test)):
        return test
    if any(isinstance(node, Computed) and not isinstance(node, Element) and elements_in(node) for node in test.walk()):
        return AnyElement(args=(RowNumber(), *_computed_for_the_row(test)), test=test)
    # `IsElement` tests skip the placeholder row that exploding an empty array leaves. `exists` explodes nothing and
    # calls its lambda only on real elements, so those tests are replaced by true.
    test = test.rewritten(lambda node: TRUE if isinstance(node, IsElement) else None)
    if (narrowed := _narrowed(test, elements[0])) and len(elements_in(narrowed)) == len(elements):
        test, elements = narrowed, elements_in(narrowed)
    return _in_lambdas("exists({}, {} -> {})", [each.array for each in elements], elements, sql("({}) IS TRUE", test))


def _narrowed(test: Sql, element: Element) -> Sql | None:
    """Rewrite a test of an array of structs that uses only one field, so that it runs over an array of that field.

    With `exists(items.price, ...)`, Spark reads only `price` from the file. With `exists(items, ...)` it reads every
    field. Returns None if the test uses several fields, or the element as a whole.
    """
    array = element.args[0]
    if dialect.on_sail() and not (isinstance(array, Field) and len(array.path) == 1):
        return None  # On Sail, `items.price` on an array of structs works only if `items` is a top-level column.
    members = {node for node in test.walk() if isinstance(node, NestedField) and node.args[0].args == (element,)}
    if len(members) != 1:
        return None
    (member,) = members
    narrow = Element(args=(sql("{}.{}", array, member.args[1]),))
    value = Value("{}", (narrow,), type=member.type, label=member.label)
    narrowed = test.rewritten(lambda node: value if node == member else None)
    return None if element in narrowed.walk() else narrowed


def as_one_value(value: Value) -> Value:
    """Turn a path through arrays into one value for each row: `items[].price` becomes the array of the row's prices.

    A value that is not inside an array is returned unchanged.
    """
    if not (elements := elements_in(value)):
        return value
    array_type = value.type
    for _ in elements:
        array_type = ColumnType(f"array<{array_type.name}>", Kind.ARRAY, element=array_type)
    values = _in_lambdas("transform({}, {} -> {})", [each.args[0] for each in elements], elements, value)
    return Value(values.template, values.args, type=array_type, label=value.label)


def within_its_array(value: Value) -> Sql:
    """The SQL that collects a path's values into one array for each of the path's innermost arrays.

    For `orders[].items[].sku`, it is the array of the `sku`s of one order.
    """
    element = elements_in(value)[-1]
    variable = Sql(f"{element.text}_within")
    each = value.rewritten(lambda node: variable if node == element else None)
    return sql("transform({}, {} -> {})", element.args[0], variable, each)


def _in_lambdas(template: str, arrays: list[Sql], elements: list[Element], body: Sql) -> Sql:
    """Wrap `body` in nested calls such as `exists(array, element -> body)`, one for each of `arrays`.

    `template` is the SQL of one call. Each of `elements` becomes the variable of its array's lambda.
    """
    for array, element in zip(reversed(arrays), reversed(elements), strict=True):
        body = sql(template, array, element, body)
    return body.rewritten(lambda node: Sql(node.text) if isinstance(node, Element) else None)


def _computed_for_the_row(test: Sql) -> Iterator[Sql]:
    return (node for node in dict.fromkeys(test.walk()) if isinstance(node, Computed) and not elements_in(node))
