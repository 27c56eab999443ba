"""Writing results as JUnit XML for CI servers: a test suite for each table of a run, and a test case for each rule."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from airflow_dq_provider.reports import wording
from airflow_dq_provider.reports.console import next_steps, printable
from airflow_dq_provider.results.result import Result, Status
from airflow_dq_provider.results.run import Report, Run

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_MOST_GROUPS = 50


def junit_xml(reports: Sequence[Report], missing_levels: Sequence[int] = ()) -> bytes:
    root = Element("testsuites", name="Data quality")
    uses = Counter(result.rule_id for report in reports for result in report.results)
    for report in reports:
        run, by_table = report.run, defaultdict(list)
        for result in report.results:
            by_table[result.table_name].append(result)
        for table, results in by_table.items():
            suite = _suite(root, table, run)
            for result in results:
                # A rule that has several results gets the run id in its test case's name, because some CI servers read
                # only the first of several cases with one name.
                name = f"{result.rule_id} in {run.run_id}" if uses[result.rule_id] > 1 else result.rule_id
                _case(suite, name, result, run)
        if run.error or not report.results:
            case = _add(_suite(root, run.run_id, run), "testcase", classname="run", name=run.run_id)
            _add(case, "error", message=run.error or f"The run has no results; its status is {run.status}.")
    for name in (f"level {level}" for level in missing_levels):
        case = _add(_add(root, "testsuite", name=name), "testcase", classname="run", name=name)
        _add(case, "skipped", message="Its task did not run, or stored no run.")
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTED.items()}
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _suite(root: Element, name: str, run: Run) -> Element:
    suite = _add(root, "testsuite", name=name, timestamp=f"{run.started_at:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    _add(properties, "property", name="run_id", value=run.run_id)
    if run.is_trial:
        _add(properties, "property", name="trial", value="true")
    return suite


def _case(suite: Element, name: str, result: Result, run: Run) -> None:
    case = _add(suite, "testcase", classname=result.table_name, name=name)
    text = wording.message(result) or result.status
    # A result is a JUnit failure if the run's setting `fail_on` would fail on it. `for_the_data` treats `fail_on:
    # never` as `critical`, because a CI job often sets `never` only so that it goes on to write this report, in which
    # critical failures must still show.
    if run.fail_on.for_the_data.is_broken_by(result):
        problem = _add(
            case, "error" if result.status is Status.ERROR else "failure", message=text, type=result.severity
        )
        groups = (
            f"{label}: {found}".removesuffix(": ") for label, found in wording.failing_groups(result, _MOST_GROUPS)
        )
        problem.text = "\n".join([*map(printable, [text, *groups]), *next_steps([result])])
    elif result.success is False:
        excuse = "muted" if result.muted else result.severity
        _add(case, "skipped", message=f"{result.status} ({excuse}): {text}")
    elif result.success is None:
        _add(case, "skipped", message=text)


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    """Add a child to an XML element. Control characters in its attributes are replaced, as XML forbids most of them."""
    return SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
