"""Writing the properties file that gives `spark-submit` the options which may be secret.

Those options must stay off the command line, which other users of the machine can read.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from airflow_dq_provider.common.errors import UsageError


def defaults_file(spark_submit: Path, environment: Mapping[str, str]) -> Path | None:
    """Where this `spark-submit` looks for spark-defaults.conf, or None if it is a vendor's wrapper script."""
    if folder := environment.get("SPARK_CONF_DIR"):
        return Path(folder, "spark-defaults.conf")
    home = os.environ.get("SPARK_HOME")
    if not (home and spark_submit.is_relative_to(home)):
        home = str(spark_submit.resolve().parents[1])
    return Path(home, "conf/spark-defaults.conf") if Path(home, "bin/spark-class").exists() else None


def write_properties(path: Path, defaults: Path | None, options: Mapping[str, str]) -> None:
    """Write a Spark properties file, readable only by this user, with the file `defaults` followed by `options`.

    The defaults are copied because `spark-submit` does not read spark-defaults.conf when it is given a properties file.
    """
    try:
        copied = defaults.read_bytes() if defaults else b""
    except OSError as error:
        raise UsageError(f"Cannot read Spark's properties file {defaults}: {error.strerror}.") from None
    lines = "".join(f"{_escaped(key)}={_escaped(value)}\n" for key, value in options.items())
    path.touch(mode=0o600)
    # If the copied text ends with a backslash, Java joins the next line to it. The empty line keeps that from
    # swallowing the first option.
    path.write_bytes(copied + b"\n\n" + lines.encode())


def _escaped(text: str) -> str:
    """Escape a key or a value for a Java properties file.

    Every character except ASCII letters, digits and `_./,-` is written as Java's Unicode escape of its UTF-16 code.
    """
    return re.sub(
        r"[^A-Za-z0-9_./,-]+", lambda found: "\\u" + found[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u"), text
    )
