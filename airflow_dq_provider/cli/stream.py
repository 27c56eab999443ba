"""The command `dqctl stream`, which checks streams window by window."""

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from airflow_dq_provider.cli import run
from airflow_dq_provider.cli.options import (
    ConfigOption,
    FailOnOption,
    FormatOption,
    LevelsOption,
    OnlyTablesOption,
    OutputFormat,
    OwnersOption,
    PublishOption,
    RuleIdsOption,
    RulesOption,
    SequentialOption,
    SparkOption,
    StoreOption,
    TablesOption,
    TagsOption,
    VariablesOption,
)

if TYPE_CHECKING:
    from airflow_dq_provider.results.run import Report
    from airflow_dq_provider.runner.request import Request
    from airflow_dq_provider.streams.stream import RunningStream


def stream(
    available_now: Annotated[
        bool, typer.Option("--available-now", help="Take what has arrived, judge the closed windows, and exit.")
    ] = False,
    config: ConfigOption = None,
    checkpoint_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Default: streaming.checkpoint_dir.")
    ] = None,
    rules: RulesOption = None,
    tables: TablesOption = None,
    store: StoreOption = None,
    where: SparkOption = None,
    levels: LevelsOption = None,
    only_tables: OnlyTablesOption = None,
    rule_ids: RuleIdsOption = None,
    tags: TagsOption = None,
    owners: OwnersOption = None,
    sequential: SequentialOption = False,
    variables: VariablesOption = None,
    fail_on: FailOnOption = None,
    publish: PublishOption = False,
    output_format: FormatOption = OutputFormat.TABLE,
    spec: Annotated[Path | None, typer.Option(hidden=True)] = None,
    secrets: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Check streams, a run for each window. Exits 0 if all passed, 1 if not, 2 for bad usage, 3 for a crash."""
    from airflow_dq_provider.cli.request import request_of
    from airflow_dq_provider.rules.selection import new_selection
    from airflow_dq_provider.runner import driver
    from airflow_dq_provider.runner.secret_sources import read_secrets

    run.show_progress(output_format, explain=False)
    if secrets:
        os.environ.update(read_secrets(secrets))
    # `--spec` means that an Airflow operator started this process. The operator reads the verdict from the store, so
    # the process exits with 0 even if a window failed.
    if spec:
        _check(driver.request_in_spec(spec), where, output_format, available_now=True)
        return
    request = request_of(
        config=config,
        store=store,
        rules=rules,
        tables=tables,
        variables=variables,
        selection=new_selection(levels=levels, tables=only_tables, rule_ids=rule_ids, tags=tags, owners=owners),
        sequential=sequential,
        publish=publish,
        fail_on=fail_on,
    )
    if checkpoint_dir:
        streaming = request.settings.streaming.model_copy(update={"checkpoint_dir": checkpoint_dir})
        settings = request.settings.model_copy(update={"streaming": streaming.starting_at(Path.cwd())})
        request = replace(request, settings=settings)
    if request.run.is_trial:
        run.progress_log.info("%s", run.TRIAL_NOTICE)
    if not _check(request, where, output_format, available_now=available_now):
        raise typer.Exit(1)


def _check(request: "Request", where: str | None, output_format: OutputFormat, *, available_now: bool) -> bool:
    """Run the stream until it is stopped or, with `available_now`, until it has handled what has already arrived.

    Returns True if nothing failed.
    """
    from airflow_dq_provider.streams.stream import started

    with started(request, where, is_brief=available_now) as running:
        if available_now:
            return _take_pass(running, output_format, is_last=True)
        all_passed = True
        with suppress(KeyboardInterrupt):  # Ctrl-C or SIGTERM is the normal way to end a stream.
            while True:
                next_at = time.monotonic() + request.settings.streaming.trigger.total_seconds()
                all_passed &= _take_pass(running, output_format, is_last=False)
                time.sleep(max(next_at - time.monotonic(), 0))
        return all_passed and not running.checkpoint.ledger.failed_runs


def _take_pass(running: "RunningStream", output_format: OutputFormat, *, is_last: bool) -> bool:
    from airflow_dq_provider.common import exact_json

    runs: list[dict[str, Any]] = []

    def show(report: "Report") -> None:
        if output_format is OutputFormat.JSON:
            runs.append({"reference_date": report.run.reference_date, **report.to_dict()})
        else:
            run.print_report(report, output_format, is_stored=running.request.store is not None)

    done = running.take_pass(show)
    if is_last or done.has_news:
        is_json = output_format is OutputFormat.JSON
        print(exact_json.dumps({**done.to_dict(), "runs": runs}) if is_json else done.summary(), flush=True)
    running.acknowledge()
    return done.success
