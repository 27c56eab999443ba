"""The FastAPI application that serves the Data Quality pages.

Airflow does not protect a plugin's routes, so the application itself requires a login.
"""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from threading import Thread
from zoneinfo import ZoneInfo

from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from airflow_dq_provider.common.errors import DQError
from airflow_dq_provider.web import (
    accepting,
    mutes,
    overview,
    rule_editing,
    rule_page,
    rules,
    run_now,
    runs,
    table_page,
    trying,
)
from airflow_dq_provider.web.access import refuse_cross_site
from airflow_dq_provider.web.rendering import compile_templates, rendered


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None, lifespan=_warmed_up, dependencies=[Depends(get_user), Depends(refuse_cross_site)])
    for part in (overview, runs, rules, rule_page, table_page, rule_editing, trying, mutes, accepting, run_now):
        app.include_router(part.router)
    for kind in (HTTPException, RequestValidationError, DQError):
        app.add_exception_handler(kind, _explain)
    return app


@asynccontextmanager
async def _warmed_up(_: FastAPI) -> AsyncIterator[None]:
    compile_templates()
    # `gc.freeze` makes the garbage collector skip the objects that exist so far. Without it, about every tenth page
    # waits 400 ms while the collector walks all that Airflow imported.
    gc.freeze()
    Thread(target=overview.fill_pass_count_cache, daemon=True).start()
    yield


def _explain(request: Request, error: Exception) -> Response:
    status, text = 503, str(error)
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, text = 400, "\n".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    shown = {"code": status, "title": HTTPStatus(status).phrase, "text": text, "is_of_a_form": request.method == "POST"}
    rights = getattr(request.state, "dq_rights", None)
    return rendered(request, "error.html", status, rights=rights, zone=ZoneInfo("UTC"), **shown)
