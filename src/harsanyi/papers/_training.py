"""The papers' recipes for training, at each scale.

The recipes "DNN" and "BNN" are the ICML paper's. "normal" and "adversarial" are the CVPR paper's.
"SGD" is that of its authors' later work, and "small SGD" theirs for tic-tac-toe. "fixed noise"
trains the means of weights whose standard deviation is given.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from harsanyi import bayes
from harsanyi.papers._data import Dataset
from harsanyi.papers._networks import Vocabulary, build, probe

TREES = ("LightGBM", "XGBoost")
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


def epochs_of(data: Dataset, recipe: str, scale: int) -> int:
    family = "ICML" if recipe in ("BNN", "DNN") else recipe
    by_scale = _EPOCHS.get(f"{family} {data.name}") or _EPOCHS[f"{family} table"]
    return by_scale[scale]


def plan_of(
    data: Dataset, model: str, recipe: str, scale: int, seed: int, changes: Mapping[str, Any]
) -> Plan:
    if model in _ROWS:
        rows = data.train.sample(None) if data.is_text else data.train  # CoLA is sorted by source
        data = replace(data, train=rows[: _ROWS[model][scale]], test=data.test[:2000])
    elif not data.is_text and recipe not in ("planted", "fixed noise"):
        data = data.standardised
    if model in (*TREES, _PROBE):
        return Plan(data, model, recipe, seed, dict(changes))
    options: dict[str, Any] = {
        "epochs": epochs_of(data, recipe, scale),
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


def train(plan: Plan, folder: Path, shorter: Plan | None = None) -> Trained:
    """Train, or resume from the checkpoint in `folder`. Trees take a second and are not stored.

    `shorter` is the same training with fewer epochs, from whose checkpoint this one may go on.
    """
    rows = plan.data.train
    if plan.model in TREES:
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
