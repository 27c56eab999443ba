"""Recognising errors such as a missing jar or denied access, which come from Spark's setup and not from a rule."""

import re
from collections.abc import Mapping

from airflow_dq_provider.engine.runtime.jars import advice_for
from airflow_dq_provider.settings.settings import REDACTED

# Matches the errors for a format or file system that Spark lacks, and captures its name, such as `avro` or `s3a`.
# DELTA_CONFIGURE_SPARK_SESSION captures nothing, and always means that Delta is not set up.
_MISSING = re.compile(
    r"Failed to find (?:the )?data source: ([\w.]*\w)|No FileSystem for scheme:? \"?(\w+)"
    r"|Class org\.apache\.hadoop\.fs\.(s3a)\.\S+ not found|DELTA_CONFIGURE_SPARK_SESSION"
    r"|(?:ClassNotFoundException|Cannot find catalog plugin class)[^\n]*?(delta|iceberg)"
)
NO_CHECKPOINTS = "checkpoint object-store path is not configured"
_CREDENTIALS = "give Spark credentials that may use it, as in spark_options or, for Sail, in the environment"
_ADVICE = {
    r"No data source found for": "Sail cannot read or write this format; correct `format`, or run on Spark with Java",
    NO_CHECKPOINTS: (
        "the Sail server has no place for a copy of so many rows; start it with SAIL_EXECUTION__CHECKPOINT__PATH set"
    ),
    r"No suitable driver|ClassNotFoundException: [\w.]*Driver": (
        "Spark has no JDBC driver for it; name the driver's jar as spark.jars in spark_options"
    ),
    r"NoSuchMethodError|AbstractMethodError|IncompatibleClassChangeError|UnsupportedClassVersionError": (
        "one of Spark's jars was built for another version of Spark, Scala or Java; use a release for this one"
    ),
    r"ClassNotFoundException|NoClassDefFoundError": "Spark lacks a class; add its jar to spark.jars.packages",
    r"NoSuchBucket|UnknownStoreException|ContainerNotFound": "its bucket does not exist; correct the path or endpoint",
    r"InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidClientTokenId|40[13] (Unauthorized|Forbidden)"
    r"|Status Code: 40[13]|AuthenticationFailed|AuthorizationPermissionMismatch|AccessDenied": (
        f"its storage denied access; {_CREDENTIALS}"
    ),
    r"NoAuthWithAWSException|Unable to load (AWS )?credentials|no providers in chain|GSSException": (
        f"there are no credentials for its storage; {_CREDENTIALS}"
    ),
    r"AccessControlException|\(Permission denied\)|Permission denied \(os error": (
        "Spark may not open its files; check their permissions"
    ),
    r"Object at location .* not found|Cannot find snapshot|[Ss]napshot .*not found|VersionNotFoundException"
    r"|Missing commit file|iceberg\.exceptions\.NotFoundException": (
        "a file or a version that it needs is gone, as after a vacuum or an expiry of snapshots; read a newer version"
    ),
    r"Concurrent\w+Exception: \[DELTA|CommitFailedException|[Cc]ommit conflict": (
        "another writer changed the table at the same moment; run again"
    ),
}
_SECRET_OPTION = re.compile("password|secret|token|key|url|credential", re.IGNORECASE)
_PASSWORD_IN_A_URL = re.compile(r"(?<=://)[^/\s:@]+:[^\s@]+(?=@)")


def advice_on(text: str) -> str | None:
    """The cause and the remedy if an error's text shows a problem such as a missing jar or denied access.

    Returns None for any other error. The answer repeats nothing of the error's text, which may hold secrets, except the
    name of a missing format or scheme.
    """
    if missing := _MISSING.search(text):
        return advice_for(next(filter(None, missing.groups()), "delta").lower())
    return next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, text)), None)


def without_secrets(message: str, options: Mapping[str, str]) -> str:
    """The message without the values of secret options, such as a password or a URL, and without a URL's login."""
    for name, value in options.items():
        if value and _SECRET_OPTION.search(name):
            message = message.replace(value, REDACTED)
    return _PASSWORD_IN_A_URL.sub(REDACTED, message)
