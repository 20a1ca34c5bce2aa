"""Explaining and training on a GPU against the CPU, and how far their effects differ.

`python benchmarks/gpu.py [DEVICE]`. The device is cuda by default; mps is Apple's.
"""

import copy
import sys
import warnings

import numpy as np
import torch
from common import mlp, race
from torch import nn

import harsanyi as hs
from harsanyi import bayes

DRAWS = 20


def convolutional():
    layers = [nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3, stride=2), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))


def of_row(model, n):
    return hs.explain(hs.tabular(model, np.linspace(-1, 2, n), baseline=0.0, target=1))


def of_picture(network):
    picture = np.random.default_rng(0).normal(size=(3, 32, 32))
    return hs.explain(hs.image(network, picture, baseline=0.0, target=1))


def of_weight_draws(network):
    return of_row(bayes.MeanField(network, 0.05).predictive(DRAWS), 12)


def of_dropout(network):
    return of_row(bayes.dropout(nn.Sequential(nn.Dropout(0.1), network), draws=DRAWS), 12)


def training(network):
    rows = np.random.default_rng(0).normal(size=(5120, 12))
    labels = rows[:, 0] > 0
    bayes.fit(bayes.MeanField(network), rows, labels, epochs=2, progress=False)


def measure(name, job, network, device):
    """Every job ends by reading its result on the CPU, so none needs to synchronise."""
    there = copy.deepcopy(network).to(device)
    times = race({"cpu": lambda: job(network), "device": lambda: job(there)}, rounds=2)
    line = f"{name:<28}{times['cpu']:>8.3f}{times['device']:>10.3f}"
    line += f"{times['cpu'] / times['device']:>10.1f}"
    if (own := job(network)) is not None:
        other = job(there)
        gap = bayes.change_by_order(own, other)["change"].iloc[-1]
        line += f"{gap:>12.1e}{hs.by_order(other)['floor'].iloc[-1]:>10.1e}"
    print(line)


if __name__ == "__main__":
    device = torch.device(sys.argv[1] if len(sys.argv) > 1 else "cuda")
    if device.type == "cuda" and not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device. Name another, as in: python benchmarks/gpu.py mps")
    warnings.simplefilter("ignore", hs.HarsanyiWarning)
    torch.manual_seed(0)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"{name} against {torch.get_num_threads()} CPU threads, torch {torch.__version__}")
    print("The gap is that between the two effects of the highest order, beside its floor.")
    print(f"{'job':<28}{'CPU, s':>8}{'device, s':>10}{'speed-up':>10}{'gap':>12}{'floor':>10}")
    measure("MLP-8, n = 16", lambda network: of_row(network, 16), mlp(16), device)
    measure("CNN, 9 patches", of_picture, convolutional(), device)
    measure(f"{DRAWS} weight draws, n = 12", of_weight_draws, mlp(12), device)
    measure(f"{DRAWS} dropout draws, n = 12", of_dropout, mlp(12), device)
    measure("20 training steps of a BNN", training, mlp(12), device)
