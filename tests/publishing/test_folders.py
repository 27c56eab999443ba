"""Tests that an output folder is replaced safely on each kind of file system, despite kills and rival writers."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.common.processes import unique_name
from airflow_dq_provider.engine.runtime.session import configured
from airflow_dq_provider.engine.storage import locks
from airflow_dq_provider.engine.storage.file_systems import ArrowFiles, HadoopFiles, LocalFiles
from airflow_dq_provider.engine.storage.folders import Destination, OutputFolder
from tests.publishing.sequences import Killed, Mortal
from tests.support.warehouse import contents


class WithoutExchange(LocalFiles):
    def exchange(self, folder, other):
        return False


@pytest.fixture(params=["local", "nfs", "object store", "hadoop"])
def place(request, tmp_path):
    """Give each kind of file system in turn, with the path or URL by which it reaches `tmp_path`.

    The "object store" is Arrow's file system on the local disk, which moves a folder file by file, as on S3.
    """
    if request.param == "hadoop":
        spark = request.getfixturevalue("spark")
        # Hadoop caches a file system by its host name, so each test needs a new name to get its own mount table.
        host = f"m{unique_name()}"
        with configured(spark, {f"fs.viewfs.mounttable.{host}.link./lake": tmp_path.as_uri()}):
            return HadoopFiles(spark, f"viewfs://{host}/"), f"viewfs://{host}/lake"
    if request.param == "object store":
        return ArrowFiles(tmp_path.as_uri()), tmp_path.as_uri()
    return LocalFiles() if request.param == "local" else WithoutExchange(), str(tmp_path)


def replace(files, destination, version, *, stager=None):
    with OutputFolder(files, destination).locked() as folder:
        for name in (f"part-0-{version}", f"part-1-{version}", "_SUCCESS"):
            (stager or files).write(f"{folder.staging_url}/{name}", b"rows")
        folder.commit(version)


def versions(folder):
    return sorted(path.name.rpartition("-")[2] for path in folder.glob("part-*"))


@pytest.mark.parametrize("subfolder", ["", "year=2024/day=01%3A31"])
def test_after_a_kill_at_any_step_the_next_writer_finds_one_runs_rows(place, tmp_path, monkeypatch, subfolder):
    monkeypatch.setattr(locks, "is_of_ended_process", lambda name: True)
    files, url = place
    destination, folder = Destination(f"{url}/out", subfolder), tmp_path / "out" / subfolder
    found = set()
    for step in count():
        replace(files, destination, "old")
        try:
            replace(Mortal(files, step), destination, "new", stager=files)
            break
        except Killed:
            if type(files) is LocalFiles or (folder / "_SUCCESS").exists():
                assert versions(folder) in (["old", "old"], ["new", "new"])
        with OutputFolder(files, destination).locked():
            found.add(tuple(versions(folder)))
        assert not [*tmp_path.rglob(".dq-*")]
    assert found == {("old", "old"), ("new", "new")}
    assert versions(folder) == ["new", "new"]


def test_writers_take_turns(place, tmp_path):
    files, url = place
    inside, most = set(), []

    def write(name):
        with OutputFolder(files, Destination(f"{url}/out", f"day={name}")).locked():
            inside.add(name)
            time.sleep(0.02)
            most.append(len(inside))
            inside.remove(name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(6)))
    assert most == [1] * 6


def test_the_claim_of_a_process_that_has_ended_is_no_obstacle(tmp_path):
    destination = Destination(f"{tmp_path}/out")
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    claim = unique_name().replace(f"-{os.getpid()}-", f"-{ended.pid}-")
    (tmp_path / f"{destination.work_place()[1]}claim-{claim}").touch()
    with OutputFolder(LocalFiles(), destination).locked(while_waiting=pytest.fail):
        assert not [*tmp_path.glob(f"*{claim}")]


def test_a_writer_that_renews_its_claim_is_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.02)
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0.6)
    destination, deadline = Destination(f"{tmp_path}/out"), time.monotonic() + 1.5

    def give_up_later():
        if time.monotonic() > deadline:
            raise TimeoutError

    first, second = (OutputFolder(LocalFiles(), destination) for _ in range(2))
    with first.locked(), pytest.raises(TimeoutError), second.locked(give_up_later):
        pass


def test_a_silent_writer_is_taken_over_and_cannot_commit(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0.05)
    files, destination = LocalFiles(), Destination(f"{tmp_path}/out")
    with OutputFolder(files, destination).locked() as silent:
        replace(files, destination, "new")
        before = contents(tmp_path / "out")
        files.write(f"{silent.staging_url}/part-0-late", b"rows")
        with pytest.raises(SparkError, match="Another run took over"):
            silent.commit("late")
    assert contents(tmp_path / "out") == before


def test_a_manifest_of_format_1_names_our_files(tmp_path):
    """Never edit the `_dq_manifest` text in this test: it proves that later releases still read format 1."""
    files, destination = LocalFiles(), Destination(f"{tmp_path}/out")
    files.write(f"{destination}/_dq_manifest", b'{"format": 1, "run_id": "first", "files": {"part-0-old": 4}}')
    files.write(f"{destination}/part-0-old", b"rows")
    replace(files, destination, "new")
    assert versions(tmp_path / "out") == ["new", "new"]
