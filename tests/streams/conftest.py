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

    That stream has already checked its 10:00 window. Its checkpoint holds two rows for the 10:10 window, one for the
    10:20 window, and one late row.
    Never regenerate that folder: it proves that later releases still open checkpoints of format 2.
    """
    shutil.copytree(Path(__file__).with_name("format_2"), tmp_path, dirs_exist_ok=True)
    for file in [tmp_path / "state/stream.json", *tmp_path.glob("state/sources/0/progress/sources/0/*")]:
        file.write_text(file.read_text().replace("/FOLDER", str(tmp_path)))
    return Shop(tmp_path)
