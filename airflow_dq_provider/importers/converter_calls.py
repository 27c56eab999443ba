"""Calling a converter: a function whose parameters are those of another tool's check, such as a dbt test.

The function's signature is the only description of that check's parameters, and validates them too.
"""

from collections.abc import Callable, Mapping
from functools import cache
from inspect import signature
from typing import Any, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from airflow_dq_provider.common.errors import explain, suggest
from airflow_dq_provider.importers.conversion import Unsupported

R = TypeVar("R")


def call_converter(converter: Callable[..., R], arguments: Mapping[str, Any], reader: object = None) -> R:
    """Read a check's arguments by the converter's type annotations, and call it. A null argument takes its default.

    `reader` is pydantic's context, and is also passed to a converter that has a parameter of that name. Raises
    Unsupported if an argument is invalid, or if the converter raises ValueError.
    """
    parameters = parameters_of(converter)
    known = [name for name in parameters if name != "reader"]
    if unknown := [name for name in arguments if name not in known]:
        raise Unsupported(f"unknown argument {unknown[0]!r}{suggest(unknown[0], known) or '; remove it'}")
    given = {name: value for name, value in arguments.items() if value is not None}
    given |= {"reader": reader} if "reader" in parameters else {}
    try:
        return _validator_of(converter).validate_python(given, context=reader)  # type: ignore[no-any-return]
    except ValidationError as error:
        raise Unsupported("; ".join(explain(error)).replace("Missing required argument", "is required")) from None
    except ValueError as error:
        raise Unsupported(str(error)) from None


@cache
def parameters_of(converter: Callable[..., Any]) -> tuple[str, ...]:
    """The converter's parameters that a check may set, which are all but the keyword-only ones."""
    return tuple(name for name, each in signature(converter).parameters.items() if each.kind is not each.KEYWORD_ONLY)


@cache
def _validator_of(converter: Callable[..., Any]) -> TypeAdapter[Any]:
    function: Any = converter
    return TypeAdapter(function, config=ConfigDict(coerce_numbers_to_str=True))
