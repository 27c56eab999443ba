"""A fake of Cloudera Data Engineering's (CDE) token service and Jobs API, written from their published behaviour."""

import json
import re
import time
from base64 import b64encode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support.databases import PASSWORD

TOKEN_PATH = "/gateway/authtkn/knoxtoken/api/v1/token"


class CdeServer(ThreadingHTTPServer):
    """The fake CDE server.

    For each submitted run it calls `job(args)`, whose return value is the run's final status.
    """

    def __init__(self, job):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.job = job
        # To simulate faults, a test adds (status, headers) pairs here. Each pair replaces the answer to one API call,
        # although the server still carries that call out.
        self.faults = []
        self.token_seconds = 3600
        self.tokens = []
        self.requests = []
        self.submitted = []
        self.statuses = {}

    def connection(self, **changes):
        url = f"http://127.0.0.1:{self.server_port}"
        fields = {"conn_type": "dq_cde", "host": f"{url}/dex/api/v1", "login": "dq", "password": PASSWORD}
        return json.dumps({**fields, "extra": {"auth_url": url + TOKEN_PATH}, **changes})

    def token(self, authorization):
        if authorization != f"Basic {b64encode(f'dq:{PASSWORD}'.encode()).decode()}":
            return 401, {}
        self.tokens.append(f"token-{len(self.tokens)}")
        return 200, {"access_token": self.tokens[-1], "expires_in": int((time.time() + self.token_seconds) * 1000)}

    def api(self, call, body):
        if call == "GET /info":
            return 200, {"appName": "test-cluster"}
        if call == "POST /jobs/dq/run":
            return self._submit(body)
        if found := re.fullmatch(r"GET /job-runs/(\d+)", call):
            return 200, {"status": self.statuses[int(found[1])]}
        if found := re.fullmatch(r"POST /job-runs/(\d+)/kill", call):
            self.statuses[int(found[1])] = "killed"
            return 200, None
        return 404, {}

    def _submit(self, body):
        for number, earlier in enumerate(self.submitted, 1):
            if earlier["requestID"] == body["requestID"]:
                return 409, {"id": number}
        self.submitted.append(body)
        number = len(self.submitted)
        self.statuses[number] = "starting"
        Thread(target=self._run, args=(number, body["overrides"]["spark"]["args"])).start()
        return 201, {"id": number}

    def _run(self, number, args):
        status = self.job(args)
        if self.statuses[number] != "killed":
            self.statuses[number] = status


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, headers = self.server, {}
        authorization = self.headers.get("Authorization", "")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        if self.path == TOKEN_PATH:
            status, reply = server.token(authorization)
        elif authorization.removeprefix("Bearer ") not in server.tokens:
            status, reply = 401, {}
        else:
            server.requests.append(call := f"{self.command} {self.path.removeprefix('/dex/api/v1')}")
            status, reply = server.api(call, body)
            if server.faults:
                (status, headers), reply = server.faults.pop(0), None
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if reply is None else json.dumps(reply).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@contextmanager
def serving_cde(job):
    with CdeServer(job) as server:
        Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server
        finally:
            server.shutdown()
