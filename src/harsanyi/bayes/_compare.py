"""The three comparisons of the ICML paper's Section 3."""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
from torch import Tensor, nn

from harsanyi._core import feedback
from harsanyi._core.checks import one_of, positive_number, whole_number
from harsanyi._models.networks.dropout import Dropout
from harsanyi._models.networks.ensemble import Ensemble

from ._comparison import Comparison, fallen, judge
from ._data import Task, as_inputs, as_labels, hold_out, labelled
from ._evaluate import Score, evaluate
from ._fit import CollapseWarning, fit
from ._games import Case, measure, measure_limit, sample_cases
from ._mean_field import MeanField
from ._profiles import Profiles
from ._seeds import derive
from ._sources import Several, as_network

__all__ = ["compare"]

COMPARISONS = ("mean", "noise", "matched")
_FURTHER = 8  # times the inputs, on which ordinary networks are also explained

Rows = tuple[Tensor, Tensor]


def compare(
    module: nn.Module | None,
    X: Any,
    y: Any,
    *,
    test: tuple[Any, Any] | None = None,
    bnn: Any = None,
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
        bnn: A trained `MeanField`; or the result of `dropout` or `from_samples`, or an ensemble of
            modules, for which the default `comparisons` are those that apply.
        dnn: A trained ordinary network, for `"noise"`.
        matched: An ordinary network trained to the BNN's training accuracy, for `"matched"`.
        comparisons: Any of `"mean"` (the BNN against its mean network), `"noise"` (the DNN with
            the BNN's variances by layer, against itself) and `"matched"`.
        noise_scales: The factors on the BNN's standard deviations that `"noise"` tries.
        inputs: How many training rows to explain.
        draws: Weight draws in a BNN's predictive; the paper has 10. By default their Monte Carlo
            noise is estimated and taken out, and draws are added while it leaves a verdict open.
            Other sources use all of their draws.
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
    bnn = as_network(bnn)
    plan = _plan(_chosen(comparisons, bnn, module is not None or matched is not None), noise_scales)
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

    further: list[Case] = []
    if draws is None and len(x) > len(cases):
        count = _FURTHER * len(cases)
        further = sample_cases(x, targets, task, count=count, seed=derive(seed, 0, 2), **layout)[0]
        method.append(
            f"Ordinary networks were explained on {len(further):,} more rows, which narrow the "
            "interval of a verdict and are in no table or plot."
        )

    study = _Study(task, (x, targets), held, seed)
    with nullcontext() if progress else feedback.quiet():
        study.assemble(plan, module, given, options)
        scores = pd.DataFrame([study.row(label) for label in study.networks])
        scores.index = pd.Index(list(study.networks), name="network")
        measuring = _Measuring(cases, further, draws, max_draws, seed)
        profiles, used = _profiles(study, plan, scores, measuring)
    scores["draws"] = list(used.values())
    if any(found.model == "limit" for found in profiles.values()):
        method.append(
            "A mean over few draws adds noise, and so strength. Noise and strength add in squares; "
            "the corrected strength and the verdicts are without the noise."
        )
    meanings = _meanings(plan, study.networks["BNN"])
    unit = "R²" if task.regression else "accuracy"
    return Comparison(
        profiles={label: profiles[label].frame() for label in study.networks},
        scores=scores,
        measure=unit,
        pairs=tuple(
            judge(step.name, step.labels, profiles, scores, unit, study.constant) for step in plan
        ),
        notes=(*method, *notes),
        networks=study.networks,
        meanings={label: meanings[label] for label in study.networks},
    )


@dataclass(frozen=True)
class _Step:
    name: str
    labels: tuple[str, str]  # Bayesian, then ordinary
    scale: float = 1.0


def _chosen(comparisons: Sequence[str], bnn: Any, can_match: bool) -> list[str]:
    names = [comparisons] if isinstance(comparisons, str) else comparisons
    names = [one_of("A comparison", name, COMPARISONS) for name in names]
    if not isinstance(bnn, Ensemble):
        return names
    if comparisons is COMPARISONS:
        if isinstance(bnn, Several):
            return ["matched"]
        return ["mean", "matched"] if can_match else ["mean"]
    if "noise" in names:
        raise ValueError(
            'The comparison "noise" takes its variances from a MeanField. For other draws, choose '
            '"mean" or "matched".'
        )
    return names


def _meanings(plan: Sequence[_Step], bnn: nn.Module) -> dict[str, str]:
    meanings = {
        "BNN": "a network with uncertain weights, whose predictions are averaged over draws",
        "mean network": "the BNN with every weight fixed at its mean, so without uncertainty",
        "DNN": "an ordinary network, trained in full",
        "matched DNN": "an ordinary network whose training stopped at the BNN's score",
    }
    if isinstance(bnn, Dropout):
        meanings["BNN"] = "the network with dropout, whose predictions are averaged over draws"
        meanings["mean network"] = "the same network with its dropout switched off"
    for step in plan:
        if step.name == "noise":
            meanings[step.labels[0]] = (
                f"the DNN with noise on its weights, of {step.scale:g} times the BNN's standard "
                "deviation in each layer"
            )
    return meanings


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
    bnn: Any,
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
    if not isinstance(bnn, MeanField | Ensemble | None):
        raise TypeError(
            f"bnn must be a trained MeanField or another network with draws, got "
            f"{type(bnn).__name__}. To compare any two models, use compare_models."
        )
    for name, network in (("module", module), ("dnn", dnn), ("matched", matched)):
        if isinstance(network, MeanField | Ensemble) or not isinstance(network, nn.Module | None):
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

    @property
    def constant(self) -> float:
        """The training score of the best constant."""
        return self.trained["BNN"].constant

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
        assert isinstance(bnn, MeanField | Ensemble)
        if isinstance(bnn, MeanField):
            bnn.task = self.task.name
        self._add("BNN", bnn)
        for step in plan:
            if step.name == "mean":
                self._add("mean network", bnn.mean_network())
            elif step.name == "matched":
                goal = max(self.trained["BNN"].value, 1e-9)
                self._add("matched DNN", network("matched DNN", until=goal))
            else:
                assert isinstance(bnn, MeanField)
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


@dataclass(frozen=True)
class _Measuring:
    """How the networks of a study are explained."""

    cases: Sequence[Case]
    further: Sequence[Case]  # for ordinary networks only, which cost one pass a mask
    draws: int | None
    limit: int
    seed: int

    def ordinary(self, network: nn.Module, label: str) -> Profiles:
        found = self._measured(network, self.cases, label)
        if not self.further:
            return found
        return replace(found, further=self._measured(network, self.further, label).high)

    def drawn(
        self, network: MeanField | Ensemble, label: str, rivals: Sequence[Profiles]
    ) -> tuple[Profiles, int]:
        """The profiles of a network with draws, and how many they took."""
        if isinstance(network, Ensemble):
            model = network.predictive(self.draws)
        elif self.draws is None:
            return measure_limit(network, self.cases, label, rivals, self.limit, self.seed)
        else:
            model = network.predictive(self.draws, self.seed)
        found = self._measured(model, self.cases, label)
        kind: Any = "exact" if isinstance(network, Several) else "sample"
        return replace(found, model=kind), len(model.members)

    def _measured(self, model: nn.Module, cases: Sequence[Case], label: str) -> Profiles:
        return measure((case.rules(model) for case in cases), len(cases), label)


def _profiles(
    study: _Study, plan: Sequence[_Step], scores: pd.DataFrame, measuring: _Measuring
) -> tuple[dict[str, Profiles], dict[str, int]]:
    """Each network's profiles, and its number of draws."""
    profiles, used = {}, dict.fromkeys(study.networks, 0)
    for label in dict.fromkeys(step.labels[1] for step in plan):
        profiles[label] = measuring.ordinary(study.networks[label], label)
    judged = [step for step in plan if not fallen(step.labels, scores, study.constant)]
    for label, network in study.networks.items():
        if isinstance(network, MeanField | Ensemble):
            rivals = [profiles[step.labels[1]] for step in judged if step.labels[0] == label]
            profiles[label], used[label] = measuring.drawn(network, label, rivals)
    return profiles, used
