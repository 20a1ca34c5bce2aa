"""Verdicts about networks: how often they err, and what they and a track cost.

    python benchmarks/comparison.py [verdicts] [census] [demo] [track]

`verdicts` compares recipes that are the same, and ones with a planted difference. `census` is the
comparison of `harsanyi compare`, and `demo` that of `harsanyi demo --bayes`. `track` is the share
of `fit`'s time that recording takes.
"""

import itertools
import sys
import time
from collections import Counter, defaultdict
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
import torch
from common import CENSUS_COLUMNS, data_file
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from torch import nn

from harsanyi import bayes
from harsanyi._cli.compare import DEMO
from harsanyi.bayes._recorder import Recorder
from harsanyi.bayes._table_network import perceptron

COMPARISONS, BAYESIAN_COMPARISONS, TRAININGS = 40, 10, 3
ROWS, COLUMNS = 2000, 8


def census_frame():
    return pd.read_csv(data_file("adult/adult.data"), names=CENSUS_COLUMNS, skipinitialspace=True)


def census_arrays():
    frame = census_frame().drop(columns=["fnlwgt", "education"])
    codes = frame.apply(lambda c: c if c.dtype.kind == "i" else c.factorize(sort=True)[0])
    x, y = codes.to_numpy(np.float32)[:, :-1], codes["income"].to_numpy()
    return (x - x.mean(0)) / x.std(0), y


class Diluted(nn.Module):
    """A network's logit, mixed with a linear model's. It keeps `share` of every interaction."""

    def __init__(self, network, line, share):
        super().__init__()
        self.network, self.share = network, share
        self.slopes, self.offset = torch.tensor(line.coef_.T).float(), float(line.intercept_[0])

    def forward(self, x):
        return self.share * self.network(x) + (1 - self.share) * (x @ self.slopes + self.offset)


def verdicts():
    """Every comparison has trainings and explained rows of its own."""
    x, y = census_arrays()
    x, y = x[:ROWS, :COLUMNS], y[:ROWS]
    line, seeds, found = LogisticRegression().fit(x, y), itertools.count(), defaultdict(list)

    def trainings(make):
        for seed in itertools.islice(seeds, TRAININGS):
            network = make(perceptron([COLUMNS, 32, 32, 1], seed))
            bayes.fit(network, x, y, epochs=10, lr=0.01, seed=seed, progress=False)
            yield network

    def judge(models, pairs, seed):
        options = {"pairs": pairs.values(), "masking": "segments", "progress": False, "seed": seed}
        result = bayes.compare_models(models, x, y, **options)
        for name, pair in zip(pairs, result.pairs, strict=True):
            found[name].append(pair)

    for seed in range(COMPARISONS):
        a, b = (list(trainings(lambda network: network)) for _ in "ab")
        models = {"a": a, "b": b, "one a": a[0], "one b": b[0]}
        pairs = {"null": ("a", "b"), "null, one training a side": ("one a", "one b")}
        for share in (0.5, 0.25, 0.1):
            models[f"{share}"] = [Diluted(network, line, share) for network in a]
            pairs[f"planted: {share} of the interactions"] = (f"{share}", "b")
        judge(models, pairs, seed)
    for seed in range(BAYESIAN_COMPARISONS):
        models = {name: list(trainings(bayes.MeanField)) for name in "ab"}
        judge(models, {"null, BNNs with draws as needed": ("a", "b")}, seed)
    for name, pairs in found.items():
        ratio = np.median([pair.ratio for pair in pairs])
        print(f"{name}: median ratio {ratio:.2f}, {dict(Counter(p.verdict for p in pairs))}")


def report(frame, label, seed, **options):
    start = time.process_time()
    result = bayes.compare_table(frame, label, seed=seed, progress=False, **options)
    print(f"seed {seed}: {time.process_time() - start:.0f} s\n{result.scores}")
    for pair in result.pairs:
        ratios = f"{pair.ratio:.2f} ({pair.low:.2f} to {pair.high:.2f}), {pair.absolute:.2f}"
        print(f"  {pair.bayesian} / {pair.ordinary}: {ratios} absolute, {pair.verdict}", flush=True)


def census():
    report(census_frame(), "income", seed=0)


def demo():
    data = load_breast_cancer(as_frame=True)
    report(data.data.assign(diagnosis=data.target_names[data.target]), "diagnosis", 0, **DEMO)


def recording_share(model, x, y, **options):
    """Time the recorder within one training, so that a slow spell hits both parts alike."""
    spent, after = [], Recorder.after

    def timed(*args, **keywords):
        start = time.process_time()
        after(*args, **keywords)
        spent.append(time.process_time() - start)

    start, cut = time.process_time(), len(x) * 4 // 5
    with mock.patch.object(Recorder, "after", timed):
        fit = partial(bayes.fit, track=True, test=(x[cut:], y[cut:]), progress=False)
        history = fit(model, x[:cut], y[:cut], **options)
    share = sum(spent) / (time.process_time() - start - sum(spent))
    return f"{share:.0%} more time for {history['complexity'].count()} of {len(history)} epochs"


def track():
    x, y = census_arrays()
    small = partial(perceptron, [12, 32, 32, 2], 0)
    bayes.fit(small(), x[:500], y[:500], epochs=10, lr=0.01, track=True)  # loads what is lazy
    print("small, 500 rows:", recording_share(small(), x[:625], y[:625]))
    print("the same as a BNN:", recording_share(bayes.MeanField(small()), x[:625], y[:625]))
    print("MLP-8 on Census:", recording_share(perceptron([12, *[100] * 7, 2], 0), x, y))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (verdicts, census, demo, track)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
