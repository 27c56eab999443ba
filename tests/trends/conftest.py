import logging
import signal

import pytest


@pytest.fixture
def in_folder(tmp_path, monkeypatch):
    """Move into a temporary folder, and keep `dqctl` from leaving signal or log handlers behind in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    yield tmp_path
    for name in ("progress", "plan"):
        logging.getLogger(f"airflow_dq_provider.{name}").handlers.clear()
