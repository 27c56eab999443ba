"""Start a full Airflow for tests: API server with FAB, scheduler, DAG processor, triggerer, and Celery on Redis."""

import json
import shutil
from contextlib import ExitStack, contextmanager, suppress
from uuid import uuid4

import httpx
import pytest
from sqlalchemy import make_url

from airflow_dq_provider.store import Store
from tests.support.databases import PASSWORD, free_port
from tests.support.installs import activated
from tests.support.processes import run, running, wait_until

USERS_PASSWORD = "of-every-test-user"


class Deployment:
    def __init__(self, home, client):
        self.home = home
        self.client = client

    def call(self, method, path, **request):
        reply = self.client.request(method, f"/api/v2/{path}", **request)
        assert reply.is_success, reply.text
        return reply.json()

    def add_connection(self, conn_id, **fields):
        """Create an Airflow connection through the REST API, replacing any that has this id, and return the id."""
        self.client.delete(f"/api/v2/connections/{conn_id}")
        fields["extra"] = json.dumps(fields.get("extra", {}))
        self.call("POST", "connections", json={"connection_id": conn_id, **fields})
        return conn_id

    def add_store(self, url, book, conn_id=None):
        """Import rules into the PostgreSQL store at `url`, and return the id of a new Airflow connection to it."""
        Store(url).import_rules(book)
        host = make_url(url)._replace(username=None, password=None).render_as_string()
        return self.add_connection(conn_id or uuid4().hex, conn_type="dq", host=host, login="dq", password=PASSWORD)

    def add_user(self, name, rights):
        """Create an Airflow user, and return the HTTP header that logs it in.

        `rights` maps each FAB resource to the actions that the user may take on it. The user has no other rights.
        """
        pairs = [(action, resource) for resource, actions in rights.items() for action in actions]
        actions = [{"action": {"name": action}, "resource": {"name": resource}} for action, resource in pairs]
        role, user = {"name": name, "actions": actions}, {**_user(name), "roles": [{"name": name}]}
        for path, body in {"roles": role, "users": user}.items():
            reply = self.client.post(f"/auth/fab/v1/{path}", json=body)
            assert reply.is_success, reply.text
        return _login(self.client, name)

    def unpause(self, dag_id):
        wait_until(lambda: self.client.get(f"/api/v2/dags/{dag_id}").is_success, explain=self._import_errors)
        self.call("PATCH", f"dags/{dag_id}", json={"is_paused": False})

    def trigger(self, dag_id, logical_date=None, **conf):
        self.unpause(dag_id)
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
        """Return the DAG run's task instances, keyed by task id, or by their map label if they are mapped."""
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
def deployment(environment, home, database_url, variables):
    """Start all the services of the Airflow that is installed in `environment`, and give a `Deployment` to drive it.

    Tasks run on Celery, unless they ask for the LocalExecutor.
    """
    url, redis_port = f"http://127.0.0.1:{free_port()}", free_port()
    env = activated(environment) | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__API__BASE_URL": url,
        "AIRFLOW__CELERY__BROKER_URL": f"redis://127.0.0.1:{redis_port}/0",
        "AIRFLOW__CORE__AUTH_MANAGER": "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager",
        "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor,LocalExecutor",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PARALLELISM": "6",
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": database_url,
        "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "false",
        "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
        # These two timeouts are raised, because with their defaults a busy machine fails tasks before they start.
        "AIRFLOW__CELERY__OPERATION_TIMEOUT": "60",
        "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",
        **variables,
    }
    airflow = environment / "bin/airflow"
    run(airflow, "db", "migrate", env=env)
    admin = [part for name, value in _user("admin").items() for part in (f"--{name.replace('_', '')}", value)]
    run(airflow, "users", "create", "--role", "Admin", *admin, env=env)
    redis = shutil.which("redis-server") or pytest.fail("Redis is missing. Install it: apt-get install redis-server")
    parts = {
        "redis": [redis, "--bind", "127.0.0.1", "--port", redis_port, "--save", ""],
        "api-server": [airflow, "api-server", "--host", "127.0.0.1", "--port", url.rpartition(":")[2]],
        "dag-processor": [airflow, "dag-processor"],
        "scheduler": [airflow, "scheduler", "--skip-serve-logs"],
        "triggerer": [airflow, "triggerer", "--skip-serve-logs"],
        "celery": [airflow, "celery", "worker", "--skip-serve-logs", "--concurrency", "6", "--without-mingle"],
    }
    with ExitStack() as stack:
        for part, command in parts.items():
            stack.enter_context(running(command, home / f"{part}.log", env=env, cwd=home))
        client = stack.enter_context(httpx.Client(base_url=url, timeout=60, trust_env=False))
        client.headers.update(wait_until(lambda: _login(client, "admin"), explain=(home / "api-server.log").read_text))
        yield Deployment(home, client)


def _user(name):
    names = {"username": name, "first_name": name, "last_name": "test"}
    return {**names, "email": f"{name}@example.com", "password": USERS_PASSWORD}


def _login(client, name):
    """Log a user in, and return its Authorization header. Return None if the API server does not answer yet."""
    with suppress(httpx.TransportError):
        reply = client.post("/auth/token", json={"username": name, "password": USERS_PASSWORD})
        return {"Authorization": f"Bearer {reply.raise_for_status().json()['access_token']}"}
