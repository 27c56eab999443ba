"""What the clouds' job services share: a job is one uploaded script, and each request may have to be repeated."""

import logging
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from http import HTTPStatus
from typing import Any, ClassVar, TypeVar
from uuid import uuid4

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from airflow_dq_provider.common.errors import DQError, SparkError, UsageError
from airflow_dq_provider.hooks.settings import TaskSettings
from airflow_dq_provider.launchers.archives import job_requirements, single_script
from airflow_dq_provider.launchers.jobs import Job, JobService, JobState, try_briefly
from airflow_dq_provider.runner.request import Request

ATTEMPTS = 9

T = TypeVar("T")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submission:
    script: str  # Where the script has been uploaded.
    name: str  # A name to show for the job.
    # An idempotency token. A request that is repeated carries the same token, so the service starts only one job.
    token: str
    # The Spark options that hold no secret. The job's driver sets the secret ones itself.
    spark_options: dict[str, str]
    requirements: list[str]  # The packages that the job needs beside Spark, for a service that installs them.


@dataclass(kw_only=True)
class CloudService(JobService):
    """A service that runs an uploaded Python script.

    A subclass makes each request once, and lets its library's errors pass. This class repeats and explains them.
    """

    staging_form: ClassVar[str]  # A regular expression for `staging`.
    staging_example: ClassVar[str]
    # A regular expression for the start of an output's path. Other paths are on the job's own disk.
    lasting_path: ClassVar[str] = r"(?!file:)[A-Za-z][\w+.-]*://"

    staging: str  # The folder to which scripts are uploaded.
    secret: str  # The name of the secret, in the cloud's own vault, that holds the driver's secrets.
    conf: dict[str, Any] = field(default_factory=dict, repr=False)  # Spark options that win over the settings'.
    # Further fields that the user wants in the request that starts the job.
    options: dict[str, Any] = field(default_factory=dict, repr=False)

    @abstractmethod
    def connect(self) -> Any:
        """Build the vendor's Airflow hook, which the other methods find as `self.hook`."""

    @abstractmethod
    def upload(self, path: str, content: bytes) -> None: ...

    @abstractmethod
    def delete(self, path: str) -> None: ...

    @abstractmethod
    def submit(self, submission: Submission) -> Job: ...

    @abstractmethod
    def state(self, job: Job) -> JobState: ...

    @abstractmethod
    def stop(self, job: Job) -> None: ...

    @abstractmethod
    def secret_source(self) -> str:
        """Where the driver finds its secrets, in a form that `read_secrets` of `runner/secret_sources.py` takes."""

    @abstractmethod
    def http_status(self, error: BaseException) -> int | None:
        """The HTTP status that an error of the vendor's library stands for: 503 if there was no answer."""

    @cached_property
    def hook(self) -> Any:
        return self.connect()

    def start(self, request: Request, settings: TaskSettings) -> Job:
        if not re.fullmatch(self.staging_form, self.staging):
            raise UsageError(f"staging is {self.staging!r}. Name a folder such as {self.staging_example}.")
        self._require_lasting_outputs(settings)
        settings = settings.with_spark_options(self.conf)
        source = self._patiently("connect", self.secret_source)
        content = single_script(request.to_spec(settings.document), settings.code_only(), source)
        token = uuid4().hex
        script = f"{self.staging.rstrip('/')}/dq_{token}.py"
        name, plain = f"dq {request.run.run_id}"[:256], settings.spark_options()[0]
        store_driver = "psycopg[binary]" if settings.store_settings.url.startswith("postgres") else "pymysql"
        submission = Submission(script, name, token, plain, [*job_requirements(), store_driver])
        self._patiently(f"upload {script}", lambda: self.upload(script, content))
        try:
            return replace(self._patiently("start the job", lambda: self.submit(submission)), script=script)
        except BaseException:
            # The request may have started a job although its answer was lost. Such a job does no harm: it finds that
            # its script is deleted, or that its run has ended.
            try_briefly(lambda: self.clean_up(Job("", script=script)), f"{script} may be left behind. Delete it.")
            raise

    def poll(self, job: Job) -> JobState:
        return self._patiently(f"get the state of {job.id}", lambda: self.state(job))

    def cancel(self, job: Job) -> None:
        self._patiently(f"stop {job.id}", lambda: self.stop(job))

    def clean_up(self, job: Job) -> None:
        self._patiently(f"delete {job.script}", lambda: self.delete(job.script))

    def with_options(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """`request`, with the user's `options` added at every depth."""
        return _merged(self.options, request)

    def _require_lasting_outputs(self, settings: TaskSettings) -> None:
        for setting, path in settings.output_paths().items():
            if not re.match(self.lasting_path, path):
                raise UsageError(
                    f"{setting} is a path on the job's own disk, so its rows would be lost when the job ends. "
                    "Give the URL of a folder in an object store."
                )

    def _patiently(self, action: str, request: Callable[[], T]) -> T:
        """Make a request, and repeat it while the service throttles, fails or does not answer."""

        def logged_in() -> T:
            try:
                return request()
            except Exception as error:
                if self._status_of(error) not in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                    raise
            # A token may have expired. A new hook reads the connection again, and logs in again.
            with suppress(AttributeError):
                del self.hook
            return request()

        def log(state: RetryCallState) -> None:
            error = state.outcome and state.outcome.exception()
            _log.warning("Could not %s: %s Trying again in %d s.", action, error, state.upcoming_sleep)

        retrying = Retrying(
            retry=retry_if_exception(lambda error: _may_pass(self._status_of(error))),
            wait=wait_exponential(),
            stop=stop_after_attempt(ATTEMPTS),
            sleep=time.sleep,
            before_sleep=log,
            reraise=True,
        )
        try:
            return retrying(logged_in)
        except DQError:
            raise
        except Exception as error:
            status, failure = self._status_of(error), f"{self.title}: could not {action}: {error}"
            if status is None or _may_pass(status):
                raise SparkError(failure) from None
            is_denied = status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
            remedy = "the connection's credentials and their rights" if is_denied else "the task's arguments"
            raise UsageError(f"{failure}\nCheck {remedy}.") from None

    def _status_of(self, error: BaseException) -> int | None:
        # Airflow stops or times out a task by raising something that is not an Exception. That must be passed on, and
        # never be taken for a failed request.
        if not isinstance(error, Exception):
            return None
        return next(filter(None, map(self.http_status, _with_causes(error))), None)


def _may_pass(status: int | None) -> bool:
    return status is not None and (status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in (408, 429))


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and the chain of its causes. An Airflow hook may wrap the error that has the HTTP status."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _merged(given: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**given, **own}
    for key in given.keys() & own.keys():
        if isinstance(given[key], Mapping) and isinstance(own[key], Mapping):
            merged[key] = _merged(given[key], own[key])
        elif isinstance(given[key], list) and isinstance(own[key], list):
            merged[key] = [*given[key], *own[key]]
    return merged
