"""The examinations of `dqctl doctor`, which tell whether this machine and project are ready for a run.

They change neither the store nor any output.
"""

import os
import re
import subprocess
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from glob import iglob
from pathlib import Path
from zoneinfo import ZoneInfo

from airflow_dq_provider.common.errors import DQError, SparkError, UsageError
from airflow_dq_provider.common.spark_packages import refuse_mixed_spark_packages, spark_versions
from airflow_dq_provider.reports.wording import counted
from airflow_dq_provider.rule_files.review import refuse_inconsistent, refuse_invalid, refuse_mistakes
from airflow_dq_provider.rules.monitors import with_catalog_tables
from airflow_dq_provider.rules.rule_sets import expanded
from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.settings.settings import Settings
from airflow_dq_provider.settings.sources import Output, Source, dated
from airflow_dq_provider.store import Store

_TINY_JOB_TIMEOUT = timedelta(seconds=60)
_FREE_A_WORKER = "Check that the cluster has a worker with free cores and memory."
_OLDEST_JAVA = {"3": 8, "4": 17}  # The oldest Java that each major version of Spark runs on.
_INSTALL_JAVA = (
    "Install Java 17 or later (Debian: apt-get install default-jre-headless), or point JAVA_HOME at it. "
    "`--spark sail` needs no Java."
)


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    exit_status: int = 0


def findings(
    read_settings: Callable[[], Settings], variables: Mapping[str, str], where: str | None
) -> Iterator[Finding]:
    """Examine Java, Spark, the settings, the store and the sources, and yield a `Finding` for each.

    A problem skips only the examinations that depend on the broken part.
    """
    if where == "sail":
        yield _finding_from("Sail", _sail)
    elif not (where or "").startswith("sc://"):
        yield _finding_from("Java", _java)
    yield _finding_from("Spark packages", _spark_packages)
    try:
        settings = read_settings()
    except DQError as error:
        yield Finding("Settings", str(error), error.exit_status)
        return
    yield Finding("Settings", f"valid, with {counted(len(settings.sources), 'source')}")
    book = RuleBook()
    try:
        state, book = _store(settings)
        yield Finding("Store", state)
        if settings.store and not settings.lake.rules_table:
            yield _finding_from("Rules", partial(_rules, book, settings))
    except DQError as error:
        yield Finding("Store", str(error), error.exit_status)
    for name, source in settings.sources.items():
        yield _finding_from(f"Source {name}", partial(_source, source, settings, spark_is_local=_is_local(where)))
    if len(set(spark_versions().values())) > 1:
        return
    if _is_local(where) and "pyspark" in spark_versions():
        yield from _missing_jars(settings, asked_for_local=bool(where))
    if where:
        yield _finding_from("Spark", partial(_spark, book, settings, variables, where))


def _finding_from(subject: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, check())
    except DQError as error:
        return Finding(subject, str(error), error.exit_status)


def _is_local(where: str | None) -> bool:
    return where == "sail" or ((where or "local").split("[")[0] == "local" and "HADOOP_CONF_DIR" not in os.environ)


def _sail() -> str:
    from airflow_dq_provider.engine.runtime.sail import installed_sail

    found, pyspark = f"version {installed_sail()}", spark_versions().get("pyspark", "")
    if pyspark < "4.3":
        return found
    return (
        f"{found}. It refuses PySpark {pyspark} in its own process, so `--spark sail` starts it without PySpark, and "
        "no rule needs it. A Sail server that you run yourself needs PySpark 4.2 or older, or none"
    )


def _java() -> str:
    java = f"{os.environ['JAVA_HOME']}/bin/java" if os.environ.get("JAVA_HOME") else "java"
    try:
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, timeout=30).stderr
    except (OSError, subprocess.TimeoutExpired):
        raise SparkError(f"{java} is missing or does not start. {_INSTALL_JAVA}") from None
    if not (version := re.search(r'version "(?:1\.)?(\d+)', banner)):
        raise SparkError(f"{java} does not tell its version. {_INSTALL_JAVA}")
    if int(version[1]) < _OLDEST_JAVA.get(spark_versions().get("pyspark", "")[:1], 17):
        raise SparkError(f"version {version[1]} is too old for this Spark. {_INSTALL_JAVA}")
    return f"version {version[1]}"


def _spark_packages() -> str:
    versions = spark_versions()
    listed = " and ".join(f"{name} {version}" for name, version in versions.items())
    if "pyspark" not in versions:
        pin = f"=={versions['pyspark-client']}" if versions else ""
        raise SparkError(f"pyspark is missing. Run: pip install pyspark{pin}")
    refuse_mixed_spark_packages()
    home = os.environ.get("SPARK_HOME")
    if home and not any(Path(home).glob(f"jars/spark-core_*-{versions['pyspark']}*.jar")):
        raise SparkError(f"SPARK_HOME is {home}, which does not hold the Spark of {listed}. Unset it for local runs.")
    return listed


def _store(settings: Settings) -> tuple[str, RuleBook]:
    if settings.store is None:
        return "none, so results are not kept", RuleBook()
    store = Store.from_settings(settings.store)
    file = settings.store.sqlite_file
    is_new_file = file and not Path(file).exists() and os.access(Path(file).parent, os.W_OK)
    if settings.store.auto_migrate and (is_new_file or store.upgrade_sql()):
        return "its tables will be created or migrated on first use", RuleBook()
    return "reachable and up to date", store.read_rules()


def _rules(book: RuleBook, settings: Settings) -> str:
    if not book:
        return "none read from the store; add some with `dqctl rules import FILE`, or run with --rules FILE"
    refuse_invalid(rule for rule in book if rule.enabled)
    refuse_inconsistent(book, settings.sources)
    return f"{counted(len(book), 'rule')} in the store, all valid; `dqctl rules import FILE` takes in a file's changes"


def _source(source: Source, settings: Settings, *, spark_is_local: bool) -> str:
    path = source.path or ""
    if not spark_is_local or not Path(path).is_absolute():
        return "not a file of this machine; --spark tries the rules on it"
    path = dated(path, datetime.now(ZoneInfo(settings.time_zone)), settings.reference_date_format)
    # Spark's paths may hold alternatives such as `{a,b}`, which Python's glob does not know. Each such group is
    # searched for as `*`.
    found = path if Path(path).exists() else next(iglob(re.sub(r"\{[^{}]*\}", "*", path)), None)  # noqa: PTH207
    if found is None:
        raise UsageError(f"nothing is at {path}. Correct its `path`, which starts at the settings file.")
    if not os.access(found, os.R_OK):
        raise UsageError(f"{found} may not be read. Check its permissions.")
    return path


def _missing_jars(settings: Settings, *, asked_for_local: bool) -> Iterator[Finding]:
    """Yield a finding for each format or file system of a source or output for which a local Spark has no jar.

    If the user asked for a local Spark with `--spark`, every missing jar is an error. Otherwise only a jar for a local
    path is an error. A jar for a path such as `s3a://...` gets just a note, because a cluster may be meant to read that
    path.
    """
    from airflow_dq_provider.engine.runtime.jars import advice_for, is_missing

    is_needed_here: dict[str, bool] = {}
    sources = [*settings.sources.values()]
    places: list[Source | Output] = [*sources, *(output for source in sources for output in source.outputs)]
    for place in places:
        path = place.path or ""
        marks = {"delta": "_delta_log", "iceberg": "metadata/*.metadata.json*"} if place.format == "parquet" else {}
        found = (name for name, mark in marks.items() if path.startswith("/") and any(Path(path).glob(mark)))
        for name in (next(found, place.format or ""), path.partition("://")[0]):
            is_needed_here[name] = is_needed_here.get(name) or asked_for_local or path.startswith("/")
    for name, is_needed in is_needed_here.items():
        if is_missing(name, settings.spark_options):
            advice = f"{advice_for(name)}." if is_needed else f"for a run on this machine, {advice_for(name)}"
            yield Finding(f"Jar for {name}", advice, SparkError.exit_status if is_needed else 0)


def _spark(book: RuleBook, settings: Settings, variables: Mapping[str, str], where: str) -> str:
    version = try_on_spark(book, settings, variables, where, with_tiny_job=True)
    return f"version {version} ran a job, and found the tables and columns of {counted(len(book), 'rule')}"


def try_on_spark(
    book: RuleBook, settings: Settings, variables: Mapping[str, str], where: str | None, *, with_tiny_job: bool = False
) -> str:
    """Start Spark and check that the rules fit their tables' columns and types. Returns Spark's version.

    Raises if any rule has a mistake, such as a column that does not exist.
    """
    from airflow_dq_provider.engine.checking.schema_probe import live_problems
    from airflow_dq_provider.engine.reading.catalog_search import tables_matching
    from airflow_dq_provider.engine.runtime.sail import sail_version
    from airflow_dq_provider.engine.runtime.session import spark_session
    from airflow_dq_provider.engine.runtime.spark_errors import blaming
    from airflow_dq_provider.engine.runtime.watchdog import Watchdog

    rules = expanded(book, settings.sources, variables, every_table=False)
    with spark_session(where, settings, (rule.table_name for rule in rules)) as spark, blaming():
        if with_tiny_job:
            watchdog = Watchdog(spark, _TINY_JOB_TIMEOUT, remedy=_FREE_A_WORKER)
            watchdog.watch(spark.range(100).selectExpr("sum(id)").collect, lambda: "waiting for a tiny job")
        rules = with_catalog_tables(rules, partial(tables_matching, spark))
        refuse_mistakes(rules, live_problems(spark, rules, settings, variables))
        return f"{version} of Sail" if (version := sail_version(spark)) else spark.version
