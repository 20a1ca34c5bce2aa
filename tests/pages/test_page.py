"""The page of one prediction, in a headless browser."""

from dataclasses import replace

import numpy as np
import pytest
from gated import gated_summary, gated_value, wide_result
from planted import planted_game, smooth_table, table_game

import harsanyi as hs

HOSTILE = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 1 }} $a$ &amp;"]
BOXES = "all => all.map(e => e.getBoundingClientRect().toJSON()).filter(box => box.width)"
PRESS = """positions => positions.forEach(i => document.querySelector(
    `#input [data-variable='${i}']`).dispatchEvent(new Event("click")))"""


def number(page, selector):
    return float(page.inner_text(selector).split()[0])


def near(value):
    return pytest.approx(value, abs=0.006)


def boxes(page, selector):
    return page.eval_on_selector_all(selector, BOXES)


def under(page, masked):
    """What the page says of the concepts and of the model, with only these variables masked."""
    page.evaluate(PRESS, masked)
    shown = number(page, "#summary-output"), page.inner_text("#model-output").split()[0]
    source = page.inner_text("#model-source")
    page.evaluate(PRESS, masked)
    return shown[0], None if shown[1] == "?" else float(shown[1]), source


def without(masked, n):
    return ~np.isin(np.arange(n), masked)


def test_masking_shows_the_summary_beside_the_model_and_moves_nothing(show, sizes, tmp_path):
    weights = np.random.default_rng(0).normal(size=(12, 4))

    def model(rows):
        return np.tanh(rows @ weights / 3).sum(axis=1)

    row, baseline = np.linspace(1, 2, 12), np.linspace(-0.5, 0.5, 12)
    summary = hs.summarize(hs.explain(hs.tabular(model, row, baseline=baseline)), size=12)
    page, first = show(summary), summary.names.index(next(iter(summary))[0][0])
    for size in sizes:
        page.set_viewport_size(size)
        mask = np.ones(12, dtype=bool)
        places = "all => all.map(e => [e.offsetLeft, e.offsetTop, e.offsetWidth, e.offsetHeight])"
        before = page.eval_on_selector_all(".chips button, .concept", places)
        for position in (first, (first + 1) % 12):
            page.click(f"button[data-variable='{position}']")
            mask[position] = False
            assert number(page, "#summary-output") == near(summary(mask))
            assert number(page, "#model-output") == near(model(np.where([mask], row, baseline))[0])
            off = [c for c, _ in summary if not all(mask[summary.names.index(v)] for v in c)]
            assert page.locator(".concept.off").count() == len(off) > 0
        assert page.eval_on_selector_all(".chips button, .concept", places) == before
        page.click("#reset")
        assert page.locator(".off").count() == 0
    assert (tmp_path / "page.html").stat().st_size < 300_000


def test_an_or_switches_off_with_its_last_variable(show):
    effects = {hs.AnyOf(0, 1, 2): 3.0, hs.AnyOf(0, 1, 3): 2.5, (0, 1): -2.0, (4,): 1.0}
    page = show(gated_summary(effects, 5))
    gates = [row.locator(".gate").all_inner_texts() for row in page.locator(".concept").all()]
    assert gates == [["or", "or"], ["or", "or"], ["&"], []]
    assert "&" not in page.inner_text(".lead")
    for last, off in enumerate([["-2.00"], ["-2.00"], ["+3.00", "-2.00"]]):
        page.click(f"button[data-variable='{last}']")
        assert number(page, "#summary-output") == gated_value(effects, np.arange(5) > last)
        assert page.locator(".concept.off .effect").all_inner_texts() == off
        drawn = page.locator(".wide .node.off[data-path] text:last-child").all_text_contents()
        assert drawn == off
    page.hover(".concept >> nth=1")
    lit = page.locator(".wide .node.lit text").all_text_contents()
    assert sorted(lit) == ["+2.50", "or", "or", "x0", "x1", "x3"]
    assert page.locator(".wide .edge.lit[stroke-dasharray]").count() == 4
    page.hover("h1")
    assert page.locator(".lit").count() == 0


def test_all_fits_and_what_is_pointed_at_is_in_sight(show, sizes):
    labels = [f"{'long_name_' * 6}{i}" for i in range(7)]
    concepts = hs.explain(table_game(smooth_table(7, 1, draws=5), labels))
    page = show(hs.summarize(concepts, size=32))
    for size in sizes:
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") == size["width"]
        for outer, inner in (("#graph", "text"), ("#concepts", "tbody td"), ("#input", "button")):
            (frame,) = boxes(page, outer)
            for box in boxes(page, f"{outer} {inner}"):
                assert frame["left"] <= box["left"] and box["right"] <= frame["right"]
        assert min(box["height"] for box in boxes(page, "#graph text")) >= 11
        assert len(boxes(page, ".concept .number")) == 32 * 5

        page.focus(".concept >> nth=31")
        for _ in range(8):
            page.keyboard.press("Shift+Tab")
            (focused,), (panel,) = boxes(page, ":focus"), boxes(page, ".panel")
            assert focused["top"] >= panel["bottom"]
            page.wait_for_function("() => inSight(document.activeElement)")
            page.evaluate("() => new Promise(requestAnimationFrame)")
            path = boxes(page, "#lens .node") or boxes(page, "#graph .node.lit")
            assert len(path) == len(page.get_attribute(":focus", "data-path").split())
            assert all(panel["bottom"] <= b["top"] <= b["bottom"] <= size["height"] for b in path)


def test_names_stay_text_and_keep_their_order(show):
    labels = [*HOSTILE, "גיל", "עיר"]
    game = hs.tabular(lambda x: x.prod(axis=1), [1, 2, 3, 52, 7], baseline=0, names=labels)
    result = hs.summarize(hs.explain(game))
    subject = replace(result.subject, target=HOSTILE[0], predicted=HOSTILE[0])
    page = show(replace(result, subject=subject))
    for place in (".chips", "tbody", ".graph"):
        assert all(name in page.text_content(place) for name in HOSTILE)
    assert HOSTILE[0] in page.inner_text("h1")
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)
    left_of = """(element, letter) => {
        const range = new Range(), start = element.textContent.indexOf(letter);
        range.setStart(element.firstChild, start), range.setEnd(element.firstChild, start + 1);
        return range.getBoundingClientRect().left;
    }"""
    label = page.locator(".part", has_text="גיל")
    assert label.evaluate(left_of, "ג") < label.evaluate(left_of, "5")


def test_it_reads_without_scripts_and_shows_baselines(show):
    row, baseline = {"age": 52.0, "kids": 3.0}, {"age": 38.5, "kids": 3.0}
    concepts = hs.explain(hs.tabular(lambda x: x.age * x.kids / 100, row, baseline=baseline))
    page = show(concepts, java_script_enabled=False)
    assert [tile.split("\n") for tile in page.locator(".chips button").all_inner_texts()] == [
        ["age", "52", "baseline 38.5"],
        ["kids", "3", "no effect: equals its baseline"],
    ]
    assert "may still depend on it" in page.inner_text("main")
    assert number(page, "#model-output") == near(1.56)


def test_an_estimate_says_what_it_measured_and_what_it_guesses(show):
    game = planted_game({(0, 69): 2.0, (5,): 1.0}, 70)
    page = show(hs.explain(game, budget=600))
    for masked in ([0], [5], [69], [33], [69, 1, 2, 3, 4]):
        concepts, model, source = under(page, masked)
        assert concepts == model == near(game(without(masked, 70)))
    assert "estimated" in source
    assert page.locator("#concepts dt").all_inner_texts() == ["se", "confidence"]


def test_a_summary_of_an_estimate_has_an_output_for_each_variable_masked(show):
    game = planted_game({(0, 69): 2.0, (5,): 1.0, (7,): 0.1}, 70)
    page = show(hs.summarize(hs.explain(game, budget=300), size=2))
    for variable in range(0, 70, 7):
        assert under(page, [variable])[1] == near(game(without([variable], 70)))
    assert under(page, [1, 2, 3, 4])[1] is None


@pytest.mark.parametrize("count", [2000, 12_500])
def test_a_wide_exact_result_stays_small_and_true(count, show, tmp_path):
    rng = np.random.default_rng(0)
    sets = {tuple(sorted(set(row))) for row in rng.integers(0, 500, (count, 3)).tolist()}
    effects = {(1, 499): 30.0, (2,): -20.0} | {key: rng.normal() / 100 for key in sorted(sets)}
    page = show(wide_result(effects, 500))
    assert "read exactly" in page.inner_text("#trust")
    assert page.locator(".chips button:visible").count() < 25
    assert page.locator(".wide .node").count() < 25
    for masked in [[499], [250], [1, 2]] + [list(range(0, 500, 3))] * (count < 12_000):
        truth = sum(effect for key, effect in effects.items() if set(key).isdisjoint(masked))
        assert under(page, masked)[1] == near(truth)
    assert (tmp_path / "page.html").stat().st_size < 400_000


def test_patches_are_masked_by_mouse_and_keyboard(show):
    picture = np.random.default_rng(0).random((20, 30, 3))
    game = hs.image(lambda x: x[:, 0, 0, 0] * x[:, -1, -1, 0], picture, grid=2, baseline=0)
    page = show(hs.summarize(hs.explain(game)))
    assert page.locator(".thumb .member").count() == 2
    page.click(".patch[data-variable='3']")
    assert page.locator(".concept.off").count() == 1
    assert number(page, "#model-output") == 0
    page.evaluate("addEventListener('keydown', (e) => (window.scrolls = !e.defaultPrevented))")
    page.press(".patch[data-variable='3']", "Space")
    assert page.locator(".off").count() == 0
    assert page.evaluate("window.scrolls") is False


def test_words_are_marked_in_their_sentence(show):
    sentence = "not <b>bad</b> at  all"
    game = hs.text(lambda texts: [float("not" in t and "bad" in t) for t in texts], sentence)
    page = show(hs.summarize(hs.explain(game)))
    assert page.text_content(".sentence") == page.text_content(".context") == sentence
    assert page.locator("mark").count() == 2


def test_an_effect_against_its_dividend_gets_a_caution(tmp_path):
    summary = gated_summary({(1,): 5.0, (0,): 2.0}, 2, dividends=[4.0, -0.2])
    rows = (
        hs.report(summary, tmp_path / "page.html")
        .read_text()
        .split("</tbody>")[0]
        .split('<tr class="concept')[1:]
    )
    assert [(">x0<" in row, "stands for others" in row) for row in rows] == [
        (False,) * 2,
        (True,) * 2,
    ]


def test_a_sampled_background_is_stated(tmp_path):
    rows = np.random.default_rng(0).normal(size=(300, 2))
    game = hs.tabular(lambda x: x[:, 0], [1.0, 2], background=rows, masking="marginal", samples=25)
    text = hs.report(hs.summarize(hs.explain(game)), tmp_path / "page.html").read_text()
    assert "25 background rows, drawn from 300" in text
    error = float(text.split("move an effect by about ")[1].split()[0])
    assert error == pytest.approx(1 / np.sqrt(25), rel=0.4)


def test_the_same_result_gives_the_same_page(tmp_path):
    concepts = hs.explain(table_game(smooth_table(3, 0)))
    pages = [hs.report(concepts, tmp_path / f"{i}.html").read_bytes() for i in range(2)]
    assert pages[0] == pages[1]


def test_a_variable_in_no_concept_still_shows_its_shapley_value(show):
    concepts = hs.explain(planted_game({(0,): 5.0, (1, 2): 0.4}, 3))
    page = show(hs.summarize(concepts, size=1))
    assert page.locator("#shapley .effect").all_inner_texts() == ["+5.00", "+0.20", "+0.20"]


def test_a_logarithm_reads_as_amounts_and_per_cent(show):
    concepts = hs.explain(planted_game({(): np.log(100), (0,): np.log(1.5)}, 2))
    subject = replace(concepts.subject, unit="margin", link="log", name="rentals")
    page = show(replace(concepts, subject=subject))
    assert page.inner_text("h1") == "Why the model predicts 150 for rentals"
    assert "+50%" in page.inner_text(".concept")
    page.click("button[data-variable='0']")
    assert page.inner_text("#model-output span") == "100 rentals"


def test_the_curve_of_faithfulness_has_the_summarys_gates():
    concepts = hs.explain(table_game(smooth_table(6, 0)))
    summary = hs.summarize(concepts, size=5, gates="and-or")
    for ax in (
        hs.plot.faithfulness(summary),
        hs.plot.faithfulness(concepts, size=5, gates="and-or"),
    ):
        assert ax.lines[0].get_ydata()[-1] == pytest.approx(summary.r2)


def test_a_concept_at_the_windows_edge_shows_its_path_and_a_narrow_panel_is_whole(show):
    game = planted_game({(0, 69): 2.0, (5,): 1.0}, 70)
    page = show(hs.explain(game, budget=600), viewport={"width": 360, "height": 640})
    page.eval_on_selector(".concept", "e => scrollBy(0, e.getBoundingClientRect().top - 630)")
    page.mouse.move(100, 635)
    assert boxes(page, "#lens .node")
    page.evaluate(PRESS, [69, 1, 2, 3, 4])
    assert "estimated" in page.inner_text("#model-source")
    assert page.eval_on_selector("#model-source", "e => e.scrollWidth <= e.clientWidth")
