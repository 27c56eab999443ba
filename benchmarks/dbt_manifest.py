"""Time `dqctl rules import --sync` on a large manifest, which is made of copies of a small one that dbt wrote."""

import json
import resource
import shutil
import time
from argparse import ArgumentParser
from pathlib import Path

from benchmarks import workspace
from benchmarks.parity import dbt


def write_manifest(folder: Path, tests: int) -> Path:
    case = dbt.write_case(0, folder)
    dbt.their_verdicts(workspace.python_with("parity", dbt.PACKAGES, is_compiled=False), [case])
    manifest = json.loads(case.rule_file.read_text())
    nodes = {key: node for key, node in manifest["nodes"].items() if "events" not in key}
    text = json.dumps(nodes)
    for copy in range(tests // (len(nodes) - 1) + 1):
        renamed = json.loads(text.replace("orders", f"orders_{copy}").replace("test.shop.", f"test.shop.{copy}_"))
        for node in renamed.values():
            node["name"] += f"_{copy}" if node["resource_type"] == "test" else ""
        manifest["nodes"] |= renamed
    case.rule_file.write_text(json.dumps(manifest))
    return case.rule_file


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.dbt_manifest", description=__doc__)
    parser.add_argument("--tests", type=int, default=10_000, help="The least number of tests. Default: 10,000.")
    folder = workspace.HOME / "dbt_manifest"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    manifest = write_manifest(folder, parser.parse_args().tests)
    print(f"{manifest} has {manifest.stat().st_size >> 20} MiB.")
    command = ("rules", "import", manifest, "--sync", "--store", "sqlite:///store.db")
    for _ in range(2):
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        printed = workspace.run(workspace.OUR_PROGRAMS / "dqctl", *command, folder=folder)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        print(f"{time.perf_counter() - started:.1f} s, of which {cpu:.1f} s on the CPU. {printed.strip()}")


if __name__ == "__main__":
    main()
