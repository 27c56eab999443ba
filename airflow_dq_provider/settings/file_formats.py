"""The file formats that a source can have, what each is like, and the extensions that name them."""

from pathlib import PurePosixPath

# The formats that are parsed in Python. They can have sheets, and can be neither written nor streamed.
WORKBOOKS = ("xlsx",)
# The formats with rows of cells under a header. They take `header_row`, and their types are guessed as for a CSV.
GRIDS = ("csv", *WORKBOOKS)
# The formats whose values are parsed from text, so that they need a time zone and can have malformed records.
TEXT_FORMATS = (*GRIDS, "json")
# The formats that are plain files in a folder, as opposed to a table with a log, a database or a topic.
FILE_FORMATS = (*TEXT_FORMATS, "parquet", "orc", "text", "avro", "xml")

FORMAT_OF_EXTENSION = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".orc": "orc",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
}
COMPRESSED = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".lz4", ".snappy", ".deflate")


def extension_of(path: str) -> str:
    """A path's extension in lower case, ignoring that of a compression: `.csv` for `orders.CSV.gz`."""
    name = PurePosixPath(path.lower())
    return (name.with_suffix("") if name.suffix in COMPRESSED else name).suffix


def format_named_by(path: str) -> str | None:
    return FORMAT_OF_EXTENSION.get(extension_of(path))
