"""A fake server for EMR Serverless, S3 and Secrets Manager.

To keep the fake honest, each EMR request and response is validated against botocore's model of the API.
"""

import json
import re
from urllib.parse import unquote

import botocore.session
from botocore.exceptions import ParamValidationError
from botocore.validate import validate_parameters

from airflow_dq_provider import DQEmrServerlessOperator
from tests.clouds.cloud import Cloud, CloudJob, RefusedError

ROLE = "arn:aws:iam::123456789012:role/dq"

_MODEL = botocore.session.get_session().get_service_model("emr-serverless")
_ACTIONS = {"StartJobRun": "submit", "GetJobRun": "poll", "CancelJobRun": "cancel"}
_STATES = {"queued": "QUEUED", "running": "RUNNING", "succeeded": "SUCCESS", "failed": "FAILED"}
# For each HTTP status with which a test refuses a request, this gives two (status, error code) pairs: the one that
# AWS's JSON services really send, and the one that S3 sends.
_ERRORS = {
    400: ((400, "ValidationException"), (400, "InvalidRequest")),
    401: ((403, "ExpiredTokenException"), (400, "ExpiredToken")),
    403: ((403, "AccessDeniedException"), (403, "AccessDenied")),
    404: ((404, "ResourceNotFoundException"), (404, "NoSuchBucket")),
    429: ((400, "ThrottlingException"), (503, "SlowDown")),
    503: ((500, "InternalServerException"), (500, "InternalError")),
}


def require_fit(value, shape):
    """Assert that a request or response fits its shape in botocore's model of the API.

    This also checks patterns, maximum lengths and enums, which botocore itself leaves to the real service.
    """
    if shape.type_name == "structure":
        validate_parameters(value, shape)
        inner = [(item, shape.members[name]) for name, item in value.items()]
    elif shape.type_name == "list":
        inner = [(item, shape.member) for item in value]
    elif shape.type_name == "map":
        inner = [*((key, shape.key) for key in value), *((item, shape.value) for item in value.values())]
    else:
        inner = []
    if shape.type_name == "string":
        assert re.fullmatch(shape.metadata.get("pattern", ".*"), value), f"{shape.name} does not match its pattern"
        assert len(value) <= shape.metadata.get("max", len(value)), f"{shape.name} is too long"
        assert value in (shape.enum or [value])
    for item, its_shape in inner:
        require_fit(item, its_shape)


class AwsCloud(Cloud):
    operator = DQEmrServerlessOperator
    conn_argument = "aws_conn_id"
    secret_name = "dq/secrets"
    unknown_field = (("run_options", {"timeout": 1}),)
    link = "https://console.aws.amazon.com/emr/home?region=eu-west-1#/serverless/applications/00app/job-runs/1"

    def arguments(self):
        return {
            "application_id": "00app",
            "execution_role_arn": ROLE,
            "staging": "s3://lake/dq",
            "secret": "dq/secrets",
        }

    def task_variables(self):
        # botocore's own retries are turned off, because they would really sleep and slow the tests down.
        extra = {"endpoint_url": self.url, "config_kwargs": {"retries": {"total_max_attempts": 1}}}
        extra |= {"region_name": "eu-west-1", "aws_session_token": self.login}
        fields = {"conn_type": "aws", "login": "made-up", "password": "made-up", "extra": extra}
        return {"AIRFLOW_CONN_AWS_DEFAULT": json.dumps(fields)}

    def job_variables(self):
        return {"AWS_ENDPOINT_URL": self.url, "AWS_SESSION_TOKEN": "job"}

    def answer(self, method, path, headers, body):
        login = headers["X-Amz-Security-Token"]
        service = re.search(r"/eu-west-1/([\w-]+)/aws4_request", headers["Authorization"])[1]
        try:
            if service == "s3":
                return self._s3(method, f"s3:/{unquote(path)}", login, body)
            if service == "secretsmanager":
                with self.action("secret", login):
                    return 200, {}, {"SecretString": self.secret(json.loads(body)["SecretId"])}
            return 200, {}, self._emr(method, path, login, json.loads(body or "{}"))
        except RefusedError as error:
            status, code = _ERRORS[error.status][service == "s3"]
            if service == "s3":
                return status, {}, f"<Error><Code>{code}</Code><Message>{error.message}</Message></Error>"
            return status, {"x-amzn-ErrorType": code}, {"__type": code, "message": error.message}

    def _s3(self, method, path, login, body):
        with self.action({"PUT": "upload", "DELETE": "delete"}[method], login):
            self.files.update({path: body}) if method == "PUT" else self.files.pop(path)
        return 200, {}, ""

    def _emr(self, method, path, login, given):
        [(operation, in_path)] = [
            (operation, found.groupdict())
            for operation in map(_MODEL.operation_model, _ACTIONS)
            if operation.http["method"] == method
            and (found := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", operation.http["requestUri"]), path))
        ]
        with self.action(_ACTIONS[operation.name], login):
            try:
                require_fit(given | in_path, operation.input_shape)
            except (AssertionError, ParamValidationError) as error:
                raise RefusedError(400, str(error)) from None
            reply = getattr(self, f"_{_ACTIONS[operation.name]}")(given | in_path)
        require_fit(reply, operation.output_shape)
        return reply

    def _submit(self, run):
        [defaults] = run["configurationOverrides"]["applicationConfiguration"]
        job = CloudJob(run, run["jobDriver"]["sparkSubmit"]["entryPoint"], defaults["properties"])
        return self._names(str(self.start(run["clientToken"], job)))

    def _poll(self, ids):
        job = self.numbered(ids["jobRunId"])
        state = {"state": _STATES.get(job.state, "CANCELLED"), "stateDetails": job.detail or "-"}
        times = dict.fromkeys(("createdAt", "updatedAt"), "2025-03-02T12:00:00Z")
        rest = {"createdBy": ROLE, "executionRole": ROLE, "releaseLabel": "emr-7.10.0"}
        return {"jobRun": self._names(ids["jobRunId"]) | state | times | rest | {"jobDriver": job.request["jobDriver"]}}

    def _cancel(self, ids):
        self.numbered(ids["jobRunId"]).state = "cancelled"
        return ids

    def _names(self, number):
        arn = f"arn:aws:emr-serverless:eu-west-1:123456789012:/applications/00app/jobruns/{number}"
        return {"applicationId": "00app", "jobRunId": number, "arn": arn}
