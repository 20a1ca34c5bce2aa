"""Record a `Track` while `fit` trains, in a small share of the training's time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._models.networks.devices import private_random_state
from harsanyi.bayes._batches import CHECKED_ROWS, Batches
from harsanyi.bayes._data import count_outputs, derive, encoded
from harsanyi.bayes._examples import SegmentExamples
from harsanyi.bayes._track import Series, Track, learned

# What `fit` may spend on a track, and what things cost, in the overhead of one training step.
_SHARE = 1 / 6
_PRODUCTS = 2e7  # multiplications that take as long as that overhead
_GAME, _CHECKPOINT = 6, 6  # the overhead of explaining one input, and of one checkpoint
_MOST_INPUTS, _WANTED_EPOCHS, _MOST_EPOCHS = 20, 8, 30


class Recorder:
    """Measures a network at some epochs while `fit` trains it. By default, at none."""

    def __init__(
        self, model: nn.Module, series: Series | None = None, epochs: Sequence[int] = ()
    ) -> None:
        self._model, self._series, self._epochs = model, series, frozenset(epochs)

    def after(self, epoch: int, *, last: bool = False) -> None:
        """Measure the network after so many epochs, if that is planned or the training ends."""
        wanted = last or epoch in self._epochs
        if self._series is not None and wanted and epoch not in self._series.measured:
            self._series.add(epoch, learned(self._model))

    def stored(self) -> list[Any]:
        """Give the measurements as JSON, for a checkpoint."""
        measured = {} if self._series is None else self._series.measured
        return [[epoch, one.strength.tolist(), one.scores] for epoch, one in measured.items()]

    def resume(self, stored: Sequence[Any] | None) -> None:
        """Take over what `stored` gave before an interruption."""
        if self._series is not None:
            self._series.resume(stored or (), learned(self._model))

    def finish(self) -> Track | None:
        return None if self._series is None else self._series.finish()


def recorder_of(
    model: nn.Module, data: Batches, track: Any, test: Any, epochs: int, seed: int
) -> Recorder:
    """Plan which epochs are recorded, and on how many inputs: none without `track`."""
    if not isinstance(track, Mapping) and not track:
        if test is not None:
            raise ValueError("test is used only for the track. Pass track=True, or leave it out.")
        return Recorder(model)
    with private_random_state(derive(seed)):
        parts, targets = zip(*data.scored(CHECKED_ROWS), strict=True)
    if len({part.shape[1:] for part in parts}) > 1:
        raise ValueError(
            "track needs inputs of one shape, but the batches differ. Save checkpoints, and pass "
            "them to bayes.track."
        )
    x, held = torch.cat(parts), test and encoded(test, model, data.task)
    layout = track if isinstance(track, Mapping) else {}
    examples = SegmentExamples((x, torch.cat(targets)), held, data.task, seed, **layout)

    # Costs are counted, not timed, so that the same seed gives the same track.
    row = _multiplications(learned(model), x[:2]) / _PRODUCTS
    allowed = _SHARE * epochs * (data.steps + 3 * data.rows * row)
    each, fixed = _GAME + examples.masks * row, _CHECKPOINT + examples.scored * row
    inputs = int(np.clip((allowed / _WANTED_EPOCHS - fixed) // each, 2, _MOST_INPUTS))
    count = int(np.clip(allowed // (fixed + inputs * each), 2, _MOST_EPOCHS))
    return Recorder(model, Series(examples, inputs), list(_spread(count, epochs)))


def _multiplications(network: nn.Module, x: Tensor) -> float:
    """Count the multiplications in running a network on one row, roughly."""
    counts = [float(x.numel())]

    def count(layer: nn.Module, _: Any, output: Any) -> None:
        output = output if isinstance(output, Tensor) else output[0]
        matrices = [w for w in layer.parameters(recurse=False) if w.ndim > 1]
        reused = isinstance(layer, nn.RNNBase | nn.MultiheadAttention)
        fan_in = sum(w.numel() / (output.shape[-1] if reused else len(w)) for w in matrices)
        counts.append(output.numel() * (1 if isinstance(layer, nn.Embedding) else fan_in))

    with ExitStack() as stack:
        for layer in network.modules():
            if any(True for _ in layer.parameters(recurse=False)):
                stack.enter_context(layer.register_forward_hook(count))
        count_outputs(network, x)
    return sum(counts) / len(x)


def _spread(count: int, epochs: int) -> Iterator[int]:
    """Yield up to `count` epochs from 1 to the last, about evenly on a logarithmic scale."""
    epoch = 0
    for ideal in np.geomspace(1, epochs, min(count, epochs)):
        epoch = max(epoch + 1, round(ideal))
        yield min(epoch, epochs)
