from urllib.parse import urlsplit

import pytest

from tests.support.browser import PATIENCE_MS, chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A new visitor. The test fails if a script throws, or anything is sought from elsewhere."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE_MS)
    addresses, faults = [], []
    context.on("request", lambda request: addresses.append(request.url))
    context.on("weberror", lambda error: faults.append(error.error))
    # The server's content policy stops an outside request before it is made, and logs it.
    context.on("console", lambda log: "Content Security" in log.text and faults.append(log.text))
    yield context.new_page()
    context.close()
    hosts = {urlsplit(address.removeprefix("blob:")).hostname for address in addresses}
    assert hosts - {None} == {"127.0.0.1"}
    assert faults == []
