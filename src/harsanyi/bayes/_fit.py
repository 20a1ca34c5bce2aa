"""Training of Bayesian and ordinary networks."""

from __future__ import annotations

import math
import time
import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader

from harsanyi._core import feedback
from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.devices import device_of, in_mode, private_random_state
from harsanyi._models.networks.ensemble import Ensemble

from ._evaluate import Score, evaluate
from ._mean_field import MeanField
from ._pgd import Attacker
from ._seeds import derive, generator
from ._store import PathLike
from ._trainer import ArrayBatches, LoaderBatches, Trainer

__all__ = ["CollapseWarning", "fit"]

Batches = ArrayBatches | LoaderBatches

_DEFAULT_STEPS = 4000
_CHECKPOINT_SECONDS = 5.0
_CHECKED_ROWS = 2048  # enough to tell a collapse


class CollapseWarning(feedback.HarsanyiWarning):
    """A trained network predicts no better than a constant."""


def fit(
    model: nn.Module,
    X: Any,
    y: Any = None,
    *,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float = 1e-3,
    final_lr: float | None = None,
    momentum: float | None = None,
    weight_decay: float = 0.0,
    kl_weight: float = 1.0,
    balanced: bool = False,
    adversarial: float | None = None,
    adversarial_steps: int = 20,
    until: float | None = None,
    task: str | None = None,
    checkpoint: PathLike | None = None,
    progress: bool = True,
    seed: int = 0,
) -> pd.DataFrame:
    """Train a `MeanField` or an ordinary module in place, with Adam or SGD.

    The loss is the mean negative log-likelihood + kl_weight * KL / rows, with one draw a step: at
    `kl_weight=1`, the negative ELBO per row. The likelihood is categorical, or Gaussian with a
    learned noise. A result no better than a constant raises a `CollapseWarning`.

    Args:
        model: It maps a batch to logits or values, (rows, outputs).
        X: An array, tensor or numeric DataFrame, or a DataLoader of (inputs, labels). Integers are
            token ids if the network has an embedding layer.
        y: Output indices, other class labels (in sorted order of the outputs), or values.
        epochs: By default, as many as make 4,000 steps.
        batch_size: By default an eighth of the rows, from 32 to 512.
        lr: The learning rate.
        final_lr: The last epoch's rate, reached geometrically. By default the rate is constant.
        momentum: Train with SGD of this momentum, in place of Adam.
        weight_decay: Add this multiple of each weight to its gradient. A `MeanField` has its
            prior instead.
        kl_weight: Below 1, the posterior is tempered towards the data.
        balanced: Draw the rows so that every class is equally likely.
        adversarial: Train on inputs that PGD has moved within this l-infinity radius.
        adversarial_steps: PGD steps for each batch, of 2 * radius / steps each.
        until: Stop after the first epoch whose training accuracy (or R²) is at least this.
        task: `"classification"` or `"regression"`; by default it follows from y and the outputs.
        checkpoint: A safetensors file, written every few seconds. If it exists, training resumes
            from it and ends exactly as it would have without the interruption (unless a DataLoader
            has a generator of its own).
        progress: Show a bar on standard error once the training looks long.
        seed: Seeds the batches, weight draws and dropout.

    Returns:
        A row for each epoch: `loss`, its parts `fit` and `kl` (per row, unweighted), `lr`, and
        the running `accuracy`, or `rmse` and `noise`. `attrs["classes"]` labels the outputs.
    """
    if isinstance(model, Ensemble):
        raise TypeError("Fixed draws cannot be trained. Train the network, then take its draws.")
    with private_random_state(derive(seed)):
        data = _batches(model, X, y, task, batch_size, balanced)
    default_epochs = math.ceil(_DEFAULT_STEPS / data.steps)
    epochs = default_epochs if epochs is None else whole_number("epochs", epochs)
    lr = positive_number("lr", lr)
    decay = 1.0 if final_lr is None else positive_number("final_lr", final_lr) / lr
    decay **= 1 / max(epochs - 1, 1)
    kl_weight = 0.0 if kl_weight == 0 else positive_number("kl_weight", kl_weight)
    until = None if until is None else positive_number("until", until)
    attacker = _attacker(data, adversarial, adversarial_steps)
    descent = _descent(model, momentum, weight_decay)
    trainer = Trainer(
        model, data.task, kl_share=kl_weight / data.rows, noise=_first_noise(data), **descent
    )

    history: list[dict[str, float]] = []
    settings: dict[str, Any] = {}
    if checkpoint is not None:
        settings = data.identity() | {
            "lr": lr,
            "decay of lr": decay,
            "momentum": descent["momentum"],
            "weight_decay": descent["weight_decay"] or None,
            "kl_weight": kl_weight,
            "prior_sigma": getattr(model, "prior_sigma", None),
            "balanced": bool(balanced),
            "adversarial": attacker and [attacker.radius, attacker.steps],
            "seed": int(seed),
        }
        if Path(checkpoint).expanduser().exists():
            history = trainer.resume(checkpoint, settings, epochs)

    saved = -math.inf
    task_name = f"Training the {'BNN' if isinstance(model, MeanField) else 'DNN'}"
    bar = feedback.progress(epochs - len(history), task_name, "epochs")
    with nullcontext() if progress else feedback.quiet(), bar as advance:
        for epoch in range(len(history), epochs):
            if until is not None and history and _score(model, data, None, seed).value >= until:
                break
            history.append(_epoch(trainer, data, attacker, lr * decay**epoch, derive(seed, epoch)))
            advance(1)
            if checkpoint is not None and time.monotonic() - saved > _CHECKPOINT_SECONDS:
                trainer.save(checkpoint, settings, history)
                saved = time.monotonic()
    if checkpoint is not None and saved > -math.inf:
        trainer.save(checkpoint, settings, history)
    trainer.optimizer.zero_grad()
    if isinstance(model, MeanField):
        model.task = data.task.name
        model.noise = trainer.noise if data.task.regression else None
    _warn_of_collapse(model, data, _score(model, data, _CHECKED_ROWS, seed))
    frame = pd.DataFrame(history, index=pd.RangeIndex(1, len(history) + 1, name="epoch"))
    frame.attrs["classes"] = data.task.classes
    return frame


def _batches(
    model: nn.Module, X: Any, y: Any, task: str | None, size: int | None, balanced: bool
) -> Batches:
    data: Batches
    if not isinstance(X, DataLoader):
        data = ArrayBatches(model, X, y, task, size, balanced)
    elif y is not None or size is not None or balanced:
        raise ValueError("A DataLoader makes its own batches: omit y, batch_size and balanced.")
    else:
        data = LoaderBatches(model, X, task)
    if (data.targets == data.targets[0]).all():
        name = f" (column {y.name!r})" if isinstance(y, pd.Series) and y.name is not None else ""
        raise ValueError(f"y{name} has the same label in every row; training needs at least two.")
    return data


def _descent(model: nn.Module, momentum: float | None, weight_decay: float) -> dict[str, Any]:
    """The optimiser's options, checked."""
    if momentum is not None and not 0 <= momentum < 1:
        raise ValueError(f"momentum must be at least 0 and below 1, got {momentum!r}.")
    if weight_decay != 0:
        weight_decay = positive_number("weight_decay", weight_decay)
        if isinstance(model, MeanField):
            raise ValueError("A MeanField takes no weight_decay. Lower its prior_sigma instead.")
    return {"momentum": momentum, "weight_decay": weight_decay}


def _attacker(data: Batches, radius: float | None, steps: int) -> Attacker | None:
    if radius is None:
        return None
    radius, steps = positive_number("adversarial", radius), whole_number("adversarial_steps", steps)
    return Attacker(data.task, radius, steps, 2 * radius / steps)


def _first_noise(data: Batches) -> float:
    """A tenth of the target's spread: from a large noise, the prior wins before the data speak."""
    if not data.task.regression:
        return 1.0
    centre, spread = float(data.targets.mean()), float(data.targets.std())
    if abs(centre) > 1e3 or not 1e-3 <= spread <= 1e3:
        raise ValueError(
            f"The target's scale is out of a network's reach: its mean is {centre:.3g} and its "
            f"standard deviation {spread:.3g}. Train on (y - y.mean()) / y.std()."
        )
    return spread / 10


def _epoch(
    trainer: Trainer, data: Batches, attacker: Attacker | None, rate: float, seed: int
) -> dict[str, float]:
    """One pass over the data. All its randomness follows from `seed`, so resuming is exact."""
    model, device = trainer.model, trainer.device
    source = generator(seed, 1, device=device)
    totals, rows = torch.zeros(2, device=device), 0
    trainer.set_rate(rate)
    with private_random_state(seed, device), in_mode(model, training=True), torch.enable_grad():
        for inputs, targets in data.epoch():
            x, y = inputs.to(device), targets.to(device)
            if attacker is not None:
                x = attacker(model, x, y, source)
            totals += trainer.step(x, y, source)
            rows += len(y)
    fitted, tally = (total / rows for total in totals.tolist())
    with torch.no_grad():
        kl = float(model.kl()) if isinstance(model, MeanField) else 0.0
    if not math.isfinite(fitted + kl):
        raise ValueError(
            f"Training diverged at a learning rate of {rate:g}: the loss is {fitted + kl}. "
            "Standardise the inputs, or lower lr."
        )
    record = {"loss": fitted + trainer.kl_share * kl, "fit": fitted, "kl": kl / data.rows}
    if data.task.regression:
        return record | {"rmse": math.sqrt(tally), "noise": trainer.noise, "lr": rate}
    return record | {"accuracy": tally, "lr": rate}


def _score(model: nn.Module, data: Batches, limit: int | None, seed: int) -> Score:
    with private_random_state(derive(seed), device_of(model)):
        return evaluate(model, data.scored(limit), data.task, seed=seed)


def _warn_of_collapse(model: nn.Module, data: Batches, result: Score) -> None:
    if not result.collapsed:
        return
    advice = "Standardise the data, or train for longer."
    if isinstance(model, MeanField):
        advice += (
            f" With {data.rows:,} rows for {len(model.mu):,} weights the prior may outweigh the "
            "data: use a smaller network, or a kl_weight below 1."
        )
    measure = "R²" if data.task.regression else "accuracy"
    warnings.warn(
        f"The network is no better than a constant: its training {measure} is {result.value:.3f} "
        f"against {result.constant:.3f}, so its concepts mean nothing. {advice}",
        CollapseWarning,
        stacklevel=3,
    )
