"""The reference date in a source's path, filter or query: `${reference_date}`, `${reference_date-1d:%Y/%m/%d}`."""

import re
from datetime import datetime

from airflow_dq_provider.model.duration import shifted
from airflow_dq_provider.model.errors import UsageError

REFERENCE_DATE = "reference_date"

_PLACEHOLDER = re.compile(rf"\$\{{{REFERENCE_DATE}\s*(?P<offset>[-+][^:}}]*)?(?::(?P<format>[^}}]+))?\}}")


def dated(text: str, reference_date: datetime, default_format: str) -> str:
    """`reference_date` must be in the configured zone."""

    def filled(found: re.Match[str]) -> str:
        try:
            return shifted(reference_date, found["offset"]).strftime(found["format"] or default_format)
        except ValueError as error:
            raise UsageError(f"{found[0]}: the offset {error}.") from None

    return _PLACEHOLDER.sub(filled, text)
