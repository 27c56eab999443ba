"""A fake Databricks workspace.

To keep the fake honest, requests and responses pass through the classes of Databricks' own SDK.
"""

import json
from base64 import b64decode, b64encode
from inspect import signature
from urllib.parse import parse_qsl, urlsplit

from databricks.sdk.service import jobs, workspace

from airflow_dq_provider import DQDatabricksOperator
from tests.clouds.cloud import Cloud, CloudJob, RefusedError

# This maps each API path to the fake cloud's name for the action, and to the SDK method that sends such a request. The
# request's fields are checked against that method's signature.
_CALLS = {
    "/api/2.0/workspace/mkdirs": ("upload", workspace.WorkspaceAPI.mkdirs),
    "/api/2.0/workspace/import": ("upload", workspace.WorkspaceAPI.import_),
    "/api/2.0/workspace/delete": ("delete", workspace.WorkspaceAPI.delete),
    "/api/2.0/secrets/get": ("secret", workspace.SecretsAPI.get_secret),
    "/api/2.2/jobs/runs/submit": ("submit", jobs.JobsAPI.submit),
    "/api/2.2/jobs/runs/get": ("poll", jobs.JobsAPI.get_run),
    "/api/2.2/jobs/runs/cancel": ("cancel", jobs.JobsAPI.cancel_run),
}
_STATES = {
    "queued": ("QUEUED", None),
    "running": ("RUNNING", None),
    "succeeded": ("TERMINATED", "SUCCESS"),
    "failed": ("INTERNAL_ERROR", "FAILED"),
    "cancelled": ("TERMINATED", "CANCELED"),
}


class DatabricksCloud(Cloud):
    operator = DQDatabricksOperator
    conn_argument = "databricks_conn_id"
    secret_name = "dq/secrets"
    unknown_field = (("run_options", {"timeout": 1}),)
    link = "/#job/7/run/1"

    def arguments(self):
        return {"staging": "/Workspace/dq/", "secret": "dq/secrets"}

    def task_variables(self):
        port = urlsplit(self.url).port
        fields = {"conn_type": "databricks", "host": "127.0.0.1", "port": port, "schema": "http"}
        return {"AIRFLOW_CONN_DATABRICKS_DEFAULT": json.dumps({**fields, "password": self.login})}

    def job_variables(self):
        return {"DATABRICKS_HOST": self.url, "DATABRICKS_TOKEN": "job", "DATABRICKS_RUNTIME_VERSION": "17.3"}

    def answer(self, method, path, headers, body):
        url = urlsplit(path)
        if url.path not in _CALLS:
            return 404, {}, {"error_code": "ENDPOINT_NOT_FOUND", "message": "There is no such API."}
        action, sdk_method = _CALLS[url.path]
        given = json.loads(body) if method == "POST" else dict(parse_qsl(url.query))
        try:
            with self.action(action, headers["Authorization"].removeprefix("Bearer ")):
                signature(sdk_method).bind(None, **given)
                reply = getattr(self, f"_{sdk_method.__name__}")(**given)
            return 200, {}, reply.as_dict() if reply else {}
        except RefusedError as error:
            # Databricks answers an expired token with 403 and not 401, so this fake does too.
            return 403 if error.status == 401 else error.status, {}, {"error_code": "ERROR", "message": error.message}
        except (AssertionError, TypeError, ValueError) as error:
            return 400, {}, {"error_code": "INVALID_PARAMETER_VALUE", "message": str(error)}

    def _mkdirs(self, path):
        self.made_folder = path

    def _import_(self, path, content, format, overwrite):  # noqa: A002
        assert path.rpartition("/")[0] == self.made_folder
        assert workspace.ImportFormat(format) is workspace.ImportFormat.AUTO
        assert len(content) < 10_000_000
        self.files[path] = b64decode(content)

    def _delete(self, path):
        del self.files[path]

    def _get_secret(self, scope, key):
        return workspace.GetSecretResponse(key, b64encode(self.secret(f"{scope}/{key}").encode()).decode())

    def _submit(self, **run):
        [task], environments = run["tasks"], run.get("environments", [])
        # The SDK's classes drop fields that they do not know, so a round trip through them reveals a misspelt field.
        assert jobs.SubmitTask.from_dict(task).as_dict() == task
        assert [jobs.JobEnvironment.from_dict(each).as_dict() for each in environments] == environments
        assert len(task.keys() & {"new_cluster", "existing_cluster_id", "environment_key"}) == 1
        assert len(run["idempotency_token"]) <= 64
        job = CloudJob(run, task["spark_python_task"]["python_file"], task.get("new_cluster", {}).get("spark_conf", {}))
        return jobs.SubmitRunResponse(self.start(run["idempotency_token"], job))

    def _get_run(self, run_id):
        job = self.numbered(run_id)
        life_cycle, result = _STATES[job.state]
        state = jobs.RunState(
            life_cycle_state=jobs.RunLifeCycleState(life_cycle),
            result_state=result and jobs.RunResultState(result),
            state_message=job.detail,
        )
        return jobs.Run(run_id=int(run_id), run_page_url=f"{self.url}/#job/7/run/{run_id}", state=state)

    def _cancel_run(self, run_id):
        self.numbered(run_id).state = "cancelled"
