"""Paths and options as Spark's readers and writers take them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit


def local_path(path: str) -> Path | None:
    """The absolute local path of a bare path or a file: URL. None for a URL of any other scheme."""
    if re.match(r"file:/", path):
        return Path(unquote(urlsplit(path).path)).resolve()
    return None if re.match(r"[A-Za-z][\w+.-]*:/", path) else Path(path).resolve()


def is_glob(path: str) -> bool:
    return not set(path).isdisjoint("*?[{")


def literal_path(path: str) -> str:
    """Escape the characters of globs in a path, because Spark reads every path as a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", path)


def sail_url(path: str) -> str:
    """The URL by which Sail finds exactly this file or folder.

    Characters such as `*` are percent-encoded, because Sail's globs cannot be escaped with a backslash.
    """
    scheme, authority, rest = re.findall(r"^(?:([\w+.-]+):(?://([^/]*))?(?=/|$))?(.*)", path, re.DOTALL)[0]
    rest = rest if scheme else os.path.abspath(rest)  # noqa: PTH100
    return f"{scheme or 'file'}://{authority}{quote(rest.rstrip('/'), safe='/=')}"


def with_defaults(options: dict[str, str], defaults: dict[str, str]) -> dict[str, str]:
    """`options` plus the defaults that they do not set.

    Names are compared without regard to case, and keep their spelling, which a connector may need.
    """
    given = {name.lower() for name in options}
    return {name: value for name, value in defaults.items() if name.lower() not in given} | options


def lower_keys(options: Mapping[str, str]) -> dict[str, str]:
    """The options with their names, and the values true and false, in lower case."""
    return {
        key.lower(): value.lower() if value.lower() in ("true", "false") else value for key, value in options.items()
    }


def without(options: Mapping[str, str], *names: str) -> dict[str, str]:
    """The options except those called `names`, in any letter case. Give `names` in lower case."""
    return {key: value for key, value in options.items() if key.lower() not in names}


def encoding_in(options: Mapping[str, str]) -> str | None:
    """The encoding that a reader's options name, as `encoding` or as `charset`. None if they name none."""
    given = lower_keys(options)
    return given.get("encoding", given.get("charset"))
