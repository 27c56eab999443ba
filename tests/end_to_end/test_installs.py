"""From a wheel and from a git URL, with pip and with uv: a new environment outside the checkout runs the job."""

import json
import os
import shutil
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest

from tests.support.installs import empty_environment, uv
from tests.support.processes import ROOT, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(uv(), "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """A new repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    env = {"PATH": os.environ["PATH"]}  # Without the user's git settings, such as signing.
    run("git", "init", folder, env=env)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    run(*git, "add", ".", cwd=ROOT, env=env)
    run(*git, "commit", "--message", "Everything", cwd=ROOT, env=env)
    return f"git+{folder.as_uri()}"


def with_pyspark(environment):
    """pyspark comes as 450 MB of source, so it is lent, its jars as links. test_flights.py installs it for real."""
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    pyspark = distribution("pyspark")
    for name in ("pyspark", f"pyspark-{pyspark.version}.dist-info"):
        shutil.copytree(pyspark.locate_file(name), packages / name, copy_function=_link_a_jar)
    return environment


def _link_a_jar(source, target):
    if source.endswith(".jar"):
        Path(target).symlink_to(source)
    else:
        shutil.copy2(source, target)


def pip_install(environment, source):
    run(uv(), "pip", "install", "--python", environment, "pip")
    run(environment / "bin/pip", "install", "--no-compile", source, cwd=environment)


def uv_install(environment, source):
    run(uv(), "pip", "install", "--python", environment, source, cwd=environment)


@pytest.fixture
def installed(request, tmp_path):
    """Installs, and gives a shell that has that environment activated and knows nothing of this one."""

    def install_with(install, source):
        environment = with_pyspark(empty_environment(tmp_path / "env"))
        install(environment, request.getfixturevalue(source))
        env = {name: value for name, value in os.environ.items() if not name.startswith(("AIRFLOW", "PY"))}
        env |= {"PATH": f"{environment}/bin:{env['PATH']}", "AIRFLOW_HOME": str(tmp_path / "airflow")}
        assert shutil.which("dqctl", path=env["PATH"]) == f"{environment}/bin/dqctl"
        return lambda script: run("sh", "-ec", script, cwd=tmp_path, env=env).stdout

    return install_with


def assert_the_starter_passed(shell):
    runs = json.loads(shell("dqctl results --config shop/dq.yaml --format json"))["runs"]
    assert [result["status"] for each in runs for result in each["results"]] == ["passed"] * 6


@pytest.mark.parametrize(
    ("install", "source"), [(pip_install, "git_url"), (uv_install, "git_url"), (uv_install, "wheel")]
)
def test_a_new_project_passes(installed, install, source):
    shell = installed(install, source)
    shell("dqctl init shop; cd shop; dqctl run")
    assert_the_starter_passed(shell)


def test_the_dag_of_a_new_project_passes_as_init_says_to_run_it(installed):
    shell = installed(pip_install, "wheel")
    _, _, cd, _, run_the_dag = shell("dqctl init shop").splitlines()
    shell(f"{cd}\n{run_the_dag}")
    assert_the_starter_passed(shell)
