"""Starting a local JVM quickly. This module imports no pyspark."""


def java_options() -> list[str]:
    # Standard output is kept for results. A batch job wants throughput, not short pauses.
    return ["-Xlog:disable", "-Xlog:all=warning:stderr", "-XX:+UseParallelGC"]
