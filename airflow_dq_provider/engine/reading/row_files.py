"""Finding the file that each row of a table is from."""

from dataclasses import replace
from functools import reduce
from itertools import islice

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.tree import listed
from airflow_dq_provider.engine.reading.dataset import FILE, Dataset, Reading, united
from airflow_dq_provider.engine.reading.files.fetched_files import FILE_NUMBER_SHIFT
from airflow_dq_provider.engine.reading.streams.window_files import SOURCE_FILE
from airflow_dq_provider.engine.reading.text.text_files import POSITION

# The most files for which rows get their file's name on Sail. Sail has no input_file_name(), so each file needs a scan
# of its own, and planning more scans than this is too slow.
_MOST_FILES_ON_SAIL = 100


def with_file_column(dataset: Dataset) -> Dataset:
    """The dataset plus a hidden column with the URL of each row's file. Unchanged if the files are not known."""
    if FILE in dataset.frame.columns or (frame := _with_urls(dataset.frame, dataset.reading)) is None:
        return dataset
    return replace(dataset, reading=replace(dataset.reading, frame=frame), facts={})


def _with_urls(frame: DataFrame, reading: Reading) -> DataFrame | None:
    # A stream's window is read from a copy of its rows, in which each row has the URL of the file it came from.
    if SOURCE_FILE in frame.columns:
        return frame.withColumn(FILE, F.col(SOURCE_FILE))
    if reading.fetched_urls and POSITION.name in frame.columns:
        number = f"CAST(shiftright({POSITION.name}, {FILE_NUMBER_SHIFT}) AS INT) + 1"
        return frame.withColumn(FILE, F.expr(f"element_at(array({listed(reading.fetched_urls).text}), {number})"))
    if not dialect.on_sail():
        return frame.withColumn(FILE, F.input_file_name()) if reading.file_format or reading.is_stored else None
    files = [*islice(reading.each_file(), _MOST_FILES_ON_SAIL + 1)] if reading.each_file else []
    if not 1 < len(files) <= _MOST_FILES_ON_SAIL:
        return None
    marked = Reading(united([load().withColumn(FILE, F.lit(url)) for url, load in files]))
    # On Sail the files are loaded again one by one, to give each row its file's URL. If that changes a column's type,
    # the rows would no longer be those that were checked, so they get no URLs.
    if marked.frame.drop(FILE).dtypes != frame.dtypes:
        return None
    return reduce(Reading.where, reading.conditions, marked).frame
