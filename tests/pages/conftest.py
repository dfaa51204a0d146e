import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser():
    if not (path := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A tab on which no script may fail, and which may ask only for files and loopback."""
    page, trouble = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", trouble.append)

    def refuse(route):
        trouble.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(("file:", "http://127.0.0.1:")), refuse)
    yield page
    page.close()
    assert not trouble
