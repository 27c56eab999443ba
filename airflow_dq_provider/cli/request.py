"""Building the runner's `Request` from the options that `dqctl run` and `dqctl stream` share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from airflow_dq_provider.cli.options import pairs, read_settings
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.rule_files.loading import load_rules
from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.runner.given_tables import refuse_misspelt_tables
from airflow_dq_provider.runner.request import Mode, Request, new_run
from airflow_dq_provider.runner.trials import is_trial
from airflow_dq_provider.settings.moments import read_range
from airflow_dq_provider.store import Store


def request_of(
    *,
    config: Path | None,
    store: str | None,
    rules: list[Path] | None,
    tables: list[str] | None,
    variables: list[str] | None,
    selection: Selection,
    sequential: bool,
    publish: bool,
    dry_run: bool = False,
    fail_on: str | None,
    first_date: str | None = None,
    last_date: str | None = None,
    **run_fields: Any,
) -> Request:
    if publish and dry_run:
        raise UsageError("--dry-run writes nothing, and --publish writes. Give only one of them.")
    if run_fields.get("reference_date") is not None and (first_date, last_date) != (None, None):
        raise UsageError("--from and --to give each run its reference date. Leave out --reference-date.")
    if rules and len(rules) > 1:
        raise UsageError("--rules takes one file. To run several, import them with `dqctl rules import`.")
    paths, values = pairs("--table", tables), pairs("--var", variables)
    configured = read_settings(config, store, variables)
    settings = configured.with_tables(paths)
    given = {name: settings.sources[name].path for name in map(settings.source_name, paths) if name}
    run_fields |= read_range(first_date, last_date, settings)
    request = Request(
        new_run(settings, fail_on=fail_on and fail_on.lower(), given_tables=given or None, **run_fields),
        settings,
        selection=selection,
        written=load_rules(rules[0], variables=values) if rules else None,
        variables=values,
        sequential=sequential,
        mode=Mode.DRY if dry_run else Mode.RECORDED,
    )
    if settings.store:
        request = replace(request, store=(Store.for_reading if dry_run else Store.from_settings)(settings.store))
    refuse_misspelt_tables(request, configured, paths, "--table")
    return request.with_run(is_trial=not publish and is_trial(request, configured, paths))
