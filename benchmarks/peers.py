"""Exact explanations of one MLP-8, by us and by shapiq, shap and captum.

Every tool gets the same network, row and baseline, and scores the same log-odds in batches.
All are checked to agree on the Shapley values, where they are exact.
"""

import time
from functools import partial
from importlib.metadata import version

import numpy as np
import shap
import shapiq
import torch
from captum.attr import KernelShap, ShapleyValueSampling
from common import mlp, race

import harsanyi as hs

BATCH = 4096


class Case:
    def __init__(self, n):
        self.n, self.model = n, mlp(n)
        self.row = np.linspace(-3, 3, n, dtype=np.float32) + 0.1
        self.baseline = np.zeros(n, dtype=np.float32)

    @torch.no_grad()
    def log_odds(self, rows):
        logits = torch.cat([self.model(part) for part in rows.float().split(BATCH)])
        return logits[:, 1] - logits[:, 0]

    def of_arrays(self, rows):
        return self.log_odds(torch.from_numpy(rows)).numpy()

    def ours(self):
        concepts = hs.explain(hs.tabular(self.model, self.row, baseline=self.baseline, target=1))
        return hs.shapley_values(concepts).to_numpy()

    def shapiq(self):
        def game(masks):
            return self.of_arrays(np.where(masks, self.row, self.baseline))

        dividends = shapiq.ExactComputer(n_players=self.n, game=game)("Moebius", self.n)
        values = np.zeros(self.n)
        for members, effect in dividends.dict_values.items():
            values[list(members)] += effect / max(len(members), 1)
        return values

    def shap(self, explainer):
        return explainer(self.row[None], max_evals=2**self.n, silent=True).values[0]

    def captum(self, method, samples):
        torch.manual_seed(0)
        row, baseline = (torch.from_numpy(part[None]) for part in (self.row, self.baseline))
        options = {"n_samples": samples, "perturbations_per_eval": BATCH}
        return method(self.log_odds).attribute(row, baseline, **options)[0].numpy()


def compare(n):
    case = Case(n)
    # shap's explainer is made once and warmed up, as for many rows: it caches its masks.
    explainer = shap.ExactExplainer(case.of_arrays, case.baseline[None])
    quick = {
        "harsanyi: all dividends, and Shapley values": case.ours,
        "shap, exact: Shapley values": partial(case.shap, explainer),
        "captum, 25 orderings: sampled Shapley values": partial(
            case.captum, ShapleyValueSampling, 25
        ),
        "captum, KernelShap on 2,048 masks": partial(case.captum, KernelShap, 2048),
    }
    seconds, values = race(quick, 7, rest=0.4), {name: job() for name, job in quick.items()}
    start, name = time.perf_counter(), "shapiq, exact: all dividends"
    values[name], seconds[name] = case.shapiq(), time.perf_counter() - start
    truth, own = case.ours(), next(iter(seconds.values()))
    print(f"{f'n = {n}':<48}{'time':>12}{'ratio':>8}{'relative error':>16}")
    for name, spent in seconds.items():
        error = np.linalg.norm(values[name] - truth) / np.linalg.norm(truth)
        assert "exact" not in name or error < 1e-2, name
        print(f"  {name:<46}{spent * 1e3:9.1f} ms{spent / own:8.1f}{error:16.1e}", flush=True)


if __name__ == "__main__":
    print(", ".join(f"{name} {version(name)}" for name in ("shapiq", "shap", "captum", "torch")))
    for n in (12, 16):
        compare(n)
