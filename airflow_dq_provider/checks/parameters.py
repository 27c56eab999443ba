"""Replacing each `{"$PARAMETER": ...}` in a rule's kwargs with its value for this run.

A parameter is a variable's name, an arithmetic expression, or text that holds `${name}`. The arithmetic is parsed, and
never run as Python.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from airflow_dq_provider.checks.sql.literals import read_moment
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.errors import RuleError

KEY = "$PARAMETER"

_MAX_LENGTH = 500
_PLACEHOLDER = re.compile(r"\$\{(\w+)\}")
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}


def with_parameters(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a rule's kwargs whose value mentions `$PARAMETER`, at any depth."""
    return {name: value for name, value in kwargs.items() if KEY in repr(value)}


class UnsetVariableError(RuleError):
    pass


@dataclass(frozen=True)
class Parameters:
    variables: Mapping[str, Any]
    now: datetime

    def filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            if KEY in value:
                return exact_json.plain(self._value_of(str(value[KEY]).strip()))
            return {key: self.filled(item) for key, item in value.items()}
        if isinstance(value, list) and not {dict, list}.isdisjoint(map(type, value)):
            return [self.filled(item) for item in value]
        return value

    def _value_of(self, text: str) -> Any:
        if text in self.variables:
            return self._variable(text)
        if _PLACEHOLDER.search(text):
            return _PLACEHOLDER.sub(lambda found: self._as_text(found[1]), text)
        try:
            if len(text) > _MAX_LENGTH:
                raise ValueError(f"longer than {_MAX_LENGTH} characters")
            return self._evaluate(ast.parse(text, mode="eval").body)
        except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError) as error:
            raise RuleError(
                f"{KEY} {text!r} cannot be worked out ({error}); "
                "use variables, numbers, + - * /, now(), datetime() and timedelta()"
            ) from None

    def _given(self, name: str) -> Any:
        if name not in self.variables:
            raise UnsetVariableError(f"{KEY} needs the variable {name!r}; pass it, as with --var {name}=VALUE")
        return self.variables[name]

    def _as_text(self, name: str) -> str:
        """The text that replaces `${name}` in a parameter such as `region = '${name}'`.

        A value with quotes or backslashes is refused, because it could break out of a SQL string and inject code.
        """
        if re.search(r"""['"`\\]""", text := str(self._given(name))):
            raise RuleError(f"{KEY} cannot put the variable {name!r} into text; remove its quotes and backslashes")
        return text

    def _variable(self, name: str) -> Any:
        value = self._given(name)
        try:
            return exact_json.loads(value) if isinstance(value, str) else value
        except ValueError:
            return value

    def _evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return value
            case ast.Name(id=name):
                return self._variable(name)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._operand(operand))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                pair = [self._operand(left), self._operand(right)]
                if all(isinstance(each, int | float | Decimal) for each in pair):
                    # Numbers are made decimals, so that 100 * 1.1 is exactly 110 and not 110.00000000000001.
                    pair = [Decimal(str(each)) for each in pair]
                return _simplest(_OPERATORS[type(sign)](*pair))
            case ast.Call(func=ast.Name(id="now"), args=[], keywords=[]):
                return self.now
            case ast.Call(func=ast.Name(id="datetime" | "timedelta" as name), args=args, keywords=keywords):
                build: Callable[..., Any] = datetime if name == "datetime" else timedelta
                named = {str(keyword.arg): self._evaluate(keyword.value) for keyword in keywords}
                return build(*map(self._evaluate, args), **named)
        raise ValueError(f"{ast.unparse(node)} is not allowed")

    def _operand(self, node: ast.expr) -> Any:
        value = self._evaluate(node)
        if isinstance(value, int | float | Decimal | timedelta | datetime):
            return value
        moment: date | None = read_moment(value)
        if moment is None:
            raise ValueError(f"{ast.unparse(node)} is neither a number nor an ISO date")
        return datetime.fromisoformat(moment.isoformat())


def _simplest(value: Any) -> Any:
    if not isinstance(value, Decimal):
        return value
    return int(value) if value == value.to_integral_value() and value.adjusted() < 40 else exact_json.number(str(value))
