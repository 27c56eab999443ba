"""Start a Spark Connect server on loopback, with the Spark settings that all the benchmarks share."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.work import BenchmarkError
from benchmarks.workspace import OUR_PROGRAMS, variables_for

SERVER_START_SECONDS = 120


@contextmanager
def connect_server(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    submit, log = OUR_PROGRAMS / "spark-submit", folder / "connect.log"
    command = [
        str(submit),
        "--class=org.apache.spark.sql.connect.service.SparkConnectServer",
        f"--conf=spark.connect.grpc.binding.port={address[1]}",
    ]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, env=variables_for(submit), stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + SERVER_START_SECONDS
            while not _is_listening(address):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"{log.read_text()[-3000:]}\nThe Spark Connect server did not start.")
                time.sleep(0.2)
            yield f"sc://127.0.0.1:{address[1]}"
        finally:
            server.terminate()


def _is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
