import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
FLAGS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-site-isolation-trials",  # Every page can then use the same process.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


@pytest.fixture(scope="package")
def browser():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(scope="package")
def shared_tab(browser):
    """A new tab costs more than most tests do."""
    tab = browser.new_page()
    tab.set_default_timeout(60_000)
    return tab


@pytest.fixture
def page(shared_tab):
    """A tab on which no script may fail, and which may ask only for files and loopback."""
    errors, addresses = [], []
    listeners = {
        "pageerror": lambda error: errors.append(error.message),
        "request": lambda request: addresses.append(request.url),
    }
    for event, listener in listeners.items():
        shared_tab.on(event, listener)
    shared_tab.set_viewport_size({"width": 1280, "height": 800})
    shared_tab.emulate_media(color_scheme="light")
    yield shared_tab
    for event, listener in listeners.items():
        shared_tab.remove_listener(event, listener)
    shared_tab.evaluate("() => { try { localStorage.clear() } catch {} }")
    shared_tab.goto("about:blank")
    assert not errors
    assert all(one.startswith(("file:", "http://127.0.0.1:")) for one in addresses), addresses
