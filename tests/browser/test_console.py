"""The console in Chromium, as an operator uses it."""

import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

from demo import READER, Demo, eventually
from parts import MARKUP, Visit, button, card, confirm, outcomes, settled
from playwright.sync_api import Locator, Page, expect

ACTIONS = re.compile(
    "Replay|Archive|Edit|Note|Resolve|Reschedule|Trigger|Cancel|Forget|Pause|Resume|Stop"
    "|Change|Reset|Run|Rerun|Send"
)


def top(element: Locator) -> float:
    box = element.bounding_box()
    assert box
    return box["y"]


def trial_timeout(demo: Demo) -> str:
    return str(demo.saga("ada@example.com")["timeouts"][0]["id"])


def test_a_timeout_is_rescheduled_by_its_endpoint(
    demo: Demo, page: Page, visit: Visit
) -> None:
    visit("timeouts")
    page.get_by_placeholder("Search by correlation").fill("ada@ trial")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("link", name="Demo.TrialEnds").click()
    button(page, "Reschedule").click()
    page.get_by_label("Length of time").fill("soon")
    expect(button(page, "Reschedule timeout")).to_be_disabled()

    day = (datetime.now(UTC) + timedelta(days=40)).date()
    button(page, "At a time").click()
    page.get_by_label(re.compile("Time in Asia/")).fill(f"{day}T18:00")
    button(page, "Change the payload too").click()
    page.get_by_role("textbox", name="Payload").fill('{"credit": 10.50}')
    confirm(page, "Reschedule timeout")

    expect(outcomes(page)).to_contain_text("Applied")
    expect(card(page, "History")).to_contain_text("By an operator")
    expect(card(page, "Payload")).to_contain_text('"credit": 10.50')
    expect(card(page, "Details")).to_contain_text("18:00:00 GMT+5:30")
    page.get_by_label("Time zone").select_option("UTC")
    expect(card(page, "Details")).to_contain_text("12:30:00 UTC")
    timeout = demo.api(f"timeouts/{trial_timeout(demo)}")
    assert timeout["due_time"] == f"{day}T12:30:00Z"
    assert timeout["payload"] == '{"credit": 10.50}'


def test_timeouts_are_moved_in_bulk_and_canceled_by_selection(
    demo: Demo, page: Page, visit: Visit
) -> None:
    # The order whose saga will be left alone for longest.
    reminders = "timeouts?q=reminder&direction=desc"
    eventually("the first orders", lambda: len(demo.api(reminders)) >= 10)
    [reminder, *_] = demo.api(reminders)

    def due() -> datetime:
        timeout = demo.api(f"timeouts/{reminder['timeout_id']}")
        return datetime.fromisoformat(timeout["due_time"])

    before = due()
    visit(f"timeouts?q={reminder['correlation_value']}")
    button(page, "Reschedule all").click()
    button(page, "Move by").click()
    button(page, "1d").click()
    confirm(page, "Reschedule 2 timeouts")
    expect(page.get_by_role("link", name="Succeeded 2")).to_be_visible()
    assert due() - before == timedelta(days=1)

    page.go_back()
    page.reload()
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_label("Select all on this page").check()
    button(page.get_by_role("toolbar"), "Cancel").click()
    confirm(page, "Cancel 2 timeouts")
    expect(outcomes(page).get_by_text("Applied")).to_have_count(2)
    expect(page.get_by_text("No timeouts match")).to_be_visible()


def test_an_edit_is_replayed_with_all_else_byte_for_byte(
    demo: Demo, page: Page, visit: Visit
) -> None:
    body = b'\xef\xbb\xbf{"id":12345678901234567890123,\r\n"sum":1.10,"rate":1E+2,"to":"nobody"}'
    [failure] = demo.fail("edits", [body], {"Tenant": "north", "Kept": "a\r\nb"})
    visit(f"failure/{failure}")
    for number in ["12345678901234567890123", "1.10", "1E+2"]:
        expect(card(page, "Body")).to_contain_text(number)
    page.get_by_role("link", name="Edit and replay").click()
    expect(button(page, "Replay the edit")).to_be_disabled()

    editor = page.get_by_role("textbox", name="Body")
    editor.fill(editor.input_value().replace("nobody", "ada"))
    page.get_by_label("Value of Tenant").fill("south")
    changes = card(page, "Changes")
    expect(changes.locator("del")).to_have_text(['"to": "nobody"', "Tenant: north"])
    expect(changes.locator("ins")).to_have_text(['"to": "ada"', "Tenant: south"])
    button(page, "Replay the edit").click()
    confirm(page, "Replay")

    expect(card(page, "Replays")).to_contain_text("Edited and sent to edits by on-call")
    [(headers, sent)] = eventually("the edit", lambda: demo.take("edits"))
    assert sent == body.replace(b"nobody", b"ada")
    assert (headers["Tenant"], headers["Kept"]) == ("south", "a\r\nb")


def test_a_cause_is_replayed_from_the_overview(
    demo: Demo, page: Page, visit: Visit
) -> None:
    visit("")
    cause = page.locator(".causes li", has_text="payment gateway")
    button(cause, "Replay").click()
    page.get_by_role("button", name=re.compile(r"Replay \d+ failure")).click()
    expect(page.get_by_role("link", name=re.compile("Succeeded [1-9]"))).to_be_visible()
    assert demo.api("errors?status=resolved&type=Demo.ChargeCard")


def test_a_bulk_replay_is_stopped(demo: Demo, page: Page, visit: Visit) -> None:
    total = 70
    demo.fail("bulk", [b"{}"] * total)
    visit("failures")
    button(page.get_by_role("row", name="ledger of bulk"), "Replay").click()
    page.get_by_role("combobox", name="Pace").select_option("1")
    confirm(page, f"Replay {total} failures")
    progress = page.get_by_role("progressbar", name="Progress")
    expect(progress).to_have_attribute("aria-valuenow", re.compile("^[1-9]"))
    button(page, "Stop").click()
    expect(page.get_by_text("Stopped: asked for by on-call")).to_be_visible()
    expect(button(page, "Stop")).to_have_count(0)

    job = demo.api(f"jobs/{page.url.rsplit('/', 1)[1]}")
    assert job["status"] == "Stopped"
    assert 0 < job["sent"] < total
    counts = demo.api("errors/counts?queue=bulk")
    assert counts["unresolved"] == job["waiting"] == total - job["sent"]


def test_a_type_is_paused_and_its_command_says_so_until_it_is_canceled(
    demo: Demo, page: Page, visit: Visit
) -> None:
    visit("commands?type=Demo.Greet")
    button(page, "Pause type").click()
    confirm(page, "Pause")
    expect(button(page, "Resume type")).to_be_visible()
    headers = {
        "NServiceBus.MessageId": "a/b?c#d",
        "NServiceBus.EnclosedMessageTypes": "Demo.Greet",
    }
    demo.publish("ackwell.commands", headers, b'{"name": "Ada"}')
    eventually(
        "the command", lambda: demo.api("commands?type=Demo.Greet&status=Waiting")
    )
    page.get_by_role("link", name="Backlog").click()
    page.get_by_text("Waits for its type to be resumed").click()
    button(page, "Cancel").click()
    confirm(page, "Cancel 1 command")
    expect(page.locator(".heading .badge")).to_have_text("Canceled")
    button(page, "Resume type").click()
    expect(button(page, "Pause type")).to_be_visible()


def test_a_waiting_command_leads_to_its_limit_which_is_changed_and_reset(
    demo: Demo, page: Page, visit: Visit
) -> None:
    visit("limits")
    row = page.get_by_role("row", name="each-seller")
    expect(row).to_contain_text("2 at once per tenant")
    button(row, "Change").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Concurrency").fill("many")
    expect(button(dialog, "Change")).to_be_disabled()
    dialog.get_by_label("Concurrency").fill("3")
    dialog.get_by_label("Rate").fill("10")
    confirm(page, "Change")
    expect(dialog.get_by_role("alert")).to_contain_text("it has no period")
    dialog.get_by_label("Rate").fill("1/h")
    confirm(page, "Change")
    expect(row).to_contain_text("3 at once, 1/h per tenant")

    for number in range(3):
        headers = {
            "NServiceBus.MessageId": f"limited-{number}",
            "NServiceBus.EnclosedMessageTypes": "Demo.SyncListing",
            "ackwell-tenant": MARKUP,
        }
        demo.publish("ackwell.commands", headers, b'{"seller": "other"}')
    visit("command/limited-2")
    expect(page.locator(".notice")).to_contain_text(f"`each-seller` for `{MARKUP}`")
    page.get_by_role("link", name="Open the limit").click()
    key = card(page, "Busiest keys").get_by_role("row", name=MARKUP)
    expect(key.get_by_role("cell").last).to_have_text("2")
    button(page, "Reset").click()
    confirm(page, "Reset")
    expect(button(page, "Reset")).to_have_count(0)
    limit = demo.api("limits/each-seller")
    assert (limit["concurrency"], limit["rate"]) == (2, None)
    assert demo.api("commands/limited-2?wait=50s")["status"] == "Completed"


def test_a_replaced_command_leads_to_its_successor(
    demo: Demo, page: Page, visit: Visit
) -> None:
    for name in ["draft", "final"]:
        headers = {
            "NServiceBus.MessageId": f"{name}/1",
            "NServiceBus.EnclosedMessageTypes": "Demo.AskForReview",
            "ackwell-tenant": "north",
            "ackwell-priority": "low",
            "ackwell-key": MARKUP,
            "ackwell-delay": "1h",
            "ackwell-expires": "2h",
        }
        demo.publish("ackwell.commands", headers, b'{"email": "ada@example.com"}')
    visit("command/draft%2F1")
    expect(page.locator(".notice")).to_contain_text("Replaced by another command")
    page.get_by_role("link", name="Open that command").click()
    expect(page.locator(".heading .badge")).to_have_text("Scheduled")
    for text in ["final/1", "north", "Low", MARKUP, "Expires"]:
        expect(card(page, "Details")).to_contain_text(text)


def test_a_timeout_is_triggered_and_then_forgotten(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.broker("PUT", "queues/%2f/satellite", {"durable": True})
    # Its id is also the name of a route.
    timeout = {"TimeoutId": "due", "SagaId": str(uuid.uuid4()), "Version": 1}
    demo.report("Requested", timeout | {"ManagementAddress": "satellite"})
    visit("timeout/due")
    button(page, "Trigger").click()
    confirm(page, "Trigger timeout")
    [(request, _)] = eventually("the request", lambda: demo.take("satellite"))
    asked = {name.rsplit(".", 1)[-1]: value for name, value in request.items()}
    assert (asked["TimeoutId"], asked["Change"]) == ("due", "Reschedule")
    demo.report(
        "Rescheduled", timeout | {"Version": 2, "OperationId": asked["OperationId"]}
    )
    expect(outcomes(page)).to_contain_text("Applied")

    listed = f"timeouts?status=all&saga_id={timeout['SagaId']}"
    assert len(demo.api(listed)) == 1
    button(page, "Forget").click()
    confirm(page, "Forget timeout")
    expect(outcomes(page)).to_contain_text("Forgotten")
    assert demo.api(listed) == []


def test_a_group_gets_a_note_and_its_failure_is_archived_and_brought_back(
    demo: Demo, page: Page, visit: Visit
) -> None:
    [failure] = demo.fail("notes", [b"{}"])
    visit("failures")
    page.get_by_role("link", name="ledger of notes").click()
    button(page, "Note").click()
    page.get_by_role("textbox", name="Note").fill("Ask Zoë & co")
    confirm(page, "Save")
    expect(page.locator("main")).to_contain_text("Ask Zoë & co")
    visit("failures")
    expect(page.get_by_text("Note: Ask Zoë & co")).to_be_visible()

    visit(f"failure/{failure}")
    for action, status in [("Archive", "Archived"), ("Unarchive", "Unresolved")]:
        button(page, action).click()
        confirm(page, action)
        expect(page.locator(".heading .badge")).to_have_text(status)
        assert demo.api(f"errors/{failure}")["status"] == status.lower()


def test_a_command_whose_id_is_the_name_of_a_route_is_opened(
    demo: Demo, page: Page, visit: Visit
) -> None:
    headers = {
        "NServiceBus.MessageId": "counts",
        "NServiceBus.EnclosedMessageTypes": "Demo.Greet",
    }
    demo.publish("ackwell.commands", headers, b'{"name": "Count"}')
    visit("command/counts")
    settled(page, "Demo.Greet")
    expect(page.locator(".heading .badge")).to_have_text("Completed")


def test_markup_and_control_characters_stay_text(
    demo: Demo, page: Page, visit: Visit
) -> None:
    text = f"{MARKUP}\x1b[31m\u202e"
    names = ["MessageId", "ProcessingEndpoint", "ExceptionInfo.Message"]
    headers = {f"NServiceBus.{name}": text for name in names}
    headers |= {MARKUP: text, "NServiceBus.ContentType": "text/html"}
    [failure] = demo.fail("markup", [text.encode()], headers)
    command = {
        "NServiceBus.MessageId": text,
        "NServiceBus.EnclosedMessageTypes": "Demo.Greet",
        "ackwell-aggregate": text,
    }
    demo.publish("ackwell.commands", command, json.dumps({"name": text}).encode())
    report = {
        "EndpointName": text,
        "SagaType": text,
        "SagaId": str(uuid.uuid4()),
        "TimeoutId": text,
        "TimeoutType": text,
        "Version": 1,
    }
    demo.report("Requested", report)

    in_path = quote(text, safe="")
    for view in [
        f"failure/{failure}",
        f"failure/{failure}/edit",
        "failures?by=endpoint",
        "failures/list?queue=markup",
        f"command/{in_path}",
        f"timeout/{in_path}",
        "timeouts/groups",
        f"search?q={in_path}",
    ]:
        visit(view)
        expect(page.locator("main")).to_contain_text(f"{MARKUP}\\x1B[")
        expect(page.locator(".loading")).to_have_count(0)
        assert page.locator("main img, main b").count() == 0
        assert not re.search("[\x1b\u202e]", page.locator("main").inner_text())


def test_a_stream_shows_its_events_digit_for_digit(
    demo: Demo, page: Page, visit: Visit
) -> None:
    events = [{"type": "Paid", "data": {"cents": 10**22 + n}} for n in range(51)]
    demo.api("streams/ledger-1", {"events": events})
    visit("stream/ledger-1")
    page.get_by_role("link", name="Later").click()
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_text("Paid").click()
    expect(page.locator("pre")).to_contain_text(f'"cents": {10**22 + 50}')


def test_the_page_comes_with_a_strict_policy_and_is_revalidated(page: Page) -> None:
    answer = page.request.get("/")
    policy = answer.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
    assert "require-trusted-types-for 'script'" in policy
    known = {"If-None-Match": answer.headers["etag"]}
    assert page.request.get("/", headers=known).status == 304


def test_huge_and_binary_bodies_are_cut_and_can_be_downloaded(
    demo: Demo, page: Page, visit: Visit
) -> None:
    bodies = [("€" * 300_000).encode(), bytes(range(256)) * 20]
    failures = demo.fail("bodies", bodies)
    for failure, body, start in zip(failures, bodies, ["€€€", "00 01 02"], strict=True):
        visit(f"failure/{failure}")
        shown = card(page, "Body")
        expect(shown).to_contain_text(start)
        expect(shown).to_contain_text("Only the start is shown")
        assert len(shown.inner_text()) < 60_000
        with page.expect_download() as download:
            button(shown, "Download").click()
        assert download.value.path().read_bytes() == body
        page.get_by_role("link", name="Edit and replay").click()
        expect(page.get_by_text("so it cannot be edited here")).to_be_visible()


def test_updates_keep_the_selection_the_scroll_position_and_typed_text(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.fail("updates", [b"{}"] * 20)
    visit("failures/list?queue=updates")
    expect(page.locator("tbody tr")).to_have_count(20)
    for key in "jjx":
        page.keyboard.press(key)
    ticked = page.get_by_role("row", name="updates-18").get_by_role("checkbox")
    expect(ticked).to_be_checked()
    page.keyboard.press("/")
    page.keyboard.type("half a wo")
    watched = page.get_by_role("row", name="updates-3 ")
    watched.scroll_into_view_if_needed()
    place = top(watched)

    demo.fail("updates", [b"{}"])
    expect(page.locator("tbody tr")).to_have_count(21)
    page.keyboard.insert_text("rd")
    expect(page.get_by_label("Search everything")).to_have_value("half a word")
    expect(ticked).to_be_checked()
    assert abs(top(watched) - place) < 2

    watched.get_by_role("link").click()
    settled(page, "Billing.Charge")
    page.go_back()
    expect(watched).to_be_in_viewport()


def test_an_outage_is_shown_beside_the_last_answer_and_passes(
    page: Page, visit: Visit
) -> None:
    visit("commands/types")
    settled(page, "Commands")
    page.context.set_offline(True)
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_text("This cannot be shown")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("The worker does not answer")
    expect(page.get_by_role("link", name="Demo.Greet")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_reader_signs_in_and_sees_no_action(demo: Demo, page: Page) -> None:
    [failure, _] = demo.fail("readers", [b"{}"] * 2)
    wish = {"action": "replay", "filter": {"queue": "readers"}, "rate": 0.01}
    job = demo.api("errors/actions", wish)["job"]["id"]
    [unresolved] = demo.fail("readers", [b"{}"])

    page.goto(f"/#/failure/{failure}")
    page.get_by_label("Token").fill("not-a-known-token")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    page.get_by_label("Token").fill(READER)
    page.keyboard.press("Enter")
    settled(page, "Billing.Charge")

    for view, heading in [
        ("", "Overview"),
        (f"failure/{unresolved}", "Billing.Charge"),
        ("failures", "Failures"),
        ("commands?status=Waiting&type=Demo.AskForReview", "Commands"),
        ("failures/list", "Failures"),
        ("command/order-1004-review", "Demo.AskForReview"),
        ("flow/catalog-1020-print", "Flow of"),
        ("type/Demo.ChargeCard", "Demo.ChargeCard"),
        ("limits", "Limits"),
        ("limit/marketplace", "marketplace"),
        ("schedules", "Schedules"),
        ("timeouts", "Timeouts"),
        ("commands/types", "Commands"),
        (f"timeout/{trial_timeout(demo)}", "Demo.TrialEnds"),
        (f"saga/{demo.saga('parcel-1001')['id']}", "Demo.Delivery"),
        (f"job/{job}", "Replay"),
    ]:
        page.goto(f"/#/{view}")
        settled(page, heading)
        assert page.locator("main .button", has_text=ACTIONS).count() == 0, view
        assert page.get_by_role("checkbox").count() == 0, view
    expect(page.get_by_role("link", name="Audit log")).to_have_count(0)
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_every_page_fits_a_desk_and_a_phone(
    demo: Demo, page: Page, visit: Visit, screenshots: Path | None
) -> None:
    [failure] = demo.fail("pages", [b'{"cents": 500}'])
    wish = {"action": "archive", "filter": {"queue": "pages"}}
    job = demo.api("errors/actions", wish)["job"]["id"]
    reported = {"TimeoutId": "pages", "SagaId": str(uuid.uuid4()), "Version": 1}
    demo.report("Requested", reported)
    eventually("the report", lambda: demo.api(f"timeouts?saga_id={reported['SagaId']}"))
    demo.api("streams/account-7", {"events": [{"type": "Opened", "data": {}}]})
    views = [
        ("", "Overview"),
        ("failures", "Failures"),
        (f"failure/{failure}", "Billing.Charge"),
        ("failures/list", "Failures"),
        (f"failure/{failure}/edit", "Edit and replay"),
        ("commands", "Commands"),
        ("command/order-1002-charge", "Demo.ChargeCard"),
        ("commands/types", "Commands"),
        ("commands?status=Scheduled&since=2020-01-01T00:00:00Z", "Commands"),
        ("flow/catalog-1020-print", "Flow of"),
        ("type/Demo.ChargeCard", "Demo.ChargeCard"),
        ("erasure", "Erasure"),
        ("timeouts", "Timeouts"),
        (f"timeout/{trial_timeout(demo)}", "Demo.TrialEnds"),
        ("timeouts/groups", "Timeouts"),
        (f"saga/{reported['SagaId']}", "Sales"),
        ("sagas", "Sagas"),
        (f"saga/{demo.saga('parcel-1001')['id']}", "Demo.Delivery"),
        ("batches", "Batches"),
        ("batch/catalog-1020", "catalog-1020"),
        ("timeouts/history", "Timeouts"),
        ("jobs", "Bulk jobs"),
        (f"job/{job}", "Archive"),
        ("stream/account-7", "account-7"),
        ("limits", "Limits"),
        ("limit/each-seller", "each-seller"),
        ("schedules", "Schedules"),
        ("schedule/live-sales", "live-sales"),
        ("fleet", "Fleet"),
        ("events", "Event log"),
        ("audit", "Audit log"),
        ("search?q=order-1002", "Search for"),
    ]
    for number, (view, heading) in enumerate(views):
        visit(view)
        settled(page, heading)
        assert page.locator(".empty.bad, .empty.unfound").count() == 0, view
        for width in [1280, 1100, 375]:
            page.set_viewport_size({"width": width, "height": 800})
            if screenshots:
                page.screenshot(path=screenshots / f"{number:02}-{width}.png")
            overflow = "document.documentElement.scrollWidth > innerWidth"
            assert not page.evaluate(overflow), view
            cut = "tables => tables.some(it => it.scrollWidth > it.clientWidth)"
            assert not page.locator(".table").evaluate_all(cut), f"{view} at {width}"
