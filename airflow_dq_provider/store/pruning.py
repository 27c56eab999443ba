"""Deleting old runs and old monitoring data from the store, except what trend rules and monitors still need."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from sqlalchemy import ColumnElement, Connection, Table, func, select

from airflow_dq_provider.checks.catalogue.trends import RULE_FIELDS, TREND_CHECK, FollowsTrend, rule_as_run
from airflow_dq_provider.checks.registry import config_of
from airflow_dq_provider.checks.trending.history_requests import HistoryRequest, read_pasts
from airflow_dq_provider.checks.trending.windows import SeasonalWindow
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.results.history import Span
from airflow_dq_provider.results.run import RunStatus
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.rules.rulebook import id_on_table
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.store.database import rows_of
from airflow_dq_provider.store.groups import sightings
from airflow_dq_provider.store.history import StoredHistory
from airflow_dq_provider.store.profiles import unneeded_profiles
from airflow_dq_provider.store.samples import local_sample_folder, remove_sample_folder
from airflow_dq_provider.store.store import Store
from airflow_dq_provider.store.tables import (
    dq_errors,
    dq_latest_results,
    dq_notices,
    dq_profiles,
    dq_results,
    dq_runs,
    metadata,
)

# Batches are small, so that a run that finishes during pruning never waits long for a lock.
_RUNS_IN_A_TRANSACTION = 50
_VARIABLE = re.compile(r"\$\{\w+\}")


@dataclass
class Pruned:
    runs: list[str] = field(default_factory=list)
    kept_for_trends: list[str] = field(default_factory=list)
    sample_folders: int = 0  # The number of runs' folders removed under `samples.path`.
    has_remote_samples: bool = False  # Whether some runs' samples stay, because they are not on this machine.
    rows: Counter[str] = field(default_factory=Counter)  # The number of rows removed from each of the store's tables.


def prune(
    store: Store, before: datetime | None, samples_before: datetime, settings: Settings, *, dry_run: bool
) -> Pruned:
    """Remove the runs with a reference date before `before`, and the samples of those before `samples_before`.

    An old run stays if it is still running, if a trend rule needs its values, or if its results replaced those of a run
    that stays. Such a run keeps all of its results.
    """
    pruned, transact = Pruned(), store.read if dry_run else store.write

    def remove_sample_files(paths: Mapping[str, str | None]) -> None:
        for run_id, written_to in paths.items():
            for path in filter(None, {written_to, settings.samples.path}):
                if not (folder := local_sample_folder(path, run_id)):
                    pruned.has_remote_samples = True
                elif folder.is_dir():
                    pruned.sample_folders += 1
                    if not dry_run:
                        remove_sample_folder(folder)

    def remove(run_ids: Sequence[str], cutoff: datetime, tables: list[Table]) -> list[str]:
        removed: list[str] = []
        for start in range(0, len(run_ids), _RUNS_IN_A_TRANSACTION):
            batch = run_ids[start : start + _RUNS_IN_A_TRANSACTION]
            # The files go first. If they cannot be removed, their runs stay, and the next pruning finds them again.
            remove_sample_files(store.read(partial(_sample_paths, batch=batch, before=cutoff)))
            still_old, rows = transact(partial(_remove, batch=batch, before=cutoff, tables=tables, dry_run=dry_run))
            removed += still_old
            pruned.rows.update(rows)
        return removed

    if before:
        old = store.read(partial(_old_runs, before=before))
        for_trends = _needed_by_trends(store, before, settings.time_zone)
        needed = store.read(partial(_with_replacing_runs, before=before, staying=for_trends))
        tables_with_run_id = [table for table in reversed(metadata.sorted_tables) if "run_id" in table.c]
        pruned.kept_for_trends = [run_id for run_id in old if run_id in for_trends]
        pruned.runs = remove([run_id for run_id in old if run_id not in needed], before, tables_with_run_id)
        # A row of `dq_notices` for a failure that awaits its recovery message stays when its run is deleted. Delete
        # such leftover rows once they are no longer open.
        orphans = dq_notices.c.run_id.not_in(select(dq_runs.c.run_id)) & (dq_notices.c.reference_date < before)
        pruned.rows[dq_notices.name] += transact(partial(_delete, table=dq_notices, rows=orphans, dry_run=dry_run))
        for rows in store.read(partial(unneeded_profiles, before=before)):
            pruned.rows[dq_profiles.name] += transact(partial(_delete, table=dq_profiles, rows=rows, dry_run=dry_run))
    gone = set(pruned.runs)
    staying = [run_id for run_id in store.read(partial(_old_runs, before=samples_before)) if run_id not in gone]
    remove(staying, samples_before, [dq_errors])
    return pruned


def _is_old(before: datetime) -> ColumnElement[bool]:
    return (dq_runs.c.reference_date < before) & (dq_runs.c.status != RunStatus.RUNNING)


def _old_runs(connection: Connection, before: datetime) -> Sequence[str]:
    return connection.scalars(select(dq_runs.c.run_id).where(_is_old(before)).order_by(dq_runs.c.reference_date)).all()


def _sample_paths(connection: Connection, batch: Sequence[str], before: datetime) -> dict[str, str | None]:
    """For each run in `batch` that is still old, its own `samples.path`, which today's settings may no longer name.

    A run with samples turned off is left out, because a folder with its id under that path may be a quarantine's.
    """
    query = select(dq_runs.c.run_id, dq_runs.c.settings).where(dq_runs.c.run_id.in_(batch), _is_old(before))
    samples = {run_id: (saved or {}).get("samples", {}) for run_id, saved in connection.execute(query)}
    return {run_id: each.get("path") for run_id, each in samples.items() if each.get("enabled", True)}


def _remove(
    connection: Connection, batch: Sequence[str], before: datetime, tables: list[Table], *, dry_run: bool
) -> tuple[Sequence[str], dict[str, int]]:
    # The runs are selected again, and locked, because a run may have been restarted since it was listed.
    query = select(dq_runs.c.run_id).where(dq_runs.c.run_id.in_(batch), _is_old(before))
    run_ids = connection.scalars(query if dry_run else query.with_for_update()).all()
    rows = {table.name: _delete(connection, table, table.c.run_id.in_(run_ids), dry_run=dry_run) for table in tables}
    return run_ids, rows


def _delete(connection: Connection, table: Table, rows: ColumnElement[bool], *, dry_run: bool) -> int:
    if table is dq_notices:
        # Keep the record of an alert whose failure has not ended, so that a later pass can announce the recovery.
        rows &= ~dq_notices.c.is_open
    if dry_run:
        return connection.execute(select(func.count()).select_from(table).where(rows)).scalar_one()
    return connection.execute(table.delete().where(rows)).rowcount


def _needed_by_trends(store: Store, before: datetime, time_zone: str) -> set[str]:
    """The ids of the runs whose values a trend rule still needs as history.

    That is the history for the next run, for a rerun of the latest run, and for a rerun of any run from `before` on.
    """
    stored = {rule.rule_id: rule for rule in store.read_rules() if rule.expectation_type == TREND_CHECK}
    renamed = [rule for rule in stored.values() if rule.rule_set or _VARIABLE.search(rule.rule_id)]
    requests, wanted = [], defaultdict(list)
    for key, latest, as_run in store.read(_latest_trend_rules):
        written = [stored.get(as_run.rule_id), *(rule for rule in renamed if _runs_as(rule, as_run))]
        # Keep enough history for the rule as it last ran, and also for the rule as it is stored now, which may have
        # been edited to look further back.
        for rule in filter(None, [as_run, *written]):
            with suppress(RuleError):
                config = config_of(rule)
                assert isinstance(config, FollowsTrend)
                window = config.window_at(min(before, latest), time_zone)
                wanted[key].append(Span(before, min(span.start or span.end for span in window.spans())))
                requests.append(config.history_request(as_run, key, window))
    history = StoredHistory(store)
    requests += _at_seasonal_failures(history, requests)
    pasts, read = read_pasts(history, requests)
    for request, past in zip(requests, pasts, strict=True):
        # Keep every run from the oldest value that the rule needs up to `before`. That covers reruns of the dates in
        # between and, for a seasonal rule, the history of the other weekdays or hours.
        if past.points:
            wanted[request.series_key].append(Span(before, past.points[0].reference_date))
    return {point.run_id for point in read.union(*history.read(wanted).values())}


def _at_seasonal_failures(history: StoredHistory, requests: Sequence[HistoryRequest]) -> list[HistoryRequest]:
    """Extra history to keep for critical seasonal trend rules: what each would read on each date that it failed.

    A critical rule does not compare with failed values, so one that has failed for many Mondays needs far older Mondays
    than its usual window holds.
    """
    found = []
    for each in requests:
        if each.is_critical and isinstance(each.window, SeasonalWindow):
            spans = each.window.spans()
            reach = Span(spans[0].end, min(span.start or span.end for span in spans))
            points = history.read({each.series_key: [reach]})[each.series_key]
            dates = {point.reference_date for point in points if point.failed}
            found += [replace(each, window=each.window.at(date)) for date in dates]
    return found


def _with_replacing_runs(connection: Connection, before: datetime, staying: set[str]) -> set[str]:
    """The run ids in `staying`, plus those of the old runs whose results replaced the results of a run that is kept.

    If such an old run were deleted, the outdated results that it replaced would become current again.
    """
    last, earlier = dq_latest_results.c, dq_results.c
    is_same_date = last.partition_value.is_(None) & (earlier.reference_date == last.reference_date)
    replacing = (
        select(last.run_id, earlier.run_id, earlier.reference_date).distinct().where(last.reference_date < before)
    )
    replacing = replacing.where(earlier.rule_id == last.rule_id, earlier.execution_date < last.execution_date)
    pairs = [
        row
        for is_same_slice in (earlier.partition_value == last.partition_value, is_same_date)
        for row in connection.execute(replacing.where(is_same_slice, ~earlier.is_trial))
    ]
    kept = set(staying)
    while more := {run_id for run_id, other, date in pairs if date >= before or other in kept} - kept:
        kept |= more
    return kept


def _runs_as(written: Rule, as_run: Rule) -> bool:
    """Whether `as_run` came from the stored rule `written`, although their ids differ.

    A rule of a set runs with its table's name before its id, and variables in an id are filled in.
    """
    rule_id = id_on_table(as_run.table_name, written.rule_id) if written.rule_set else written.rule_id
    return bool(re.fullmatch(".*".join(map(re.escape, _VARIABLE.split(rule_id))), as_run.rule_id))


def _latest_trend_rules(connection: Connection) -> list[tuple[str, datetime, Rule]]:
    """For each history of each trend rule: the history's key, its latest reference date, and the rule as it ran then.

    A rule with `group_by` also has a history for each group of its latest result.
    """
    results = dq_results.c
    latest = (
        select(results.series_key, results.rule_id, func.max(results.reference_date).label("reference_date"))
        .where(results.expectation_type == TREND_CHECK, results.series_key.is_not(None), ~results.is_trial)
        .group_by(results.series_key, results.rule_id)
        .subquery()
    )
    fields = [results[name] for name in RULE_FIELDS]
    query = select(results.run_id, results.series_key, results.reference_date, *fields).where(
        *(results[column.name] == column for column in latest.c), ~results.is_trial
    )
    found = []
    for row in rows_of(connection, query):
        rule = rule_as_run(row)
        groups = sightings(connection, row["run_id"], rule.rule_id) if "group_by" in rule.kwargs else []
        found += [(key, row["reference_date"], rule) for key in (row["series_key"], *(g.series_key for g in groups))]
    return found
