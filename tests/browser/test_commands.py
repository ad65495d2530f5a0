"""Commands on an ordinary day: flows, moving and rerunning, searching and erasing."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from demo import Demo, eventually
from parts import MARKUP, Visit, button, card, confirm, outcomes, settled
from playwright.sync_api import Page, Route, expect


def send(demo: Demo, command_id: str, name: str = "Ada", **options: object) -> None:
    message = {"type": "Demo.Greet", "id": command_id, "body": {"name": name}}
    demo.api("commands", message | options)


def test_the_failed_step_of_a_flow_is_found_from_its_root_and_replayed(
    demo: Demo, page: Page, visit: Visit
) -> None:
    demo.send(
        "print-spring", "Demo.PrintCatalog", {"catalog": "spring", "bad_page": 17}
    )
    visit("command/print-spring")
    expect(page.locator(".heading .badge")).to_have_text("Completed")
    expect(card(page, "Body")).to_contain_text('"bad_page": 17')
    expect(page.get_by_role("alert")).to_contain_text("Demo.LayOutPage has failed")
    page.get_by_role("link", name="See the flow").click()

    expect(page.locator(".heading .badge")).to_have_text("Failed")
    expect(page.locator(".figure")).to_contain_text("20 completed, 1 failed")
    steps = card(page, "Steps").locator("li:not(.axis)")
    expect(steps.nth(1)).to_contain_text("19 of 20 completed, 1 failed")
    expect(steps.nth(2)).to_contain_text("spring-page-17")
    attention = card(page, "Needs attention")
    expect(attention).to_contain_text("the photo for page 17")
    button(attention, "Replay").click()
    confirm(page, "Replay 1 command")
    expect(outcomes(page)).to_contain_text("Succeeded")
    expect(page.locator(".heading .badge")).to_have_text("Completed")
    expect(attention).to_have_count(0)
    expect(card(page, "Steps")).to_contain_text("spring-bind")

    visit("command/spring-page-17")
    expect(card(page, "Runs").locator(".badge")).to_have_text(["Failed", "Completed"])


def test_a_flow_of_10_000_commands_shows_its_failure_first_and_folds_the_rest(
    demo: Demo, page: Page, visit: Visit
) -> None:
    send(demo, "seed")
    demo.api("commands/seed?wait=50s")
    flow = demo.api("flows/seed")
    [root] = flow["commands"]

    def answer(route: Route) -> None:
        # The first half are the root's children, and the rest one chain below the last.
        ids = ["seed"] + [f"step-{number}" for number in range(1, 10_000)]
        commands = [root] + [
            root | {"id": ids[at], "parent_id": ids[at - 1 if at > 5000 else 0]}
            for at in range(1, 10_000)
        ]
        commands[9000] |= {"status": "Failed", "failure_status": "unresolved"}
        large = {"commands": commands, "total": 10_000, "attention": ["step-9000"]}
        route.fulfill(json=flow | large)

    page.route("**/api/flows/seed", answer)
    visit("flow/seed")
    expect(card(page, "Needs attention")).to_contain_text("step-9000")
    steps = card(page, "Steps").locator("li")
    expect(steps.filter(has_text="step-9000").locator(".badge")).to_have_text("Failed")
    shown = steps.count()
    assert shown < 150
    page.get_by_role("button", name="4,992 more Demo.Greet").click()
    expect(steps).to_have_count(shown + 100)


def test_a_delayed_command_is_moved_and_then_run_at_once(
    demo: Demo, page: Page, visit: Visit
) -> None:
    send(demo, "reminder", delay="1h", tenant="mover")
    visit("commands?status=Backlog&tenant=mover")
    expect(page.get_by_text("No commands match")).to_be_visible()
    page.get_by_role("link", name="Scheduled").click()
    page.get_by_text("Waits for its due time").click()
    button(page, "Reschedule").click()
    button(page, "Move by").click()
    page.get_by_label("Length of time").fill("2d")
    confirm(page, "Reschedule 1 command")
    expect(page.locator(".notice")).to_contain_text("in 2 days")
    due = datetime.fromisoformat(demo.api("commands/reminder")["due_time"])
    assert timedelta(hours=48) < due - datetime.now(UTC) <= timedelta(hours=49)

    button(page, "Run now").click()
    confirm(page, "Run 1 command now")
    expect(page.locator(".heading .badge")).to_have_text("Completed")
    button(page, "Rerun").click()
    confirm(page, "Rerun 1 command")
    expect(card(page, "Headers")).to_contain_text("ackwell-rerun-of")
    expect(page.locator(".heading .badge")).to_have_text("Completed")


def test_commands_are_searched_and_acted_on_by_selection_and_by_filter(
    demo: Demo, page: Page, visit: Visit
) -> None:
    for number, name in enumerate(["Lise", "Emmy", "Emmy", "Emmy", "Emmy"]):
        send(demo, f"bulk-{number}", name, delay="1h", tenant="bulk")
    visit("commands?status=Scheduled")
    page.get_by_label("Tenant").fill("bulk")
    page.get_by_label("Words in the body").fill("emmy")
    page.get_by_label("Period").select_option("Last hour")
    expect(page.locator("tbody tr")).to_have_count(4)
    for name in ["bulk-1", "bulk-2"]:
        page.get_by_role("row", name=name).get_by_role("checkbox").check()
    button(page.get_by_role("toolbar"), "Run now").click()
    confirm(page, "Run 2 commands now")
    settled(page, "Reschedule 2 commands")
    expect(page.locator("tbody .is-main")).to_have_text(
        ["Demo.Greetbulk-1", "Demo.Greetbulk-2"]
    )

    page.go_back()
    button(page, "Cancel all").click()
    confirm(page, "Cancel 2 commands")
    expect(page.locator("tbody .badge")).to_have_text(["Succeeded"] * 2)
    left = demo.api("commands?tenant=bulk&status=Scheduled")
    assert [command["id"] for command in left] == ["bulk-0"]


def test_a_command_is_sent_digit_for_digit_and_its_type_is_charted(
    demo: Demo, page: Page, visit: Visit
) -> None:
    visit("type/Demo.Greet")
    button(page, "Send").click()
    page.get_by_label("Body").fill('{"name": Ada}')
    expect(button(page.get_by_role("dialog"), "Send")).to_be_disabled()
    page.get_by_label("Body").fill(f'{{"name": "Ada", "n": {10**19 + 1}}}')
    confirm(page, "Send")
    expect(card(page, "Body")).to_contain_text(str(10**19 + 1))
    page.get_by_role("link", name="Its charts").click()
    expect(card(page, "Running time")).to_contain_text(re.compile(r"\d m?smedian"))
    expect(card(page, "Throughput").get_by_role("img")).to_be_visible()


def test_a_text_is_found_and_erased_and_stays_text_on_the_way(
    demo: Demo, page: Page, visit: Visit
) -> None:
    text = f"{MARKUP} of Hypatia\u202e"
    send(demo, text, text, headers={MARKUP: text})
    send(
        demo, "hypatia-later", text, delay="1h", headers={"NServiceBus.RelatedTo": text}
    )
    in_path = quote(text, safe="")
    demo.api(f"commands/{in_path}?wait=50s")

    def is_text() -> None:
        expect(page.locator("main")).to_contain_text(f"{MARKUP} of Hypatia\\u202E")
        expect(page.locator(".loading")).to_have_count(0)
        assert page.locator("main img, main b").count() == 0

    for view in [f"command/{in_path}", "flow/hypatia-later", "commands?q=hypatia"]:
        visit(view)
        is_text()
    visit("erasure")
    page.get_by_label("Text to erase").fill("Hyp")
    button(page, "Find it").click()
    expect(page.get_by_role("alert")).to_contain_text("The text is too short")
    page.get_by_label("Text to erase").fill("of hypatia")
    page.keyboard.press("Enter")
    is_text()
    unfinished = page.get_by_role("row", name="Unfinished commands")
    expect(unfinished).to_contain_text("To keep")
    page.get_by_label("Also cancel and erase unfinished commands").check()
    expect(unfinished).to_contain_text("To erase")
    # What was allowed for one text is not allowed for the next.
    page.get_by_label("Text to erase").fill("of Hypatia")
    button(page, "Find it").click()
    expect(unfinished).to_be_visible()
    assert "To keep" in unfinished.inner_text()
    page.get_by_label("Also cancel and erase unfinished commands").check()
    assert "hypatia" not in page.url
    page.get_by_role("button", name=re.compile(r"Erase \d+ records")).click()
    confirm(page, "Erase permanently")
    settled(page, "Erase data")
    expect(page.get_by_role("row", name="Commands")).to_contain_text("Erased 2")
    eventually("the end", lambda: demo.api("jobs?kind=data&status=Completed"))
    visit("command/hypatia-later")
    expect(page.locator(".notice")).to_contain_text("have been erased")
    expect(card(page, "Body")).to_have_count(0)
