"""The store and the settings that the pages show, from the section [dq] of Airflow's configuration."""

import os
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

from airflow.configuration import conf

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.settings import TaskSettings, settings_file
from airflow_dq_provider.settings.settings import StoreSettings
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.pass_counts import Tallies


class Site:
    """The settings and the store of the pages. They are read for each request, so a new connection needs no restart."""

    def __init__(self) -> None:
        self.settings = TaskSettings.read(_settings_file(), conf.get("dq", "conn_id"), {})
        self.store, self.tallies = _opened(self.settings.store_settings)
        self.zone = ZoneInfo(self.settings.own.time_zone)
        self.sources = self.settings.source_names

    def load_checks(self) -> None:
        load_check_modules(self.settings.only("check_modules").check_modules, self.settings.document.folder)

    def stale_before(self, now: datetime) -> datetime:
        try:
            return now - parse_duration(conf.get_mandatory_value("dq", "stale_after"))
        except (ValueError, OverflowError) as error:
            raise UsageError(f"In Airflow's configuration, [dq] stale_after {error}.") from None


def _settings_file() -> Path | None:
    dags_folder = Path(conf.get_mandatory_value("core", "dags_folder")).expanduser()
    return settings_file(dags_folder, conf.get("dq", "config") or os.environ.get("DQ_CONFIG") or None)


@lru_cache(maxsize=1)
def _opened(settings: StoreSettings) -> tuple[Store, Tallies]:
    return Store.from_settings(settings), Tallies()
