"""The pages as one application. Airflow leaves a plugin's routes open, so the login is required here, for all."""

from http import HTTPStatus
from zoneinfo import ZoneInfo

from airflow.api_fastapi.core_api.security import get_user
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from airflow_dq_provider.model.errors import DQError
from airflow_dq_provider.web import editing, launching, muting, overview, rules, runs
from airflow_dq_provider.web.access import refuse_cross_site
from airflow_dq_provider.web.rendering import rendered


def create_app() -> FastAPI:
    app = FastAPI(openapi_url=None, dependencies=[Depends(get_user), Depends(refuse_cross_site)])
    for part in (overview, runs, rules, editing, muting, launching):
        app.include_router(part.router)
    for kind in (HTTPException, RequestValidationError, DQError):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    status, text = 503, str(error)
    if isinstance(error, HTTPException):
        status, text = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, text = 400, "\n".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
    title = HTTPStatus(status).phrase
    return rendered(
        request, "error.html", status, code=status, title=title, text=text, rights=None, zone=ZoneInfo("UTC")
    )
