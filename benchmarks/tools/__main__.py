"""Time one tool on the pickled workload in WORK_FILE, and pickle its answers and timings into TRIALS_FILE.

Usage: python -m benchmarks.tools MODULE:FUNCTION WORK_FILE TRIALS_FILE
"""

import pickle
import sys
from pathlib import Path
from pkgutil import resolve_name

tool, work_file, trials_file = sys.argv[1:]
work, repeats = pickle.loads(Path(work_file).read_bytes())
if tool == "reference":
    from benchmarks.tools.reference import check

    trials = [check(work)]
elif tool.endswith("on_duckdb"):
    from benchmarks.tools.reference import time_on_duckdb

    trials = time_on_duckdb(resolve_name(f"benchmarks.tools.{tool}"), work, repeats)
else:
    from benchmarks.tools.timing import time_on_spark

    trials = time_on_spark(resolve_name(f"benchmarks.tools.{tool}"), work, repeats)
Path(trials_file).write_bytes(pickle.dumps(trials))
