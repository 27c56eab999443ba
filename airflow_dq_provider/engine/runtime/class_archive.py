"""A class data sharing (CDS) archive of Spark's parsed classes, with which a local JVM starts seconds sooner."""

import logging
import os
import time
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from shutil import which

from airflow_dq_provider.common.exact_json import digest

# If a run began to save the archive and there is none after this long, a later run tries again. The wait keeps a Java
# that cannot write archives from trying in every run.
_SAVE_AGAIN_SECONDS = 3600


def archive_flags(*, may_save: bool) -> list[str]:
    """The JVM flags that use the class archive, or that save one when the JVM exits.

    Among the runs that set `may_save`, the first with a given Java and Spark only leaves a marker file, and the second
    saves the archive. A stale archive does no harm, because the JVM ignores an archive that does not match it.
    """
    # If anything here fails, as with no writable cache folder or a pyspark that pip did not install, Spark simply
    # starts without an archive.
    with suppress(OSError, RuntimeError, ImportError):
        spark, jars = distribution("pyspark"), _jars()
        java = Path(which(f"{os.environ['JAVA_HOME']}/bin/java" if os.environ.get("JAVA_HOME") else "java") or "")
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-dq-provider")
        # The archive's name depends on the folder of Spark's jars and on SPARK_CONF_DIR being set, which changes the
        # class path. It does not depend on versions, so a new Java or Spark overwrites the old archive.
        archive = folder / f"{digest([str(jars), 'SPARK_CONF_DIR' in os.environ])}.jsa"
        versions = digest([spark.version, jars.stat().st_mtime, str(java.resolve()), java.stat().st_mtime])
        seen, saved = (archive.with_suffix(f".{versions}.{state}") for state in ("seen", "saved"))
        if saved.exists() and archive.exists():
            return [f'"-XX:SharedArchiveFile={archive}"']
        if may_save and saved.exists():
            # Another run began to save the archive, but there is no file yet. That run is either still going, or was
            # killed before its JVM wrote the file. After a long wait, the marker is reset so that a later run tries
            # again.
            if time.time() - saved.stat().st_mtime > _SAVE_AGAIN_SECONDS:
                saved.rename(seen)
        elif may_save and not seen.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Saving the archive costs more time than it gains a single run. So the first run only leaves this marker,
            # and a second run saves the archive.
            seen.touch()
        elif may_save:
            # If several processes get here at once, only one can rename the file, and only that one saves.
            seen.rename(saved)
            saved.write_text(str(jars))
            # An archive left by an older Java or Spark is deleted, or the next run would take it for the one being
            # saved.
            archive.unlink(missing_ok=True)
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
    """The Spark option that puts Spark's jars first on the driver's class path.

    By default SPARK_CONF_DIR comes before the jars. Java then cannot archive their classes, because it archives nothing
    that follows a non-empty folder on the class path.
    """
    # The option is not set, because the jars in SPARK_HOME may differ from those of the pyspark package.
    if "SPARK_HOME" in os.environ:
        return {}
    return {"spark.driver.defaultExtraClassPath": str(_jars() / "*")}


def _jars() -> Path:
    return Path(str(distribution("pyspark").locate_file("pyspark/jars")))
