"""Measure trend rules and suggested rules on the flights of 2013. With --store, time reading history instead."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from airflow_dq_provider.engine.runtime.session import spark_session
from airflow_dq_provider.settings.settings import Settings
from benchmarks.trends import history, suggestions, volume
from benchmarks.work import BenchmarkError
from demo.run_demo import lay_out_flights


def on_the_flights() -> Iterator[str]:
    with TemporaryDirectory() as name, spark_session(None, Settings()) as spark:
        folder = lay_out_flights(Path(name)).parent
        flights = spark.read.csv(str(folder / "data/flights.csv"), header=True, inferSchema=True, nullValue="NA")
        yield from volume.measure(flights, folder)
        yield from suggestions.measure(flights, folder)


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.trends", description=__doc__)
    parser.add_argument("--store", metavar="URL", help="An empty PostgreSQL database, which gets 3 GB of results.")
    url = parser.parse_args().store
    try:
        for line in history.measure(url) if url else on_the_flights():
            print(line, flush=True)
    except BenchmarkError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
