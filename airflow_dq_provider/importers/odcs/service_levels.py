"""Converting the service levels of an ODCS contract that a table's data can show: latency, freshness and retention."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import partial

from airflow_dq_provider.importers.conversion import Unsupported
from airflow_dq_provider.importers.odcs.clauses import Clause, NothingToRun, Row, Spec, check
from airflow_dq_provider.importers.odcs.contract import Element, Part
from airflow_dq_provider.importers.odcs.references import find

_CHECKABLE_LEVELS = {
    "latency": "latency",
    "ly": "latency",
    "freshness": "freshness",
    "retention": "retention",
    "re": "retention",
}
_DAY = 86_400
_UNITS = {
    1: "s sec secs second seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
    _DAY: "d day days",
    7 * _DAY: "w wk week weeks",
    30 * _DAY: "mo month months",
    365 * _DAY: "y yr yrs year years",
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}
_AMOUNT = r"(\d{1,12}(?:\.\d+)?)\s*([a-z]+)\s*"


def service_level_clauses(whole: Element, tables: Sequence[Element]) -> Iterator[Clause]:
    """Yield a clause, to be converted into a rule, for each column that an entry of `slaProperties` names.

    An entry that names no known column, or that cannot be checked on a table's data, gets a clause on `whole`, the
    element that stands for the entire contract.
    """
    for part in whole.part.parts("slaProperties"):
        name = part.text("property") or "?"
        level = _CHECKABLE_LEVELS.get(name.lower())
        listed = part.text("element") or whole.part.text("slaDefaultElement") or ""
        references = [each.strip() for each in listed.split(",") if each.strip()] if level else []
        descriptive_fields = {"description": part.text("description")}
        for reference in references or [""]:
            element = _element(reference, tables, whole, part) if reference else None
            spec = {"property": level or name, "element": reference, **part.given("value", "unit")}
            convert = partial(_converted, is_found=element is not None)
            yield Clause(element or whole, part, level or name, spec, convert, descriptive_fields, part.text("id"))


def _element(reference: str, tables: Sequence[Element], whole: Element, part: Part) -> Element | None:
    """Find the column that an entry of `slaProperties` names, such as `orders.created_at`.

    The table's name may be left out if the contract has only one table.
    """
    only = tables[0] if len(tables) == 1 else None
    if found := find(tables, reference) or (only and find(only.children, reference)):
        return found if found.steps else None
    table_name, _, column = reference.rpartition(".")
    if table := find(tables, table_name) if table_name else only:
        return table.child(part, column)
    return Element(part, table_name, whole.part, whole.tags, (column,)) if table_name and not tables else None


def _converted(_: Element, spec: Spec, *, is_found: bool) -> Row:
    if spec["property"] not in _CHECKABLE_LEVELS:
        raise NothingToRun("this service level is not about the rows of a table, and has nothing to run")
    if not spec["element"]:
        raise NothingToRun("it has no `element`, so there is no column to check")
    if not is_found:
        raise Unsupported(f"its element {spec['element']!r} is no property of the contract; write object.property")
    if spec["property"] == "retention":
        seconds = _seconds(spec, m="months")
        age = f"seconds={seconds}" if seconds % _DAY else f"days={seconds // _DAY}"
        oldest = {"$PARAMETER": f"reference_date - timedelta({age})"}
        return check("column_min_to_be_between", min_value=oldest, strict_min=True) | {"scope": "table"}
    amount, unit = in_largest_unit(_seconds(spec, m="minutes"))
    row = check("column_to_be_fresh", max_age=f"{amount}{unit}")
    return row | {"kwargs": row["kwargs"] | {"ignore_future": False}}


def in_largest_unit(seconds: int) -> tuple[int, str]:
    """A duration as a whole number of the largest unit that allows it, such as `(36, "h")`."""
    return next((seconds // _SECONDS[unit], unit) for unit in ("d", "h", "min", "s") if not seconds % _SECONDS[unit])


def _seconds(spec: Spec, m: str) -> int:
    """The duration in an entry of `slaProperties`, in seconds. It is a number with a unit, or ISO 8601 like `PT6H`.

    The unit `m` is ambiguous, so the argument `m` says whether it means "minutes" or "months".
    """
    text = str(spec.get("value", "")).strip().lower()
    if iso := re.fullmatch(r"p([^t]*)(?:t(.+))?", text):
        text = iso[1].replace("m", "mo") + (iso[2] or "").replace("m", "min")
    elif text[-1:].isdigit():
        text += str(spec.get("unit", "d")).lower()
    amounts = [(Decimal(amount), m if unit == "m" else unit) for amount, unit in re.findall(_AMOUNT, text)]
    if not re.fullmatch(f"(?:{_AMOUNT})+", text) or any(unit not in _SECONDS for _, unit in amounts):
        raise Unsupported("its value should be a number with a unit such as h, d or y, or a duration such as PT6H")
    return round(sum(amount * _SECONDS[unit] for amount, unit in amounts))
