"""Helpers that judge a trend rule on made-up row counts, run after run, with a real store and no Spark."""

from datetime import UTC, datetime, timedelta

from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import TableOptions
from airflow_dq_provider.store import Store
from benchmarks.trends.replay import judged
from tests.support.checking import rule

MONDAY = datetime(2024, 1, 1, tzinfo=UTC)


def trend(column=None, fields=None, **kwargs):
    return rule("metric_to_follow_trend", column, fields=fields, **{"metric": "row_count", **kwargs})


def limits(result):
    return result.expected_min, result.expected_max


def initials(results):
    return "".join(result.status[0] for result in results)


class Series:
    def __init__(self, url, time_zone="UTC", *, is_partitioned=False, **kwargs):
        self.tables = [TableOptions(table_name="t", partition_column="day")] * is_partitioned
        self.store, self.time_zone, self.rules = Store(url), time_zone, [trend(**kwargs)]

    def run(self, day, count, rules=None, **run_fields):
        run = self.store.begin_run(Run(reference_date=MONDAY + timedelta(days=day), **run_fields))
        results = judged(self.store, run, rules or self.rules, count, self.time_zone, self.tables)
        self.store.finish_run(Report.judged(run, results))
        return results if rules else results[0]

    def runs(self, counts, step=1):
        return [self.run(day * step, count) for day, count in enumerate(counts)]

    def trial(self, day, count=0, **kwargs):
        """Judge `count` rows on `day` by the trend rule, and return the result without adding it to the history."""
        run = Run(reference_date=MONDAY + timedelta(days=day))
        return judged(self.store, run, [trend(**kwargs)] if kwargs else self.rules, count, self.time_zone)[0]
