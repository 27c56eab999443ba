# mypy: disable-error-code="import-not-found"
"""Run the benchmark's rules with Soda Core, as one contract whose checks share a query.

A rule becomes one of Soda's built-in checks where there is one, and a SQL expression otherwise.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from soda_core.contracts import verify_contract_locally

from benchmarks.tools.sql import STATISTICS, unexpected
from benchmarks.work import Answers, Rule, Work

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from benchmarks.tools.timing import Frames


def on_spark(spark: "SparkSession", work: Work, frames: "Frames") -> Answers:
    from soda_sparkdf import SparkDataFrameDataSource

    (table,) = work.tables
    frames[table].createOrReplaceTempView(table)
    return _verify(SparkDataFrameDataSource.from_existing_session(spark, "source"), f"source/{table}", work)


def on_duckdb(cursor: Any, work: Work) -> Answers:
    from soda_duckdb import DuckDBDataSource

    ((name, table),) = work.tables.items()
    cursor.read_parquet(table.path).create_view(name)
    return _verify(DuckDBDataSource.from_existing_cursor(cursor, "source"), f"source/main/{name}", work)


def _verify(source: Any, dataset: str, work: Work) -> Answers:
    checks = defaultdict(list)
    for rule in work.rules:
        kind, options = _check(rule)
        if condition := rule["kwargs"].get("row_condition"):
            options["filter"] = condition
        column = rule["column_name"] if kind in ("missing", "invalid") else None
        checks[column].append({kind: {"qualifier": rule["rule_id"], **options}})
    columns = [{"name": column, "checks": listed} for column, listed in checks.items() if column]
    file = Path("contract.yml")
    file.write_text(json.dumps({"dataset": dataset, "columns": columns, "checks": checks[None]}))
    session = verify_contract_locally(data_sources=[source], contract_file_path=str(file))
    if session.has_errors:
        raise RuntimeError(session.get_errors_str())
    (verified,) = session.contract_verification_results
    return {result.check.qualifier: float(result.threshold_value) for result in verified.check_results}


def _check(rule: Rule) -> tuple[str, dict[str, Any]]:
    kwargs = rule["kwargs"]
    low, high = kwargs.get("min_value"), kwargs.get("max_value")
    threshold = {"must_be_between": {"greater_than_or_equal": low, "less_than_or_equal": high}}
    match rule["expectation_type"]:
        case "expect_column_values_to_not_be_null":
            return "missing", {}
        case "expect_column_values_to_be_between" if not isinstance(low, str):
            return "invalid", {"valid_min": low, "valid_max": high}
        case "expect_column_value_lengths_to_be_between":
            return "invalid", {"valid_min_length": low, "valid_max_length": high}
        case "expect_column_values_to_be_in_set":
            return "invalid", {"valid_values": kwargs["value_set"]}
        case "expect_column_values_to_match_regex":
            return "invalid", {"valid_format": {"name": "format", "regex": kwargs["regex"]}}
        case "expect_table_row_count_to_be_between":
            return "row_count", {"threshold": threshold}
        case kind if kind in STATISTICS:
            return "metric", {"expression": f"{STATISTICS[kind]}({rule['column_name']})", "threshold": threshold}
    return "failed_rows", {"expression": unexpected(rule)}
