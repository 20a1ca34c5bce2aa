"""1,000 Census rows through MLP-8: one worker against two, and against shap and shapiq.

Every tool gets the same network, rows and baseline, on one thread, and the peers are checked to
agree with our Shapley values. They explain a sample of the rows, and their time is scaled up.
"""

import tempfile
import time
from functools import partial
from importlib.metadata import version

import numpy as np
import torch
from common import census, mlp, standardised

import harsanyi as hs

ROWS = 1000


def census_network():
    """MLP-8 after five epochs, and the standardised rows, whose mean is the baseline 0."""
    frame, income = census()
    X, y = torch.from_numpy(standardised(frame).copy()), torch.tensor(income.to_numpy())
    model = mlp(X.shape[1])
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(5):
        for batch in torch.randperm(len(X)).split(256):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(X[batch]), y[batch]).backward()
            optimizer.step()
    model.zero_grad()
    return partial(hs.tabular, model, baseline=0.0, target=1), X.numpy()


def ours(make_game, rows, n_jobs):
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        run = hs.explain_many(make_game, rows, out=folder, n_jobs=n_jobs)
        seconds = time.perf_counter() - start
        assert run.finished == len(rows)
        size = sum(path.stat().st_size for path in run.path.rglob("*.npz"))
        return seconds, size, run.to_frame()


def peers(make_game, X):
    """By name, a function from a row to its Shapley values, and how many rows to time."""
    import shap
    import shapiq

    model, n = make_game.args[0], X.shape[1]

    @torch.no_grad()
    def log_odds(rows):
        logits = model(torch.from_numpy(rows).float())
        return (logits[:, 1] - logits[:, 0]).numpy()

    explainer = shap.ExactExplainer(log_odds, np.zeros((1, n), np.float32))

    def with_shapiq(row):
        computer = shapiq.ExactComputer(n_players=n, game=lambda masks: log_odds(masks * row))
        values = np.zeros(n)
        for members, effect in computer("Moebius", n).dict_values.items():
            values[list(members)] += effect / max(len(members), 1)
        return values

    return {
        f"shap {version('shap')}, exact: Shapley values only": (
            lambda row: explainer(row[None], max_evals=2**n, silent=True).values[0],
            200,
        ),
        f"shapiq {version('shapiq')}, exact: dividends, no summary": (with_shapiq, 5),
    }


def timed(job, rows):
    job(rows[0])
    start = time.perf_counter()
    for row in rows:
        job(row)
    return (time.perf_counter() - start) * ROWS / len(rows)


def main():
    from threadpoolctl import threadpool_limits

    torch.set_num_threads(1)
    make_game, X = census_network()
    rows, seconds = X[:ROWS], {}
    ours(make_game, rows[:3], 1)
    cold, size, first_frame = ours(make_game, rows, 2)
    # The two take turns, so that a slow spell hits both alike.
    rounds = [[ours(make_game, rows, n_jobs) for n_jobs in (1, 2)] for _ in range(3)]
    assert all(frame.equals(first_frame) for pair in rounds for _, _, frame in pair)
    one, two = np.array([[spent for spent, _, _ in pair] for pair in rounds]).T
    seconds["harsanyi, one worker: dividends and summaries"] = np.median(one)
    seconds["harsanyi, two workers, once started"] = np.median(two)
    seconds["harsanyi, two workers, with their start"] = cold
    others = peers(make_game, X)
    with threadpool_limits(1):
        alone = timed(lambda row: hs.explain(make_game(row)), rows[:200])
        seconds["harsanyi, explain only: dividends, no summary"] = alone
        for name, (job, count) in others.items():
            truth = hs.shapley_values(hs.explain(make_game(rows[0])))
            np.testing.assert_allclose(job(rows[0]), truth, atol=1e-3)
            seconds[f"{name} ({count} rows timed)"] = timed(job, rows[:count])
    first = next(iter(seconds.values()))
    print(f"{f'{ROWS:,} rows':<64}{'seconds':>9}{'speed against one worker':>26}")
    for name, spent in seconds.items():
        print(f"{name:<64}{spent:9.1f}{first / spent:26.2f}")
    print(f"two workers against one, by round: {np.round(one / two, 2)}")
    concepts = first_frame["concepts"].median()
    print(f"median {concepts:g} concepts; {size / ROWS:.0f} bytes a row on disk")


if __name__ == "__main__":
    main()
