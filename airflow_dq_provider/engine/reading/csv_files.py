"""Reading CSV as people save it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DecimalType, StringType, StructField

from airflow_dq_provider.checks.computed import HIDDEN_PREFIX
from airflow_dq_provider.checks.sql import FALSE, TRUE, Sql, all_of, any_of, is_null, listed, present, quoted, sql
from airflow_dq_provider.engine.dataset import RAW_RECORD, Reading
from airflow_dq_provider.engine.reading import csv_header
from airflow_dq_provider.engine.reading.csv_types import SPELLED_BY, Guess, guess_from, kinds_in
from airflow_dq_provider.engine.reading.text_files import (
    COMMA_REMEDY,
    MARKING,
    UNDECODED,
    blank_file,
    is_malformed,
    lines_of,
    parsed_schema,
    raw_record_has,
    with_mark,
)
from airflow_dq_provider.engine.runtime.options import lower_keys
from airflow_dq_provider.engine.shortcuts import csv_splits, layout, usual_cells
from airflow_dq_provider.model.errors import RuleError
from airflow_dq_provider.model.sources import Source

# With Spark's own defaults, `""` inside quotes and quoted line breaks are silently misread.
_DEFAULTS = {"header": "true", "inferschema": "true", "escape": '"', "multiline": "true", "columnpruning": "false"}
_CELL_OPTIONS = re.compile(r".*format|locale|timezone|nanvalue|.*inf")
_TEXT = StringType()
_HEADER_REMEDY = "remove any title above the header, or if there is no header set the option header to false"


@dataclass(frozen=True)
class _Files:
    spark: SparkSession
    path: str
    options: dict[str, str]
    header: list[str]
    from_folders: list[StructField]
    is_small: bool = False

    @property
    def separator(self) -> str:
        return self.options.get("sep", self.options.get("delimiter", ",")).replace("\\t", "\t")

    def read(self, fields: Sequence[StructField], *, streaming: bool = False) -> DataFrame:
        """With a field for each cell of a record. Lines of spaces alone are left out."""
        is_compared = self.options["header"] == "true" and self.options.get("enforceschema") == "false"
        names = csv_header.as_spelled(self.header, self.options) if is_compared else [field.name for field in fields]
        stored = [StructField(name, field.dataType) for name, field in zip(names, fields, strict=True)]
        reader = self.spark.readStream if streaming else self.spark.read
        frame = reader.load(self.path, "csv", with_mark([*stored, *self.from_folders]), **self.options)
        frame = frame.toDF(*(field.name for field in fields), *frame.columns[len(fields) :])
        is_blank = all_of(is_malformed([fields[0].name]), raw_record_has(r"^\s*\z"))
        return frame.where(f"NOT {is_blank.text}")

    def texts(self, fields: Sequence[StructField]) -> dict[str, Sql]:
        """Spark takes the first line's ending for that of all, and leaves the rest of another in the last cell."""
        cells = {field.name: Sql(quoted(field.name)) for field in fields}
        last, null = fields[-1].name, self.options.get("nullvalue", "")
        cut = "IF(endswith({0}, {1}), nullif(nullif(left({0}, length({0}) - 1), ''), {2}), {0})"
        return cells | {last: sql(cut, cells[last], "\r", null)}


def read_delimited(
    spark: SparkSession, source: Source, text_columns: Collection[str], *, streaming: bool = False
) -> Reading:
    """`text_columns` are also given as the file spells them, if their types are guessed."""
    lines, from_folders = lines_of(spark, source)
    files = _opened(spark, source, from_folders, has_several=streaming or len(lines.inputFiles()) > 1)
    if not files.header:
        return blank_file(spark, source)
    local = () if streaming else layout.local_files(lines)
    files = replace(files, is_small=layout.are_small(local))
    if csv_splits.may_split(spark, local, lower_keys(source.options), files.separator):
        files = replace(files, options=files.options | {"multiline": "false"})
    if source.declared_schema:
        reading = _read_declared(files, parsed_schema(spark, source.declared_schema).fields, streaming=streaming)
    else:
        reading = _read_guessed(files, text_columns, streaming=streaming)
    remedies = {
        **reading.remedies,
        "end all lines alike, or set the option multiLine to false": raw_record_has(r'^[^"]*\S\r|^[^"]*\S\n[^"]*\S'),
        _HEADER_REMEDY: TRUE
        if files.options["header"] == "true" and csv_header.may_be_a_title(files.header)
        else FALSE,
    }
    has_usual_quotes = files.options["escape"] == files.options.get("quote", '"') == '"'
    padding = " *" if files.options.get("ignoreleadingwhitespace") == "true" else ""
    separator = re.escape(files.separator) + padding
    return replace(reading, remedies=remedies, lines=lines if has_usual_quotes else None, separator=separator)


def _opened(spark: SparkSession, source: Source, from_folders: list[StructField], *, has_several: bool) -> _Files:
    path, options = str(source.path), _DEFAULTS | lower_keys(source.options) | MARKING
    without_folders = {"recursivefilelookup": "true"} if from_folders else {}
    header, found = csv_header.read_header(spark, path, options | without_folders)
    options |= {key: value for key, value in found.items() if key not in without_folders}
    if has_several:
        options.setdefault("enforceschema", "false")  # Or a file with its columns in another order is misread.
    names = {name.strip().lower() for name in header}
    repeated = [field.name for field in from_folders if field.name.lower() in names]
    if not repeated:
        return _Files(spark, path, options, header, from_folders)
    if len(repeated) < len(from_folders):
        raise RuleError(
            f"{repeated[0]!r} is in both its header and its folders' names; "
            "remove it from the files, or set the option recursiveFileLookup to pass over the folders' names"
        )
    return _Files(spark, path, options | without_folders, header, [])  # Spark would take the cells for the next ones.


def _read_declared(files: _Files, declared: list[StructField], *, streaming: bool) -> Reading:
    by_name = {field.name.lower(): field for field in declared}
    files = replace(files, from_folders=[by_name.get(field.name.lower(), field) for field in files.from_folders])
    own = [field for field in declared if field not in files.from_folders]
    has_header = files.options["header"] == "true"
    fields = csv_header.in_order_of(csv_header.column_names(files.header), own) if has_header else own
    cells = files.texts(fields)
    texts = {field.name: cells[field.name] for field in own if field.dataType == _TEXT}
    # Spark's reader drops the commas of a decimal, so that 1,5 is 15.
    decimals = {
        field.name: sql(f"try_cast({{}} AS {field.dataType.simpleString()})", cells[field.name])
        for field in own
        if isinstance(field.dataType, DecimalType) and "locale" not in files.options
    }
    frame = files.read(_with_text(fields, decimals), streaming=streaming)
    unparsed = (all_of(present(cells[name]), is_null(number)) for name, number in decimals.items())
    mark = _mark(files, fields, any_of(*unparsed, _is_undecoded(files, texts)))
    names = [field.name for field in declared] + [field.name for field in files.from_folders if field not in declared]
    columns = [F.expr((texts | decimals).get(name, Sql(quoted(name))).text).alias(name) for name in names]
    remedies, last = {}, fields[-1].name
    if decimals:
        comma = r'"[^"]*\d,\d[^"]*"' if files.separator == "," else r"\d,\d"
        remedies[COMMA_REMEDY] = raw_record_has(comma)
    if last in names and last not in texts | decimals:  # The rest of a line ending spoils it, and is not in the mark.
        is_spoilt = all_of(is_null(Sql(quoted(last))), raw_record_has(r"\d\z"))
        remedies["repair the file, or if its line endings are mixed set the option multiLine to false"] = is_spoilt
    return Reading(
        frame.select(*columns, mark),
        "csv",
        True,
        is_malformed(field.name for field in own),  # Spark tries only the cells that a query uses.
        may_hide_records=_may_hide_records(list(texts), last),
        remedies=remedies,
    )


def _read_guessed(files: _Files, text_columns: Collection[str], *, streaming: bool) -> Reading:
    guessed = _guesses(files)
    fields = [StructField(name, guess.type) for name, guess in guessed.items()]
    cells = files.texts(fields)
    texts = {field.name: cells[field.name] for field in fields if field.dataType == _TEXT}
    kept = [name for name in cells if name not in texts and (name.lower() in text_columns or guessed[name].is_untidy)]
    as_written = {name: f"{HIDDEN_PREFIX}text_{place}" for place, name in enumerate(kept)}
    columns = {name: F.col(quoted(name)) for name in [*cells, *(field.name for field in files.from_folders)]}
    columns |= {name: F.expr(text.text) for name, text in texts.items()}
    columns |= {name: _typed(cells[name], guessed[name], files.options) for name in kept}
    columns |= {twin: F.expr(cells[name].text) for name, twin in as_written.items()}
    doubtful = {name: text for name, text in texts.items() if guessed[name].may_be_undecoded}
    mark = _mark(files, fields, _is_undecoded(files, doubtful))
    frame = files.read(_with_text(fields, kept), streaming=streaming)
    return Reading(
        frame.select(*(column.alias(name) for name, column in columns.items()), mark),
        "csv",
        True,
        is_malformed([as_written.get(fields[0].name, fields[0].name)]),  # Guessed types fit every cell.
        may_hide_records=_may_hide_records(list(texts), fields[-1].name),
        as_written=as_written,
        missing_column_hint=f"; correct the name, {_HEADER_REMEDY}" if files.options["header"] == "true" else "",
    )


def _guesses(files: _Files) -> dict[str, Guess]:
    fields = [StructField(name, _TEXT) for name in csv_header.column_names(files.header)]
    if files.options["inferschema"] != "true":
        return {field.name: Guess(_TEXT) for field in fields}
    cells = files.texts(fields)
    rows = files.read(fields).where(f"{RAW_RECORD} IS NULL")
    was_cut = sql("IF({} <=> {}, NULL, ' ')", cells[fields[-1].name], Sql(quoted(fields[-1].name)))
    by_place = dict(enumerate([*cells.values(), was_cut]))
    if files.is_small:
        *others, last, cut = map(guess_from, kinds_in(rows.coalesce(1), by_place).values())  # One job, no shuffle.
    else:
        *others, last, cut = usual_cells.guesses(rows, by_place).values()
    found = [*others, replace(last, is_untidy=last.is_untidy or cut.is_untidy)]
    if spelled := {name for option in files.options for name in SPELLED_BY.get(option, ())}:
        options = files.options | {"enforceschema": "true"}
        found = [
            replace(ours, type=theirs.dataType)
            if spelled & {ours.type.typeName(), theirs.dataType.typeName()}
            else ours
            for ours, theirs in zip(found, files.spark.read.load(files.path, "csv", **options).schema, strict=False)
        ]
    return dict(zip(cells, found, strict=True))


def _with_text(fields: Sequence[StructField], names: Collection[str]) -> list[StructField]:
    return [StructField(field.name, _TEXT) if field.name in names else field for field in fields]


def _typed(text: Sql, guess: Guess, options: dict[str, str]) -> Column:
    """A cell that was read as text, converted as the file's reader would have."""
    cell_options = {key: value for key, value in options.items() if _CELL_OPTIONS.fullmatch(key)} | {"sep": "\x1f"}
    return F.from_csv(F.trim(F.expr(text.text)), f"cell {guess.type.simpleString()}", cell_options)["cell"]


def _is_undecoded(files: _Files, texts: dict[str, Sql]) -> Sql:
    if "encoding" in files.options or "charset" in files.options:
        return FALSE
    return any_of(*(sql("contains({}, {})", Sql(quoted(name)), UNDECODED) for name in texts))


def _mark(files: _Files, fields: Sequence[StructField], is_flawed: Sql) -> Column:
    """Spark's mark, and ours on the records that Spark took though it should not have."""
    if is_flawed is FALSE:
        return F.col(RAW_RECORD)
    cells = listed(Sql(quoted(field.name)) for field in fields)
    as_csv = "to_csv(struct({}), map('sep', {}, 'escape', {}))"
    marked = sql(f"coalesce({RAW_RECORD}, IF({{}}, {as_csv}, NULL))", is_flawed, cells, files.separator, '"')
    return F.expr(marked.text).alias(RAW_RECORD)


def _may_hide_records(text_names: list[str], last: str) -> Sql:
    """An unclosed quote takes in the rest of the file, or all up to the next quote, and then stays in the cell."""
    tests = []
    for name in text_names:
        cell = Sql(quoted(name))
        is_open = TRUE if name == last else sql("startswith({}, {})", cell, '"')
        tests.append(all_of(is_open, sql("contains({}, {})", cell, "\n")))
    return any_of(*tests)
