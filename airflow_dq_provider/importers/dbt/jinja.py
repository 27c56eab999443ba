"""Evaluating the Jinja in a dbt test's arguments. It is parsed and never run, so only a few calls are understood."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes

from airflow_dq_provider.importers.conversion import Unsupported

Functions = Mapping[str, Callable[..., Any]]

# dbt evaluates an argument such as `to: ref('orders')` as Jinja even without `{{ }}`, if it calls one of these.
_BARE_CALLS = ("ref", "source", "var", "env_var")
# These Jinja filters only convert a value's type. They are skipped, because pydantic later converts each argument of a
# test to the type that it needs.
_CONVERSIONS = ("as_number", "as_bool", "as_text", "as_native", "int", "float", "string")
_PARSER = jinja2.Environment(keep_trailing_newline=True)


def with_jinja_evaluated(value: Any, functions: Functions) -> Any:
    """Evaluate the Jinja in a value from a dbt file, and in any lists and mappings inside that value.

    A string that is a single `{{ ... }}` gives that expression's own value, which may be a number or a list.
    """
    if isinstance(value, dict):
        return {key: with_jinja_evaluated(item, functions) for key, item in value.items()}
    if isinstance(value, list):
        return [with_jinja_evaluated(item, functions) for item in value]
    if not isinstance(value, str):
        return value
    call, bracket, rest = value.partition("(")
    if bracket and call.strip() in _BARE_CALLS and rest.rstrip().endswith(")"):
        value = f"{{{{ {value} }}}}"
    if not any(opening in value for opening in ("{{", "{%", "{#")):
        return value
    parts = [_value_of(node, functions) for node in _outputs(value)]
    filled = [part for part in parts if not (isinstance(part, str) and part.isspace())]
    return filled[0] if len(filled) == 1 else "".join(map(str, parts))


@lru_cache(maxsize=4096)
def _outputs(text: str) -> list[nodes.Expr]:
    try:
        body = _PARSER.parse(text).body
    except (jinja2.TemplateSyntaxError, RecursionError) as error:
        raise Unsupported(f"its Jinja cannot be read ({error}); mend it, or write the value itself") from None
    if not all(isinstance(node, nodes.Output) for node in body):
        raise Unsupported("it has a {% ... %} block, which is not run; write the value itself")
    return [part for node in body if isinstance(node, nodes.Output) for part in node.nodes]


def _value_of(node: nodes.Node, functions: Functions) -> Any:
    match node:
        case nodes.TemplateData(data=value) | nodes.Const(value=value):
            return value
        case nodes.Neg(node=nodes.Const(value=int() | float() as number)):
            return -number
        case nodes.List(items=items):
            return [_value_of(item, functions) for item in items]
        case nodes.Filter(name=name, node=nodes.Node() as inner, args=[]) if name in _CONVERSIONS:
            return _value_of(inner, functions)
        case nodes.Call() if (name := _dotted_name(node.node)) == "config":
            # A dbt test's SQL file may call `{{ config(...) }}`. The call is replaced with nothing, because it outputs
            # no text and dbt's manifest already has the settings that it makes.
            return ""
        case nodes.Call(dyn_args=None, dyn_kwargs=None) if function := functions.get(name := _dotted_name(node.node)):
            named = {each.key: _value_of(each.value, functions) for each in node.kwargs}
            try:
                return function(*(_value_of(each, functions) for each in node.args), **named)
            except TypeError:
                raise Unsupported(f"its {name}() has the wrong arguments; mend them") from None
    what = f"the macro {name}()" if isinstance(node, nodes.Call) and (name := _dotted_name(node.node)) else "Jinja"
    raise Unsupported(f"it uses {what}, which only dbt can work out; write the value itself, or use var()")


def _dotted_name(node: nodes.Node) -> str:
    if isinstance(node, nodes.Getattr) and isinstance(node.node, nodes.Name):
        return f"{node.node.name}.{node.attr}"
    return node.name if isinstance(node, nodes.Name) else ""
