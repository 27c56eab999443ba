"""Making one report of several runs, for a message that should be sent once and not once for each run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from zoneinfo import ZoneInfo

from airflow_dq_provider.results.result import Result
from airflow_dq_provider.results.run import FailOn, Report
from airflow_dq_provider.rules.rule import table_key


def worst_of_each_rule(results: Iterable[Result]) -> list[Result]:
    """For each rule its worst result. Of equally bad results, the last one is kept."""

    def badness(result: Result) -> tuple[bool, ...]:
        is_critical, is_unmuted = FailOn.CRITICAL.is_broken_by(result), FailOn.ANY.is_broken_by(result)
        return is_critical, is_unmuted, result.success is False

    worst: dict[tuple[str, str], Result] = {}
    for result in results:
        key = result.table_name, result.rule_id
        worst[key] = max(result, worst.get(key, result), key=badness)
    return list(worst.values())


def with_earlier_runs(report: Report, time_zone: str) -> Report:
    """Merge a run's report with those of the other dates that it checked, as in a range or for late data.

    The merged report has the worst status, and each rule's worst result. A failure's message says which partition or
    date it is about, and in how many other runs the rule failed.
    """
    if not report.earlier:
        return report
    results = [result for each in report.runs for result in each.results]
    failures = Counter(result.rule_id for result in results if result.success is False)

    def placed(result: Result) -> Result:
        place = result.partition_value or f"{result.reference_date.astimezone(ZoneInfo(time_zone)):%Y-%m-%d}"
        others = f" and {failures[result.rule_id] - 1:,} more" * (failures[result.rule_id] > 1)
        return result.model_copy(update={"message": f"{result.message}, in {place}{others}"})

    worst = [placed(each) if each.success is False else each for each in worst_of_each_rule(results)]
    kept = {(each.run_id, each.rule_id) for each in worst}
    return replace(
        report,
        run=report.run.model_copy(update={"status": report.worst_status, "error": report.run.error or report.crashes}),
        results=worst,
        stats=list({table_key(stats.table_name): stats for each in report.runs for stats in each.stats}.values()),
        samples=[sample for each in report.runs for sample in each.samples if (sample.run_id, sample.rule_id) in kept],
        earlier=(),
    )
