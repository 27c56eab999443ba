"""Generate random dbt tests on the model `orders` and the source table `events`, which have the same columns."""

from collections.abc import Collection
from datetime import date, datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any

import pyarrow

from benchmarks.parity.tables import Column

Arguments = dict[str, Any]

_OTHER = "source('raw', 'events')"
_NAMES = ["id", "qty", "price", "score", "state", "paid", "day", "seen"]
_CONDITIONS = ["qty > 1", "state = 'new' or qty is null", "state != 'paid'", "id > 100"]
_THRESHOLDS = ["!=0", ">1", "> 2", ">= 3", ">5", "<1", "= 1", "<> 2", "between 1 and 3"]
_REGEXES = ["^n", "^[a-z]+$", "e.$", r"^\w{3}$", "d"]
_LIKES = ["n%", "%e%", "___", "%"]
_ON_THE_SCHEMA = ("table_column", "column_to_exist", "_type")
# dbt tests with these words in their names get no `warn_if` or `error_if`. Either the imported rule cannot count
# failures as dbt does, or dbt's own count depends on the order in which it reads tied rows.
_WITHOUT_THRESHOLDS = (*_ON_THE_SCHEMA, "within_n_stdevs", "decreasing")
# These dbt tests get no `where`, because their macros read the table's list of columns, which fails with a filter.
_WITHOUT_WHERE = (*_ON_THE_SCHEMA, "dbt_utils.equality")
# These dbt tests are left out when a table is empty, because their macros then pass or crash by accident. docs/dbt.md
# describes that.
_NEEDING_ROWS = ("equal_rowcount", "fewer_rows_than", "every_n_datepart")


def columns_at(now: datetime) -> dict[str, Column]:
    # The times stay half an hour away from every freshness limit, because dbt reads the clock later than this code
    # does.
    moments = [now.replace(tzinfo=None) - timedelta(hours=hours + 0.5) for hours in (-50, 0, 1, 2, 5, 30, 100, 2000)]
    return {
        "id": Column(pyarrow.int64(), range(1, 30)),
        "qty": Column(pyarrow.int32(), [-1, 0, 1, 2, 3, 4]),
        "price": Column(pyarrow.decimal128(9, 2), [Decimal(text) for text in ("0", "0.5", "1", "2.25", "2.26", "10")]),
        "score": Column(pyarrow.float64(), [0.0, 0.1, 0.14, 0.5, 1.0, 2.5, float("nan")]),
        "state": Column(pyarrow.string(), ["new", "New", "paid", "lost", "", " ", "it's", "1"]),
        "paid": Column(pyarrow.bool_(), [True, False]),
        "day": Column(pyarrow.date32(), [date(2024, 2, 27) + timedelta(days) for days in range(5)]),
        "seen": Column(pyarrow.timestamp("us"), moments),
    }


def properties_file(random: Random, packages: Collection[str], *, has_empty_table: bool) -> dict[str, Any]:
    draws = _Draws(random)
    tests = [each for _ in range(2 if packages else 6) for each in draws.generic()]
    tests += draws.utils() + draws.utils() if "dbt_utils" in packages else []
    tests += draws.expectations() if "dbt_expectations" in packages else []
    orders: dict[str, Any] = {"name": "orders", "data_tests": []}
    columns: dict[str, list[Any]] = {name: [] for name in _NAMES}
    for number, (macro, arguments) in enumerate(tests):
        if has_empty_table and any(part in macro for part in _NEEDING_ROWS):
            continue
        is_under_column = arguments.get("column_name") in columns
        holder = columns[arguments.pop("column_name")] if is_under_column else orders["data_tests"]
        holder.append(draws.entry(f"t{number}_{macro.rpartition('.')[2]}", macro, arguments))
    orders["columns"] = [{"name": name, "data_tests": entries} for name, entries in columns.items()]
    events = {"name": "events", "config": draws.freshness(), "columns": [{"name": "id", "data_tests": ["unique"]}]}
    source = {"name": "raw", "schema": "main", "config": draws.freshness(), "tables": [events]}
    return {"version": 2, "models": [orders], "sources": [source]}


class _Draws:
    def __init__(self, random: Random) -> None:
        self.random = random

    def one(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def maybe(self, share: float = 0.4, **choices: list[Any]) -> Arguments:
        return {key: self.one(*values) for key, values in choices.items() if self.random.random() < share}

    def entry(self, name: str, macro: str, arguments: Arguments) -> dict[str, Any]:
        config = self.maybe(0.25, severity=["warn", "error", "WARN"])
        if not any(part in macro for part in _WITHOUT_THRESHOLDS):
            config |= self.maybe(warn_if=_THRESHOLDS, error_if=_THRESHOLDS)
        if not any(part in macro for part in _WITHOUT_WHERE + _NEEDING_ROWS):
            config |= self.maybe(0.3, where=_CONDITIONS)
        if "." not in macro:
            config |= self.maybe(0.15, limit=[1, 3])
        if macro in ("unique", "accepted_values") and "limit" not in config and "||" not in str(arguments):
            config |= self.maybe(0.3, fail_calc=["case when count(*) > 0 then sum(n_records) else 0 end"])
        spellings: list[Arguments] = [
            {macro: {"name": name, "arguments": arguments, "config": config}},
            {macro: {"name": name, **arguments, **config}},
            {"name": name, "test_name": macro, **arguments, "config": config},
        ]
        return self.random.choice(spellings)

    def freshness(self) -> Arguments:
        ages = [{"count": count, "period": period} for count, period in ((60, "minute"), (4, "hour"), (2, "day"))]
        limits = self.maybe(0.7, warn_after=ages, error_after=ages) | self.maybe(filter=_CONDITIONS)
        return {"loaded_at_field": self.one("seen", "seen", "cast(seen as timestamp)"), "freshness": limits}

    def column(self, *names: str) -> Arguments:
        return {"column_name": self.one(*names or ("id", "qty", "price", "score", "state", "paid", "day"))}

    def groups(self, key: str = "group_by") -> Arguments:
        return self.maybe(0.5, **{key: [["state"], ["paid"], ["paid", "day"]]})

    def members(self, key: str, quote: str) -> Arguments:
        texts: Arguments = {"column_name": "state", key: self.random.sample(["new", "paid", "lost", "", "it''s", 1], 4)}
        numbers = {"column_name": "qty", key: self.random.sample(range(-1, 5), 4), quote: False}
        flags = {"column_name": "paid", key: [self.one(True, False)], quote: False}
        return self.random.choice([texts, texts, numbers, flags])

    def ends(self, lows: list[Any], highs: list[Any]) -> Arguments:
        return self.maybe(0.7, min_value=lows, max_value=highs) or {"min_value": lows[0]}

    def row_range(self) -> Arguments:
        numbers = self.column("qty", "price", "score") | self.ends([0, 0.1, 1, "qty - 1"], [1, 2.25, 4, "id"])
        days = self.column("day") | self.ends(["'2024-02-28'"], ["cast('2024-03-01' as date)"])
        return self.random.choice([numbers, numbers, numbers, days])

    def age(self) -> Arguments:
        datepart, interval = self.one(("hour", 1), ("hour", 4), ("day", 1), ("minute", 120), ("week", 1), ("month", 1))
        return {"datepart": datepart, "interval": interval}

    def generic(self) -> list[tuple[str, Arguments]]:
        key = self.one("id", "qty", "state", "day", "price", "score", "qty + 1")
        return [
            ("not_null", self.one(self.column(), self.column("qty + id"))),
            ("unique", self.one(self.column(), self.column(), self.column("qty || '-' || state"))),
            ("accepted_values", self.members("values", "quote")),
            ("accepted_values", {"column_name": "qty", "values": self.one([0, 1, "2", 3], [-1, 0, 1, 2, 3, 4])}),
            ("relationships", {"column_name": key, "to": self.one(_OTHER, "ref('orders')"), "field": key}),
        ]

    def utils(self) -> list[tuple[str, Arguments]]:
        one, maybe, column, key = self.one, self.maybe, self.column, self.one("qty", "state", "paid")
        series = one(column("id", "qty", "day") | maybe(interval=[2]), column("day", "seen") | self.age())
        ranges = {"lower_bound_column": "id", "upper_bound_column": one("id + 1", "id + qty", "coalesce(qty, 9)")}
        ranges |= maybe(partition_by=["state"], gaps=["not_allowed", "required"], zero_length_range_allowed=[True])
        compared = one({}, {"compare_columns": [key]}, {"compare_columns": ["price", "paid"]})
        rounded = {"compare_columns": ["price"], "precision": one(1, 2, 8)}
        conditions = ["qty > 1", "state != 'paid'"]
        tests = {
            "accepted_range": self.row_range() | maybe(inclusive=[False]),
            "expression_is_true": one({"expression": "qty + 1 < id"}, column("qty") | {"expression": ">= 0"}),
            "not_empty_string": column("state") | maybe(trim_whitespace=[False]),
            "not_accepted_values": self.members("values", "quote"),
            "unique_combination_of_columns": {"combination_of_columns": [one("id", "day", "id % 7"), key]},
            "relationships_where": {"column_name": key, "to": _OTHER, "field": key}
            | maybe(0.7, from_condition=conditions, to_condition=conditions),
            "at_least_one": column() | self.groups("group_by_columns"),
            "not_constant": column() | self.groups("group_by_columns"),
            "not_null_proportion": column() | {"at_least": one(0.5, 0.7, 0.9, 1)} | maybe(at_most=[0.9])
            | self.groups("group_by_columns"),
            "recency": {"field": "seen", **self.age()} | maybe(ignore_time_component=[True])
            | self.groups("group_by_columns"),
            "sequential_values": series | maybe(group_by_columns=[["state"], ["paid", "state"]]),
            "mutually_exclusive_ranges": ranges,
            "equal_rowcount": {"compare_model": _OTHER} | self.groups("group_by_columns"),
            "fewer_rows_than": {"compare_model": _OTHER} | self.groups("group_by_columns"),
            "cardinality_equality": {"column_name": key, "to": one(_OTHER, _OTHER, "ref('orders')"), "field": key},
            "equality": {"compare_model": one(_OTHER, _OTHER, "ref('orders')")} | one(compared, compared, rounded),
        }  # fmt: skip
        return [(f"dbt_utils.{name}", arguments) for name, arguments in tests.items()]

    def expectations(self) -> list[tuple[str, Arguments]]:
        tests = self._of_rows() | self._of_aggregates()
        conditions = ["qty > 1", "state != 'paid'", "id > 100"]
        tests = {name: arguments | self.maybe(0.3, row_condition=conditions) for name, arguments in tests.items()}
        tests |= self._without_row_condition()
        return [(f"dbt_expectations.expect_{name}", arguments) for name, arguments in tests.items()]

    def _of_rows(self) -> dict[str, Arguments]:
        one, maybe, column, text = self.one, self.maybe, self.column, self.column("state")
        pair, ignoring = {"column_A": "id", "column_B": "qty"}, maybe(ignore_row_if=["any_value_is_missing"])
        tests = {
            "column_values_to_not_be_null": column(),
            "column_values_to_be_null": column(),
            "column_values_to_be_unique": column(),
            "column_values_to_be_between": self.row_range() | maybe(strictly=[True]),
            "column_values_to_be_in_set": self.members("value_set", "quote_values"),
            "column_values_to_not_be_in_set": self.members("value_set", "quote_values"),
            "column_value_lengths_to_be_between": text | self.ends([1, 3], [3, 4]) | maybe(strictly=[True]),
            "column_value_lengths_to_equal": text | {"value": one(3, 4)},
            "column_values_to_be_increasing": column("id", "day") | maybe(strictly=[False]) | self.groups(),
            "column_values_to_be_decreasing": column("qty") | maybe(strictly=[False], step=[1], sort_column=["-qty"]),
            "column_pair_values_A_to_be_greater_than_B": pair | maybe(or_equal=[True]),
            "column_pair_values_to_be_equal": pair,
            "column_pair_values_to_be_in_set": {"column_A": "qty", "column_B": "paid"}
            | {"value_pairs_set": [[qty, one(True, False)] for qty in range(4)]},
            "compound_columns_to_be_unique": {"column_list": [one("id", "day", "id % 7"), "state"]} | ignoring,
            "select_column_values_to_be_unique_within_record": {"column_list": ["id", "qty", "state"]} | ignoring,
        }
        for verb in ("match", "not_match"):
            match_on, flags = maybe(match_on=["all"]), maybe(flags=["i"])
            tests |= {
                f"column_values_to_{verb}_regex": text | {"regex": one(*_REGEXES)} | flags,
                f"column_values_to_{verb}_regex_list": text
                | {"regex_list": self.random.sample(_REGEXES, 2)}
                | match_on,
                f"column_values_to_{verb}_like_pattern": text | {"like_pattern": one(*_LIKES)},
                f"column_values_to_{verb}_like_pattern_list": text
                | {"like_pattern_list": self.random.sample(_LIKES, 2)}
                | match_on,
            }
        return tests

    def _of_aggregates(self) -> dict[str, Arguments]:
        one, maybe, column, groups = self.one, self.maybe, self.column, self.groups
        other = {"compare_model": _OTHER} | maybe(0.3, compare_row_condition=["qty > 0"])

        def between(lows: list[Any], highs: list[Any]) -> Arguments:
            return self.ends(lows, highs) | maybe(strictly=[True]) | groups()

        statistics = ("min", "max", "sum", "mean", "median", "unique_value_count")
        return {
            **{f"column_{name}_to_be_between": column("qty", "price") | between([0, 1], [2, 4]) for name in statistics},
            "column_stdev_to_be_between": column("qty") | between([0.11], [1.57]),
            "column_proportion_of_unique_values_to_be_between": column() | between([0.25, 0.5], [0.5, 1]),
            "column_quantile_values_to_be_between": column("qty") | {"quantile": 0.75} | between([1], [2, 3]),
            **{
                f"column_distinct_count_to_{name}": column() | {"value": one(1, 2, 3)} | groups()
                for name in ("equal", "be_greater_than", "be_less_than")
            },
            **{
                f"column_distinct_values_to_{name}_set": self.members("value_set", "quote_values")
                for name in ("be_in", "contain", "equal")
            },
            "multicolumn_sum_to_equal": {"column_list": ["qty", "price"], "sum_total": one(1, "id")} | groups(),
            "table_row_count_to_be_between": between([1, 5], [2, 10]),
            "table_row_count_to_equal": {"value": one(1, 10)} | groups(),
            "table_row_count_to_equal_other_table": other | groups(),
            "table_row_count_to_equal_other_table_times_factor": other | {"factor": one(2, 0.5)},
            "column_distinct_count_to_equal_other_table": column() | other,
            "table_aggregation_to_equal_other_table": {"expression": one("sum(qty)", "max(price)"), **other}
            | maybe(tolerance=[1], tolerance_percent=[0.5])
            | groups(),
            "row_values_to_have_recent_data": column("seen") | self.age(),
            "grouped_row_values_to_have_recent_data": {"timestamp_column": "seen", "group_by": ["paid"], **self.age()},
        }

    def _without_row_condition(self) -> dict[str, Arguments]:
        one, maybe, column = self.one, self.maybe, self.column
        names = ["ID", *_NAMES[1:]]
        lists = (names, names[::-1], names[:3], ["other"], [*names, "other"])
        days = {"date_col": "day", "test_start_date": one("2024-02-26", "2024-02-28"), "test_end_date": "2024-03-01"}
        return {
            "column_values_to_have_consistent_casing": column("state") | maybe(display_inconsistent_columns=[True]),
            "column_values_to_be_within_n_stdevs": column("qty") | {"group_by": ["day"], "sigma_threshold": 1.23},
            "row_values_to_have_data_for_every_n_datepart": days,
            "column_to_exist": column("qty", "other") | maybe(column_index=[1, 2]),
            "table_column_count_to_equal": {"value": one(7, 8)},
            "table_column_count_to_be_between": self.ends([1, 9], [9, 20]),
            "column_values_to_be_of_type": column("id", "state", "day") | {"column_type": one("varchar", "date")},
            "column_values_to_be_in_type_list": column() | {"column_type_list": ["bigint", "integer", "boolean"]},
            **{
                f"table_columns_to_{name}": {"column_list": one(*lists)}
                for name in ("match_set", "contain_set", "not_contain_set", "match_ordered_list")
            },
        }
