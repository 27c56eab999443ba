"""Tests of the faults in a stream's files that Spark reads without an error, and that only a second read confirms."""

import pyarrow.parquet as pq
import pytest

from airflow_dq_provider.engine.checking.failing_rows import RAW_RECORD_SHOWN
from tests.streams.shop import order

pytestmark = pytest.mark.usefixtures("spark")

CSV = {"format": "csv", "schema": "id BIGINT, at TIMESTAMP, note STRING"}
HEADER = "id,at,note"


def malformed_in_the_first_window(shop, status):
    (run, *_) = shop.stream(status=status)["runs"]
    return [result["message"] for result in run["results"] if result["rule_id"] == "orders:malformed"]


def test_an_unclosed_quote_is_found_with_the_sources_own_quote_character(shop):
    shop.configure(CSV | {"options": {"quote": "'", "escape": "'"}})
    shop.arrive(HEADER, "1,2024-01-01 10:01:00,'never closed", "2,2024-01-01 10:02:00,hidden")
    shop.arrive(HEADER, "3,2024-01-01 10:16:00,later")
    (message,) = malformed_in_the_first_window(shop, status=1)
    assert "open a quote and never close it" in message


def test_an_escaped_quote_in_a_cell_of_two_lines_is_not_taken_for_an_unclosed_one(shop):
    shop.configure(CSV | {"options": {"escape": "\\"}})
    shop.arrive(HEADER, '1,2024-01-01 10:01:00,"two', 'lines of 5\\""', "3,2024-01-01 10:16:00,later")
    assert malformed_in_the_first_window(shop, status=0) == []


def test_an_unclosed_quote_is_found_in_a_row_that_the_filter_removes(shop):
    shop.configure(CSV | {"filter": "id > 0", "quarantine": "bad/"})
    broken = shop.arrive(HEADER, '0,2024-01-01 10:01:00,"never closed', "2,2024-01-01 10:02:00,hidden")
    shop.arrive(HEADER, '0,2024-01-01 10:01:00,"two', 'lines"', "1,2024-01-01 10:03:00,", "3,2024-01-01 10:16:00,")
    (message,) = malformed_in_the_first_window(shop, status=1)
    assert message.startswith("1 row not judged")
    assert "opened a quote" in message
    (row,) = pq.read_table(shop.folder / "bad").to_pylist()
    assert row[RAW_RECORD_SHOWN].endswith(broken.name)
    assert shop.counts() == {0: 1}


def test_a_cell_of_two_lines_in_a_row_that_the_filter_removes_leaves_no_trace(shop):
    shop.configure(CSV | {"filter": "id > 0"})
    removed = ('0,2024-01-01 10:01:00,"two', 'lines"', ',2024-01-01 11:00:00,"two', 'more"')
    shop.arrive(HEADER, *removed, "1,2024-01-01 10:03:00,", "3,2024-01-01 10:16:00,")
    assert shop.stream()["read_count"] == 2
    assert shop.counts() == {0: 1}


def test_an_unclosed_quote_is_found_in_a_late_row(shop):
    shop.configure(CSV)
    shop.arrive(HEADER, "1,2024-01-01 10:03:00,", "2,2024-01-01 10:16:00,")
    shop.stream()
    shop.arrive(HEADER, '3,2024-01-01 10:01:00,"never closed', "4,2024-01-01 10:17:00,hidden and on time")
    printed = shop.stream(status=1)
    assert (printed["late_count"], printed["malformed_count"]) == (1, 1)


def test_a_time_that_the_clocks_skipped_is_malformed(shop):
    shop.configure({"schema": "id BIGINT, at TIMESTAMP, paid TIMESTAMP"}, time_zone="Europe/Berlin")
    shop.arrive(order(1, paid="2023-03-26T02:30:00"), order(16))
    (message,) = malformed_in_the_first_window(shop, status=1)
    assert "a time that the clocks of Europe/Berlin skipped" in message


def test_a_time_just_after_the_clocks_skipped_is_sound(shop):
    shop.configure({"schema": "id BIGINT, at TIMESTAMP, paid TIMESTAMP"}, time_zone="Europe/Berlin")
    shop.arrive(order(1, paid="2023-03-26T03:30:00"), order(16))
    assert malformed_in_the_first_window(shop, status=0) == []
