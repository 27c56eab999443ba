"""Generate random data contracts and tables, avoiding the cases where datacontract-cli departs from the standard."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from random import Random
from typing import Any

import pyarrow

from airflow_dq_provider.common.exact_yaml import yaml_text
from benchmarks.parity.comparison import Case
from benchmarks.parity.tables import Column, write_random_table

Words = dict[str, Any]

_TEXTS = ["", " ", "a", "ab", "AB", "abc\n", "N/A", "a1", "é", "日本語", "😀😀", "it's", "a.b", "12"]
_PATTERNS = ["^[a-z]+$", "[a-z]", "^.{2}$", r"^\w*$", r"\d", "^(a|AB)", r"\.", "^[^0-9]*$", "c$"]
_WHOLE = [-3, 0, 1, 2, 3, 5, 8, 13, 21, 100]
_DAYS = [date(2024, 2, 27) + timedelta(days) for days in range(6)]
_LINE = pyarrow.struct({"sku": pyarrow.string(), "qty": pyarrow.int32()})
_LINES: list[Any] = [
    {"sku": "a", "qty": 1},
    {"sku": "a", "qty": 5},
    {"sku": "AB", "qty": None},
    {"sku": None, "qty": 0},
]
_OPERATORS = ["mustBe", "mustNotBe", "mustBeGreaterThan", "mustBeGreaterOrEqualTo", "mustBeLessThan"]
_OPERATORS += ["mustBeLessOrEqualTo", "mustBeBetween", "mustNotBeBetween"]
_QUERIES = [
    "SELECT COUNT(*) FROM {object} WHERE {property} > 2",
    "select count(*) as n from ${table} where ${column} is null or price < 1;",
    "SELECT count(*) FROM orders WHERE qty <> customer -- Null is not counted.",
    "SELECT COUNT(*) FROM {model}",
    "SELECT COUNT(DISTINCT {field}) FROM {model}",
    "SELECT MAX({property}) - MIN({property}) FROM {object} WHERE code <> 'a'",
    "SELECT AVG({property}) FROM {object}",
    "SELECT SUM(CASE WHEN {property} > 1 THEN 1 ELSE 0 END) FROM {object}",
    "SELECT COUNT(*) > 4 FROM {object}",
    "SELECT COUNT(*) FROM (SELECT {property} FROM {object} GROUP BY 1 HAVING COUNT(*) > 1) AS repeated",
    "SELECT COUNT(*) FROM {object} o LEFT JOIN customers c ON o.customer = c.id WHERE c.id IS NULL",
    "WITH big AS (SELECT * FROM {object} WHERE {property} > 1) SELECT MIN({property}) FROM big",
]


def write_case(seed: int, folder: Path) -> Case:
    random, now = Random(seed), datetime.now(UTC)
    whole, text = Column(pyarrow.int32(), _WHOLE), Column(pyarrow.string(), _TEXTS)
    orders = {
        "qty": whole,
        "customer": whole,
        "price": Column(pyarrow.float64(), [-0.5, 0.0, 0.1, 1.0, 2.5, 3.0, 1e9]),
        "total": Column(
            pyarrow.decimal128(9, 2), [Decimal(each) for each in ("0.00", "0.10", "2.50", "2.51", "13.00")]
        ),
        "code": text,
        "state": text,
        "day": Column(pyarrow.date32(), _DAYS),
        "paid": Column(pyarrow.bool_(), [True, False]),
        "seen": Column(pyarrow.timestamp("us", "UTC"), [now - timedelta(hours=age) for age in (-5, 1.5, 30, 99, 999)]),
        "sizes": Column(pyarrow.list_(pyarrow.int32()), [[], [1], [1, 2], [2, 2], [1, 5, 8], [None], [1, None]]),
        "first": Column(_LINE, _LINES),
        "lines": Column(pyarrow.list_(_LINE), [[], _LINES[:1], _LINES[:2], _LINES[1:3], _LINES[3:], [None]]),
    }
    rows = {"orders": random.choice([0, 1, 2, 3, 4, 5, 8, 10, 20]), "customers": random.choice([0, 3, 30, 30])}
    tables = {
        name: write_random_table(folder / f"{name}.parquet", random, columns, rows[name])
        for name, columns in {"orders": orders, "customers": {"id": whole, "code": text}}.items()
    }
    path = folder / "contract.yaml"
    path.write_text(yaml_text(_Contract(random).document(path.with_suffix(".duckdb"))))
    return Case(seed, path, tables, reference_date=now)


class _Contract:
    def __init__(self, random: Random) -> None:
        self.random, self.rules = random, 0

    def document(self, database: Path) -> Words:
        customers = [{"name": "id", "logicalType": "integer"}, {"name": "code", "logicalType": "string"}]
        # The contract gets only one service level of each kind, because datacontract-cli gives two of one kind on one
        # column the same key.
        ages: list[Words] = [
            {"value": 2, "unit": "h"},
            {"value": 2, "unit": "d"},
            {"value": "P1DT12H"},
            {"value": 50, "unit": "d"},
        ]
        return {
            "apiVersion": "v3.2.0",
            "kind": "DataContract",
            "id": "parity",
            "version": "1",
            "status": "active",
            "servers": [{"server": "local", "type": "duckdb", "database": str(database)}],
            "schema": [self._orders(), {"name": "customers", "properties": customers}],
            "slaProperties": [
                {"id": kind, "property": kind, "element": "orders.seen", **self.random.choice(ages)}
                for kind in ("freshness", "retention")
            ],
        }

    def _orders(self) -> Words:
        random = self.random
        line = [self._text("sku"), self._number("qty", "integer")]
        properties = [
            self._number("qty", "integer"),
            self._number("customer", "integer") | {"relationships": [{"to": "customers.id"}]},
            self._number("price", "number"),
            self._number("total", "number"),
            self._text("code"),
            self._text("status") | {"physicalName": "state"},
            self._property("day", "date", self._bounds([str(day) for day in _DAYS])),
            {"name": "paid", "logicalType": random.choice(["boolean", "boolean", "string", "integer", "date"])},
            self._property("seen", "timestamp", {}),
            self._array("sizes") | {"items": {"logicalType": "integer", "logicalTypeOptions": self._bounds(_WHOLE)}},
            {"name": "first", "logicalType": "object", "properties": line, **self._some(required=True)},
            self._array("lines") | {"items": {"logicalType": "object", "properties": [self._text("sku", 1)]}},
        ]
        for key in random.sample(properties[:7], random.choice([0, 1, 1, 2, 3])):
            key["primaryKey"] = True
        properties[0]["quality"] += [self._rule(type="sql", query=query) for query in random.sample(_QUERIES, 6)]
        together = {"properties": random.sample(["qty", "code", "day", "paid"], 2)}
        return {
            "name": "orders",
            "properties": properties,
            "relationships": [{"from": ["orders.customer", "orders.code"], "to": ["customers.id", "customers.code"]}],
            "quality": [self._rule(metric="rowCount"), self._rule(metric="duplicateValues", arguments=together)],
        }

    def _some(self, **words: Any) -> Words:
        return {key: value for key, value in words.items() if self.random.random() < 0.5}

    def _bounds(self, values: list[Any]) -> Words:
        low, high = sorted(self.random.sample(values, 2))
        # At most one bound is exclusive, because datacontract-cli crashes on a property that has two exclusive bounds.
        pairs = [("minimum", "maximum"), ("exclusiveMinimum", "maximum"), ("minimum", "exclusiveMaximum")]
        lower, upper = self.random.choice(pairs)
        return self._some(**{lower: low, upper: high})

    def _property(self, name: str, logical_type: str, options: Words) -> Words:
        quality = [self._rule(metric="nullValues", **self._some(unit="percent")), self._rule(metric="duplicateValues")]
        fields = {"name": name, "logicalType": logical_type, "logicalTypeOptions": options, "quality": quality}
        return fields | self._some(required=True, unique=True)

    def _number(self, name: str, logical_type: str) -> Words:
        values: list[Any] = _WHOLE if logical_type == "integer" else [0, 0.1, 1, 2.5, 3, 13]
        fields = self._property(name, logical_type, self._bounds(values))
        valid = {"validValues": self.random.sample(values, 4)}
        fields["quality"].append(self._rule(metric="invalidValues", arguments=valid, **self._some(unit="percent")))
        return fields

    def _text(self, name: str, most_arguments: int = 2) -> Words:
        random = self.random
        options = self._some(minLength=random.randint(0, 2), maxLength=random.randint(2, 3))
        fields = self._property(name, "string", options | self._some(pattern=random.choice(_PATTERNS)))
        valid = {"validValues": random.sample([*_TEXTS, None], 9), "pattern": random.choice(_PATTERNS)}
        valid = dict(random.sample([*valid.items()], random.choice([1, 1, most_arguments])))
        missing = {"missingValues": random.sample([*_TEXTS, None, None], 3)}
        fields["quality"] += [
            self._rule(metric="invalidValues", arguments=valid, **self._some(unit="percent")),
            self._rule(metric="missingValues", arguments=missing, **self._some(unit="percent")),
        ]
        return fields | self._some(enum=[{"value": value} for value in random.sample(_TEXTS, 11)])

    def _array(self, name: str) -> Words:
        options = self._some(minItems=self.random.randint(0, 1), maxItems=self.random.randint(1, 3), uniqueItems=True)
        return {"name": name, "logicalType": "array", "logicalTypeOptions": options, **self._some(required=True)}

    def _rule(self, **words: Any) -> Words:
        random, self.rules = self.random, self.rules + 1
        numbers = [0, 10, 12.5, 20, 25, 50, 100] if "unit" in words else [0, 0, 1, 1, 2, 3, 5, 8]
        operator = random.choice(_OPERATORS)
        # datacontract-cli includes the ends of mustBeBetween and the standard excludes them, so the ends are moved off
        # any value that can occur.
        low, high = sorted(random.sample(sorted(set(numbers)), 2))
        limit = [low - 0.001, high + 0.001] if operator.endswith("Between") else random.choice(numbers)
        severity = self._some(severity=random.choice(["error", "warning", "info", "low", "high"]))
        return {"id": f"rule_{self.rules}", **words, operator: limit, **severity}
