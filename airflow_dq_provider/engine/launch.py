"""Starting a local JVM quickly. This module imports no pyspark."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import distribution
from itertools import chain, islice
from pathlib import Path
from shutil import which

from airflow_dq_provider.model.exact_json import digest
from airflow_dq_provider.model.settings import Settings

_SMALL_JOB_BYTES = 64 * 2**20
_MOST_FILES = 1000
_HEAP_MIB = 4096
_YOUNG_MIB_A_CORE = 128


def local_options(
    settings: Settings | None = None, tables: Iterable[str] = (), *, may_save_archive: bool = False
) -> dict[str, str]:
    """Spark options for a local run on these tables."""
    cores = os.cpu_count() or 1
    flags = ["-Xlog:cds*=off", *_class_archive(may_save=may_save_archive)]
    if not settings or "spark.driver.extraJavaOptions" not in settings.spark_options:  # It may name another collector.
        # A scan's garbage is cheapest in a young generation that is soon reused.
        flags += ["-XX:+UseParallelGC", f"-XX:NewRatio={max(2, _HEAP_MIB // (_YOUNG_MIB_A_CORE * cores) - 1)}"]
    if settings and _is_small_job(settings, tables):
        # The job is over before the optimising compiler has earned its time back.
        flags += ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]
    return {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{_HEAP_MIB}m",
        "spark.driver.defaultJavaOptions": " ".join(flags),
        "spark.sql.shuffle.partitions": str(2 * cores),
    }


def jars_first() -> dict[str, str]:
    """Spark puts SPARK_CONF_DIR before its jars, and Java archives no class that comes after a folder with files."""
    if "SPARK_HOME" in os.environ:  # Its jars may not be those of the package.
        return {}
    return {"spark.driver.defaultExtraClassPath": str(_jars() / "*")}


def _jars() -> Path:
    return Path(str(distribution("pyspark").locate_file("pyspark/jars")))


def _is_small_job(settings: Settings, tables: Iterable[str]) -> bool:
    paths = [source.path or "" for source in settings.sources.values()]
    names = {name.lower() for name in tables}
    if not names or not names <= {name.lower() for name in settings.sources} or not all(map(os.path.exists, paths)):
        return False
    below = (file for path in map(Path, paths) for file in chain([path], path.rglob("*")))
    try:
        files = list(islice(below, _MOST_FILES))
        return len(files) < _MOST_FILES and sum(file.stat().st_size for file in files) < _SMALL_JOB_BYTES
    except OSError:
        return False


def _class_archive(*, may_save: bool) -> list[str]:
    """Flags for an archive of Spark's classes, already parsed. The JVM passes over one that does not fit it."""
    with suppress(OSError, RuntimeError, ImportError):  # No home to keep it in, or no Spark from pip.
        spark, jars = distribution("pyspark"), _jars()
        java = Path(which(f"{os.environ['JAVA_HOME']}/bin/java" if os.environ.get("JAVA_HOME") else "java") or "")
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-dq-provider")
        # One archive for each install and order of its class path, which a new Java or Spark replaces.
        archive = folder / f"{digest([str(jars), 'SPARK_CONF_DIR' in os.environ])}.jsa"
        versions = digest([spark.version, jars.stat().st_mtime, str(java.resolve()), java.stat().st_mtime])
        seen, saved = (archive.with_suffix(f".{versions}.{state}") for state in ("seen", "saved"))
        if saved.exists():
            # Told of an archive that is not there, Java would go without its own too.
            return [f'"-XX:SharedArchiveFile={archive}"'] if archive.exists() else []
        if may_save and not seen.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            seen.touch()  # Saving takes longer than it spares one run, so wait for a second.
        elif may_save:
            seen.rename(saved)  # Only one of several processes can.
            saved.write_text(str(jars))
            _remove_archives_of_lost_installs(folder)
            logging.getLogger("airflow_dq_provider.progress").info("Saving %s, once, for quicker starts", archive)
            return [f'"-XX:ArchiveClassesAtExit={archive}"']
    return []


def _remove_archives_of_lost_installs(folder: Path) -> None:
    for mark in list(folder.glob("*.saved")):
        if mark.exists() and not Path(mark.read_text()).exists():
            for file in folder.glob(f"{mark.name.partition('.')[0]}.*"):
                file.unlink(missing_ok=True)
