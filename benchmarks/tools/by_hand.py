"""Baselines for the benchmark: checks, reads and copies written directly in Spark, with no data-quality library."""

import pyarrow
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from benchmarks.tools.sql import answers_by_sql
from benchmarks.tools.timing import Frames
from benchmarks.work import Answers, Work


def queries(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    for name in work.tables:
        frames[name].createOrReplaceTempView(name)
    return answers_by_sql(work.rules, lambda query: spark.sql(query).collect()[0])


def broadcast_join(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    (rule,) = work.rules
    column = rule["column_name"]
    allowed = spark.createDataFrame(pyarrow.table({column: rule["kwargs"]["value_set"]}))
    outside = frames[rule["table_name"]].join(F.broadcast(allowed), column, "anti")
    return {rule["rule_id"]: outside.where(F.col(column).isNotNull()).count()}


def read(spark: SparkSession, work: Work, frames: Frames) -> None:
    for name in work.tables:
        frames[name].write.format("noop").mode("overwrite").save()


def copy(spark: SparkSession, work: Work, frames: Frames) -> None:
    for name in work.tables:
        frames[name].write.parquet(name, mode="overwrite")
