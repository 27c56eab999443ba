"""Helpers that start programs for a test, wait for them, and end them together with their child processes."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(sys.executable).parent


def wait_until(probe, seconds=300, explain=lambda: "timed out"):
    """Call `probe` until it returns a true value, and return that value. After `seconds`, fail with `explain()`."""
    deadline = time.monotonic() + seconds
    while not (answer := probe()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.4)
    return answer


def run(*command, status=0, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout[-6000:] + done.stderr[-6000:]
    return done


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        process = psutil.Popen([*map(str, command)], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


def wait_for_line(log, text):
    wait_until(lambda: text in log.read_text(), explain=log.read_text)
