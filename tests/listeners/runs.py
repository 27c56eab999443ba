"""Helpers for the alert tests: they build finished runs, and provide listener plugins that record their events."""

import os
import time
from threading import Event as Signal

from airflow_dq_provider.listeners import Listener, RowSender
from airflow_dq_provider.results.result import Status, TableStats
from airflow_dq_provider.results.rule_results import result_of
from airflow_dq_provider.results.run import Report, Run
from airflow_dq_provider.rules.rule import Rule
from airflow_dq_provider.runner import runner
from airflow_dq_provider.settings.settings import SettingsDocument
from tests.support import shop

HEARD = []
RELEASE = Signal()
HOSTILE = "<script>x</script> [go](http://evil.example) @channel <!here> <at>boss</at> "
HOSTILE += "`=?utf-8?q?=0ABcc:_x@e.x?=\r\nBcc: y@e.x"


class Recorder(Listener):
    def notify(self, event):
        HEARD.append(event)


class Thrower(Listener):
    def notify(self, event):
        raise SystemExit(f"no luck with {self.entry.options['key']}")


class Sleeper(Listener):
    def notify(self, event):
        RELEASE.wait()


class RowKeeper(RowSender):
    def send(self, rows, report):
        HEARD.append((rows.table_name, sorted(map(tuple, rows.frame.select("id", "dq_rule_ids").collect()))))


class SlowSender(RowSender):
    def send(self, rows, report):
        rows.on_executors(lambda _: time.sleep(600))


def plugin(kind="Recorder", **entry):
    return {"type": f"{__name__}.{kind}", **entry}


def settings_of(*listeners, folder=None, variables=None, **content):
    place = {"folder": folder} if folder else {}
    return SettingsDocument(content={"listeners": list(listeners), **content}, **place).resolve(
        variables or {}, os.environ
    )


def finding(rule_id, status="failed", *, found=None, **fields):
    counts = {"element_count": 1000, "unexpected_count": 3 if status == "failed" else 0}
    if status == "failed":
        counts |= {"unexpected_percent": 0.3, "message": "unexpected in 3 of 1,000 rows (0.3%)"}
    return Rule(**shop.rule(rule_id, **fields)), Status(status), counts | (found or {})


def report_of(run, findings, **stats):
    results = [result_of(run, rule, status, **found) for rule, status, found in findings]
    dates = {"run_id": run.run_id, "reference_date": run.reference_date, "execution_date": run.started_at}
    counts = {"input_count": 1000, "error_count": 3, "error_percentage": 0.3, **stats}
    tables = dict.fromkeys(result.table_name for result in results)
    return Report.judged(run, results, [TableStats(table_name=name, **counts, **dates) for name in tables])


def tell(settings, *findings, store=None, stats=None, **run_fields):
    """Build a finished run with these results, store it if `store` is given, and announce it to the listeners."""
    run = store.begin_run(Run(**run_fields)) if store else Run(**run_fields)
    report = report_of(run, findings, **stats or {})
    if store:
        store.finish_run(report)
    return runner.announce(report, settings, store)


def many_failures():
    return [finding(f"rule_{n}", table=f"table_{n % 300}", description="Long words. " * 100) for n in range(5000)]


def told():
    """Return and clear the events that the recording plugins have received, each as (name, *recipients, *rule ids)."""
    events = [(event.name, *event.to, *(each.rule_id for each in event.results)) for event in HEARD]
    HEARD.clear()
    return events
