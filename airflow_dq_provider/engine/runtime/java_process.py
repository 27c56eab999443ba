"""Letting pyspark start Spark's Java process without disturbing this process, or being disturbed by it."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def starting_java() -> Iterator[None]:
    """Enclose the call to `getOrCreate` that may start a JVM."""
    with ExitStack() as stack:
        # pyspark installs its own handler of Ctrl-C, which calls into the JVM and so breaks any call into the JVM that
        # is under way. The earlier handler is put back.
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        # Standard output points at standard error meanwhile. The JVM inherits that, and so cannot print among the
        # results.
        stack.callback(os.close, output := os.dup(1))
        stack.callback(os.dup2, output, 1)
        os.dup2(2, 1)
        # The package `pyspark-client` has no such module, as it cannot start Java.
        if gateway := sys.modules.get("pyspark.java_gateway"):
            stack.callback(setattr, gateway, "Popen", gateway.Popen)
            vars(gateway)["Popen"] = _popen_without_fork
        yield


def _popen_without_fork(command: list[str], preexec_fn: object = None, **options: Any) -> "subprocess.Popen[bytes]":
    """Start a command as pyspark's `Popen` call would, but with no `preexec_fn`.

    pyspark passes a `preexec_fn` to make the JVM ignore Ctrl-C, and that makes Python fork. If this process has used
    gRPC, as for Sail or Spark Connect, gRPC's fork handlers can crash the child. So a shell ignores the signal instead.
    """
    ignoring_ctrl_c = ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh"] if preexec_fn else []
    return subprocess.Popen([*ignoring_ctrl_c, *command], **options)
