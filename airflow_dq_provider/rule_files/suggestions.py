"""Writing suggested rules as a YAML rule file, with the evidence for each rule in a comment above it."""

import textwrap
from collections.abc import Sequence

from airflow_dq_provider.checks.suggesting.proposals import LEVELS, Suggestion
from airflow_dq_provider.common import exact_json
from airflow_dq_provider.common.exact_yaml import yaml_text
from airflow_dq_provider.reports.console import printable

_WIDTH = 116
_FIELDS = ("rule_id", "rule_level", "table_name", "column_name", "expectation_type", "kwargs", "severity")
_HEADER = """\
# Suggested by `dqctl suggest`. Each rule passed on the data that was profiled, which may itself be wrong:
# read them, remove what is chance, and raise to `critical` what must stop a pipeline.
rules:"""


def suggested_file(suggestions: Sequence[Suggestion]) -> str:
    blocks = [_HEADER]
    for level, meaning in LEVELS.items():
        if chosen := [each for each in suggestions if each.rule.rule_level == level]:
            blocks += [f"  # Level {level}: {meaning}", *map(_block, chosen)]
    return "\n\n".join(blocks) + "\n"


def _block(suggestion: Suggestion) -> str:
    row = {name: value for name in _FIELDS if (value := getattr(suggestion.rule, name))}
    lines = yaml_text([exact_json.loads(exact_json.dumps(row))]).rstrip("\n").split("\n")
    comment = [f"# {line}" for line in textwrap.wrap(printable(suggestion.evidence), _WIDTH)]
    return "\n".join(f"  {line}" for line in [*comment, *("# " * suggestion.is_offered + line for line in lines)])
