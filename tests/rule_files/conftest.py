from datetime import UTC, date, datetime

import pytest

ORDERS_SCHEMA = "id int, qty int, price double, code string, state string, day date, at timestamp, customer int"
ORDERS = [
    (1, 1, 10.0, "AB", "new", date(2024, 1, 1), datetime(2024, 1, 1, 0, tzinfo=UTC), 7),
    (2, 5, 5.0, "abc", "paid", date(2024, 1, 2), datetime(2024, 1, 2, 9, tzinfo=UTC), 8),
    (2, 10, 2.5, "ABCD", "lost", date(2024, 1, 3), datetime(2024, 1, 3, 9, tzinfo=UTC), 7),
    (3, None, 1.0, None, None, None, None, None),
    (None, 0, None, "", "it's", date(2024, 1, 4), datetime(2024, 1, 4, 0, tzinfo=UTC), 8),
    (None, -1, 20.0, "AB", "new", date(2024, 1, 2), datetime(2024, 1, 2, 12, tzinfo=UTC), 7),
]


@pytest.fixture(scope="session")
def shop(spark):
    return {
        "orders": spark.createDataFrame(ORDERS, ORDERS_SCHEMA).coalesce(1),
        "customers": spark.createDataFrame([(7,), (8,)], "id int").coalesce(1),
    }
