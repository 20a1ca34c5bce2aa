"""Marginal masking against the model's own predictions on the distinct inputs, in CPU time."""

import logging
from functools import partial

import numpy as np
import pandas as pd
import torch
from common import census, cpu_seconds, mlp, race, standardised
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import harsanyi as hs


def explain(model, row, data, **options):
    return hs.explain(hs.tabular(model, row, background=data, **options))


def distinct_inputs(row, data):
    """Found by brute force: every mask with every sampled row, less the repeats."""
    sample = hs.tabular(lambda x: np.zeros(len(x)), row, background=data).reference.rows
    pool = pd.concat([pd.DataFrame(sample.batch()), pd.DataFrame(row)], ignore_index=True)
    codes = np.column_stack([pd.factorize(pool[name])[0] for name in pool]).astype(np.uint8)
    n = codes.shape[1]
    masks = (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)
    inputs = np.where(masks[:, None], codes[-1], codes[:-1]).reshape(-1, n)
    inputs = pd.DataFrame(inputs).drop_duplicates().to_numpy()
    levels = [pool[name].drop_duplicates().array for name in pool]
    return pd.DataFrame({name: levels[j].take(inputs[:, j]) for j, name in enumerate(pool)})


@torch.no_grad()
def forward(predict, batches):
    for batch in batches:
        predict(batch)


def compare(case, model, data, rows, convert, rounds=3):
    """Means over the first rows. The bare model gets ready-made inputs, at its best batch size."""
    found = []
    for row in (data[i : i + 1] for i in range(rows)):
        inputs = convert(distinct_inputs(row, data))
        jobs = {"ours": partial(explain, model, row, data)}
        for size in (2048, 16384):
            batches = [inputs[start : start + size] for start in range(0, len(inputs), size)]
            jobs[size] = partial(forward, model, batches)
        seconds = race(jobs, rounds, clock=cpu_seconds)
        found.append((len(inputs), seconds.pop("ours"), min(seconds.values())))
    count, ours, bare = np.mean(found, axis=0)
    print(f"{case:<44}{count:9,.0f}{ours:8.2f} s{bare:8.2f} s{ours / bare:7.2f}", flush=True)


def as_tensor(frame):
    return torch.tensor(frame.to_numpy())


if __name__ == "__main__":
    threadpool_limits(1)
    torch.set_num_threads(1)
    logging.getLogger("harsanyi").setLevel(logging.ERROR)
    print(f"{'':<44}{'inputs':>9}{'ours':>10}{'bare':>10}{'ratio':>7}")
    frame, y = census()
    frame, y = frame.iloc[:5000], y.iloc[:5000]
    network, numbers = mlp(12), standardised(frame)
    compare("MLP-8 on Census", network, numbers, 3, as_tensor)
    noise = np.random.default_rng(0).normal(size=(1000, 12)).astype(np.float32)
    compare("MLP-8 on continuous columns", network, noise, 1, as_tensor)
    words = list(frame.select_dtypes(exclude="number"))
    for name, last in (
        ("boosting", HistGradientBoostingClassifier(random_state=0)),
        ("MLPClassifier", MLPClassifier(early_stopping=True, random_state=0)),
    ):
        encoder = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
        encode = make_column_transformer((encoder, words), remainder=StandardScaler())
        model = make_pipeline(encode, last).fit(frame, y)

        def predict(batch, model=model):  # a function, so that no shortcut through trees applies
            return model.predict_proba(batch)[:, 1]

        compare(f"Pipeline with {name} on Census", predict, frame, 3, pd.DataFrame)
