"""The CSV files that are attached to a mail or a Mattermost post."""

from collections.abc import Collection, Iterable, Sequence

from airflow_dq_provider.common import exact_json
from airflow_dq_provider.listeners.base import Event
from airflow_dq_provider.listeners.view import cut, worst_first
from airflow_dq_provider.reports.sheets import csv_line
from airflow_dq_provider.reports.wording import finding

# The size limit of each attached file. Two such files, encoded for mail, stay below the 10 MB that mail servers
# commonly accept.
_MOST_BYTES = 3_000_000
_COLUMNS = (
    *("rule_id", "table_name", "column_name", "expectation_type", "severity", "status", "element_count"),
    *("unexpected_count", "expected_min", "expected_max", "owner", "runbook_url"),
)


def attachments(event: Event, wanted: Collection[str], *, is_cut: bool) -> dict[str, bytes]:
    """Build the CSV files of results and of sample rows to attach to an alert. Returns their contents by file name.

    `wanted` is the listener's `attach` setting. If the message could not list every rule (`is_cut`), the results are
    attached even if they are not wanted. Samples are attached only if they are wanted and the run kept any.
    """
    files = {}
    if ("results" in wanted or is_cut) and event.results:
        rows = (
            [*(getattr(each, name) for name in _COLUMNS), cut(finding(each))] for each in worst_first(event.results)
        )
        files["results.csv"] = _csv([*_COLUMNS, "finding"], rows)
    rule_ids = {each.rule_id for each in event.results if not each.muted}
    if "samples" in wanted and (samples := [each for each in event.report.samples if each.rule_id in rule_ids]):
        cells = ([each.rule_id, each.table_name, exact_json.dumps(each.row_data)] for each in samples)
        files["samples.csv"] = _csv(["rule_id", "table_name", "row_data"], cells)
    return files


def _csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    lines, size = [csv_line(header)], 0
    for line in map(csv_line, rows):
        if (size := size + len(line)) > _MOST_BYTES:
            lines.append(csv_line(["The rest did not fit. See `dqctl results`."]))
            break
        lines.append(line)
    return b"\xef\xbb\xbf" + b"".join(lines)  # The byte order mark makes Excel read the file as UTF-8.
