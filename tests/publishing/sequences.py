"""Play random sequences of runs (passing, failing, killed and so on), and check the clean output after each run.

This file is also a program, which takes a folder, a seed, a number of steps and a Spark URL. The Spark Connect tests
need that, because a process that has a local Spark session cannot also be a Connect client.
"""

import random
import sys
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from threading import current_thread, main_thread
from unittest.mock import patch

import pyarrow.parquet as pq
import yaml

from airflow_dq_provider.engine.storage import folders, locks
from tests.support.databases import sql
from tests.support.warehouse import POSITIVE, UNIQUE, Warehouse, contents

KINDS = ["full", "failing", "partial", "trial table", "trial rules", "dry", "muted", "empty", "killed", "killed"]
DAYS = ["2024-01-30", "2024-01-31"]


class Killed(BaseException):
    pass


class Mortal:
    """Wraps a file system to simulate a killed process: after `changes` writes, moves or deletes, every call raises."""

    def __init__(self, files, changes):
        self.files, self.changes_left = files, changes

    def __getattr__(self, name):
        self.changes_left -= name in ("write", "move", "delete", "exchange")
        if self.changes_left < 0:
            raise Killed if current_thread() is main_thread() else OSError
        return getattr(self.files, name)


@contextmanager
def killed_after(changes):
    files_at, mortal = folders.files_at, Mortal(None, changes)

    def mortal_files_at(*arguments):
        mortal.files, url = files_at(*arguments)
        return mortal, url

    with patch.object(folders, "files_at", mortal_files_at), suppress(Killed):
        yield


def play(folder, seed, steps, *options):
    """Do `steps` runs, each of a random kind from `KINDS`, such as a passing run or a killed one.

    After each run, assert that the clean output holds the expected ids, and that no other partition's files have
    changed. An odd seed makes the table partitioned. Every ten steps use each kind once.
    """
    chance, warehouse, ids = random.Random(seed), Warehouse(folder), count()
    is_partitioned = seed % 2
    warehouse.configure({"path": "in", "format": "csv", "schema": None})
    warehouse.set_rules(POSITIVE, UNIQUE, **({"partition_column": "day"} if is_partitioned else {}))
    (folder / "try.yaml").write_text(yaml.safe_dump([POSITIVE]))
    (folder / "sample.csv").write_text("id,v,day\n" + "".join(f"-{n},1,{day}\n" for n, day in enumerate(DAYS, 1)))
    (folder / "out").mkdir()
    (folder / "out/neighbour.parquet").write_text("someone else's")
    expected = {}  # This maps each partition folder to the ids that the clean output should hold in it.
    kinds = [kind for _ in range(steps // len(KINDS)) for kind in chance.sample(KINDS, len(KINDS))]
    # A simulated kill leaves a lock file that names this test's process, which is still alive. The patch makes the next
    # run treat that process as dead, so that it takes the lock without waiting.
    with patch.object(locks, "is_of_ended_process", lambda name: True):
        for step, kind in enumerate(["full", *kinds, "full"]):
            day = chance.choice(DAYS)
            part = f"day={day}" if is_partitioned else ""
            good = [] if kind == "empty" else [next(ids), next(ids)]
            good += good[:1] if kind in ("failing", "muted") else []
            warehouse.deliver(*good, *([(next(ids), -1)] if good else []), name=f"in/{part}/rows.csv")
            before = contents(folder)

            _run(warehouse, kind, chance, "--run-id", f"step{step}", "--reference-date", day, *options)

            found = _published(warehouse.clean, is_partitioned)
            if kind in ("full", "muted") or (kind == "killed" and found.get(part) == sorted(good)):
                expected[part] = sorted(good)
            assert found == expected, f"seed {seed}, step {step} ({kind})"
            may_change = ("dq.db", f"out/bad/dq_run_id=step{step}/", f"out/clean/{part}" if kind != "failing" else "\0")
            may_change = may_change if kind in ("full", "muted", "killed", "failing") else "dq.db"
            changed = {name for name, _ in before.items() ^ contents(folder).items() if ".dq-" not in name}
            assert not [name for name in changed if not name.startswith(may_change)], f"seed {seed}, step {step}"
    assert not [*folder.rglob(".dq-*")]


def _run(warehouse, kind, chance, *options):
    is_muted = kind in ("muted", "empty")
    if is_muted:
        warehouse.mute("--only-table", "t")
    options += {
        "partial": ("--rule-id", "positive"),
        "trial table": ("--table", f"t={warehouse.folder}/sample.csv"),
        "trial rules": ("--rules", warehouse.folder / "try.yaml"),
        "dry": ("--dry-run",),
    }.get(kind, ())
    with killed_after(chance.randrange(1, 14)) if kind == "killed" else nullcontext():
        warehouse.run(*options, status=int(kind == "failing"))
    if is_muted:
        sql(f"sqlite:///{warehouse.folder}/dq.db", "DELETE FROM dq_mutes")


def _published(clean, is_partitioned):
    parts = clean.glob("day=*") if is_partitioned else [clean]
    return {part.name * is_partitioned: sorted(pq.read_table(part)["id"].to_pylist()) for part in parts}


if __name__ == "__main__":
    play(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), "--spark", sys.argv[4])
