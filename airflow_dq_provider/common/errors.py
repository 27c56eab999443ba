"""The errors that users see. Each message names the cause and the remedy, and holds no secret."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError

    from airflow_dq_provider.results.run import Report


class DQError(Exception):
    exit_status = 3
    # The report of the rules that had been checked when this error ended the run, or None. For example, it holds the
    # other tables' results if one table's database was down.
    report: "Report | None" = None


class UsageError(DQError):
    """A mistake in the settings, a file or a command's arguments. A retry cannot help."""

    exit_status = 2


class StoreError(DQError):
    pass


class SupersededError(StoreError):
    """A retry has taken over the run in the results store, so this attempt must not store or write anything."""


class SparkError(DQError):
    pass


class OutageError(SparkError):
    """A database, metastore or object store does not answer. The tables that do not need it are still checked."""


class RuleError(DQError):
    """One rule cannot be evaluated. That rule gets an `error` result, and the other rules still run."""

    exit_status = 2


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of an error message about the misspelt `name`, such as "; did you mean 'qty'?"

    The hint gives the nearest known name, and up to two more that start with `name`. If none is near, it gives all
    known names, or is empty if there are more than 25.
    """
    by_folded = {option.casefold(): option for option in known}
    folded = name.casefold()
    longer = [key for key in by_folded if key.startswith(folded) and folded not in by_folded]
    if near := [*dict.fromkeys([*get_close_matches(folded, by_folded, n=1), *longer])][:3]:
        return f"; did you mean {' or '.join(repr(by_folded[key]) for key in near)}?"
    return f"; use one of: {', '.join(by_folded.values())}" if 0 < len(by_folded) <= 25 else ""


def suggest_if_alike(name: str, known: Iterable[str]) -> str:
    """A "did you mean" hint for when the `known` names may be data, such as the first line of a headerless CSV file.

    A message must not reveal data. So unlike `suggest`, this quotes a known name only if `name` nearly spells it.
    """
    near = get_close_matches(name.casefold(), by_folded := {each.casefold(): each for each in known}, 1, cutoff=0.82)
    return suggest(name, (by_folded[each] for each in near))


def explain(error: "ValidationError", known_keys: Iterable[str] = (), if_misplaced: str = "") -> list[str]:
    """Turn a Pydantic error into one line for each mistake. Input values are left out, as they may be secrets.

    `if_misplaced` is advice for an unknown top-level key that is no typo, and so may belong inside another key.
    """
    lines, known_keys = [], list(known_keys)
    for mistake in error.errors():
        where = ".".join(str(part) for part in mistake["loc"])
        if mistake["type"] == "extra_forbidden":
            hint = suggest(str(mistake["loc"][-1]), known_keys) or "; remove it"
            if if_misplaced and len(mistake["loc"]) == 1 and not suggest_if_alike(where, known_keys):
                hint += f" ({if_misplaced})"
            lines.append(f"unknown key {where!r}{hint}")
        elif mistake["type"] == "missing":
            lines.append(f"{where!r} is required; add it")
        elif mistake["type"] == "model_type" and where:
            lines.append(f"{where}: {'is empty; fill it in' if mistake['input'] is None else 'should be a mapping'}")
        else:
            text = mistake["msg"].removeprefix("Value error, ").replace("Input should", "should")
            lines.append(f"{where}: {text}" if where else text)
    return lines
