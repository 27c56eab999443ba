"""A data-quality run of airflow-dq-provider, in one file. `launchers/archives.py` fills in the constants.

Every cloud's job service can run one Python file, but they differ in how other files are sent, and Databricks cannot
send any. So this package, the user's modules and the run's rules and settings travel inside this file, as a zip.

The file uses no new syntax, so that on a Python that is too old it still starts and can say so.
"""

import base64
import sys
import tempfile
from pathlib import Path

ARCHIVE_NAME = ""
SECRET_SOURCE = ""
ARCHIVE = ""


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        raise RuntimeError(f"The job needs Python 3.11 or later, not {sys.version.split()[0]}. Choose a newer runtime.")
    with tempfile.TemporaryDirectory(prefix="dq-") as folder:
        archive = Path(folder, ARCHIVE_NAME)
        archive.write_bytes(base64.b64decode(ARCHIVE))
        # The zip goes first on Python's path, so that the job runs the same version of this package as the Airflow
        # task, even if the cluster has another version installed.
        sys.path.insert(0, str(archive))
        try:
            from airflow_dq_provider.cli.cloud_job import run_archive

            run_archive(archive, SECRET_SOURCE)
        except ModuleNotFoundError as error:
            raise RuntimeError(f"{error}. Install the job's packages in its image or environment.") from error


if __name__ == "__main__":
    main()
