import sys

import pytest

from tests.manual.pages import blocks_of
from tests.support.commands import dqctl
from tests.support.databases import PASSWORD


@pytest.fixture
def blocks(request, tmp_path, monkeypatch):
    """Give the code blocks of the manual page that the test is named after, and move into a new project."""
    dqctl("init", tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    # Loading a project's custom checks adds its folder to `sys.path`, so each test gets its own copy of that list.
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setenv("DQ_PASSWORD", PASSWORD)
    return blocks_of(request.node.name.removeprefix("test_"))
