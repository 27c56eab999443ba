"""The commands `dqctl results`, which shows stored runs, and `dqctl results prune`, which removes old ones."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from airflow_dq_provider.cli.options import (
    ConfigOption,
    FormatOption,
    OutputFormat,
    StoreOption,
    VariablesOption,
    read_settings,
    required_store,
    terminal_width,
)
from airflow_dq_provider.common.errors import UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.results.run import Report
    from airflow_dq_provider.store import Store


_AGE_OF_A_PREVIEW = "90d"


def prune(
    age: Annotated[
        str | None,
        typer.Option("--older-than", "--before", metavar="AGE", help="Such as 90d, or a date. By reference date."),
    ] = None,
    samples_age: Annotated[
        str | None, typer.Option("--samples-older-than", metavar="AGE", help="Remove samples sooner than their runs.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would go, and change nothing.")] = False,
    output_format: FormatOption = OutputFormat.TABLE,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Remove old runs and samples. The runs that trend rules still need are kept."""
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.settings.moments import past_moment
    from airflow_dq_provider.store import pruning

    if age is None and samples_age is None:
        if not dry_run:
            raise UsageError("Say what is old, as with --older-than 90d. Add --dry-run to see what would go.")
        age = _AGE_OF_A_PREVIEW
    settings = read_settings(config, store, variables)
    before, of_samples = (
        None if given is None else past_moment(option, given, settings.time_zone, _AGE_OF_A_PREVIEW)
        for option, given in (("--older-than", age), ("--samples-older-than", samples_age))
    )
    samples_before = max(filter(None, [before, of_samples]))
    pruned = pruning.prune(required_store(settings), before, samples_before, settings, dry_run=dry_run)

    rows = dict(sorted((+pruned.rows).items()))
    if output_format is OutputFormat.JSON:
        found: dict[str, Any] = {"runs": pruned.runs, "kept_for_trends": pruned.kept_for_trends, "rows": rows}
        found["sample_folders"] = pruned.sample_folders
        print(exact_json.dumps({"dry_run": dry_run, "before": before, **found}))
        return
    removed = {f"rows of {table}": count for table, count in rows.items()}
    removed["folders of samples"] = pruned.sample_folders
    what = f"runs before {before:%Y-%m-%d %H:%M %Z}: {len(pruned.runs):,}" if before else "samples only"
    print(f"{'Would remove' if dry_run else 'Removed'} {what}")
    print("".join(f"  {name}: {count:,}\n" for name, count in removed.items() if count), end="")
    if pruned.kept_for_trends:
        print(f"Old runs kept for trend rules, without their samples: {len(pruned.kept_for_trends):,}")
    if pruned.has_remote_samples:
        print("samples.path is not on this machine, so its files stay. Expire them with that storage's own rules.")


class _ShowingByDefault(TyperGroup):
    """`dqctl results RUN_ID` is short for `dqctl results show RUN_ID`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args and args[0] in self.commands else ["show", *args])


results_app = typer.Typer(cls=_ShowingByDefault, help="Show stored results, or `prune` old ones.")
results_app.command()(prune)


@results_app.command("show")
def results(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN_ID]", help="The run to show.")] = None,
    last: Annotated[int | None, typer.Option(min=1, metavar="N", help="Show the latest N runs.")] = None,
    errors: Annotated[bool, typer.Option("--errors", help="Also show the samples of failing rows.")] = False,
    with_settings: Annotated[bool, typer.Option("--settings", help="Also show the saved settings.")] = False,
    decrypt: Annotated[bool, typer.Option("--reveal", help="Show the saved settings with their secrets.")] = False,
    output_format: FormatOption = OutputFormat.TABLE,
    variables: VariablesOption = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Show stored results: by default of the latest run, with the others of its DAG run or its stream.

    `dqctl results prune` removes old ones.
    """
    from airflow_dq_provider.common import exact_json
    from airflow_dq_provider.reports.console import dates, next_steps, overall_summary, render_report, render_samples
    from airflow_dq_provider.store.samples import samples_of
    from airflow_dq_provider.store.secrets import readable_settings

    if run_id is not None and last:
        raise UsageError("Give a RUN_ID or --last, not both.")
    settings = read_settings(config, store, variables)
    opened = required_store(settings)
    opened.end_lost_runs()
    objects, texts, reports = [], [], _chosen_reports(opened, run_id, last)
    for report in reports:
        found = report.to_dict()
        lines = [dates(report.run, settings), render_report(report, width=terminal_width())]
        if errors:
            samples = samples_of(report, opened, settings)
            found["errors"] = [dict(sample) for sample in samples]
            need = "a run that ends without an error" if report.status == "error" else "`samples: {enabled: true}`"
            lines.append(render_samples(samples) or f"The run has no samples. They need {need}.")
        if with_settings or decrypt:
            saved = report.run.settings or {}
            found["settings"] = readable_settings(saved, settings.encryption) if decrypt else saved
            lines.append(exact_json.dumps(found["settings"], indent=2))
        objects.append(found)
        texts.append("\n".join([*lines, *next_steps(report.results)]))
    if output_format is OutputFormat.TABLE:
        texts += overall_summary(reports) if run_id is None and not last else []
        print("\n\n".join(texts) or "The store has no runs yet.")
    else:
        print(exact_json.dumps({"runs": objects} if run_id is None else objects[0]))


def _chosen_reports(store: "Store", run_id: str | None, last: int | None) -> list["Report"]:
    if run_id == "prune":
        raise UsageError("Put the options last: `dqctl results prune --store ...`.")
    if run_id is not None:
        return [store.named_report(run_id)]
    if not last:
        return store.latest_reports()
    reports = (store.read_report(run.run_id) for run in reversed(store.recent_runs(last)))
    return [replace(report, earlier=()) for report in reports if report]
