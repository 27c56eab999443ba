"""Tests of rules with `group_by`: their verdicts, what is stored and shown of each group, and which rows they drop."""

import json
import logging
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from airflow_dq_provider import Rule, validate
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.results.groups import label_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.store import Store
from tests.listeners import servers
from tests.support.checking import check, error, frame, mismatches, rule
from tests.support.databases import sql
from tests.support.warehouse import Warehouse

NOT_NULL, ROW_COUNT = "column_values_to_not_be_null", "table_row_count_to_be_between"
ON_SAIL = ("--spark", "sail")
ENGINES = ["sail", pytest.param("spark", marks=pytest.mark.spark)]


def orders(session):
    """Return a table of orders in which each country has a known number of nulls in `x`.

    They are 5 of DE's 100 rows, 3 of FR's 10, none of US's 20, and 1 of the 2 rows with no country.
    """
    sizes = {"DE": (100, 5), "FR": (10, 3), "US": (20, 0), None: (2, 1)}
    rows = [(name, n % 2, None if n < nulls else n) for name, (size, nulls) in sizes.items() for n in range(size)]
    return frame(session, "country STRING, app INT, x INT", rows)


def states(result):
    return [(*group["key"].values(), group["status"]) for group in result.groups]


def test_the_rule_fails_if_a_group_does_and_names_the_worst_first(sail):
    whole, grouped, small, kept, warned, both = check(
        sail,
        [
            rule(NOT_NULL, "x", mostly=0.9),
            rule(NOT_NULL, "x", mostly=0.9, group_by=["country"]),
            rule(NOT_NULL, "x", mostly=0.6, group_by="country", min_group_size=3),
            rule(ROW_COUNT, min_value=15, max_value=30, group_by=["country"], row_condition="country != 'FR'"),
            rule(NOT_NULL, "x", mostly=0.5, warn={"mostly": 0.7}, group_by=["country"]),
            rule(NOT_NULL, "x", mostly=0.6, warn={"mostly": 0.9}, group_by=["country"]),
        ],
        {"t": orders(sail)},
    )
    assert (whole.status, whole.groups, grouped.status) == ("passed", None, "failed")
    assert states(grouped) == [(None, "failed"), ("FR", "failed"), ("DE", "passed"), ("US", "passed")]
    assert (grouped.element_count, grouped.unexpected_count) == (132, 9)
    assert grouped.observed_value == {"groups": 4, "failed": 2, "passed": 2}
    assert grouped.message == (
        "2 of 4 groups failed: country = null; country = FR. "
        "In country = null: unexpected in 1 of 2 rows (50%); mostly allows 10%"
    )
    assert (small.status, states(small)[-1]) == ("passed", (None, "skipped"))
    assert states(kept) == [("DE", "failed"), ("US", "passed")]
    assert (warned.status, warned.severity, warned.is_warning_only) == ("failed", "warning", True)
    assert (both.status, both.severity, both.is_warning_only) == ("failed", "critical", False)
    assert [group["is_warning_only"] for group in both.groups] == [False, True, False, False]


@pytest.mark.parametrize("engine", ENGINES)
def test_keys_of_every_type_are_told_apart_and_shown(request, engine):
    session = request.getfixturevalue(engine)
    # Berlin's clocks go back on this night, so both instants read 02:30 there. They must still form two groups.
    first, second = (datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1))
    columns = {
        "s STRING": (["", "null", None, "a,b"], ["", "null", None, "a,b"]),
        "f DOUBLE": ([0.0, -0.0, float("nan"), 1e-7], [0.0, "NaN", 1e-7]),
        "d DECIMAL(25, 2)": (
            [Decimal("1.50"), None, *[Decimal(f"{10**20}.01")] * 2],
            [1.5, None, Decimal(f"{10**20}.01")],
        ),
        "b BOOLEAN": ([True, False, None, True], [True, False, None]),
        "day DATE": ([date(2024, 1, 31)] * 4, ["2024-01-31"]),
        "at TIMESTAMP": ([first, second] * 2, ["2024-10-27T02:30:00+02:00", "2024-10-27T02:30:00+01:00"]),
    }
    table = frame(session, ", ".join(columns), zip(*(cells for cells, _ in columns.values()), strict=True))
    names = [column.split()[0] for column in columns]
    table = table.selectExpr("*", "CAST(day IS NULL AS INT) + CAST(isnan(f) AS INT) * 9 AS n")
    rules = [rule(ROW_COUNT, min_value=1, group_by=[name]) for name in names]
    rules.append(rule("column_median_to_be_between", "n", max_value=1, group_by=names))
    *results, by_all = check(session, rules, {"t": table}, settings={"time_zone": "Europe/Berlin"})
    for name, result, (_, keys) in zip(names, results, columns.values(), strict=True):
        assert sorted((group["key"][name] for group in result.groups), key=repr) == sorted(keys, key=repr)
    assert [(list(group["key"]), group["observed_value"]) for group in by_all.groups] == [
        (names, median) for median in (9, 0, 0, 0)
    ]


def test_texts_that_are_not_utf8_stay_separate_groups(spark):
    table = spark.sql("SELECT CAST(k AS STRING) AS k, x FROM VALUES (X'FE', NULL), (X'FF', 1) AS t(k, x)")
    (result,) = check(spark, [rule(NOT_NULL, "x", group_by=["k"])], {"t": table})
    assert states(result) == [("\\xfe", "failed"), ("\\xff", "passed")]


def test_an_alert_names_the_failing_groups(sail):
    with servers.smtp_server() as inbox:
        rules = [rule(NOT_NULL, "x", mostly=0.9, group_by=["country"])]
        check(sail, rules, {"t": orders(sail)}, settings={"listeners": [inbox.entry]})
    (mail,) = inbox
    assert "2 of 4 groups failed: country = null; country = FR" in mail.get_body(["plain"]).get_content()


def test_a_label_cannot_be_misread():
    key = {"a": "null", "b": None, "c": "x; y = 1", "d": "New York", "e": "", "f": "1\n2", "g": "z" * 99}
    assert label_of(key) == f'a = "null", b = null, c = "x; y = 1", d = New York, e = "", f = "1\\n2", g = {"z" * 60}…'


def test_a_rule_with_no_rows_to_group_is_judged_as_without_groups(sail):
    cases = [
        (rule(ROW_COUNT, table="none", min_value=1, min_group_size=5, group_by=["country"]), {"status": "failed"}),
        (rule(NOT_NULL, "x", row_condition="app > 9", group_by=["country"]), {"status": "passed", "groups": None}),
    ]
    assert mismatches(sail, cases, {"t": orders(sail), "none": orders(sail).limit(0)}) == []


def test_groups_below_the_least_size_fail_nothing_but_their_bad_rows_are_counted(sail):
    cases = [
        (rule(NOT_NULL, "x", min_group_size=1000, group_by=["country"]), {"status": "passed", "unexpected_count": 9}),
    ]
    assert mismatches(sail, cases, {"t": orders(sail)}) == []


def test_a_rule_that_cannot_be_grouped_as_written_says_why(sail):
    nested = frame(sail, "tags ARRAY<INT>, country INT", [([1], 1)])
    cases = [
        (rule(NOT_NULL, "x", group_by=["cuntry"]), error("group_by: table 't' has no column 'cuntry'; did you mean")),
        (rule(ROW_COUNT, table="nested", group_by=["tags"]), error("group_by: column 'tags' is array<int>")),
        (rule(ROW_COUNT, table="nested", group_by=["tags[]"]), error("is inside an array")),
        (
            rule("table_row_count_to_equal_other_table", other_table_name="nested", group_by=["country"]),
            error("one type"),
        ),
        (rule("aggregate_to_satisfy", expression="x > 0", group_by=["country"]), error("expression")),
    ]
    assert mismatches(sail, cases, {"t": orders(sail), "nested": nested}) == []


@pytest.mark.parametrize(
    ("kwargs", "problem"),
    [
        ({"group_by": []}, "group_by: should name 1 to 20 columns"),
        ({"group_by": ["a", "a"]}, "group_by: names 'a' twice"),
        ({"group_by": {"a": 1}}, "group_by: should be a valid list"),
        ({"min_group_size": 5}, "'group_by' is required"),
        ({"group_by": "a", "min_group_size": -1}, "min_group_size: should be greater than or equal to 0"),
        ({"groupby": ["a"]}, "did you mean 'group_by'"),
    ],
)
def test_bad_kwargs_are_refused(kwargs, problem):
    (found,) = problems_of(Rule.from_row(rule(NOT_NULL, "x", **kwargs)))
    assert problem in found


def test_a_group_that_only_one_table_has_fails_a_comparison(sail):
    ours = orders(sail).where("country IS DISTINCT FROM 'FR'")
    theirs = orders(sail).where("country IS NOT NULL")
    rules = [
        rule("table_row_count_to_equal_other_table", other_table_name="other", group_by=["country"]),
        rule("aggregate_to_match_other_table", other_table="other", expression="count(x)", group_by=["country"]),
    ]
    counts, values = check(sail, rules, {"t": ours, "other": theirs})
    assert states(counts) == states(values) == [(None, "failed"), ("FR", "failed"), ("DE", "passed"), ("US", "passed")]
    assert [group["observed_value"] for group in values.groups[:2]] == [
        {"self": 1, "other": 0},
        {"self": 0, "other": 7},
    ]


def test_rules_with_one_grouping_share_one_scan_with_the_built_in_checks(sail, caplog):
    rules = [
        rule(NOT_NULL, "x", group_by=["country", "app"], warn={"mostly": 0.99}, mostly=0.5),
        rule("column_values_to_be_between", "x", max_value=50, group_by=["app", "country"]),
        rule("column_mean_to_be_between", "x", group_by=["country", "app"]),
        rule("aggregate_to_satisfy", expression="max(x) > 1", group_by=["country", "app"]),
    ]
    with caplog.at_level(logging.DEBUG, "airflow_dq_provider.plan"):
        report = validate(rules, {"t": orders(sail)}, spark=sail)
    scans = [each.getMessage() for each in caplog.records if each.name.endswith(".plan")]
    assert [scan.partition(" (")[0] for scan in scans] == ["t: shared scan by app, country"]
    assert (report.stats[0].input_count, report.stats[0].error_count) == (132, 9 + 49)


def test_every_group_is_judged_and_the_worst_thousand_are_stored(sail, database_url):
    # The table has 1,200 groups of 30 rows. In the group numbered g, `x` is null in g // 41 rows.
    table = sail.range(1200 * 30).selectExpr("id % 1200 AS g", "IF(id DIV 1200 < id % 1200 DIV 41, NULL, id) AS x")
    results = check(sail, [rule(NOT_NULL, "x", group_by=["g"])], {"t": table})
    (result,) = results
    assert result.observed_value == {"groups": 1200, "failed": 1159, "passed": 41}
    assert [group["unexpected_count"] for group in result.groups] == [g // 41 for g in range(1199, 199, -1)]

    store = Store(database_url)
    # The run is stored twice, to show that a second attempt replaces the stored groups of the first.
    for _ in range(2):
        run = store.begin_run(Run(run_id=result.run_id, started_at=result.execution_date))
        store.finish_run(Report.judged(run, results))
    assert store.read_report(result.run_id).results == results
    stored = sql(database_url, "SELECT group_key, unexpected_count FROM dq_groups ORDER BY ordinal")
    assert (len(stored), tuple(stored[0])) == (1000, ('{"g": 1189}', 29))


@pytest.fixture(scope="module")
def unique_by_shop(tmp_path_factory):
    """Run a grouped uniqueness rule that drops rows and fails in the shop `<b>`. Give the project and the printout."""
    folder = tmp_path_factory.mktemp("shops")
    warehouse = Warehouse(folder)
    warehouse.configure({"schema": "id INT, v INT, shop STRING"}, samples={"enabled": True, "size": 2})
    # The value 7 is repeated within each of the shops `a` and `<b>`. The value 1 occurs once in each, so it is no
    # duplicate within a group.
    rows = [(n, 7 if n < 3 else n - 2 if n < 5 else n * 10, "a") for n in range(20)]
    rows += [(20, 1, "<b>"), (21, 7, "<b>"), (22, 7, "<b>")]
    (folder / "t.csv").write_text("id,v,shop\n" + "".join(f"{n},{v},{shop}\n" for n, v, shop in rows))
    fields = {"rule_id": "once", "action": "drop", "severity": "warning"}
    warehouse.set_rules(rule("column_values_to_be_unique", "v", fields=fields, mostly=0.8, group_by=["shop"]))
    return warehouse, warehouse.dqctl("run", "--run-id", "r", *ON_SAIL)


def test_a_grouped_rule_drops_the_bad_rows_of_every_group(unique_by_shop):
    warehouse, _ = unique_by_shop
    assert warehouse.published(warehouse.quarantine) == [0, 1, 2, 21, 22]
    assert warehouse.published() == [*range(3, 21)]


def test_samples_come_from_the_failed_group(unique_by_shop):
    warehouse, _ = unique_by_shop
    assert [each.row_data for each in warehouse.store.read_samples("r")] == [{"v": 7, "shop": "<b>"}] * 2


def test_dqctl_rows_lists_the_rows_of_the_failed_group_first(unique_by_shop):
    warehouse, _ = unique_by_shop
    found = json.loads(warehouse.dqctl("rows", "r", "once", "--format", "json", "--limit", 3, *ON_SAIL))
    assert [row["shop"] for row in found["rows"]] == ["<b>", "<b>", "a"]
    assert (found["unexpected_count"], [group["key"] for group in found["groups"]]) == (5, [{"shop": "<b>"}])


def test_the_console_and_the_html_report_name_the_failed_group(unique_by_shop, tmp_path):
    warehouse, console = unique_by_shop
    assert 'once   shop = "<b>"    unexpected in 2 of 3 rows' in console
    warehouse.dqctl("report", "r", "--output", tmp_path / "r.html")
    assert '<th scope="row">shop = &#34;&lt;b&gt;&#34;</th>' in (tmp_path / "r.html").read_text()


def test_the_rows_of_a_warning_are_those_that_the_run_counted(tmp_path):
    warehouse = Warehouse(tmp_path)
    # The rows are (id, v), grouped by id. Only group 1 has enough values above 10 to break the `warn` limit.
    warehouse.deliver((1, 50), (1, 60), (1, 5), (2, 70), (2, 5), (2, 5))
    limits = {"max_value": 99, "warn": {"max_value": 10, "mostly": 0.6}}
    fields = {"rule_id": "small", "action": "drop"}
    warehouse.set_rules(rule("column_values_to_be_between", "v", fields=fields, group_by=["id"], **limits))
    (result,) = warehouse.run("--run-id", "r", *ON_SAIL)["results"]
    found = json.loads(warehouse.dqctl("rows", "r", "small", "--format", "json", *ON_SAIL))
    assert (result["unexpected_count"], sorted(row["v"] for row in found["rows"])) == (2, [50, 60])
    assert len(warehouse.published()) == 6
