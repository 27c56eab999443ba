"""Checking rule files before their rules are stored, and reporting all mistakes at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.user_files import rule_files_in
from airflow_dq_provider.importers.conversion import ImportOptions
from airflow_dq_provider.importers.entries import with_id_prefix
from airflow_dq_provider.reports.wording import counted
from airflow_dq_provider.rule_files.loading import RuleFile, read_rule_files
from airflow_dq_provider.rules.drop_rules import level_conflicts
from airflow_dq_provider.rules.levels import check_dependencies
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.rules.rulebook import RuleBook


def valid_files(paths: Sequence[Path], options: ImportOptions, *, skip_unsupported: bool = False) -> list[RuleFile]:
    """Read the rule files at `paths`, and return them if all are valid. A folder stands for the rule files in it.

    Otherwise raise one UsageError that lists the mistakes of all the files.
    """
    found = {given: _files_at(given) for given in paths}
    files, mistakes = [], [f"{given} holds no rule file. Name another folder." for given in found if not found[given]]
    for file in read_rule_files((path for listed in found.values() for path in listed), options):
        files.append(_without_unsupported(file) if skip_unsupported and file.foreign else file)
        mistakes += file.mistakes
    try:
        refuse_invalid(joined(files), mistakes)
    except UsageError as error:
        if any(file.foreign and any(map(problems_of, file.book)) for file in files):
            raise UsageError(
                f"{error}\nTo import the other rules, give `dqctl rules import` --skip-unsupported."
            ) from None
        raise
    return files


def _files_at(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # A dbt project's folder also holds installed packages and build output, which must not be imported. So only
    # `dbt_project.yml` is read, which fails with an error that tells the user to import the manifest.
    return [path / "dbt_project.yml"] if (path / "dbt_project.yml").is_file() else rule_files_in(path)


def _without_unsupported(file: RuleFile) -> RuleFile:
    """Remove the invalid rules from a file of another tool, for `--skip-unsupported`, and add a note for each."""
    judged = [(rule, problems_of(rule)) for rule in file.book]
    book = RuleBook((rule for rule, problems in judged if not problems), file.book.levels, file.book.tables)
    left_out = [f"Left out: {located(rule, ['; '.join(problems)])[0]}" for rule, problems in judged if problems]
    return replace(file, book=book, notes=[*file.notes, *left_out], left_out=len(left_out))


def refuse_invalid(rules: Iterable[Rule], other_mistakes: Sequence[str] = ()) -> None:
    mistakes = [*(line for rule in rules for line in located(rule, problems_of(rule))), *other_mistakes]
    if mistakes:
        raise UsageError("\n  ".join([f"{counted(len(mistakes), 'mistake')}:", *mistakes]))


def refuse_inconsistent(book: RuleBook, sources: Iterable[str]) -> None:
    """Raise UsageError for the mistakes that show only when all rules are seen together.

    These are invalid dependencies between levels, references to unknown rule sets, and a table whose rules that drop
    rows and rules that check its output are at different levels.
    """
    check_dependencies(book)
    rules = expanded(book, sources, every_table=False)
    refuse_mistakes(rules, level_conflicts(rules))


def refuse_mistakes(rules: Iterable[Rule], by_rule_id: Mapping[str, str]) -> None:
    mistaken = (rule for rule in rules if rule.rule_id in by_rule_id)
    refuse_invalid((), [line for rule in mistaken for line in located(rule, [by_rule_id[rule.rule_id]])])


def joined(files: Sequence[RuleFile], stored: Iterable[Rule] = (), *, hold_all_rules: bool = False) -> RuleBook:
    """Merge rule files into one `RuleBook`, renaming rules from other tools whose ids would collide.

    Those tools' ids are unique only within a table, suite or product. If a stored or earlier rule has the same id in
    another table, suite or product, the imported rule gets the name of its own in front, as in `orders.not_null`. With
    `hold_all_rules`, the files are taken to be the complete set of rules. A stored rule that is now in another suite
    has then simply moved, and keeps its id and its history.
    """
    first_scopes = {rule.rule_id: _id_scope(rule) for rule in stored}
    if hold_all_rules:
        first_scopes |= _moved(files, first_scopes)
    rules = []
    for file in files:
        for rule in file.book:
            scope = _id_scope(rule)
            first_scope = first_scopes.setdefault(rule.rule_id, scope)
            prefixes = [name for kind, name in scope.items() if first_scope.get(kind) != name]
            rules.append(with_id_prefix(rule, prefixes) if file.foreign and prefixes else rule)
    levels = [level for file in files for level in file.book.levels]
    return RuleBook(rules, levels, [table for file in files for table in file.book.tables])


def _moved(files: Sequence[RuleFile], stored: Mapping[str, dict[str, str]]) -> dict[str, dict[str, str]]:
    """Find the stored rules that have moved to another suite, as when their SodaCL file was renamed or split.

    Such a rule is in the imported files with the same id and table, but no longer in its old suite. The result maps its
    id to its new suite, product and table.
    """
    scopes = [(rule.rule_id, _id_scope(rule)) for file in files for rule in file.book]
    in_place = {rule_id for rule_id, scope in scopes if stored.get(rule_id) == scope}
    return {
        rule_id: scope
        for rule_id, scope in reversed(scopes)
        if rule_id not in in_place
        and (suite := stored.get(rule_id, {}).get("suite"))
        and stored[rule_id] == scope | {"suite": suite}
        # If the store also has a rule with the id `<new suite>.<rule id>`, the imported rule is an update of that
        # stored rule, and nothing has moved.
        and f"{scope.get('suite')}.{rule_id}" not in stored
    }


def _id_scope(rule: Rule) -> dict[str, str]:
    """The suite, product and table of an imported rule, as in `{"suite": "daily", "table": "orders"}`.

    Other tools keep a rule's id unique only within these. The suite and product come from the rule's tags.
    """
    labels = (tag.partition(":") for tag in rule.tags)
    return {kind: name for kind, _, name in labels if kind in ("suite", "product")} | {"table": rule.table_name}


def located(rule: Rule, problems: Iterable[str]) -> list[str]:
    """Turn each problem of a rule into an error line that starts with the rule's place in its file and its id."""
    # A rule with an unreadable table name gets an id that starts with "?.". Such an id would not help the reader, so
    # the message leaves it out.
    place = rule.origin if rule.rule_id.startswith("?.") else f"{rule.origin}: rule {rule.rule_id!r}"
    return [f"{place}: {problem}" for problem in problems]
