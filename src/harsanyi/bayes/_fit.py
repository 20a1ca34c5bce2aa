"""Training of Bayesian and ordinary networks."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss, softplus

from harsanyi._core import feedback
from harsanyi._core.checks import positive_number, whole_number
from harsanyi._models.networks.devices import device_of, in_mode, private_random_state
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi.bayes import _store
from harsanyi.bayes._batches import CHECKED_ROWS, Batches, batches_of
from harsanyi.bayes._data import (
    Task,
    derive,
    generator,
    held_out,
    log_probabilities,
)
from harsanyi.bayes._evaluate import Attacker, Performance, evaluate
from harsanyi.bayes._mean_field import MeanField
from harsanyi.bayes._recorder import recorder_of
from harsanyi.bayes._store import PathLike

_DEFAULT_STEPS = 4000
_CHECKPOINT_SECONDS = 5.0
_NOISE_PACE = 10  # one scalar on a log scale has further to go than any weight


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
    track: bool | Mapping[str, Any] = False,
    test: tuple[Any, Any] | None = None,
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
        track: Record a `Track`, at as many epochs and on as many inputs as cost about a sixth of
            the training. A dict gives `compare`'s `grid`, `segments`, `baseline` or `tau`.
        test: Held-out (X, y), whose loss the track shows.
        progress: Show a bar on standard error once the training looks long.
        seed: Seeds the batches, weight draws and dropout.

    Returns:
        A row for each epoch: `loss`, its parts `fit` and `kl` (per row, unweighted), `lr`, and
        the running `accuracy`, or `rmse` and `noise`. `attrs["classes"]` labels the outputs.
        With `track`, `attrs["track"]` holds it, and the epochs that it has get a `complexity`.
    """
    if isinstance(model, Ensemble):
        raise TypeError("Fixed draws cannot be trained. Train the network, then take its draws.")
    with private_random_state(derive(seed)):
        data = batches_of(model, X, y, task, batch_size, balanced)
    default_epochs = math.ceil(_DEFAULT_STEPS / data.steps)
    epochs = default_epochs if epochs is None else whole_number("epochs", epochs)
    lr = positive_number("lr", lr)
    decay = 1.0 if final_lr is None else positive_number("final_lr", final_lr) / lr
    decay **= 1 / max(epochs - 1, 1)
    kl_weight = positive_number("kl_weight", kl_weight, or_zero=True)
    until = None if until is None else positive_number("until", until)
    attacker = _attacker(data, adversarial, adversarial_steps)
    weight_decay = positive_number("weight_decay", weight_decay, or_zero=True)
    kl_share = kl_weight / data.rows
    trainer = Trainer(model, data.task, kl_share, _first_noise(data), momentum, weight_decay)
    recorder = recorder_of(model, data, track, held_out(test, X), epochs, seed)

    history: list[dict[str, float]] = []
    settings: dict[str, Any] = {}
    if checkpoint is not None:
        settings = data.identity() | {
            "lr": lr,
            "decay of lr": decay,
            "momentum": momentum,
            "weight_decay": weight_decay or None,
            "kl_weight": kl_weight,
            "prior_sigma": getattr(model, "prior_sigma", None),
            "balanced": bool(balanced),
            "adversarial": attacker and [attacker.radius, attacker.steps],
            "seed": int(seed),
        }
        if Path(checkpoint).expanduser().exists():
            history, recorded = trainer.resume(checkpoint, settings, epochs)
            recorder.resume(recorded)

    saved = -math.inf
    kind = "BNN" if isinstance(model, MeanField) else "DNN"
    bar = feedback.progress(epochs - len(history), f"Training the {kind}", "epochs")
    with feedback.quiet(unless=progress), bar as advance:
        recorder.after(len(history))
        for epoch in range(len(history), epochs):
            if until is not None and history and _score(model, data, None, seed).value >= until:
                break
            history.append(_epoch(trainer, data, attacker, lr * decay**epoch, derive(seed, epoch)))
            recorder.after(len(history))
            advance(1)
            if checkpoint is not None and time.monotonic() - saved > _CHECKPOINT_SECONDS:
                trainer.save(checkpoint, settings, history, recorder.stored())
                saved = time.monotonic()
        recorder.after(len(history), last=True)
    if checkpoint is not None and saved > -math.inf:
        trainer.save(checkpoint, settings, history, recorder.stored())
    trainer.optimizer.zero_grad()
    if isinstance(model, MeanField):
        model.task = data.task.name
        model.noise = trainer.noise if data.task.regression else None
    _warn_of_collapse(model, data, _score(model, data, CHECKED_ROWS, seed))
    frame = pd.DataFrame(history, index=pd.RangeIndex(1, len(history) + 1, name="epoch"))
    frame.attrs["classes"] = data.task.classes
    if (found := recorder.finish()) is not None:
        frame["complexity"], frame.attrs["track"] = found.to_frame()["complexity"], found
    return frame


def _attacker(data: Batches, radius: float | None, steps: int) -> Attacker | None:
    if radius is None:
        return None
    radius, steps = positive_number("adversarial", radius), whole_number("adversarial_steps", steps)
    return Attacker(data.task, radius, steps, 2 * radius / steps)


def _first_noise(data: Batches) -> float:
    """Start at a tenth of the target's spread: with more noise, the prior wins at once."""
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
    """Train for one epoch. All its randomness follows from `seed`, so resuming is exact."""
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


def _score(model: nn.Module, data: Batches, limit: int | None, seed: int) -> Performance:
    with private_random_state(derive(seed), device_of(model)):
        return evaluate(model, data.scored(limit), data.task, seed=seed)


def _warn_of_collapse(model: nn.Module, data: Batches, result: Performance) -> None:
    if not result.collapsed:
        return
    advice = "Standardise the data, or train for longer."
    if isinstance(model, MeanField):
        advice += (
            f" With {data.rows:,} rows for {len(model.mu):,} weights the prior may outweigh the "
            "data: use a smaller network, or a kl_weight below 1."
        )
    warnings.warn(
        f"The network is no better than a constant: its training {data.task.measure} is "
        f"{result.value:.3f} against {result.constant:.3f}, so its concepts mean nothing. {advice}",
        CollapseWarning,
        stacklevel=3,
    )


class Trainer:
    """Minimises the mean negative log-likelihood + kl_share * KL."""

    def __init__(
        self,
        model: nn.Module,
        task: Task,
        kl_share: float,
        noise: float,
        momentum: float | None = None,
        weight_decay: float = 0.0,
    ) -> None:
        if momentum is not None and not 0 <= momentum < 1:
            raise ValueError(f"momentum must be at least 0 and below 1, got {momentum!r}.")
        if weight_decay and isinstance(model, MeanField):
            raise ValueError("A MeanField takes no weight_decay. Lower its prior_sigma instead.")
        self.model, self.task, self.kl_share = model, task, kl_share
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        if not weights:
            raise ValueError("The network has no trainable parameter.")
        self.device = device_of(model)
        self.log_noise = weights[0].new_tensor([math.log(noise)]).requires_grad_(True)
        groups: list[dict[str, Any]] = [
            {"params": weights, "weight_decay": weight_decay},
            {"params": [self.log_noise]},
        ]
        fused = self.device.type in ("cpu", "cuda")
        self.optimizer: torch.optim.Optimizer
        if momentum is None:
            self.optimizer = torch.optim.Adam(groups, fused=fused)
        else:
            self.optimizer = torch.optim.SGD(groups, momentum=momentum, fused=fused)

    @property
    def noise(self) -> float:
        return math.exp(self.log_noise.item())

    def set_rate(self, rate: float) -> None:
        for group, pace in zip(self.optimizer.param_groups, (1, _NOISE_PACE), strict=True):
            group["lr"] = rate * pace

    def step(self, x: Tensor, y: Tensor, source: torch.Generator) -> Tensor:
        """Take a step; return the batch's summed loss and its hits (or squared error)."""
        self.optimizer.zero_grad()
        if isinstance(self.model, MeanField):
            totals = self._bayesian_gradients(self.model, x, y, source)
        else:
            totals = self._gradients(self.model(x), y)
        self.optimizer.step()
        return totals

    def _gradients(self, output: Tensor, y: Tensor) -> Tensor:
        if self.task.regression:
            residuals = output.reshape(y.shape) - y.to(output.dtype)
            loss = _gaussian_loss(residuals, self.log_noise)
            tally = residuals.detach().square().mean(1).sum()
        else:
            log_p = log_probabilities(output)
            loss, tally = nll_loss(log_p, y), (log_p.argmax(1) == y).sum()
        loss.backward()
        return torch.stack([loss.detach().float() * len(y), tally.float()])

    def _bayesian_gradients(
        self, bnn: MeanField, x: Tensor, y: Tensor, source: torch.Generator
    ) -> Tensor:
        """Set the gradients of mu and rho from g, that of w = mu + sigma * e, in closed form.

        With c = kl_share and prior deviation p, the gradient in mu is g + c mu / p^2, and that in
        rho is (g e + c (sigma / p^2 - 1 / sigma)) sigmoid(rho).
        """
        mu, rho = bnn.mu.detach(), bnn.rho.detach()
        sigma, noise = softplus(rho), bnn.standard_noise(source)
        if bnn.random is not None:
            noise *= bnn.random
        drawn = torch.addcmul(mu, sigma, noise).requires_grad_(True)
        totals = self._gradients(bnn.run(drawn, x), y)
        gradient, pull = drawn.grad, self.kl_share / bnn.prior_sigma**2
        assert gradient is not None
        spread = noise.mul_(gradient).add_(sigma, alpha=pull)
        spread.sub_(sigma.reciprocal_(), alpha=self.kl_share).mul_(rho.sigmoid())
        if bnn.random is not None:
            mu, spread = mu * bnn.random, spread.mul_(bnn.random)
        bnn.mu.grad, bnn.rho.grad = gradient.add_(mu, alpha=pull), spread
        return totals

    def save(
        self, path: PathLike, settings: dict[str, Any], history: list[dict[str, float]], track: Any
    ) -> None:
        tensors = {f"model.{name}": value for name, value in self.model.state_dict().items()}
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"adam.{index}.{name}": value for name, value in moments.items()}
        tensors["log_noise"] = self.log_noise
        _store.write(
            path, _store.CHECKPOINT, tensors, settings=settings, history=history, track=track
        )

    def resume(
        self, path: PathLike, settings: dict[str, Any], epochs: int
    ) -> tuple[list[dict[str, float]], Any]:
        """Load a checkpoint of the same training; return its history, and any track so far."""
        tensors, header = _store.read(path, _store.CHECKPOINT)
        history: list[dict[str, float]] = header["history"]
        stored = {**header["settings"], "epochs": max(len(history), epochs)}
        for name, value in {**settings, "epochs": epochs}.items():
            if stored.get(name) != value:
                raise ValueError(
                    f"The checkpoint {path} is of another training: its {name} is "
                    f"{stored.get(name)!r}, not {value!r}. Give another path, or delete it."
                )
        weights = _store.section(tensors, "model.")
        _store.check_shapes(path, weights, self.model.state_dict())
        self.model.load_state_dict(weights)
        self.log_noise.detach().copy_(tensors["log_noise"])
        state = self.optimizer.state_dict()
        for name, value in _store.section(tensors, "adam.").items():
            index, _, moment = name.partition(".")
            state["state"].setdefault(int(index), {})[moment] = value
        self.optimizer.load_state_dict(state)
        return history, header.get("track")


def _gaussian_loss(residuals: Tensor, log_noise: Tensor) -> Tensor:
    """Average over rows -ln N(residual; 0, noise^2), summed over outputs."""
    terms = (residuals * torch.exp(-log_noise)).square() / 2 + log_noise + math.log(math.tau) / 2
    return terms.sum() / len(residuals)
