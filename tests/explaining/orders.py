"""Random but repeatable orders. The tests of `dqctl explain` plant faults in them, and expect those to be found."""

from pathlib import Path

import numpy as np
import pandas as pd


def orders(day="2024-01-09", count=4000):
    random = np.random.default_rng(int(day[-2:]))
    return pd.DataFrame(
        {
            "id": np.arange(count),
            "country": random.choice(["DE", "FR", "US", "GB"], count),
            "app": random.choice(["5.3.0", "5.4.0", "it's \\ {new}"], count, p=[0.7, 0.15, 0.15]),
            "shop": random.integers(10, size=count),
            "placed": pd.Timestamp(day, tz="UTC") + pd.to_timedelta(random.integers(86400, size=count), "s"),
            "amount": random.uniform(10, 90, count).round(2),
            "chance": random.random(count),
        }
    )


def save(frame, day="2024-01-09", name="a.parquet"):
    (folder := Path("t", f"day={day}")).mkdir(parents=True, exist_ok=True)
    frame.to_parquet(folder / name, index=False, coerce_timestamps="us")


SOURCE = {"path": "t", "format": "parquet"}
