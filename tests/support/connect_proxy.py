"""A gRPC proxy that tests put in front of a real Spark Connect server, to forbid settings or to simulate an outage."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.protobuf.any_pb2 import Any
from google.rpc import code_pb2, error_details_pb2, status_pb2
from grpc_status import rpc_status
from pyspark.sql.connect.proto import ConfigRequest

_STREAMED = ("ExecutePlan", "ReattachExecute")
_ANY_SIZE = [("grpc.max_receive_message_length", -1), ("grpc.max_send_message_length", -1)]


class Proxy(grpc.GenericRpcHandler):
    """Passes Spark Connect calls on, but refuses to get, set or unset a setting for which `forbidden(key)` is true.

    The error is the one that Databricks' serverless compute gives for such settings.
    """

    def __init__(self, channel, forbidden):
        self._channel, self._forbidden = channel, forbidden
        self.refused = set()
        self._server = grpc.server(ThreadPoolExecutor(32), [self], options=_ANY_SIZE)
        self.url = f"sc://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def service(self, call):
        def streamed(request, context):
            with _passing_errors_on(context):
                yield from self._channel.unary_stream(call.method)(request)

        def single(request, context):
            if call.method.endswith("/Config"):
                self._refuse_forbidden(ConfigRequest.FromString(request).operation, context)
            with _passing_errors_on(context):
                return self._channel.unary_unary(call.method)(request)

        if call.method.endswith(_STREAMED):
            return grpc.unary_stream_rpc_method_handler(streamed)
        return grpc.unary_unary_rpc_method_handler(single)

    def _refuse_forbidden(self, operation, context):
        pairs = [*operation.set.pairs, *operation.get_with_default.pairs]
        for key in filter(self._forbidden, [*(pair.key for pair in pairs), *operation.get.keys, *operation.unset.keys]):
            self.refused.add(key)
            metadata = {"classes": '["org.apache.spark.sql.AnalysisException"]', "sqlState": "42K0I"}
            (detail := Any()).Pack(error_details_pb2.ErrorInfo(reason="AnalysisException", metadata=metadata))
            message = f"[CONFIG_NOT_AVAILABLE] Configuration {key} is not available. SQLSTATE: 42K0I"
            status = status_pb2.Status(code=code_pb2.INTERNAL, message=message, details=[detail])
            context.abort_with_status(rpc_status.to_status(status))


@contextmanager
def _passing_errors_on(context):
    try:
        yield
    except grpc.RpcError as error:
        context.set_trailing_metadata(error.trailing_metadata() or ())
        context.abort(error.code(), error.details())


@contextmanager
def proxy_of(url, forbidden=lambda key: False):
    with grpc.insecure_channel(url.removeprefix("sc://"), _ANY_SIZE) as channel:
        proxy = Proxy(channel, forbidden)
        try:
            yield proxy
        finally:
            proxy.stop()
