"""Marginal masking and null variables, against brute force and shap."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx
from scipy import sparse

import harsanyi as hs


def curved(x):
    x = np.nan_to_num(np.asarray(x.toarray() if sparse.issparse(x) else x, dtype=float), nan=-1)
    return np.sin(x @ np.linspace(0.3, 1.1, x.shape[1])) + x[:, 0] * x[:, -1]


def by_row(fn, row, data, masks):
    """(background rows, masks), with nothing shared."""
    return np.array([fn(np.where(masks, row, other)) for other in data])


def dividends(values):
    """By the definition."""
    masks = all_masks(values.shape[-1].bit_length() - 1)
    inside = (masks[:, None] <= masks[None]).all(axis=2)
    return values @ (inside * (-1.0) ** (masks.sum(axis=1)[None] + masks.sum(axis=1)[:, None]))


def effects(concepts):
    return np.array([concepts[()], *(effect for _, effect in concepts)])


def marginal(fn, row, data, **options):
    return hs.tabular(fn, row, background=data, **options)


def recorded(fn):
    seen = []
    return lambda x: seen.append(np.array(x)) or fn(x), seen


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize("seed", range(6))
def test_dividends_are_those_of_the_mean_over_rows(form, seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(1, 7))
    data = rng.integers(0, rng.integers(1, 30, n) ** (seed % 3) + 1, (rng.integers(1, 30), n)) / 2
    data[rng.random(data.shape) < 0.1] = np.nan
    table = form(data)
    row = table.iloc[0] if form is pd.DataFrame else table[0]
    game, masks = marginal(curved, row, table), all_masks(n)
    truth = by_row(curved, data[0], data, masks).mean(axis=0)
    assert game(masks) == approx(truth)
    assert effects(hs.explain(game)) == approx(dividends(truth), abs=1e-10)


def test_the_score_is_averaged_and_shapley_values_are_shaps():
    shap = pytest.importorskip("shap")
    from sklearn.ensemble import GradientBoostingClassifier

    data = np.random.default_rng(0).integers(0, 4, (60, 5)).astype(float)
    model = GradientBoostingClassifier(n_estimators=8, random_state=0).fit(data, curved(data) > 2)
    game = marginal(
        lambda x: model.predict_proba(x), data[3], data, output="probabilities", target=1
    )
    theirs = shap.TreeExplainer(model, data, feature_perturbation="interventional")
    ours = hs.shapley_values(hs.explain(game))
    assert list(ours) == approx(list(theirs.shap_values(data[3])), abs=1e-6)


def test_a_frame_keeps_its_dtypes_and_groups_move_together():
    frame = pd.DataFrame(
        {
            "job": pd.Categorical(["cook", "nurse", "pilot"], ["pilot", "nurse", "cook"]),
            "town": pd.array(["Oslo", "Lima", None], dtype="string"),
            "note": pd.Series(["a", None, "c"], dtype=object),
            "kids": pd.array([0, None, 3], dtype="Int64"),
            "born": pd.to_datetime(["1990-01-02", "1980-05-06", "1970-01-01"]),
            "age": [20, 30, 40],
        }
    )
    seen = []

    def model(batch):
        seen.append(batch)
        return (batch.age * (batch.job == "cook")).to_numpy()

    concepts = hs.explain(marginal(model, frame.iloc[0], frame, groups={"g": ["job", "born"]}))
    assert concepts["g", "age"] == approx(20 - 30 - 20 / 3 + 20 / 3)
    for batch in seen:
        pd.testing.assert_series_equal(batch.dtypes, frame.dtypes)
        assert set(zip(batch.job, batch.born, strict=True)) <= set(
            zip(frame.job, frame.born, strict=True)
        )


@pytest.mark.parametrize(("n", "budget"), [(9, None), (13, None), (12, 900)])
def test_each_distinct_input_is_scored_once(n, budget, caplog):
    rng = np.random.default_rng(n)
    data = np.column_stack([rng.integers(0, 4, (100, n - 1)), rng.normal(size=100)])
    fn, seen = recorded(lambda x: x.sum(axis=1))
    game = marginal(fn, data[0], data)
    seen.clear()
    concepts = hs.explain(game, budget=budget)
    inputs = np.vstack(seen)
    assert len(np.unique(inputs @ rng.normal(size=n))) == len(inputs)
    announced = caplog.text.split("at most ")[1].split()[0]
    assert len(inputs) <= int(announced.replace(",", ""))
    assert list(hs.shapley_values(concepts)) == approx(list(data[0] - data.mean(axis=0)), abs=1e-6)


def test_the_sample_and_its_error_are_stated():
    data = np.random.default_rng(0).normal(size=(400, 3))
    game = marginal(curved, data[0], data, samples=40, seed=3)
    concepts, sample = hs.explain(game), game.reference.rows.batch()
    assert sample.shape == (40, 3) and np.isin(sample, data).all()
    each = dividends(by_row(curved, data[0], sample, all_masks(3)))[:, 1:]
    error = (each.std(axis=0, ddof=1) * np.sqrt((1 - 40 / 400) / 40)).max()
    stated = json.loads(concepts.to_json())
    assert (stated["background_rows"], stated["background_population"]) == (40, 400)
    assert stated["sample_error"] == approx(error)
    assert "40 of the 400 background rows" in str(concepts) and f"{error:.2g}" in str(concepts)
    assert concepts == hs.explain(marginal(curved, data[0], data, samples=40, seed=3))
    assert concepts[0] != hs.explain(marginal(curved, data[0], data, samples=40))[0]
    assert len(marginal(curved, data[0], data).reference.rows) == 100
    whole = hs.explain(marginal(curved, data[0], data, samples=1000))
    assert json.loads(whole.to_json())["sample_error"] == 0


def test_a_wide_row_is_estimated_and_resumed():
    data = np.random.default_rng(0).normal(size=(300, 17))
    data[:, 5] = 1
    game = marginal(lambda x: x[:, 0] * x[:, 1] + x[:, 16], data[0], data)
    first = hs.explain(game, budget=150)
    second = hs.explain(game, budget=250, resume=first)
    masks = np.random.default_rng(1).random((50, 17)) < 0.5
    assert not second.exact and second(masks) == approx(game(masks), abs=1e-6)
    assert 0.05 < json.loads(second.to_json())["sample_error"] < 0.3
    assert hs.summarize(second).r2 > 0.9


def test_draws():
    torch = pytest.importorskip("torch")
    from harsanyi import bayes

    weights = torch.randn(3, 1, 4, generator=torch.Generator().manual_seed(0))
    module = torch.nn.Linear(4, 1, bias=False)
    model = bayes.from_samples(module, {"weight": weights})
    data = np.random.default_rng(0).integers(0, 3, (20, 4)).astype(np.float32)
    game, masks = marginal(model, data[0], data, output="value"), all_masks(4)
    truth = weights[:, 0].numpy() @ np.where(masks, data[0], data.mean(axis=0)).T
    assert game(masks) == approx(truth, abs=1e-5)
    concepts = hs.explain(game)
    assert concepts.draws == 3 and concepts(masks) == approx(truth.mean(axis=0), abs=1e-5)


def test_memory_does_not_grow_with_the_rows():
    data = np.random.default_rng(0).normal(size=(200, 13))

    def peak(rows):
        game = marginal(lambda x: x[:, 0], data[0], data, samples=rows)
        tracemalloc.start()
        hs.explain(game)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(200) < 1.2 * peak(25)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"background": np.ones((0, 2))}, "at least one row"),
        ({"background": pd.DataFrame({"a": [], "b": []})}, "no rows"),
        ({"baseline": 0}, "needs real rows. Pass background="),
        ({"background": np.eye(2), "baseline": 0}, "baseline=.*marginal"),
        ({"background": np.eye(2), "tau": 0.5}, "tau=.*marginal"),
        ({"background": np.eye(2), "samples": 0}, "at least 1"),
        ({"background": np.eye(2), "samples": 5, "masking": "baseline"}, "samples=.*baseline"),
        ({"background": np.eye(2), "background_weight": [1]}, "each of the 2 rows"),
        ({"background": np.eye(2), "background_weight": [1, -1]}, "is -1 for row 1"),
        ({"background": np.eye(2), "background_weight": [0, 0]}, "0 for every row"),
        ({"background": np.eye(2), "masking": "mean"}, "'baseline', 'marginal'"),
    ],
)
def test_what_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        hs.tabular(curved, [1.0, 2.0], **{"masking": "marginal"} | options)


def test_a_background_alone_means_marginal_masking_and_a_baseline_or_tau_one_row():
    data = np.array([[0.0, 1], [0, 3], [9, 2]])

    def masked(**options):
        return hs.tabular(lambda x: (x[:, 0] > 1) * 1.0, data[0], background=data, **options)(
            [0, 0]
        )

    assert masked() == masked(categorical=[0]) == approx(1 / 3)
    assert masked(masking="baseline") == masked(baseline="mean") == masked(tau=9) == 1
    assert masked(baseline="median") == 0


def test_real_rows_stand_in_for_codes_whole_numbers_and_days():
    frame = pd.DataFrame({"code": [1, 10, 10, 1], "day": pd.date_range("2024-01-01", periods=4)})

    def strict(batch):
        assert batch["code"].dtype == np.int64 and batch["code"].isin([1, 10]).all()
        return batch["code"] + batch["day"].dt.day

    concepts = hs.explain(hs.tabular(strict, frame.iloc[0], background=frame))
    assert (concepts["code"], concepts["day"]) == approx((1 - 5.5, 1 - 2.5))


@pytest.mark.parametrize("samples", [None, 7])
@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_whole_number_weights_equal_repeated_rows(form, samples):
    rng = np.random.default_rng(0)
    data, weights = rng.normal(size=(12, 3)), rng.integers(0, 5, 12)
    repeated = marginal(curved, data[0], form(data.repeat(weights, axis=0)), samples=samples)
    weighted = marginal(curved, data[0], form(data), background_weight=weights, samples=samples)
    first, second = hs.explain(repeated), hs.explain(weighted)
    assert effects(second) == approx(effects(first))
    assert str(second) == str(first)
    assert np.ravel(weighted.baseline) == approx(np.ravel(repeated.baseline))


def test_a_sample_by_fractional_weights_states_an_error_that_covers_the_truth():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(300, 1))
    weights = np.exp(data[:, 0])
    truth, scaled = np.average(data[:, 0], weights=weights), []
    whole = marginal(np.ravel, data[0], data, background_weight=weights, samples=300)
    assert whole([0]) == approx(truth)
    for seed in range(40):
        found = hs.explain(marginal(np.ravel, data[0], data, background_weight=weights, seed=seed))
        scaled.append((found[()] - truth) / found.fidelity.sample_error)
    assert 0.7 < np.sqrt(np.mean(np.square(scaled))) < 1.3


@pytest.mark.parametrize("masking", ["marginal", "baseline"])
def test_a_batch_that_runs_out_of_memory_is_halved(masking):
    def cramped(x):
        if len(x) > 20:
            raise MemoryError
        return curved(x)

    data = np.random.default_rng(0).normal(size=(30, 6))
    roomy, small = (marginal(fn, data[0], data, masking=masking) for fn in (curved, cramped))
    assert effects(hs.explain(small)) == approx(effects(hs.explain(roomy)))
    assert small(all_masks(6)) == approx(roomy(all_masks(6)))


@pytest.mark.parametrize("form", [np.array, lambda data: pd.DataFrame(data).astype({1: int})])
def test_numbers_move_under_marginal_masking(form):
    data = np.random.default_rng(0).integers(0, 9, (20, 2)) * 1.0
    game = marginal(curved, data[0], form(data))
    assert np.ravel(game.baseline) == approx(data.mean(axis=0))
    noisy = hs.perturb(game, sigma=1e-3, draws=3)(all_masks(2))
    assert noisy[:, 0] == approx(curved(data).mean())
    assert np.ptp(noisy[:, -1]) > 0 and noisy[:, -1] == approx(curved(data[:1])[0], abs=0.05)
    learned = hs.learn_baseline(game, steps=4)
    twin = hs.learn_baseline(marginal(curved, data[0], form(data), masking="baseline"), steps=4)
    assert hs.explain(learned) == hs.explain(twin)


def test_background_rows_that_give_nan_are_left_out_and_the_row_itself_is_named():
    data = np.array([[1.0, 1], [2, 2], [3, np.nan]])
    with pytest.warns(hs.HarsanyiWarning, match="leaves out 1 of its 3 rows"):
        game = marginal(lambda x: x.sum(axis=1), data[0], data)
    assert game([0, 0]) == 3
    with pytest.warns(hs.HarsanyiWarning), pytest.raises(ValueError, match="NaN for the mask"):
        game.with_row(data[2])


@pytest.mark.parametrize("n", [6, 30, 700])
def test_null_variables_cost_nothing(n, tmp_path):
    row, live = np.zeros(n), [0, 2, n - 1]
    row[live] = 1, 2, 3
    fn, seen = recorded(curved)
    game = hs.tabular(fn, row, baseline=0)
    seen.clear()
    concepts = hs.explain(game)
    assert concepts.exact and concepts.calls == sum(map(len, seen)) == 8
    assert len(concepts) == (63 if n == 6 else 7)
    masks = np.random.default_rng(0).random((40, n)) < 0.5
    assert concepts(masks) == approx(game(masks))
    assert concepts[0, 1] == 0
    hs.save(concepts, tmp_path / "result.npz")
    assert hs.load(tmp_path / "result.npz") == concepts


def test_a_baseline_that_moves_brings_null_variables_back():
    game = hs.tabular(lambda x: x.sum(axis=1), [1.0, 0.0], baseline=0)
    assert hs.explain(hs.perturb(game, draws=3))[1] != 0
    learned = hs.learn_baseline(
        hs.tabular(lambda x: x[:, 0] * (1 + x[:, 1]), [1.0, 0], baseline=0), scale=1
    )
    assert hs.explain(learned)(all_masks(2)) == approx(learned(all_masks(2)))


@pytest.mark.filterwarnings("ignore::harsanyi.HarsanyiWarning")
@pytest.mark.parametrize("gates", ["and", "and-or"])
def test_an_estimates_summaries_hold_no_null_variable(gates, tmp_path):
    row = np.r_[np.zeros(4), np.ones(10)]
    game = hs.tabular(lambda x: np.sin(x @ np.linspace(0.1, 0.8, 14)), row, baseline=0)
    summary = hs.summarize(hs.explain(game, budget=60), size=6, gates=gates)
    for concepts in (summary, hs.summarize(summary, size=3)):
        assert {"x0", "x1", "x2", "x3"}.isdisjoint(name for key, _ in concepts for name in key)
        assert concepts(np.ones(14)) == approx(game(np.ones(14)))
        assert "equals the baseline in 'x0', 'x1', 'x2', 'x3'," in " ".join(str(concepts).split())
    assert hs.report(summary, tmp_path / "page.html").exists()
