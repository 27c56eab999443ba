"""Tests that a rule which overflows the stack or crashes on a cell does not cost the other rules their results.

They run in local mode, with a separate executor process, and over Spark Connect.
"""

import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.checking import rule
from tests.support.processes import PROGRAMS, run
from tests.support.spark_servers import BUNDLED_SPARK

pytestmark = pytest.mark.slow

COLUMNS = [f"c{place}" for place in range(600)]
WORDS = r"^(\w|\s)*$"
EXPECTED = [
    (rule("column_values_to_match_regex", "s", regex=WORDS), "passed"),
    (rule("multicolumn_sum_to_equal", column_list=COLUMNS, sum_total=600), "passed"),
    (rule("column_max_to_be_between", "far", max_value="9999-12-31"), "failed"),
    (rule("column_values_to_match_regex", "s", "u", regex=r"^(?:(\w)\1?| )*$"), "error"),
    (rule("rows_to_satisfy", table="u", expression=f"s RLIKE r'{WORDS}'"), "error"),
    (rule("rows_to_satisfy", table="u", expression="int(s) > 0"), "error"),
    (rule("rows_to_satisfy", table="u", expression=" + ".join(["c0"] * 600) + " = 600"), "passed or error"),
    (rule("table_row_count_to_equal", table="u", value=1), "passed"),
]


@pytest.mark.parametrize("where", ["local[2]", "local-cluster[1,2,1024]", "connect"])
def test_the_other_rules_get_their_results(where, tmp_path, request):
    cells = {"s": ["SECRETCELL " * 50_000], "far": pa.array([4_000_000], pa.date32())}
    pq.write_table(pa.table({**{name: [1] for name in COLUMNS}, **cells}), tmp_path / "t.parquet")
    (tmp_path / "rules.json").write_text(json.dumps([each for each, _ in EXPECTED]))
    tables = [part for name in "tu" for part in ("--table", f"{name}={tmp_path / 't.parquet'}")]
    # A local cluster's worker writes executor logs under SPARK_HOME, so the test makes a temporary home out of links.
    (home := tmp_path / "spark").mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(BUNDLED_SPARK / part)
    env = {**os.environ, "SPARK_HOME": str(home), "SPARK_SCALA_VERSION": "2.13"}

    spark = request.getfixturevalue("connect_url") if where == "connect" else where
    arguments = ["--rules", "rules.json", *tables, "--format", "json", "--spark", spark]
    done = run(PROGRAMS / "dqctl", "run", *arguments, cwd=tmp_path, env=env, status=1)

    results = json.loads(done.stdout)["results"]
    assert [
        result for result, (_, status) in zip(results, EXPECTED, strict=True) if result["status"] not in status
    ] == []
    assert "SECRETCELL" not in done.stdout + done.stderr
