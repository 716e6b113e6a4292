import shutil

import pytest

# Chromium otherwise calls its maker's servers at every start.
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
# The lowest WCAG contrast of any text against what lies behind it.
CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const light = (colours) => {
    for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (node) => node ? [...behind(node.parentElement), getComputedStyle(node).backgroundColor] : [];
  const hasText = (node) => [...node.childNodes].some((child) => child.data?.trim());
  const ratio = (node) => light(behind(node)) / light([getComputedStyle(node).color]);
  return Math.min(...[...document.querySelectorAll("main *")].filter(hasText).map(ratio).map((r) => r < 1 ? 1 / r : r));
}"""


def assert_readable(page):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(CONTRAST) >= 4.5
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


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
