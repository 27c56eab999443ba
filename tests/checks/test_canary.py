"""Tests that, with samples off, no check leaks a text cell into a message, log, stored result, alert or report.

The cells hold a marker word, the canary, for which the tests then search.
"""

import json
import logging

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from pyspark.sql import functions as F

from airflow_dq_provider.checks import BaseAggregateCheck, BaseAggregateCheckConfig, register_check_config
from tests.listeners import servers
from tests.support.checking import FAILED, PASSED, frame, mismatches, rule
from tests.support.commands import dqctl
from tests.support.processes import ROOT

CANARY = "SECRETCELL"
EVERY_CHECK = yaml.safe_load((ROOT / "tests/data/every_check.yaml").read_text())
MOST_COMMON = "column_most_common_value_to_be_in_set"


class Greatest(BaseAggregateCheck):
    def __init__(self, column, parses):
        self.column, self.parses = column, parses

    def aggregates(self, columns):
        return {"greatest": F.max(columns[self.column]), "all": F.collect_list(columns[self.column])}

    def passes(self, observed):
        return self.parses and float(observed["greatest"])


@register_check_config("custom-greatest")
class GreatestConfig(BaseAggregateCheckConfig):
    column: str
    parses: bool = False
    check_class = Greatest


def canaries(column, table):
    """Return six marked cells for a column, in equal pairs so that uniqueness rules fail on them.

    Each looks like a Spark error, so code that picks error names out of messages could leak one by mistake.
    """
    return [f"[{CANARY}_{table}_{column}_{row // 2}] {CANARY}Exception: x".upper() for row in range(6)]


def prying_rules():
    for column in ("code", "items", "place"):
        greatest = {"expression": f"max({column})"}
        yield from (rule(f"column_{name}_to_be_between", column) for name in ("min", "max", "median"))
        yield rule("aggregate_to_be_between", **greatest)
        yield rule("aggregate_to_satisfy", **greatest)
        yield rule("aggregate_to_match_other_table", other_table="other", **greatest)
        yield rule("metric_to_follow_trend", **greatest)
        yield rule("custom-greatest", column)
    yield rule("custom-greatest", "code", parses=True)
    for test in ("int(code) > 0", "raise_error(code)", "'' RLIKE concat('(', code)", "to_date(code, 'y') IS NULL"):
        yield rule("rows_to_satisfy", table="other", expression=f"boolean({test})")
    yield rule("unexpected_rows_expectation", unexpected_rows_query="SELECT * FROM {batch} WHERE int(code) > 0")


@pytest.mark.slow
@pytest.mark.parametrize(
    "where", [pytest.param([], marks=pytest.mark.spark), ["--spark", "sail"]], ids=["spark", "sail"]
)
def test_no_cell_leaves_a_run(request, where, tmp_path, monkeypatch, caplog, capfd):
    if not where:
        request.getfixturevalue("spark")
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG, "airflow_dq_provider")
    for table in ("t", "other"):
        columns = {name: canaries(name, table) for name in ("id", "qty", "price", "code", "day", "at")}
        columns |= {"items": [[cell] for cell in columns["id"]], "place": [{"city": cell} for cell in columns["id"]]}
        pq.write_table(pa.table(columns), f"{table}.parquet")
    rules = [*(rule(name, column, **kwargs) for name, column, kwargs in EVERY_CHECK), *prying_rules()]
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    posts = []

    def hook(*request):
        posts.append(request)
        return 200, {}

    with servers.smtp_server() as inbox, servers.http_server(hook) as url:
        listeners = [{**inbox.entry, "attach": ["results", "samples"]}, {"type": "webhook", "to": url}]
        sources = {name: f"{name}.parquet" for name in ("t", "other")}
        settings = {
            "store": "sqlite:///store.db",
            "sources": sources,
            "allow_sql_queries": True,
            "listeners": listeners,
        }
        (tmp_path / "dq.yaml").write_text(json.dumps(settings))
        printed = dqctl("run", "--rules", "rules.json", "--explain", *where, status=1)

    stored = dqctl("results", "--format", "json")
    outputs = {
        "console": printed + "".join(capfd.readouterr()),
        "log": caplog.text,
        "results": stored,
        "store": b"".join(file.read_bytes() for file in tmp_path.glob("store.db*")).decode("latin-1"),
        "mail": "".join(f"{mail.text}{mail.html}{mail.files}" for mail in inbox),
        "webhook": "".join(map(str, posts)),
        **{kind: dqctl("report", "--format", kind) for kind in ("html", "csv", "junit", "table")},
    }
    assert [name for name, text in outputs.items() if not text] == []
    assert [line for text in outputs.values() for line in text.splitlines() if CANARY in line.upper()] == []


def test_the_commonest_value_is_named_only_if_it_is_listed_or_a_category(spark):
    rows = [(f"u{n}", n, f"p{n % 2}", "DE" if n < 20 else f"c{n}", f"r{max(n, 1)}") for n in range(40)]
    table = frame(spark, "email string, card bigint, tied string, country string, rare string", rows)
    withheld = FAILED | {"observed_value": None}
    cases = [
        (rule(MOST_COMMON, "email", value_set=["x"]), withheld | {"message": "40 values tie, each in 1 of 40 rows"}),
        (rule(MOST_COMMON, "card", value_set=[-1]), withheld),
        (rule(MOST_COMMON, "tied", value_set=["x"]), withheld),
        (rule(MOST_COMMON, "rare", value_set=["x"]), withheld | {"message": "not listed, and is in 2 of 40 rows"}),
        (rule(MOST_COMMON, "email", value_set=["u7"], ties_okay=True), PASSED | {"observed_value": None}),
        (rule(MOST_COMMON, "rare", value_set=["r1"]), PASSED | {"observed_value": ["r1"]}),
        (rule(MOST_COMMON, "country", value_set=["FR"]), FAILED | {"observed_value": ["DE"]}),
    ]
    assert mismatches(spark, cases, {"t": table}) == []
