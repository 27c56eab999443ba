"""Tests of the faults in a stream's files that Spark reads without an error, and that only a second read confirms."""

import pytest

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


def test_a_time_that_the_clocks_skipped_is_malformed(shop):
    shop.configure({"schema": "id BIGINT, at TIMESTAMP, paid TIMESTAMP"}, time_zone="Europe/Berlin")
    shop.arrive(order(1, paid="2023-03-26T02:30:00"), order(16))
    (message,) = malformed_in_the_first_window(shop, status=1)
    assert "a time that the clocks of Europe/Berlin skipped" in message


def test_a_time_just_after_the_clocks_skipped_is_sound(shop):
    shop.configure({"schema": "id BIGINT, at TIMESTAMP, paid TIMESTAMP"}, time_zone="Europe/Berlin")
    shop.arrive(order(1, paid="2023-03-26T03:30:00"), order(16))
    assert malformed_in_the_first_window(shop, status=0) == []
