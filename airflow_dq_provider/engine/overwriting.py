"""Making sure that replacing an output destroys nothing else."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

from airflow_dq_provider.engine.dataset import Dataset
from airflow_dq_provider.engine.session import has_local_paths
from airflow_dq_provider.engine.sources import for_the_date
from airflow_dq_provider.model.errors import UsageError
from airflow_dq_provider.model.sources import WINDOW_FOLDER, Output, Source

_WRITTEN_BY_SPARK = re.compile(rf"part-.*|\..*\.crc|\.dq-.*|_.*|(?!{WINDOW_FOLDER}=).*=.*")


def local_path(path: str) -> Path | None:
    if re.match(r"file:/", path):
        return Path(unquote(urlsplit(path).path)).resolve()
    return None if re.match(r"[A-Za-z][\w+.-]*:/", path) else Path(path).resolve()


def require_safe(dataset: Dataset, source: Source) -> None:
    tables = dataset.tables

    def place(path: str) -> PurePosixPath:
        before_glob = re.split(r"/[^/]*[*?\[{]", for_the_date(path, tables))[0]
        # Without its scheme and host, which can be spelled in several ways.
        return PurePosixPath(local_path(before_glob) or "/" + unquote(urlsplit(before_glob).path).strip("/"))

    def bucket(path: str) -> str:
        return urlsplit(path).netloc

    def overlaps(a: str, b: str, *, strictly_holds: bool = False) -> bool:
        if bucket(a) and bucket(b) and bucket(a) != bucket(b):
            return False
        here, there = place(a), place(b)
        return here in there.parents or (not strictly_holds and there in (here, *here.parents))

    for output in source.outputs:
        clashes = [
            *(f"the files of {dataset.table.name}" for path in _inputs(dataset) if overlaps(output.path, path)),
            *(
                f"the source {name}"
                for name, other in tables.settings.sources.items()
                if other.path and overlaps(output.path, other.path, strictly_holds=True) and not _reads(other, output)
            ),
            *(
                f"an output of {name}"
                for name, other in tables.settings.sources.items()
                for theirs in other.outputs
                if theirs is not output and overlaps(output.path, theirs.path)
            ),
        ]
        if not clashes and has_local_paths(tables.spark) and output is source.clean:
            clashes += _foreign_files(local_path(for_the_date(output.path, tables)), output)
        if clashes:
            raise UsageError(f"The output {output.path} would overwrite {clashes[0]}. Give it a folder of its own.")


def _reads(source: Source, output: Output) -> bool:
    """Whether the source is the output's own partitions, as when one table feeds the next."""
    return "=" in (source.path or "").removeprefix(output.path).lstrip("/").partition("/")[0]


def _inputs(dataset: Dataset) -> Iterator[str]:
    source = dataset.tables.source(dataset.table.name)
    if source and source.path and dataset.reading.file_format:
        yield source.path
    else:
        yield from {file.rpartition("/")[0] + "/*" if "=" in file else file for file in dataset.frame.inputFiles()}


def _foreign_files(folder: Path | None, output: Output) -> list[str]:
    if folder is None or not folder.exists():
        return []
    if not folder.is_dir():
        return ["a file"]
    names = (entry.name for entry in folder.iterdir() if not _WRITTEN_BY_SPARK.fullmatch(entry.name))
    return [
        f"{name}, which is no output" for name in names if output.format != "parquet" or not name.endswith(".parquet")
    ]
