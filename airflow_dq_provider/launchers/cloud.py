"""The base class of the Databricks, EMR Serverless and Dataproc launchers.

It uploads a job as one Python script, and retries the requests to the service that fail for a temporary reason.
"""

import logging
import re
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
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
_DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)

T = TypeVar("T")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submission:
    script: str  # The path or URL to which the job's script has been uploaded.
    name: str  # The job's name, as the service's console shows it.
    # An idempotency token. A request that is repeated carries the same token, so the service starts only one job.
    token: str
    # The Spark options that hold no secret. Secret options stay out of the request to the cloud, and the Spark driver
    # sets them once it runs.
    spark_options: dict[str, str]
    # The Python packages that the job needs. Databricks installs them; on the other clouds the job's image must have
    # them.
    requirements: list[str]


@dataclass(kw_only=True)
class CloudService(JobService):
    """A cloud service that runs an uploaded Python script as a Spark job.

    A subclass calls the vendor's library with no retries and no error handling. This base class retries the temporary
    failures, and turns the library's errors into messages for the user.
    """

    staging_form: ClassVar[str]  # A regular expression that `staging`, the folder for uploaded scripts, must match.
    staging_example: ClassVar[str]
    # A regular expression that the start of every output path must match, such as `s3://`. Any other path is on the
    # job's own disk, where the rows would be lost when the job ends.
    lasting_path: ClassVar[str] = r"(?!file:)[A-Za-z][\w+.-]*://"

    staging: str  # The folder to which scripts are uploaded.
    secret: str  # The name of the secret, in the cloud's own vault, that holds the driver's secrets.
    # The task's own Spark options, which win over the `spark_options` of the settings file.
    conf: dict[str, Any] = field(default_factory=dict, repr=False)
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
        """Text that tells the Spark driver where to fetch its secrets, such as `aws:<region>:<secret name>`.

        `read_secrets` of `runner/secret_sources.py` reads this form.
        """

    @abstractmethod
    def http_status(self, error: BaseException) -> int | None:
        """The HTTP status that an error of the vendor's library stands for, which decides whether to retry.

        It is 503 if the service did not answer, and None if the error has no status.
        """

    @cached_property
    def hook(self) -> Any:
        return self.connect()

    def start(self, request: Request, settings: TaskSettings) -> Job:
        if not re.fullmatch(self.staging_form, self.staging):
            raise UsageError(f"staging is {self.staging!r}. Name a folder such as {self.staging_example}.")
        self._require_lasting_outputs(settings)
        settings = settings.with_spark_options(self.conf)
        source = self._with_retries("connect", self.secret_source)
        content = single_script(request.to_spec(settings.document), settings.code_only(), source)
        token = uuid4().hex
        script = f"{self.staging.rstrip('/')}/dq_{token}.py"
        name, plain = f"dq {request.run.run_id}"[:256], settings.spark_options()[0]
        store_driver = "psycopg[binary]" if settings.store_settings.url.startswith("postgres") else "pymysql"
        submission = Submission(script, name, token, plain, [*job_requirements(), store_driver])
        self._with_retries(f"upload {script}", lambda: self.upload(script, content))
        try:
            return replace(self._with_retries("start the job", lambda: self.submit(submission)), script=script)
        except BaseException:
            # Starting the job failed, so delete its uploaded script. The cloud may have started the job all the same,
            # if only its answer was lost. Such a job does no harm: it finds that its script is gone, or that its run
            # has ended.
            try_briefly(lambda: self.clean_up(Job("", script=script)), f"{script} may be left behind. Delete it.")
            raise

    def poll(self, job: Job) -> JobState:
        return self._with_retries(f"get the state of {job.id}", lambda: self.state(job))

    def cancel(self, job: Job) -> None:
        self._with_retries(f"stop {job.id}", lambda: self.stop(job))

    def clean_up(self, job: Job) -> None:
        self._with_retries(f"delete {job.script}", lambda: self.delete(job.script))

    def with_options(self, request: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """The request that starts the job, merged with the user's `options` and with `defaults`.

        Nested mappings are merged and lists are joined. For any other key, `request` wins over `options`, and
        `options` win over `defaults`.
        """
        return _merged(_merged(defaults or {}, self.options), request)

    def _require_lasting_outputs(self, settings: TaskSettings) -> None:
        for setting, path in settings.output_paths().items():
            if not re.match(self.lasting_path, path):
                raise UsageError(
                    f"{setting} is a path on the job's own disk, so its rows would be lost when the job ends. "
                    "Give the URL of a folder in an object store."
                )

    def _with_retries(self, action: str, request: Callable[[], T]) -> T:
        """Make a request, and repeat it while the service throttles, fails or does not answer."""

        def log(state: RetryCallState) -> None:
            error = state.outcome and state.outcome.exception()
            _log.warning("Could not %s: %s Trying again in %d s.", action, error, state.upcoming_sleep)

        # After a 401 or 403, a token may have expired. The cached hook is dropped, so that the second try builds a new
        # hook, which reads the connection and logs in again.
        with_new_login = Retrying(
            retry=retry_if_exception(lambda error: self._status_of(error) in _DENIED),
            stop=stop_after_attempt(2),
            before_sleep=lambda _: vars(self).pop("hook", None),
            reraise=True,
        )
        while_down = Retrying(
            retry=retry_if_exception(lambda error: _is_temporary(self._status_of(error))),
            wait=wait_exponential(),
            stop=stop_after_attempt(ATTEMPTS),
            sleep=time.sleep,
            before_sleep=log,
            reraise=True,
        )
        try:
            return while_down(lambda: with_new_login(request))
        except DQError:
            raise
        except Exception as error:
            status, failure = self._status_of(error), f"{self.title}: could not {action}: {error}"
            if status is None or _is_temporary(status):
                raise SparkError(failure) from None
            remedy = "the connection's credentials and their rights" if status in _DENIED else "the task's arguments"
            raise UsageError(f"{failure}\nCheck {remedy}.") from None

    def _status_of(self, error: BaseException) -> int | None:
        # Airflow stops or times out a task by raising a BaseException that is not an Exception. Such an error is given
        # no HTTP status, so that it is never retried like a failed request.
        if not isinstance(error, Exception):
            return None
        return next(filter(None, map(self.http_status, _with_causes(error))), None)


def _is_temporary(status: int | None) -> bool:
    return status is not None and (status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in (408, 429))


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error and the chain of its causes, as an Airflow hook may wrap the error that has the HTTP status."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**base, **overrides}
    for key in base.keys() & overrides.keys():
        if isinstance(base[key], Mapping) and isinstance(overrides[key], Mapping):
            merged[key] = _merged(base[key], overrides[key])
        elif isinstance(base[key], list) and isinstance(overrides[key], list):
            merged[key] = [*base[key], *overrides[key]]
    return merged
