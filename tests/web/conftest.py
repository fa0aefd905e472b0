import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.programs import require_program

expect.set_options(timeout=30_000)


# Playwright's event loop occupies the thread, so it must stop before the tests of other modules run.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.fixture
def page(browser):
    """A page on which any script error or Content-Security-Policy violation fails the test."""
    errors = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and errors.append(message.text),
        )
        yield page
    assert errors == []
