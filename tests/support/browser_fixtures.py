import shutil

import pytest

# Chromium otherwise calls its maker's servers at every start.
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: while Playwright runs, no other test on this thread can start an event loop."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A script error, a breach of the page's policy or a dialog fails the test. `page.urls` are its requests."""
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    page, troubles = browser.new_page(viewport={"width": 1240, "height": 900}), []
    page.set_default_timeout(60_000)
    page.urls = []
    page.on("request", lambda request: page.urls.append(request.url))
    page.on("pageerror", troubles.append)
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: "Content Security Policy" in message.text and troubles.append(message.text))
    yield page
    page.close()
    assert not troubles
