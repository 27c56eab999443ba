"""Start the system's Chromium through Playwright, for the tests that use the web pages in a real browser."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def running_chromium():
    """Give a Playwright browser for the length of the `with` block.

    Playwright holds this thread's event loop meanwhile, so `asyncio.run` fails. A fixture that uses this must therefore
    end with its test package, and not last for the whole session.
    """
    program = shutil.which("chromium") or pytest.fail("Chromium is missing. Install it: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-proxy-server"])
