"""A headless Chromium for tests of pages."""

import shutil
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import sync_playwright

# Chromium would otherwise call its maker's servers on its own.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]


@contextmanager
def browser_page(width=1366, height=768):
    """A blank page. The test is skipped if there is no `chromium` on PATH."""
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        with closing(browser):
            yield browser.new_page(viewport={"width": width, "height": height})
