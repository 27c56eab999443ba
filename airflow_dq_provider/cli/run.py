"""The command `dqctl run`, which checks data once. The Spark job's script, `dq_job.py`, runs this same command."""

import logging
import os
import signal
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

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
    option,
    pairs,
    terminal_width,
)
from airflow_dq_provider.common.errors import DQError

if TYPE_CHECKING:
    from airflow_dq_provider.results.run import Report

TRIAL_NOTICE = (
    "This is a trial, as --table or --rules overrides what is configured. It writes no output, opens no gate and "
    "enters no history. To make it an ordinary run, pass --publish."
)

progress_log = logging.getLogger("airflow_dq_provider.progress")


def run(
    config: ConfigOption = None,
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
    reference_date: Annotated[str | None, option("--reference-date", "ISO", "The data's date. Default: now.")] = None,
    first_date: Annotated[str | None, option("--from", "ISO", "Do a run for each day or partition from here.")] = None,
    last_date: Annotated[str | None, option("--to", "ISO", "The last date of that range, which is included.")] = None,
    run_id: Annotated[str | None, option("--run-id", "ID", "Running an id again replaces its results.")] = None,
    variables: VariablesOption = None,
    fail_on: FailOnOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and print. Store, write and send nothing.")] = False,
    publish: PublishOption = False,
    output_format: FormatOption = OutputFormat.TABLE,
    explain: Annotated[bool, typer.Option("--explain", help="Also show each scan, and the rules in it.")] = False,
    spec: Annotated[Path | None, typer.Option(hidden=True)] = None,
    secrets: Annotated[Path | None, typer.Option(hidden=True)] = None,
    held_back: Annotated[list[str] | None, typer.Option(hidden=True)] = None,
    hold_back: Annotated[str | None, typer.Option(hidden=True)] = None,
    later_level: Annotated[list[str] | None, typer.Option(hidden=True)] = None,
    attempt: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Check the data and store the results. Exits 0 if it passed, 1 if not, 2 for bad usage, 3 for a crash."""
    from airflow_dq_provider.cli.request import request_of
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.launchers.in_process import InProcess
    from airflow_dq_provider.results.run import RunStatus
    from airflow_dq_provider.rules.levels import LaterLevel
    from airflow_dq_provider.rules.selection import new_selection
    from airflow_dq_provider.runner import driver, runner
    from airflow_dq_provider.runner.secret_sources import read_secrets
    from airflow_dq_provider.settings.files import DEFAULT_SETTINGS_FILE

    show_progress(output_format, explain=explain)
    if secrets:
        os.environ.update(read_secrets(secrets))
    # `--spec` means that an Airflow operator started this process. The operator reads the verdict from the store, so
    # the process exits with 0 even if rules failed.
    if spec:
        print_report(InProcess(where).launch(driver.request_in_spec(spec)), output_format)
        return
    if not (config or store or rules or DEFAULT_SETTINGS_FILE.exists()):
        progress_log.info("There is no dq.yaml in %s, so this run uses the default settings. See --config.", Path.cwd())
    # `--attempt` means that an Airflow operator started this process as a CDE job, for a run that is already stored.
    started = driver.started_attempt(config, pairs("--var", variables), str(run_id), attempt) if attempt else None
    with runner.recording_crash(started) if started else nullcontext():
        request = request_of(
            config=config,
            store=store,
            rules=rules,
            tables=tables,
            variables=variables,
            selection=new_selection(levels=levels, tables=only_tables, rule_ids=rule_ids, tags=tags, owners=owners),
            sequential=sequential,
            publish=publish,
            dry_run=dry_run,
            fail_on=fail_on,
            reference_date=reference_date,
            first_date=first_date,
            last_date=last_date,
            run_id=run_id,
        )
    settings = request.settings.model_copy(update={"hold_back": hold_back or request.settings.hold_back})
    later_levels = list(map(LaterLevel.parse, later_level or ()))
    request = replace(request, settings=settings, held_back=held_back or (), later_levels=later_levels)
    if started:
        request = replace(request, run=started.run, store=started.store)
        print_report(runner.launch(request, InProcess(where)), output_format)
        return
    try:
        report = runner.run(request, InProcess(where))
    except DQError as error:
        # A run that crashed may already have had some results. Print them if JSON was asked for. For the table format,
        # the runner has already logged them.
        if error.report and output_format is OutputFormat.JSON:
            print(exact_json.dumps(_as_json(error.report)))
        raise
    print_report(report, output_format, is_stored=request.results_store is not None)
    if dry_run:
        progress_log.info("This was a dry run: nothing was stored, written or sent.")
    elif report.run.is_trial:
        progress_log.info("%s", TRIAL_NOTICE)
    if report.crashes:
        raise DQError(report.crashes)
    if report.worst_status is not RunStatus.PASSED:
        raise typer.Exit(1)


def show_progress(output_format: OutputFormat = OutputFormat.TABLE, *, explain: bool = False) -> None:
    # Treat SIGTERM as Ctrl-C, so that the run is recorded as stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # py4j logs a traceback for each call into the JVM that Ctrl-C cuts short. Silence those, including the ones that
    # py4j sends to the root logger.
    logging.getLogger("py4j").setLevel(logging.CRITICAL)
    logging.getLogger().addFilter(_is_not_py4js)
    is_json = output_format is OutputFormat.JSON
    streams = {"progress": sys.stderr, "plan": (sys.stderr if is_json else sys.stdout) if explain else None}
    # Log nothing when printing JSON under `spark-submit`, which sets PYSPARK_GATEWAY_PORT. It merges the script's
    # standard error into its standard output, where logs would corrupt the JSON.
    is_silent = is_json and "PYSPARK_GATEWAY_PORT" in os.environ
    for name, stream in streams.items():
        logger = logging.getLogger(f"airflow_dq_provider.{name}")
        is_shown = stream and not is_silent
        # A logger that is not shown gets a NullHandler. With no handler at all, Python would print its warnings to
        # standard error.
        logger.handlers = [logging.StreamHandler(stream) if is_shown else logging.NullHandler()]
        logger.setLevel(logging.DEBUG if is_shown else logging.NOTSET)


def _is_not_py4js(record: logging.LogRecord) -> bool:
    return "py4j" not in Path(record.pathname).parts


def _as_json(report: "Report") -> dict[str, Any]:
    if not report.run.range_start:
        return report.to_dict()
    return {"runs": [{"reference_date": each.run.reference_date, **each.to_dict()} for each in report.runs_of_range]}


def print_report(report: "Report", output_format: OutputFormat, *, is_stored: bool = True) -> None:
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.reports.console import next_steps, render_range, render_report

    if output_format is OutputFormat.TABLE:
        steps = next_steps([result for each in report.runs for result in each.results], is_stored=is_stored)
        render = render_range if report.run.range_start else render_report
        print(render(report, width=terminal_width()), *steps, sep="\n")
        return
    print(exact_json.dumps(_as_json(report)))
    if report.run.error and "PYSPARK_GATEWAY_PORT" not in os.environ:
        print(report.run.error, file=sys.stderr)
