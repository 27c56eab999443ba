"""Helpers that build new virtual environments, with the Docker images' install scripts or Airflow's constraints."""

import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support.processes import ROOT, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CONSTRAINTS = ROOT.parent / "shared/cases/airflow-constraints"
# With this environment variable, uv installs the lowest allowed version of each direct dependency.
LOWEST = {"UV_RESOLUTION": "lowest-direct"}


def uv():
    found = os.environ.get("UV") or shutil.which("uv")
    assert found, "These tests need uv. Run them with `make test`, or set UV to its path."
    return found


def python_312():
    """Return the path of Python 3.12, the version for which Airflow's constraints files were made.

    If the machine has none, `make servers` installs one in .tools.
    """
    env = {**os.environ, "PATH": f"{os.environ['PATH']}:{ROOT}/.tools/python3.12/bin"}
    return run(uv(), "python", "find", "--no-project", "3.12", env=env).stdout.strip()


def constraints_of(airflow_version):
    if not CONSTRAINTS.exists():
        pytest.skip(f"Airflow's constraints are not in {CONSTRAINTS}.")
    return CONSTRAINTS / f"{airflow_version}.txt"


def pyspark_for(constraints):
    """Return a `pyspark==` requirement for the version at which a constraints file pins `pyspark-client`."""
    return "pyspark==" + re.search(r"(?m)^pyspark-client==(\S+)", constraints.read_text())[1]


def empty_environment(folder, python=sys.executable):
    run(uv(), "venv", "--python", python, folder)
    return folder


def uv_install(environment, *arguments):
    run(uv(), "pip", "install", "--python", environment, *arguments, cwd=environment)


def installed_by(script, folder, *arguments, **variables):
    env = {**os.environ, "PIP": f"{uv()} pip", "VIRTUAL_ENV": str(empty_environment(folder)), **variables}
    run(ROOT / "docker" / script, *arguments, cwd=folder, env=env)
    return folder


def activated(environment):
    """Return the variables of a shell with this virtual environment activated, and no AIRFLOW* or PY* variables."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PY"))}
    return env | {"PATH": f"{environment}/bin:{env['PATH']}"}


def spark_home_of(environment):
    return next(Path(environment).glob("lib/*/site-packages/pyspark"))


def assert_tests_pass_in(environment, *arguments):
    """Run some of this repository's tests in another virtual environment, to try them on its library versions."""
    uv_install(environment, "pytest", "pytest-timeout", "pytest-xdist", "aiosmtpd", "trustme")
    env = activated(environment) | {"AIRFLOW_HOME": str(environment / "airflow")}
    options = ["--tb=short", "-p", "no:cacheprovider", f"--basetemp={environment}/pytest"]
    run(environment / "bin/pytest", *options, *arguments, cwd=ROOT, env=env)


@pytest.fixture(scope="session")
def spark_35_environment(tmp_path_factory):
    """Give a virtual environment with Spark 3.5, no Airflow, and the lowest versions of the job's dependencies."""
    return installed_by("install-spark-side.sh", tmp_path_factory.mktemp("spark35"), "pyspark==3.5.10", **LOWEST)
