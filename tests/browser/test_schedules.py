"""The console's pages for schedules."""

from collections.abc import Callable

from demo import Demo
from playwright.sync_api import Page, expect


def test_a_schedule_is_paused_triggered_and_resumed(
    demo: Demo, page: Page, visit: Callable[[str], None]
) -> None:
    visit("schedules")
    row = page.get_by_role("row", name="nightly-sales")
    dialog = page.get_by_role("dialog")
    expect(row).to_contain_text("30 2 * * * · Europe/Berlin · Demo.SalesReport")
    row.get_by_role("button", name="Pause").click()
    dialog.get_by_role("button", name="Pause").click()
    expect(row).to_contain_text("Paused")
    assert demo.api("schedules/nightly-sales")["paused"]

    row.get_by_role("link", name="nightly-sales").click()
    times = page.get_by_role("region", name="Next times")
    expect(times.locator("tbody tr")).to_have_count(5)
    page.get_by_role("button", name="Trigger").click()
    dialog.get_by_role("button", name="Trigger").click()
    last = page.get_by_role("region", name="Last run")
    expect(last).to_contain_text("Triggered")
    expect(last).to_contain_text("Completed")

    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".heading .badge")).to_have_text("Active")
    assert not demo.api("schedules/nightly-sales")["paused"]
    last.get_by_role("link").click()
    expect(page.locator("h1")).to_have_text("Demo.SalesReport")
