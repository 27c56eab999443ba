"""Writing suggested rules as a YAML rule file, with the evidence for each rule in a comment above it."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from airflow_dq_provider.checks.suggesting.proposals import LEVELS, SuggestedTable, Suggestion
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.exact_yaml import yaml_text
from airflow_dq_provider.reports.console import printable
from airflow_dq_provider.rules.rule import TableOptions

_WIDTH = 116
_FIELDS = ("rule_id", "rule_level", "table_name", "column_name", "expectation_type", "kwargs", "severity")
_HEADER = """\
# Suggested by `dqctl suggest`. Each rule passed on the data that was profiled, which may itself be wrong:
# read them, remove what is chance, and raise to `critical` what must stop a pipeline."""


def suggested_file(tables: Sequence[SuggestedTable]) -> str:
    blocks = [_HEADER, *("\n".join(_comment(failure_of(each))) for each in tables if each.error)]
    # Several of these tables may share one row of `dq_tables`, if its name is a glob such as `sales.*`. `dict.fromkeys`
    # removes the repeats, so that the row is written only once.
    if partitioned := dict.fromkeys(each.options for each in tables if each.options):
        blocks += ["tables:", *(_table_block(options, tables) for options in partitioned)]
    blocks.append("rules:")
    for level, meaning in LEVELS.items():
        if chosen := [each for table in tables for each in table.suggestions if each.rule.rule_level == level]:
            blocks += [f"  # Level {level}: {meaning}", *map(_rule_block, chosen)]
    return "\n\n".join(blocks) + "\n"


def failure_of(table: SuggestedTable) -> str:
    cause = str(table.error).removeprefix(f"table {table.name!r}: ").rstrip(".")
    return f"No rules can be suggested for {table.name!r}: {cause}."


def _table_block(options: TableOptions, tables: Sequence[SuggestedTable]) -> str:
    """Write one entry of the file's `tables:` section as YAML.

    The entry has all the table's options, and not only the suggested ones, because importing the file replaces the
    whole stored row of `dq_tables` that has this name.
    """
    notes = " ".join(f"{each.name}: {each.note}" for each in tables if each.options == options)
    if options.rule_sets:
        notes += " This row's rule sets are in the store, so import this file. To run it by --rules, remove them."
    return _block(options.model_dump(mode="json", exclude_defaults=True), notes)


def _rule_block(suggestion: Suggestion) -> str:
    row = {name: value for name in _FIELDS if (value := getattr(suggestion.rule, name))}
    return _block(row, suggestion.evidence, is_comment=suggestion.is_offered)


def _block(row: Mapping[str, Any], evidence: str, *, is_comment: bool = False) -> str:
    lines = yaml_text([exact_json.loads(exact_json.dumps(row))]).rstrip("\n").split("\n")
    return "\n".join(f"  {line}" for line in [*_comment(evidence), *("# " * is_comment + line for line in lines)])


def _comment(text: str) -> list[str]:
    return [f"# {line}" for line in textwrap.wrap(printable(text), _WIDTH)]
