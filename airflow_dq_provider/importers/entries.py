"""The raw entries of a rule file before validation: the rows under a header, or the items of a list."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.exact_yaml import YamlMapping
from airflow_dq_provider.common.limits import require_few_enough_rules
from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.common.spreadsheets import Grid, Unreadable, column_name
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Rule

# A check of another tool after conversion: the `expectation_type` and the `kwargs` for a rule.
Check = tuple[str, dict[str, Any]]

_REMARKS = {"comment", "comments", "note", "notes", "remark", "remarks"}


@dataclass(frozen=True)
class FileEntry:
    """One row or list item of a rule file, before it is validated as a rule.

    `origin` says where it is, such as `rules.csv, row 3`. `faults` has the error messages found so far, by field name.
    """

    origin: str
    fields: Mapping[str, Any]
    faults: dict[str, str] = field(default_factory=dict)

    def as_typed(self, *, but: Collection[str] = ()) -> dict[str, Any]:
        """The fields, with each YAML number or boolean kept as the text that was typed, so that 007 stays "007".

        Fields under the keys in `but` keep their parsed values.
        """
        fields = self.fields
        if not isinstance(fields, YamlMapping):
            return dict(fields)
        return {key: fields[key] if key in but else fields.as_typed(key) for key in fields}

    def rule(self, row: Mapping[str, Any], **faults: str) -> Rule:
        rule = Rule.from_row(row, self.origin)
        faults |= self.faults
        return rule.with_mistakes(faults) if faults else rule


def listed_entries(items: Any, origin: str, noun: str) -> list[FileEntry]:
    if not isinstance(items, list | None):
        raise UsageError(f"{origin}: the {noun}s should be a list. In YAML, start each {noun} with `- `.")
    require_few_enough_rules(len(items or ()), origin)
    entries = []
    for number, item in enumerate(items or (), start=1):
        place = f"{origin}, line {item.line}" if isinstance(item, YamlMapping) else f"{origin}, {noun} {number}"
        if isinstance(item, Mapping):
            entries.append(FileEntry(place, item))
        elif item is not None:
            entries.append(
                FileEntry(place, {}, {noun: f"each {noun} should be a mapping of its fields to their values"})
            )
    return entries


def entries_under(grid: Grid, header_index: int) -> Iterator[FileEntry]:
    header = [column_name(cell) for cell in grid.rows[header_index]]
    if repeated := [name for name, uses in Counter(header).items() if name and uses > 1]:
        raise UsageError(f"{grid.origin}, row {header_index + 1}: two columns are named {repeated[0]!r}. Remove one.")
    require_few_enough_rules(sum(map(any, grid.rows[header_index + 1 :])), grid.origin)
    # Two kinds of column are ignored: those for comments, such as `notes`, and the generated `id` in a dump of the
    # table `dq_rules`. Any other unknown column is an error, since its author may have meant it to change the rule.
    ignored_names = _REMARKS | ({"id"} if "rule_id" in header else set())
    ignored_indexes = {index for index, name in enumerate(header) if name in ignored_names}
    for number, row in enumerate(grid.rows[header_index + 1 :], start=header_index + 2):
        cells = {index: cell for index, cell in enumerate(row) if cell.strip() and index not in ignored_indexes}
        if not cells or row == grid.rows[header_index]:
            continue
        fields, faults = {}, {}
        for index, cell in cells.items():
            if index >= len(header) or not header[index]:
                faults["row"] = (
                    f"cell {index + 1} is under no heading; name its column, or quote the cell that holds a separator"
                )
            elif isinstance(cell, Unreadable):
                faults[header[index]] = f"{header[index]}: {cell}"
            else:
                fields[header[index]] = cell
        yield FileEntry(f"{grid.origin}, row {number}", fields, faults)


def with_id_prefix(rule: Rule, parts: list[str]) -> Rule:
    """A copy of the rule with `parts` in front of its id, joined by dots, as in `shop.orders.id_not_null`."""
    return rule.model_copy(update={"rule_id": shortened(".".join([*parts, rule.rule_id]), MAX_NAME_LENGTH)})
