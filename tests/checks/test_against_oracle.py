"""Run the checks on seeded random tables and rules, and compare each result with one computed in plain Python."""

import json
import math
import random
import re
import statistics
import struct
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from airflow_dq_provider.common.exact_json import plain
from tests.support.checking import frame, mismatches, rule, unexpected

NAN, INF = math.nan, math.inf
ZONE = ZoneInfo("America/New_York")
# New York's clocks go back two hours after this midnight, so the test times around it include an ambiguous hour.
MIDNIGHT = datetime(2024, 11, 3, tzinfo=ZONE).astimezone(UTC)


def single(number):
    return struct.unpack("f", struct.pack("f", number))[0]


NUMBERS = {
    "tiny`int": ("tinyint", [-128, -1, 0, 1, 2, 127]),
    "an int": ("int", [-(2**31), 0, 1, 2, 3, 2**24 + 1, 2**31 - 1]),
    "long.one": ("bigint", [-(2**63), -1, 1, 2, 2**53, 2**53 + 1, 2**63 - 1]),
    "money": ("decimal(10,2)", [*map(Decimal, ["-0.01", "0.00", "0.10", "1.00", "1.50", "99999999.99"])]),
    "huge": ("decimal(38,0)", [*map(Decimal, [1 - 10**38, 1, 2, 2**53 + 1, 10**38 - 2, 10**38 - 1])]),
    "fine": ("decimal(38,30)", [*map(Decimal, ["0.1", "0.100000000000000000000000000001", "1", "2", "-1.5"])]),
    "größe": ("double", [-INF, -0.0, 0.0, 0.1, 1.0, 1.5, 2.0**53, 1e300, INF, NAN]),
    "{single}": ("float", [single(0.1), 1.0, 1.5, 2.0**24, single(3e38), NAN]),
}
OTHERS = {
    "select": ("string", ["", " ", "a", "A", "ab", "l'eau", "a\\b", "${x}", "100%", "a_b", "é😀", "a\nb", "1"]),
    "digits": ("string", ["1", " 2 ", "1.5", "1e2", "-0.01", "9007199254740993", "NaN", "1d", "n/a", ""]),
    "day": ("date", [date(1, 1, 2), date(2024, 2, 29), date(2024, 11, 3), date(2024, 11, 4), date(9999, 12, 31)]),
    "at": ("timestamp", [MIDNIGHT + timedelta(minutes=m, microseconds=u) for m in (-1, 0, 90, 150) for u in (0, 1)]),
    "small": ("int", [0, 1, 2, 3, 4, 40]),
    "noisy": ("double", [0.5, 1.0, 1.25, 2.0, 3.5, 80.0, NAN]),
    "items": ("array<int>", [[], [1], [1, None], [1, 9], [9]]),
    "nothing": ("int", [None]),
    "part": ("int", [0, 1, 1]),
}
COLUMNS = NUMBERS | OTHERS
BOUNDS = [-(10**40), -1, 0, 0.1, 1, 1.5, 2, 127, 2**24 + 1, 2**53, 2**53 + 1, 2**63, 10**38 - 2, 1e39]
MOMENTS = ["2024-02-29", "2024-11-03", "2024-11-03T00:00:00.000001", "2024-11-03T01:30:00-05:00", "2024-11-04T03:00Z"]


def is_nan(value):
    return value != value


def exact(value):
    return value if isinstance(value, float) else Fraction(value)


def in_type(column, given):
    """Convert a number from a rule's kwargs to the value that the column is compared with, given the column's type."""
    kind = COLUMNS[column][0]
    if kind == "double" or (kind == "float" and abs(given) > 3.4e38):
        return float(given)
    return single(given) if kind == "float" else Fraction(str(given))


def as_instant(value):
    moment = datetime.fromisoformat(str(value))
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZONE)) - MIDNIGHT


def within(value, kwargs, read=Fraction):
    if value is None or is_nan(value):
        return False
    low, high = (None if kwargs.get(key) is None else read(kwargs[key]) for key in ("min_value", "max_value"))
    above = low is None or (value > low if kwargs.get("strict_min") else value >= low)
    return above and (high is None or (value < high if kwargs.get("strict_max") else value <= high))


def key_of(value):
    return "NaN" if is_nan(value) else value


class Cases(list):
    def __init__(self, seed, table, size):
        self.draw, self.table = random.Random(seed), table
        self.rows = [
            {"row": place, **{name: self.draw.choice([*pool, None]) for name, (_, pool) in COLUMNS.items()}}
            for place in range(size)
        ]

    def scope(self):
        """Choose at random whether a rule gets a `row_condition`.

        Return its extra kwargs, and the rows that it covers.
        """
        if self.draw.random() < 0.5:
            return {}, self.rows
        return {"row_condition": "part = 1"}, [row for row in self.rows if row["part"] == 1]

    def bounds(self, pool):
        low, high = (pool[place] for place in sorted(self.draw.choices(range(len(pool)), k=2)))
        ends = self.draw.choice([{"min_value": low}, {"max_value": high}, {"min_value": low, "max_value": high}])
        return ends | {"strict_min": self.draw.random() < 0.4, "strict_max": self.draw.random() < 0.4}

    def add(self, check, column, kwargs, expected):
        self.append((rule(check, column, self.table, **kwargs), expected))

    def each_value(self, check, column, kwargs, passes):
        self.each_of(check, column, kwargs, lambda values: sum(not passes(value) for value in values))

    def each_of(self, check, column, kwargs, count_unexpected):
        condition, rows = self.scope()
        values = [row[column] for row in rows if row[column] is not None]
        counts = {"element_count": len(rows), "missing_count": len(rows) - len(values)}
        self.add(check, column, kwargs | condition, unexpected(count_unexpected(values)) | counts)

    def each_row(self, check, kwargs, columns, passes):
        condition, rows = self.scope()
        cells = [[row[column] for column in columns] for row in rows]
        failing = [each for each in cells if any(cell is not None for cell in each) and not passes(*each)]
        self.add(check, None, kwargs | condition, unexpected(len(failing)))

    def summary(self, check, column, kwargs, expect):
        condition, rows = self.scope()
        self.add(check, column, kwargs | condition, expect([row[column] for row in rows if row[column] is not None]))


def ranges_and_sets(cases):
    for column in NUMBERS:
        for _ in range(4):
            kwargs = cases.bounds(BOUNDS)
            cases.each_value(
                "column_values_to_be_between",
                column,
                kwargs,
                lambda value: within(exact(value), kwargs, lambda bound: in_type(column, bound)),
            )
        for size in (3, 13):
            listed = cases.draw.sample(BOUNDS, size)
            members = [in_type(column, given) for given in listed]
            kwargs = {"value_set": [*listed, None, "x"]}
            cases.each_value("column_values_to_be_in_set", column, kwargs, lambda value: exact(value) in members)
            cases.each_value("column_values_to_not_be_in_set", column, kwargs, lambda v: exact(v) not in members)
    for column in ("day", "at") * 4:
        kwargs = cases.bounds(MOMENTS)
        cases.each_value(
            "column_values_to_be_between", column, kwargs, lambda v: within(as_instant(v), kwargs, as_instant)
        )
        listed = cases.draw.sample(MOMENTS, 2)
        instants = [*map(as_instant, listed)]
        cases.each_value(
            "column_values_to_be_in_set", column, {"value_set": listed}, lambda v: as_instant(v) in instants
        )
    for _ in range(8):
        kwargs = cases.bounds(BOUNDS)
        cases.each_value(
            "column_values_to_be_between",
            "digits",
            kwargs,
            lambda text: (
                text not in ("NaN", "1d", "n/a", "") and within(Fraction(text), kwargs, lambda b: Fraction(str(b)))
            ),
        )
    kwargs = {"max_value": 5, "each_element": True}
    cases.each_value("column_values_to_be_between", "items", kwargs, lambda items: 9 not in items)


def texts(cases):
    listed = cases.draw.sample(OTHERS["select"][1], 6)
    cases.each_value("column_values_to_be_in_set", "select", {"value_set": listed}, lambda text: text in listed)
    for regex in ("^[a-z]+$", r"\\", r"\$\{", "(?i)^a$", "'"):
        cases.each_value("column_values_to_match_regex", "select", {"regex": regex}, lambda t: re.search(regex, t))
        cases.each_value(
            "column_values_to_not_match_regex", "select", {"regex": regex}, lambda t: not re.search(regex, t)
        )
    kwargs = {"regex_list": ["(?i)^x", "^a"]}
    cases.each_value("column_values_to_match_regex_list", "select", kwargs, lambda text: text.startswith("a"))
    for like, escape, regex in [
        ("a_b", None, "a.b"),
        ("a!_b", "!", "a_b"),
        ("%\\%", None, r".*\\.*"),
        ("%!%", "!", ".*%"),
    ]:
        kwargs = {"like_pattern": like, "escape": escape}
        cases.each_value(
            "column_values_to_match_like_pattern", "select", kwargs, lambda t: re.fullmatch(regex, t, re.S)
        )
    for column in ("select", "items"):
        kwargs = cases.bounds([0, 1, 2, 3])
        cases.each_value("column_value_lengths_to_be_between", column, kwargs, lambda value: within(len(value), kwargs))

    def is_json(text):
        try:
            json.loads(text)
        except ValueError:
            return False
        return True

    cases.each_value("column_values_to_be_json_parseable", "digits", {}, is_json)


def across_columns(cases):
    exact_columns = [name for name, (kind, _) in NUMBERS.items() if kind not in ("double", "float")]
    pairs = [cases.draw.sample(exact_columns, 2) for _ in range(8)]
    for a, b in [*pairs, ("huge", "fine"), ("long.one", "größe"), ("{single}", "an int"), ("größe", "{single}")]:
        kwargs = {"column_A": a, "column_B": b}
        cases.each_row(
            "column_pair_values_a_to_be_greater_than_b",
            kwargs,
            [a, b],
            lambda x, y: None not in (x, y) and exact(x) > exact(y),
        )
        cases.each_row("column_pair_values_to_be_equal", kwargs, [a, b], lambda x, y: key_of(x) == key_of(y))
    columns = ["tiny`int", "money", "long.one"]
    kwargs = {"column_list": columns}
    cases.each_row("select_column_values_to_be_unique_within_record", kwargs, columns, lambda *row: len(set(row)) == 3)
    cases.each_row("multicolumn_values_to_be_equal", kwargs, columns, lambda *row: len(set(row)) == 1)
    cases.each_row(
        "multicolumn_sum_to_equal", kwargs | {"sum_total": 2}, columns, lambda *row: sum(filter(None, row)) == 2
    )
    listed = [[1, "a"], [None, "A"], [2, None], [1.5, "a"], [0, ""]]
    kwargs = {"column_A": "small", "column_B": "select", "value_pairs_set": listed}
    cases.each_row("column_pair_values_to_be_in_set", kwargs, ["small", "select"], lambda *pair: [*pair] in listed)


def keys_and_order(cases):
    def repeated(values):
        return sum(count for count in Counter(values).values() if count > 1)

    for column in ("größe", "select", "at"):
        cases.each_of("column_values_to_be_unique", column, {}, lambda values: repeated(map(key_of, values)))
        cases.summary(
            "column_unique_value_count_to_be_between",
            column,
            {},
            lambda values: {"observed_value": len(set(map(key_of, values)))},
        )
    keys = [(row["small"], row["day"]) for row in cases.rows if (row["small"], row["day"]) != (None, None)]
    cases.add("compound_columns_to_be_unique", None, {"column_list": ["small", "day"]}, unexpected(repeated(keys)))
    for column, other in [("long.one", "huge"), ("größe", "long.one"), ("select", "digits")]:
        parents = [row[other] for row in cases.rows]
        kwargs = {"other_table": cases.table, "other_column": other}
        cases.each_value("column_values_to_exist_in_table", column, kwargs, lambda value: value in parents)
    for column, order in [("at", {}), ("noisy", {"order_by": "row"})]:
        cases.each_of(
            "column_values_to_be_increasing",
            column,
            {"strictly": True, **order},
            lambda values: sum(b <= a for a, b in pairwise(value for value in values if not is_nan(value))),
        )

    def modes(values):
        found = sorted(statistics.multimode(values))
        is_shown = found in ([], [1]) or values.count(found[0]) >= max(2, len(values) / 10)
        return {"observed_value": found if is_shown else None, "success": 1 in found}

    cases.summary("column_most_common_value_to_be_in_set", "small", {"value_set": [1], "ties_okay": True}, modes)
    cases.summary(
        "column_distinct_values_to_equal_set",
        "small",
        {"value_set": [1, 1, 2, 7, None]},
        lambda values: {"unexpected_count": len(set(values) - {1, 2}), "missing_count": len({1, 2, 7} - set(values))},
    )


def summaries(cases):
    functions = {"min": min, "max": max, "sum": sum, "mean": statistics.mean, "median": statistics.median}
    for column in ("an int", "long.one", "money", "huge", "fine", "nothing"):
        for name, function in functions.items():
            kwargs = cases.bounds(BOUNDS)

            def expect(values):
                value = function([*map(Fraction, values)]) if values else None
                success = {"success": within(value, kwargs, lambda bound: Fraction(str(bound)))}
                return success if name in ("mean", "median") and values else success | {"observed_value": value}

            if name != "median" or column in ("long.one", "fine", "nothing"):
                cases.summary(f"column_{name}_to_be_between", column, kwargs, expect)
    for name, function in (functions | {"stdev": statistics.stdev}).items():

        def expect_float(values):
            numbers = [value for value in values if not is_nan(value)]
            is_spoiled = len(numbers) < len(values) and name not in ("min", "median")
            if is_spoiled or len(numbers) < (2 if name == "stdev" else 1):
                return {"success": False, "observed_value": None}
            return {"success": True, "observed_value": pytest.approx(function(numbers))}

        cases.summary(f"column_{name}_to_be_between", "noisy", {}, expect_float)
    cases.summary(
        "column_max_to_be_between",
        "at",
        {},
        lambda values: {"observed_value": plain(max(values).astimezone(ZONE)) if values else None},
    )
    shares = [0, 0.07, 0.5, 1]

    def ranked(values):
        found = [sorted(values)[max(math.ceil(q * len(values)) - 1, 0)] if values else None for q in shares]
        return {"success": bool(values), "observed_value": {"quantiles": shares, "values": found}}

    kwargs = {"quantile_ranges": {"quantiles": shares, "value_ranges": [[None, None]] * 4}}
    cases.summary("column_quantile_values_to_be_between", "long.one", kwargs, ranked)


def outliers(cases):
    def beyond(is_outlier):
        def count(values):
            numbers = [value for value in values if not is_nan(value)]
            outlying = sum(is_outlier(value, numbers) for value in numbers) if len(set(numbers)) > 1 else 0
            return len(values) - len(numbers) + outlying

        return count

    def is_far(value, numbers):
        return abs(value - statistics.mean(numbers)) >= 1.1 * statistics.stdev(numbers)

    def is_outside_fences(value, numbers):
        first, _, third = statistics.quantiles(numbers, method="inclusive")
        return not first - (third - first) / 2 <= value <= third + (third - first) / 2

    for column in ("noisy", "small", "nothing"):
        z_score = {"threshold": 1.1, "double_sided": True}
        cases.each_of("column_value_z_scores_to_be_less_than", column, z_score, beyond(is_far))
        cases.each_of("column_values_to_not_be_outliers", column, {"method": "std", "multiplier": 1.1}, beyond(is_far))
        cases.each_of("column_values_to_not_be_outliers", column, {"multiplier": 0.5}, beyond(is_outside_fences))


@pytest.mark.parametrize("family", [ranges_and_sets, texts, across_columns, keys_and_order, summaries, outliers])
def test_a_family_of_checks_agrees_with_plain_python(spark, ansi, family, tmp_path):
    is_ansi = spark.conf.get("spark.sql.ansi.enabled") == "true"
    ddl = ", ".join(["row int", *(f"`{name.replace('`', '``')}` {kind}" for name, (kind, _) in COLUMNS.items())])
    tables, every_case = {}, []
    for table, size in [("many", 60), ("few", 3 if is_ansi else 0)]:
        cases = Cases(f"{family.__name__} {table} {is_ansi}", table, size)
        family(cases)
        every_case += cases
        tables[table] = frame(spark, ddl, [[*row.values()] for row in cases.rows])

    wrong = mismatches(spark, every_case, tables, settings={"time_zone": ZONE.key})

    assert not wrong, "\n".join(wrong)
    assert any(expected.get("status") == "failed" or expected.get("success") is False for _, expected in every_case)


def test_strftime_formats_accept_what_pythons_strptime_does(spark):
    formats = ["%Y-%m-%d", "%Y%m%d", "%d/%m/%y %I:%M %p", "%a, %d %b %Y %H:%M:%S %z", "%B %d", "%H%M%S.%f%%", "%Y-%j"]
    draw, samples = random.Random(1), ["2023-02-29", "0000-01-01", "2024-4-31", "February 29", "29/02/00 1:05 am"]
    for date_format in formats * 60:
        moment = datetime(2023, 1, 1, tzinfo=ZONE) + timedelta(seconds=draw.randrange(10**8), microseconds=7)
        letters = list(moment.strftime(date_format))
        for _ in range(draw.randrange(3)):
            letters[draw.randrange(len(letters))] = draw.choice(["", "0", "2", "3", "6", " ", "x", "\n"])
        samples.append("".join(letters))

    def parses(text, date_format):
        try:
            return bool(datetime.strptime(text, date_format))
        except ValueError:
            return False

    cases = []
    for date_format in formats:
        good = [place for place, text in enumerate(samples) if parses(text, date_format)]
        kwargs = {"strftime_format": date_format}
        only_good = kwargs | {"row_condition": f"row IN ({', '.join(map(str, good))})"}
        cases.append((rule("column_values_to_match_strftime_format", "text", **only_good), unexpected(0)))
        cases.append(
            (rule("column_values_to_match_strftime_format", "text", **kwargs), unexpected(len(samples) - len(good)))
        )

    assert mismatches(spark, cases, {"t": frame(spark, "row int, text string", list(enumerate(samples)))}) == []
