"""New environments outside the checkout, made by the images' own install steps."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.processes import ROOT, run


def uv():
    found = os.environ.get("UV") or shutil.which("uv")
    assert found, "These tests need uv. Run them with `make test`, or set UV to its path."
    return found


def empty_environment(folder):
    run(uv(), "venv", "--python", sys.executable, folder)
    return folder


def installed_by(script, folder, *arguments, **variables):
    env = {**os.environ, "PIP": f"{uv()} pip", "VIRTUAL_ENV": str(empty_environment(folder)), **variables}
    run(ROOT / "docker" / script, *arguments, cwd=folder, env=env)
    return folder


def spark_home_of(environment):
    return next(Path(environment).glob("lib/*/site-packages/pyspark"))


@pytest.fixture(scope="session")
def spark_35_environment(tmp_path_factory):
    """The job and Spark 3.5, with no Airflow."""
    return installed_by("install-spark-side.sh", tmp_path_factory.mktemp("spark35"), "pyspark==3.5.10")
