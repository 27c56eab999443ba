"""`dqctl results prune`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import (
    ConfigOption,
    FormatOption,
    OutputFormat,
    StoreOption,
    VariablesOption,
    read_settings,
    reporting_errors,
    required_store,
)
from airflow_dq_provider.model.errors import UsageError

_AGE_OF_A_PREVIEW = "90d"


@reporting_errors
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
    from airflow_dq_provider.model import exact_json
    from airflow_dq_provider.model.ages import past_moment
    from airflow_dq_provider.model.sources import partition_folder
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
    pruned = pruning.prune(required_store(settings), before, samples_before, settings.time_zone, dry_run=dry_run)

    root = settings.samples.path and Path(settings.samples.path.removeprefix("file:"))
    folders = [root / partition_folder("dq_run_id", run_id) for run_id in pruned.without_samples] if root else []
    local = [folder for folder in folders if folder.is_absolute() and folder.is_dir()]
    for folder in () if dry_run else local:
        try:
            shutil.rmtree(folder)
        except OSError as error:
            raise UsageError(f"Cannot remove {folder}: {error.strerror}. Remove old folders there by hand.") from None

    rows = dict(sorted((+pruned.rows).items()))
    if output_format is OutputFormat.JSON:
        found = {"runs": pruned.runs, "kept_for_trends": pruned.kept_for_trends, "rows": rows}
        print(exact_json.dumps({"dry_run": dry_run, "before": before, **found, "sample_folders": len(local)}))
        return
    removed = {f"rows of {table}": count for table, count in rows.items()} | {"folders of samples": len(local)}
    what = f"runs before {before:%Y-%m-%d %H:%M %Z}: {len(pruned.runs):,}" if before else "samples only"
    print(f"{'Would remove' if dry_run else 'Removed'} {what}")
    print("".join(f"  {name}: {count:,}\n" for name, count in removed.items() if count), end="")
    if pruned.kept_for_trends:
        print(f"Old runs kept for trend rules, without their samples: {len(pruned.kept_for_trends):,}")
    if not all(folder.is_absolute() for folder in folders):
        print("samples.path is not on this machine, so its files stay. Expire them with that storage's own rules.")
