import pytest

from airflow_dq_provider.settings.moments import read_range
from airflow_dq_provider.settings.settings import Settings


@pytest.mark.parametrize(
    ("date_format", "last", "end"),
    [
        ("%Y%m%d%H", "2024013106", "2024-01-31 06:00"),
        ("%Y%m%d%H", "20240131", "2024-01-31 23:59"),
        ("%Y%m%d%H", "2024-01-31", "2024-01-31 23:59"),
        ("%Y%m%d", "20240131", "2024-01-31 23:59"),
        ("%Y%m%d", "2024-01-31T06", "2024-01-31 06:00"),
        ("%d %B %Y", "31 January 2024", "2024-01-31 23:59"),
    ],
)
def test_a_range_ends_at_the_hour_that_was_typed_or_else_with_the_day(date_format, last, end):
    found = read_range("2024-01-01", last, Settings(reference_date_format=date_format))
    assert f"{found['range_end']:%Y-%m-%d %H:%M}" == end
