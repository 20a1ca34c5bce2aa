"""What experiments share: the scale, the data, trained models and a cache of measurements."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import torch
from matplotlib.figure import Figure

from harsanyi import __version__, bayes
from harsanyi.papers import _data, _results, _training
from harsanyi.papers._data import Dataset
from harsanyi.papers._training import Trained

T = TypeVar("T")

SCALES = ("paper", "reduced", "quick", "tiny")
_SPLIT_ROWS = (None, None, 10_000, 256)  # of each split, by scale

Numbers = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Outcome:
    """Tidy tables of measurements, and pictures by the ending of their file names."""

    numbers: Numbers
    pictures: dict[str, Figure]


def stack(frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames, ignore_index=True)


def unstack(frame: pd.DataFrame, column: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Part two tables that were cached as one: the rows that lack `column`, and the rest."""
    lacking = frame[column].isna()
    return frame[lacking].dropna(axis=1, how="all"), frame[~lacking].dropna(axis=1, how="all")


@dataclass
class Lab:
    """One run of one experiment. It notes every setting, file and model that the run uses."""

    scale: str
    cache: Path
    names: Sequence[str] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise ValueError(f"scale must be one of {', '.join(SCALES)}; got {self.scale!r}.")

    def setting(self, name: str, by_scale: Sequence[T]) -> T:
        """Pick and note this scale's value, of one for each of `SCALES`."""
        self.settings[name] = self._pick(by_scale)
        return self._pick(by_scale)

    @cached_property
    def datasets(self) -> list[Dataset]:
        """The run's data sets, all read before any training starts."""
        found = [_data.load(name, self.cache) for name in self.names]
        if rows := self._pick(_SPLIT_ROWS):
            found = [
                replace(d, train=d.train.sample(rows), test=d.test.sample(rows)) for d in found
            ]
        return found

    def seeds(self, data: Dataset) -> range:
        """List the seeds of the ICML paper's networks."""
        if data.features:
            return range(self.setting("seeds on tables", (3, 3, 1, 1)))
        return range(self.setting("seeds on images", (3, 1, 1, 1)))

    def epochs(self, data: Dataset, recipe: str) -> int:
        return _training.epochs_of(data, recipe, SCALES.index(self.scale))

    def train(
        self, data: Dataset, model: str, recipe: str, seed: int = 0, **changes: Any
    ) -> Trained:
        """Train a model by a recipe, going on from the cache as far as that got."""
        plan = _training.plan_of(data, model, recipe, SCALES.index(self.scale), seed, changes)
        if plan.key not in self.models:
            logging.getLogger("harsanyi").warning(f"{plan}")
        trained = _training.train(plan, self.cache / "networks")
        score = float(self.cached(_test_score, trained)["score"].iloc[0])
        self.models[plan.key] = plan.record() | {"test score": score}
        return replace(trained, score=score)

    def matched(self, bnn: Trained) -> Trained:
        """Train the ordinary twin of a BNN until it has the BNN's training accuracy."""
        goal = round(float(self.cached(_training_accuracy, bnn)["accuracy"].iloc[0]), 4)
        (data,) = (data for data in self.datasets if data.name == bnn.data.name)
        return self.train(data, bnn.plan.model, "DNN", bnn.plan.seed, until=goal)

    def stages(
        self, data: Dataset, model: str, recipe: str, seed: int, epochs: Sequence[int]
    ) -> dict[int, Trained]:
        """Train a model at a constant rate, and keep it as it is after each of `epochs`."""
        found: dict[int, Trained] = {}
        shorter, scale = None, SCALES.index(self.scale)
        for count in epochs:
            plan = _training.plan_of(data, model, recipe, scale, seed, {"epochs": count})
            found[count], shorter = _training.train(plan, self.cache / "networks", shorter), plan
        return found | {epochs[-1]: self.train(data, model, recipe, seed, epochs=epochs[-1])}

    def cached(
        self, measure: Callable[..., pd.DataFrame], trained: Trained, *others: Any, **options: Any
    ) -> pd.DataFrame:
        """Call `measure(trained, ...)` unless the cache has it, and label its rows."""
        call = repr((__version__, measure.__module__, trained, others, sorted(options.items())))
        digest = hashlib.sha256(call.encode()).hexdigest()[:16]
        path = self.cache / "measurements" / f"{measure.__name__.strip('_')}-{digest}.json"
        try:
            table = json.loads(path.read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError):  # not measured yet, or cut off while it was written
            table = None
        if table is None:
            table = _results.pack(measure(trained, *others, **options))
            _results.write(path, table)
        frame = _results.unpack(table)
        plan = trained.plan
        labels = {"data": plan.data.title, "model": plan.model, "seed": plan.seed}
        return pd.DataFrame(labels, frame.index).join(frame)

    def record(self) -> dict[str, Any]:
        """Say for the result file how it was made."""
        data = {
            d.title: {f.path.name: {"sha256": f.sha256, "origin": f.origin} for f in d.files}
            for d in self.datasets
        }
        models = _results.pack(pd.DataFrame(self.models.values(), dtype=object))
        return {"scale": self.scale, "settings": self.settings, "data": data, "models": models}

    def _pick(self, by_scale: Sequence[T]) -> T:
        return by_scale[SCALES.index(self.scale)]


def _test_score(trained: Trained) -> pd.DataFrame:
    test = trained.data.test
    if trained.plan.model in _training.TREES:
        score = trained.model.score(test.X, test.y)
    elif trained.data.is_text:
        with torch.no_grad():
            batches = trained.tokenizer.batches(test, 512)
            hits = [trained.model(tokens).argmax(1) == labels for tokens, labels in batches]
        score = float(torch.cat(hits).double().mean())
    else:
        score = bayes.accuracy(trained.model, test.X, test.y, draws=32)
    return pd.DataFrame({"score": [score]})


def _training_accuracy(bnn: Trained) -> pd.DataFrame:
    rows = bnn.data.train.sample(20_000)
    return pd.DataFrame({"accuracy": [bayes.accuracy(bnn.model, rows.X, rows.y, draws=32)]})
