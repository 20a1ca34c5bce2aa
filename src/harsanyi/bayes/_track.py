"""Concept strength by order through a training, beside its losses."""

from __future__ import annotations

import copy
import inspect
import math
import os
import pickle
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor, nn

from harsanyi._core import feedback
from harsanyi._core.checks import listing, whole_number
from harsanyi._core.lattice import Floats
from harsanyi._core.printing import Printout
from harsanyi.bayes import _store
from harsanyi.bayes._examples import Examples, Setting, check_weights, examples_of
from harsanyi.bayes._mean_field import MeanField
from harsanyi.bayes._ratios import Profiles, Ratio
from harsanyi.bayes._table_network import load_network


@dataclass(frozen=True)
class _Measured:
    """One checkpoint's strength by order, with its losses and scores."""

    strength: Floats  # (inputs, orders)
    scores: dict[str, float]

    @property
    def profiles(self) -> Profiles:
        return Profiles(self.strength[None])


@dataclass(frozen=True, eq=False, repr=False)
class Track:
    """How a model's concepts change through one training.

    Attributes:
        strength: The mean |effect|, with a row for each checkpoint and a column for each order.
        measure: What the scores are: "accuracy" or "R²".
        verdict: Whether complexity "rises" or "falls" from the checkpoint of the lowest test loss
            to the last, or "unclear". Without such a span, it is taken from the first checkpoint
            that beats a constant. None if there is no span, or the last checkpoint has collapsed.
        text: The finding in sentences.
        notes: How it was measured.
    """

    strength: pd.DataFrame
    measure: str
    verdict: str | None
    text: str
    notes: tuple[str, ...]
    _frame: pd.DataFrame = field(repr=False)

    def to_frame(self) -> pd.DataFrame:
        """Give a row for each checkpoint.

        `complexity` is the strength above order n / 2 over that of order 1, and `complexity_se`
        its standard error across inputs. `loss` is the log-loss or squared error on X, and `score`
        the accuracy or R² there. `test_loss` and `test_score` are those of any held-out inputs.
        A checkpoint that is no better than a constant has `collapsed`.
        """
        return self._frame.copy()

    @property
    def headings(self) -> dict[str, str]:
        """The words for the frame's losses and scores. X is called training only beside a test."""
        if self._frame["test_loss"].isna().all():
            return {"loss": "loss on X", "score": f"{self.measure} on X"}
        losses = {"loss": "training loss", "test_loss": "test loss"}
        return losses | {"score": f"training {self.measure}", "test_score": f"test {self.measure}"}

    def __repr__(self) -> str:
        return self._printout().as_text()

    def _repr_html_(self) -> str:
        return self._printout().as_html()

    def _printout(self) -> Printout:
        table = [["complexity", *self.headings.values(), "checkpoint"]]
        for key, row in self._frame.iterrows():
            complexity = f"{row['complexity']:.3f} ± {row['complexity_se']:.3f}"
            label = f"{key}{' (collapsed)' * row['collapsed']}"
            table.append([complexity, *(f"{row[column]:.3f}" for column in self.headings), label])
        return Printout(self.text, tables=[table], remarks=self.notes)


def track(
    checkpoints: Mapping[Any, Any],
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    module: nn.Module | None = None,
    inputs: int = 20,
    progress: bool = True,
    seed: int = 0,
    **options: Any,
) -> Track:
    """Measure strength by order and the losses at each checkpoint of one training.

    Every checkpoint is explained on the same inputs. A `MeanField` counts as its mean network,
    which shows what it has learned; for its mean over draws, pass its `predictive`.

    Args:
        checkpoints: From epochs, or other names, to models of any kind. A value may also be a state
            dict, a file of weights, or a function without arguments that returns any of these.
            Each is loaded when its turn comes. Files are safetensors, or `torch.save`d state dicts.
        X: The inputs to explain, as in `compare_models`. With `test`, the training inputs.
        y: Their labels.
        test: Held-out (X, y).
        module: The architecture, for state dicts and files. It is left unchanged.
        inputs: How many of X to explain.
        progress: Show a bar on standard error if it looks long.
        seed: Chooses the inputs and the variables.
        **options: How inputs are masked, as in `compare_models`.
    """
    if not isinstance(checkpoints, Mapping):
        raise TypeError(
            "checkpoints must be a dict from epochs to models or files, as in {1: first, 5: "
            f"later}}, but is a {type(checkpoints).__name__}."
        )
    keys, inputs = list(checkpoints), whole_number("inputs", inputs, 2)
    if not keys:
        raise ValueError("checkpoints is empty; it needs at least one model.")
    if all(isinstance(key, Real) for key in keys):
        keys.sort()
    series, structure = None, {}
    bar = feedback.progress(len(keys), "Explaining the checkpoints", "checkpoints")
    with feedback.quiet(unless=progress), bar as advance:
        for key in keys:
            try:
                model = learned(_load(checkpoints[key], module))
                if series is None:
                    series = Series(examples_of(model, X, y, test, options, seed), inputs)
                    structure = _structure(model)
                _check_architecture(structure, _structure(model), keys[0], key)
                series.add(key, model)
            except Exception as error:
                error.add_note(f"This concerns checkpoint {key!r}.")
                raise
            advance(1)
    assert series is not None
    return series.finish()


def _load(given: Any, module: nn.Module | None) -> Any:
    """Turn a value of `checkpoints` into a model."""
    if inspect.isroutine(given) or hasattr(given, "func"):  # a partial has one
        parameters = inspect.signature(given).parameters.values()
        if all(parameter.default is not parameter.empty for parameter in parameters):
            given = given()
    source = "The state dict"
    if isinstance(given, str | os.PathLike):
        source, given = str(given), _read(Path(given).expanduser(), module)
    if not isinstance(given, Mapping):
        return given
    weights = next(
        (given[k] for k in ("state_dict", "model_state_dict", "model") if k in given), given
    )
    if not isinstance(weights, Mapping) or not all(isinstance(w, Tensor) for w in weights.values()):
        raise ValueError(
            f"{source} holds {listing(given)}, and no state dict that is known by name."
        )
    network = _architecture(module, source)
    if {"mu", "rho"} <= weights.keys():
        network = MeanField(network)
    _store.check_shapes(source, weights, network.state_dict())
    network.load_state_dict(weights)
    return network


def _read(path: Path, module: nn.Module | None) -> Any:
    """Read a model or its weights from a file, without running any code."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        kind = _store.kind_of(path)
    except safetensors.SafetensorError:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, IndexError, KeyError) as error:
            raise ValueError(
                f"{path} is damaged, or holds more than weights, and loading that could run code. "
                "Save network.state_dict(), or pass a function that loads the model."
            ) from error
    if kind == _store.TABLE_NETWORK:
        return load_network(path)
    if kind == _store.MEAN_FIELD:
        return MeanField.load(path, _architecture(module, path))
    if kind == _store.CHECKPOINT:
        return _store.section(_store.read(path, kind)[0], "model.")
    return safetensors.torch.load_file(path)


def _architecture(module: nn.Module | None, source: object) -> nn.Module:
    if module is None:
        raise ValueError(f"{source} holds weights only. Pass their architecture as module=.")
    return module.mean_network() if isinstance(module, MeanField) else copy.deepcopy(module)


def learned(model: Any) -> Any:
    """Take the mean network of a `MeanField`, which no averaging smooths."""
    is_bayesian = isinstance(getattr(model, "network", model), MeanField)
    return model.mean_network() if is_bayesian else model


def _structure(model: Any) -> dict[str, object]:
    """List a network's shapes of weights and kinds of layers, by name."""
    if not isinstance(model, nn.Module):
        return {}
    shapes = {name: tuple(getattr(w, "shape", ())) for name, w in model.state_dict().items()}
    return shapes | {name: type(layer).__name__ for name, layer in model.named_modules() if name}


def _check_architecture(
    wanted: Mapping[str, Any], found: Mapping[str, Any], first: Hashable, key: Hashable
) -> None:
    for name in {**wanted, **found}:
        if wanted.get(name) != found.get(name):
            raise ValueError(
                f"Checkpoints {first!r} and {key!r} are not of one training: {name!r} is "
                f"{wanted.get(name, 'absent')} in the first and {found.get(name, 'absent')} in the "
                "second. To compare different networks, use compare_models."
            )


class Series:
    """The measurements of a training's checkpoints so far."""

    def __init__(self, examples: Examples, inputs: int) -> None:
        self.measured: dict[Any, _Measured] = {}
        self._examples, self._rows = examples, examples.rows(inputs)
        self._first: tuple[str, Setting, list[str]] | None = None

    def add(self, key: Hashable, model: Any) -> None:
        """Explain and score one checkpoint."""
        examples, label = self._examples, f"checkpoint {key!r}"
        check_weights(label, model)
        self._describe(label, model)
        given = examples.score(model)
        held = examples.score(model, held_out=True) if examples.has_test else None
        scores = {
            "loss": given.loss,
            "test_loss": math.nan if held is None else held.loss,
            "score": given.value,
            "test_score": math.nan if held is None else held.value,
            "collapsed": given.collapsed,
        }
        strength = examples.profiles([model], self._rows, label).strength[0]
        self.measured[key] = _Measured(strength, scores)

    def resume(self, stored: Sequence[Any], model: Any) -> None:
        """Take over stored measurements, if they are of as many inputs."""
        self._describe("checkpoint", model)
        for epoch, strength, scores in stored:
            if len(strength) == len(self._rows):
                self.measured[epoch] = _Measured(np.array(strength), scores)

    def _describe(self, label: str, model: Any) -> None:
        """Note the first model's setting, and refuse a later one that differs."""
        setting = self._examples.setting(model)
        if self._first is None:
            self._first = label, setting, self._examples.notes(model, len(self._rows))
        self._first[1].check_alike(self._first[0], setting, label)

    def finish(self) -> Track:
        assert self._first is not None
        _, setting, notes = self._first
        index = pd.Index(list(self.measured), name="checkpoint", tupleize_cols=False)
        each = list(self.measured.values())
        frame = pd.DataFrame([_complexity(one.profiles) | one.scores for one in each], index)
        strength = pd.DataFrame([np.nanmean(one.strength, axis=0) for one in each], index)
        strength.columns = pd.RangeIndex(1, strength.shape[1] + 1, name="order")
        verdict, text = _finding(frame, [one.profiles for one in each], setting)
        meaning = "Complexity is the strength above order n/2, over that of order 1."
        return Track(strength, setting.measure, verdict, text, (meaning, *notes), frame)


def _complexity(profiles: Profiles) -> dict[str, float]:
    if not profiles.complexity.is_positive:
        return {"complexity": math.nan, "complexity_se": math.nan}
    value, pulls = math.exp(profiles.complexity.logs()[0]), profiles.complexity.influence()
    return {"complexity": value, "complexity_se": value * pulls.std(ddof=1) / math.sqrt(len(pulls))}


def _finding(
    frame: pd.DataFrame, profiles: Sequence[Profiles], setting: Setting
) -> tuple[str | None, str]:
    """Judge how complexity changes after the lowest test loss, or else over the whole training."""
    keys, last = frame.index.tolist(), len(frame) - 1
    if frame["collapsed"].iloc[last]:
        return None, (
            f"No verdict: the last checkpoint, {keys[last]}, is no better than a constant, so its "
            "concepts mean nothing."
        )
    sound = np.flatnonzero(~frame["collapsed"].to_numpy(bool))
    if len(sound) < 2:
        return None, "No verdict: it takes two checkpoints that are better than a constant."
    if all(np.array_equal(one.strength, profiles[0].strength, equal_nan=True) for one in profiles):
        return None, (
            "No verdict: all checkpoints are the same model. Training changes a network in place, "
            "so collect copy.deepcopy(network)."
        )
    start, losses = int(sound[0]), frame["test_loss"].to_numpy()
    if np.isnan(losses).all():
        span = "Without test inputs, nothing shows whether the model overfits."
    elif (best := int(sound[losses[sound].argmin()])) == last:
        span = "The test loss is lowest at the last checkpoint, so no overfitting is seen."
    else:
        start = best
        span = (
            f"The test loss is lowest at checkpoint {keys[best]}, with {losses[best]:.3f}, and "
            f"ends at {losses[last]:.3f}."
        )
    ratio = Ratio(profiles[last], profiles[start])
    if setting.objection or not ratio.is_defined:
        lacking = "the checkpoints have no concepts above order n/2, or none of order 1"
        return "unclear", f"Unclear: {setting.objection or lacking}. {span}"
    verdict = {"stronger": "rises", "weaker": "falls"}.get(ratio.direction, "unclear")
    value, low, high = ratio.relative
    return verdict, (
        f"{verdict.capitalize()}: from checkpoint {keys[start]} to {keys[last]}, complexity "
        f"changes by a factor of {value:.2f} (95% interval {low:.2f} to {high:.2f}), and order 1 "
        f"by {ratio.first.value:.2f}. {span} This is about this one training only."
    )
