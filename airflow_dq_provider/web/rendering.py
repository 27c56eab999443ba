"""Rendering a template as an HTTP response, and building the URLs that pages link to."""

import re
from base64 import b64encode
from dataclasses import dataclass
from hashlib import sha256
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from uuid import uuid4

from fastapi import Request
from fastapi.responses import HTMLResponse
from markupsafe import Markup, escape

from airflow_dq_provider.provider_info import PAGES_PATH
from airflow_dq_provider.reports.differences import differences
from airflow_dq_provider.reports.html import environment
from airflow_dq_provider.web.access import ad_hoc_dag_id


def _prose(docstring: str) -> Markup:
    """A check's Markdown description as HTML: code spans become <code>, and links to the docs become plain text."""
    unlinked = re.sub(r"\[([^]]+)]\([^)]+\)", r"\1", docstring)
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(unlinked))))


_TEMPLATES = environment(__name__.rpartition(".")[0])
_TEMPLATES.filters["prose"] = _prose
_TEMPLATES.globals |= {"differences": differences, "new_token": uuid4, "ad_hoc_dag_id": ad_hoc_dag_id}
_TEMPLATES.tests["about"] = lambda mistake, key: re.match(rf"'?{re.escape(key)}\b", mistake)
_SCRIPTS = " ".join(
    f"'sha256-{b64encode(sha256(_TEMPLATES.get_template(name).render().encode()).digest()).decode()}'"
    for name in ("framing.js", "forms.js")
)
_HEADERS = {
    # If some text is ever left unescaped, this policy still keeps it from running a script, loading a resource or
    # posting a form to another site.
    "Content-Security-Policy": f"default-src 'none'; style-src 'unsafe-inline'; script-src {_SCRIPTS}; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'self'; base-uri 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Pages:
    """Builds the URLs of pages. Rule ids and run ids go in the query string, because they may hold slashes."""

    request: Request

    def url(self, page: str, /, **query: object) -> str:
        given = urlencode({key: value for key, value in query.items() if value not in (None, "")})
        return f"{self.request.scope['root_path']}/{page}{'?' * bool(given)}{given}"

    def here(self, **changes: object) -> str:
        page = self.request.url.path.rpartition("/")[2]
        return self.url(page, **{**self.request.query_params, "done": None, **changes})

    def login_url(self) -> str:
        """The URL of Airflow's login page, set to return the user to the current page afterwards.

        A redirect cannot repeat a POST, so after a posted form the user returns to the page that showed the form.
        """
        is_posted = self.request.method == "POST"
        back = urlsplit(self.request.headers.get("referer", self.url("")) if is_posted else str(self.request.url))
        return (
            f"{self.airflow_url()}api/v2/auth/login?{urlencode({'next': back._replace(scheme='', netloc='').geturl()})}"
        )

    def airflow_url(
        self,
        dag_id: str | None = None,
        dag_run_id: str | None = None,
        task_id: str | None = None,
        map_index: int | None = None,
    ) -> str:
        mapped = None if map_index in (None, -1) else str(map_index)
        steps = {"dags": dag_id, "runs": dag_run_id, "tasks": task_id, "mapped": mapped}
        path = "/".join(f"{step}/{quote(name, safe='')}" for step, name in steps.items() if name)
        return f"{self.request.scope['root_path'].removesuffix(PAGES_PATH)}/{path}"


def compile_templates() -> None:
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def rendered(request: Request, template: str, status: int, **values: Any) -> HTMLResponse:
    text = _TEMPLATES.get_template(template).render(pages=Pages(request), query=request.query_params, **values)
    return HTMLResponse(text.encode(errors="backslashreplace"), status, _HEADERS)
