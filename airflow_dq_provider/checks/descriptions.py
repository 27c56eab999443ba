"""Descriptions of the registered checks, for `dqctl checks` and the docs.

Running this module with `python -m` prints the catalogue of docs/checks.md.
"""

from dataclasses import dataclass
from itertools import groupby

from airflow_dq_provider.checks.base import CheckConfig, RowCheck
from airflow_dq_provider.checks.registry import registered_checks
from airflow_dq_provider.common import exact_json

_SHARED_LAST = ("each_element", "mostly", "max_unexpected", "must_be", "count_distinct", "row_condition")


@dataclass(frozen=True)
class Description:
    name: str
    family: str
    meaning: str
    kwargs: list[str]  # The names of the kwargs. An optional kwarg is written as `name=default`.
    judges_rows: bool


def descriptions() -> list[Description]:
    found = [
        Description(
            name,
            family=config.__module__.rpartition(".")[2].replace("_", " "),
            meaning=" ".join((config.__doc__ or "").split()),
            kwargs=_kwargs(config),
            judges_rows=issubclass(config, RowCheck),
        )
        for name, config in registered_checks().items()
    ]
    return sorted(found, key=lambda check: check.family)


def _kwargs(config: type[CheckConfig]) -> list[str]:
    fields = {name: field for name, field in config.model_fields.items() if name != "condition_parser"}
    names = sorted(fields, key=lambda name: (name in _SHARED_LAST, not fields[name].is_required()))
    return [
        name if fields[name].is_required() else f"{name}={exact_json.dumps(fields[name].default)}" for name in names
    ]


def markdown(checks: list[Description]) -> str:
    lines = []
    for family, members in groupby(checks, lambda check: check.family):
        lines += ["", f"### {family.capitalize()}", "", "| Check | Passes if | kwargs |", "|---|---|---|"]
        lines += [f"| `{check.name}` | {check.meaning} | `{'`, `'.join(check.kwargs)}` |" for check in members]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    print(markdown(descriptions()), end="")
