"""A test project on Sail whose monitored table `t` has made-up orders for each day, with fewer at weekends."""

import shutil
from datetime import date, timedelta

import numpy as np
import pandas as pd

from tests.lakehouse.lake import Lake

# The tests' today is a Wednesday, so it and the days next to it have a weekday's number of orders.
TODAY = date(2024, 3, 6)


def orders(day, size=600):
    random = np.random.default_rng(day.toordinal())
    count = random.poisson(size * (1, 1.1, 1.1, 1, 1, 0.5, 0.4)[day.weekday()])
    return pd.DataFrame(
        {
            "order_id": day.toordinal() * 10_000 + np.arange(count),
            "created_at": pd.Timestamp(day, tz="UTC") + pd.to_timedelta(random.integers(0, 86_400, count), "s"),
            "country": random.choice(["DE", "FR", "GB", "NL"], count, p=[0.5, 0.3, 0.15, 0.05]),
            "channel": random.choice(["web", "app"], count, p=[0.7, 0.3]),
            "agent": random.choice(["Ada Lovelace", "Alan Turing"], count),
            "amount": random.lognormal(3.5, 0.5, count).round(2),
            "coupon": np.where(random.random(count) < 0.8, None, "SPRING"),
        }
    )


def later(days):
    return TODAY + timedelta(days)


def failures(printed):
    """Return the messages of the failed and errored results in a run's JSON, keyed by monitor, such as `volume`."""
    failed = (each for each in printed["results"] if each["status"] in ("failed", "error"))
    return {each["rule_id"].removeprefix("t:monitor:"): each["message"] for each in failed}


class Shop(Lake):
    def watch(self, *rules, **options):
        self.set_rules(*rules, **{"partition_column": "day", "monitor": True} | options)

    def load(self, day, rows=None, partition=None):
        folder = self.folder / "t" / (f"day={day}" if partition is None else partition)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (orders(day) if rows is None else rows).to_parquet(folder / "0.parquet", index=False, coerce_timestamps="us")

    def load_history(self, days=28):
        for back in range(1, days + 1):
            self.load(later(-back))

    def check(self, day, rows=None, *options, status=0):
        """Write a day's partition, run the monitors for that day, and return the messages of those that failed."""
        self.load(day, rows)
        return failures(self.run("--reference-date", day, *options, status=status))
