import shutil

import pytest

import harsanyi as hs

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def sizes():
    """A desktop's window and a phone's."""
    return [{"width": 1280, "height": 720}, {"width": 390, "height": 800}]


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a result, and fails on any message, dialog or request."""
    trouble = []

    def open_page(result, other=None, address="", **options):
        url = hs.report(result, tmp_path / "page.html", other=other).as_uri()
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url.startswith(url) or trouble.append(request))
        page.goto(url + address)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not trouble
