"""Manifests, which record the files that this package wrote in a folder, so that it never replaces anyone else's.

A manifest is JSON: {"format": 1, "run_id": ..., "files": {name: size}}. Spark does not read it as data, since its name
starts with an underscore. A Delta or Iceberg table keeps its own list of files, so its manifest lists none. Instead,
its key "table" says whether a run may replace all rows ("whole") or only one partition ("by_parts").
"""

import json
import re
from collections.abc import Iterator, Mapping

from airflow_dq_provider.engine.storage.file_systems import FileSystem

MANIFEST = "_dq_manifest"
SUCCESS = "_SUCCESS"
# The values that record how runs may write an output table. WHOLE lets a run replace all of the table's rows. BY_PARTS
# means that each run replaces only its own rows, such as one partition.
WHOLE, BY_PARTS = "whole", "by_parts"

_FORMAT = 1
_SPARK_FILE = re.compile(
    r"part-\d+-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}[-._][^/]*|[A-Za-z\d]{16}(_\d+\.[^/]+|\.zst\.parquet)"
)


def files_in(files: FileSystem, folder: str) -> Iterator[tuple[str, int]]:
    """Yield the name and size of each file at any depth. A subfolder is listed only when it is reached."""
    for name, entry in sorted(files.entries(folder).items(), key=lambda item: (item[1].is_folder, item[0])):
        if entry.is_folder:
            yield from ((f"{name}/{inner}", size) for inner, size in files_in(files, f"{folder}/{name}"))
        else:
            yield name, entry.size


def write_manifest(files: FileSystem, folder: str, run_id: str | None, sizes: Mapping[str, int], **more: str) -> None:
    listed = {name: size for name, size in sizes.items() if not holds_no_rows(name)}
    manifest = {"format": _FORMAT, "run_id": run_id, "files": listed, **more}
    files.write(f"{folder}/{MANIFEST}", json.dumps(manifest).encode())


def read_manifest(files: FileSystem, folder: str) -> dict[str, int] | None:
    """The sizes, by name, of the files that this package recorded writing in a folder's `_dq_manifest` file.

    None if the folder has no such file that this release can read.
    """
    if MANIFEST not in files.entries(folder, MANIFEST):
        return None
    try:
        manifest = json.loads(files.read(f"{folder}/{MANIFEST}"))
        return dict(manifest["files"]) if manifest["format"] == _FORMAT else None
    except (ValueError, LookupError, TypeError):
        return None


def read_table_mark(files: FileSystem, folder: str) -> str | None:
    """Read from a Delta or Iceberg output's `_dq_manifest` file what a run may replace.

    The answer is WHOLE for all rows, or BY_PARTS for one partition at a time. It is None if the folder has no manifest,
    or has that of a plain folder of files.
    """
    if read_manifest(files, folder) != {}:
        return None
    return str(json.loads(files.read(f"{folder}/{MANIFEST}")).get("table", WHOLE))


def foreign_files(files: FileSystem, folder: str) -> Iterator[str]:
    """Yield the files of a folder that this package has no record of writing."""
    listed = read_manifest(files, folder)
    # Only this package names a folder `dq_run_id=...` or `dq_window=...`. So Spark's data files in such a folder count
    # as this package's own, even with no manifest to list them.
    is_named_by_us = listed is None and re.match(r"dq_(run_id|window)=", folder.rpartition("/")[2])
    for name, size in files_in(files, folder):
        if not (holds_no_rows(name) or (listed or {}).get(name) == size or (is_named_by_us and is_spark_file(name))):
            yield name


def is_spark_file(name: str) -> bool:
    """Whether a file's name has the form that Spark or Sail gives to its data files."""
    return bool(_SPARK_FILE.fullmatch(name))


def holds_no_rows(name: str) -> bool:
    """Whether a file is only bookkeeping: the manifest, Spark's `_SUCCESS` mark, or a Hadoop checksum."""
    return name in (MANIFEST, SUCCESS) or bool(re.fullmatch(r"(.*/)?\.[^/]+\.crc", name))
