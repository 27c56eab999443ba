"""Checking a source's `options` against those that Spark's readers know.

Spark ignores any other option, so a misspelt one would silently do nothing.
"""

import re
from collections.abc import Iterable

from airflow_dq_provider.common.errors import suggest
from airflow_dq_provider.settings.file_formats import WORKBOOKS

_OF_FILES = """
    basePath recursiveFileLookup pathGlobFilter modifiedBefore modifiedAfter timeZone ignoreCorruptFiles
    ignoreMissingFiles ignoreInvalidPartitionPaths archivePathFilter ignoredPathSegmentRegex path
    maxFilesPerTrigger maxBytesPerTrigger maxFileAge maxCachedFiles discardCachedInputRatio latestFirst fileNameOnly
    cleanSource sourceArchiveDir
"""
_OF_TEXT = """
    encoding charset lineSep multiLine mode columnNameOfCorruptRecord locale dateFormat timeFormat timestampFormat
    timestampNTZFormat enableDateTimeParsingFallback samplingRatio compression singleVariantColumn
"""
_OF_CSV = """
    sep delimiter quote escape comment header inferSchema enforceSchema preferDate nullValue emptyValue nanValue
    positiveInf negativeInf ignoreLeadingWhiteSpace ignoreTrailingWhiteSpace maxColumns maxCharsPerColumn
    charToEscapeQuoteEscaping unescapedQuoteHandling columnPruning inputBufferSize codec escapeQuotes quoteAll extension
"""
_OF_JSON = """
    primitivesAsString prefersDecimal inferTimestamp dropFieldIfAllNull allowComments allowUnquotedFieldNames
    allowSingleQuotes allowNumericLeadingZeros allowNonNumericNumbers allowBackslashEscapingAnyCharacter
    allowUnquotedControlChars maxNestingDepth maxNumLen maxStringLen ignoreNullFields pretty sortKeys useUnsafeRow
    writeNonAsciiCharacterAsCodePoint explodeEmbeddedArray
"""
_OF_COLUMNAR = "mergeSchema datetimeRebaseMode int96RebaseMode"
KNOWN = (_OF_FILES + _OF_TEXT + _OF_CSV + _OF_JSON + _OF_COLUMNAR).split()
_OF_WORKBOOKS = "header inferSchema nullValue timeZone basePath recursiveFileLookup pathGlobFilter".split()  # noqa: SIM905
_OF_TABLES = """
    versionAsOf timestampAsOf branch tag snapshot-id as-of-timestamp mergeSchema ignoreCorruptFiles ignoreMissingFiles
    split-size lookback file-open-cost vectorization-enabled batch-size locality
"""
_BY_FORMAT = dict.fromkeys(WORKBOOKS, _OF_WORKBOOKS) | dict.fromkeys(("delta", "iceberg"), _OF_TABLES.split())
# Patterns for option names from pandas, DuckDB or Databricks, each with the advice that the error message gives.
_OF_OTHER_TOOLS = {
    "skip|skip_?(rows|lines)|header_?rows?": "; give the header's line as header_row, beside `path`",
    "sheet.*|dataaddress": "; name the sheet as `sheet`, beside `path`",
    "na|na_?values|nullstr": "; did you mean 'nullValue'?",
    "decimal.*|thousands": "; for commas in numbers, set the option locale, as to de-DE",
    "schema|format": "; put it beside `path`",
}


def require_known(file_format: str, names: Iterable[str]) -> None:
    """Raise ValueError for the first option that is not known for this format.

    CSV, JSON, Parquet and ORC share one list of options. A name with a dot is a setting of Hadoop's, and always passes.
    """
    known = _BY_FORMAT.get(file_format, KNOWN)
    for name in names:
        if "." not in name and name.lower() not in map(str.lower, known):
            advice = (text for pattern, text in _OF_OTHER_TOOLS.items() if re.fullmatch(pattern, name.lower()))
            remedy = next(advice, suggest(name, known)) or "; remove it"
            raise ValueError(f"the {file_format} reader has no option {name!r}{remedy}")
