import pytest

from tests.lakehouse.lake import sharing
from tests.listeners.runs import HEARD
from tests.ranges.daily import Daily


@pytest.fixture
def daily(sail, tmp_path):
    HEARD.clear()
    with sharing(sail):
        yield Daily(tmp_path)
    HEARD.clear()
