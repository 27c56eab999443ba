"""The process of a Sail server that serves only its parent, and ends with it.

Sail listens on TCP and has no authentication. So this process listens only until its parent has connected, and runs no
request before it has seen that the parent's connection is the only one. `sail.py` runs this file as a script.
"""

import os
import select
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path


class _NoSessionYet:
    """An import hook that ends this process if anything imports PySpark.

    Sail tries to import PySpark before it opens a session. So while the hook is installed, no client can run a query.
    It is removed once the parent process is known to be the only client.
    """

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        if name == "pyspark":
            os._exit(1)


def _sockets_at(address: tuple[str, int]) -> dict[int, bool]:
    """For each file descriptor of this process that is bound to the address, whether it is connected."""
    found = {}
    for descriptor in [int(path.name) for path in Path("/dev/fd").iterdir()]:
        with suppress(OSError), socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_STREAM) as duplicate:
            if duplicate.getsockname() == address:
                found[descriptor] = False
                found[descriptor] = bool(duplicate.getpeername())
    return found


def _serve() -> None:
    from pysail.spark import SparkConnectServer  # type: ignore[import-untyped]

    parent = os.getppid()
    server = SparkConnectServer("127.0.0.1", 0)
    if not sys.stdin.readline():
        return
    sys.meta_path.insert(0, _NoSessionYet)
    server.start()
    address = server.listening_address
    assert address
    (listener,) = (descriptor for descriptor, is_connected in _sockets_at(address).items() if not is_connected)
    print(address[1], flush=True)
    sys.stdin.readline()
    # Sail cannot be told to stop listening, so an unbound socket takes the place of the listening one.
    with socket.socket() as unbound:
        os.dup2(unbound.fileno(), listener)
    if len(_sockets_at(address)) != 1:
        return
    # Make importing PySpark fail. Sail needs it only for Python UDFs, which no run sends, and would refuse to work with
    # a version of PySpark that it does not know.
    sys.modules["pyspark"] = None  # type: ignore[assignment]
    sys.meta_path.remove(_NoSessionYet)
    print("private", flush=True)
    # Wait until the parent ends, which normally closes standard input. A fork of the parent could keep that pipe open,
    # so the parent's process id is checked too.
    while os.getppid() == parent and not select.select([sys.stdin], [], [], 1)[0]:
        pass


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        _serve()
    for checkpoints in sys.argv[1:]:
        shutil.rmtree(checkpoints, ignore_errors=True)
    os._exit(0)  # Exit at once, because an orderly stop would wait for running queries.
