"""Reviews of wide models that are no trees, against closed forms."""

import itertools
import logging
import time

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import harsanyi as hs

N = 18
RNG = np.random.default_rng(0)
X, BACKGROUND = RNG.uniform(-2, 2, (80, N)), RNG.uniform(-1.5, 2, (20, N))
PAIRS = {pair: RNG.normal() / 5 for pair in itertools.combinations(range(15), 2)}
TERMS = PAIRS | {(0, 1): 2.0, (2, 3, 4): 1.0, (1, 5, 6, 7): 0.3, (16,): 1.0}
QUADRATIC = np.zeros((N, N))
QUADRATIC[tuple(np.transpose([*PAIRS]))] = [TERMS[pair] for pair in PAIRS]


def polynomial(x):
    others = (TERMS[own] * x[:, list(own)].prod(axis=1) for own in TERMS if len(own) != 2)
    return (x @ QUADRATIC * x).sum(axis=1) + sum(others)


def true_dividends(rows):
    """A product's dividend of S has the differences in S, and the background's values elsewhere."""
    found = {}
    for members, weight in TERMS.items():
        for size in range(1, len(members) + 1):
            for inner in map(list, itertools.combinations(members, size)):
                gaps = (rows[:, None, inner] - BACKGROUND[:, inner]).prod(axis=2)
                rest = BACKGROUND[:, [j for j in members if j not in inner]].prod(axis=1)
                key = tuple(f"x{j}" for j in inner)
                found[key] = found.get(key, 0) + weight * (gaps * rest).mean(axis=1)
    return found


DIVIDENDS = true_dividends(X)
SHAPLEY = pd.DataFrame(
    {
        f"x{j}": sum((d / len(c) for c, d in DIVIDENDS.items() if f"x{j}" in c), np.zeros(len(X)))
        for j in range(N)
    }
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("measured")
    return hs.load(hs.review(polynomial, X, background=BACKGROUND, out=out, n_jobs=1).path)


def test_shapley_values_add_up_and_their_errors_are_as_stated(run):
    values, variables = hs.shapley_values(run), run.variables()
    gains = polynomial(X) - polynomial(BACKGROUND).mean()
    assert values.sum(axis=1).to_numpy() == approx(gains)
    errors, noisy = values - SHAPLEY, [f"x{j}" for j in range(1, 8)]
    assert errors.drop(columns=noisy).to_numpy() == approx(0, abs=1e-9)  # which are in pairs only
    ratios = np.sqrt((errors[noisy] ** 2).mean()) / variables["se"][noisy]
    assert ratios.between(0.6, 1.5).all()
    assert 0.9 < (errors[noisy].abs() <= 1.96 * variables["se"][noisy]).to_numpy().mean() < 0.99
    missed = (variables["importance"] - SHAPLEY.abs().mean())[noisy].abs()
    assert (missed < 4 * variables["importance_se"][noisy]).all()


def test_own_effects_and_leading_concepts_are_exact_in_every_row(run):
    for concept in [("x16",), ("x3",), ("x0", "x1"), ("x2", "x3", "x4")]:
        assert run.effects(concept)["effect"].to_numpy() == approx(DIVIDENDS[concept])
    joint = sum(effects for concept, effects in DIVIDENDS.items() if len(concept) > 1)
    assert run.h2 == approx(joint.var() / polynomial(X).var())
    assert run.interactions()["concept"][:2].tolist() == [("x0", "x1"), ("x2", "x3", "x4")]
    assert not run.effects(("x0", "x16"))["effect"].any() and "x17" not in run.table().used


def test_strengths_from_a_sample_of_rows_cover_the_truth():
    rows = np.random.default_rng(1).uniform(-2, 2, (600, N))
    found = hs.review(polynomial, rows, background=BACKGROUND, rows=60).interactions(order=2)
    truth = true_dividends(rows)
    errors = found["strength"] - [np.abs(truth[concept]).mean() for concept in found["concept"]]
    assert len(found) == len(PAIRS)
    assert (errors.abs() <= 1.96 * found["se"]).mean() > 0.85 and (errors / found["se"]).std() > 0.6


def test_a_rows_summary_has_its_shapley_values_and_an_honest_r2(run):
    masks, covered = np.random.default_rng(0).random((300, N)) < 0.5, 0
    for row in range(8):
        summary = run[row]
        assert hs.shapley_values(summary).to_numpy() == approx(hs.shapley_values(run).iloc[row])
        assert summary(np.ones(N, bool)) == approx(polynomial(X[[row]])[0])
        values = hs.tabular(polynomial, X[row], background=BACKGROUND)(masks)
        true = 1 - np.mean((summary(masks) - values) ** 2) / values.var()
        covered += summary.r2_interval[0] - 0.02 <= true <= summary.r2_interval[1] + 0.02
    assert covered >= 7 and not summary.exact


def test_the_strongest_is_named_only_where_that_is_settled():
    rows = np.random.default_rng(2).normal(size=(500, N))

    def said(weight):
        model = lambda x: weight * x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3]  # noqa: E731
        return " ".join(repr(hs.review(model, rows, samples=10, rows=25)).split())

    assert "strongest is not settled" in said(1)
    assert "The strongest interaction is x0 & x1" in said(10)


def test_an_interaction_that_the_search_missed_is_owned_up_to():
    def model(x):
        return x[:, 5] + (x[:, :4] > 0).all(axis=1)

    run = hs.review(
        model, np.abs(X[:6]) * [[1], [1], [1], [1], [1], [-1]], background=-np.abs(X[:3])
    )
    assert run.interactions().empty and run.h2 > 0.01
    assert "No interaction is listed for x" in repr(run)


def test_cost_grows_with_rows_times_variables_and_is_stated(caplog):
    def inputs(rows, columns):
        counts, data = [], np.random.default_rng(0).normal(size=(rows, columns))
        caplog.clear()
        hs.review(lambda x: counts.append(len(x)) or np.tanh(x.mean(axis=1)), data, samples=4)
        stated = int(caplog.text.split("at most ")[1].split()[0].replace(",", ""))
        assert sum(counts) < stated + 200 * columns + 10 * rows + 60_000  # which checks take
        return sum(counts)

    assert inputs(8, 170) < 12 * inputs(8, 17)


def test_long_work_takes_a_sample_and_says_how_to_ask_for_all(caplog, monkeypatch):
    clock = [0.0]

    def slow(x):
        clock[0] += 0.005 * len(x)
        return x[:, 0] * x[:, 1]

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    data = np.random.default_rng(0).normal(size=(3000, 2))
    run = hs.review(slow, data, n_jobs=1)
    assert (len(run), run.finished) == (3000, 50) and "a random sample" in repr(run)
    assert 'sample of 50. For all, pass rows="all"' in caplog.text
    same = hs.review(slow, data, rows=50, n_jobs=1)
    assert hs.shapley_values(same).equals(hs.shapley_values(run))
    assert (run.variables()["importance_se"] > 0).all()


def test_a_sample_does_not_depend_on_a_quick_model_s_speed_or_on_other_programs(monkeypatch):
    class PlannedError(Exception):
        pass

    def stop(record):
        if "random sample of" in record.getMessage():
            raise PlannedError(record.getMessage())

    def announced(wall, cpu):
        inputs = [0]

        def model(x):
            inputs[0] += len(x)
            return x[:, 0] * x[:, 1]

        monkeypatch.setattr(time, "perf_counter", lambda: inputs[0] * wall)
        monkeypatch.setattr(time, "process_time", lambda: inputs[0] * cpu)
        with pytest.raises(PlannedError) as planned:
            hs.review(model, np.random.default_rng(0).normal(size=(40_000, 20)), n_jobs=1)
        return str(planned.value)

    monkeypatch.setattr(logging.getLogger("harsanyi"), "filters", [stop])
    assert announced(1e-7, 1e-7) == announced(5e-6, 5e-6) == announced(4e-5, 5e-6)
    assert announced(1e-4, 1e-4) == announced(8e-4, 1e-4) != announced(5e-6, 5e-6)


def test_a_budget_buys_precision_or_is_refused():
    def error(budget):
        run = hs.review(polynomial, X[:5], background=BACKGROUND, budget=budget)
        return np.abs(hs.shapley_values(run) - SHAPLEY[:5]).to_numpy().mean()

    assert error(1500) < error(None) / 3
    with pytest.raises(ValueError, match="need at least 72 masks"):
        error(40)
    with pytest.raises(ValueError, match="501 variables are over the limit"):
        hs.review(lambda x: x[:, 0], RNG.normal(size=(3, 501)))
