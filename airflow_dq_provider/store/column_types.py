"""SQLAlchemy column types that store and return the same values on SQLite, PostgreSQL, MySQL and MariaDB."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import TypeAdapter
from sqlalchemy import DateTime, Dialect, Double, String, Text, TypeDecorator
from sqlalchemy.dialects import mysql

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.rules.rule import Listed

MYSQL = ("mysql", "mariadb")
LONG_TEXT = Text().with_variant(mysql.LONGTEXT(), *MYSQL)
TIMESTAMP = DateTime(timezone=True).with_variant(mysql.DATETIME(fsp=6), *MYSQL)
# The options of every table on MySQL and MariaDB. The collation is binary, because the default collation would treat
# the ids `a` and `A` as equal.
TABLE_OPTIONS: dict[str, Any] = {
    f"{dialect}_{option}": value
    for dialect in MYSQL
    for option, value in {"engine": "InnoDB", "charset": "utf8mb4", "collate": "utf8mb4_bin"}.items()
}

_LIST: TypeAdapter[list[Any]] = TypeAdapter(Annotated[list[Any], Listed])


def key_prefixes(**lengths: int) -> dict[str, Any]:
    """Index options with which MySQL and MariaDB index only the first characters of these columns.

    On those databases, the columns of one index can hold at most 768 characters together.
    """
    return {f"{dialect}_length": lengths for dialect in MYSQL}


def _storable(text: str) -> str:
    """Replace the characters that cannot be stored.

    PostgreSQL refuses NUL, which becomes U+FFFD. Every driver refuses half of a surrogate pair, which becomes a
    backslash escape.
    """
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()


class ShortText(TypeDecorator[str]):
    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else _storable(value)


class LongText(ShortText):
    impl = LONG_TEXT  # type: ignore[assignment]
    cache_ok = True


class JsonText(TypeDecorator[Any]):
    """JSON in a text column, because the databases' own JSON types round numbers or refuse some strings."""

    impl = LONG_TEXT
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else _storable(exact_json.dumps(value))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else exact_json.loads(value)


class CommaText(TypeDecorator[Sequence[Any]]):
    """A list stored as `a,b`, or as a JSON array if the comma form would not read back as the same list."""

    impl = LONG_TEXT
    cache_ok = True

    def process_bind_param(self, value: Sequence[Any] | None, dialect: Dialect) -> str | None:
        if not value:
            return None
        items = [str(item) for item in value]
        text = ",".join(items)
        reads_back = "[" not in text and _LIST.validate_python(text) == items
        return _storable(text if reads_back else exact_json.dumps(items))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Sequence[Any]:
        return _LIST.validate_python(value) if value else []


class FiniteDouble(TypeDecorator[float]):
    """A float column that stores NaN and the infinities as NULL, because MariaDB cannot hold them."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: float | None, dialect: Dialect) -> float | None:
        return value if value is not None and math.isfinite(value) else None


class UtcTimestamp(TypeDecorator[datetime]):
    impl = TIMESTAMP
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))
