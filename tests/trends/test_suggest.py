import random
from contextlib import chdir
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_dq_provider import load_rules, validate
from airflow_dq_provider.checks import names
from tests.support.checking import counting_jobs
from tests.support.commands import dqctl

ROWS = 600
FIRST_DAY, LATER_DAY = date(2024, 1, 2), date(2024, 2, 20)


def orders(seed, day):
    pick = random.Random(seed)
    return [
        {
            "order_id": seed * ROWS + n,
            "status": pick.choice(["new", "no", "007", "it's: #1"]),
            "amount": Decimal(pick.randint(500, 9000)) / 100,
            "change": pick.gauss(0, 5),
            "ratio": pick.random() if n % 100 else float("nan"),
            "coupon": None if n % 20 else f"C-{pick.randint(1, 10**6)}",
            "email": f"canary{n % 3}@example.org",
            "who": pick.choice(["Canary", "Canaria"]),
            "c7": pick.choice(["Ann Canary", "Bo Canary"]),
            "phone": 5551234000 + n % 4,
            "day": day.day,
            "created_at": datetime(day.year, day.month, day.day, tzinfo=UTC) - timedelta(minutes=n),
            "valid_to": date(9999, 12, 31),
            "ship": {"weight": pick.uniform(2, 3)},
            "items": [n],
            "odd.`name\n#": pick.choice("ab"),
            "unused": None,
        }
        for n in range(ROWS)
    ]


def write(path, rows):
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path


def alarms(spark, rules, path, day):
    results = validate(rules, {"orders": path}, spark=spark, reference_date=day).results
    return {result.rule_id.removeprefix("orders.") for result in results if result.status != "passed"}


@pytest.fixture(scope="module")
def suggested(spark, tmp_path_factory):
    """Run `dqctl suggest` on one day's orders, and give the rule file's text, its rules, and the Spark jobs run."""
    with chdir(tmp_path_factory.mktemp("suggest")):
        write("first.parquet", orders(1, FIRST_DAY))
        with counting_jobs(spark) as jobs:
            dqctl("suggest", "--table", "orders=first.parquet", "--reference-date", FIRST_DAY, "--output", "rules.yaml")
        return SimpleNamespace(text=Path("rules.yaml").read_text(), rules=load_rules("rules.yaml"), jobs=jobs)


def test_suggesting_takes_few_spark_jobs(suggested):
    assert len(suggested.jobs) <= 8


def test_suggestions_copy_no_personal_value(suggested):
    assert not any(secret in suggested.text.lower().replace(",", "") for secret in ("canar", "555123"))


def test_no_limit_on_nulls_is_suggested_that_could_never_fail(suggested):
    assert "# 570 of 600 rows are null (95.00%)" not in suggested.text


def test_a_suggestion_has_its_evidence_in_a_comment(suggested):
    assert "  # 0 of 600 rows share it with another.\n  - rule_id: orders.order_id.unique\n" in suggested.text


def test_suggestions_are_spread_over_three_levels(suggested):
    assert {rule.rule_level for rule in suggested.rules} == {1, 2, 3}


def test_suggested_rules_pass_on_a_later_day_of_like_data(spark, suggested, tmp_path):
    later = write(tmp_path / "later.parquet", orders(2, LATER_DAY))
    assert alarms(spark, suggested.rules, later, LATER_DAY) == set()


def test_suggested_rules_catch_planted_faults(spark, suggested, tmp_path):
    rows = orders(2, LATER_DAY)
    for row in rows:
        row["ship"]["weight"] *= 1.3
        row["change"] /= 60
    rows[0] |= {"amount": None, "status": "7", "email": "none", "coupon": "C-" + "1" * 30}
    rows[1] |= {"amount": Decimal(-1), "created_at": datetime(1970, 1, 1, tzinfo=UTC)}
    bad = write(tmp_path / "bad.parquet", [*rows, rows[-1]])
    assert alarms(spark, suggested.rules, bad, LATER_DAY + timedelta(days=5)) == {
        *("ship.weight.mean", "change.spread", "amount.not_null", "amount.range", "status.in_set", "email.pattern"),
        *("email.length", "coupon.length", "created_at.range", "created_at.fresh", "order_id.unique"),
    }


def test_a_sources_name_a_key_of_two_columns_and_a_word_for_null(spark, in_folder):
    lines = [f"{n // 3};{n % 3};{'NA' if n % 50 == 0 else 50 + n % 7};2013-01-01" for n in range(300)]
    (in_folder / "lines.csv").write_text("\n".join(["order_id;line_no;minutes;sold", *lines]))
    (in_folder / "dq.yaml").write_text("sources: {orders: lines.csv}")
    (in_folder / "rules.yaml").write_text(text := dqctl("suggest", "--table", "orders"))
    rules = {rule.rule_id.removeprefix("orders."): rule for rule in load_rules("rules.yaml")}

    assert rules["order_id+line_no.unique"].kwargs == {"column_list": ["order_id", "line_no"]}
    assert {"minutes.has_number", "minutes.mean"} <= rules.keys()
    assert "  # - rule_id: orders.sold.fresh" in text
    assert alarms(spark, rules.values(), "lines.csv", None) == set()
    assert not (in_folder / "dq.db").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--table", "t=empty.csv"], "has no rows to learn from"),
        (["--table", "t=broken.csv"], "1 of 2 records have too few or too many cells"),
        (["--table", "nowhere"], "neither a source nor in the Spark catalog"),
        (["--table", "empty.csv"], "--table orders=PATH"),
        (["--table", "t", "--output", "rules.csv"], "End --output in .yaml"),
        (["--table", "t", "--output", "mine.yaml"], "pass --force"),
    ],
)
def test_suggest_refuses_a_table_or_output_that_it_cannot_use(spark, in_folder, options, message):
    for name, content in {"empty.csv": "x\n", "broken.csv": "x,y\n1,2\n1,2,3\n", "mine.yaml": "[]"}.items():
        (in_folder / name).write_text(content)
    assert message in dqctl("suggest", *options, status=2)


def test_a_column_is_known_as_personal_by_its_name():
    assert all(map(names.is_personal, ["firstName", "user.EMAIL", "created_by", "card_number", "zip_code", "customer"]))
    assert not any(map(names.is_personal, ["card_type", "customer_segment", "carrier", "passenger_count"]))


def test_a_column_is_known_as_personal_by_its_values():
    assert all(
        names.look_personal([value]) for value in ["a@b.c", "+1 555-123-4567", "10.0.0.1", "1 high st", "Åsa Ek"]
    )
    assert not names.look_personal(["9E", "in transit", "EUR", 404])
