"""Tests that a quoted decimal with a comma in a JSON file is not misread. Spark alone reads "1,5" as 15."""

from decimal import Decimal

from tests.engine.test_text_files import faults, rows, run

EXACT = "12345678901234567890.12"


def test_a_comma_in_a_decimal_is_malformed_unless_a_locale_is_given(spark, tmp_path):
    good = f'{{"id": 1, "v": {EXACT}}}\n{{"id": 2, "v": "-1.50"}}\n'
    files = {
        "comma.json": good + '{"id": 3, "v": "1,5"}\n',
        "nested.json": '{"id": 1, "v": [{"price": "1,000.5"}]}\n',
        "plain.json": good + '{"id": 3, "v": "+1e3"}\n',
        "german.json": '{"id": 1, "v": "1,5"}\n',
    }
    flat = {"schema": "id INT, v DECIMAL(22,2)"}
    sources = {
        "comma": flat,
        "nested": {"schema": "id INT, v ARRAY<STRUCT<price: DECIMAL(9,2)>>"},
        "plain": flat,
        "german": flat | {"options": {"locale": "de-DE"}},
    }

    report = run(spark, tmp_path, files, sources)

    assert {name: "set the option locale" in text for name, text in faults(report).items()} == {
        "comma": True,
        "nested": True,
    }
    assert rows(report, "comma") == [(1, Decimal(EXACT)), (2, Decimal("-1.5"))]
    assert rows(report, "plain")[2] == (3, 1000)
    assert rows(report, "german") == [(1, Decimal("1.5"))]


def test_a_locale_drops_only_the_marks_that_group_thousands(spark, tmp_path):
    files = {
        "stray.json": '{"id": 1, "v": [{"price": "1,5"}]}\n',
        "grouped.json": '{"id": 1, "v": "1,500.5", "note": "1,5"}\n{"id": 2, "v": "+1e3"}\n',
        "comma.csv": "id;v\n1;1,500.5\n2;1,5\n3;0,500\n",
        "point.csv": "v;id\n1.500,5;1\n1.5;2\n",
    }
    english = {"schema": "id INT, v DECIMAL(9,2)", "options": {"locale": "en-US"}}
    sources = dict.fromkeys(("grouped", "comma"), english) | {
        "stray": english | {"schema": "id INT, v ARRAY<STRUCT<price: DECIMAL(9,2)>>"},
        "point": english | {"options": {"locale": "de-DE"}},
    }

    report = run(spark, tmp_path, files, sources)

    found = faults(report)
    assert "stray.json has a number with a comma that its locale would drop" in found.pop("stray")
    assert {name: text[:6] for name, text in found.items()} == {"comma": "2 of 3", "point": "1 of 2"}
    assert rows(report, "grouped") == [(1, Decimal("1500.5")), (2, 1000)]
    assert rows(report, "comma") == rows(report, "point") == [(1, Decimal("1500.5"))]
