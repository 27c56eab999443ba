"""The commands `dqctl rules import`, `dqctl rules export` and `dqctl rules validate`."""

import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    SparkOption,
    StoreOption,
    VariablesOption,
    pairs,
    read_settings,
    required_store,
)
from airflow_dq_provider.common.errors import UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.rule_files.loading import RuleFile
    from airflow_dq_provider.rules.rule import Rule
    from airflow_dq_provider.rules.rulebook import RuleBook
    from airflow_dq_provider.settings.settings import Settings
    from airflow_dq_provider.store import RuleChanges, Store

_QUERY_KWARGS = {"unexpected_rows_query", "base_query", "query"}
# dbt, Soda and the other tools pass an empty table unless a check counts its rows. A run here does not, because an
# empty table is usually a failed load. The user is told so when their rules first bring in a table.
_EMPTY_TABLES_FAIL = (
    "A run also fails a table that has no rows, unless one of its rules sets the least number of rows. "
    "To allow that, import a file with: tables: [{table_name: NAME, allow_empty: true}]"
)

rules_app = typer.Typer(help="Import, export and validate rules.", no_args_is_help=True)


class FileFormat(StrEnum):
    YAML = "yaml"
    JSON = "json"
    CSV = "csv"
    XLSX = "xlsx"
    ODCS = "odcs"


TableOption = Annotated[str | None, typer.Option("--table", metavar="NAME", help="The table of rules that name none.")]
SkipOption = Annotated[
    bool,
    typer.Option("--skip-unsupported", help="Leave out, and list, the rules that cannot be converted."),
]
DialectOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Translate the SQL of dbt, SodaCL and ODCS files, as from snowflake.")
]


@rules_app.command("import")
def import_rules(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="YAML, JSON, CSV or xlsx files, or folders.")],
    table: TableOption = None,
    skip_unsupported: SkipOption = False,
    dialect: DialectOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and store nothing.")] = False,
    sync: Annotated[bool, typer.Option("--sync", help="Also retire the imported rules that are gone.")] = False,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="With --sync: retire only this owner's.")] = None,
    force: Annotated[bool, typer.Option("--force", help="With --sync: overwrite edits, or retire most rules.")] = False,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="For the history. Default: your login.")] = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store_url: StoreOption = None,
) -> None:
    """Add or update rules by id, all or nothing.

    Also reads the files of dbt, SodaCL, ODCS, Great Expectations, SparkDQ and Spark Expectations.
    """
    from airflow_dq_provider.reports.console import printable
    from airflow_dq_provider.reports.wording import counted
    from airflow_dq_provider.rule_files.review import joined, refuse_inconsistent
    from airflow_dq_provider.rules.rule import table_key
    from airflow_dq_provider.store import Sync

    if not sync and (owner is not None or force):
        raise UsageError("--owner and --force go with --sync. Add it, or leave them out.")
    if owner is not None and not owner.strip():
        raise UsageError("--owner is empty. Name an owner, or leave it out to sync every rule.")
    settings = read_settings(config, store_url, variables)
    files, store = _valid_files(paths, table, variables, dialect, skip_unsupported), required_store(settings)
    stored = store.read_rules() if any(file.foreign for file in files) else ()
    book = joined(files, stored, hold_all_rules=sync and owner is None)

    def check(every_rule: "RuleBook") -> None:
        refuse_inconsistent(every_rule, settings.sources)
        _note_idle_globs(every_rule, settings)
        _note_kept(every_rule, book)

    changes = store.import_rules(book, dry_run=dry_run, sync=Sync(owner, force) if sync else None, check=check, by=by)
    for line in _diff(changes, in_full=dry_run):
        print(printable(line))
    counts = f"{len(changes.added)} added, {len(changes.changed)} changed, {changes.unchanged} unchanged"
    counts += f", {len(changes.retired)} retired" if sync else ""
    counts += f", {sum(file.left_out for file in files)} left out." if skip_unsupported else "."
    print(f"Dry run, nothing stored: {counts}" if dry_run else f"Imported {counted(len(book), 'rule')}: {counts}")
    _note_likely_mistakes([*changes.added, *(new for _, new in changes.changed)], store)
    _note_queries(book, settings)
    known_tables = {table_key(rule.table_name) for rule in stored}
    if any(table_key(rule.table_name) not in known_tables for file in files if file.foreign for rule in file.book):
        print(_EMPTY_TABLES_FAIL, file=sys.stderr)
    if settings.lake.rules_table:
        print(f"Runs read their rules from {settings.lake.rules_table}, not from the store.", file=sys.stderr)


@rules_app.command("export")
def export_rules(
    path: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="Default: standard output.")] = None,
    kind: Annotated[
        FileFormat | None,
        typer.Option("--format", case_sensitive=False, help="Default: by the file's extension, else yaml."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store_url: StoreOption = None,
) -> None:
    """Write the store's rules, levels and tables as a file that imports as the same."""
    from airflow_dq_provider.common.user_files import write_bytes
    from airflow_dq_provider.rule_files.export import exported

    extension = path.suffix.lower().removeprefix(".").replace("yml", "yaml") if path else FileFormat.YAML
    if kind is None:
        if extension not in ("yaml", "json", "csv", "xlsx"):
            raise UsageError(f"End the name {path} in .yaml, .json, .csv or .xlsx, or pass --format.")
        kind = FileFormat.ODCS if path and path.stem.lower().endswith(".odcs") else FileFormat(extension)
    if kind == FileFormat.XLSX and path is None and sys.stdout.isatty():
        raise UsageError("A workbook cannot be printed. Name a file, as in: dqctl rules export rules.xlsx")
    book = _stored_rules(read_settings(config, store_url, variables))
    contract = "odcs.json" if extension == "json" else "odcs.yaml"
    content = exported(book, contract if kind == FileFormat.ODCS else kind)
    if path:
        write_bytes(path, content, replace=force)
    else:
        typer.echo(content, nl=False)
    if kind == FileFormat.CSV and (book.levels or book.tables):
        print("A CSV file holds only rules. For the levels and tables too, export YAML, JSON or xlsx.", file=sys.stderr)


@rules_app.command("validate")
def validate_rules(
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...", help="Default: the store's rules.")] = None,
    table: TableOption = None,
    skip_unsupported: SkipOption = False,
    dialect: DialectOption = None,
    live: Annotated[bool, typer.Option("--live", help="Also check tables, columns and types, with Spark.")] = False,
    where: SparkOption = None,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store_url: StoreOption = None,
) -> None:
    """List every mistake that can be found without reading data."""
    from airflow_dq_provider.reports.wording import counted
    from airflow_dq_provider.rule_files.review import joined, refuse_inconsistent, refuse_invalid

    settings = read_settings(config, store_url, variables)
    if paths:
        book = joined(_valid_files(paths, table, variables, dialect, skip_unsupported))
    else:
        book = _lake_rules(settings, where) if settings.lake.rules_table else _stored_rules(settings)
        refuse_invalid(book)
    refuse_inconsistent(book, settings.sources)
    if live:
        from airflow_dq_provider.doctor import try_on_spark

        try_on_spark(book, settings, pairs("--var", variables), where)
    print(f"No mistake in {counted(len(book), 'rule')}.")
    _note_idle_globs(book, settings)
    _note_queries(book, settings)


def _valid_files(
    paths: list[Path], table: str | None, variables: list[str] | None, dialect: str | None, skip_unsupported: bool
) -> list["RuleFile"]:
    """Read and validate the rule files, and print to stderr any notes on how they were imported."""
    from airflow_dq_provider.importers.conversion import ImportOptions
    from airflow_dq_provider.reports.console import printable
    from airflow_dq_provider.rule_files.review import valid_files

    if table and "=" in table:
        raise UsageError("Here --table takes only a name. Give the table's path under `sources` in dq.yaml.")
    options = ImportOptions(table, pairs("--var", variables), dialect and dialect.lower())
    files = valid_files(paths, options, skip_unsupported=skip_unsupported)
    for note in (note for file in files for note in file.notes):
        print(printable(note), file=sys.stderr)
    return files


def _lake_rules(settings: "Settings", where: str | None) -> "RuleBook":
    from airflow_dq_provider.engine.runtime.session import spark_session
    from airflow_dq_provider.runner.request import control_rules

    with spark_session(where, settings) as spark:
        return control_rules(settings, required_store(settings) if settings.store else None, spark)


def _stored_rules(settings: "Settings") -> "RuleBook":
    if book := required_store(settings).read_rules():
        return book
    raise UsageError("The store holds no rule. Check --store and --config, or add some with: dqctl rules import FILE")


def _diff(changes: "RuleChanges", *, in_full: bool) -> Iterator[str]:
    """Yield the lines that show which rules an import adds (`+`), changes (`~`) and retires (`-`), and other changes.

    Added rules are listed only if `in_full` is set.
    """
    from airflow_dq_provider.common.exact_json import dumps

    for rule in changes.added if in_full else ():
        yield f"+ {rule.rule_id}"
        for column, value in rule.model_dump(exclude_defaults=True, exclude={"rule_id", "origin"}).items():
            yield f"    {column}: {dumps(value)}"
    for old, new in changes.changed:
        yield f"~ {new.rule_id}"
        for column, value in new.to_row().items():
            before = "(unreadable)" if column in old.unreadable else dumps(getattr(old, column))
            if before != dumps(value):
                yield f"    {column}: {before} -> {dumps(value)}"
    yield from (f"- {rule.rule_id}" for rule in changes.retired)
    yield from changes.other_changes


def _note_idle_globs(book: "RuleBook", settings: "Settings") -> None:
    """Print a note for each table pattern, such as `sales.*`, that is given rules but matches no known table.

    That is not an error, because a later run may be given more tables.
    """
    from airflow_dq_provider.rules.rule_sets import idle_globs

    for message in idle_globs(book, settings.sources):
        print(message, file=sys.stderr)


def _note_kept(every_rule: "RuleBook", imported: "RuleBook") -> None:
    from airflow_dq_provider.rules.rule import table_key
    from airflow_dq_provider.rules.rulebook import id_on_table

    tables = {table_key(rule.table_name) for rule in imported}
    # Collect the ids of the imported rules, so that the other stored rules on the same tables can be listed. Each id is
    # taken in two forms, because a rule that overrides a shared rule for one table is stored under the id
    # `<table>:<rule id>`.
    ids = {each for rule in imported for each in (rule.rule_id, id_on_table(rule.table_name, rule.rule_id))}
    kept = [
        rule.rule_id
        for rule in every_rule
        if rule.enabled and table_key(rule.table_name) in tables and rule.rule_id not in ids
    ]
    _note("Stored for the same tables but not in the files, and kept", kept)


def _note_likely_mistakes(rules: list["Rule"], store: "Store") -> None:
    from airflow_dq_provider.reports.console import printable
    from airflow_dq_provider.rule_files.doubts import likely_mistakes, tables_of
    from airflow_dq_provider.store.columns import seen_columns

    seen = store.read(lambda connection: seen_columns(connection, [name for rule in rules for name in tables_of(rule)]))
    for rule in rules:
        for doubt in likely_mistakes(rule, seen):
            print(printable(f"Check the rule {rule.rule_id!r}: {doubt}"), file=sys.stderr)


def _note_queries(book: "RuleBook", settings: "Settings") -> None:
    if not settings.allow_sql_queries:
        queries = [rule.rule_id for rule in book if rule.kwargs.keys() & _QUERY_KWARGS]
        _note("Whole queries, which run only with `allow_sql_queries: true` in the settings", queries)


def _note(text: str, rule_ids: list[str]) -> None:
    from airflow_dq_provider.common.names import first_few
    from airflow_dq_provider.reports.console import printable

    if rule_ids:
        print(printable(f"{text}: {first_few(rule_ids, 10)}"), file=sys.stderr)
