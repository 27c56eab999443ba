"""The Spark installation on this machine: finding its `spark-submit`, and extending its spark-defaults.conf."""

import os
import re
import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from airflow_dq_provider.common.errors import UsageError


def bundled_spark_home() -> Path:
    """The home folder of the Spark that pip installed, found without importing pyspark."""
    spec = find_spec("pyspark")
    assert spec
    assert spec.origin
    return Path(spec.origin).parent


def cluster_spark_submit(name: str) -> Path:
    """Find the cluster's `spark-submit` in SPARK_HOME, or else on PATH.

    A copy that pip put on PATH is passed over, because it lacks the cluster's version and settings.
    """
    if (home := os.environ.get("SPARK_HOME")) and (found := shutil.which(name, path=Path(home, "bin"))):
        return Path(found).absolute()
    for folder in os.get_exec_path():
        found = shutil.which(name, path=folder)
        if found and not _is_from_pip(Path(found).resolve()):
            return Path(found).absolute()
    raise UsageError(
        f"Found no {name} of the cluster's own; the one that pip installs is only for local runs. "
        "Set SPARK_HOME on the worker, put the cluster's on PATH, or pass spark_binary."
    )


def _is_from_pip(program: Path) -> bool:
    return (
        program.with_name("find_spark_home.py").exists()
        or program.parent.with_name("find_spark_home.py").exists()
        or program.parent.name == "shims"  # pyenv and asdf put wrappers for pip's scripts in a `shims` folder.
    )


def defaults_file(spark_submit: Path, environment: Mapping[str, str]) -> Path | None:
    """The spark-defaults.conf that this `spark-submit` reads. None if unknown, as for a vendor's wrapper script."""
    if folder := environment.get("SPARK_CONF_DIR"):
        return Path(folder, "spark-defaults.conf")
    home = os.environ.get("SPARK_HOME")
    if not (home and spark_submit.is_relative_to(home)):
        home = str(spark_submit.resolve().parents[1])
    return Path(home, "conf/spark-defaults.conf") if Path(home, "bin/spark-class").exists() else None


def write_properties(path: Path, defaults: Path | None, options: Mapping[str, str]) -> None:
    """Write a Spark properties file, readable only by this user, with the file `defaults` followed by `options`.

    Secret options are passed to `spark-submit` in such a file, because other users can read its command line. The
    defaults are copied because `spark-submit` skips spark-defaults.conf when it is given a properties file.
    """
    try:
        copied = defaults.read_bytes() if defaults else b""
    except OSError as error:
        raise UsageError(f"Cannot read Spark's properties file {defaults}: {error.strerror}.") from None
    lines = "".join(f"{_escaped(key)}={_escaped(value)}\n" for key, value in options.items())
    path.touch(mode=0o600)
    # If the copied defaults end with a backslash, Java joins the next line to their last one. An empty line goes
    # between, so that the first added option is not swallowed.
    path.write_bytes(copied + b"\n\n" + lines.encode())


def _escaped(text: str) -> str:
    """Escape a key or a value for a Java properties file.

    Every character except ASCII letters, digits and `_./,-` is written as Java's Unicode escape of its UTF-16 code.
    """
    return re.sub(
        r"[^A-Za-z0-9_./,-]+", lambda found: "\\u" + found[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"), text
    )
