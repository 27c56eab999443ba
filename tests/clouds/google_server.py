"""A fake Google Cloud: Dataproc and Secret Manager over gRPC, with Google's own messages, and Cloud Storage."""

import json
import re
from base64 import b64encode, urlsafe_b64decode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from urllib.parse import parse_qs, unquote, urlsplit

import google_crc32c
import grpc
import trustme
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from google.cloud.dataproc_v1 import Batch, CreateBatchRequest, GetBatchRequest
from google.cloud.secretmanager import AccessSecretVersionRequest, AccessSecretVersionResponse
from google.longrunning.operations_pb2 import CancelOperationRequest, Operation

from airflow_dq_provider import DQDataprocOperator
from tests.clouds.cloud import Cloud, CloudJob, RefusedError
from tests.clouds.loopback import GRPC_ADDRESS, GRPC_AUTHORITY

_AUTHORITY = trustme.CA()
_STATES = {"queued": "PENDING"}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    409: grpc.StatusCode.ALREADY_EXISTS,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


@cache
def _private_key():
    key = rsa.generate_private_key(65537, 2048)
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()


def _login_in(token):
    """Return the name of the service account that sent an access token, which here is a JWT signed by the client."""
    return json.loads(urlsafe_b64decode(token.split(".")[1] + "=="))["iss"].partition("@")[0]


class GoogleCloud(Cloud):
    operator = DQDataprocOperator
    conn_argument = "gcp_conn_id"
    secret_name = "projects/shop/secrets/dq/versions/latest"
    unknown_field = (("batch", {"timeout": 1}),)
    link = "https://console.cloud.google.com/dataproc/batches/europe-west1/dq-"

    def arguments(self):
        return {"region": "europe-west1", "staging": "gs://lake/dq", "secret": "dq"}

    def task_variables(self):
        connection = {"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": self._key(self.login)}}
        return {"AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps(connection), **self._endpoints()}

    def job_variables(self):
        (key := self.folder / "key.json").write_text(json.dumps(self._key("job")))
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(key), **self._endpoints()}

    def _key(self, login):
        account = {"type": "service_account", "project_id": "shop", "client_email": f"{login}@shop.invalid"}
        return account | {"private_key": _private_key(), "token_uri": f"{self.url}/token"}

    def _endpoints(self):
        authority = _AUTHORITY.cert_pem.bytes().decode()
        return {"STORAGE_EMULATOR_HOST": self.url, GRPC_ADDRESS: self._address, GRPC_AUTHORITY: authority}

    @contextmanager
    def serving(self):
        server = grpc.server(ThreadPoolExecutor(4))
        services = {
            "google.cloud.dataproc.v1.BatchController": {
                "CreateBatch": self._method("submit", CreateBatchRequest.deserialize),
                "GetBatch": self._method("poll", GetBatchRequest.deserialize),
            },
            "google.longrunning.Operations": {
                "CancelOperation": self._method("cancel", CancelOperationRequest.FromString)
            },
            "google.cloud.secretmanager.v1.SecretManagerService": {
                "AccessSecretVersion": self._method("secret", AccessSecretVersionRequest.deserialize)
            },
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(*each) for each in services.items()])
        certificate = _AUTHORITY.issue_cert("127.0.0.1")
        pair = certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes()
        self._address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', grpc.ssl_server_credentials([pair]))}"
        server.start()
        try:
            with super().serving():
                yield self
        finally:
            server.stop(0)

    def _method(self, action, parse):
        def handle(request, context):
            try:
                with self.action(action, _login_in(dict(context.invocation_metadata())["authorization"])):
                    return getattr(self, f"_{action}")(request)
            except RefusedError as error:
                context.abort(_CODES[error.status], error.message)

        return grpc.unary_unary_rpc_method_handler(handle, parse)

    def _submit(self, request):
        # The real Dataproc limits these ids in the same way, according to the docstring of Google's CreateBatchRequest.
        assert re.fullmatch(r"[a-z0-9-]{4,63}", request.batch_id)
        assert re.fullmatch(r"[\w-]{1,40}", request.request_id)
        assert re.fullmatch(r"projects/shop/(regions|locations)/europe-west1", request.parent)
        if request.batch_id in self.jobs:
            raise RefusedError(409)
        batch = request.batch
        job = CloudJob(batch, batch.pyspark_batch.main_python_file_uri, dict(batch.runtime_config.properties))
        return Operation(name=f"operations/{self.start(request.batch_id, job)}").SerializeToString()

    def _poll(self, request):
        batch_id = request.name.removeprefix("projects/shop/locations/europe-west1/batches/")
        job, number = self.jobs[batch_id], list(self.jobs).index(batch_id) + 1
        state = Batch.State[_STATES.get(job.state, job.state.upper())]
        return Batch.serialize(Batch(state=state, state_message=job.detail, operation=f"operations/{number}"))

    def _cancel(self, request):
        self.numbered(request.name.removeprefix("operations/")).state = "cancelled"
        return b""

    def _secret(self, request):
        return AccessSecretVersionResponse.serialize({"payload": {"data": self.secret(request.name).encode()}})

    def answer(self, method, path, headers, body):
        if path == "/token":
            return 200, {}, {"access_token": parse_qs(body.decode())["assertion"][0], "expires_in": 3600}
        bucket, name = re.search(r"/b/([^/]+)/o/?(.*)", urlsplit(path).path).groups()
        try:
            with self.action({"POST": "upload", "DELETE": "delete"}[method], _login_in(headers["Authorization"])):
                if method == "DELETE":
                    del self.files[f"gs://{bucket}/{unquote(name)}"]
                    return 200, {}, {}
                parts = body.split(b"\r\n--" + headers.get_boundary().encode())[:2]
                described, content = (part.partition(b"\r\n\r\n")[2] for part in parts)
                self.files[f"gs://{bucket}/{json.loads(described)['name']}"] = content
                return 200, {}, {"crc32c": b64encode(google_crc32c.Checksum(content).digest()).decode()}
        except RefusedError as error:
            return error.status, {}, {"error": {"code": error.status, "message": error.message}}
