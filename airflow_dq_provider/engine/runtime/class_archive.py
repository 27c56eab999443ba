"""A class data sharing (CDS) archive of Spark's parsed classes, with which a local JVM starts seconds sooner."""

import logging
import os
import time
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path
from shutil import which

from airflow_dq_provider.common.exact_json import digest

# How long to wait for a class archive that some run has begun to save, before another run tries again. Without the
# wait, a Java that cannot write archives would try in every run.
_SAVE_AGAIN_SECONDS = 3600


def archive_flags(*, may_save: bool) -> list[str]:
    """The JVM flags that load Spark's classes from an archive, or that save such an archive when the JVM exits.

    Only runs with `may_save` create the archive. The first of them just leaves a marker file, and the second saves it.
    An outdated archive does no harm, because the JVM ignores one that does not match its Java and jars.
    """
    # If anything here fails, as with no writable cache folder or a pyspark that pip did not install, Spark simply
    # starts without an archive.
    with suppress(OSError, RuntimeError, ImportError):
        spark, jars = distribution("pyspark"), _jars()
        java = Path(which(f"{os.environ['JAVA_HOME']}/bin/java" if os.environ.get("JAVA_HOME") else "java") or "")
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "airflow-dq-provider")
        # There is one archive for each class path, which depends on the folder of Spark's jars and on whether
        # SPARK_CONF_DIR is set. The name leaves out the versions of Java and Spark, so that after an upgrade the new
        # archive replaces the old.
        archive = folder / f"{digest([str(jars), 'SPARK_CONF_DIR' in os.environ])}.jsa"
        versions = digest([spark.version, jars.stat().st_mtime, str(java.resolve()), java.stat().st_mtime])
        seen, saved = (archive.with_suffix(f".{versions}.{state}") for state in ("seen", "saved"))
        if saved.exists() and archive.exists():
            return [f'"-XX:SharedArchiveFile={archive}"']
        if may_save and saved.exists():
            # Another run has begun to save the class archive, but the file is not there. That run is either still
            # going, or was killed. After an hour its claim is withdrawn, so that a later run tries again.
            if time.time() - saved.stat().st_mtime > _SAVE_AGAIN_SECONDS:
                saved.rename(seen)
        elif may_save and not seen.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Saving the class archive costs more time than one run gains from it, and a container may never see a
            # second run. So the first run only leaves this marker file, and the second saves the archive.
            seen.touch()
        elif may_save:
            # Renaming the marker file claims the job of saving the class archive. If several processes try at once,
            # only one succeeds.
            seen.rename(saved)
            saved.write_text(str(jars))
            # Delete any class archive from an older Java or Spark. Otherwise the next run would mistake it for the new
            # one.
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
    # With SPARK_HOME set, Spark uses the jars there. Those of the pyspark package may be of another version, and must
    # not come first.
    if "SPARK_HOME" in os.environ:
        return {}
    return {"spark.driver.defaultExtraClassPath": str(_jars() / "*")}


def _jars() -> Path:
    return Path(str(distribution("pyspark").locate_file("pyspark/jars")))
