"""Parsing a user's Spark SQL expression, and translating it into SQL that gives the same answer on Sail.

Syntax that this parser does not know is refused, and so never reaches Sail. That includes subqueries, which an
expression in a rule may not have but Sail would run. sqlglot's parser is not used, because it accepts SQL that Spark
refuses, and gives some operators another precedence.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from itertools import accumulate, count
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from airflow_dq_provider.checks.sql.columns import (
    BIGINT,
    DOUBLE,
    FLOAT,
    INT,
    LOCAL_TIMESTAMP,
    STRING,
    TIMESTAMP,
    ColumnType,
    Kind,
    Value,
)
from airflow_dq_provider.checks.sql.dialect import not_on_sail
from airflow_dq_provider.checks.sql.sail import operators
from airflow_dq_provider.checks.sql.sail.functions import AGGREGATES, WINDOW_FUNCTIONS, call
from airflow_dq_provider.checks.sql.sail.operators import (
    BOOLEAN,
    DATE,
    case,
    cast,
    comparison,
    constant,
    normalised,
    truth,
    typed,
)
from airflow_dq_provider.checks.sql.tree import Sql, listed, quoted, sql
from airflow_dq_provider.common.errors import RuleError, suggest_if_alike
from airflow_dq_provider.settings.settings import Settings

if TYPE_CHECKING:
    from pyspark.sql.types import StructType

Item = TypeVar("Item")

_TOKEN = re.compile(
    r"""\s+|--[^\r\n\\]*(?![^\r\n])|/\*(?!\+)(?:(?!/\*).)*?\*/|([rR]'[^']*'|[rR]"[^"]*"|'(?:[^'\\]|\\.|'')*'"""
    r"""|"(?:[^"\\]|\\.|"")*"|`(?:[^`]|``)*`|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w*|\w+|<=>|[<>!=]=|<>|->|--|\|\||.)""",
    re.DOTALL | re.ASCII,
)
_NUMBER = re.compile(r"([\d.]+)(E[+-]?\d+)?(L|S|Y|D|F|BD)?")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "Z": "\x1a", "%": r"\%", "_": r"\_"}
_TYPES = {
    "TINYINT BYTE Y": ColumnType("tinyint", Kind.INTEGER, 3),
    "SMALLINT SHORT S": ColumnType("smallint", Kind.INTEGER, 5),
    "INT INTEGER": INT,
    "BIGINT LONG L": BIGINT,
    "FLOAT REAL F": FLOAT,
    "DOUBLE D": DOUBLE,
    "DECIMAL NUMERIC": ColumnType.decimal(10, 0),
    **{each.name.upper(): each for each in (STRING, BOOLEAN, DATE, TIMESTAMP, LOCAL_TIMESTAMP)},
}
# The first argument of these functions may be a unit such as DAY, which is a keyword there and not a column.
_TAKE_A_UNIT = ("dateadd", "date_add", "datediff", "date_diff", "timestampadd", "timestampdiff")
_UNITS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")
_TYPE_NAMED = {name: of_type for names, of_type in _TYPES.items() for name in names.split()}
_MOST_BRACKETS = 250
_COMPARISONS = {"==": "=", "<>": "!="} | {sign: sign for sign in ("=", "!=", "<", "<=", ">", ">=", "<=>")}


class Named(NamedTuple):
    """A column, an alias or a lambda's variable that SQL can refer to."""

    name: str
    value: Value
    table: str = ""
    # True for `a.id` and `b.id` after `a JOIN b USING (id)`. SQL can then reach those columns only with the table's
    # name: a bare `id`, and `*`, mean the one merged column.
    is_hidden: bool = False


def columns_of(schema: "StructType") -> list[Named]:
    return [
        Named(each.name, Value(quoted(each.name), type=ColumnType.of(each.dataType), label=f"column {each.name!r}"))
        for each in schema
    ]


class ExpressionReader:
    """Parses a Spark SQL expression and builds the SQL that gives the same answer on Sail.

    It works by recursive descent, with a method for each of Spark's levels of precedence.
    """

    other_remedy = ""  # Advice that is added to the error about an unknown column.

    def __init__(self, text: str, settings: Settings, columns: Iterable[Named] = ()) -> None:
        if str(settings.spark_options.get("spark.sql.ansi.enabled")).lower() == "false":
            raise not_on_sail("SQL with ANSI mode off", "take spark.sql.ansi.enabled out of spark_options")
        self.tokens: list[str] = [token for token in _TOKEN.findall(text) if token]
        self.place = 0
        self.folded: Callable[[str], str] = str if settings.case_sensitive else str.lower
        # The columns and variables that a name can refer to, as one list for each nested scope, such as a lambda. A
        # name in a later scope hides the same name in an earlier one.
        self.scopes = [[*columns]]
        self.numbers = count()

    def whole(self, read: Callable[[], Sql]) -> str:
        """Run the parsing method `read`, require that it uses up the user's SQL, and return the SQL for Sail.

        Deeply nested SQL is refused, because it would crash Sail's process.
        """
        with suppress(RecursionError):
            text, _ = read().text, self.expect("")
            if max(accumulate((sign == "(") - (sign == ")") for sign in text)) <= _MOST_BRACKETS:
                return text
        raise not_on_sail("SQL that is nested so deeply", "bracket it in parts")

    def peek(self, ahead: int = 0) -> str:
        return "".join(self.tokens[self.place + ahead : self.place + ahead + 1]).upper()

    def take(self, *phrases: str) -> str | None:
        """If the next tokens spell one of the phrases, consume them and return that phrase. Otherwise return None."""
        for phrase in phrases:
            if all(self.peek(ahead) == word for ahead, word in enumerate(phrase.split(" "))):
                self.place += len(phrase.split(" "))
                return phrase
        return None

    def expect(self, *phrases: str) -> str:
        if (found := self.take(*phrases)) is None:
            raise self.unknown()
        return found

    def unknown(self) -> RuleError:
        rest = " ".join(self.tokens[self.place : self.place + 4])
        return not_on_sail(f"the SQL at {rest!r}" if rest else "SQL that ends so", "correct it if it is mistyped")

    def several(self, read: Callable[[], Item], separator: str = ",") -> list[Item]:
        found = [read()]
        while self.take(separator):
            found.append(read())
        return found

    def closed(self, found: Item) -> Item:
        self.expect(")")
        return found

    @contextmanager
    def seeing(self, names: Iterable[Named]) -> Iterator[None]:
        self.scopes.append([*names])
        yield
        self.scopes.pop()

    def name(self) -> str:
        if not re.fullmatch(r"[A-Z_]\w*|`.+`", self.peek(), re.DOTALL | re.ASCII):
            raise self.unknown()
        self.place += 1
        token = self.tokens[self.place - 1]
        return token[1:-1].replace("``", "`") if token[0] == "`" else token

    def expression(self) -> Value:
        return self._joined("OR", lambda: self._joined("AND", self.negation))

    def _joined(self, word: str, read: Callable[[], Value]) -> Value:
        operands = self.several(read, word)
        return operators.junction(word, operands) if len(operands) > 1 else operands[0]

    def negation(self) -> Value:
        if self.take("NOT", "!"):
            return _not(self.negation())
        value = self.compared()
        if test := self.take("IS NOT", "IS"):
            if self.take("DISTINCT FROM"):
                is_same = comparison(value, "<=>", self.compared())
                return _not(is_same) if test == "IS" else is_same
            what = self.expect("NULL", "TRUE", "FALSE")
            holds = call("isnull", [value]) if what == "NULL" else comparison(truth(value), "<=>", typed(BOOLEAN, what))
            return holds if test == "IS" else _not(holds)
        return _not(self._predicate(value, must=True)) if self.take("NOT") else self._predicate(value, must=False)

    def _predicate(self, value: Value, *, must: bool) -> Value:
        if self.take("BETWEEN"):
            low, _, high = self.compared(), self.expect("AND"), self.compared()
            return operators.junction("AND", [comparison(value, ">=", low), comparison(value, "<=", high)])
        if self.take("IN ("):
            return self.closed(operators.is_in(value, self.several(self.expression)))
        if word := self.take("LIKE", "ILIKE", "RLIKE", "REGEXP"):
            return call(word.lower(), [value, self.compared()])
        if must:
            raise self.unknown()
        return value

    def compared(self) -> Value:
        value = self._sum()
        while sign := self.take(*_COMPARISONS):
            value = comparison(value, _COMPARISONS[sign], self._sum())
        return value

    def _sum(self) -> Value:
        value = self._product()
        while sign := self.take("+", "-", "||"):
            other = self._product()
            value = call("concat", [value, other]) if sign == "||" else operators.arithmetic(value, sign, other)
        return value

    def _product(self) -> Value:
        value = self._signed()
        while sign := self.take("*", "/", "%", "DIV"):
            value = operators.arithmetic(value, sign, self._signed())
        return value

    def _signed(self) -> Value:
        if self.peek() == "-" and not _NUMBER.fullmatch(self.peek(1)) and self.take("-"):
            return call("negative", [self._signed()])
        value = self.primary()
        while step := self.take(".", "[", ": :"):
            if step == "[":
                value, _ = call("[]", [value, self.expression()]), self.expect("]")
            else:
                value = self._field(value, self.name()) if step == "." else cast(value, self._type())
        return value

    def primary(self) -> Value:
        if self.peek() == "SELECT":
            raise not_on_sail("a query in this place", "use a join")
        if self.take("("):
            return self.closed(self.expression())
        if word := self.take("TRUE", "FALSE", "NULL"):
            return constant(None) if word == "NULL" else typed(BOOLEAN, word)
        if self.take("CASE"):
            return self._case()
        if word := self.take("CAST (", "TRY_CAST ("):
            value, _ = self.expression(), self.expect("AS")
            return self.closed(cast(value, self._type(), "CAST" if word == "CAST (" else "try_cast"))
        if self.take("EXTRACT ("):
            part, _ = self.expect("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE"), self.expect("FROM")
            return self.closed(call(part.lower(), [self.compared()]))
        if (found := self._literal()) is not None:
            return found
        name = self.name()
        return self._call(name.lower()) if self.take("(") else self.column(name)

    def _literal(self) -> Value | None:
        if _is_text(self.peek()):
            return constant(self._text())
        if _is_text(self.peek(1)) and (word := self.take("DATE", "TIMESTAMP", "TIMESTAMP_NTZ")):
            return cast(constant(self._text()), _TYPE_NAMED[word])
        if self.peek() == "INTERVAL" and re.match(r"['\d]", self.peek(1)):
            words = [*self.peek(1).strip("'").split(), self.peek(2)]
            if len(words) > 3 or not re.fullmatch(r"-?\d{1,9}", words[0]):
                raise self.unknown()
            self.place += 5 - len(words)
            return operators.interval(int(words[0]), words[1])
        is_negative = self.peek() == "-"
        if not (number := _NUMBER.fullmatch(self.peek(is_negative))) or number[1] == ".":
            return None
        self.place += 1 + is_negative
        digits, suffix = "-" * is_negative + number[1] + (number[2] or ""), number[3] or "D" * bool(number[2])
        if suffix in ("D", "F"):
            return typed(_TYPE_NAMED[suffix], f"CAST('{digits}' AS {_TYPE_NAMED[suffix].name})")
        if number[2] or ("." in digits and suffix not in ("", "BD")):
            raise not_on_sail(f"the number {number[0]}")
        return constant(Decimal(digits) if "." in digits or suffix == "BD" else int(digits), _TYPE_NAMED.get(suffix))

    def _text(self) -> str:
        token = self.tokens[self.place]
        if token[0] in "rR":
            text = token[2:-1]
        elif re.search(r"\\[0-3uU]", re.sub(r"\\\\", "", token)):
            raise self.unknown()
        else:
            escape = rf"\\(.)|{token[0]}({token[0]})"
            text = re.sub(escape, lambda each: _ESCAPES.get(each[1], each[1] or each[2]), token[1:-1], flags=re.DOTALL)
        self.place += 1
        return text

    def _type(self) -> ColumnType:
        named = _TYPE_NAMED[self.expect(*(name for name in _TYPE_NAMED if len(name) > 1))]
        if named.kind is not Kind.DECIMAL or not self.take("("):
            return named
        sizes = self.closed(self.several(lambda: int(self.expect(*map(str, range(39))))))
        return ColumnType.decimal(sizes[0], sum(sizes[1:]))

    def _case(self) -> Value:
        subject = None if self.peek() == "WHEN" else self.expression()
        tests, results = [], []
        while self.take("WHEN"):
            test, _, result = self.expression(), self.expect("THEN"), self.expression()
            tests.append(test if subject is None else comparison(subject, "=", test))
            results.append(result)
        results.append(self.expression() if self.take("ELSE") else constant(None))
        self.expect("END")
        return case(tests, results)

    def column(self, name: str) -> Value:
        for scope in reversed(self.scopes):
            found = [each for each in scope if self.folded(each.name) == self.folded(name) and not each.is_hidden]
            if self.peek() == "." and (of_table := [each for each in scope if each.table == self.folded(name)]):
                self.place += 1
                name = self.name()
                found = [each for each in of_table if self.folded(each.name) == self.folded(name)]
                if not found:
                    break
            if len({each.value for each in found}) > 1:
                raise not_on_sail(f"the name {name!r}, which has several meanings", "make it clear")
            if found:
                return found[0].value
        near = suggest_if_alike(name, [each.name for scope in self.scopes for each in scope])
        raise RuleError(f"there is no column {name!r}{near or '; correct the name'}{self.other_remedy}")

    def _field(self, struct: Value, name: str) -> Value:
        if struct.kind is not Kind.STRUCT:
            return call("[]", [struct, constant(name)])
        found = [(each, of_type) for each, of_type in struct.type.fields if self.folded(each) == self.folded(name)]
        if len(found) != 1:
            raise RuleError(f"{struct.label} has no single field {name!r}; correct the name")
        return typed(found[0][1], "IF({0} IS NOT NULL, {0}.{1}, NULL)", struct, Sql(quoted(found[0][0])))

    def _call(self, name: str) -> Value:
        if name in ("exists", "forall", "filter"):
            return self.closed(self._with_lambda(name))
        if name in AGGREGATES or name in WINDOW_FUNCTIONS:
            return self._aggregate(name)
        columns = (each.name.upper() for scope in self.scopes for each in scope)
        if name in _TAKE_A_UNIT and self.peek() in _UNITS and self.peek() not in columns:
            raise not_on_sail(f"{name} with a unit")
        values = self.closed([] if self.peek() == ")" else self.several(self.expression))
        if len(values) == 1 and name in ("int", "bigint", "double", "string", "boolean", "date", "timestamp"):
            return cast(values[0], _TYPE_NAMED[name.upper()])
        return call(name, values)

    def _with_lambda(self, name: str) -> Value:
        array, _, variable, _ = self.expression(), self.expect(","), self.name(), self.expect("->")
        if array.kind is not Kind.ARRAY or not array.type.element:
            raise not_on_sail(f"{name} of {array.type.name}")
        each = Value(f"dq_{next(self.numbers)}", type=array.type.element, label=variable)
        with self.seeing([Named(variable, each)]):
            test = truth(self.expression())
        return typed(array.type if name == "filter" else BOOLEAN, f"{name}({{}}, {{}} -> {{}})", array, each, test)

    def _aggregate(self, name: str) -> Value:
        distinct = "DISTINCT " if self.take("DISTINCT") else ""
        if name == "count" and self.take("*"):
            values: list[Value] = [constant(1)]
        else:
            values = [] if self.peek() == ")" else self.several(self.expression)
        self.expect(")")
        if distinct and name == "count" and len(values) > 1:
            keys = sql("struct({})", listed(map(normalised, values)))
            all_present = operators.junction("AND", [call("isnotnull", [each]) for each in values])
            values = [typed(ColumnType("struct", Kind.STRUCT), "IF({}, {}, NULL)", all_present, keys)]
        elif distinct:
            values = [*map(normalised, values)]
        if name in AGGREGATES and self.take("FILTER ( WHERE"):
            test = truth(self.closed(self.expression()))
            values = [typed(each.type, "CASE WHEN {} THEN {} END", test, each) for each in values]
        window = self.window() if name in WINDOW_FUNCTIONS or self.peek() == "OVER" else Sql("")

        def over(result: ColumnType, function: str, *operands: Value) -> Value:
            return typed(result, f"{function}({distinct}{{}}){{}}", listed(operands), window)

        return call(name, values, over)

    def window(self) -> Sql:
        raise RuleError("may not hold a window function")


def _is_text(token: str) -> bool:
    return bool(re.match(r"""R?['"].""", token, re.DOTALL))


def _not(test: Value) -> Value:
    return typed(BOOLEAN, "(NOT {})", truth(test))
