"""Airflow's API server, scheduler, DAG processor and triggerer, each on its own and on loopback."""

import json
import os
from contextlib import ExitStack, contextmanager, suppress
from uuid import uuid4

import httpx

from tests.support.databases import free_port
from tests.support.processes import PROGRAMS, run, running, wait_until


class Deployment:
    def __init__(self, home, client):
        self.home = home
        self.client = client

    def call(self, method, path, **request):
        reply = self.client.request(method, f"/api/v2/{path}", **request)
        assert reply.is_success, reply.text
        return reply.json()

    def add_connection(self, conn_id, **fields):
        """In place of any that has this id."""
        self.client.delete(f"/api/v2/connections/{conn_id}")
        fields["extra"] = json.dumps(fields.get("extra", {}))
        self.call("POST", "connections", json={"connection_id": conn_id, **fields})
        return conn_id

    def trigger(self, dag_id, logical_date=None, **conf):
        wait_until(lambda: self.client.get(f"/api/v2/dags/{dag_id}").is_success, explain=self._import_errors)
        self.call("PATCH", f"dags/{dag_id}", json={"is_paused": False})
        run_id = uuid4().hex
        body = {"dag_run_id": run_id, "logical_date": logical_date, "conf": conf}
        self.call("POST", f"dags/{dag_id}/dagRuns", json=body)
        return DagRun(self, dag_id, run_id)

    def _import_errors(self):
        return self.call("GET", "importErrors")


class DagRun:
    def __init__(self, deployment, dag_id, run_id):
        self._deployment, self.dag_id, self.run_id = deployment, dag_id, run_id

    def call(self, method, path="", **request):
        return self._deployment.call(method, f"dags/{self.dag_id}/dagRuns/{self.run_id}{path}", **request)

    def ending(self):
        wait_until(lambda: self.call("GET")["state"] in ("success", "failed"), explain=self.states)
        return self.call("GET")["state"]

    def tasks(self):
        """By label where there is one, else by id."""
        tasks = self.call("GET", "/taskInstances")["task_instances"]
        return {task["rendered_map_index"] if task["map_index"] >= 0 else task["task_id"]: task for task in tasks}

    def states(self, prefix=""):
        return {name: task["state"] for name, task in self.tasks().items() if name.startswith(prefix)}

    def wait_for(self, task_id, state):
        wait_until(lambda: self.states().get(task_id) == state, explain=self.states)

    def log(self, task_id):
        folder = self._deployment.home / f"logs/dag_id={self.dag_id}/run_id={self.run_id}/task_id={task_id}"
        return "\n".join(file.read_text() for file in sorted(folder.rglob("*.log")))

    def clear(self, task_id):
        body = {"dag_run_id": self.run_id, "task_ids": [task_id], "include_downstream": True}
        body |= {"dry_run": False, "only_failed": False}
        self._deployment.call("POST", f"dags/{self.dag_id}/clearTaskInstances", json=body)


@contextmanager
def deployment(home, database_url, variables):
    url = f"http://127.0.0.1:{free_port()}"
    env = {name: value for name, value in os.environ.items() if not name.startswith("AIRFLOW")} | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "6",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url,
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "false",
        "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
        **variables,
    }
    airflow = PROGRAMS / "airflow"
    run(airflow, "db", "migrate", env=env)
    parts = {
        "api-server": ["--host", "127.0.0.1", "--port", url.rpartition(":")[2]],
        "dag-processor": [],
        "scheduler": ["--skip-serve-logs"],
        "triggerer": ["--skip-serve-logs"],
    }
    with ExitStack() as stack:
        for part, options in parts.items():
            stack.enter_context(running([airflow, part, *options], home / f"{part}.log", env=env, cwd=home))
        client = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
        token = wait_until(lambda: _token(client, home), explain=(home / "api-server.log").read_text)
        client.headers["Authorization"] = f"Bearer {token}"
        yield Deployment(home, client)


def admin_password(home):
    """Of the admin that this new Airflow made for itself."""
    return json.loads((home / "simple_auth_manager_passwords.json.generated").read_text())["admin"]


def _token(client, home):
    with suppress(httpx.TransportError, FileNotFoundError, ValueError):
        password = admin_password(home)
        return client.post("/auth/token", json={"username": "admin", "password": password}).json()["access_token"]
