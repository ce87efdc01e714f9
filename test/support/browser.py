"""Headless Chromium."""

import os
import re
import shutil
import socket
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from o2exp_ros.console.address import Address
from support.graphs import HANG_S

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


@contextmanager
def browsing():
    """A page, which must throw no error. O2EXP_SCREENSHOTS names a folder for `snap`."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium")
    expect.set_options(timeout=1000 * HANG_S)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_QUIET) as browser,
    ):
        page, errors = browser.new_context(viewport={"width": 1440, "height": 860}).new_page(), []
        page.set_default_timeout(1000 * HANG_S)
        for event in ("pageerror", "dialog"):
            page.on(event, lambda what: errors.append(str(what)))
        yield page
        assert not errors


def unused_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return Address(*probe.getsockname())


def visit(page, url):
    """Once the server is up."""
    for _ in range(2 * HANG_S):
        try:
            return page.request.get(url) and page.goto(url)
        except Exception:  # noqa: BLE001
            page.wait_for_timeout(500)
    pytest.fail(f"nothing answers at {url}")


def card(page, name):
    return page.locator("article").filter(
        has=page.locator(".name", has_text=re.compile(f"^{re.escape(name)}$"))
    )


def snap(page, name):
    if folder := os.environ.get("O2EXP_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=name == "report")
