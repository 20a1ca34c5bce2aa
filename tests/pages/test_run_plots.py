"""The model is a * (1 + [kind is "$x$"]), whose dividends have a closed form."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from pytest import approx

import harsanyi as hs

A, KIND, ODD = "$\\a{$", "_kind", "$x$"
X = pd.DataFrame({A: [1.0, 2, 3, 6] * 3, KIND: [ODD] * 4 + ["y"] * 8, "same": 5})
CENTRED, IS_ODD = X[A] - X[A].mean(), (X[KIND] == ODD) - 1 / 3
OWN, PAIR = CENTRED * 4 / 3, CENTRED * IS_ODD
PLOTS = {
    "beeswarm": lambda run, name: hs.plot.beeswarm(run),
    "own": lambda run, name: hs.plot.own_effect(run, name),
    "partners": lambda run, name: hs.plot.partners(run, name),
    "heatmap": lambda run, name: hs.plot.joint_effect(run, name),
    "lines": lambda run, name: hs.plot.joint_effect(run, name, kind="lines"),
}

pytestmark = pytest.mark.filterwarnings("error")


def model(rows):
    return rows[A] * (1 + (rows[KIND] == ODD))


@pytest.fixture(scope="module", params=["review", "explain_many"])
def run(request, tmp_path_factory):
    if request.param == "review":
        return hs.review(model, X)
    first = hs.tabular(model, X.iloc[0], background=X)
    return hs.explain_many(first.with_row, X, out=tmp_path_factory.mktemp("run"), n_jobs=1)


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_the_beeswarm_has_each_rows_shapley_value_and_names_categories(run):
    ax = hs.plot.beeswarm(run)
    assert texts(ax.get_yticklabels()) == [A, KIND, "same"]
    assert sorted(ax.collections[0].get_offsets()[:, 0]) == approx(sorted(OWN + PAIR / 2))
    assert texts(ax.texts) == ["y", ODD]


def test_own_effects_are_the_dividends_by_value(run):
    curve = hs.plot.own_effect(run, A).lines[0]
    assert curve.get_xydata() == approx(np.column_stack([X[A], OWN])[:4])
    ax = hs.plot.own_effect(run, KIND)
    assert texts(ax.get_yticklabels()) == [f"{ODD} (4 rows)", "y (8 rows)"]
    assert ax.lines[1].get_xdata() == approx([2, -1])


def test_partners_and_joint_effects_are_the_pairs_dividends(run):
    ax = hs.plot.partners(run, A)
    assert texts(ax.get_yticklabels()) == [KIND]
    assert ax.patches[0].get_width() == approx(PAIR.abs().mean())
    expected = np.array([PAIR[4:8], PAIR[:4]])
    ax = hs.plot.joint_effect(run, KIND)
    assert texts(ax.get_yticklabels()) == ["y", ODD]
    assert ax.collections[0].get_array().data == approx(expected.ravel())
    widths = [path.get_extents().width for path in ax.collections[0].get_paths()]
    assert min(widths[:4]) > max(widths[4:]), "the tiles of y have twice the rows"
    ax = hs.plot.joint_effect(run, KIND, A, kind="lines", own=True)
    assert ax.lines[1].get_ydata() == approx((model(X) - model(X).mean())[:4].tolist())
    assert texts(ax.get_legend().get_texts()) == [f"{KIND} = y", f"{KIND} = {ODD}"]


def test_a_constant_column_has_no_effect_and_no_partner(run):
    assert list(hs.plot.own_effect(run, "same").lines[0].get_xdata()) == [0]
    for plot in (hs.plot.partners, hs.plot.joint_effect):
        assert "same has no partner" in plot(run, "same").texts[0].get_text()


@pytest.fixture(scope="module", params=["one row", "many categories"])
def awkward(request):
    if request.param == "one row":
        return hs.review(model, X[:1], background=X)
    from sklearn.ensemble import HistGradientBoostingRegressor

    numbers = np.random.default_rng(0).normal(size=2100)
    numbers[::9] = np.nan
    kinds = pd.Categorical([f"{'long ' * 20}{i % 250}" for i in range(2100)])
    frame, y = pd.DataFrame({A: numbers, KIND: kinds}), np.nan_to_num(numbers) * (kinds.codes % 2)
    return hs.review(HistGradientBoostingRegressor(max_iter=2).fit(frame, y), frame)


@pytest.mark.parametrize("plot", PLOTS)
def test_awkward_data_gives_few_short_labels_and_a_legend_clear_of_the_data(awkward, plot):
    ax = PLOTS[plot](awkward, KIND)
    ax.figure.draw_without_rendering()
    labels = texts(ax.get_yticklabels())
    assert len(set(labels)) == len(labels) <= 20 and max(map(len, labels)) < 60
    assert ax.bbox.width > 2 * ax.figure.dpi
    if legend := ax.get_legend():
        assert legend.get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0
    if plot == "beeswarm" and len(awkward) > 1:
        assert "2,000 random rows of 2,100" in ax.texts[-1].get_text()


def test_a_skewed_column_fills_the_axis_and_a_logarithm_reads_in_per_cent():
    from sklearn.ensemble import HistGradientBoostingRegressor

    frame = pd.DataFrame({"gain": np.exp(np.linspace(0, 3, 200) ** 2.5), "b": np.arange(200) % 2})
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=5)
    run = hs.review(model.fit(frame, np.arange(200)), frame, name="rentals")
    ax = hs.plot.own_effect(run, "gain")
    ax.figure.draw_without_rendering()
    across = ax.transData.transform(np.asarray(ax.collections[0].get_offsets()))[:, 0]
    assert np.ptp(np.quantile(across, [0.05, 0.95])) > 0.7 * ax.bbox.width
    assert ax.get_ylabel() == "effect on rentals"
    ticks = dict(zip(texts(ax.get_yticklabels()), ax.get_yticks(), strict=True))
    assert len(ticks) >= 3 and all(label.endswith("%") for label in ticks), ticks
    assert [*ticks.values()] == approx([np.log1p(float(label[:-1]) / 100) for label in ticks])


def test_recurring_concepts_dependence_and_shares_show_the_runs_numbers(run):
    ax = hs.plot.recurring(run, top=1)
    assert texts(ax.get_yticklabels()) == [A]
    assert sum(bar.get_width() for bar in ax.patches) == approx(OWN.abs().mean())
    dots = np.vstack(
        [each.get_offsets() for each in hs.plot.dependence(run, (A, KIND)).collections]
    )
    assert sorted(dots[:, 1]) == approx(sorted(PAIR[PAIR != 0]))
    assert hs.plot.coverage(run).lines[0].get_ydata()[-1] == approx(1)
    ax = hs.plot.shares(hs.review(model, X[:8], background=X), KIND)
    assert sorted(bar.get_height() for bar in ax.patches) == approx([1 / 3, 0.5, 0.5, 2 / 3])


def test_bad_arguments_are_named(run):
    with pytest.raises(ValueError, match="kind must be one of"):
        hs.plot.joint_effect(run, A, kind="bars")
    with pytest.raises((KeyError, ValueError), match="height"):
        hs.plot.own_effect(run, "height")
    with pytest.raises(TypeError, match="result of review"):
        hs.plot.beeswarm(run[0])
