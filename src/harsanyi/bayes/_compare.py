"""The three comparisons of the ICML paper's Section 3."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from torch import Tensor, nn

from harsanyi._core import feedback
from harsanyi._core.checks import instance, one_of, positive_number, whole_number

from ._comparison import Comparison, judge
from ._data import Task, as_inputs, as_labels, hold_out, labelled
from ._evaluate import Score, evaluate
from ._fit import CollapseWarning, fit
from ._games import Case, sample_cases
from ._mean_field import MeanField
from ._profiles import Profiles, measure, measure_enough

__all__ = ["compare"]

COMPARISONS = ("mean", "noise", "matched")
_FEW_DRAWS = 32

Rows = tuple[Tensor, Tensor]


def compare(
    module: nn.Module | None,
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    bnn: MeanField | None = None,
    dnn: nn.Module | None = None,
    matched: nn.Module | None = None,
    comparisons: Sequence[str] = COMPARISONS,
    noise_scales: Sequence[float] = (1.0, 0.1),
    inputs: int = 20,
    draws: int | None = None,
    max_draws: int = 1000,
    grid: int | None = None,
    segments: Any = None,
    baseline: Any = None,
    tau: float = 0.5,
    training: Mapping[str, Any] | None = None,
    progress: bool = True,
    seed: int = 0,
) -> Comparison:
    """Compare concept strength by order between Bayesian and ordinary networks.

    Past 12 variables, 12 are sampled for each input and the rest stay at the baseline. Nothing
    that is passed in is changed.

    Args:
        module: The untrained network. Copies are trained for each of `bnn`, `dnn` and `matched`
            that is needed and not given; None if all are.
        X: The training inputs, as for `fit`. Images are (rows, channels, height, width).
        y: Their labels.
        test: Held-out (X, y). If neither it nor a trained network is given, a fifth of X.
        bnn: A trained BNN.
        dnn: A trained ordinary network, for `"noise"`.
        matched: An ordinary network trained to the BNN's training accuracy, for `"matched"`.
        comparisons: Any of `"mean"` (the BNN against its mean network), `"noise"` (the DNN with
            the BNN's variances by layer, against itself) and `"matched"`.
        noise_scales: The factors on the BNN's standard deviations that `"noise"` tries.
        inputs: How many training rows to explain.
        draws: Weight draws in a BNN's predictive; the paper has 10. By default, enough to bring
            high-order Monte Carlo noise to a fifth of the stronger network's strength.
        max_draws: The most draws that the default may choose.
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
    names = [comparisons] if isinstance(comparisons, str) else comparisons
    plan = _plan([one_of("A comparison", name, COMPARISONS) for name in names], noise_scales)
    draws = None if draws is None else whole_number("draws", draws)
    max_draws, options = whole_number("max_draws", max_draws, 4), dict(training or {})
    given = _given(plan, module, bnn, dnn, matched, options)
    template = module if bnn is None else bnn
    assert template is not None
    x, targets, task = labelled(template, X, y, options.pop("task", getattr(bnn, "task", None)))
    notes: list[str] = []
    held: Rows | None = None
    if test is not None:
        test_x = as_inputs(test[0], template)
        held = test_x, task.encode(as_labels(test[1], len(test_x)))
    elif not given:
        kept, out = hold_out(targets, task, seed)
        (x, targets), held = (x[kept], targets[kept]), (x[out], targets[out])
        notes.append(f"{len(kept):,} rows trained the networks and {len(out):,} tested them.")
    layout = {"grid": grid, "segments": segments, "baseline": baseline, "tau": tau}
    cases, method = sample_cases(x, targets, task, count=inputs, seed=seed, **layout)

    study = _Study(task, (x, targets), held, seed)
    with nullcontext() if progress else feedback.quiet():
        study.assemble(plan, module, given, options)
        profiles, used = _profiles(study, plan, cases, draws, max_draws)
    scores = pd.DataFrame([study.row(label) | {"draws": used[label]} for label in study.networks])
    scores.index = pd.Index(list(study.networks), name="network")
    if draws is None and max_draws in used.values():
        notes.append(
            f"Draws reached the limit of {max_draws:,}; the noise column shows the effect."
        )
    unit = "R²" if task.regression else "accuracy"
    constant = study.trained["BNN"].constant
    return Comparison(
        profiles={label: profiles[label].frame() for label in study.networks},
        scores=scores,
        measure=unit,
        pairs=tuple(
            judge(step.name, step.labels, profiles, scores, unit, constant) for step in plan
        ),
        notes=(*method, *notes),
        networks=study.networks,
    )


@dataclass(frozen=True)
class _Step:
    name: str
    labels: tuple[str, str]  # Bayesian, then ordinary
    scale: float = 1.0


def _plan(names: Sequence[str], noise_scales: Sequence[float]) -> list[_Step]:
    scales = dict.fromkeys(positive_number("A noise scale", scale) for scale in noise_scales)
    steps = [
        _Step("mean", ("BNN", "mean network")),
        *(_Step("noise", (f"DNN + noise x{scale:g}", "DNN"), scale) for scale in scales),
        _Step("matched", ("BNN", "matched DNN")),
    ]
    if not (plan := [step for step in steps if step.name in names]):
        raise ValueError(f"There is nothing to compare: choose comparisons from {COMPARISONS}.")
    return plan


def _given(
    plan: Sequence[_Step],
    module: nn.Module | None,
    bnn: MeanField | None,
    dnn: nn.Module | None,
    matched: nn.Module | None,
    options: Mapping[str, Any],
) -> dict[str, nn.Module]:
    """The trained networks by label, after checking that the others can be trained."""
    if reserved := sorted({"checkpoint", "until", "seed", "progress"} & set(options)):
        raise ValueError(
            f"training cannot hold {reserved}, since it serves several networks. Train them with "
            "fit, and pass them as bnn=, dnn= and matched=."
        )
    if bnn is not None:
        instance(bnn, MeanField, "bnn= takes a trained MeanField.")
    for name, network in (("module", module), ("dnn", dnn), ("matched", matched)):
        if isinstance(network, MeanField) or not isinstance(network, nn.Module | None):
            raise TypeError(
                f"{name} must be an ordinary torch module, got {type(network).__name__}. "
                "A trained MeanField goes in bnn=."
            )
    slots = {"BNN": ("bnn", bnn), "DNN": ("dnn", dnn), "matched DNN": ("matched", matched)}
    needed = {"BNN", *(step.labels[1] for step in plan)}
    lacking = [name for label, (name, net) in slots.items() if label in needed and net is None]
    if module is None and lacking:
        raise ValueError(f"These comparisons need {lacking}: pass them, or a module to train.")
    return {label: network for label, (_, network) in slots.items() if network is not None}


@dataclass
class _Study:
    """The networks of a comparison, and their scores."""

    task: Task
    train: Rows
    test: Rows | None
    seed: int
    networks: dict[str, nn.Module] = field(default_factory=dict)
    trained: dict[str, Score] = field(default_factory=dict)

    def assemble(
        self,
        plan: Sequence[_Step],
        module: Any,
        given: Mapping[str, nn.Module],
        options: Mapping[str, Any],
    ) -> None:
        x, y = self.train

        def network(label: str, **extra: Any) -> nn.Module:
            if label in given:
                return given[label]
            fresh = MeanField(module) if label == "BNN" else copy.deepcopy(module)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", CollapseWarning)  # the result reports it
                fit(fresh, x, y, task=self.task.name, seed=self.seed, **options, **extra)
            return fresh

        bnn = copy.copy(network("BNN"))
        assert isinstance(bnn, MeanField)
        bnn.task = self.task.name
        self._add("BNN", bnn)
        for step in plan:
            if step.name == "mean":
                self._add("mean network", bnn.mean_network())
            elif step.name == "matched":
                goal = max(self.trained["BNN"].value, 1e-9)
                self._add("matched DNN", network("matched DNN", until=goal))
            else:
                if "DNN" not in self.networks:
                    self._add("DNN", network("DNN"))
                sigma = {layer: step.scale * s for layer, s in bnn.layer_sigmas().items()}
                self._add(step.labels[0], MeanField(self.networks["DNN"], sigma, task=bnn.task))

    def _add(self, label: str, network: nn.Module) -> None:
        self.networks[label], self.trained[label] = network, self._score(network, self.train)

    def _score(self, network: nn.Module, rows: Rows) -> Score:
        return evaluate(network, [rows], self.task, seed=self.seed)

    def row(self, label: str) -> dict[str, Any]:
        test = None if self.test is None else self._score(self.networks[label], self.test)
        return {
            "train": self.trained[label].value,
            "test": math.nan if test is None else test.value,
            "test_se": math.nan if test is None else test.se,
            "collapsed": self.trained[label].collapsed,
        }


def _profiles(
    study: _Study,
    plan: Sequence[_Step],
    cases: Sequence[Case],
    draws: int | None,
    limit: int,
) -> tuple[dict[str, Profiles], dict[str, int]]:
    """Each network's profiles, and its number of draws."""
    networks, seed = study.networks, study.seed
    bayesian = {label: net for label, net in networks.items() if isinstance(net, MeanField)}
    profiles = {k: measure(net, cases, k) for k, net in networks.items() if k not in bayesian}
    used = dict.fromkeys(networks, 0)
    for label, bnn in bayesian.items():
        rivals = [profiles[step.labels[1]] for step in plan if step.labels[0] == label]
        if draws is None and rivals and not study.trained[label].collapsed:
            profiles[label], used[label] = measure_enough(bnn, cases, label, rivals, limit, seed)
        else:  # no verdict depends on the draws, unless the user chose them
            used[label] = draws or min(_FEW_DRAWS, limit)
            profiles[label] = measure(bnn.predictive(used[label], seed), cases, label)
    return profiles, used
