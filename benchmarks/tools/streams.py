"""The two sides of the stream benchmark: checking lineitem as a stream, and copying it and checking it as a batch."""

import time
from collections import defaultdict
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession

from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.runner.request import Request
from airflow_dq_provider.settings.settings import SettingsDocument
from airflow_dq_provider.streams.stream import started
from benchmarks.tools import by_hand, ours
from benchmarks.tools.timing import Frames
from benchmarks.work import Answers, Work, answer_of

_DAY = 86_400


def by_window(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    """Check the table as a stream with windows of a year, and return each rule's answers summed over the windows.

    Every file has rows of every window. A second pass, with the clock moved ahead, closes the last window.
    """
    reports: list[Report] = []
    with TemporaryDirectory(dir=".") as state:
        content = {
            "streaming": {"window": "365d 6h", "checkpoint_dir": state},
            "sources": {name: {"path": table.path, "event_time": "l_shipdate"} for name, table in work.tables.items()},
        }
        settings = SettingsDocument(content=content).resolve({})
        with started(Request(Run(), settings, written=RuleBook(work.rules)), None, is_brief=True) as stream:
            stream.take_pass(reports.append)
            stream.take_pass(reports.append, now=time.time() + 100 * _DAY)
    totals: defaultdict[str, float] = defaultdict(float)
    for result in (result for report in reports for result in report.results):
        totals[result.rule_id] += answer_of(dict(result)) or 0
    return dict(totals)


def copy_and_run(spark: SparkSession, work: Work, frames: Frames) -> Answers:
    by_hand.copy(spark, work, frames)
    return ours.together(spark, work, frames)
