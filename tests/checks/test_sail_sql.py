"""Tests that users' SQL and regular expressions give the same rows on Sail as on Spark, or are refused on Sail."""

import math
import random
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
import yaml
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from airflow_dq_provider import validate
from airflow_dq_provider.checks import BaseRowCheck, BaseRowCheckConfig, register_check_config
from airflow_dq_provider.checks.sql.columns import STRING, Value
from airflow_dq_provider.checks.sql.patterns import matches
from airflow_dq_provider.checks.sql.row_errors import USE_JAVA
from airflow_dq_provider.checks.sql.sail import functions
from airflow_dq_provider.checks.sql.user_sql import for_engine
from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.measuring.scans import collect
from airflow_dq_provider.engine.reading.queries import frame_of
from airflow_dq_provider.engine.reading.tables import Tables
from airflow_dq_provider.engine.runtime.session import run_settings
from airflow_dq_provider.settings.settings import Settings
from tests.checks import test_guard
from tests.support.checking import FAILED, check, error, mismatches, rule, unexpected
from tests.support.processes import ROOT

LISTED = yaml.safe_load((ROOT / "tests/data/sail_sql.yaml").read_text())
SETTINGS = Settings(time_zone="America/New_York", allow_sql_queries=True)
WALL_CLOCKS = ["2024-11-03T01:30", "2024-03-10T02:30:00.12", "2024-01-31", "9999-12-31"]
INSTANTS = ["2024-11-03T05:30", "2024-11-03T06:30:00.123", "2024-11-10T06:30", "2024-03-10T03:00", "1969-12-31T23:59"]
DOUBLES = [0.0, -0.0, 0.1, 2.5, -1.5, 38.605, 1e300, math.inf, -math.inf, math.nan, -math.nan]
TEXTS = ["", " a ", "a", "Ab", "Ab\n", "a\nb", "é😀ß", "İΣ ΑΣ", "a,b,", "a\\b", "١", "it's"]
POOLS = {
    **dict.fromkeys("ij", (pa.int32(), [0, 1, -1, 2, -7, 25])),
    "l": (pa.int64(), [0, 2**53 + 1, 2**63 - 1]),
    **dict.fromkeys(("d", "d2"), (pa.float64(), DOUBLES)),
    "f": (pa.float32(), [0.1, -0.0, 69.95, 2.0**24, math.nan]),
    "m": (pa.decimal128(10, 2), [*map(Decimal, ["0", "0.1", "-1.55", "2.5", "99999999.99"])]),
    "fine": (pa.decimal128(38, 30), [*map(Decimal, ["0.1", "0.100000000000000000000000000001", "-1.5"])]),
    **dict.fromkeys(("s", "s2"), (pa.string(), TEXTS)),
    "digits": (pa.string(), ["1", " 2 ", "-.5", "1e2", "1.25E-1", "1e-400", "2147483648", "NaN", "", "yes", "on"]),
    "dated": (pa.string(), ["2024-1-3 ", "2024-02-30", "2024", "20240131", "2024-01-31T08:30:00Z", "2024-03-10 02:30"]),
    "day": (pa.date32(), [date(2024, 1, 31), date(2024, 3, 10), date(1, 3, 2), date(9999, 1, 31)]),
    "at": (pa.timestamp("us", "UTC"), [datetime.fromisoformat(f"{each}Z") for each in INSTANTS]),
    "wall": (pa.timestamp("us"), [*map(datetime.fromisoformat, WALL_CLOCKS)]),
    "flag": (pa.bool_(), [True, False]),
    "items": (pa.list_(pa.int32()), [[], [1, None], [1, 2, 2]]),
    "place": (pa.struct({"city": pa.string()}), [{"city": "Graz"}, {"city": None}]),
}
ATOMS = [
    r"a",
    r"b",
    r"k",
    r"s",
    r"é",
    r"É",
    r"_",
    r"1",
    r".",
    r"\d",
    r"\D",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"\h",
    r"\v",
    r"\n",
    r"\r",
    r"\.",
    r"\\",
    r"\x41",
    r"😀",
    r"]",
    r"[ab]",
    r"[^A-Z]",
    r"[\d_]",
    r"[\w-.]",
    r"[]a]",
    r"[^\W\d]",
    r"[é-ü]",
    r"[+--]",
    r"\p{L}",
    r"\P{Lu}",
    r"\p{Alpha}",
    r"\p{Punct}",
    r"\Qa.\E",
    r"%",
    r"^",
    r"$",
    r"\z",
    r"\Z",
    r"(?i)",
    r"(?s)",
    r"(?iu)",
    r"(?-i)",
    r"(a|\s)",
    r"(?:\d$|b)",
    r"(?i:k)",
]


@pytest.fixture(scope="module")
def rows():
    draw = random.Random(1)
    columns = {name: pa.array(draw.choices([*pool, None], k=400), kind) for name, (kind, pool) in POOLS.items()}
    return pa.table({"row": range(400), **columns})


def framed(session, table):
    return session.createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))


def comparable(cell):
    return "NaN" if cell != cell else cell


def test_every_allowed_function_is_compared():
    words = set(re.findall(r"\w+", " ".join([*LISTED["expressions"], *LISTED["queries"]]).lower()))
    assert {*functions.FUNCTIONS, *functions.AGGREGATES, *functions.WINDOW_FUNCTIONS} - words == {"[]"}


def test_expressions_give_the_same_values_on_both_engines(spark, sail, rows):
    def columns_on(session):
        with run_settings(session, SETTINGS):
            table = framed(session, rows)
            texts = (for_engine(text, table.schema, SETTINGS) for text in LISTED["expressions"])
            found = table.selectExpr(*(f"{text} AS c{place}" for place, text in enumerate(texts)))
            cells = zip(*collect(found, UTC), strict=True)
            return [(name, [*map(comparable, each)]) for (_, name), each in zip(found.dtypes, cells, strict=True)]

    both = zip(LISTED["expressions"], columns_on(spark), columns_on(sail), strict=True)
    assert [text for text, expected, found in both if found != expected] == []


def test_queries_give_the_same_rows_on_both_engines(spark, sail, rows):
    def results_on(session):
        with run_settings(session, SETTINGS):
            tables = Tables(session, SETTINGS, datetime.now(UTC), {"t": framed(session, rows)})
            frames = (frame_of(tables, text)[0] for text in LISTED["queries"])
            # Adding zero turns -0.0 into 0.0. The two fall into one group, and either engine may report either as its
            # key.
            plain = [[[x + 0 if isinstance(x, float) else x for x in row] for row in each.collect()] for each in frames]
            return [sorted(map(repr, each)) for each in plain]

    both = zip(LISTED["queries"], results_on(spark), results_on(sail), strict=True)
    assert [(text, expected, found) for text, expected, found in both if found != expected] == []


def test_what_fails_on_spark_fails_on_sail(spark, sail, rows):
    rules = [rule("rows_to_satisfy", expression=text) for text in LISTED["errors"]]
    for session in (spark, sail):
        assert {result.status for result in check(session, rules, {"t": framed(session, rows)})} == {"error"}


def test_the_rest_is_refused_with_the_way_out(sail, rows):
    queries = [
        "SELECT i FROM t INTERSECT ALL SELECT j FROM t",
        "SELECT * FROM t WHERE flag OR i NOT IN (SELECT j FROM t)",
    ]
    rules = [
        *(rule("rows_to_satisfy", expression=text) for text in LISTED["refused"]),
        *(rule("unexpected_rows_expectation", unexpected_rows_query=text) for text in queries),
        rule("metric_to_follow_trend", "s", metric="approx_distinct_count"),
    ]
    cases = [(each, error(USE_JAVA)) for each in rules]
    assert mismatches(sail, cases, {"t": framed(sail, rows)}, settings=SETTINGS.model_dump(exclude_unset=True)) == []


@pytest.mark.parametrize("text", [*test_guard.QUERIES, *test_guard.CALLS, "true) OR (true", "rand() < 2"])
def test_no_subquery_or_call_into_the_jvm_gets_through_without_the_scanner(sail, text):
    with run_settings(sail, SETTINGS), pytest.raises(RuleError):
        for_engine(text, sail.range(1).toDF("x").schema, SETTINGS)


def test_random_regular_expressions_match_the_same_texts_on_both_engines(spark, sail):
    draw = random.Random(2)
    characters = [*"aabAkKsS\u212a\u017féÉ_-1١.\n\r \x0b\x85\u2028\xa0😀]%\\,", "\r\n"]
    texts = pa.table({"text": ["".join(draw.choices(characters, k=draw.randrange(4))) for _ in range(300)]})
    regexes = {}
    with run_settings(sail, SETTINGS):
        while len(regexes) < 300:
            parts = (
                draw.choice(ATOMS) + draw.choice(["", "", "", "*", "+?", "{2}"]) for _ in range(draw.randint(1, 3))
            )
            regex = draw.choice(["", "^", "(?i)", "^(?=.*a)(?!b)"]) + "".join(parts) + draw.choice(["", "$"])
            try:
                regexes[regex] = matches(Value("text", type=STRING, label=""), regex).text
            except RuleError:
                continue
        found = sail.createDataFrame(texts).selectExpr(f"array({', '.join(regexes.values())}) AS found").collect()

    with_regexes = texts.append_column("regexes", pa.array([[*regexes]] * len(texts)))
    expected = spark.createDataFrame(with_regexes).selectExpr("transform(regexes, x -> text RLIKE x)").collect()

    by_regex = (zip(*(answers for (answers,) in each), strict=True) for each in (expected, found))
    assert [regex for regex, java, rust in zip(regexes, *by_regex, strict=True) if java != rust] == []


def test_the_sign_of_a_nan_or_a_zero_changes_no_check(sail):
    table = sail.createDataFrame(pa.table({"x": [math.nan, -math.nan, 0.0, -0.0, 1.0], "y": [-math.nan] * 5}))
    cases = [
        (rule("column_values_to_be_between", "x", max_value=5), unexpected(2)),
        (rule("column_values_to_be_unique", "x"), unexpected(4)),
        (rule("column_values_to_be_in_set", "x", value_set=["NaN", 0]), unexpected(1)),
        (rule("column_pair_values_to_be_equal", column_A="x", column_B="y"), unexpected(3)),
        (rule("column_values_to_exist_in_table", "x", other_table="t", other_column="y"), unexpected(3)),
        (rule("column_min_to_be_between", "x"), {"observed_value": 0}),
        (rule("column_max_to_be_between", "y", max_value=5), FAILED),
        (rule("column_most_common_value_to_be_in_set", "x", value_set=[0]), FAILED),
    ]
    assert mismatches(sail, cases, {"t": table}) == []


def test_samples_are_those_of_spark(spark, sail, rows):
    extra = {"bytes": [b"\xff"] * 30, "keyed": pa.array([[('k"', 0.5)]] * 30, pa.map_(pa.string(), pa.float64()))}
    table = pa.table(
        rows.slice(0, 30).to_pydict() | extra, schema=pa.unify_schemas([rows.schema, pa.table(extra).schema])
    )
    settings = {"time_zone": SETTINGS.time_zone, "samples": {"enabled": True, "size": 30}}

    def samples_on(session):
        failing = [rule("rows_to_satisfy", expression="row < 0")]
        report = validate(failing, {"t": framed(session, table)}, settings=settings)
        return sorted((each.row_data for each in report.samples), key=lambda cells: cells["row"])

    found = samples_on(sail)
    assert len(found) == 30
    assert found == samples_on(spark)


class OwnLogic(BaseRowCheck):
    def __init__(self, logic):
        self.logic = logic

    def passes(self, columns):
        return OWN_LOGIC[self.logic](columns)


@register_check_config("custom-own-logic")
class OwnLogicConfig(BaseRowCheckConfig):
    logic: int
    check_class = OwnLogic


OWN_LOGIC = [
    lambda of: (of["d"] > 0.1) & ~of["i"].isin(1, 2) | of["s"].rlike(r"^\d$"),
    lambda of: F.when(of["flag"], of["m"] / 3).otherwise(-of["i"] * Decimal("1.5")).between(0, 1),
    lambda of: (
        (of["at"].cast("date") != date(2024, 3, 9)) & of["at"].eqNullSafe(datetime(2024, 11, 3, 5, 30, tzinfo=UTC))
    ),
    lambda of: of["place.city"].isNull() | (F.length(F.trim(of["s"])) == 2) | of["s"].contains("'"),
    lambda of: of["items[]"] < 2,
    lambda of: F.udf(bool, "boolean")(of["i"]),
]


def test_a_custom_check_gives_sparks_counts_on_sail_unless_it_has_a_udf(spark, sail, rows):
    *rules, with_udf = (rule("custom-own-logic", logic=place) for place in range(len(OWN_LOGIC)))
    on_spark = check(spark, rules, {"t": framed(spark, rows)})
    cases = [(each, unexpected(result.unexpected_count)) for each, result in zip(rules, on_spark, strict=True)]
    assert mismatches(sail, [*cases, (with_udf, error(USE_JAVA))], {"t": framed(sail, rows)}) == []
