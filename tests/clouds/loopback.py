"""Keep the cloud vendors' libraries on loopback in tests. By default they call real endpoints and metadata servers."""

import os
import re
import sys

GRPC_ADDRESS, GRPC_AUTHORITY = "DQ_TEST_GRPC_ADDRESS", "DQ_TEST_GRPC_AUTHORITY"
_NOWHERE = "127.0.0.1:9"
_LOOPBACK = (None, "", "127.0.0.1", "::1", "localhost")


def confine():
    """Stop this process from reaching a real cloud.

    This removes the machine's cloud settings, turns off metadata look-ups, and refuses any host but loopback.
    """
    for name in list(os.environ):
        if re.match(r"AWS_|GOOGLE_|GCLOUD_|CLOUDSDK_|DATABRICKS_|AIRFLOW_CONN_|(HTTPS?|ALL|GRPC)_PROXY", name, re.I):
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_ACCESS_KEY_ID="nobody",
        AWS_SECRET_ACCESS_KEY="made-up",
        AWS_ENDPOINT_URL=f"http://{_NOWHERE}",
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=_NOWHERE,
        GCE_METADATA_IP=_NOWHERE,
        CLOUDSDK_CONFIG=os.devnull,
        STORAGE_EMULATOR_HOST=f"http://{_NOWHERE}",
        DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA="true",
        DATABRICKS_CONFIG_FILE=os.devnull,
    )
    sys.addaudithook(_refuse_other_hosts)
    _redirect_grpc()


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in _LOOPBACK:
        raise RuntimeError(f"A test tried to reach {host}.")


def _redirect_grpc():
    """Send every Google gRPC client to the local fake server, by patching the function that opens their channels.

    Airflow's Google hook takes no endpoint, and gRPC's sockets bypass the audit hook that guards Python's sockets.
    """
    import grpc
    from google.api_core import grpc_helpers

    create_channel = grpc_helpers.create_channel

    def local_channel(_, **options):
        trusted = grpc.ssl_channel_credentials(os.environ[GRPC_AUTHORITY].encode())
        return create_channel(os.environ[GRPC_ADDRESS], **options | {"ssl_credentials": trusted})

    grpc_helpers.create_channel = local_channel
