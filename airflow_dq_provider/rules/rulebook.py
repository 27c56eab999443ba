"""A list of rules with unique ids, and the levels and table options that go with the rules."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from airflow_dq_provider.common.exact_json import digest
from airflow_dq_provider.common.limits import require_few_enough_rules
from airflow_dq_provider.common.names import shortened
from airflow_dq_provider.rules.rule import MAX_NAME_LENGTH, Level, Rule, Severity, TableOptions, table_key

_SUFFIX_ROOM = 40  # Characters that a derived rule id leaves free for the digests that may be appended.


class OmittedRule(NamedTuple):
    """A rule that a run did not select, although the run checks the rule's table.

    The run uses these few fields to decide whether it may write the table's clean output without having run the rule.
    """

    rule_id: str
    table_name: str
    rule_level: int
    severity: Severity
    may_drop: bool
    shapes_output: bool


class RuleBook(list[Rule]):
    def __init__(
        self,
        rules: Iterable[Rule | Mapping[str, Any]] = (),
        levels: Iterable[Level] = (),
        tables: Iterable[TableOptions] = (),
        left_out: Iterable[OmittedRule] = (),
    ) -> None:
        rules = list(rules)
        require_few_enough_rules(len(rules), "The control table, with its rule sets written out,")
        super().__init__(_with_ids([rule if isinstance(rule, Rule) else Rule.from_row(rule) for rule in rules]))
        self.levels = list(levels)
        self.tables = list(tables)
        # The rules of the same tables that a selection, such as `--tag`, left out of this book. A run needs them to
        # decide whether it has checked enough to write a table's clean output.
        self.left_out = list(left_out)

    def __bool__(self) -> bool:
        """Whether there is anything to check: a rule, or a table with `monitor: true`, which a run turns into rules."""
        return len(self) > 0 or any(row.monitor for row in self.tables)

    def options_of(self, table_name: str) -> TableOptions:
        """The table's row of `dq_tables`, or the default options if no row matches.

        A row with the table's own name comes first. Among globs, the one with most characters other than * and ? wins.
        """
        return next(self._rows_matching(table_name), None) or TableOptions(table_name=table_name)

    def monitoring_of(self, table_name: str) -> TableOptions | None:
        """The row of `dq_tables` that turns on this table's monitors, or None if they are off.

        If several matching rows set `monitor`, the most specific one decides.
        """
        deciding = next((row for row in self._rows_matching(table_name) if row.monitor is not None), None)
        return deciding if deciding and deciding.monitor else None

    def _rows_matching(self, table_name: str) -> Iterator[TableOptions]:
        name = table_key(table_name)
        by_name, globs = self._options
        if name in by_name:
            yield by_name[name]
        yield from (row for row in globs if row.matches(name))

    def only(self, is_kept: Callable[[Rule], bool]) -> "RuleBook":
        """A copy of this `RuleBook` with only the rules for which `is_kept` is true.

        The removed rules are not recorded in `left_out`, so their absence does not stop a table's outputs being
        written.
        """
        return RuleBook((rule for rule in self if is_kept(rule)), self.levels, self.tables, self.left_out)

    @cached_property
    def _options(self) -> tuple[dict[str, TableOptions], list[TableOptions]]:
        rows = sorted(self.tables, key=lambda row: (sum(c not in "*?" for c in row.table_name), row.table_name))
        return {table_key(row.table_name): row for row in rows}, [row for row in reversed(rows) if row.is_glob]


def id_on_table(table_name: str, rule_id: str) -> str:
    """The id, such as `orders:has_id`, that a rule shared by many tables gets on one. A long id is cut to fit."""
    return shortened(f"{table_name}:{rule_id}", MAX_NAME_LENGTH)


def subject_id(rule: Rule) -> str:
    """The default id of a rule, made from its table, columns, check and row condition.

    Other kwargs are left out, so that changing a limit such as `max_value` keeps the id.
    """
    parts = [rule.table_name, "+".join(rule.columns), rule.expectation_type.removeprefix("expect_")]
    name = ".".join(filter(None, parts))
    if len(name) > MAX_NAME_LENGTH - _SUFFIX_ROOM:
        name = f"{name[: MAX_NAME_LENGTH - _SUFFIX_ROOM]}~{digest(name)}"
    condition = rule.kwargs.get("row_condition")
    return f"{name}.if_{digest(condition, 6)}" if condition else name


_TIE_BREAKERS: tuple[Callable[[Rule], object], ...] = (
    lambda rule: rule.kwargs,
    lambda rule: [rule.rule_level, rule.severity, rule.action, rule.stage],
)


def _with_ids(rules: list[Rule]) -> list[Rule]:
    """The rules, each with a unique id.

    A rule with no id gets one from its table, columns and check, such as `orders.id.column_values_to_be_unique`. If two
    such ids clash, each gets a digest of its kwargs or other fields, and rules that are wholly alike are numbered. If
    the user gave two rules the same id, the later rule is marked as invalid.
    """
    ids_in_sets = {rule.rule_id for rule in rules if rule.rule_set and rule.rule_id}
    ids = [
        # A rule of one table overrides the rule with the same id in a rule set (a group of rules for many tables). The
        # overriding rule gets the id that the set's rule would have had on this table, such as `orders:has_id`.
        id_on_table(rule.table_name, rule.rule_id)
        if rule.rule_id in ids_in_sets and not rule.rule_set
        else rule.rule_id or subject_id(rule)
        for rule in rules
    ]
    if len(set(ids)) == len(ids) and ids == [rule.rule_id for rule in rules]:
        # Nothing needs renaming: every rule already has a unique id, as when the rules come from another `RuleBook`.
        return rules
    for tie_breaker in _TIE_BREAKERS:
        uses = Counter(ids)
        ids = [
            f"{rule_id}.{digest(tie_breaker(rule), 6)}" if uses[rule_id] > 1 and not rule.rule_id else rule_id
            for rule, rule_id in zip(rules, ids, strict=True)
        ]
    first_use: dict[str, Rule] = {}
    named = []
    for rule, rule_id in zip(rules, ids, strict=True):
        unreadable, unique_id, copies = rule.unreadable, rule_id, 1
        if rule.rule_id and rule_id in first_use:
            where = first_use[rule_id].origin or "an earlier rule"
            unreadable = {**unreadable, "rule_id": f"rule_id {rule_id!r} is also used by {where}; give each its own"}
        while unique_id in first_use:
            copies += 1
            unique_id = f"{rule_id[: MAX_NAME_LENGTH - 8]}#{copies}"
        first_use[unique_id] = rule
        changes = {"rule_id": unique_id, "unreadable": unreadable}
        named.append(rule if unique_id == rule.rule_id else rule.model_copy(update=changes))
    return named
