"""Tests that the clean output stays whole through random sequences of runs, simultaneous runs and killed processes."""

import os
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.publishing.sequences import play
from tests.support.processes import ROOT
from tests.support.warehouse import POSITIVE, Warehouse

ROWS = 300_000
DQCTL = "from airflow_dq_provider.cli.app import main; main()"
# This program is `dqctl` with its direct file access disabled, as if only the Spark Connect server could see the disk.
DQCTL_WITHOUT_THE_DISK = f"from airflow_dq_provider.engine.storage import access; access.python_files = None; {DQCTL}"


@pytest.fixture
def large(tmp_path):
    """Give a project with two large source files, `one` and `two`, of which the variable `S` chooses one.

    The column `v` is 1 or 2 throughout a file, so a test can tell which source each output row came from.
    """
    warehouse = Warehouse(tmp_path)
    warehouse.configure({"path": "${S}.parquet", "schema": None})
    warehouse.set_rules(POSITIVE)
    for number, name in enumerate(["one", "two"], 1):
        pq.write_table(pa.table({"id": range(ROWS), "v": [number] * ROWS}), tmp_path / f"{name}.parquet")
    return warehouse


def start(warehouse, url, source, program=DQCTL):
    options = ["run", "--config", warehouse.config, "--spark", url, "--var", f"S={source}"]
    return subprocess.Popen([sys.executable, "-c", program, *options], cwd=ROOT)


def sources_in(warehouse):
    return {each["values"]: each["counts"] for each in pq.read_table(warehouse.clean)["v"].value_counts().to_pylist()}


@pytest.mark.parametrize("seed", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_the_clean_output_holds_the_rows_of_the_last_run_that_might_write(spark, tmp_path, seed):
    play(tmp_path, seed, 20)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [4, 5])
def test_the_same_holds_through_connect(connect_url, tmp_path, seed):
    command = [sys.executable, "-m", "tests.publishing.sequences", tmp_path, str(seed), "10", connect_url]
    subprocess.run(command, cwd=ROOT, check=True)


@pytest.mark.slow
def test_runs_that_write_at_once_both_pass_and_leave_the_rows_of_one(connect_url, large):
    runs = [start(large, connect_url, source) for source in ("one", "two")]
    assert [run.wait() for run in runs] == [0, 0]
    assert sources_in(large) in ({1: ROWS}, {2: ROWS})


@pytest.mark.slow
def test_a_run_that_is_killed_while_spark_writes_leaves_whole_rows_and_a_retry_tidies_up(connect_url, large):
    assert start(large, connect_url, "one").wait() == 0
    run = start(large, connect_url, "two")
    while not [*large.clean.parent.glob(".dq-*-rows-*")] and run.poll() is None:
        time.sleep(0.005)
    os.kill(run.pid, signal.SIGKILL)
    assert (run.wait(), sources_in(large)) == (-signal.SIGKILL, {1: ROWS})

    assert start(large, connect_url, "two").wait() == 0

    assert (sources_in(large), [*large.folder.rglob(".dq-*")]) == ({2: ROWS}, [])


@pytest.mark.slow
def test_a_folder_that_only_the_server_sees_is_replaced_by_the_servers_python(connect_url, large):
    large.configure({"path": "${S}.parquet", "schema": None, "quarantine": None})
    assert start(large, connect_url, "one").wait() == 0
    assert start(large, connect_url, "two", DQCTL_WITHOUT_THE_DISK).wait() == 0
    assert (sources_in(large), [*large.folder.rglob(".dq-*")]) == ({2: ROWS}, [])
