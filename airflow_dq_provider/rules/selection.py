"""Which rules a run checks. The operators, the command line and the Python API all select through `Selection`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import ValidationError

from airflow_dq_provider.common.errors import DQError, UsageError, explain, suggest
from airflow_dq_provider.rules.drop_rules import left_out, level_conflicts
from airflow_dq_provider.rules.levels import check_dependencies
from airflow_dq_provider.rules.monitors import is_monitor, table_of_monitor
from airflow_dq_provider.rules.null_partition import id_in_null_partition
from airflow_dq_provider.rules.rule import ControlRow, LevelNumber, Listed, Rule, Severity, split_at_commas, table_key
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.rules.rulebook import RuleBook


class NothingSelectedError(DQError):
    """No rule was selected. The run fails whatever `fail_on` says, so that checking nothing never looks like a pass."""

    exit_status = 1


class Selection(ControlRow):
    """Filters on rules. A rule is selected if it matches at least one value of each list that is not empty."""

    levels: Annotated[tuple[LevelNumber, ...], Listed] = ()
    tables: Annotated[tuple[str, ...], Listed] = ()
    rule_ids: Annotated[tuple[str, ...], Listed] = ()
    tags: Annotated[tuple[str, ...], Listed] = ()
    owners: Annotated[tuple[str, ...], Listed] = ()

    def choose(self, written: RuleBook, sources: Iterable[str], variables: Mapping[str, object]) -> RuleBook:
        """The rules that a run checks: those of `written` that match the filters.

        Rule sets are first copied onto their tables, which may include `sources`, the table names in the settings.
        Raises if the levels' dependencies have a mistake, such as a cycle.
        """
        of_monitors = filter(None, map(table_of_monitor, self.rule_ids))
        book = expanded(written, [*sources, *self.tables, *of_monitors], variables, every_table=not self.tables)
        chosen = self.apply(book)
        check_dependencies(written)
        return chosen

    def apply(self, book: RuleBook) -> RuleBook:
        """The enabled rules of `book` that match the filters.

        Rule sets must already have been copied onto their tables. Raises NothingSelectedError if no rule is left, or if
        any value of a filter matches no enabled rule.
        """
        enabled = [rule for rule in book if rule.enabled]
        if not enabled:
            cause = "every rule is disabled" if book else "there are no rules"
            raise NothingSelectedError(f"No rule selected: {cause}. Add or enable one, as with `dqctl rules import`.")
        chosen, unknown = enabled, []
        for column, typed, values_of in self._filters():
            known = {value for rule in enabled for value in values_of(rule)}
            # A typed value such as "a, b" is split into a list, unless some rule has exactly that id, tag or owner.
            values = [part for value in typed for part in (value not in known and split_at_commas(value)) or [value]]
            unknown += [
                f"no enabled rule has {column} {value}{suggest(value, sorted(known))}"
                for value in values
                if value not in known
            ]
            # A rule passes a filter if the filtered field, such as the rule's level, could not be parsed. The rule
            # might be meant for this run, so the run must report the rule's mistake rather than skip the rule.
            wanted = set(values)
            chosen = [rule for rule in chosen if column in rule.unreadable or not wanted.isdisjoint(values_of(rule))]
        if unknown:
            raise NothingSelectedError(f"No rule selected: {'; '.join(unknown)}")
        if not chosen:
            raise NothingSelectedError(f"No rule selected: none matches all of {self}. Widen the selection.")
        conflicts = level_conflicts(enabled)
        chosen = [
            rule.with_mistakes({"stage": conflicts[rule.rule_id]}) if rule.rule_id in conflicts else rule
            for rule in chosen
        ]
        # Record the rules that the selection left out, because a run may have to withhold a table's clean output if it
        # skipped some of the table's rules. Monitors (automatic checks against a table's history) count only if they
        # are critical. Otherwise turning them on would stop every run that selects by tag or owner from writing
        # outputs.
        deciding = (rule for rule in enabled if not is_monitor(rule) or rule.severity is Severity.CRITICAL)
        return RuleBook(chosen, book.levels, book.tables, left_out(deciding, chosen))

    def _filters(self) -> list[tuple[str, list[str], Callable[[Rule], Iterable[str]]]]:
        # A rule `r1` that checks the rows whose partition column is null has the id `r1:null_partition`. Selecting the
        # id `r1` must select that rule too.
        usual_ids = {id_in_null_partition(rule_id): rule_id for rule_id in self.rule_ids}
        filters: list[tuple[str, list[str], Callable[[Rule], Iterable[str]]]] = [
            ("rule_level", [str(level) for level in self.levels], lambda rule: [str(rule.rule_level)]),
            ("table_name", [table_key(name) for name in self.tables], lambda rule: [table_key(rule.table_name)]),
            ("rule_id", list(self.rule_ids), lambda rule: {rule.rule_id, usual_ids.get(rule.rule_id, rule.rule_id)}),
            ("tags", [tag.lower() for tag in self.tags], lambda rule: map(str.lower, rule.tags)),
            ("owner", [name.lower() for name in self.owners], lambda rule: [rule.owner.lower()] if rule.owner else []),
        ]
        return [(column, values, values_of) for column, values, values_of in filters if values]

    def __str__(self) -> str:
        return "; ".join(f"{column} {', '.join(values)}" for column, values, _ in self._filters()) or "every rule"


def new_selection(**lists: Any) -> Selection:
    try:
        return Selection.model_validate(lists)
    except ValidationError as error:
        raise UsageError("; ".join(explain(error))) from None
