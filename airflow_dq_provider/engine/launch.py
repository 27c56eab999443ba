"""Starting a local JVM quickly. This module imports no pyspark."""

import os


def local_options() -> dict[str, str]:
    return {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.driver.defaultJavaOptions": " ".join(java_options()),
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    }


def java_options() -> list[str]:
    # Standard output is kept for results. A batch job wants throughput, not short pauses.
    return ["-Xlog:disable", "-Xlog:all=warning:stderr", "-XX:+UseParallelGC"]
