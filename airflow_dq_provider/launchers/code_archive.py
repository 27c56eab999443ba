"""Packing this package's code and the user's modules for `spark-submit`."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from zipfile import ZipFile

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.settings.listeners import TEMPLATES_FOLDER
from airflow_dq_provider.settings.settings import Settings

PACKAGE_FOLDER = Path(__file__).parents[1]


def job_script() -> Path:
    """The path of the Spark job's script: inside the package in a wheel, and beside the package in a checkout."""
    installed = PACKAGE_FOLDER / "spark_jobs/dq_job.py"
    return installed if installed.exists() else PACKAGE_FOLDER.parent / "spark_jobs/dq_job.py"


def write_code_archive(path: Path, settings: Settings, settings_folder: Path, *, with_package: bool) -> None:
    """Write a zip for --py-files with the user's checks, listeners and templates, and optionally this package."""
    roots = {root for module in settings.check_modules for root in _module_roots(module, settings_folder)}
    for module in settings.listener_modules:
        # A listener's module may be installed on the cluster only. If it is not there either, the driver reports that
        # and goes on.
        with suppress(UsageError):
            roots.update(_module_roots(module, settings_folder))
    roots |= {settings_folder / TEMPLATES_FOLDER, *([PACKAGE_FOLDER] if with_package else [])}
    with ZipFile(path, "w", strict_timestamps=False) as archive:
        for root in sorted(roots):
            for file in files_under(root):
                archive.write(file, file.relative_to(root.parent))


def files_under(root: Path) -> Iterator[Path]:
    """Yield `root` and all under it, except hidden entries and `__pycache__`.

    Folders are included, because a package with no __init__.py cannot be imported from a zip without them.
    """
    for path in [root, *sorted(root.rglob("*"))]:
        hidden = any(part.startswith(".") or part == "__pycache__" for part in path.relative_to(root).parts)
        if path.exists() and not hidden:
            yield path


def _module_roots(module: str, settings_folder: Path) -> list[Path]:
    """The file or folders of a module's top-level package, found without importing the package."""
    name = module.partition(".")[0]
    spec = name and (PathFinder.find_spec(name, [*sys.path, str(settings_folder)]) or find_spec(name))
    if not spec:
        raise UsageError(f"check_modules: found no module {name!r}. Put it beside the settings file, or install it.")
    return [Path(root) for root in spec.submodule_search_locations or [str(spec.origin)]]
