import json

import pytest

from tests.cli.test_run import dqctl  # noqa: F401

RULES = """
rules:
  - {rule_id: small, table_name: t, column_name: n, expectation_type: expect_column_values_to_be_between,
     kwargs: {max_value: {$PARAMETER: most}}, action: drop}
  - {rule_id: once, table_name: t, column_name: note, expectation_type: expect_column_values_to_be_unique,
     stage: output}
  - {rule_id: mean, table_name: t, column_name: n, expectation_type: expect_column_mean_to_be_between}
tables:
  - {table_name: t, partition_column: day}
"""
TABLE = "day,n,note\n2024-01-01,1,a\n2024-01-01,2,a\n2024-01-01,7,=SUM(A1)\n2024-01-01,8,a\n2024-01-02,9,b\n"


@pytest.fixture
def rows(dqctl, tmp_path):  # noqa: F811
    (tmp_path / "rules.yaml").write_text(RULES)
    (tmp_path / "t.csv").write_text(TABLE)
    options = ["--table", "t=t.csv", "--var", "most=5", "--reference-date", "2024-01-01", "--run-id", "one"]
    assert dqctl("run", "--rules", "rules.yaml", *options).exit_code == 1
    (tmp_path / "rules.yaml").unlink()
    return lambda *arguments: dqctl("rows", "one", *arguments)


def test_rows_are_read_with_the_rule_and_partition_as_they_were_run(rows):
    def numbers(rule_id):
        return sorted(row["n"] for row in json.loads(rows(rule_id, "--format", "json").stdout)["rows"])

    assert (numbers("small"), numbers("once")) == ([7, 8], [1, 2])


def test_the_rows_that_fail_now_are_printed_or_written_as_safe_csv(rows, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE + "2024-01-01,6,c\n")
    limited = rows("small", "--limit", "1")
    assert limited.stdout.splitlines()[-1].split() == ["2024-01-01", "7", "=SUM(A1)"]
    assert "1 of the 3 rows that fail now; the run found 2" in limited.stderr

    assert rows("small", "--output", "bad.csv").exit_code == 0
    assert (tmp_path / "bad.csv").read_text().splitlines()[:2] == ["day,n,note", "2024-01-01,7,'=SUM(A1)"]


def test_a_rule_with_no_rows_an_unknown_rule_and_an_existing_file_are_refused(rows, tmp_path):
    (tmp_path / "bad.csv").touch()
    refusals = [rows("mean"), rows("smal"), rows("small", "--output", "bad.csv")]
    assert [each.exit_code for each in refusals] == [2, 2, 2]
    for each, cause in zip(refusals, ["judges the table whole", "did you mean 'small'?", "not exist yet"], strict=True):
        assert cause in each.stderr


@pytest.mark.parametrize("command", ["rows", "explain"])
def test_reading_a_source_with_other_variables_than_the_run_is_pointed_out(command, dqctl, write):  # noqa: F811
    write("rules.yaml", RULES)
    write("eu.csv", TABLE)
    write("us.csv", TABLE)
    write("dq.yaml", "store: sqlite:///dq.db\nsources: {t: {path: '${region}.csv'}}")
    options = ["--var", "most=5", "--var", "region=eu", "--reference-date", "2024-01-01", "--run-id", "one"]
    assert dqctl("run", "--rules", "rules.yaml", *options).exit_code == 1
    assert "The run read" not in dqctl(command, "one", "small", "--var", "region=eu").stderr
    note = "The run read 't' with region=eu, and this command reads region=us."
    assert note in dqctl(command, "one", "small", "--var", "region=us").stderr
