"""The parts of the console's pages, as the tests find them."""

from collections.abc import Callable

from playwright.sync_api import Locator, Page, expect

Visit = Callable[[str], None]

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def button(within: Page | Locator, name: str) -> Locator:
    return within.get_by_role("button", name=name, exact=True)


def card(page: Page, name: str) -> Locator:
    return page.get_by_role("region", name=name, exact=True)


def outcomes(page: Page) -> Locator:
    return page.get_by_role("status", name="Outcomes")


def confirm(page: Page, name: str) -> None:
    button(page.get_by_role("dialog"), name).click()


def settled(page: Page, heading: str) -> None:
    expect(page.locator("h1")).to_contain_text(heading)
    expect(page.locator(".loading, .outdated")).to_have_count(0)
