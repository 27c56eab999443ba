"""Naming this process, so that another one on the same machine can tell at once whether it has ended."""

import os
import socket
from pathlib import Path


def this_machine() -> str:
    """Containers may share a host name, and not their process ids."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()[:200]}/{namespace.stat().st_ino if namespace.exists() else 0}"


def has_ended(process_id: int) -> bool:
    """For a process of this machine. It is False where the system cannot say."""
    if os.name != "posix":
        return False
    try:
        os.kill(process_id, 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
