"""Recognising from an error that a database, metastore or object store is down, so that a retry may help.

A service that answers with a refusal, as for a wrong password or a missing table, is not down.
"""

import re

# For each kind of service, a regex for the errors that its clients give when it is down. The first entry that matches
# is named in the message, so the general network errors come last.
_SIGNS = {
    "the Hive metastore": (
        r"Could not connect to meta ?store|thrift\.transport\.TTransportException"
        r"|Unable to instantiate [\w.]*MetaStoreClient"
    ),
    "the database": (
        r"PSQLException: (Connection to \S+ refused|The connection attempt failed|Connection attempt timed out"
        r"|An I/O error occurred while sending|This connection has been closed"
        r"|(FATAL|ERROR): (the database system is|terminating connection|sorry, too many clients|too many connections"
        r"|remaining connection slots|canceling statement due to conflict with recovery|no more connections allowed"
        r"|server conn crashed|query_wait_timeout))"
        r"|SQLRecoverableException|SQLTransientConnectionException|CommunicationsException"
        r"|SQL\w*Exception: (\(conn=\d+\) )?(Socket (fail to connect|error)|Could not connect to|Too many connections"
        r"|Connection was killed|Server shutdown in progress|unexpected end of stream"
        r"|The TCP/IP connection to the host|Connection reset|Database .* is not currently available)"
        r"|SQLServerException: (The TCP/IP connection to the host|Connection reset|The connection is closed)"
    ),
    "the storage": (
        r"non-2xx status code: (408|429|50[0234])|error sending request|request or response body error"
        r"|error decoding response body|Generic \w+ error: [^\n]*?(HTTP error|timed out)"
        r"|Status Code: (408|429|50[0234])|Operation failed: \"[^\"\n]*\", (408|429|50[0234])"
        r"|\b(429 Too Many Requests|500 Internal Server Error|502 Bad Gateway|503 Service Unavailable|504 Gateway Time)"
        r"|Unable to execute HTTP request|AWS(ServiceThrottled|Status500|NoResponse|ApiCallTimeout)Exception"
        r"|AWS Error (NETWORK_CONNECTION|SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING|REQUEST_TIMEOUT)"
        r"|AWS Error UNKNOWN \(HTTP status (408|429|50[0234])\)"
        r"|(BlockMissing|SafeMode|Standby|Retriable|ServiceUnavailable|ServiceFailure)Exception"
    ),
    "the storage or database": (
        r"java\.net\.(Connect|NoRouteToHost|SocketTimeout|Socket|UnknownHost)Exception"
        r"|(ConnectTimeout|NoHttpResponse|ConnectionClosed)Exception"
    ),
}
# Matches the errors that quote a bad value: those of Python code, of Spark's parsers and of PostgreSQL's casts. They
# are never taken for an outage, because the quoted cell could itself read "503 Service Unavailable".
_QUOTING_A_VALUE = re.compile(
    r"\b(Value|Key|Type|Assertion)Error: |MALFORMED_RECORD|NumberFormatException|ERROR: invalid input "
)
# Matches a file's path, or a URL from the slashes after its scheme. They are removed from an error's text, so that a
# file's name is never taken for a sign of an outage.
_PATH = re.compile(r"(?<!\w)/\S+")


def service_that_is_down(text: str) -> str | None:
    """The kind of service that does not answer, if the text of an error and its causes shows an outage."""
    if _QUOTING_A_VALUE.search(text):
        return None
    without_paths = _PATH.sub("/", text)
    return next((service for service, signs in _SIGNS.items() if re.search(signs, without_paths)), None)
