"""Format the benchmark's results as a Markdown table, with a note of the machine and the versions that were used."""

import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.comparison import Comparison
from benchmarks.work import USUAL_PATIENCE_SECONDS, USUAL_REPEATS
from benchmarks.workspace import PACKAGES

HEADER = "| Work | Ours | Against | Theirs | Ratio | Target | Result |\n|---|--:|---|--:|---|---|---|"
_FIGURES = {
    "seconds": ("", "{:.2f} s"),
    "read": (": data read", "{:.1f} MiB"),
    "python": (": Python's peak memory", "{:.0f} MiB"),
    "jvm": (": the JVM's peak live heap", "{:.0f} MiB"),
}


def line(comparison: Comparison, ours: float, other: float | None) -> str:
    subject, unit = _FIGURES[comparison.figure]
    cells = [comparison.ours.name + subject, unit.format(ours), "", "", "", "", ""]
    if other is not None:
        judged = comparison.target.cells(ours, other) if comparison.target else [f"{ours / other:.2f}x as much", "", ""]
        cells[2:] = [comparison.other.name, unit.format(other), *judged]
    return f"| {' | '.join(cells)} |"


def conditions(scale: float, repeats: int | None) -> str:
    runs = repeats or f"{USUAL_REPEATS} (fewer once they add up to {USUAL_PATIENCE_SECONDS} s)"
    java = subprocess.run(["java", "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[0]
    ours = [f"{name} {version(name)}" for name in ("airflow-dq-provider", "pyspark", "apache-airflow")]
    others = [packages[0].replace("==", " ") for packages in PACKAGES.values()]
    return (
        f"- Scale {scale:g}. Times are medians, after one run to warm up. Runs: {runs}.\n"
        "- Each figure is from runs whose answer to every rule was that of DuckDB.\n"
        f"- {psutil.cpu_count()} cores of {_processor()}, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}. Spark's settings: `benchmarks/spark-defaults.conf`.\n"
        f"- Python {platform.python_version()}, {java}, {', '.join(ours + others)}."
    )


def _processor() -> str:
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", described.read_text()) if described.exists() else None
    return named[1] if named else platform.machine()
