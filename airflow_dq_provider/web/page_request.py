"""What the pages share for handling a request: the settings, the store, the user's rights, forms and pagination."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import parse_qs
from zoneinfo import ZoneInfo

from airflow.api_fastapi.core_api.security import GetUserDep
from airflow.configuration import conf
from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from airflow_dq_provider.checks.registry import load_check_modules
from airflow_dq_provider.common.durations import parse_duration
from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.hooks.bundles import fetched_bundles
from airflow_dq_provider.hooks.settings import TaskSettings, settings_file
from airflow_dq_provider.rules.changes import Author
from airflow_dq_provider.settings.settings import StoreSettings
from airflow_dq_provider.store import Store
from airflow_dq_provider.store.pass_counts import Tallies
from airflow_dq_provider.store.points import without_compiling
from airflow_dq_provider.web.access import Rights, ad_hoc_dag_id
from airflow_dq_provider.web.rendering import Pages, rendered

T = TypeVar("T")

PageNumber = Annotated[int, Query(ge=1, le=10**6)]
_MOST_FORM_BYTES = 20 * 2**20


class Site:
    """The settings and the results store that the pages use.

    The settings are read again for each request, so a changed Airflow connection needs no restart of the API server.
    """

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
    found = settings_file(dags_folder, conf.get("dq", "config") or os.environ.get("DQ_CONFIG") or None)
    if not found and (bundles := fetched_bundles()):
        # No settings file was found, but the tasks may have one in a DAG bundle. Do not fall back to the defaults: the
        # pages could then show and edit another database schema than the tasks use.
        raise UsageError(
            f"The pages cannot read settings from the DAG bundle {bundles[0]!r}. Put a copy of the tasks' settings "
            "file on the API server, and name it as [dq] config. If the tasks have no such file, name an empty one."
        )
    return found


@lru_cache(maxsize=1)
def _opened(settings: StoreSettings) -> tuple[Store, Tallies]:
    return Store.from_settings(settings), Tallies()


class _Visit:
    """One request of a user who has logged in. A route gets it by declaring a parameter of the type `Visit`."""

    def __init__(self, request: Request, user: GetUserDep) -> None:
        self._request = request
        # The rights are also kept on the request, for the page that explains an error.
        self.rights = request.state.dq_rights = Rights(user)
        self.author = Author(user.get_name(), "Airflow")
        if not self.rights.may_enter:
            raise HTTPException(403, "These pages need the right to read DAG runs. Ask an administrator of Airflow.")

    @cached_property
    def site(self) -> Site:
        return Site()

    def read(self, work: Callable[[Connection], T]) -> T:
        def without_jit(connection: Connection) -> T:
            without_compiling(connection)
            return work(connection)

        return self.site.store.read(without_jit)

    def show(self, template: str, status: int = 200, **values: Any) -> Response:
        return rendered(self._request, template, status, rights=self.rights, zone=self.site.zone, **values)

    def go_to(self, page: str, **query: object) -> Response:
        return RedirectResponse(Pages(self._request).url(page, **query), 303)


Visit = Annotated[_Visit, Depends(_Visit)]


def require_editor(visit: Visit) -> None:
    if not visit.rights.may_edit:
        raise HTTPException(403, f"Changing rules and mutes needs the right to edit the DAG {ad_hoc_dag_id()}.")


def require_runner(visit: Visit) -> None:
    if not visit.rights.may_run:
        raise HTTPException(403, f"Starting a run needs the right to trigger the DAG {ad_hoc_dag_id()}.")


async def _posted(request: Request) -> dict[str, str]:
    """The fields of a posted form. The values of a field that is sent several times are joined by newlines."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MOST_FORM_BYTES:
            raise HTTPException(413, "The form holds more than 20 MB. Use `dqctl rules import` for this rule.")
    fields = parse_qs(body.decode(errors="replace"), keep_blank_values=True)
    return {name: "\n".join(values).replace("\r\n", "\n") for name, values in fields.items()}


Posted = Annotated[dict[str, str], Depends(_posted)]


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    has_more: bool

    @classmethod
    def of(cls, items: Sequence[T], number: int, size: int) -> "Page[T]":
        return cls.fetched(lambda limit, offset: items[offset : offset + limit], number, size)

    @classmethod
    def fetched(cls, fetch: Callable[[int, int], Sequence[T]], number: int, size: int) -> "Page[T]":
        """Read page `number` (counted from 1) of a long list, by calling `fetch(limit, offset)`.

        One item more than `size` is fetched, to learn whether there is a next page.
        """
        items = fetch(size + 1, (number - 1) * size)
        return cls(items[:size], number, len(items) > size)
