"""Reading and writing a file that a user named, with errors that give the file and the cause."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from airflow_dq_provider.common.errors import UsageError
from airflow_dq_provider.common.limits import MAX_FILE_BYTES, MAX_MANIFEST_BYTES

_FORMATS = {"yaml": "yaml", "yml": "yaml", "json": "json", "csv": "csv", "tsv": "csv", "xlsx": "xlsx", "xlsm": "xlsx"}
# Recognises dbt's manifest.json by the schema version near its start. Such a file may be larger than other rule files.
_MANIFEST_START = re.compile(rb'.{0,4000}?"dbt_schema_version"\s*:\s*"[^"]{0,200}/manifest/', re.DOTALL)


def format_of(path: Path) -> str:
    if kind := _FORMATS.get(path.suffix.lower().removeprefix(".")):
        return kind
    raise UsageError(f"Cannot tell the format of {path}. A rule file ends in .yaml, .json, .csv, .tsv or .xlsx.")


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
            is_manifest = path.suffix.lower() == ".json" and _MANIFEST_START.match(content)
            if is_manifest and len(content) > MAX_FILE_BYTES:
                if path.stat().st_size > MAX_MANIFEST_BYTES:
                    remedy = "Import the project's schema.yml files"
                    raise too_large(path, f"is larger than {MAX_MANIFEST_BYTES >> 20} MiB", remedy)
                return content + file.read(MAX_MANIFEST_BYTES)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if len(content) > MAX_FILE_BYTES:
        raise too_large(path, f"is larger than {MAX_FILE_BYTES >> 20} MiB")
    return content


def too_large(path: Path, how: str, remedy: str = "Split it into several files") -> UsageError:
    return UsageError(f"{path} {how}, which is the limit. {remedy}.")


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8 text. Save the file again as UTF-8.") from None


def write_bytes(path: Path, content: bytes, *, replace: bool) -> None:
    with writing(path, replace=replace) as file:
        file.write(content)


@contextmanager
def writing(path: Path, *, replace: bool) -> Iterator[BinaryIO]:
    """Open a file for writing, and delete it if the writing fails, so that a partial file is not taken as complete.

    An existing file is refused, unless `replace` is set. With `replace`, the content goes to a temporary file that
    takes the old file's place once it is complete. A symbolic link or a device is written to directly.
    """
    is_kept = replace and path.is_file() and not path.is_symlink()
    target = path.with_name(f".{uuid4().hex}{path.suffix}") if is_kept else path
    try:
        file = target.open("wb" if replace else "xb")
        try:
            with file:
                if is_kept:
                    shutil.copymode(path, target)
                yield file
            if is_kept:
                target.replace(path)
        except BaseException:
            if target.is_file() and not target.is_symlink():  # A path such as /dev/stdout must not be deleted.
                target.unlink()
            raise
    except FileExistsError:
        raise UsageError(f"{path} exists. Name another file, or pass --force to replace it.") from None
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Check the path, permissions and space.") from None


def rule_files_in(folder: Path) -> list[Path]:
    """The YAML, JSON, CSV and Excel files in a folder and its subfolders, which are taken to be rule files.

    Hidden files and folders, Excel's lock files and the settings file `dq.yaml` are left out.
    """
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower().removeprefix(".") in _FORMATS
        and path.name != "dq.yaml"
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )
