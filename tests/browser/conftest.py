"""Real Chromium, which may load nothing but the test's own files and servers.

Each test leaves screenshots in its folder. `--basetemp DIR` says where.
"""

import shutil
from urllib.parse import urlsplit

import pytest

NAMES = ("chromium", "chromium-browser", "google-chrome")
# No name resolves, so Chromium's own background requests go nowhere.
OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, NAMES)), None)
    assert path, f"one of {', '.join(NAMES)} must be on the PATH"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=[OFFLINE])


@pytest.fixture
def page(browser):
    """Yield a new user's tab, which can reach this machine only."""
    context = browser.new_context(viewport={"width": 1500, "height": 950})
    context.set_default_timeout(120_000)
    context.route(
        lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), lambda route: route.abort()
    )
    yield context.new_page()
    context.close()
