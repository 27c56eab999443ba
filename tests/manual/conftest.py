import sys

import pytest

from tests.manual.pages import blocks_of
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD


@pytest.fixture
def blocks(request, tmp_path, monkeypatch):
    """The code blocks of the page that the test is named after, with a new project as the working folder."""
    dqctl("init", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(sys, "path", [*sys.path])  # A project's own modules add its folder.
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("DQ_PASSWORD", PASSWORD)
    return blocks_of(request.node.name.removeprefix("test_"))
