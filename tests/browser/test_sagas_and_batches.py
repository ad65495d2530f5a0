"""The console's pages for the fleet's own sagas and its batches."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from demo import Demo
from parts import MARKUP, Visit, button, card, confirm, outcomes, settled
from playwright.sync_api import Page, expect


def test_a_sagas_timeout_is_moved_and_fires_at_the_new_time(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.send("grace-signs-up", "Demo.StartTrial", {"email": "grace@example.com"})
    saga = demo.saga("grace@example.com")
    [timeout] = saga["timeouts"]
    visit("sagas")
    page.get_by_placeholder("Key, in full").fill("grace@example.com")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="grace@example.com").click()
    timeline = card(page, "Timeline")
    expect(timeline.locator(".badge")).to_have_text(["Started", "Pending"])
    expect(card(page, "State")).to_contain_text('"extensions": 0')

    button(timeline, "Reschedule").click()
    page.get_by_label("Length of time").fill("5s")
    earliest = datetime.now(UTC) + timedelta(seconds=4)
    confirm(page, "Reschedule timeout")
    expect(outcomes(page)).to_contain_text("Applied")
    latest = datetime.now(UTC) + timedelta(seconds=6)

    expect(card(page, "State")).to_contain_text('"extensions": 1')
    steps = ["Started", "Moved", "Fired", "Pending"]
    expect(timeline.locator(".badge")).to_have_text(steps)
    expect(timeline).to_contain_text("by an operator")
    [_, moved, fired] = demo.api(f"sagas/{saga['id']}")["history"]
    due = datetime.fromisoformat(moved["timeouts"][0]["due_time"])
    assert earliest <= due <= latest
    assert fired["timeouts"][0]["id"] == timeout["id"]
    command = demo.api(f"commands/{fired['command_id']}")
    assert datetime.fromisoformat(command["received_at"]) >= due

    visit(f"timeout/{timeout['id']}")
    expect(page.locator(".heading .badge")).to_have_text("Triggered")
    card(page, "Details").get_by_role("link", name="grace@example.com").click()
    expect(card(page, "State")).to_be_visible()


def test_a_held_saga_leads_to_its_failure_and_goes_on_after_a_replay(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.send("crate-sent", "Demo.ParcelSent", {"parcel": "crate"})
    saga = f"saga/{demo.saga('crate')['id']}"
    visit(saga)
    badges = card(page, "Timeline").locator(".badge")
    expect(badges).to_have_text(["Started", "Failed", "Waiting"])
    page.get_by_role("alert").get_by_role("link", name="Open the failure").click()
    expect(card(page, "Error")).to_contain_text("does not know crate")
    button(page, "Replay").click()
    confirm(page, "Replay")
    expect(page.get_by_role("dialog")).to_have_count(0)
    visit(saga)
    expect(page.locator(".heading .badge")).to_have_text("Completed")
    expect(badges).to_have_text(["Started", "Fired", "Fired"])


def test_a_batch_leads_to_its_failure_and_completes_after_a_replay(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.send("print-winter", "Demo.PrintCatalog", {"catalog": "winter", "bad_page": 7})
    visit("batches?status=Failed")
    page.get_by_role("link", name="winter").click()
    expect(page.locator(".figure")).to_contain_text("19 of 20, 1 failed")
    expect(page.locator("tbody code").first).to_have_text('{"products":5}')
    failed = card(page, "Failed members")
    expect(failed.locator("tbody tr")).to_contain_text(["winter-page-7"])
    failed.get_by_role("link", name="Open the failure").click()
    expect(card(page, "Error")).to_contain_text("the photo for page 7")
    button(page, "Replay").click()
    confirm(page, "Replay")
    expect(page.get_by_role("dialog")).to_have_count(0)

    page.go_back()
    expect(page.locator(".heading .badge")).to_have_text("Completed")
    expect(page.locator(".figure strong")).to_have_text("20 of 20")
    expect(failed).to_have_count(0)
    visit("command/winter-bind")
    expect(card(page, "Result")).to_contain_text('"pages": 20')
    visit("command/winter-page-7")
    page.get_by_role("link", name="winter", exact=True).click()
    expect(page.locator(".figure strong")).to_have_text("20 of 20")


def test_a_message_says_that_it_waits_for_its_saga(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.send("paid-early", "Demo.OrderPaid", {"order": "early:1"})
    visit("command/paid-early")
    expect(page.locator(".notice")).to_contain_text("It waits for its saga to start")
    page.get_by_role("link", name="The sagas with its key").click()
    expect(page.get_by_text("No sagas match")).to_be_visible()
    order = {"order": "early:1", "number": 1, "item": "lamp"}
    demo.send("placed-late", "Demo.OrderPlaced", order)
    page.get_by_role("link", name="early:1").click()
    expect(card(page, "State")).to_contain_text('"stage": "Paid"')


def test_keys_states_and_ids_stay_text(demo: Demo, page: Page, visit: Visit) -> None:
    text = f"{MARKUP}\u202e/?#"
    order = {"order": text, "number": 10**19 + 1, "item": f"{text}\x1b[31m"}
    demo.send("odd-order", "Demo.OrderPlaced", order)
    demo.send(f"print {text}", "Demo.PrintCatalog", {"catalog": text, "bad_page": 1})
    saga, in_path = demo.saga(text)["id"], quote(text, safe="")

    def is_text() -> None:
        expect(page.locator("main")).to_contain_text(f"{MARKUP}\\u202E/?#")
        expect(page.locator(".loading")).to_have_count(0)
        assert page.locator("main img, main b").count() == 0
        assert not re.search("[\x1b\u202e]", page.locator("main").inner_text())

    visit(f"saga/{saga}")
    page.get_by_text("Changed the state").click()
    for name in ["State", "Timeline"]:
        expect(card(page, name)).to_contain_text(f'"number": {10**19 + 1}')
    is_text()
    visit(f"batch/{in_path}")
    expect(card(page, "Failed members")).to_be_visible()
    is_text()
    for view, heading in [(f"sagas?key={in_path}", "Sagas"), ("batches", "Batches")]:
        visit(view)
        settled(page, heading)
        is_text()
    visit(f"search?q={in_path}")
    for name in ["Batch", "Sagas with this key"]:
        expect(card(page, name)).to_contain_text(MARKUP)
    is_text()
