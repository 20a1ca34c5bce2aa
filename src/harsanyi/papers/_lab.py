"""What experiments share: the scale, the data, trained models and a cache of measurements.

The recipes "DNN" and "BNN" are the ICML paper's. "normal" and "adversarial" are the CVPR paper's.
"SGD" is that of its authors' later work, and "small SGD" theirs for tic-tac-toe. "fixed noise"
trains the means of weights whose standard deviation is given.
"""

import hashlib
import json
import logging
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import torch
from matplotlib.figure import Figure

from harsanyi import __version__, bayes
from harsanyi.papers import _data, _results
from harsanyi.papers._data import Dataset
from harsanyi.papers._networks import Vocabulary, build, probe

_TREES = ("LightGBM", "XGBoost")
_PROBE = "DistilBERT"

# Each tuple has a value for each scale.
_EPOCHS = {
    "ICML table": (200, 200, 30, 2),
    "ICML mnist": (50, 50, 5, 1),
    "ICML cifar10": (300, 40, 4, 1),
    "normal table": (500, 500, 20, 2),
    "SGD table": (500, 500, 20, 2),
    "adversarial table": (500, 25, 1, 1),
    "planted table": (500, 500, 300, 2),
    "small SGD table": (1000, 1000, 100, 2),
    "fixed noise table": (150, 150, 30, 1),
    "SGD mnist": (20, 6, 1, 1),
    "normal sst2": (10, 2, 1, 1),
    "normal cola": (10, 4, 2, 1),
}
_ROWS = {"ResNet-20": (None, 20_000, 3_000, 32), _PROBE: (None, None, 500, 32)}
_BATCH = {"LeNet": 128, "ResNet-20": 64, "LSTM": 64, "CNN": 64}


@dataclass(frozen=True)
class Plan:
    """Everything that decides a trained model."""

    data: Dataset
    model: str
    recipe: str
    seed: int
    options: Mapping[str, Any]

    @property
    def key(self) -> str:
        length = self.options.get("epochs", "default")
        goal = "".join(f"-{k}-{self.options[k]}" for k in ("until", "sigma") if k in self.options)
        source = f"{self.data.name}-{self.data.digest}-{len(self.data.train)}"
        return f"{source}-{self.model}-{self.recipe}-{length}-{self.seed}{goal}"

    def record(self) -> dict[str, Any]:
        names = {"data": self.data.title, "model": self.model, "recipe": self.recipe}
        return names | {"seed": self.seed, "rows": len(self.data.train), **self.options}

    def __str__(self) -> str:
        return f"{self.model} on {self.data.title} ({self.recipe}, seed {self.seed})"


@dataclass(frozen=True, repr=False)
class Trained:
    """A model, the data in the units that it takes, and its test accuracy (or R²)."""

    plan: Plan
    model: Any
    tokenizer: Any = None
    score: float = float("nan")

    @property
    def data(self) -> Dataset:
        return self.plan.data

    def untrained(self) -> "Trained":
        """Give the same network as it was before its first step."""
        return _start(replace(self.plan, recipe="untrained"))

    def __repr__(self) -> str:
        return self.plan.key


def _epochs(data: Dataset, recipe: str, scale: int) -> int:
    family = "ICML" if recipe in ("BNN", "DNN") else recipe
    by_scale = _EPOCHS.get(f"{family} {data.name}") or _EPOCHS[f"{family} table"]
    return by_scale[scale]


def _plan(
    data: Dataset, model: str, recipe: str, scale: int, seed: int, changes: Mapping[str, Any]
) -> Plan:
    if model in _ROWS:
        rows = data.train.sample(None) if data.is_text else data.train  # CoLA is sorted by source
        data = replace(data, train=rows[: _ROWS[model][scale]], test=data.test[:2000])
    elif not data.is_text and recipe not in ("planted", "fixed noise"):
        data = data.standardised
    if model in (*_TREES, _PROBE):
        return Plan(data, model, recipe, seed, dict(changes))
    options: dict[str, Any] = {
        "epochs": _epochs(data, recipe, scale),
        "batch_size": _BATCH.get(model, 512),
        "lr": 1e-3,
    }
    if recipe == "SGD" or (data.features and recipe not in ("BNN", "DNN")):
        options |= {"lr": 1e-2, "final_lr": 1e-3}
        options["balanced"] = data.outputs == 2
    if recipe in ("SGD", "small SGD"):
        options |= {"momentum": 0.9, "weight_decay": 5e-4}
    if recipe == "small SGD":
        options |= {"lr": 0.1, "final_lr": 0.01, "batch_size": 128}
    if recipe == "fixed noise":
        options |= {"lr": 0.03, "final_lr": 0.003, "batch_size": 256, "kl_weight": 0}
    if recipe == "adversarial":
        options |= {"adversarial": 0.1, "adversarial_steps": 20}
    return Plan(data, model, recipe, seed, options | dict(changes))


def _train(plan: Plan, folder: Path, shorter: Plan | None = None) -> Trained:
    """Train, or resume from the checkpoint in `folder`. Trees take a second and are not stored.

    `shorter` is the same training with fewer epochs, from whose checkpoint this one may go on.
    """
    rows = plan.data.train
    if plan.model in _TREES:
        return Trained(plan, _trees(plan).fit(rows.X, rows.y))
    folder.mkdir(parents=True, exist_ok=True)
    checkpoint = folder / f"{plan.key}.safetensors"
    if shorter is not None and not checkpoint.exists():
        shutil.copy(folder / f"{shorter.key}.safetensors", checkpoint)
    if plan.model == _PROBE:
        return Trained(plan, *probe(rows, checkpoint, **plan.options))
    start, options = _start(plan), {k: v for k, v in plan.options.items() if k != "sigma"}
    given: tuple[Any, ...] = (rows.X, rows.y)
    if plan.data.is_text:
        given = (start.tokenizer.loader(rows, options.pop("batch_size")),)
    bayes.fit(start.model, *given, checkpoint=checkpoint, seed=plan.seed, **options)
    start.model.eval()
    return start


def _test_score(trained: Trained) -> pd.DataFrame:
    test = trained.data.test
    if trained.plan.model in _TREES:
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


def _start(plan: Plan) -> Trained:
    inputs, outputs = plan.data.train.X, plan.data.outputs
    if plan.data.is_text:
        vocabulary = Vocabulary(inputs)
        return Trained(plan, build(plan.model, (len(vocabulary),), outputs, plan.seed), vocabulary)
    network = build(plan.model, inputs.shape[1:], outputs, plan.seed)
    if sigma := plan.options.get("sigma"):
        noisy = bayes.MeanField(network, sigma)
        noisy.rho.requires_grad_(False)
        return Trained(plan, noisy)
    return Trained(plan, bayes.MeanField(network) if plan.recipe == "BNN" else network)


def _trees(plan: Plan) -> Any:
    """Make each library's default model."""
    options = {"random_state": plan.seed, "n_jobs": torch.get_num_threads()}
    kind = "Classifier" if plan.data.outputs > 1 else "Regressor"
    if plan.model == "LightGBM":
        import lightgbm

        return getattr(lightgbm, f"LGBM{kind}")(verbose=-1, **options)
    import xgboost

    return getattr(xgboost, f"XGB{kind}")(**options)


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
        return _epochs(data, recipe, SCALES.index(self.scale))

    def train(
        self, data: Dataset, model: str, recipe: str, seed: int = 0, **changes: Any
    ) -> Trained:
        """Train a model by a recipe, going on from the cache as far as that got."""
        plan = _plan(data, model, recipe, SCALES.index(self.scale), seed, changes)
        if plan.key not in self.models:
            logging.getLogger("harsanyi").warning(f"{plan}")
        trained = _train(plan, self.cache / "networks")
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
            plan = _plan(data, model, recipe, scale, seed, {"epochs": count})
            found[count], shorter = _train(plan, self.cache / "networks", shorter), plan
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
