"""Fleet and Keys stay true while they are open, or say that they may not be."""

from playwright.sync_api import expect
from steps import cells, confirm, cue, follow, has_failing_requests, open_page

# Far above what the page needs, and below any reload that a user would call stale.
SOON_MS = 25_000


@has_failing_requests
def changes(page):
    banner = page.get_by_role("status")
    expect(cells(page, "up")).to_have_count(3)
    cue("delete m3")
    expect(page.get_by_role("option")).to_have_count(2, timeout=SOON_MS)
    cue("restart the master without m2")
    expect(cells(page, "down")).to_have_count(1, timeout=SOON_MS)
    expect(cells(page, "up")).to_have_count(1)
    expect(banner).to_be_hidden()

    for address in ["keys", ""]:
        open_page(page, address)
        expect(page.get_by_role("link", name="m2")).to_be_visible()
        cue("freeze the master")
        expect(banner).to_contain_text("may be out of date", timeout=SOON_MS)
        cue("thaw the master")
        expect(banner).to_be_hidden()

    follow(page, "m2")
    expect(page.get_by_role("main")).to_contain_text("Fingerprint")
    cue("delete m2")
    expect(page.get_by_role("alert")).to_contain_text("has been deleted", timeout=SOON_MS)


@has_failing_requests
def old_dialog(page):
    follow(page, "2 pending")
    page.get_by_role("button", name="Accept m1").click()
    cue("decide on both")
    confirm(page, "Accept")
    expect(page.get_by_role("alert")).to_contain_text("someone else has changed")
    page.get_by_role("button", name="Go back").click()
    for state, minion in [("Rejected", "m1"), ("Accepted", "m2")]:
        listed = page.get_by_role("region", name=state).get_by_role("link")
        expect(listed).to_have_text([minion], timeout=SOON_MS)


@has_failing_requests
def token_with_rules(page):
    main = page.get_by_role("main")
    expect(page.get_by_role("option")).to_have_count(1)
    expect(main).to_contain_text("sees only the minions that its rules name")
    for address, text in [
        ("jobs", "None of this token's own jobs"),
        ("keys", "No key that this token may see is pending"),
        ("minions/m2", "does not let alice see"),
        ("minions/m1", "sees only its own jobs"),
        ("", "Minions in view"),
    ]:
        open_page(page, address)
        expect(main).to_contain_text(text)
        expect(main).not_to_contain_text("There are no")
