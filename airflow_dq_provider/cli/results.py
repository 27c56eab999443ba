"""`dqctl results`."""

from shutil import get_terminal_size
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
    reporting_errors,
    required_store,
)
from airflow_dq_provider.cli.prune import prune
from airflow_dq_provider.model.errors import UsageError

if TYPE_CHECKING:
    from airflow_dq_provider.model.run import Report
    from airflow_dq_provider.store import Store


class _ShowingByDefault(TyperGroup):
    """`dqctl results RUN_ID` is short for `dqctl results show RUN_ID`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args and args[0] in self.commands else ["show", *args])


results_app = typer.Typer(cls=_ShowingByDefault, help="Show stored results, or `prune` old ones.")
results_app.command()(prune)


@results_app.command("show")
@reporting_errors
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
    from airflow_dq_provider.formats.console import dates, next_steps, render_report, render_samples
    from airflow_dq_provider.model import exact_json
    from airflow_dq_provider.store.samples import samples_of
    from airflow_dq_provider.store.sealing import readable_settings

    if run_id is not None and last:
        raise UsageError("Give a RUN_ID or --last, not both.")
    settings = read_settings(config, store, variables)
    opened = required_store(settings)
    opened.end_lost_runs()
    objects, texts = [], []
    for report in _chosen_reports(opened, run_id, last):
        found = report.to_dict()
        lines = [dates(report.run, settings), render_report(report, width=get_terminal_size((120, 0)).columns)]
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
    return [report for run in reversed(store.recent_runs(last)) if (report := store.read_report(run.run_id))]
