"""Everyday use of each page."""

from pathlib import Path

from playwright.sync_api import expect
from steps import cells, confirm, follow

MARKUP = "<img src=x onerror=alert(1)>"


def live_output(page):
    page.get_by_role("link", name="Run a job").press("Enter")
    expect(page.get_by_label("Target")).to_be_focused()
    page.keyboard.type("m*")
    expect(page.get_by_role("listitem")).to_have_text(["m1", "m2"])
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.type(
        'echo first; until [ -e "$FLEET/gate" ]; do sleep 0.02; done; echo second; '
        "case $BRINE_RUN in *m2) exit 3; esac"
    )
    page.get_by_role("button", name="Run on 2 minions").press("Enter")

    expect(page.get_by_role("log")).to_have_text("first")
    expect(cells(page, "running")).to_have_count(2)
    Path("gate").touch()
    expect(page.get_by_role("log")).to_have_text("first second")
    expect(page.locator(".group .names")).to_have_text(["m2", "m1"])
    signs = {cells(page, status).get_attribute("data-sign") for status in ["failed", "succeeded"]}
    assert len(signs) == 2, "only colour tells them apart"

    for key in ["End", "Enter"]:
        page.get_by_role("listbox").press(key)
    expect(page.get_by_role("region", name="Run", exact=True)).to_contain_text("Exit code3")

    def background():
        return page.evaluate("() => getComputedStyle(document.documentElement).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light


def cancel_and_retry(page):
    follow(page, "cmd.run")
    page.get_by_role("button", name="Cancel", exact=True).click()
    confirm(page, "Cancel the job")
    expect(cells(page, "cancelled")).to_have_count(1)
    expect(page.get_by_role("main")).to_contain_text("Cancelled byalice")
    Path("gate").touch()
    page.get_by_role("button", name="Retry").click()
    confirm(page, "Run again")
    expect(cells(page, "succeeded")).to_have_count(1)


def markup(page):
    def is_text_in(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

    is_text_in("table")
    follow(page, "m1")
    expect(page.get_by_role("heading", level=1)).to_contain_text("m1")
    is_text_in("main")
    for function, places in [("cmd.run", [".output", ".group"]), ("state.apply", [".diff .added"])]:
        page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
        is_text_in("table")
        follow(page, function)
        for place in places:
            is_text_in(place)
    expect(page.locator(".diff .removed")).to_have_text("-old")


def broken_tree(page):
    follow(page, "state.apply")
    expect(page.locator(".group pre")).to_contain_text('1 | a: b: "c"')
    expect(page.locator(".run pre:visible")).to_contain_text(['1 | a: b: "c"'])
    expect(page.locator(".run pre:visible")).to_have_count(1)


def keys(page):
    follow(page, "1 pending")
    page.get_by_role("button", name="Accept m1").click()
    confirm(page, "Accept")
    expect(page.get_by_role("row").filter(has_text="m1")).to_contain_text("alice")
    follow(page, "Fleet")
    expect(cells(page, "up")).to_have_count(1)
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def large_fleet(page):
    expect(cells(page, "up")).to_have_count(1100)
    page.keyboard.type("/sim-0109")
    expect(page.get_by_role("option")).to_have_count(10)
    follow(page, "test.ping")
    expect(cells(page, "succeeded")).to_have_count(1100)
    expect(page.locator(".group")).to_have_count(1)
