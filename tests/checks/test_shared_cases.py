import json
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from tests.support.checking import check, frame, mismatches, rule

ROOT = Path(__file__).parents[2]
GX_CASES = ROOT.parent / "shared/cases/gx"


def close(expected):
    if isinstance(expected, dict):
        return {key: close(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [close(value) for value in expected]
    return pytest.approx(expected, rel=1e-9, abs=1e-12) if isinstance(expected, float) else expected


def comparable(value):
    if isinstance(value, str):
        return value.removesuffix("+00:00")
    return float(value) if isinstance(value, Decimal) else value


@pytest.mark.skipif(not GX_CASES.exists(), reason="Great Expectations' cases are not beside the checkout")
@pytest.mark.usefixtures("ansi")
def test_results_equal_those_of_great_expectations(spark):
    cases = [json.loads(line) for line in (GX_CASES / "cases.jsonl").read_text().splitlines()]
    rules = [
        {"table_name": c["dataset"], "expectation_type": c["expectation_type"], "kwargs": c["kwargs"]} for c in cases
    ]
    tables = {case["dataset"]: GX_CASES / f"data/{case['dataset']}.parquet" for case in cases}

    wrong = [
        (case["id"], key, getattr(result, key), expected, result.message)
        for case, result in zip(cases, check(spark, rules, tables), strict=True)
        for key, expected in case["expect"].items()
        if comparable(getattr(result, key)) != close(expected) or result.status == "error"
    ]

    assert len(cases) == 386
    assert not wrong, "\n".join(map(str, wrong))


@pytest.mark.usefixtures("ansi")
def test_inputs_that_trip_other_tools_get_the_right_results(spark):
    tables, cases = {}, []
    for edge in yaml.safe_load((ROOT / "tests/data/edges.yaml").read_text()):
        types = {name: "struct<zone:string>" if kind == "struct" else kind for name, (kind, _) in edge["table"].items()}
        columns = [[*map(Decimal, cells)] if "decimal" in kind else cells for kind, cells in edge["table"].values()]
        ddl = ", ".join(f"`{name}` {kind}" for name, kind in types.items())
        tables[edge["name"]] = frame(spark, ddl, list(zip(*columns, strict=True)))
        cases += [(rule(name, column, edge["name"], **kwargs), want) for column, name, kwargs, want in edge["rules"]]

    assert mismatches(spark, cases, tables) == []
