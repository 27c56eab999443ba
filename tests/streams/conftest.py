import shutil
from pathlib import Path

import pytest

from tests.streams.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def started_shop(tmp_path):
    """Give a stream project that resumes from the kept checkpoint in the folder `format_2`.

    The checkpoint has judged the window of minute 0, and holds two rows of minute 10, one of minute 20, and a late row.
    Never regenerate that folder: it proves that later releases still open checkpoints of format 2.
    """
    shutil.copytree(Path(__file__).with_name("format_2"), tmp_path, dirs_exist_ok=True)
    for file in [tmp_path / "state/stream.json", *tmp_path.glob("state/sources/0/progress/sources/0/*")]:
        file.write_text(file.read_text().replace("/FOLDER", str(tmp_path)))
    return Shop(tmp_path)
