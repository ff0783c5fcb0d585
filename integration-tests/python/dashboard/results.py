"""Lists and groups of results tell what has happened."""

from playwright.sync_api import expect
from steps import cells, follow, open_page


def large_dry_run(page):
    follow(page, "state.apply")
    expect(page.locator(".group .names")).to_have_text(["m2", "m1m3"])
    expect(page.locator(".group pre")).to_contain_text(["Differs: test.", "Clean: 150"])
    expect(page.locator(".group .badge")).to_have_text(["Δ1 would change", "✓2 succeeded"])


def one_minion(page):
    open_page(page, "minions/web1")
    jobs = page.get_by_role("region", name="Latest jobs")
    expect(jobs.get_by_role("listitem")).to_have_count(1)
    expect(jobs.locator(".badge")).to_have_text(["✓1 succeeded"])
    follow(page, "cmd.run")
    run = page.get_by_role("region", name="Run", exact=True)
    expect(run.get_by_role("heading", level=2)).to_have_text("web1")
    open_page(page, page.url.split("#/")[1].replace("web1", "web2"))
    expect(run).to_have_text("This job has no run on web2.")

    open_page(page, "jobs")
    page.get_by_label("Minion", exact=True).fill("web1")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody .badge")).to_have_text(["✓1 succeeded"])


def late_outcome(page):
    expect(page.locator(".jobs .badge")).to_have_text(["✓1 succeeded"])
    open_page(page, "jobs")
    expect(page.locator("tbody .badge")).to_have_text(["✓1 succeeded"])
    expect(page.locator("tbody")).to_contain_text("1 outcome came late")
    page.get_by_label("Status").select_option(label="Not succeeded")
    expect(page.get_by_role("main")).to_contain_text("No job matches.")
    page.get_by_label("Status").select_option("succeeded")
    follow(page, "cmd.run")
    expect(cells(page, "succeeded")).to_have_count(1)
