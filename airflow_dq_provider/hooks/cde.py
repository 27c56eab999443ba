"""An Airflow hook for the Jobs API of Cloudera Data Engineering (CDE), a service that runs Spark jobs."""

import ssl
import time
from collections.abc import Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

import httpx
from airflow.sdk import BaseHook, Connection
from airflow.sdk.log import mask_secret
from tenacity import RetryCallState, Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from airflow_dq_provider.common.errors import DQError, SparkError, UsageError
from airflow_dq_provider.hooks.connections import find_connection

DEFAULT_CDE_CONNECTION = "dq_cde_default"

ATTEMPTS = 9
RATE_LIMIT_WAIT_SECONDS = 4
RATE_LIMIT_PATIENCE_SECONDS = 2 * 60 * 60
KILL_WAIT_SECONDS = 10

_TOKEN_PATH = "/gateway/authtkn/knoxtoken/api/v1/token"
_TOKEN_MARGIN_SECONDS = 60
_REQUEST_SECONDS = 300


class _ServerDownError(SparkError):
    pass


class _RateLimitError(SparkError):
    def __init__(self, message: str, retry_after: str) -> None:
        super().__init__(message)
        self.wait_seconds = max(int(retry_after), 1) if retry_after.isdecimal() else RATE_LIMIT_WAIT_SECONDS


class DQCdeHook(BaseHook):
    """Starts, watches and stops CDE job runs. It logs in with a workload user and password."""

    conn_name_attr = "cde_conn_id"
    default_conn_name = DEFAULT_CDE_CONNECTION
    conn_type = "dq_cde"
    hook_name = "Data quality on Cloudera Data Engineering"

    def __init__(self, cde_conn_id: str = DEFAULT_CDE_CONNECTION) -> None:
        super().__init__()
        self.cde_conn_id = cde_conn_id
        self._token = ""
        self._token_ends = 0.0

    def submit(self, job_name: str, spark_overrides: Mapping[str, Any], request_id: str) -> int:
        """Start a job run and return its id. If CDE has already seen `request_id`, it starts no second job run."""
        body = {"variables": {}, "overrides": {"spark": spark_overrides}, "user": None, "requestID": request_id}
        return int(_field(self._call("POST", f"/jobs/{quote(job_name, safe='')}/run", json=body), "id"))

    def status(self, job_run_id: int) -> str:
        return str(_field(self._call("GET", f"/job-runs/{job_run_id}"), "status"))

    def kill(self, job_run_id: int) -> None:
        """Ask CDE to stop a job run. The request is not retried, because the Airflow task is already ending."""
        self._call("POST", f"/job-runs/{job_run_id}/kill", may_retry=False)

    def test_connection(self) -> tuple[bool, str]:
        try:
            return True, f"Reached {_field(self._call('GET', '/info', may_retry=False), 'appName')}."
        except DQError as error:
            return False, str(error)

    @cached_property
    def api_url(self) -> httpx.URL:
        url = self._checked_url(self._connection.host or "")
        return url.copy_with(path="/api/v1" if _is_in_cluster(url) else url.path.rstrip("/") or "/dex/api/v1")

    @cached_property
    def token_url(self) -> httpx.URL:
        if given := self._extra.get("auth_url"):
            return self._checked_url(given)
        return self.api_url.copy_with(host=f"service.{self.api_url.host.partition('.')[2]}", path=_TOKEN_PATH)

    @cached_property
    def _connection(self) -> Connection:
        return find_connection(self.cde_conn_id)

    @cached_property
    def _extra(self) -> dict[str, Any]:
        return self._connection.extra_dejson

    def _checked_url(self, text: str) -> httpx.URL:
        try:
            url = httpx.URL(text.strip() if "://" in text else f"https://{text.strip()}")
        except httpx.InvalidURL:
            url = httpx.URL()
        stays_inside = url.host in ("localhost", "127.0.0.1", "::1") or _is_in_cluster(url)
        if not url.host or url.userinfo or not (url.scheme == "https" or (url.scheme == "http" and stays_inside)):
            raise UsageError(
                f"Connection {self.cde_conn_id!r} needs an https:// URL with no password in it, "
                "such as the virtual cluster's Jobs API URL."
            )
        return url

    def _call(self, method: str, path: str, *, may_retry: bool = True, json: object = None) -> httpx.Response:
        url = f"{self.api_url}{path}"
        reply = self._send(method, url, may_retry, json=json, headers=self._authorization(may_retry))
        # The access token was revoked, or expired while the request was being retried. Get a new token, and send the
        # request once more.
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            self._token_ends = 0
            reply = self._send(method, url, may_retry, json=json, headers=self._authorization(may_retry))
        already_submitted = reply.status_code == httpx.codes.CONFLICT and json is not None
        return reply if already_submitted else _successful(reply)

    def _authorization(self, may_retry: bool) -> dict[str, str]:
        if _is_in_cluster(self.api_url):
            return {}
        if time.time() > self._token_ends - _TOKEN_MARGIN_SECONDS:
            login = (self._connection.login or "", self._connection.password or "")
            reply = _successful(self._send("GET", str(self.token_url), may_retry, auth=login))
            self._token = _field(reply, "access_token")
            mask_secret(self._token)
            # Despite its name, `expires_in` is a point in time, in milliseconds since 1970.
            self._token_ends = int(_field(reply, "expires_in")) / 1000
        return {"Authorization": f"Bearer {self._token}"}

    def _send(self, method: str, url: str, may_retry: bool, **request: Any) -> httpx.Response:
        """Make a request. With `may_retry`, wait out a rate limit, and try again if the server fails or is down."""
        timeout = _REQUEST_SECONDS if may_retry else KILL_WAIT_SECONDS
        gives_up_at = time.monotonic() + RATE_LIMIT_PATIENCE_SECONDS

        def once() -> httpx.Response:
            failure = f"CDE did not answer {method} {url} "
            try:
                reply = httpx.request(method, url, verify=self._ssl_context, timeout=timeout, **request)
            except httpx.TransportError as error:
                raise _ServerDownError(f"{failure}({type(error).__name__}: {error}).") from None
            if reply.status_code == httpx.codes.TOO_MANY_REQUESTS:
                raise _RateLimitError(f"{failure}(HTTP {reply.status_code}).", reply.headers.get("Retry-After", ""))
            if reply.is_server_error:
                raise _ServerDownError(f"{failure}(HTTP {reply.status_code}).")
            return reply

        retrying = Retrying(sleep=time.sleep, before_sleep=self._log_retry, reraise=True)
        while_down = retrying.copy(
            retry=retry_if_exception_type(_ServerDownError), wait=wait_exponential(), stop=stop_after_attempt(ATTEMPTS)
        )
        while_limited = retrying.copy(
            retry=retry_if_exception_type(_RateLimitError),
            wait=lambda state: _error_of(state).wait_seconds,
            stop=lambda state: time.monotonic() + state.upcoming_sleep >= gives_up_at,
        )
        return while_down(while_limited, once) if may_retry else once()

    def _log_retry(self, state: RetryCallState) -> None:
        self.log.warning("%s Trying again in %d s.", _error_of(state), state.upcoming_sleep)

    @cached_property
    def _ssl_context(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._extra.get("ca_cert_path") or None)
        except OSError as error:
            raise UsageError(f"Cannot read ca_cert_path of connection {self.cde_conn_id!r}: {error}") from None


def _error_of(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.exception()


def _is_in_cluster(url: httpx.URL) -> bool:
    return url.host.endswith((".svc", ".svc.cluster.local"))


def _successful(reply: httpx.Response) -> httpx.Response:
    if reply.is_success:
        return reply
    refused = reply.status_code in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)
    remedy = "the workload user and password" if refused else "the Jobs API URL, job_name and the overrides"
    raise UsageError(f"CDE answered {reply.request.method} {reply.url} with HTTP {reply.status_code}. Check {remedy}.")


def _field(reply: httpx.Response, name: str) -> Any:
    try:
        return reply.json()[name]
    except (ValueError, KeyError, TypeError):
        raise SparkError(f"CDE's answer to {reply.url} has no {name!r}. Check the connection's URL.") from None
