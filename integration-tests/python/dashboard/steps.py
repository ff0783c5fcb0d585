"""What the scenes share."""

import sys


def cells(page, status):
    return page.locator(f"[role=option][data-status={status}]")


def follow(page, text):
    page.get_by_role("link", name=text).first.click()


def open_page(page, address):
    page.evaluate("address => { location.hash = address }", f"#/{address}")


def confirm(page, verb):
    page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()


def cue(name):
    """Has the Rust test do something to its fleet, and waits until that is done."""
    print(name, flush=True)
    assert sys.stdin.readline(), "the test has ended"


def has_failing_requests(scene):
    """Marks a scene in which the master refuses requests or is away, which the browser logs."""
    scene.has_failing_requests = True
    return scene
