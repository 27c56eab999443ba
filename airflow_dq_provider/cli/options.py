"""What every command shares: its common options, and how it reports an error."""

import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from shutil import get_terminal_size
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec

import typer

from airflow_dq_provider.common.errors import DQError, UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.settings.settings import Settings
    from airflow_dq_provider.store import Store

P = ParamSpec("P")


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


def option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


ConfigOption = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings, as YAML or HOCON. Default: ./dq.yaml.")
]
StoreOption = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", help="The store's SQLAlchemy URL. It may hold ${NAME} for a password."),
]
VariablesOption = Annotated[
    list[str] | None,
    typer.Option("--var", metavar="K=V", help="A value for ${K} in settings and table names, and $PARAMETER."),
]
SparkOption = Annotated[
    str | None, typer.Option("--spark", metavar="WHERE", help="A master URL, sc:// or sail. Default: local[*].")
]
FormatOption = Annotated[OutputFormat, typer.Option("--format", case_sensitive=False, help="How to print.")]
# `--rules` takes one file. It is declared as a list so that a second file can be refused, where Typer would silently
# drop the first.
RulesOption = Annotated[list[Path] | None, option("--rules", "FILE", "A rule file. Default: the store's rules.")]
TablesOption = Annotated[list[str] | None, option("--table", "NAME=PATH", "Read this table from these files.")]
LevelsOption = Annotated[list[int] | None, option("--rule-level", "N", "Only this level.")]
OnlyTablesOption = Annotated[list[str] | None, option("--only-table", "NAME", "Only this table's rules.")]
RuleIdsOption = Annotated[list[str] | None, option("--rule-id", "ID", "Only this rule.")]
TagsOption = Annotated[list[str] | None, option("--tag", "TAG", "Only rules with this tag.")]
OwnersOption = Annotated[list[str] | None, option("--owner", "NAME", "Only this owner's rules.")]
SequentialOption = Annotated[bool, typer.Option("--sequential", help="Each level depends on the one below.")]
PublishOption = Annotated[bool, typer.Option("--publish", help="Make a trial an ordinary run, which writes outputs.")]
FailOnOption = Annotated[str | None, option("--fail-on", "WHEN", "critical (default), any or never.")]


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Wrap a command so that a DQError prints its message and exits with its status, and Ctrl-C exits with 130."""

    @wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except DQError as error:
            print(f"Error: {error}", file=sys.stderr)
            raise typer.Exit(error.exit_status) from None
        except KeyboardInterrupt:
            print("Stopped.", file=sys.stderr)
            raise typer.Exit(130) from None

    return guarded


def terminal_width() -> int:
    return get_terminal_size((120, 0)).columns


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    split = [item.partition("=") for item in given or ()]
    if not all(name and equals for name, equals, _ in split):
        hint = " To check only one table's rules, use --only-table NAME." if option == "--table" else ""
        raise UsageError(f"{option} takes NAME=VALUE.{hint}")
    return {name: value for name, _, value in split}


def read_settings(config: Path | None, store: str | None, variables: list[str] | None = None) -> "Settings":
    """Read the settings file, and register the user's own checks. A `--store` URL replaces the file's store."""
    from airflow_dq_provider.checks.registry import load_check_modules
    from airflow_dq_provider.settings.files import read_settings_document
    from airflow_dq_provider.settings.settings import SettingsDocument

    values = pairs("--var", variables)
    document = read_settings_document(config, {*os.environ, *values})
    if store is None:
        settings = document.resolve(values, os.environ)
    else:
        given = SettingsDocument(content={"store": store}, origin="--store").resolve(values, os.environ)
        settings = document.replacing(store=None).resolve(values, os.environ).model_copy(update={"store": given.store})
    load_check_modules(settings.check_modules, document.folder)
    return settings


def required_store(settings: "Settings") -> "Store":
    from airflow_dq_provider.store import Store

    if settings.store is None:
        raise UsageError("This needs a store, and the settings say `store: null`. Pass --store URL.")
    return Store.from_settings(settings.store)


def as_script(command: Callable[..., None]) -> None:
    """Run one `dqctl` command as a whole program, as the Spark job's script does."""
    script = typer.Typer(add_completion=False)
    script.command()(reporting_errors(command))
    run_as_program(script)


def run_as_program(app: typer.Typer) -> None:
    """Run a Typer app as the whole program.

    A crash exits with status 3, because Python's usual status 1 is how `dqctl` says that the data failed its checks.
    """
    # Collect garbage less often: loading a large rule file makes millions of objects that stay in use.
    gc.set_threshold(100_000)
    # Freezing the garbage collector at exit keeps it from walking every imported object, which takes up to 0.5 s.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # In a locale that is not UTF-8, printing a name such as "größe" must not crash the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        typer.main.get_command(app)()
    except Exception:
        traceback.print_exc()
        sys.exit(3)
