"""A review's page in Firefox, which Mozilla's own driver steers since Playwright cannot."""

import base64
import io
import shutil

import numpy as np
import pandas as pd
import pytest

import harsanyi as hs

marionette = pytest.importorskip("marionette_driver.marionette")
pypdf = pytest.importorskip("pypdf")
DATA = pd.DataFrame(np.random.default_rng(0).integers(0, 5, (60, 3)), columns=["a", "b", "c"])
WHEN_READY = """const [done] = arguments;
    const check = () => document.body.matches(".ready") ? done() : setTimeout(check, 50);
    check();"""


def model(rows):
    return rows.a * rows.b + 2.0 * rows.c


@pytest.fixture(scope="module")
def firefox():
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("no Firefox on PATH")
    driver = marionette.Marionette(bin=program, headless=True, port=0, gecko_log="-")
    driver.start_session()
    yield driver
    driver.cleanup()


def test_a_review_shows_the_models_numbers_fits_and_prints(firefox, tmp_path):
    def texts(selector):
        return [found.text for found in firefox.find_elements("css selector", selector)]

    page = hs.report(hs.review(model, DATA), tmp_path / "page.html")
    firefox.navigate(f"{page.as_uri()}#row-7")
    firefox.execute_async_script(WHEN_READY)
    for width in (1280, 450):  # Firefox has no narrower window
        firefox.set_window_rect(width=width, height=800)
        masked, *_, output = map(float, texts("#view .card strong"))
        assert (masked, output) == pytest.approx((model(DATA).mean(), model(DATA)[7]), abs=0.01)
        assert firefox.execute_script("return document.body.scrollWidth <= innerWidth")

    printed = firefox._send_message("WebDriver:Print", {}, key="value")
    sheets = pypdf.PdfReader(io.BytesIO(base64.b64decode(printed))).pages
    text = " ".join(" ".join(sheet.extract_text() for sheet in sheets).split())
    assert text.count("Position 7 in the data") == text.count("Variable 1 of 3") == 1
    assert "Close" not in text and "Open any row" not in text
