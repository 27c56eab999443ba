"""Paths as Spark reads them."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit


def local_path(path: str) -> Path | None:
    if re.match(r"file:/", path):
        return Path(unquote(urlsplit(path).path)).resolve()
    return None if re.match(r"[A-Za-z][\w+.-]*:/", path) else Path(path).resolve()


def literal_path(path: str) -> str:
    """Spark reads a path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)
