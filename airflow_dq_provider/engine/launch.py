"""Starting a local JVM quickly. This module imports no pyspark."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import distribution
from itertools import islice
from pathlib import Path
from shutil import which

from airflow_dq_provider.model.exact_json import digest
from airflow_dq_provider.model.settings import Settings

_SMALL_JOB_BYTES = 64 * 2**20
_MOST_FILES = 1000


def local_options(
    settings: Settings | None = None, tables: Iterable[str] = (), *, may_save_archive: bool = False
) -> dict[str, str]:
    """Spark options for a local run on these tables."""
    flags = ["-Xlog:cds*=off", *_class_archive(may_save=may_save_archive)]
    if not settings or "spark.driver.extraJavaOptions" not in settings.spark_options:  # It may name another collector.
        flags.append("-XX:+UseParallelGC")
    if settings and _is_small_job(settings, tables):
        # The job is over before the optimising compiler has earned its time back.
        flags += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]
    return {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.driver.defaultJavaOptions": " ".join(flags),
        "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    }


def _is_small_job(settings: Settings, tables: Iterable[str]) -> bool:
    paths = [source.path or "" for source in settings.sources.values()]
    names = {name.lower() for name in tables}
    if not names or not names <= {name.lower() for name in settings.sources} or not all(map(os.path.exists, paths)):
        return False
    try:
        files = list(
            islice(
                (file for path in map(Path, paths) for file in (path, *islice(path.rglob("*"), _MOST_FILES))),
                _MOST_FILES,
            )
        )
        return len(files) < _MOST_FILES and sum(file.stat().st_size for file in files) < _SMALL_JOB_BYTES
    except OSError:
        return False


def _class_archive(*, may_save: bool) -> list[str]:
    """Flags for an archive of Spark's classes, already parsed. The JVM passes over one that does not fit it."""
    with suppress(OSError, RuntimeError, ImportError):  # No home to keep it in, or no Spark from pip.
        spark = distribution("pyspark")
        java = Path(which(f"{os.environ['JAVA_HOME']}/bin/java" if os.environ.get("JAVA_HOME") else "java") or "")
        jars = Path(str(spark.locate_file("pyspark/jars")))
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-dq-provider")
        # One archive for each install, which a new Java or Spark replaces.
        archive = folder / f"{digest(str(jars))}.jsa"
        versions = digest([spark.version, jars.stat().st_mtime, str(java.resolve()), java.stat().st_mtime])
        seen, saved = (archive.with_suffix(f".{versions}.{state}") for state in ("seen", "saved"))
        if saved.exists():
            return [f'"-XX:SharedArchiveFile={archive}"']
        if may_save and not seen.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            seen.touch()  # Saving takes longer than it spares one run, so wait for a second.
        elif may_save:
            seen.rename(saved)  # Only one of several processes can.
            logging.getLogger("airflow_dq_provider.progress").info("Saving %s, once, for quicker starts", archive)
            return [f'"-XX:ArchiveClassesAtExit={archive}"']
    return []
