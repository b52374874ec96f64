"""A headless Chromium, for tests and benchmarks."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.programs import program

_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)
