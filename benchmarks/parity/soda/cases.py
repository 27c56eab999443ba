"""Generate random tables and SodaCL check files, with thresholds near the values that those tables give."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

import pyarrow
from pyarrow import parquet

from airflow_dq_provider.common.exact_yaml import yaml_text
from airflow_dq_provider.importers.soda.formats import FORMATS
from benchmarks.parity.comparison import Case
from benchmarks.parity.soda import spellings
from benchmarks.parity.tables import Column, write_random_table

# A SodaCL check is its first line, such as `row_count > 0`, and the keys nested under it.
Check = tuple[str, dict[str, Any]]

NOW = datetime(2024, 3, 10, 12, tzinfo=UTC)
_TIMES = [NOW - timedelta(minutes=minutes) for minutes in (-(10**7), 0, 30, 31, 60, 720, 1440, 1441, 2160, 9000)]
_KEYS = {"id": Column(pyarrow.int64(), range(8)), "code": Column(pyarrow.string(), ["a", "A", "b", "bc"])}
_LOOKUP = {"key": _KEYS["id"], "tag": _KEYS["code"]}
_ORDERS = _KEYS | {
    "qty": Column(pyarrow.int32(), [-1, 0, 1, 2, 3, 5]),
    "price": Column(pyarrow.decimal128(9, 2), [Decimal(text) for text in ("0", "0.1", "0.2", "1.5", "2.5", "3")]),
    "score": Column(pyarrow.float64(), [-0.5, 0.0, 0.25, 1.0, 2.5, 4.0, float("nan")]),
    "word": Column(pyarrow.string(), ["", " ", "NA", "n/a", "ab", "Ab", "abc", "ab\n", "a\rb", "né", "😀", "it's"]),
    "Order Note": Column(pyarrow.string(), ["x", "yy", "NA"]),
    "amount": Column(pyarrow.string(), ["1", " 2 ", "-1", "1,5", "2.5", "3%", "0,5 %", "2 EUR", "none"]),
    "paid": Column(pyarrow.bool_(), [True, False]),
    "day": Column(pyarrow.date32(), [date(2024, 3, day) for day in (1, 8, 9, 10, 11)]),
    "seen": Column(pyarrow.timestamp("us"), [time.replace(tzinfo=None) for time in _TIMES]),
    "loaded": Column(pyarrow.timestamp("us", "UTC"), _TIMES),
}
_FILTERS = ["qty > 0", "code = '${code}'", "paid", "(qty < 2 OR code = 'b')", "day >= DATE '${since}'", "id > ${low}"]
_NEAR = [-1, 0, 0, 0.25, 1, 1, 1.5, 2, 2, 2.5, 3, 4, 5]

# A random check draws its `missing ...` and `valid ...` keys from these choices, one set for numbers and one for text.
_NUMBER_SETTINGS: dict[str, list[Any]] = {
    "missing values": [[0], [-1, 1]],
    "valid values": [[1, 2, 3], [0, 2.5]],
    "invalid values": [[5], [0, 1.5]],
    "valid min": [0, 0.1, 1],
    "valid max": [1, 2.5, 3],
}
_TEXT_SETTINGS: dict[str, list[Any]] = {
    "missing values": [["NA", "n/a"], [""]],
    "missing regex": ["^ *$", "(?i)^n/?a$"],
    "valid values": [["ab", "abc", "x"], ["it''s", "né", "NA"]],
    "invalid values": [["ab"], ["NA", " "]],
    "valid regex": ["^[a-z]+$", "^a.b?$", "b", r"^\w{2}$", "^[[:alpha:]]*$"],
    "invalid regex": [r"\s", "^A", "b$"],
    "valid length": [1, 2],
    "valid min length": [1, 2],
    "valid max length": [1, 2],
}
_SETTINGS = {
    **dict.fromkeys(["qty", "price", "score"], _NUMBER_SETTINGS),
    **dict.fromkeys(["word", '"Order Note"'], _TEXT_SETTINGS),
}


class _Writer:
    """Writes random SodaCL checks. Each public method returns one check of the kind that it is named after."""

    def __init__(self, random: Random, rows: int) -> None:
        self.random, self.pick, self.rows = random, random.choice, rows
        self.counts = [0, 0, 1, 2, 3, rows // 2, rows]

    def row_count(self) -> Check:
        return self._limited("row_count", self.counts, self._filter())

    def of_any_table(self) -> Check:
        return self._limited(self.pick(["row_count", "duplicate_count(id)", "missing_count(id)"]), self.counts, {})

    def missing(self) -> Check:
        column = self.pick([*_SETTINGS])
        return self._counted("missing", column, self._settings(column, "missing", self.pick([0, 0, 1, 2])))

    def invalid(self) -> Check:
        column = self.pick([*_SETTINGS])
        config = self._settings(column, ("valid", "invalid"), self.pick([1, 1, 2, 3]))
        config |= self._settings(column, "missing", self.pick([0, 0, 1])) | self._sometimes({"include null": True}, 0.1)
        if self.random.random() < 0.15:
            return self._limited(f"valid_count({column})", self.counts, config | self._filter())
        return self._counted("invalid", column, config)

    def formatted_number(self) -> Check:
        config = {"valid format": self.pick(["integer", "decimal", "decimal comma", "percentage", "money"])}
        if self.pick([True, False]):
            return self._limited(f"{self.pick(['min', 'max', 'avg', 'sum'])}(amount)", _NEAR, config)
        return self._counted("invalid", "amount", config | {self.pick(["valid min", "valid max"]): self.pick(_NEAR)})

    def duplicates(self) -> Check:
        return self._counted("duplicate", self.pick(["id", "code", "score", "day", "id, code", "qty, paid, code"]), {})

    def statistic(self) -> Check:
        name = self.pick(["min", "max", "avg", "sum"] * 2 + ["stddev", "stddev_pop", "variance", "var_pop"])
        # DuckDB refuses a variance or standard deviation of `score`, which has NaN. The two tools also round those
        # differently, so their thresholds are moved off round numbers.
        is_spread = name.startswith(("stddev", "var"))
        column = self.pick(["qty", "price", *["score"] * (not is_spread)])
        config = self._settings(column, ("missing", "valid"), self.pick([0, 0, 1])) | self._filter()
        return self._limited(f"{name}({column})", [each + 0.0137 * is_spread for each in _NEAR], config)

    def percentile(self) -> Check:
        share = self.pick([0, 0.1, 0.25, 0.5, 0.7, 0.95, 1])
        return self._limited(f"percentile({self.pick(['qty', 'price'])}, {share})", _NEAR, self._filter())

    def length(self) -> Check:
        config = self._settings("word", "missing", self.pick([0, 1]))
        return self._limited(f"{self.pick(['min', 'max', 'avg'])}_length(word)", _NEAR, config)

    def freshness(self) -> Check:
        line = f"freshness({self.pick(['day', 'seen', 'loaded'])}{self.pick(['', '', ', CUTOFF'])})"
        ages = ["30m", "1h", "12h", "1d", "1d12h", "36h1m", "2d"]
        if self.pick([True, False]):
            return f"{line} {self.pick(['<', '<='])} {self.pick(ages)}", self._filter()
        return line, {key: f"when > {self.pick(ages)}" for key in self._alerts()} | self._filter()

    def reference(self) -> Check:
        columns, verb = self.pick(["id", "(code)", "(id, code)"]), self.pick(["must", "must", "must not"])
        # The looked-up columns have other names, because Soda fails on a dataset's filter if the other dataset shares a
        # column name.
        return f"values in {columns} {verb} exist in lookup {columns.replace('id', 'key').replace('code', 'tag')}", {}

    def same_row_count(self) -> Check:
        return f"row_count same as customers{self.pick(['', ' [some]'])}", {}

    def failed_rows(self) -> Check:
        condition = self.pick(["qty > 3", "price > qty", "NOT paid AND score > 1", "word = '${code}b'"])
        selected = self.pick(["*", "o.id, 1 AS one", "DISTINCT code", "count(*)"])
        query = f"SELECT {selected} FROM orders o {self.pick(['', '', 'JOIN lookup ON id = key '])}WHERE {condition};"
        config = self.pick([{"fail condition": condition}, {"fail query": query}])
        return "failed rows", config | self._sometimes(self._alarms(self.counts), 0.6)

    def own_metric(self) -> Check:
        sql = self.pick(["sum(qty * price)", "count(DISTINCT code)", "max(qty) - min(qty)"])
        query = f"SELECT {sql} FROM orders {self.pick(['', 'WHERE orders.id > ${low}', 'JOIN lookup ON id = key'])}"
        config = self.pick([{"mine expression": sql}, {"mine query": query}])
        return self._limited("mine", _NEAR, config)

    def schema(self) -> Check:
        return "schema", {key: self._schema_validation() for key in self._alerts()}

    def group_by(self) -> Check:
        fields = self.pick([["code"], ["code", "paid"]])
        keys, measured = ", ".join(fields), self.pick(["count(*)", "sum(o.qty)", "avg(qty)", "count(DISTINCT id)"])
        where, having = self.pick(["", "WHERE qty > 0 "]), self.pick(["", "", " HAVING count(*) > 1"])
        query = f"SELECT {keys}, {measured} AS found FROM orders o {where}GROUP BY {keys}{having}"
        return "group by", {"query": query, "fields": fields, "checks": [dict([self._limited("found", _NEAR, {})])]}

    def group_evolution(self) -> Check:
        kinds = {"when required group missing": [["a"], ["b", "A"]], "when forbidden group present": [["b"], ["%c"]]}
        alerts = {key: self._some_of(kinds, 1) for key in self._alerts()}
        return "group evolution", {"query": "SELECT code FROM orders GROUP BY code", **alerts}

    def _schema_validation(self) -> dict[str, Any]:
        every = dict.fromkeys(_ORDERS)
        kinds: dict[str, list[Any]] = {
            "when required column missing": [["id", "Order Note"], ["qty"], ["id", "gone"], ["ID"]],
            "when forbidden column present": [["ssn", "pii%"], ["*ice"], ["pri"], ["%note"], ["rice"]],
            "when wrong column index": [{"id": 0}, {"code": 1, "qty": 2}, {"qty": 3}, {"gone": 0}],
            "when wrong column type": [
                {"id": "bigint", "code": "varchar", "qty": "INTEGER", "score": "double precision"},
                {"price": "decimal(9,2)", "paid": "boolean", "day": "date", "word": "character varying"},
                {"seen": "timestamp", "loaded": "timestamp with time zone"},
                *({"id": "integer"}, {"price": "decimal(9,1)"}, {"day": "timestamp"}, {"gone": "date"}),
                *({"seen": "timestamp with time zone"}, {"loaded": "timestamp without time zone"}),
            ],
        }
        if self.random.random() < 0.8:
            return self._some_of(kinds, self.pick([1, 1, 2]))
        columns = self.pick([every, every | {"gone": "date"}, every | {"id": "date"}, dict.fromkeys(_KEYS)])
        return {"when mismatching columns": columns} | self._sometimes({"with optional columns": ["gone"]}, 0.5)

    def _counted(self, kind: str, columns: str, config: dict[str, Any]) -> Check:
        if self.pick([True, False]):
            return self._limited(f"{kind}_count({columns})", self.counts, config | self._filter())
        shares = [round(100 * count / (self.rows or 1), self.pick([0, 2, 2, 3])) for count in self.counts]
        return self._limited(f"{kind}_percent({columns})", shares, config | self._filter(), self.pick(["", "%"]))

    def _limited(self, metric: str, near: list[Any], config: dict[str, Any], unit: str = "") -> Check:
        if self.pick([True, False]):
            return f"{metric} {self._threshold(near, unit)}", config
        return metric, config | self._alarms(near, unit)

    def _alarms(self, near: list[Any], unit: str = "") -> dict[str, str]:
        return {key: f"when {self._threshold(near, unit)}" for key in self._alerts()}

    def _alerts(self) -> list[str]:
        return self.pick([["fail"], ["warn"], ["warn", "fail"], ["warn", "fail"]])

    def _threshold(self, near: list[Any], unit: str) -> str:
        low, high = sorted(self.random.choices(near, k=2))
        if self.random.random() < 0.7 or low == high:
            return f"{self.pick(['<', '<=', '=', '!=', '<>', '>=', '>'])} {self.pick([low, high]):g}{unit}"
        opening, closing = self.pick(["", "[", "("]), self.pick(["", "]", ")"])
        return f"{self.pick(['', 'not '])}between {opening}{low:g}{unit} and {high:g}{unit}{closing}"

    def _settings(self, column: str, kinds: str | tuple[str, ...], count: int) -> dict[str, Any]:
        return self._some_of({key: each for key, each in _SETTINGS[column].items() if key.startswith(kinds)}, count)

    def _some_of(self, choices: dict[str, list[Any]], count: int) -> dict[str, Any]:
        return {key: self.pick(choices[key]) for key in self.random.sample([*choices], min(count, len(choices)))}

    def _filter(self) -> dict[str, Any]:
        return self._sometimes({"filter": self.pick(_FILTERS)}, 0.25)

    def _sometimes(self, config: dict[str, Any], chance: float) -> dict[str, Any]:
        return config if self.random.random() < chance else {}


def write_case(seed: int, folder: Path) -> Case:
    random = Random(seed)
    # The sizes 3, 7 and 160 give percentages that must be rounded, and with 160 rows they can lie exactly halfway.
    rows = [7, 160, 0, 3, 12, 1, 5, 8][seed % 8]
    tables = {
        "orders": write_random_table(folder / "orders.parquet", random, _ORDERS, rows),
        "customers": write_random_table(folder / "customers.parquet", random, _KEYS, random.choice([rows, 5, 20])),
        "lookup": write_random_table(folder / "lookup.parquet", random, _LOOKUP, random.choice([0, 5, 20, 60])),
        "texts": folder / "texts.parquet",
    }
    texts = random.sample(spellings.EVERY, 40)
    parquet.write_table(pyarrow.table({"id": range(len(texts)), "text": texts}), tables["texts"])
    write, names = _Writer(random, rows), (f"check {number}" for number in range(10**6))

    def checks(*kinds: Callable[[], Check]) -> list[dict[str, Any]]:
        return [_named(kind(), next(names)) for kind in kinds]

    def of_format() -> Check:
        # The check requires exactly the count of invalid texts that this package's regex for the format gives, so Soda
        # passes it only if its own regex agrees.
        name = random.choice([*FORMATS])
        count = sum(not re.search(FORMATS[name].replace(r"\z", r"\Z"), text, re.ASCII) for text in texts)
        return f"invalid_count(text) = {count}", {"valid format": name}

    every_kind = [getattr(write, name) for name in vars(_Writer) if not name.startswith("_")]
    common = [write.missing, write.invalid, write.invalid, write.statistic, write.duplicates, write.schema]
    shared = (
        {"missing values for word": ["n/a"], "valid max for qty": 3} if seed % 2 else {"missing values for id": [1, 2]}
    )
    document = {
        "variables": {"code": random.choice("ab")},
        "filter orders [recent]": {"where": random.choice([*_FILTERS, "loaded > TIMESTAMP '${NOW}' - INTERVAL 1 DAY"])},
        "filter customers [some]": {"where": "id < 4"},
        "configurations for orders": shared,
        "checks for orders": checks(*every_kind, *common * 2),
        "checks for orders [recent]": checks(*random.sample(every_kind, 8)),
        "checks": checks(lambda: ("failed rows", {"fail query": "SELECT * FROM customers WHERE id > 5"})),
        "checks for texts": checks(*[of_format] * 6),
        "for each dataset T": {
            "datasets": random.choice([["orders", "customers"], ["include %s", "exclude texts"], ["cust%", "orders"]]),
            "checks": checks(write.of_any_table, write.of_any_table),
        },
    }
    (folder / "checks.yml").write_text(yaml_text(document))
    variables = {"since": "2024-03-09", "low": "2", "CUTOFF": "2024-03-10T00:00:00+02:00"}
    return Case(seed, folder / "checks.yml", tables, variables, NOW)


def _named(check: Check, name: str) -> dict[str, Any]:
    line, config = check
    inner = [{line: each | {"name": name}} for item in config.get("checks", ()) for line, each in item.items()]
    return {line: config | {"name": name} | ({"checks": inner} if inner else {})}
