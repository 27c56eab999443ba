"""The archives for a cluster: the code that is shipped with each run, and the packages of `dqctl pack`."""

import sys
import tarfile
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.runner.request import JobSpec
from airflow_dq_provider.settings.listeners import CODE_ARCHIVE, TEMPLATES_FOLDER
from airflow_dq_provider.settings.settings import Settings

PACKAGE_FOLDER = Path(__file__).parents[1]
SPEC_FILE = "dq_spec.json"

# `dqctl pack` leaves out the packages whose names start with these. The cluster has its own Spark and needs no Airflow,
# and airflow-dq-provider is copied from its folder rather than packed as a dependency.
_NEVER_PACKED = ("apache-airflow", "airflow-dq-provider", "pyspark", "py4j")
_DATABASE_DRIVERS = ("psycopg", "psycopg-binary", "pymysql")


def job_script() -> Path:
    """The path of the Spark job's script: inside the package in a wheel, and beside the package in a checkout."""
    installed = PACKAGE_FOLDER / "spark_jobs/dq_job.py"
    return installed if installed.exists() else PACKAGE_FOLDER.parent / "spark_jobs/dq_job.py"


def write_code_archive(path: Path | BytesIO, settings: Settings, settings_folder: Path, *, with_package: bool) -> None:
    """Write a zip for --py-files with the user's checks, listeners and templates, and optionally this package."""
    roots = {root for module in settings.check_modules for root in _module_roots(module, settings_folder)}
    for module in settings.listener_modules:
        # A listener's module that this Airflow worker lacks is skipped, because it may be installed only on the
        # cluster. If the cluster lacks it too, the Spark driver reports the missing module and goes on.
        with suppress(UsageError):
            roots.update(_module_roots(module, settings_folder))
    roots |= {settings_folder / TEMPLATES_FOLDER, *([PACKAGE_FOLDER] if with_package else [])}
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for root in sorted(roots):
            for file in files_under(root):
                archive.write(file, file.relative_to(root.parent))


def single_script(spec: JobSpec, settings: Settings, secret_source: str) -> bytes:
    """Build the one Python file that is uploaded for a cloud job, by filling in `cli/script_template.py`.

    The file embeds a zip of this package, the user's code, and `spec`, which holds the run's rules and settings.
    """
    write_code_archive(content := BytesIO(), settings, spec.settings.folder, with_package=True)
    with ZipFile(content, "a", ZIP_DEFLATED) as archive:
        archive.writestr(SPEC_FILE, spec.to_json())
    constants = {
        "ARCHIVE_NAME": CODE_ARCHIVE,
        "SECRET_SOURCE": secret_source,
        "ARCHIVE": b64encode(content.getvalue()).decode(),
    }
    script = (PACKAGE_FOLDER / "cli/script_template.py").read_text(encoding="utf-8")
    for name, value in constants.items():
        script = script.replace(f'\n{name} = ""', f"\n{name} = {value!r}")
    return script.encode()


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


def job_requirements() -> list[str]:
    lines = job_script().with_name("requirements.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def write_dependency_archive(path: Path, additions: Iterable[str] = ()) -> list[str]:
    """Write the archive of `dqctl pack`: this package, what the Spark job needs, and the packages in `additions`.

    Return the other packages in it as `name==version`.
    """
    drivers = [name for name in _DATABASE_DRIVERS if _installed(name)]
    packed = _with_dependencies([*job_requirements(), *drivers, *additions])
    files = {file.relative_to(PACKAGE_FOLDER.parent).as_posix(): file for file in files_under(PACKAGE_FOLDER)}
    for package in packed:
        files |= _files_of(package)
    unfinished = path.with_name(f"{path.name}.part")
    try:
        with tarfile.open(unfinished, "w:gz", compresslevel=6, dereference=True) as archive:
            for name, file in sorted(files.items()):
                archive.add(file, name, recursive=False)
        unfinished.replace(path)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error}. Check the folder and the free space.") from None
    finally:
        unfinished.unlink(missing_ok=True)
    return sorted(f"{canonicalize_name(package.name)}=={package.version}" for package in packed)


def _installed(name: str) -> Distribution | None:
    try:
        return distribution(name)
    except PackageNotFoundError:
        return None


def _with_dependencies(requirements: list[str]) -> list[Distribution]:
    try:
        pending = [Requirement(text) for text in requirements]
    except InvalidRequirement as error:
        raise UsageError(f"--with takes the name of an installed package: {error}") from None
    found: dict[str, Distribution] = {}
    followed: set[tuple[str, str]] = set()
    while pending:
        requirement = pending.pop()
        name = canonicalize_name(requirement.name)
        if name.startswith(_NEVER_PACKED):
            continue
        if not (package := _installed(name)):
            raise UsageError(f"{name} is not installed here, so it cannot be packed. Install it first.")
        found[name] = package
        for extra in ("", *requirement.extras):
            if (name, extra) not in followed:
                followed.add((name, extra))
                needs = map(Requirement, package.requires or ())
                pending += [need for need in needs if not need.marker or need.marker.evaluate({"extra": extra})]
    return list(found.values())


def _files_of(package: Distribution) -> dict[str, Path]:
    if not package.files or '"editable":true' in (package.read_text("direct_url.json") or "").replace(" ", ""):
        raise UsageError(f"{package.name} is editable, or lists no files. Install it with pip, without -e.")
    wanted = (file for file in package.files if not {"..", "__pycache__"} & set(file.parts))
    return {file.as_posix(): Path(file.locate()) for file in wanted}
