"""Debian's Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def running_chromium():
    """While it runs, Playwright holds this thread's event loop, so `asyncio.run` fails. Keep it to one package."""
    program = shutil.which("chromium") or pytest.fail("Chromium is missing. Install it: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
