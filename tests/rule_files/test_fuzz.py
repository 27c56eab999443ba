"""Fuzz tests: on any input, each parser must return a value or raise its documented error.

Set the environment variable FUZZ to the number of random inputs to try.
"""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_dq_provider import Rule, load_rules
from airflow_dq_provider.checks.parameters import Parameters
from airflow_dq_provider.checks.registry import problems_of, registered_checks
from airflow_dq_provider.checks.sql.guard import check_expression, check_query
from airflow_dq_provider.common.durations import shifted
from airflow_dq_provider.common.errors import RuleError, UsageError
from airflow_dq_provider.importers import spark_expectations_sql
from airflow_dq_provider.settings.files import read_settings_document
from airflow_dq_provider.settings.sources import dated

fuzzing = settings(
    max_examples=int(os.environ.get("FUZZ", 100)),
    derandomize="FUZZ" not in os.environ,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
NOW = datetime(2024, 1, 31, tzinfo=UTC)
TESTS = Path(__file__).parents[1]
WORDS = """
    0 1 -1 1.5 999999999 1e999999999 1e-999999999 9e99 nan inf null true 2024-01-31 0001-01-01 9999-12-31T23:59
    d h mo y %Y %d yyyy MM now() datetime( timedelta( days= col( date( .notnull() and or /* */ --
    select from join over( partition by order count(*) row_number() ${reference_date ${x} &a *a <<: !! é ² İ
"""
PIECES = [*"()[]{}'\"`\\,;:=<>!+-*/%&|@#$.~ \n\t\0", *WORDS.split()]
texts = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
scalars = st.one_of(texts, st.sampled_from(PIECES), st.integers(), st.floats(), st.booleans(), st.none())
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=2))

PARSERS = {
    "duration": (lambda text: shifted(NOW, text), ValueError),
    "placeholder": (lambda text: dated(f"${{reference_date{text}}}", NOW, "%Y"), UsageError),
    "parameter": (lambda text: Parameters({"d": "1"}, NOW).filled({"$PARAMETER": text}), RuleError),
    "expression": (check_expression, ValueError),
    "query": (check_query, ValueError),
    "row rule": (lambda text: spark_expectations_sql.row_check(text, set(), drops=False), ValueError),
    "query rule": (lambda text: spark_expectations_sql.query_check(text, "@", {}, set()), ValueError),
}


@fuzzing
@given(texts)
def test_each_parser_takes_any_text_or_raises_its_documented_error(text):
    for name, (parse, promised) in PARSERS.items():
        try:
            parse(text)
        except promised as error:
            assert str(error), name  # noqa: PT017


@fuzzing
@given(st.data())
def test_no_kwargs_crash_the_validation_of_a_rule(data):
    name, config = data.draw(st.sampled_from(sorted(registered_checks().items())))
    conditions = st.builds('col("a") > {}'.format, texts)
    kwargs = data.draw(st.dictionaries(st.sampled_from(sorted(config.model_fields)), values | conditions, max_size=4))
    rule = Rule.from_row({"table_name": "t", "column_name": "c", "expectation_type": name, "kwargs": kwargs})
    assert all(problems_of(rule))


def read_rules(path):
    return [problems_of(rule) for rule in load_rules(path, "t")]


def read_settings(path):
    return read_settings_document(path).resolve(dict.fromkeys(read_settings_document(path).variable_names(), "x" * 32))


@pytest.mark.parametrize(
    ("sample", "read"),
    [
        (TESTS.parent / "demo/flights_rules.csv", read_rules),
        (TESTS.parent / "airflow_dq_provider/starter/rules.yaml", read_rules),
        (TESTS / "rule_files/samples/sparkdq.yaml", read_rules),
        (TESTS.parent / "demo/dq.yaml", read_settings),
        (TESTS / "settings/samples/application.conf", read_settings),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
@settings(fuzzing, max_examples=fuzzing.max_examples // 5)
@given(edits=st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 12), texts), min_size=1, max_size=3))
def test_a_damaged_file_is_read_or_refused_with_a_usage_error(write, sample, read, edits):
    text = sample.read_text()
    for place, length, inserted in edits:
        text = text[: place % len(text)] + inserted + text[place % len(text) + length :]
    with suppress(UsageError):
        assert read(write(sample.name, text)) is not None
