"""Which sources are streams, and which rules can run on them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

from airflow_dq_provider.checks.catalogue.order import OrderCheck
from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.registry import config_of, registered_checks
from airflow_dq_provider.common.errors import RuleError, UsageError
from airflow_dq_provider.rules.monitors import is_monitor
from airflow_dq_provider.rules.rule import Rule, Scope, spelling_among, table_key
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.file_formats import WORKBOOKS
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import REFERENCE_DATE, Source

_NAMED_AT_MOST = 20


def checkpoint_folder(settings: Settings) -> Path:
    given = settings.streaming.checkpoint_dir
    if not given:
        raise UsageError("A stream needs a folder to keep its place in. Set streaming.checkpoint_dir.")
    if not (folder := Path(given.removeprefix("file:"))).is_absolute():
        raise UsageError(
            f"streaming.checkpoint_dir cannot be on {given.partition(':')[0]}: a stream locks and renames files there. "
            "Name a local folder, or one that is mounted at the same path on every machine."
        )
    return folder.resolve()


def without_monitors(rules: RuleBook) -> RuleBook:
    """The rules without the monitors, which are automatic checks of a table against its history.

    A stream does not run monitors. They would compare a window with the ones just before it, and do not allow for
    traffic changing over the day.
    """
    if not len(others := rules.only(lambda rule: not is_monitor(rule))):
        raise UsageError("Only monitors are selected, and a stream runs none. Add rules, or use `dqctl run`.")
    return others


def streamed_sources(rules: RuleBook, settings: Settings, variables: Mapping[str, str]) -> dict[str, Source]:
    """The sources to read as streams, by name: those that have rules.

    Raises if any rule is invalid, or if a rule or a source cannot work on a stream.
    """
    checked = {spelling_among(rule.table_name, settings.sources) for rule in rules}
    sources = {name: source for name, source in settings.sources.items() if name in checked}
    refused = [
        f"rule {rule.rule_id!r}: {cause}"
        for rule in rules
        if (cause := _mistakes(rule, variables) or _refusal(rule, sources))
    ]
    if refused or not sources:
        more = [f"and {len(refused) - _NAMED_AT_MOST} more"] if len(refused) > _NAMED_AT_MOST else []
        remedy = "Correct them, or leave them out with a selection such as --only-table."
        causes = refused[:_NAMED_AT_MOST] or ["none of them names its table"]
        raise UsageError("\n".join(["These rules cannot run on a stream:", *causes, *more, remedy]))
    checkpoint = checkpoint_folder(settings)
    for name, source in sources.items():
        if source.format in WORKBOOKS or (source.header_row or 1) > 1:
            raise UsageError(f"The stream {name!r} cannot read workbooks or skip a title. Check such files in a run.")
        if source.format in ("csv", "json") and not source.declared_schema:
            raise UsageError(f"The stream {name!r} needs a `schema`: types cannot be guessed from files yet to come.")
        if source.path and checkpoint.is_relative_to(Path(source.path).resolve()):
            raise UsageError(f"streaming.checkpoint_dir lies in the source {name!r}. Give it a folder of its own.")
    return sources


def for_windows(rules: RuleBook, sources: Mapping[str, Source]) -> RuleBook:
    """Adapt the rules for the run that checks one window of a stream.

    Each source's `partition_column` is cleared, because the run must check all of the window's rows. A rule that cannot
    run on a stream, and was added after the stream started, is marked as invalid and gets the result `error`.
    """
    whole = [
        rules.options_of(name).model_copy(update={"table_name": name, "partition_column": None}) for name in sources
    ]
    others = [row for row in rules.tables if table_key(row.table_name) not in map(table_key, sources)]
    marked = [rule.with_mistakes({"stream": cause}) if (cause := _refusal(rule, sources)) else rule for rule in rules]
    return RuleBook(marked, rules.levels, [*others, *whole], rules.left_out)


def _mistakes(rule: Rule, variables: Mapping[str, str]) -> str | None:
    """A message that says why the rule is invalid, or None if it is valid.

    An invalid rule would give every window the result `error`, so the stream refuses it at the start.
    """
    now = datetime.now(UTC)
    try:
        kwargs = Parameters({REFERENCE_DATE: now, **variables}, now).filled(rule.kwargs)
        config_of(rule.model_copy(update={"kwargs": kwargs}))
    except RuleError as error:
        return str(error)
    return None


def _refusal(rule: Rule, sources: Mapping[str, Source]) -> str | None:
    if "table_name" in rule.unreadable:
        return None
    if not (name := spelling_among(rule.table_name, sources)):
        return f"its table {rule.table_name!r} is not among the stream's `sources`"
    if cause := _why_no_stream(sources[name]):
        return f"its source {name!r} {cause}"
    if rule.scope is Scope.TABLE:
        return "`scope: table` reads the whole table, and a stream has only its window"
    if rule.kwargs.get("among") == "table":
        return "`among: table` reads the whole table, and a stream has only its window"
    check = registered_checks().get(rule.expectation_type, object)
    if issubclass(check, OrderCheck) and not rule.kwargs.get("order_by"):
        return "a window's rows have no stored order; give it `order_by`"
    return None


def _why_no_stream(source: Source) -> str | None:
    if source.sql or source.format == "jdbc":
        return "is a query, which Spark cannot read as a stream"
    if f"${{{REFERENCE_DATE}" in f"{source.path}{source.table}{source.filter}{source.options}":
        return "depends on the reference date, which is known only once a window has closed"
    if source.path and Path(source.path).is_file():
        return "is one file; a stream reads a folder that new files come into"
    return None
