import numpy as np
import pytest
from gated import gated_summary
from matplotlib import pyplot
from planted import planted_game, smooth_table, table_game
from pytest import approx

import harsanyi as hs

PLOTS = ["bars", "waterfall", "sparsity", "faithfulness", "orders", "graph"]
SMALL = {
    "one variable": lambda: table_game(np.array([1.0, 3])),
    "two": lambda: table_game(smooth_table(2, 0)),
    "three, with draws": lambda: table_game(smooth_table(3, 0, draws=4)),
    "a constant model": lambda: table_game(np.full(32, 0.1)),
    "a row at its baseline": lambda: hs.tabular(lambda x: np.exp(x.sum(1)), [1, 1], baseline=1),
}


@pytest.fixture
def ax():
    yield pyplot.subplots()[1]
    pyplot.close("all")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", SMALL)
def test_small_cases_work_all_the_way(case, ax, tmp_path):
    game = SMALL[case]()
    concepts = hs.explain(game)
    summary = hs.summarize(concepts)
    for result in (concepts, summary, hs.summarize(concepts, method="prune")):
        assert result.r2 >= 0.95
        assert hs.and_or_graph(result)(np.zeros(len(game.names))) == approx(concepts[()])
        assert "nan" not in str(result)
    shown = concepts if len(game.names) == 2 else summary
    assert "nan" not in hs.report(shown, tmp_path / "page.html").read_text()
    for name in PLOTS:
        ax.clear()
        assert getattr(hs.plot, name)(summary, ax=ax) is ax
        ax.figure.draw_without_rendering()


@pytest.mark.parametrize("name", ["bars", "waterfall", "graph"])
def test_names_are_whole_and_no_formulas(name, ax):
    labels = ["$\\nonsense{$", "n" * 60]
    getattr(hs.plot, name)(hs.explain(planted_game({(0, 1): 1.0}, 2, labels)), ax=ax)
    ax.figure.draw_without_rendering()
    assert all(any(text in tick.get_text() for tick in ax.get_yticklabels()) for text in labels)


def test_bars_show_effects_values_and_intervals(ax):
    game = hs.tabular(lambda x: x.age * 2 - x.kids, {"age": 52.0, "kids": 3.0}, baseline=0)
    concepts = hs.explain(hs.perturb(game))
    frame = concepts.to_frame(top=2)
    hs.plot.bars(concepts, top=2, ax=ax)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [
        "age = 52 (vs 0)",
        "kids = 3 (vs 0)",
    ]
    assert [bar.get_width() for bar in ax.patches] == approx(list(frame.effect))
    spans = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert spans == approx(frame[["low", "high"]].to_numpy())


def test_the_waterfall_ends_at_the_prediction(ax):
    values = smooth_table(7, 0)
    hs.plot.waterfall(hs.summarize(hs.explain(table_game(values)), size=5, method="prune"), ax=ax)
    assert ax.patches[0].get_x() == approx(values[0])
    assert ax.patches[-1].get_x() + ax.patches[-1].get_width() == approx(values[-1])


def test_curves_hold_the_results_numbers(ax):
    concepts = hs.explain(table_game(smooth_table(6, 0).astype(np.float32)))
    hs.plot.faithfulness(concepts, size=9, ax=ax)
    assert ax.lines[1].get_ydata()[4] == approx(hs.summarize(concepts, size=5, method="prune").r2)
    ax.clear()
    hs.plot.orders({"_a$": concepts}, ax=ax)
    assert ax.lines[1].get_ydata() == approx(hs.metrics.rounding_floor(concepts).to_numpy())
    assert ax.get_legend().get_texts()[0].get_text() == "_a$"


def test_highlight_marks_words_and_patches(ax):
    game = hs.text(lambda texts: [float("not" in t and "bad" in t) for t in texts], "not so bad")
    hs.plot.highlight(hs.summarize(hs.explain(game)), ax=ax)
    assert [text.get_text() for text in ax.texts if text.get_color() == "white"] == ["not", "bad"]
    game = hs.image(lambda x: x[:, 0, 0, 0], np.full((8, 8, 3), 0.2), grid=2, baseline=0)
    shown = hs.plot.highlight(hs.summarize(hs.explain(game))).images[0].get_array()
    assert shown[0, 0, 0] < shown[-1, -1, 0]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_every_plot_tells_the_gates_apart_without_colour(ax):
    effects = {hs.AnyOf(0, 1): 2.0, (0, 1): 1.0}
    summary = gated_summary(effects, 2, text="a b", spans=((0, 1), (2, 3)))
    for plot in (hs.plot.bars, hs.plot.waterfall):
        plot(summary, ax=ax)
        assert [bool(bar.get_hatch()) for bar in ax.patches] == [True, False]
        ticks = [tick.get_text() for tick in ax.get_yticklabels() if "x0" in tick.get_text()]
        assert ticks == ["any of: x0 | x1", "x0 & x1"]
        ax.clear()
    hs.plot.graph(summary, ax=ax)
    heights = {text.get_text(): text.get_position()[1] for text in ax.texts}
    assert heights["or"] == heights["+2.00"] != heights["&"] == heights["+1.00"]
    ax.clear()
    hs.plot.highlight(summary, ax=ax)
    assert {"+2.00 any of", "+1.00 all of"} <= set(texts(ax))
    assert [box.get_fill() for box in ax.patches] == [False, False, True, True]


def test_remarks_name_an_opposed_sign_and_an_idle_variable(ax):
    hs.plot.bars(gated_summary({(1,): 5.0, (0,): 2.0}, 2, dividends=[4.0, -0.2]), ax=ax)
    assert texts(ax)[:2] == ["+5.00", "+2.00†"] and "other sign" in texts(ax)[2]
    ax.clear()
    game = hs.tabular(lambda x: x.age + x.kids, {"age": 52.0, "kids": 0.0}, baseline=0)
    hs.plot.bars(hs.explain(game), ax=ax)
    assert "equal to the baseline: kids." in texts(ax)[-1]


def test_a_legend_covers_nothing():
    concepts = hs.explain(table_game(smooth_table(3, 0).astype(np.float32)))
    several = {f"a model with a long name, {i}": concepts for i in range(4)}
    for ax in (hs.plot.orders(several), hs.plot.faithfulness(concepts)):
        ax.figure.draw_without_rendering()
        legend = ax.get_legend().get_window_extent()
        assert 0 <= legend.y0 < legend.y1 <= ax.xaxis.label.get_window_extent().y0
        assert legend.x1 <= ax.figure.bbox.x1
    pyplot.close("all")


def test_right_to_left_text_keeps_its_order(ax):
    game = hs.tabular(lambda x: x[:, 0], [52.0], baseline=0, names=["גיל"])
    hs.plot.bars(hs.explain(game), ax=ax)
    assert ax.get_yticklabels()[0].get_text() == "\u2068גיל\u2069 = 52 (vs 0)"
    ax.clear()
    game = hs.text(lambda batch: [float("לא" in text) for text in batch], "לא רע")
    hs.plot.highlight(hs.explain(game), ax=ax)
    across = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert across["לא"] > across["רע"]
