"""Run the checks' Spark tests again on Sail, the Spark-compatible engine that needs no Java.

On Sail, a rule must give the same answer as on Spark, or an error that tells the user what to do.
"""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import validate
from airflow_dq_provider.checks.sql.row_errors import USE_JAVA
from airflow_dq_provider.common.errors import SparkError
from airflow_dq_provider.engine.runtime.spark_errors import blaming
from tests.checks import test_against_oracle as oracle
from tests.checks import test_dates, test_numbers_in_text, test_oversize, test_shared_cases, test_text_order
from tests.checks import test_every_type as every_type
from tests.support.checking import check, error, mismatches, rule, unexpected

FAMILIES = ["ranges_and_sets", "texts", "across_columns", "keys_and_order", "summaries", "outliers"]
TYPES_THAT_SAIL_LACKS = ("collated", "geometry")


def needing_only_spark(*modules):
    found = (each for module in modules for name, each in vars(module).items() if name.startswith("test_"))
    tests = [each for each in found if each.__code__.co_varnames[: each.__code__.co_argcount] == ("spark",)]
    # A test that is skipped on Spark, as when its data is missing, must be skipped on Sail too.
    return [
        pytest.param(test, marks=[mark for mark in getattr(test, "pytestmark", ()) if mark.name == "skipif"])
        for test in tests
    ]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_of_checks_agrees_with_plain_python_on_sail(sail, family, tmp_path):
    oracle.test_a_family_of_checks_agrees_with_plain_python(sail, None, getattr(oracle, family), tmp_path)


@pytest.mark.parametrize(
    "test", needing_only_spark(oracle, test_shared_cases, test_dates, test_numbers_in_text, test_text_order)
)
def test_a_test_written_for_spark_passes_on_sail(sail, test):
    test(sail)


def test_each_check_on_each_type(sail):
    samples = {name: sample for name, sample in every_type.SAMPLES.items() if name not in TYPES_THAT_SAIL_LACKS}
    columns = [
        f"get(array({', '.join(getattr(sample, end) for end in ends)}), int(id)) AS {side}_{name}"
        for name, sample in samples.items()
        for side, ends in every_type.ROWS.items()
    ]
    cases = [
        case
        for family in every_type.FAMILIES
        for name, sample in samples.items()
        for case in family(f"x_{name}", f"y_{name}", sample)
    ]

    wrong = mismatches(sail, cases, {"t": sail.range(0, 4, 1, 1).selectExpr("id", *columns)})

    assert not [each for each in wrong if USE_JAVA not in each], "\n".join(
        each for each in wrong if USE_JAVA not in each
    )
    assert len(wrong) <= 0.03 * len(cases), "\n".join(wrong)


def test_long_and_deep_rules_do_not_end_the_server(sail):
    names = test_oversize.COLUMNS
    cases = [
        (rule("multicolumn_values_to_be_equal", column_list=names), unexpected(1)),
        (rule("rows_to_satisfy", expression=" + ".join(names[:200]) + " = 200"), error(USE_JAVA)),
        (rule("rows_to_satisfy", expression="(" * 3000 + "true" + ")" * 3000), error(USE_JAVA)),
    ]
    table = sail.createDataFrame(pa.table({name: [1, place] for place, name in enumerate(names)}))
    assert mismatches(sail, cases, {"t": table}) == []


@pytest.fixture
def tagged_file(tmp_path):
    columns = {"n": [0, 1, 2, 3], "x": [1.0, -float("nan"), 2.0, 0.0], "tags": [["1"], ["{"], ["2", "x"], []]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    return tmp_path / "t.parquet"


def test_a_condition_keeps_a_division_away_from_the_rows_that_it_excludes(sail, tagged_file):
    cases = [
        (rule("rows_to_satisfy", expression="6 div n > 2", row_condition="n != 0"), unexpected(1)),
        (rule("rows_to_satisfy", expression="n = 0 OR 6 / n > 2"), unexpected(1)),
    ]
    assert mismatches(sail, cases, {"t": tagged_file}, settings={"samples": {"enabled": True}}) == []


def test_the_elements_of_a_files_arrays_are_judged(sail, tagged_file):
    cases = [
        (rule("rows_to_satisfy", expression="forall(tags, tag -> tag < 'a')"), unexpected(2)),
        (rule("column_values_to_be_json_parseable", "tags", each_element=True), unexpected(2)),
        (rule("column_values_to_match_regex", "tags", regex=r"\d", each_element=True), unexpected(2)),
    ]
    assert mismatches(sail, cases, {"t": tagged_file}, settings={"samples": {"enabled": True}}) == []


def test_a_sources_filter_means_what_it_does_on_spark_or_is_refused(sail, tagged_file):
    filters = {"above": "x > 1.5", "tagged": "exists(tags, tag -> tag > '1')", "odd": "initcap(tags[0]) = ''"}
    sources = {name: {"path": str(tagged_file), "filter": text} for name, text in filters.items()}
    cases = [
        *(
            (rule("table_row_count_to_equal", table=name, value=2), {"observed_value": 2})
            for name in ("above", "tagged")
        ),
        (rule("table_row_count_to_equal", table="odd", value=2), error(USE_JAVA)),
    ]
    assert mismatches(sail, cases, {}, settings={"sources": sources, "samples": {"enabled": True}}) == []


def test_an_error_on_a_row_quotes_no_cell_and_costs_only_its_rule(sail):
    table = sail.createDataFrame(pa.table({"s": ["SECRET OutOfMemoryError"], "t": ["SECRET"]}))
    rules = [rule("rows_to_satisfy", expression=f"CAST(s AS {kind}) IS NULL") for kind in ("INT", "TIMESTAMP", "DATE")]

    results = check(sail, rules, {"t": table})

    assert [(each.status, "SECRET" in each.message, USE_JAVA in each.message) for each in results] == [
        ("error", False, True)
    ] * 3
    with pytest.raises(SparkError) as raised, blaming():
        table.selectExpr("raise_error(concat('[', t))").collect()
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("TIME'01:02:03.45'", "01:02:03.45"),
        ("named_struct('opens', TIME'08:00:00')", {"opens": "08:00:00"}),
        ("INTERVAL '-1 02:03:04.5' DAY TO SECOND", "INTERVAL '-1 02:03:04.5' DAY TO SECOND"),
        ("INTERVAL '1-2' YEAR TO MONTH", "INTERVAL '1-2' YEAR TO MONTH"),
        ("make_interval(0, 2, 0, 4)", "2 months 4 days"),
    ],
)
def test_a_sample_shows_a_time_or_an_interval_as_text(sail, value, shown):
    rules, table = [rule("column_values_to_be_null", "v")], sail.sql(f"SELECT {value} AS v")

    report = validate(rules, {"t": table}, settings={"samples": {"enabled": True}})

    assert [each.row_data for each in report.samples] == [{"v": shown}]
