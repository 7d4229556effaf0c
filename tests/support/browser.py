"""A real dashboard in a process of its own, and a real Chromium to visit it."""

import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 240_000
_ROOT = Path(__file__).resolve().parents[2]
_BROWSERS = ("chromium", "chromium-browser", "google-chrome", "chrome")
_FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield browser
        browser.close()


@dataclass(frozen=True)
class Served:
    address: str
    token: str | None

    def link(self, path="/"):
        """The address of a page that signs its visitor in."""
        return f"{self.address}{path}{'&' if '?' in path else '?'}token={self.token}"


@contextmanager
def dashboard(archive, program=(sys.executable, "-m", "engine"), cwd=_ROOT, **environment):
    """Run `slidescout serve` on a free port. It opens a browser only if `BROWSER` is given."""
    log = archive.with_name(f"server-{uuid.uuid4().hex}.log")
    command = [
        *program,
        "serve",
        "--port",
        "0",
        *([] if "BROWSER" in environment else ["--no-browser"]),
    ]
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--archive", str(archive)],
            cwd=cwd,
            env={**os.environ, "SLIDESCOUT_HOME": str(archive.parent / "home"), **environment},
            stdout=output,
            stderr=output,
        )
    try:
        while not (printed := re.search(r"(http://[\d.:]+)(?:/\?token=(\w+))? ", log.read_text())):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield Served(*printed.groups())
    finally:
        server.terminate()
        server.wait()
    assert "Traceback" not in log.read_text(), log.read_text()


def button(page, name):
    return page.get_by_role("button", name=name)


def settle(page):
    """Wait until the script has run and every viewer has drawn all that it wants to."""
    expect(page.locator(".st-key-ss-footer")).to_be_attached()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.locator('.viewer[aria-busy="true"]')).to_have_count(0)


def viewer_canvas(page):
    canvas = page.locator(".viewer canvas[data-view]").first
    expect(canvas).to_be_visible()
    settle(page)
    return canvas


def slide_to_canvas(canvas):
    """The 3 x 3 matrix by which the viewer says that it draws the slide."""
    a, b, c, d, e, f = map(float, canvas.get_attribute("data-view")[7:-1].split(","))
    return np.array([[a, c, e], [b, d, f], [0, 0, 1]])


def drag(page, canvas, start, end):
    corner = canvas.bounding_box()
    page.mouse.move(corner["x"] + start[0], corner["y"] + start[1])
    page.mouse.down()
    page.mouse.move(corner["x"] + end[0], corner["y"] + end[1], steps=4)
    page.mouse.up()


def download(page, trigger):
    with page.expect_download() as started:
        trigger.click()
    return Path(started.value.path()).read_bytes()
