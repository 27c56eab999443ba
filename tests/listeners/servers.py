"""Servers on loopback for the alert tests: a real SMTP server, and fakes of Mattermost, a registry and webhooks."""

import json
import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.databases import free_port

PASSWORD = "mail-hunter2"
TOKEN = "bot-hunter2"


class Inbox(list):
    """The list of mails that the test SMTP server has received.

    `entry` holds the settings of a listener that mails it.
    """

    entry = None

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = message_from_bytes(envelope.content, policy=policy.default)
        mail.recipients = envelope.rcpt_tos
        mail.text, mail.html = (mail.get_body([kind]).get_content() for kind in ("plain", "html"))
        mail.files = {part.get_filename(): part.get_payload(decode=True) for part in mail.iter_attachments()}
        self.append(mail)
        return "250 OK"

    @property
    def subjects(self):
        return [mail["Subject"].removeprefix("[dq] ") for mail in self]


@contextmanager
def smtp_server(security="none", folder=None, password=PASSWORD, **further):
    """Run an SMTP server on loopback, and give its `Inbox`.

    With TLS, the server also checks a user name and password.
    """
    inbox, port, options = Inbox(), free_port(), {}
    inbox.entry = {"type": "email", "host": "127.0.0.1", "port": port, "security": security}
    inbox.entry |= {"sender": "dq@example.com", "to": "team@example.com"}
    if security != "none":
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        inbox.entry |= {"ca_file": str(folder / "ca.pem"), "username": "dq", "password": password}
        options = {"ssl_context": context, "auth_require_tls": False} if security == "ssl" else {"tls_context": context}
        options["auth_required"] = security == "starttls"
        options["authenticator"] = lambda *given: AuthResult(
            success=tuple(given[-1]) == (b"dq", password.encode()), handled=False
        )
    controller = Controller(inbox, "127.0.0.1", port, server_hostname="mail", **options, **further)
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()


@contextmanager
def http_server(answer):
    """Run an HTTP server on loopback, and give its URL.

    Each request goes to `answer(method, path, query, headers, body)`, which returns a status and a value to send as
    JSON.
    """

    class Handler(BaseHTTPRequestHandler):
        def handle_any(self):
            url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, value = answer(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

        do_GET = do_POST = handle_any

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Mattermost:
    def __init__(self):
        self.posts, self.files = [], {}

    def __call__(self, method, path, query, headers, body):
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}
        match method, path.removeprefix("/api/v4"):
            case "GET", "/users/me":
                return 200, {"id": "bot"}
            case "GET", "/users/bot/channels":
                return 200, [{"id": f"{name}{n}", "name": name} for n, name in enumerate(["data", "twice", "twice"])]
            case "GET", "/teams/name/shop/channels/name/twice":
                return 200, {"id": "twice2"}
            case "POST", "/users/usernames":
                return 200, [{"id": f"id-{name}"} for name in json.loads(body) if name == "oncall"]
            case "POST", "/channels/direct":
                return 201, {"id": "+".join(json.loads(body))}
            case "POST", "/files":
                self.files[file_id := f"{query['channel_id']}/{query['filename']}"] = body
                return 201, {"file_infos": [{"id": file_id}]}
            case "POST", "/posts" if len(json.loads(body)["message"]) <= 16383:
                self.posts.append(json.loads(body))
                return 201, {}
        return 400, {}


class Registry:
    def __init__(self):
        self.schemas, self.subjects = [], []

    def __call__(self, method, path, query, headers, body):
        # The fake schema registry accepts only the login dq:hunter2, which this header holds in Base64.
        if headers["Authorization"] != "Basic ZHE6aHVudGVyMg==":
            return 401, {"error_code": 401, "message": "Unauthorized"}
        if method == "POST" and path.endswith("/versions"):
            self.subjects.append(path.split("/")[2])
            self.schemas.append(json.loads(body)["schema"])
            return 200, {"id": len(self.schemas)}
        if path.startswith("/schemas/ids/"):
            return 200, {"schema": self.schemas[int(path.rpartition("/")[2]) - 1]}
        return 404, {"error_code": 40401, "message": "Not found"}
