"""Tests of a stream's bookkeeping of windows, the watermark and idle sources, without Spark. Times are in minutes."""

import random
from collections import Counter

import pytest

from airflow_dq_provider.rules.selection import Selection
from airflow_dq_provider.settings.sources import Source
from airflow_dq_provider.settings.streaming import Arrival, StreamingSettings
from airflow_dq_provider.streams import timeline
from airflow_dq_provider.streams.ledger import Ledger, new_ledger

YEAR = 365 * 24 * 60


class Stream:
    """A simulated stream with 10-minute windows and a 5-minute watermark, whose sources are idle after an hour."""

    def __init__(self, *timed, untimed=(), start=100):
        sources = {name: Source(path="in", event_time="at" if name in timed else None) for name in (*timed, *untimed)}
        self.settings = StreamingSettings()
        self.ledger = new_ledger(self.settings, "UTC", Selection(), sources, start * 60)
        self.late = 0
        self.spans = {}

    def at(self, now, **times):
        """Simulate one pass at the minute `now`, in which each named source delivers rows with the given event times.

        Return the number of rows in each window that the pass closes, keyed by the window's first minute.
        """
        ledger = self.ledger = Ledger.model_validate_json(self.ledger.model_dump_json())
        for name, minutes in times.items():
            arrivals = [Arrival(str(ledger.start_of(minute * 60)), 1, minute * 60) for minute in minutes]
            timeline.count_batch(ledger, self.settings, ledger.sources[name], arrivals, Counter(), now * 60)
        timeline.close_windows(ledger, self.settings, now * 60)
        judged = {}
        while due := timeline.next_due(ledger):
            piles = [source.piles.get(str(due.start)) for source in ledger.sources.values()]
            judged[due.start // 60] = sum(pile.rows for pile in piles if pile)
            self.spans[due.start // 60] = due.count
            self.late += sum(source.unjudged.get("late", 0) for source in ledger.sources.values())
            timeline.mark_checked(ledger, due)
        return judged


def test_a_window_closes_when_the_watermark_reaches_its_end():
    stream = Stream("a")
    assert stream.at(100, a=[0, 9.99, 14.99]) == {}
    assert stream.at(101, a=[15]) == {0: 2}
    assert stream.at(102) == {}


def test_a_row_is_late_only_if_its_window_has_closed():
    stream = Stream("a")
    assert stream.at(100, a=[1, 24]) == {0: 1}
    assert stream.at(101, a=[9, -500, 10, 25]) == {10: 1}
    assert stream.late == 2


def test_a_backlog_is_judged_whole_in_any_order_and_before_1970_too():
    stream = Stream("a", start=YEAR)
    assert stream.at(YEAR + 90, a=[36, 1, -15, 22, -1, 12]) == {-20: 1, -10: 1, 0: 1, 10: 1, 20: 1}
    assert stream.late == 0


def test_a_row_ahead_of_the_clock_moves_the_watermark_only_to_the_clock():
    assert Stream("a").at(100, a=[85, 95, 150]) == {80: 1}


@pytest.mark.parametrize(("gap", "runs"), [(100, 100), (101, 1), (YEAR // 10, 1)])
def test_a_long_gap_gets_one_run(gap, runs):
    stream, after = Stream("a", start=2 * YEAR), 10 + gap * 10
    judged = stream.at(2 * YEAR, a=[0, after, after + 15])
    assert list(judged.values()) == [1, *[0] * runs, 1]
    assert sum(stream.spans.values()) == gap + 2


def test_an_idle_watermark_moves_with_the_clock():
    stream = Stream("a")
    assert stream.at(100, a=[2]) == stream.at(159) == {}
    assert stream.at(160) == {0: 1, 10: 0, 20: 0, 30: 0, 40: 0}
    assert stream.at(163) == {50: 0}


def test_a_source_that_fell_behind_an_idle_watermark_catches_up():
    stream = Stream("a")
    stream.at(100, a=[2])
    stream.at(160)
    judged = {}
    for step in range(1, 8):
        judged |= stream.at(160 + 10 * step, a=[2 + 10 * step])
    assert (judged, stream.late) == ({50: 1}, 4)


def test_a_source_of_late_rows_alone_becomes_idle():
    stream = Stream("a", "b")
    stream.at(100, a=[100], b=[100])
    judged = {}
    for now in range(110, 310, 10):
        judged |= stream.at(now, a=[now], b=[-1000])
    assert (list(judged), stream.late) == (list(range(100, 290, 10)), 20)


def test_a_source_whose_times_are_stuck_becomes_idle():
    stream = Stream("a")
    stream.at(100, a=[100])
    judged = {now: closed for now in range(105, 190, 5) if (closed := stream.at(now, a=[100]))}
    assert judged == {175: {100: 16, 110: 0, 120: 0, 130: 0, 140: 0}, 180: {150: 0}}
    assert stream.at(190, a=[190]) == {160: 0, 170: 0}
    assert (stream.late, stream.at(205, a=[205])) == (2, {180: 0, 190: 1})


@pytest.mark.parametrize(
    ("late_rows", "is_stuck"),
    [({200: 100}, True), ({200: 50, 270: 55}, True), ({200: 50}, False), ({200: 50, 270: 55, 280: 280}, False)],
    ids=["newest time again", "late for an hour", "one straggler", "moving again"],
)
def test_late_rows_show_a_stuck_writer_where_empty_windows_pass(late_rows, is_stuck):
    stream = Stream("a")
    stream.settings = StreamingSettings(allow_empty_windows=True)
    stream.at(100, a=[100])
    assert stream.at(190)[100] == 1
    for now, time in late_rows.items():
        stream.at(now, a=[time])
    assert stream.ledger.sources["a"].is_stuck == is_stuck


def test_a_stuck_source_stops_holding_the_others():
    stream = Stream("a", "stuck")
    judged = {now: closed for now in range(100, 180, 5) if (closed := stream.at(now, a=[now], stuck=[100]))}
    assert {now: list(closed) for now, closed in judged.items()} == {175: list(range(100, 170, 10))}


@pytest.mark.parametrize(("window", "delay"), [(24 * 60, 5), (10, 24 * 60)])
def test_times_that_stand_still_for_a_window_or_the_delay_are_not_stuck(window, delay):
    """A source that dates all rows at midnight is not a broken writer, if the window or the watermark is a day long."""
    stream, day = Stream("a", start=0), 24 * 60
    stream.ledger.window, stream.settings = window * 60, StreamingSettings(watermark=f"{delay}m")
    judged = {}
    for now in range(0, 3 * day + 1, 30):
        judged |= stream.at(now, a=[now // day * day])
    assert (judged[0], judged[day], stream.late) == (48, 48, 0)


@pytest.mark.parametrize("stray", [2 * YEAR, 3 * YEAR + 50])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_lone_row_far_ahead_closes_nothing_and_keeps_its_window(stray, place):
    stream, now, passes = Stream("a", start=3 * YEAR), 3 * YEAR, [[], [1, 16], [12, 26]]
    passes[place].append(stray)
    assert [stream.at(now, a=minutes) for minutes in passes] == [{}, {0: 1}, {10: 2}]
    assert stream.at(now, a=[YEAR]) == {}, "another stray confirms nothing"
    assert (stream.late, stream.ledger.windows) == (0, [20 * 60, YEAR * 60, stray * 60])


def test_a_second_row_confirms_a_far_jump():
    stream = Stream("a", start=2 * YEAR)
    assert stream.at(2 * YEAR, a=[1, YEAR]) == {}
    assert stream.at(2 * YEAR, a=[YEAR + 15]) == {0: 1, 10: 0, YEAR: 1}


@pytest.mark.parametrize(
    ("window", "days", "closes"), [(600, 7, True), (600, 8, False), (86400, 100, True), (86400, 101, False)]
)
def test_only_a_jump_of_over_a_week_and_over_100_windows_is_in_doubt(window, days, closes):
    stream = Stream("a", start=YEAR)
    stream.ledger.window = window
    assert (0 in stream.at(YEAR, a=[1, days * 24 * 60])) is closes


def test_the_first_row_after_a_long_outage_is_no_stray():
    stream = Stream("a")
    stream.at(100, a=[100])
    stream.at(YEAR)
    stream.at(YEAR + 1, a=[YEAR + 1])
    assert stream.at(YEAR + 30) == {}, "it is no longer idle"


def test_the_slowest_source_decides_until_it_is_idle():
    stream = Stream("fast", "slow", "silent")
    assert stream.at(100, fast=[1, 46], slow=[2]) == {}
    assert stream.at(150, slow=[16]) == {}
    assert stream.at(160, fast=[47]) == {0: 2}
    assert stream.at(210, fast=[48]) == {10: 1, 20: 0, 30: 0}


def test_a_stream_that_never_gets_a_row_is_an_outage_from_its_start():
    stream = Stream("a")
    assert stream.at(159) == {}
    assert stream.at(160) == {100: 0, 110: 0, 120: 0, 130: 0, 140: 0}


def test_waiting_for_a_first_backlog_does_not_make_it_late():
    stream = Stream("a")
    stream.settings = StreamingSettings(idle_timeout="1m")
    assert stream.at(105) == {}
    assert stream.at(106, a=[1, 15]) == {0: 1}


def test_processing_time_blames_no_window_in_which_rows_may_have_waited():
    stream = Stream(untimed=["a"])
    assert stream.at(101, a=[101]) == {}
    assert stream.at(131, a=[131]) == {100: 1}
    assert stream.at(161) == {130: 1, 140: 0, 150: 0}


@pytest.mark.parametrize("seed", range(10))
def test_every_row_is_judged_or_late_once_and_the_state_does_not_grow(seed):
    draw, stream = random.Random(seed), Stream("a", "b")
    now, sent, judged, sizes = 100, 0, [], []
    for _ in range(400):
        now += draw.choice([1, 1, 3, 7, 90])
        times = {name: [now - draw.expovariate(0.2) for _ in range(draw.choice([0, 0, 5]))] for name in "ab"}
        sent += sum(map(len, times.values()))
        judged += stream.at(now, **times).items()
        sizes.append(len(stream.ledger.model_dump_json()))
    judged += stream.at(now + 200).items()
    starts = [start for start, _ in judged]
    assert starts == list(range(starts[0], starts[-1] + 1, 10))
    assert 0 < stream.late == sent - sum(rows for _, rows in judged)
    assert max(sizes) < 1500
