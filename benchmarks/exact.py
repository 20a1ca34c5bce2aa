"""Exact explanations against the model's bare forward passes, in CPU time; memory; import time."""

import subprocess
import sys
import tracemalloc
import warnings
from functools import partial

import numpy as np
import torch
from common import all_masks, census, cpu_seconds, mlp, race
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_limits

import harsanyi as hs


@torch.no_grad()
def forward(model, batches):
    for batch in batches:
        model(batch)


def torch_ratio(n, rounds):
    """The bare passes get their inputs ready-made, and their best batch size."""
    model, data = mlp(n), np.random.default_rng(0).normal(size=(1000, n)).astype(np.float32)
    inputs = torch.from_numpy(np.where(all_masks(n), data[0], data.mean(axis=0)))
    sizes = (1024, 2048, 4096)
    jobs = {size: partial(forward, model, inputs.split(size)) for size in sizes}
    jobs["ours"] = lambda: hs.explain(
        hs.tabular(model, data[0], background=data, masking="baseline")
    )
    seconds = race(jobs, rounds, clock=cpu_seconds)
    return seconds.pop("ours"), min(seconds.values())


def frame_ratio(frame, y, rounds):
    words = list(frame.select_dtypes(exclude="number"))
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False, handle_unknown="ignore"), words),
        remainder="passthrough",
    )
    model = make_pipeline(encode, HistGradientBoostingClassifier(random_state=0)).fit(frame, y)
    background = frame.iloc[:1000]
    game = hs.tabular(model, frame.iloc[7], background=background, masking="baseline")
    rules, masks = game, all_masks(frame.shape[1])
    inputs = rules.masker(masks[masks[:, rules.null].all(axis=1)])  # the distinct ones
    jobs = {
        "ours": lambda: hs.explain(
            hs.tabular(model, frame.iloc[7], background=background, masking="baseline")
        ),
        "table": lambda: hs.explain(game),
    }
    for size in {min(size, len(inputs)) for size in (4096, 16384)}:
        batches = [inputs.iloc[i : i + size] for i in range(0, len(inputs), size)]
        jobs[size] = partial(forward, model.predict_proba, batches)
    seconds = race(jobs, rounds, clock=cpu_seconds)
    return len(inputs), seconds.pop("ours"), seconds.pop("table"), min(seconds.values())


def peak_memory(n):
    game = hs.tabular(lambda x: x[:, 0] * x[:, 1], np.ones(n), baseline=0)
    tracemalloc.start()
    hs.explain(game, budget=2**n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (8 * 2**n)


def python(code):
    return partial(subprocess.run, [sys.executable, "-c", code], check=True)


def row(case, ours, bare):
    print(f"{case:<52}{ours * 1e3:9.1f} ms{bare * 1e3:9.1f} ms{ours / bare:7.2f}", flush=True)


if __name__ == "__main__":
    threadpool_limits(1)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", hs.HarsanyiWarning)
    print(f"{'':<52}{'ours':>12}{'bare':>12}{'ratio':>7}")
    for n, rounds in ((12, 100), (16, 7), (20, 1)):
        row(f"MLP-8, n = {n}", *torch_ratio(n, rounds))
    imports = {"ours": python("import harsanyi as hs; hs.explain"), "bare": python("import numpy")}
    seconds = race(imports, 7, clock=cpu_seconds)
    row("import, with explain, against NumPy", seconds["ours"], seconds["bare"])
    print(f"peak memory at n = 24: {peak_memory(24):.2f} tables")
    frame, y = census()
    wider = frame.assign(**{f"{c} again": frame[c] for c in ("age", "race", "sex", "capital-gain")})
    for table, rounds in ((frame, 15), (wider, 3)):
        count, whole, alone, bare = frame_ratio(table, y, rounds)
        row(f"mixed-type Pipeline, n = {table.shape[1]}, {count:,} inputs", whole, bare)
        row("  explain alone", alone, bare)
