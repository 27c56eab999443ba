"""The command `dqctl pack`, which builds the archive of Python packages for a cluster."""

import sysconfig
from pathlib import Path
from typing import Annotated

import typer

from airflow_dq_provider.cli.options import ConfigOption, StoreOption
from airflow_dq_provider.common.errors import UsageError


def pack(
    output: Annotated[Path, typer.Argument(metavar="[FILE]", help="The archive.")] = Path("dq-dependencies.tar.gz"),
    additions: Annotated[
        list[str] | None, typer.Option("--with", metavar="PACKAGE", help="An installed package that your checks need.")
    ] = None,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Build the archive of Python packages that a cluster needs, without Airflow or Spark."""
    from airflow_dq_provider.launchers.archives import write_dependency_archive

    if not output.name.endswith((".tar.gz", ".tgz")):
        raise UsageError(f"Spark tells an archive's format by its name. End {output.name!r} with .tar.gz.")
    print(*write_dependency_archive(output, additions or ()), sep="\n")
    print(f"Wrote {output}, for Python {sysconfig.get_python_version()} on {sysconfig.get_platform()}.")
