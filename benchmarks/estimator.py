"""The estimator against ProxySPEX, KernelSHAP and regressions, at equal numbers of calls.

    python3.12 -m venv .venv-peers
    .venv-peers/bin/pip install -r benchmarks/peers-requirements.txt
    python benchmarks/estimator.py [tables] [text] [shapley] [scale] [--inputs] [--refresh]

Times are CPU seconds on one thread. DistilBERT's outputs and the peers' answers are kept in
$HARSANYI_CACHE, or in the temporary folder; --refresh runs the peers again.
"""

import argparse
import hashlib
import os
import subprocess
import time
import tracemalloc
from pathlib import Path

import estimator_games as games
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import PolynomialFeatures
from threadpoolctl import threadpool_limits

import harsanyi as hs
from harsanyi._core.feedback import quiet
from harsanyi._core.lattice import mask_range
from harsanyi._solve.sampling import nearly_full

HERE = Path(__file__).parent
INPUTS = range(5)
SUITES = {  # name: (input -> game, calls, fresh uniform masks)
    "tables": {
        "MLP, breast cancer": (lambda i: games.mlp("breast_cancer", i), 1000, 4000),
        "MLP, digits": (lambda i: games.mlp("digits", i), 1000, 4000),
        "LightGBM": (games.trees, 1000, 4000),
    },
    "text": {
        "DistilBERT, 500": (games.sentence, 500, 600),
        "DistilBERT, 2000": (games.sentence, 2000, 600),
    },
}


def ask_peer(options, **job):
    games.CACHE.mkdir(parents=True, exist_ok=True)
    script = HERE / "estimator_peers.py"
    content = script.read_bytes() + b"".join(np.asarray(part).tobytes() for part in job.values())
    answer = games.CACHE / f"peer-{hashlib.sha256(content).hexdigest()[:16]}.npz"
    if options.refresh or not answer.exists():
        np.savez(question := answer.with_suffix(".job.npz"), **job)
        threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "LOKY_MAX_CPU_COUNT")
        env = os.environ | dict.fromkeys(threads, "1")
        command = [options.peers, script, question, answer]
        subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)
        question.unlink()
    return dict(np.load(answer))


def explain(n, fn, budget):
    """The concepts, and the time spent outside the model."""
    inside = 0.0

    def timed(masks):
        nonlocal inside
        start = time.process_time()
        values = fn(masks)
        inside += time.process_time() - start
        return values

    start = time.process_time()
    concepts = hs.explain(hs.Game(timed, map(str, range(n))), budget=budget)
    return concepts, time.process_time() - start - inside


def uniform(count, n, seed):
    return np.random.default_rng(seed).random((count, n)) < 0.5


def peer_masks(n, budget):
    """The two ends and uniform masks, as ProxySPEX samples. Most are the estimator's too."""
    return np.vstack([np.zeros(n, bool), np.ones(n, bool), uniform(budget - 2, n, seed=0)])


def regression(masks, values, fresh, order):
    """Ridge regression; leave-one-out error picks the penalty, and how far pairs are damped."""
    expand = PolynomialFeatures(order, interaction_only=True, include_bias=False).fit(masks)
    seen, unseen = (expand.transform(2.0 * part - 1) for part in (masks, fresh))
    pairs = expand.powers_.sum(axis=1) - 1
    scales = [damping**pairs for damping in ((0.5, 0.15, 0.05) if order == 2 else (1,))]
    fits = [(RidgeCV(np.logspace(-3, 4, 15)).fit(seen * scale, values), scale) for scale in scales]
    ridge, scale = max(fits, key=lambda fit: fit[0].best_score_)
    return ridge.predict(unseen * scale)


def one_input(options, n, fn, budget, count):
    """R² on fresh masks for every method, what the estimator said of itself, and times."""
    masks, fresh = peer_masks(n, budget), uniform(count, n, seed=12345)
    near = nearly_full(np.random.default_rng(12345), count // 4, n)
    values, truth = fn(masks), fn(fresh)
    peer = ask_peer(options, masks=masks, values=values, fresh=np.vstack([fresh, near]))
    concepts, seconds = explain(n, fn, budget)
    measured = concepts.fidelity

    def r2(predicted):
        return 1 - np.mean((predicted[:count] - truth) ** 2) / truth.var()

    row = {
        "ours": r2(concepts(fresh)),
        "ProxySPEX": r2(peer["all"]),
        "its trees": r2(peer["trees"]),
    }
    row |= {f"order {order}": r2(regression(masks, values, fresh, order)) for order in (1, 2)}
    row |= {"ratio": (1 - row["ours"]) / (1 - row["ProxySPEX"]), "said": concepts.r2}
    row["covered"] = float(measured.r2_interval[0] <= row["ours"] <= measured.r2_interval[1])
    for size in (20, 50):
        summary = hs.summarize(concepts, size=size, gates="and-or")
        row[f"and@{size}"] = r2(hs.summarize(concepts, size=size)(fresh))
        row |= {f"ours@{size}": r2(summary(fresh)), f"said@{size}": summary.r2}
        row[f"peer@{size}"] = r2(peer[f"top{size}"])
    for name, predicted in (("near ours", concepts(near)), ("near peer", peer["all"][count:])):
        row[name] = np.sqrt(np.mean((predicted - fn(near)) ** 2))
    row |= {"near said": measured.nearly_full_error, "concepts": len(concepts)}
    return row | {"peer concepts": peer["concepts"], "s": seconds, "peer s": peer["seconds"]}


def faithfulness(options, suite):
    rows = {
        (name, index): one_input(options, *make(index), budget, count)
        for name, (make, budget, count) in SUITES[suite].items()
        for index in INPUTS[: options.first]
    }
    inputs = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    groups = inputs.groupby(level=0, sort=False)
    means = groups.mean().assign(ratio=groups.ratio.agg(gmean), worst=groups.ratio.max())
    if options.inputs:
        show("Every input", inputs)
    methods = ["ours", "ProxySPEX", "its trees", "order 1", "order 2", "ratio", "worst"]
    show("R² on fresh masks; ratio of unexplained variance to ProxySPEX's", means[methods])
    show("R² that the estimate states", means[["ours", "said", "covered"]])
    show(
        "R² of 20 and 50 concepts of both gates, of ANDs alone, and of Fourier terms",
        means.filter(like="@"),
    )
    show("Root mean squared error on nearly full masks", means.filter(like="near"))
    show("Size, and own time", means[["concepts", "peer concepts", "s", "peer s"]])
    if len(mlps := inputs.ratio.filter(like="MLP")):
        print(f"\nRatio over all MLP inputs: {gmean(mlps):.3f}")


def shapley(options):
    """The error of Shapley values at n = 16, as a share of their norm."""
    rows = {}
    for index in INPUTS:
        table = games.mlp("breast_cancer", index, columns=16)[1](mask_range(0, 1 << 16, 16))

        def fn(masks, table=table):
            return table[masks @ 2 ** np.arange(16)]

        truth = hs.shapley_values(explain(16, fn, 1 << 16)[0]).to_numpy()
        for budget in (100, 250, 1000, 4000):
            found = {
                "ours": hs.shapley_values(explain(16, fn, budget)[0]).to_numpy(),
                "KernelSHAP": ask_peer(options, table=table, budget=budget)["values"],
            }
            rows[budget, index] = {
                name: 100 * np.linalg.norm(values - truth) / np.linalg.norm(truth)
                for name, values in found.items()
            }
    errors = pd.DataFrame.from_dict(rows, orient="index")
    show("Error of Shapley values in %, by calls", errors.groupby(level=0).mean())


def scale(options):
    """Time and memory at 500 variables, on a random ReLU network with inputs of unequal weight."""
    rng = np.random.default_rng(0)
    first = rng.normal(size=(500, 32)) * rng.permutation(np.arange(1, 501) ** -0.7)[:, None]
    last, fresh, rows = rng.normal(size=32), uniform(4000, 500, seed=12345), {}

    def fn(masks):
        return np.maximum(masks @ first, 0) @ last

    for budget in (5000, 10_000, 20_000):
        tracemalloc.start()
        concepts, seconds = explain(500, fn, budget)
        peak = tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
        r2 = 1 - np.mean((concepts(fresh) - fn(fresh)) ** 2) / fn(fresh).var()
        rows[budget] = {"s": seconds, "peak MiB": peak, "R²": r2, "said": concepts.r2}
    show("500 variables, by calls", pd.DataFrame.from_dict(rows, orient="index"))


def show(title, frame):
    print(f"\n{title}\n{frame.round(3).to_string()}", flush=True)


if __name__ == "__main__":
    parts = {name: lambda options, name=name: faithfulness(options, name) for name in SUITES}
    parts |= {"shapley": shapley, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--peers", default=HERE.parent / ".venv-peers/bin/python")
    parser.add_argument("--inputs", action="store_true", help="also print every input")
    parser.add_argument("--first", type=int, help="only so many inputs of each table or text model")
    parser.add_argument("--refresh", action="store_true", help="ignore the peers' kept answers")
    arguments = parser.parse_args()
    with threadpool_limits(1), quiet():
        for part in arguments.parts or parts:
            parts[part](arguments)
