"""A BNN's training step against bayesian-torch's, and explaining draws against bare passes.

Needs `pip install --no-deps bayesian-torch`. One thread; the best of interleaved repeats.
"""

import time
import warnings
from itertools import pairwise

import torch
from bayesian_torch.layers import LinearReparameterization
from torch import nn

import harsanyi as hs
from harsanyi import bayes

SIZES = [12, *[100] * 7, 2]  # MLP-8 on Census
STEPS, EPOCHS = 50, 4


def mlp():
    layers = [part for pair in pairwise(SIZES) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def best(jobs, repeats=5):
    times = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: min(values) for name, values in times.items()}


def peer(x, y, size, fused):
    layers = nn.ModuleList(
        LinearReparameterization(*pair, posterior_rho_init=-5.0) for pair in pairwise(SIZES)
    )
    optimizer = torch.optim.Adam(layers.parameters(), fused=fused or None)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(size):
            h, kl = x[rows], 0.0
            for index, layer in enumerate(layers):
                h, part = layer(h.relu() if index else h)
                kl = kl + part
            optimizer.zero_grad()
            (nn.functional.cross_entropy(h, y[rows]) + kl / len(x)).backward()
            optimizer.step()


def training(size):
    """Our time is the whole of `fit`, less a one-epoch `fit`, which cancels its final check."""
    x = torch.randn(size * STEPS, SIZES[0])
    y = (x[:, 0] * x[:, 1] + x[:, 2] > 0).long()

    def ours(epochs):
        bayes.fit(bayes.MeanField(mlp()), x, y, epochs=epochs, batch_size=size, progress=False)

    times = best(
        {
            "long": lambda: ours(EPOCHS + 1),
            "short": lambda: ours(1),
            "peer": lambda: peer(x, y, size, fused=False),
            "fused": lambda: peer(x, y, size, fused=True),
        },
        repeats=3,
    )
    own, plain, fused = (
        1e3 * seconds / (STEPS * EPOCHS)
        for seconds in (times["long"] - times["short"], times["peer"], times["fused"])
    )
    print(
        f"training step, batch {size:>3}: {own:.2f} ms; bayesian-torch {plain:.2f} ms "
        f"({plain / own:.2f}x), with fused Adam {fused:.2f} ms ({fused / own:.2f}x)"
    )


def explaining(draws=100):
    bnn, row = bayes.MeanField(mlp(), sigma=0.05), torch.randn(SIZES[0]).numpy()
    network, batch = bnn.mean_network(), torch.randn(2 ** SIZES[0], SIZES[0])

    @torch.no_grad()
    def bare():
        for _ in range(draws):
            network(batch)

    def explain(model):
        return hs.explain(hs.tabular(model(draws), row, baseline=0.0))

    times = best(
        {
            "bare": bare,
            "per_draw": lambda: explain(bnn.per_draw),
            "predictive": lambda: explain(bnn.predictive),
        }
    )
    for name in ("per_draw", "predictive"):
        print(
            f"explain {name}({draws}), n = 12: {times[name]:.2f} s, "
            f"{times[name] / times['bare']:.2f}x {draws} bare passes ({times['bare']:.2f} s)"
        )


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    warnings.simplefilter("ignore", bayes.CollapseWarning)
    for batch_size in (64, 512):
        training(batch_size)
    explaining()
