"""Deciding whether an error is the fault of a rule or of Spark, and wording it without quoting any cell's value."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark.errors import AnalysisException, PySparkException

from airflow_dq_provider.checks.sql import dialect
from airflow_dq_provider.checks.sql.row_errors import USE_JAVA, Refusal
from airflow_dq_provider.common.errors import DQError, OutageError, RuleError, SparkError, suggest_if_alike
from airflow_dq_provider.engine.runtime.outages import service_that_is_down
from airflow_dq_provider.engine.runtime.setup_faults import advice_on, without_secrets
from airflow_dq_provider.settings.file_formats import TEXT_FORMATS
from airflow_dq_provider.settings.sources import Source

_SPARK_ITSELF = re.compile(
    r"ExecutorLostFailure|OutOfMemoryError|FetchFailed|No space left on device|SparkContext (?:was|has been) shut ?down"
    r"|stopped SparkContext|Job \d+ cancelled|SPARK_JOB_CANCELLED|OPERATION_CANCELED|TaskResultLost"
    r"|Master removed our application|Py4JNetworkError|Py4JError|ConnectionRefusedError|RetriesExceeded"
    r"|RETRIES_EXCEEDED|on closed channel|Channel closed(?=!)|NO_ACTIVE_SESSION|StatusCode\.UNAVAILABLE|INVALID_HANDLE"
)
_UNREADABLE = re.compile(r"FAILED_READ_FILE[.\w]*|CANNOT_READ_FILE_FOOTER|FileNotFoundException")
# Finds the name of a Spark error, such as [CAST_INVALID_INPUT]. It must come right after an exception's class, because
# such a name elsewhere in the message may be a cell's text.
_CONDITION = re.compile(r"(?:Exception|Error)(?::|\)) \[([A-Z][A-Z_\d.]{3,})\]")
# The SQLSTATE prefixes of errors that a row's value caused: 22 for bad data, and P0 for `raise_error`.
_ERRORS_OF_A_VALUE = ("22", "P0")
# Matches errors that a cell's value caused, by their wording. Sail and Spark 3.5 give many of them no SQLSTATE.
_WORDS_FOR_A_BAD_VALUE = re.compile(
    r"(Arithmetic|NumberFormat|DateTime\w*|IndexOutOfBounds)Exception|CAST_INVALID|Cast error|(?i:divi\w+.by.zero)"
    r"|[Cc]annot (cast|parse)|Can't cast|[Oo]verflow\b|Parser error|Error parsing"
)
_QUOTING_THE_USER = re.compile(r"\[(UNRESOLVED|DATATYPE_MISMATCH|PARSE_|AMBIGUOUS)|Cast error|cannot resolve")
_SAILS_BAD_VALUE = re.compile(r"Cast error|Cannot cast |Parser error|invalid timestamp|\[CAST_INVALID_INPUT")
_TOO_DEEP = (
    "it overflows the stack, by its depth or with a regular expression that repeats a group on a long value; "
    "split the rule, or repeat a class such as [ab]* in place of (a|b)*"
)
_MAX_LENGTH = 400


class UnreadableTableError(RuleError):
    """The table's files cannot be read. Every rule would fail alike, so retrying the rules one by one is useless."""


class UnexplainedError(RuleError):
    """Spark raised an error for which no cause is known here."""


def blame(error: Exception) -> RuleError:
    """Turn an exception into the RuleError that is reported for the rules that were being measured.

    If Spark itself failed, or a service that it reads is down, SparkError is raised instead, because a retry of the run
    may then help.
    """
    _pass_on_an_interrupt(error)
    if isinstance(error, RuleError):
        return error
    if isinstance(error, DQError):
        raise error
    raise_if_outage(error)
    text = _text_of(error)
    if fault := setup_fault(error):
        return UnreadableTableError(fault)
    if _is_from_analysis(error):
        return RuleError(first_line(error))
    if refusal := next((each for each in Refusal if each.name in text), None):
        return RuleError(refusal.value)
    # Errors that a bad value caused are handled before the searches below. Such an error quotes the value, and a cell
    # that reads "OutOfMemoryError" must not be taken for a failure of Spark.
    if _is_about_a_value(error):
        return _failed_on_a_row(error)
    if isinstance(error, RecursionError) or "StackOverflowError" in text:
        return RuleError(_TOO_DEEP)
    if failure := _SPARK_ITSELF.search(text):
        raise SparkError(f"Spark failed ({failure[0]}). Look at the cluster or its log, and run again.") from None
    if unreadable := _UNREADABLE.search(text):
        file = re.search(r"file:? (\w+:/\S+?)\.?\s", text)
        cause = "its header is not that of the other files" if "CSV header does not conform" in text else unreadable[0]
        return UnreadableTableError(f"{file[1] if file else 'a file'} cannot be read ({cause}); repair or remove it")
    if re.search("CONFLICTING_PARTITION_COLUMN_NAMES|Conflicting partition column names", text):
        return UnreadableTableError("its partition folders name different columns; move those of another table away")
    if "Conflicting directory structures" in text:
        return UnreadableTableError(
            "it has partition folders under several different folders; make each of those a source of its own"
        )
    if not is_from_spark(error):
        return RuleError(f"measuring it raised {type(error).__name__} in Python; if the rule is sound, report this")
    if _WORDS_FOR_A_BAD_VALUE.search(text):
        return _failed_on_a_row(error)
    remedy = USE_JAVA if dialect.on_sail() else "set spark.log.level: ERROR in spark_options to have Spark log it"
    return UnexplainedError(
        f"it could not be evaluated ({cause_of(error)}), and the rest of that error may quote a cell; {remedy}"
    )


def is_from_spark(error: Exception) -> bool:
    # If a Connect client is closed while it sends a request, PySpark passes on gRPC's plain ValueError.
    is_from_grpc = isinstance(error, ValueError) and str(error).startswith("Cannot invoke RPC")
    return is_from_grpc or type(error).__module__.startswith(("pyspark", "py4j"))


def setup_fault(error: Exception) -> str | None:
    """The cause and the remedy of an error from a missing jar, credentials or the storage. None for other errors."""
    return None if _may_mislead(error) else advice_on(_with_causes(error))


def raise_if_outage(error: Exception) -> None:
    """Raise OutageError if the error shows that a database, metastore or object store does not answer."""
    if isinstance(error, DQError) or _may_mislead(error):
        return
    text = _with_causes(error)
    # An error with a known remedy, such as missing credentials, is not treated as an outage. An S3 client with no
    # credentials, for example, also reports the failed connections by which it tried to fetch some.
    if (service := service_that_is_down(text)) and not advice_on(text):
        raise OutageError(f"{service} does not answer; run again once it does, or correct its address") from None


@contextmanager
def ignoring_analysis_errors() -> Iterator[None]:
    """Like `suppress(AnalysisException)`, but an outage is raised, so that it is never taken for a missing path."""
    try:
        yield
    except AnalysisException as error:
        raise_if_outage(error)


def _may_mislead(error: Exception) -> bool:
    """Whether words in this error's text could falsely suggest an outage or a problem of the setup.

    For example, a lost executor may be reported as a refused connection. And an error that quotes a cell or a user's
    SQL can contain any words at all.
    """
    text = _text_of(error)
    return bool(_SPARK_ITSELF.search(text) or _is_about_a_value(error) or _QUOTING_THE_USER.search(text[:200]))


def _with_causes(error: Exception) -> str:
    """The error's text, and the messages of its causes in the JVM, which Spark's own message often leaves out."""
    trace = ""
    with suppress(Exception):  # Only some of PySpark's errors have a trace, and it may be fetched from a JVM that died.
        trace = getattr(error, "_stackTrace", None) or getattr(error, "stackTrace", None) or error.getStackTrace()  # type: ignore[attr-defined]
    causes = re.findall(r"^Caused by: .*", trace or "", re.MULTILINE)
    return "\n".join([_text_of(error), *causes, _text_of(error.__cause__) if error.__cause__ else ""])


def _is_from_analysis(error: Exception) -> bool:
    """Whether the error came from analysing a query, before any row was read, and so quotes no cell.

    The class alone does not tell, because Sail also raises AnalysisException for a bad value during a scan.
    """
    if not isinstance(error, AnalysisException):
        return False
    functions = {frame.f_code.co_name for frame, _ in traceback.walk_tb(error.__traceback__)}
    is_from_a_scan = "_execute_and_fetch_as_iterator" in functions and "sql" not in functions
    # An AnalysisException from a scan may quote a cell only on Sail, whose errors have no SQLSTATE. One that has a
    # SQLSTATE comes from Spark, and is safe to show.
    return not is_from_a_scan or bool(error.getSqlState())


def _is_about_a_value(error: Exception) -> bool:
    if isinstance(error, PySparkException):
        if _SAILS_BAD_VALUE.match(str(error) if type(error).__module__.endswith("connect") else ""):
            return True
        with suppress(Exception):  # The SQLSTATE is fetched from the JVM, which may have died.
            return (error.getSqlState() or "").startswith(_ERRORS_OF_A_VALUE)
    return False


def _failed_on_a_row(error: Exception) -> RuleError:
    engine, way_out = ("Sail", f", or {USE_JAVA}") if dialect.on_sail() else ("Spark", "")
    return RuleError(
        f"{engine} could not evaluate it on some row ({cause_of(error)}); "
        f"guard the rule against such values, as with try_cast or a row_condition{way_out}"
    )


def _pass_on_an_interrupt(error: BaseException | None) -> None:
    """Raise the KeyboardInterrupt that led to this error, if there is one.

    py4j cleans up after Ctrl-C, and if that fails it raises its own error in place of the interrupt.
    """
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            raise error
        error = error.__context__


def blame_opening(error: Exception, source: Source | None) -> str:
    """The message for a table that did not open, with secrets such as passwords removed.

    For a database, and for an error with no known cause, the message has the first line of Spark's error. If that line
    could quote a cell, as when a task failed or the source is a text file, only the error's name is given.
    """
    blamed = blame(error)
    message = str(blamed)
    is_database = source and source.options and not source.path and not setup_fault(error)
    if is_database and not isinstance(error, RuleError):
        # Spark says only that it could not connect. The reason, such as a wrong password, is in the driver's own error.
        reason = re.search(r"^Caused by: [\w.]+: (.*)", _with_causes(error), re.MULTILINE)
        message = reason[1][:_MAX_LENGTH] if reason and "FAILED_JDBC" in str(error) else first_line(error)
    elif isinstance(blamed, UnexplainedError):
        may_quote = "Job aborted" in _text_of(error) or (source and source.format in (*TEXT_FORMATS, "xml"))
        cause = cause_of(error) if may_quote else first_line(error)
        message = f"it could not be opened ({cause}); check its path, format and options"
    return without_secrets(message, source.options if source else {})


@contextmanager
def blaming() -> Iterator[None]:
    """Turn errors from Spark into SparkError, around work whose failure cannot be the fault of a single rule."""
    try:
        yield
    except DQError:
        raise
    except Exception as error:
        if not is_from_spark(error):
            raise
        raise SparkError(f"Spark failed: {blame(error)}.") from None


def cause_of(error: Exception) -> str:
    """A short description of an error, which quotes no cell.

    An OSError, or an error from analysing a query, gives its first line. Any other gives only a name, such as
    CAST_INVALID_INPUT.
    """
    if _is_from_analysis(error) or isinstance(error, OSError):
        return first_line(error)
    text = _text_of(error)
    failure = None if _is_about_a_value(error) else _SPARK_ITSELF.search(text)
    found = failure or _CONDITION.search(text[:1000]) or re.search(r"(\w+Exception):", text)
    return found[found.lastindex or 0] if found else type(error).__name__


def first_line(error: Exception) -> str:
    """The first line of an error's message, without the query plan that follows.

    Use it only for errors from before any row is read, because other errors may quote a cell.
    """
    line = str(getattr(error, "java_exception", None) or error).strip().partition("\n")[0]
    return _without_column_list(re.sub(r"\s*SQLSTATE: \w+.*|;$", "", line))[:_MAX_LENGTH]


def _without_column_list(line: str) -> str:
    """Replace the list of columns in Spark's error for an unknown name with a suggestion of a similar name.

    If a CSV has lost its header, its column names are really cells, which must not be quoted.
    """
    if not (found := re.fullmatch(r"(\[(?:UNRESOLVED|CANNOT_RESOLVE)_.*?`([^`]*)`[^`]*?)\. [^.`]*(\[`.*)", line)):
        return line
    return found[1] + suggest_if_alike(found[2], re.findall("`([^`]*)`", found[3]))


def _text_of(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:  # A py4j error fetches its message from the JVM, so a failure here means that the JVM has died.
        return "Py4JNetworkError"
