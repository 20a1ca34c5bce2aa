"""The comparisons of the ICML paper's Section 3: train the networks, then `compare_models`."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from harsanyi._core import feedback
from harsanyi._core.checks import (
    instance,
    listing,
    one_of,
    positive_number,
    unique_names,
    whole_number,
)
from harsanyi._models.ensembles import Members
from harsanyi._models.networks.devices import private_random_state
from harsanyi._models.networks.dropout import Dropout
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi.bayes._compare_models import check_effort, compare_models
from harsanyi.bayes._comparison import Comparison
from harsanyi.bayes._data import (
    Task,
    as_labels,
    derive,
    held_out,
    labelled,
    ordinary,
    split_rows,
    task_name,
)
from harsanyi.bayes._evaluate import evaluate
from harsanyi.bayes._examples import examples_of
from harsanyi.bayes._fit import CollapseWarning, fit
from harsanyi.bayes._mean_field import MeanField
from harsanyi.bayes._sources import as_network
from harsanyi.bayes._table_network import (
    encode,
    learn_columns,
    learn_label,
    perceptron,
    table_network,
)

COMPARISONS = ("mean", "noise", "matched", "learned")
_TRAININGS = 3
_FURTHER = 4  # times the inputs, on which ordinary networks are also explained
_SLOTS = {"BNN": "bnn", "DNN": "dnn", "matched DNN": "matched"}
_MEANINGS = {
    "BNN": "a network with uncertain weights, whose predictions are averaged over draws",
    "mean network": "the BNN with every weight fixed at its mean, so without uncertainty",
    "DNN": "an ordinary network, trained in full",
    "matched DNN": "an ordinary network whose training stopped at the BNN's score",
}
_DROPOUT_MEANINGS = {
    "BNN": "the network with dropout, whose predictions are averaged over draws",
    "mean network": "the same network with its dropout switched off",
}
# Training rows from which to use so many affine layers, of that width. The prior collapses a
# deep network on few rows; the largest is the paper's MLP-8.
_SIZES = ((10_000, 8, 100), (1_000, 5, 64), (0, 3, 32))


def compare(
    module: nn.Module | Callable[[int], nn.Module] | None,
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    bnn: Any = None,
    dnn: Any = None,
    matched: Any = None,
    comparisons: Sequence[str] = COMPARISONS,
    noise_scales: Sequence[float] = (1.0, 0.1),
    trainings: int | None = None,
    inputs: int = 20,
    draws: int | None = None,
    max_draws: int = 400,
    grid: int | None = None,
    segments: Any = None,
    baseline: Any = None,
    tau: float = 0.5,
    training: Mapping[str, Any] | None = None,
    progress: bool = True,
    seed: int = 0,
) -> Comparison:
    """Train Bayesian and ordinary networks, and compare their concept strength by order.

    Past 12 variables, 12 are sampled for each input and the rest stay at the baseline. Nothing
    that is passed in is changed.

    Args:
        module: The untrained network. Copies are trained for each of `bnn`, `dnn` and `matched`
            that is needed and not given; None if all are. Later trainings start from its layers'
            `reset_parameters`; for another start, pass a function from a seed to a network.
        X: The training inputs, as for `fit`. Images are (rows, channels, height, width).
        y: Their labels.
        test: Held-out (X, y). If neither it nor a trained network is given, a fifth of X.
        bnn: A trained `MeanField`; or the result of `dropout` or `from_samples`, or an ensemble of
            modules, for which the default `comparisons` are those that apply. Like the next two,
            it may be a list of trainings.
        dnn: A trained ordinary network, for `"noise"`.
        matched: An ordinary network trained to the BNN's training accuracy.
        comparisons: Any of `"mean"` (the BNN against its mean network), `"noise"` (the DNN with
            the BNN's variances by layer, against itself), `"matched"` (the BNN against the matched
            network) and `"learned"` (the mean network against the matched one).
        noise_scales: The factors on the BNN's standard deviations that `"noise"` tries.
        trainings: How often each network is trained, from different seeds. By default 3, or as
            often as those that are given.
        inputs: How many rows of X to explain.
        draws: As in `compare_models`.
        max_draws: As in `compare_models`.
        grid: Patches along each side of an image; by default they are 4 pixels wide. Patches on
            the edge are not sampled.
        segments: In place of `grid`, integers of one input's shape that number each element's
            variable; negative elements are never masked.
        baseline: The value, or input, that masked elements take. By default each moves `tau`
            standard deviations towards its mean, as in the paper's Appendix H.
        tau: See `baseline`.
        training: Options for `fit`, such as `{"epochs": 200}`.
        progress: Show bars on standard error for the steps that look long.
        seed: Seeds the split, training, sampling and draws.
    """
    options = dict(training or {})
    given = _given({"BNN": bnn, "DNN": dnn, "matched DNN": matched}, module, options)
    source = given.get("BNN", [None])[0]
    can_match = module is not None or matched is not None
    steps = _plan(_chosen(comparisons, source, can_match), noise_scales)
    starts = _starts(module, _count(given, trainings), seed)
    needed = {"BNN", *(label for step in steps for label in step.labels)}.intersection(_SLOTS)
    if not starts and (lacking := [_SLOTS[k] for k in _SLOTS if k in needed and k not in given]):
        raise ValueError(f"These comparisons need {lacking}: pass them, or a module to train.")
    check_effort(inputs, draws, max_draws)

    template = starts[0] if source is None else as_network(source)
    x, targets, task = labelled(template, X, y, options.pop("task", getattr(source, "task", None)))
    labels, notes, test = as_labels(y, len(x)), [], held_out(test, X)
    if test is None and not given:
        kept, out = split_rows(targets, task, seed)
        test = x[out], labels[out.numpy()]
        x, targets, labels = x[kept], targets[kept], labels[kept.numpy()]
        notes.append(f"{len(kept):,} rows trained the networks and {len(out):,} tested them.")
    masking = {"masking": "segments", "task": task.name, "grid": grid, "segments": segments}
    masking |= {"baseline": baseline, "tau": tau}
    examples_of(template, x, labels, test, masking, seed)  # to refuse bad options before training

    trainer = _Trainings(starts, x, targets, task, options, seed)
    with feedback.quiet(unless=progress):
        networks = trainer.networks(steps, given)
    result = compare_models(
        networks,
        x,
        labels,
        test=test,
        pairs=[step.labels for step in steps],
        inputs=inputs,
        further=_FURTHER * inputs,
        draws=draws,
        max_draws=max_draws,
        progress=progress,
        seed=seed,
        **masking,
    )
    meanings = _MEANINGS | (_DROPOUT_MEANINGS if isinstance(source, Dropout) else {})
    meanings |= {step.labels[0]: step.meaning for step in steps if step.name == "noise"}
    return replace(
        result,
        pairs=tuple(
            replace(pair, name=step.name, title=step.title)
            for pair, step in zip(result.pairs, steps, strict=True)
        ),
        notes=(*result.notes, *notes),
        networks={label: each[0] for label, each in networks.items()},
        meanings={label: meanings[label] for label in networks},
    )


@dataclass(frozen=True)
class _Step:
    """One of the comparisons."""

    name: str
    labels: tuple[str, str]
    title: str
    scale: float = 1.0

    @property
    def meaning(self) -> str:
        return (
            f"the DNN with noise on its weights, of {self.scale:g} times the BNN's standard "
            "deviation in each layer"
        )


def _chosen(comparisons: Sequence[str], bnn: Any, can_match: bool) -> list[str]:
    """Check the names of the comparisons. Of the default ones, keep those that apply."""
    names = [comparisons] if isinstance(comparisons, str) else comparisons
    names = [one_of("A comparison", name, COMPARISONS) for name in names]
    if not isinstance(bnn, Ensemble | Members):
        return names
    possible = ["matched"] if isinstance(bnn, Members) else ["mean", "matched", "learned"]
    if comparisons is COMPARISONS:
        return possible if can_match else possible[:1]
    if impossible := [name for name in names if name not in possible]:
        raise ValueError(
            f'"noise" takes its variances from a MeanField, and networks that were trained apart '
            f"have no mean network. In place of {listing(impossible)}, choose {listing(possible)}."
        )
    return names


def _plan(names: Sequence[str], noise_scales: Sequence[float]) -> list[_Step]:
    scales = dict.fromkeys(positive_number("A noise scale", scale) for scale in noise_scales)
    noise = "What averaging removes: a DNN with weight noise x{:g} against itself"
    steps = [
        _Step(
            "mean",
            ("BNN", "mean network"),
            "What averaging removes: a BNN against its mean network",
        ),
        *(_Step("noise", (f"DNN + noise x{s:g}", "DNN"), noise.format(s), s) for s in scales),
        _Step(
            "matched", ("BNN", "matched DNN"), "Averaging and learning: a BNN against a matched DNN"
        ),
        _Step(
            "learned",
            ("mean network", "matched DNN"),
            "What was learned: the mean network against a matched DNN",
        ),
    ]
    if not (plan := [step for step in steps if step.name in names]):
        raise ValueError(f"There is nothing to compare: choose comparisons from {COMPARISONS}.")
    return plan


def _given(
    slots: Mapping[str, Any], module: Any, options: Mapping[str, Any]
) -> dict[str, list[Any]]:
    """Check the user's networks, and list the trainings under each label that has any."""
    if reserved := sorted(
        {"checkpoint", "until", "seed", "progress", "track", "test"} & set(options)
    ):
        raise ValueError(
            f"training cannot hold {reserved}, since it serves several networks. Train them with "
            "fit, and pass them as bnn=, dnn= and matched=."
        )
    given = {
        label: list(value) if isinstance(value, list | tuple) else [value]
        for label, value in slots.items()
        if value is not None
    }
    plain = [(_SLOTS[k], one) for k, each in given.items() if k != "BNN" for one in each]
    if isinstance(module, nn.Module) or not (module is None or callable(module)):
        plain.append(("module", module))
    for name, network in plain:
        ordinary(network, name, "A trained MeanField goes in bnn=.")
    for network in given.get("BNN", ()):
        if not isinstance(network, MeanField | Ensemble | Members):
            raise TypeError(
                f"bnn must be a trained MeanField or another network with draws, got "
                f"{type(network).__name__}. To compare any two models, use compare_models."
            )
    return given


def _count(given: Mapping[str, list[Any]], trainings: int | None) -> int:
    """Settle the number of trainings, on which all networks must agree."""
    counts = {_SLOTS[label]: len(each) for label, each in given.items()}
    if trainings is not None:
        counts["trainings"] = trainings
    if len(set(counts.values())) > 1:
        said = ", ".join(f"{name} has {count}" for name, count in counts.items())
        raise ValueError(f"All networks need the same number of trainings, but {said}.")
    return whole_number("trainings", next(iter(counts.values()), _TRAININGS))


def _starts(module: Any, count: int, seed: int) -> list[nn.Module]:
    """Make an untrained network for each training."""
    starts = []
    for index in range(0 if module is None else count):
        with private_random_state(derive(seed, index, 3)):
            if not isinstance(module, nn.Module):
                start = instance(module(derive(seed, index)), nn.Module, "module must return one.")
            else:
                start = _redrawn(module) if index else module
        starts.append(start)
    return starts


def _redrawn(module: nn.Module) -> nn.Module:
    """Copy a network with new initial weights in the layers that are trained."""
    fresh = copy.deepcopy(module)
    for layer in fresh.modules():
        own = list(layer.parameters(recurse=False))
        if own and all(w.requires_grad for w in own) and hasattr(layer, "reset_parameters"):
            layer.reset_parameters()  # type: ignore[operator]
    return fresh


@dataclass(frozen=True)
class _Trainings:
    """Trains the networks that were not given, once from each start."""

    starts: Sequence[nn.Module]
    x: Any
    targets: Any
    task: Task
    options: Mapping[str, Any]
    seed: int

    def networks(
        self, steps: Sequence[_Step], given: Mapping[str, list[Any]]
    ) -> dict[str, list[Any]]:
        """List the trainings of each network that the steps compare."""
        indices = range(len(self.starts))
        bnns = given.get("BNN") or [self._train(MeanField, index) for index in indices]
        found = {"BNN": [self._with_task(bnn) for bnn in bnns]}
        for step in steps:
            if "mean network" in step.labels and "mean network" not in found:
                found["mean network"] = [bnn.mean_network() for bnn in bnns]
            if "matched DNN" in step.labels and "matched DNN" not in found:
                found["matched DNN"] = given.get("matched DNN") or [
                    self._train(copy.deepcopy, i, until=self._goal(bnns[i])) for i in indices
                ]
            if step.name == "noise":
                if "DNN" not in found:
                    found["DNN"] = given.get("DNN") or [
                        self._train(copy.deepcopy, i) for i in indices
                    ]
                noisy = partial(self._noisy, step.scale)
                found[step.labels[0]] = list(map(noisy, found["DNN"], bnns))
        return found

    def _train(self, make: Callable[[nn.Module], nn.Module], index: int, **extra: Any) -> nn.Module:
        network, seed = make(self.starts[index]), derive(self.seed, index)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CollapseWarning)  # the result reports it
            fit(
                network,
                self.x,
                self.targets,
                task=self.task.name,
                seed=seed,
                **self.options,
                **extra,
            )
        return network

    def _goal(self, bnn: Any) -> float:
        score = evaluate(as_network(bnn), [(self.x, self.targets)], self.task, seed=self.seed)
        return max(score.value, 1e-9)

    def _noisy(self, scale: float, dnn: nn.Module, bnn: MeanField) -> MeanField:
        sigma = {layer: scale * own for layer, own in bnn.layer_sigmas().items()}
        return MeanField(dnn, sigma, task=self.task.name)

    def _with_task(self, bnn: Any) -> Any:
        if isinstance(bnn, MeanField):
            bnn = copy.copy(bnn)
            bnn.task = self.task.name
        return bnn


def compare_table(
    frame: pd.DataFrame,
    label: str,
    *,
    task: str | None = None,
    layers: int | None = None,
    width: int | None = None,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Train and compare Bayesian and ordinary perceptrons on a table as it comes.

    Each column is one variable. Numbers and dates are standardised, text is one-hot encoded,
    rows without a label are dropped and a fifth of the rest is held out; the notes say which.
    The result's `networks` are `TableNetwork`s, which predict from the raw table and can be saved.

    Args:
        frame: The inputs and the label.
        label: The column to predict.
        task: `"classification"` or `"regression"`. By default, numbers are classes if they are
            whole and take at most 20 values.
        layers: Affine layers: by default 3, from 1,000 training rows 5, and from 10,000 rows 8.
        width: Units in a hidden layer: by default 32, 64 and 100 for those three sizes.
        seed: As in `compare`.
        **options: `comparisons`, `noise_scales`, `trainings`, `inputs`, `draws`, `max_draws`,
            `tau`, `training` and `progress`, as in `compare`.
    """
    frame, label, notes = _labelled_rows(frame, label)
    target, y = learn_label(frame[label], task_name(task))
    kept, held = (rows.numpy() for rows in split_rows(y, target.task, seed))
    columns, decided = learn_columns(frame.drop(columns=label).iloc[kept])
    x = encode(frame, columns)
    _, usual_layers, usual_width = next(size for size in _SIZES if len(kept) >= size[0])
    layers = usual_layers if layers is None else whole_number("layers", layers, 2)
    width = usual_width if width is None else whole_number("width", width)
    outputs = target.width
    result = compare(
        partial(perceptron, [x.shape[1], *[width] * (layers - 1), outputs]),
        x[kept],
        y[kept],
        test=(x[held], y[held]),
        segments=np.repeat(np.arange(len(columns)), [column.width for column in columns]),
        training={**(options.pop("training", None) or {}), "task": target.task.name},
        seed=seed,
        **options,
    )
    goal = f"the {outputs} classes of {label!r}" if outputs > 1 else f"{label!r}, standardised,"
    setting = (
        f"Networks of {layers} affine layers and width {width} learned {goal} from "
        f"{len(kept):,} rows; {len(held):,} more tested them."
    )
    networks = {
        name: table_network(network, columns, target, int(result.scores["draws"][name]), seed)
        for name, network in result.networks.items()
    }
    return replace(result, networks=networks, notes=(setting, *result.notes, *notes, *decided))


def _labelled_rows(frame: pd.DataFrame, label: str) -> tuple[pd.DataFrame, str, list[str]]:
    instance(frame, pd.DataFrame, "For arrays and your own network, use compare.")
    frame, label = frame.rename(columns=str), str(label)
    if label not in unique_names(frame.columns):
        raise ValueError(f"There is no column {label!r}. The columns are {listing(frame.columns)}.")
    missing = int(frame[label].isna().sum())
    notes = [f"Rows without a label in {label!r} were left out: {missing:,}."] if missing else []
    return frame[frame[label].notna()], label, notes
