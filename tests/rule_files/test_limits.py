"""Tests that a rule file beyond a size limit is refused, even by a process that is given little memory and time."""

import io
import json
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from openpyxl import Workbook

from airflow_dq_provider import Rule
from airflow_dq_provider.checks.registry import problems_of
from airflow_dq_provider.common import limits
from tests.support.processes import run

CAPPED = """
import json, resource, sys
from airflow_dq_provider import load_rules
from airflow_dq_provider.common.errors import UsageError

resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        print(json.dumps(f"read {len(load_rules(path))} rules"))
    except UsageError as error:
        print(json.dumps(str(error)))
"""
HEADER = ["table_name", "expectation_type"]


def workbook(edit):
    """Return the bytes of a small Excel workbook, after the function `edit` has rewritten its sheet's XML."""
    book, saved, edited = Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(HEADER)
    book.save(saved)
    with ZipFile(saved) as before, ZipFile(edited, "w", ZIP_DEFLATED, compresslevel=1) as after:
        for name in before.namelist():
            after.writestr(name, edit(before.read(name)) if name.endswith("sheet1.xml") else before.read(name))
    return edited.getvalue()


def before_the_end(xml):
    return workbook(lambda sheet: sheet.replace(b"</sheetData>", xml))


def doubling(first):
    return f"- &a0 {first}\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.slow
def test_a_file_past_a_limit_is_refused_with_the_limit(write):
    too_many = limits.MAX_RULES + 1
    files = {
        "large.csv": (b"," * (limits.MAX_FILE_BYTES + 1), "larger than 32 MiB"),
        "rows.csv": ("\n" * limits.MAX_FILE_BYTES, "more than 1,048,576 rows"),
        "rules.csv": (",".join(HEADER) + "\nt,x" * too_many, "has 100,001 rules"),
        "rules.json": (json.dumps([{}] * too_many), "has 100,001 rules"),
        "deep.json": ("[" * 100_000, "nested more than 64 deep"),
        "deep.yaml": ("- " * 1_000_000, "nested more than 64 deep"),
        "values.yaml": (doubling("[]"), "with its aliases written out"),
        "text.yaml": (f"- &a {'x' * 2**20}\n" + "- *a\n" * 40, "with its aliases written out"),
        "loop.yaml": ("&a [*a]", "inside its own anchor"),
        "packed.xlsx": (workbook(lambda sheet: sheet + b" " * limits.MAX_UNPACKED_BYTES), "unpacks to more than 64"),
        "far.xlsx": (before_the_end(b'<row r="999999"><c r="XFD999999"><v>1</v></c></row></sheetData>'), "spans more"),
        "merged.xlsx": (before_the_end(b'</sheetData><mergeCells><mergeCell ref="A2:ZZ99999"/></mergeCells>'), "spans"),
        "linked.xlsx": (before_the_end(b'</sheetData><hyperlinks><hyperlink ref="A2:ZZ99999"/></hyperlinks>'), "spans"),
        "modest.yaml": ("- &a {table_name: t, expectation_type: x}\n- {<<: *a, column_name: c}", "read 2 rules"),
    }
    paths = [write(name, content) for name, (content, _) in files.items()]
    said = map(json.loads, run(sys.executable, "-c", CAPPED, *paths).stdout.splitlines())
    assert {name: text for (name, (_, part)), text in zip(files.items(), said, strict=True) if part not in text} == {}


def nested(depth):
    return {"type": "and", "conditions": [nested(depth - 1)]} if depth else {}


@pytest.mark.parametrize(
    ("check", "kwargs", "message"),
    [
        ("rows_to_satisfy", {"expression": "a" * 100_001}, "expression has a text of 100,001 characters"),
        ("column_values_to_be_in_set", {"value_set": range(1_000_001)}, "value_set has 1,000,001 values"),
        ("column_values_to_be_in_set", {"value_set": ["a", "b" * 100_001]}, "value_set has a text of"),
        ("column_values_to_be_null", {"row_condition": nested(400)}, "row_condition is nested more than 64 deep"),
    ],
)
def test_kwargs_past_a_limit_break_only_their_rule(check, kwargs, message):
    rule = Rule.from_row({"table_name": "t", "expectation_type": f"expect_{check}", "kwargs": kwargs})
    [problem] = problems_of(rule)
    assert message in problem
