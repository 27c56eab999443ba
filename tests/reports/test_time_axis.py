from datetime import UTC, datetime, timedelta

import pytest

from airflow_dq_provider.reports.time_axis import missed_turns

MANUAL_RUNS = [24 * 3 + 10 + minutes / 60 for minutes in range(0, 150, 5)]


def days(*numbers):
    return [24 * number for number in numbers]


@pytest.mark.parametrize(
    ("hours", "missed"),
    [
        pytest.param(days(0, 1, 2, 15, 16), [12], id="twelve unchecked days"),
        pytest.param(days(*range(7)) + MANUAL_RUNS, [], id="manual runs between daily ones"),
        pytest.param(days(0, 1, 2, 3, 4, 7) + MANUAL_RUNS, [2], id="manual runs and unchecked days"),
        pytest.param([*range(10), *range(16, 24)], [6], id="hourly with a pause"),
        pytest.param(days(0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 14), [2, 2], id="weekdays only"),
        pytest.param(days(0, 31, 59, 90, 151), [1], id="monthly"),
        pytest.param(days(0, 1, 14), [12], id="no interval recurs"),
        pytest.param([0, 24, 24.05], [], id="two daily runs and a manual one"),
        pytest.param([0], [], id="one result"),
    ],
)
def test_only_times_that_the_schedule_would_have_checked_count_as_missed(hours, missed):
    moments = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=each) for each in sorted(hours)]
    assert list(filter(None, missed_turns(moments))) == missed
