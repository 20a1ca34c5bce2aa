"""What a learned baseline gains on 20 Census rows, and what a gradient step costs."""

import numpy as np
import torch
from common import census, mlp, race, standardised

import harsanyi as hs
from harsanyi import bayes


def gains(model, data, labels, **options):
    rows = []
    for row, label in zip(data[:20], labels[:20], strict=True):
        game = hs.tabular(model, row, background=data, masking="baseline", target=label, **options)
        learned = hs.learn_baseline(game)
        scores = [hs.summarize(hs.explain(g), size=20, method="prune").r2 for g in (game, learned)]
        rows.append([learned.after / learned.before, *scores])
    ratio, before, after = np.array(rows).T
    return (
        f"sum of |dividends| x {np.exp(np.log(ratio).mean()):.2f} "
        f"({ratio.min():.2f} to {ratio.max():.2f}); "
        f"R² of 20 pruned concepts {before.mean():.3f} -> {after.mean():.3f}"
    )


if __name__ == "__main__":
    frame, labels = census()
    data, labels, model = standardised(frame), labels.to_numpy(), mlp(12, layers=5)
    bayes.fit(model, data[20:], labels[20:], epochs=20)
    game = hs.tabular(model, data[0], background=data, masking="baseline")
    jobs = {"step": lambda: hs.learn_baseline(game, steps=20), "one": lambda: hs.explain(game)}
    seconds = race(jobs, 5)
    print(
        f"one gradient step: {seconds['step'] / 20 / seconds['one']:.1f} explanations", flush=True
    )
    print("gradients:", gains(model, data, labels))
    opaque = torch.no_grad()(lambda batch: model(torch.from_numpy(batch)))
    print("search:   ", gains(opaque, data, labels, output="logits"))
