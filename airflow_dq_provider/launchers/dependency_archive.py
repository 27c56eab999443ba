"""An archive of this package and of what its Spark side imports, copied from this environment."""

import tarfile
from collections.abc import Iterable
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.launchers.code_archive import PACKAGE_FOLDER, files_under, job_script

# Packages to leave out: the cluster has its own Spark and needs no Airflow, and this package is added from its folder.
_NEVER_PACKED = ("apache-airflow", "airflow-dq-provider", "pyspark", "py4j")
_DATABASE_DRIVERS = ("psycopg", "psycopg-binary", "pymysql")


def job_requirements() -> list[str]:
    lines = job_script().with_name("requirements.txt").read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def write_dependency_archive(path: Path, additions: Iterable[str] = ()) -> list[str]:
    """Write the archive, and return the packages in it as `name==version`."""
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
