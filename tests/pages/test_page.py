"""The page of one prediction, in a headless browser."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from planted import planted_game, smooth_table, table_game

import harsanyi as hs
from harsanyi._core.concepts import result_of

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 1 }} $a$ &amp;"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page of a result, and fails on any message, dialog or request."""
    trouble = []

    def open_page(result, **options):
        url = hs.report(result, tmp_path / "page.html").as_uri()
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url == url or trouble.append(request))
        page.goto(url)
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not trouble


def number(page, selector):
    return float(page.inner_text(selector).split()[0])


def test_masking_shows_the_summary_beside_the_model(show, tmp_path):
    values = smooth_table(12, 0)
    summary = hs.summarize(hs.explain(table_game(values)), size=12)
    page, mask = show(summary), np.ones(12, dtype=bool)
    first = int(next(iter(summary))[0][0][1:])
    for position in (first, (first + 1) % 12):
        page.click(f"button[data-variable='{position}']")
        mask[position] = False
        assert number(page, "#summary-output") == pytest.approx(summary(mask), abs=0.006)
        assert number(page, "#model-output") == pytest.approx(table_game(values)(mask), abs=0.006)
        off = [c for c, _ in summary if not all(mask[int(name[1:])] for name in c)]
        assert page.locator(".concept.off").count() == len(off) > 0
    page.click("#reset")
    assert page.locator(".off").count() == 0
    assert (tmp_path / "page.html").stat().st_size < 1_000_000


def test_hovering_lights_the_path(show):
    effects = {(0, 1, 2): 3.0, (0, 1, 3): 2.0, (4,): 1.0}
    page = show(hs.explain(planted_game(effects, 5)))
    page.hover(".concept >> nth=0")
    lit = page.locator(".graph .node.lit text").all_text_contents()
    assert sorted(lit) == ["&", "+3.00", "x0", "x1", "x2"]
    assert page.locator(".graph .edge.lit").count() == 5
    page.hover("h1")
    assert page.locator(".lit").count() == 0


def test_html_in_names_and_labels_stays_text(show):
    game = hs.tabular(lambda x: x.prod(axis=1), [1, 2, 3], baseline=0, names=HOSTILE)
    result = result_of(hs.explain(game))
    subject = replace(result.subject, target=HOSTILE[0], predicted=HOSTILE[0])
    page = show(hs.Concepts(replace(result, subject=subject)))
    for place in (".chips", "tbody", ".graph"):
        assert all(name in page.text_content(place) for name in HOSTILE)
    assert HOSTILE[0] in page.inner_text("h1")
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_it_reads_on_a_phone_without_scripts(show):
    labels = [f"{'long_name_' * 6}{i}" for i in range(6)]
    concepts = hs.explain(table_game(smooth_table(6, 1, draws=5), labels))
    page = show(concepts, java_script_enabled=False, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".concept").count() == len(hs.summarize(concepts))
    assert number(page, "#model-output") == pytest.approx(concepts.prediction, abs=0.006)


def test_a_wide_estimate_admits_what_it_did_not_measure(show):
    page = show(hs.explain(planted_game({(0, 69): 2.0, (5,): 1.0}, 70), budget=600))
    for position in (69, 1, 2, 3, 4):
        page.click(f"button[data-variable='{position}']")
    assert number(page, "#summary-output") == 1
    assert "not stored" in page.inner_text("#model-output")


def test_patches_are_drawn_and_masked(show):
    picture = np.random.default_rng(0).random((20, 30, 3))
    game = hs.image(lambda x: x[:, 0, 0, 0] * x[:, -1, -1, 0], picture, grid=2, baseline=0)
    page = show(hs.explain(game))
    assert page.locator(".thumb .member").count() == 2
    page.click(".patch[data-variable='3']")
    assert page.locator(".concept.off").count() == 1
    assert number(page, "#model-output") == 0


def test_words_are_marked_in_their_sentence(show):
    sentence = "not <b>bad</b> at  all"
    game = hs.text(lambda texts: [float("not" in t and "bad" in t) for t in texts], sentence)
    page = show(hs.summarize(hs.explain(game)))
    assert page.text_content(".sentence") == page.text_content(".context") == sentence
    assert page.locator("mark").count() == 2


def test_the_same_result_gives_the_same_page(tmp_path):
    concepts = hs.explain(table_game(smooth_table(5, 0)))
    pages = [hs.report(concepts, tmp_path / f"{i}.html").read_bytes() for i in range(2)]
    assert pages[0] == pages[1]
