"""A large set of values becomes a broadcast join: as SQL text it would take longer to plan than to scan."""

import json
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.columns import Field
from airflow_dq_provider.checks.members import InSet
from airflow_dq_provider.checks.sql import Sql, sql
from airflow_dq_provider.engine.dataset import Dataset
from airflow_dq_provider.engine.measuring.computing import Broadcast

MIN_MEMBERS = 2000


@dataclass(frozen=True, kw_only=True)
class _Listed(Broadcast):
    spelling: str
    members_json: str

    def keys(self, dataset: Dataset) -> DataFrame:
        element = "string" if self.members_json.startswith('["') else "bigint"
        # Tied to a row, so that the optimiser does not unfold the text into a literal for each member.
        text = F.when(F.col("id") == 0, F.lit(self.members_json))
        members = dataset.tables.spark.range(0, 1, 1, 1).select(F.explode(F.from_json(text, f"array<{element}>")))
        return members.selectExpr(self.spelling.format("col"))


def as_join(dataset: Dataset, node: Sql) -> Sql | None:
    if not isinstance(node, InSet) or len(node.members) < MIN_MEMBERS or not isinstance(node.args[0], Field):
        return None
    listed = _Listed(args=node.args, spelling=node.template, members_json=json.dumps(node.members))
    return sql("({} IS NOT NULL)", listed)
