"""A job runs only as the form or the dialog has shown it."""

from playwright.sync_api import expect
from steps import cells, confirm, cue, follow, has_failing_requests, open_page


def fill_form(page, target, function):
    open_page(page, "run")
    page.get_by_label("Target").fill(target)
    page.get_by_label("Function").fill(function)


def run_button(page, minions):
    return page.get_by_role("button", name=f"Run on {minions}", exact=True)


def record_submissions(page):
    sent = []
    page.on("request", lambda it: it.method == "POST" and "/jobs" in it.url and sent.append(it))
    return sent


@has_failing_requests
def stale_preview(page):
    sent = record_submissions(page)
    fill_form(page, "*", "state.apply")
    expect(run_button(page, "1 minion")).to_be_enabled()
    for label in ["Target", "Function", "At once", "Deadline"]:
        page.get_by_label(label).press("Enter")
    cue("add a minion")
    expect(run_button(page, "1 minion")).to_be_enabled()
    assert not sent, "Enter has run the job"

    run_button(page, "1 minion").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was sent")
    expect(page.get_by_role("listitem")).to_have_text(["m1", "m2"])
    cue("count the jobs")
    run_button(page, "2 minions").click()
    expect(page.get_by_role("option")).to_have_count(2)


def arguments(page):
    fill_form(page, "m1", "cmd.run")
    page.get_by_label("Command").fill('cmd=kept; echo "$cmd"')
    run_button(page, "1 minion").click()
    expect(page.get_by_role("log")).to_have_text("kept")

    fill_form(page, "m1", "test.echo")
    page.get_by_label("Arguments").fill("text=a test=True")
    run_button(page, "1 minion").click()
    page.get_by_role("button", name="It is one argument").click()
    run_button(page, "1 minion").click()
    expect(page.locator(".arguments")).to_have_text("'text=a test=True'")

    fill_form(page, "m1", "state.apply")
    page.get_by_label("Arguments").fill("exclude=motd pillar={a: b c=d} test=True")
    run_button(page, "1 minion").click()
    expect(page.get_by_role("alert")).to_contain_text("Nothing was sent")
    page.get_by_role("button", name="Put each on its own line").click()
    lines = "exclude=motd\npillar={a: b c=d}\ntest=True"
    expect(page.get_by_label("Arguments")).to_have_value(lines)
    run_button(page, "1 minion").click()
    expect(page.locator(".states")).to_contain_text("would change")


@has_failing_requests
def retries(page):
    dialog = page.get_by_role("dialog")
    follow(page, "cmd.run")
    expect(cells(page, "failed")).to_have_count(1)
    first = page.url.split("/jobs/")[1].split("/")[0]
    page.get_by_role("button", name="Retry").click()
    expect(dialog).to_contain_text("without success on 1 minion.")
    cue("let the others fail")
    confirm(page, "Run again")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was sent")
    expect(dialog.get_by_role("listitem")).to_have_text(["m1", "m2", "m3"])

    cue("mend m1 and m2")
    confirm(page, "Run again")
    expect(cells(page, "succeeded")).to_have_count(2)
    expect(cells(page, "failed")).to_have_count(1)
    second = page.url.split("/jobs/")[1].split("/")[0]
    expect(page.get_by_role("main")).to_contain_text(f"Retry of{first}")
    follow(page, first)
    expect(page.get_by_role("main")).to_contain_text(f"Retried as{second}")
    page.get_by_role("button", name="Retry").click()
    expect(dialog.get_by_role("listitem")).to_have_text(["m3"])
    confirm(page, "Run again")
    expect(page.get_by_role("option")).to_have_count(1)
    expect(cells(page, "failed")).to_have_count(1)
