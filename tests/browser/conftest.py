"""One demo and one browser serve all tests. Each test has a tab, which must log no error."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from demo import ADMIN, PATIENCE, Demo, start
from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Page,
    Route,
    expect,
    sync_playwright,
)

ROOT = Path(__file__).parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
# The same as `ackwell`, and already built by `cargo test`.
PROGRAM = TARGET / "debug/stock"

expect.set_options(timeout=PATIENCE * 1000)


def pytest_addoption(parser: pytest.Parser) -> None:
    about = "take the console's files from the source folder, to spare a build"
    parser.addoption("--from-source", action="store_true", help=about)
    parser.addoption("--screenshots", type=Path, help="a folder for one of each page")


@pytest.fixture(scope="session")
def demo() -> Iterator[Demo]:
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        start(PROGRAM, Path(folder)) as running,
    ):
        yield running


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    # Without one on the PATH, Playwright takes its own (`playwright install chromium`).
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def screenshots(request: pytest.FixtureRequest) -> Path | None:
    folder: Path | None = request.config.getoption("screenshots")
    return folder


def from_source(route: Route) -> None:
    path = route.request.url.split("/console/", 1)[1]
    route.fulfill(path=ROOT / "worker/src/console/web" / path)


@pytest.fixture
def page(
    demo: Demo, browser: Browser, request: pytest.FixtureRequest
) -> Iterator[Page]:
    context = browser.new_context(base_url=demo.url, timezone_id="Asia/Kolkata")
    context.set_default_timeout(PATIENCE * 1000)
    if request.config.getoption("from_source"):
        context.route("**/console/**", from_source)
    page = context.new_page()
    errors: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # A refusal by the API is logged too, and is the page's to show.
        if message.type == "error" and "/api/" not in message.location["url"]:
            errors.append(message.text)

    page.on("console", note)
    page.on("pageerror", lambda error: errors.append(str(error.stack)))
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def visit(page: Page) -> Callable[[str], None]:
    """Opens a view as an admin."""
    page.add_init_script(f"sessionStorage.setItem('ackwell.token', '{ADMIN}')")

    def go(view: str) -> None:
        page.goto(f"/#/{view}")

    return go
