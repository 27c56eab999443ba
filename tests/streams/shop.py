"""A test project that streams orders from files in a folder. Times are given in minutes after 10:00 UTC on one day."""

import json
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import yaml

from airflow_dq_provider.rules.rulebook import RuleBook
from airflow_dq_provider.store import Store
from tests.support.commands import dqctl
from tests.support.shop import rule

TEN = datetime(2024, 1, 1, 10, tzinfo=UTC)
ORDERS = {"format": "json", "path": "in/", "schema": "id BIGINT, at TIMESTAMP", "event_time": "at"}
STREAMING = {"window": "10m", "watermark": "5m", "checkpoint_dir": "state/"}


def at(minutes):
    return TEN + timedelta(minutes=minutes)


def order(minutes, number=1, **more):
    return {"id": number, "at": at(minutes).isoformat(), **more}


class Shop:
    def __init__(self, folder):
        self.folder, self.config = folder, folder / "dq.yaml"
        self.store = Store(f"sqlite:///{folder}/dq.db")
        self.store.import_rules(RuleBook([rule("id")]))
        (folder / "in").mkdir(exist_ok=True)
        self.configure()

    def configure(self, orders=None, streaming=None, sources=None, **settings):
        sources = {"orders": ORDERS | (orders or {}), **(sources or {})}
        content = {"streaming": STREAMING | (streaming or {}), "sources": sources, **settings}
        self.config.write_text(yaml.safe_dump(content))

    def arrive(self, *records, folder="in"):
        """Add one file of records to the stream's folder.

        A dict becomes a line of JSON, and a string is written unchanged.
        """
        lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
        (written := self.folder / uuid4().hex).write_text("".join(f"{line}\n" for line in lines))
        (self.folder / folder).mkdir(exist_ok=True)
        return written.rename(self.folder / folder / written.name)

    def stream(self, *options, status=0):
        printed = dqctl(
            "stream", "--available-now", "--config", self.config, "--format", "json", *options, status=status
        )
        return json.loads(printed) if status < 2 else printed

    def reports(self):
        """Return the stored report of each window, keyed by the minute at which the window starts."""
        reports = [self.store.read_report(run.run_id) for run in self.store.recent_runs(1000)]
        found = {(report.run.reference_date - TEN) / timedelta(minutes=1): report for report in reports}
        assert len(found) == len(reports), "a window has two runs"
        return dict(sorted(found.items()))

    def counts(self):
        return {minute: report.stats[0].input_count for minute, report in self.reports().items() if report.stats}

    def results(self, minute):
        return {result.rule_id: result for result in self.reports()[minute].results}
