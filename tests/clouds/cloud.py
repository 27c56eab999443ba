"""The base of the three fake clouds: files, secrets, logins, injected faults, and jobs that run the uploaded script."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from tests.support.spark_servers import BUNDLED_SPARK

JOB_HOST = Path(__file__).with_name("job_host.py")


class RefusedError(Exception):
    """Raised to make a fake cloud answer with this HTTP error status, which each fake then words as its vendor does."""

    def __init__(self, status, message="Refused."):
        self.status, self.message = status, message


@dataclass
class CloudJob:
    request: object
    script: str
    spark_options: dict
    state: str = "queued"  # A job's state is one of queued, running, succeeded, failed and cancelled.
    detail: str = ""
    output: str = ""


@dataclass
class Cloud:
    """The state and behaviour that the fake Databricks, AWS and Google clouds share.

    `spark` is where submitted jobs run: a Spark Connect URL or a master. If it is None, no job runs, and the test sets
    each job's state itself.
    """

    folder: Path
    spark: str | None = None
    # The fake cloud accepts only this login from the Airflow task. Reading a secret needs the login "job" instead.
    login: str = "task-1"
    files: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    # The submitted jobs are keyed by idempotency token, so that a repeated request starts no second job.
    jobs: dict = field(default_factory=dict)
    calls: list = field(default_factory=list)
    # This maps an action, such as "submit", to the HTTP error statuses with which its next requests are refused.
    refusals: dict = field(default_factory=dict)
    # The next request for each action in this list is carried out but answered with 503, as if the reply had been lost.
    lost_answers: list = field(default_factory=list)
    on_poll: object = None
    url: str = ""

    @property
    def job(self):
        [job] = self.jobs.values()
        return job

    @contextmanager
    def action(self, name, login):
        self.calls.append(name)
        if login != ("job" if name == "secret" else self.login):
            raise RefusedError(401, "The token has expired.")
        if self.refusals.get(name):
            raise RefusedError(self.refusals[name].pop(0))
        if name == "poll" and self.on_poll:
            self.on_poll()
        yield
        if name in self.lost_answers:
            self.lost_answers.remove(name)
            raise RefusedError(503)

    def secret(self, name):
        if name not in self.secrets:
            raise RefusedError(404, "There is no such secret.")
        return self.secrets[name]

    def start(self, token, job):
        """Start a job unless its idempotency token is already known, and return the job's number, counted from 1."""
        if token not in self.jobs:
            self.jobs[token] = job
            content = self.files[job.script]
            if self.spark:
                Thread(target=self._run, args=(job, content)).start()
        return list(self.jobs).index(token) + 1

    def numbered(self, number):
        return list(self.jobs.values())[int(number) - 1]

    def _run(self, job, content):
        job.state = "running"
        done = self.run_script(content, job.spark_options)
        job.output = done.stdout
        errors = [line for line in done.stdout.splitlines() if "Error: " in line]
        job.detail, job.state = (f"{errors[-1:]}"[:256], "failed") if done.returncode else ("", "succeeded")

    def run_script(self, content, spark_options):
        (script := self.folder / "script.py").write_bytes(content)
        env = {name: os.environ[name] for name in os.environ if not name.startswith(("PYTHONPATH", "AIRFLOW"))}
        variables, command = self.job_variables(), [sys.executable]
        if self.spark.startswith("sc://"):
            variables["SPARK_REMOTE"] = self.spark
        else:
            env |= {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(BUNDLED_SPARK), "SPARK_SCALA_VERSION": "2.13"}
            command = [BUNDLED_SPARK / "bin/spark-submit", "--master", self.spark]
            command += [part for key, value in spark_options.items() for part in ("--conf", f"{key}={value}")]
        command += [JOB_HOST, script, json.dumps(variables)]
        return subprocess.run(
            command, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=180
        )

    @contextmanager
    def serving(self):
        """Run an HTTP server on loopback for the length of the `with` block.

        Each request goes to the subclass's `answer(method, path, headers, body)`, which returns a status, headers and a
        body.
        """
        with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
            server.cloud, self.url = self, f"http://127.0.0.1:{server.server_port}"
            Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                yield self
            finally:
                server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, reply = self.server.cloud.answer(self.command, self.path, self.headers, body)
        content = reply.encode() if isinstance(reply, str) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content), "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
