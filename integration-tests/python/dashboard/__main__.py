"""dashboard MODULE.SCENE URL: uses the dashboard as an operator would, in a fleet's folder.

If BRINE_TEST_SCREENSHOTS names a folder, it gets a picture of each scene's end.
"""

import importlib
import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

TIMEOUT_MS = 120_000


def main(name, url):
    module, function = name.split(".")
    scene = getattr(importlib.import_module(module), function)
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    faults = []

    def note_error(line):
        is_request = line.text.startswith("Failed to load resource")
        if line.type == "error" and not (is_request and hasattr(scene, "has_failing_requests")):
            faults.append(line.text)

    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page()
        page.set_default_timeout(TIMEOUT_MS)
        page.on("pageerror", faults.append)
        page.on("console", note_error)
        page.on("request", lambda it: it.url.startswith(url) or faults.append(it.url))
        page.goto(url)
        page.get_by_label("Token").fill(os.environ["TOKEN"])
        page.keyboard.press("Enter")
        try:
            expect(page.get_by_role("heading", level=1)).to_have_text("Fleet")
            scene(page)
        finally:
            if folder := os.environ.get("BRINE_TEST_SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}.png"))
        assert not faults, faults


main(*sys.argv[1:])
