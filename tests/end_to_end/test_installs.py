"""Tests that install this package into new virtual environments, as users would, and run a project there.

They cover both the newest releases of the dependencies and the versions in Airflow's constraints.
"""

import json
import os
import shutil
from importlib.metadata import distribution
from pathlib import Path

import pytest

from tests.support.installs import (
    PROJECT,
    activated,
    assert_tests_pass_in,
    constraints_of,
    empty_environment,
    pyspark_for,
    python_312,
    uv,
    uv_install,
)
from tests.support.processes import ROOT, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(uv(), "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """Commit the working tree, with any uncommitted changes, to a new git repository, and give its URL for pip."""
    folder = tmp_path_factory.mktemp("repository")
    # Git gets no HOME, so that the user's settings, such as commit signing, do not apply.
    env = {"PATH": os.environ["PATH"]}
    run("git", "init", folder, env=env)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    run(*git, "add", ".", cwd=ROOT, env=env)
    run(*git, "commit", "--message", "Everything", cwd=ROOT, env=env)
    return f"git+{folder.as_uri()}"


def with_pyspark(environment):
    """Copy the tests' pyspark into `environment`, linking its jars, to avoid building it from 450 MB of source."""
    (packages,) = environment.glob("lib/*/site-packages")
    pyspark = distribution("pyspark")
    for name in ("pyspark", f"pyspark-{pyspark.version}.dist-info"):
        shutil.copytree(pyspark.locate_file(name), packages / name, copy_function=_link_a_jar)
    return environment


def _link_a_jar(source, target):
    if source.endswith(".jar"):
        Path(target).symlink_to(source)
    else:
        shutil.copy2(source, target)


def shell_of(environment):
    """Return a function that runs a shell script in the environment's parent folder, with the environment activated."""
    env = activated(environment) | {"AIRFLOW_HOME": str(environment.parent / "airflow")}
    assert shutil.which("dqctl", path=env["PATH"]) == f"{environment}/bin/dqctl"
    return lambda script, status=0: run("sh", "-ec", script, cwd=environment.parent, env=env, status=status)


def new_project(shell):
    """Create a project with `dqctl init`, and return the shell commands that it prints for running the DAG."""
    _, _, cd, _, run_the_dag = shell("dqctl init shop").stdout.splitlines()
    return f"{cd}\n{run_the_dag}"


def assert_the_starter_passed(shell):
    runs = json.loads(shell("dqctl results --config shop/dq.yaml --format json").stdout)["runs"]
    assert [result["status"] for each in runs for result in each["results"]] == ["passed"] * 6


def test_with_uv_and_the_newest_releases_the_dag_passes_as_init_says_to_run_it(wheel, tmp_path):
    uv_install(with_pyspark(empty_environment(tmp_path / "env")), wheel)
    shell = shell_of(tmp_path / "env")
    shell(new_project(shell))
    assert_the_starter_passed(shell)
    # Submitting and stopping a job use private fields of Airflow's Spark hook, which any release may rename.
    uv_install(tmp_path / "env", f"{wheel}[kubernetes,postgres]")
    assert_tests_pass_in(tmp_path / "env", "tests/airflow_side/test_submit_command.py")


def test_with_pip_and_constraints_another_pyspark_is_refused_and_the_remedy_works(git_url, tmp_path):
    constraints = constraints_of("3.2.1")
    environment = with_pyspark(empty_environment(tmp_path / "env", python_312()))
    uv_install(environment, "pip")
    wanted = ["apache-airflow==3.2.1", f"airflow-dq-provider[openlineage] @ {git_url}"]
    run(environment / "bin/pip", "install", "--no-compile", *wanted, "--constraint", constraints, cwd=environment)
    shell = shell_of(environment)
    run_the_dag = new_project(shell)

    remedy = f"pip install {pyspark_for(constraints)}"
    for command in ("run", "run --spark sail", "suggest --table orders"):
        refusal = shell(f"cd shop; dqctl {command}", status=3).stderr
        assert (remedy in refusal, "Traceback" in refusal) == (True, False), refusal
    assert remedy in " ".join(shell("cd shop; dqctl doctor", status=3).stdout.split())

    shell(f"{uv()} {remedy} --python env")  # The suggested `pip install` is run through uv, which is quicker than pip.
    shell(run_the_dag)
    assert_the_starter_passed(shell)
    assert_tests_pass_in(environment, "tests/listeners/test_chat.py", "tests/airflow_side/test_lineage.py")


@pytest.mark.parametrize("airflow_version", ["3.2.1", "3.3.1"])
def test_all_extras_resolve_together_under_the_constraints(wheel, airflow_version, write):
    constraints = constraints_of(airflow_version)
    extras = ",".join(PROJECT["optional-dependencies"])
    wanted = f"apache-airflow=={airflow_version}\n{wheel}[{extras}]"
    # pyspark is left out of the resolution, because reading its metadata would download 450 MB of source.
    without_pyspark = ["--excludes", write("excluded.txt", "pyspark")]
    run(uv(), "pip", "compile", "-", "--python", python_312(), "-c", constraints, *without_pyspark, input=wanted)
