import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.lakehouse.lake import sharing
from tests.monitors.shop import Shop, later


@pytest.fixture(scope="module")
def checked_yesterday(sail, tmp_path_factory):
    """Give the folder of a project whose monitors ran yesterday and so have a history. Tests work on copies of it."""
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.watch()
    shop.load_history()
    with sharing(sail):
        assert shop.check(later(-1)) == {}
    return shop.folder


@pytest.fixture
def new_shop(sail, tmp_path):
    with sharing(sail):
        yield Shop(tmp_path)


@pytest.fixture
def shop(checked_yesterday, new_shop):
    shutil.copytree(checked_yesterday / "t", new_shop.folder / "t")
    with closing(sqlite3.connect(checked_yesterday / "dq.db")) as kept:
        kept.execute("VACUUM INTO ?", [str(new_shop.folder / "dq.db")])
    return new_shop
