"""An archive of Spark's classes, already parsed, from which Java starts seconds sooner."""

import logging
import os
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from shutil import which

from airflow_dq_provider.common.exact_json import digest


def archive_flags(*, may_save: bool) -> list[str]:
    """The JVM passes over an archive that does not fit it."""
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


def jars_first() -> dict[str, str]:
    """Spark puts SPARK_CONF_DIR before its jars, and Java archives no class that comes after a folder with files."""
    if "SPARK_HOME" in os.environ:  # Its jars may not be those of the package.
        return {}
    return {"spark.driver.defaultExtraClassPath": str(_jars() / "*")}


def _jars() -> Path:
    return Path(str(distribution("pyspark").locate_file("pyspark/jars")))
