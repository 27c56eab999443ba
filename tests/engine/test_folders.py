"""Tests that a run names the files in a source's folder that Spark would silently skip.

The files are found through Spark's listings alone, as they must be on HDFS or an object store.
"""

import pytest

from airflow_dq_provider.common.errors import RuleError
from airflow_dq_provider.engine.reading.files import folders
from airflow_dq_provider.engine.reading.files.listing import urls_at
from airflow_dq_provider.settings.sources import Source


@pytest.mark.parametrize(
    ("files", "path", "options", "left_out"),
    [
        ("a.csv b.csv _logs/c.csv", "", {}, None),
        ("a.csv", "/a.csv", {}, None),
        ("n=1/a.csv n=2/b.csv", "", {}, None),
        ("n=1/a.csv", "", {}, None),
        ("a.csv papers/notes.txt", "", {}, None),
        ("a.csv old/b.csv", "", {"recursiveFileLookup": "false"}, None),
        ("a.csv old/b.csv", "", {"pathGlobFilter": "a*"}, None),
        ("a.csv n=1/b.csv", "/*", {}, None),
        ("a.csv", "/absent", {}, None),
        ("a.csv late/b.csv", "", {}, "late/b.csv"),
        ("t/a.csv", "", {}, "t/a.csv"),
        ("a.csv n=1/b.csv", "", {}, "a.csv"),
        ("x/a.csv x/late/b.csv", "/*", {}, "x/late/b.csv"),
    ],
)
def test_what_is_left_out_is_named(spark, tmp_path, monkeypatch, files, path, options, left_out):
    monkeypatch.setattr(folders, "has_local_paths", lambda _: False)
    for file in files.split():
        (tmp_path / "t" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "t" / file).write_text("id\n1\n")
    source = Source(path=f"{tmp_path}/t{path}", format="csv", options=options)

    if left_out:
        with pytest.raises(RuleError, match=f"leave out {tmp_path}/t/{left_out};"):
            folders.with_checked_path(spark, source)
    else:
        assert folders.with_checked_path(spark, source) == source


def test_looking_for_a_folder_that_is_not_there_puts_no_stack_trace_in_sparks_log(spark, tmp_path):
    log4j = spark._jvm.org.apache.logging.log4j
    logged = spark._jvm.java.io.StringWriter()
    appender = log4j.core.appender.WriterAppender.createAppender(None, None, logged, "test", False, True)
    appender.start()
    logger = log4j.LogManager.getLogger("org.apache.spark.sql.execution.streaming.sinks.FileStreamSink")
    logger.addAppender(appender)
    logger.setAdditive(False)
    logger.setLevel(log4j.Level.WARN)
    try:
        assert urls_at(spark, f"{tmp_path}/_delta_log") is None
        assert logged.toString() == ""
        with pytest.raises(Exception, match="PATH_NOT_FOUND"):
            spark.read.text(f"{tmp_path}/_delta_log")
        # A plain Spark read of the missing folder does log a stack trace, which proves that the test can see the log.
        assert "FileNotFoundException" in logged.toString()
    finally:
        logger.removeAppender(appender)
