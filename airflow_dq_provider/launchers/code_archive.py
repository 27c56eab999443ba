"""Our own code and the user's, for `spark-submit`."""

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
    """Inside the package when it came from a wheel, and beside it in a checkout."""
    installed = PACKAGE_FOLDER / "spark_jobs/dq_job.py"
    return installed if installed.exists() else PACKAGE_FOLDER.parent / "spark_jobs/dq_job.py"


def write_code_archive(path: Path, settings: Settings, settings_folder: Path, *, with_package: bool) -> None:
    """A zip for --py-files, with the user's checks, listeners and templates."""
    roots = {root for module in settings.check_modules for root in _module_roots(module, settings_folder)}
    for module in settings.listener_modules:
        with suppress(UsageError):  # The cluster may have it. If not, the driver says so and goes on.
            roots.update(_module_roots(module, settings_folder))
    roots |= {settings_folder / TEMPLATES_FOLDER, *([PACKAGE_FOLDER] if with_package else [])}
    with ZipFile(path, "w", strict_timestamps=False) as archive:
        for root in sorted(roots):
            for file in files_under(root):
                archive.write(file, file.relative_to(root.parent))


def files_under(root: Path) -> Iterator[Path]:
    """Folders too, without which a package that has no __init__.py cannot be imported from a zip."""
    for path in [root, *sorted(root.rglob("*"))]:
        hidden = any(part.startswith(".") or part == "__pycache__" for part in path.relative_to(root).parts)
        if path.exists() and not hidden:
            yield path


def _module_roots(module: str, settings_folder: Path) -> list[Path]:
    """The file or folders of the top-level package, found without importing it."""
    name = module.partition(".")[0]
    spec = name and (PathFinder.find_spec(name, [*sys.path, str(settings_folder)]) or find_spec(name))
    if not spec:
        raise UsageError(f"check_modules: found no module {name!r}. Put it beside the settings file, or install it.")
    return [Path(root) for root in spec.submodule_search_locations or [str(spec.origin)]]
