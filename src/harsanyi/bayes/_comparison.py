"""The result of `compare`, and its verdicts."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ._profiles import Profiles, Ratio, ratio_interval

__all__ = ["Comparison", "Pair", "fallen", "judge"]

_TITLES = {
    "mean": "A BNN against its mean network",
    "noise": "A DNN with weight noise against itself ({bayesian})",
    "matched": "A BNN against a DNN at matched training {measure}",
    "models": "The {bayesian} against the {ordinary}",
}
_CLOSE_MATCH = 0.02
_MOSTLY_SIGNAL = math.sqrt(0.75)  # where the noise is half of the strength
_HARDLY_NOISY = 0.95
_WIDTH = 100


@dataclass(frozen=True)
class Pair:
    """One comparison of a network that has weight uncertainty with one that has none.

    Attributes:
        name: "mean", "noise" or "matched"; from `compare_models`, "models".
        title: The same in words.
        bayesian: The label of the network with weight uncertainty, or of the first model.
        ordinary: The label of the other.
        ratio: Their ratio of mean |effect| over the concepts above order n / 2. Where
            `compare` chose the draws, their Monte Carlo noise is taken out.
        low: The lower end of its 95% interval across inputs.
        high: The upper end.
        verdict: Whether the Bayesian network's high orders are "weaker" or "stronger", or
            "unclear"; None if either network has collapsed.
        text: The finding in sentences.
    """

    name: str
    title: str
    bayesian: str
    ordinary: str
    ratio: float
    low: float
    high: float
    verdict: str | None
    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Concept strength by order in Bayesian and ordinary networks.

    Attributes:
        profiles: By network: `strength`, `strength_se` and, for a BNN, Monte Carlo `noise`.
            Where `compare` chose the draws, `corrected` is the strength without that noise.
        scores: By network: `train`, `test`, `test_se`, `collapsed`, and `draws` (0 if ordinary).
        measure: What the scores are: "accuracy" or "R²".
        pairs: The comparisons.
        notes: How it was measured, and what was decided for the user.
        networks: The networks themselves.
        meanings: What each network of `compare` is, in words.
    """

    profiles: Mapping[str, pd.DataFrame]
    scores: pd.DataFrame
    measure: str
    pairs: tuple[Pair, ...]
    notes: tuple[str, ...]
    networks: Mapping[str, Any]
    meanings: Mapping[str, str] = field(default_factory=dict)

    def curves(self, pair: Pair) -> dict[str, pd.DataFrame]:
        """A pair's profiles for `plot.orders`, with the corrected strength as a third."""
        curves = {label: self.profiles[label] for label in (pair.ordinary, pair.bayesian)}
        if (corrected := curves[pair.bayesian].get("corrected")) is not None:
            left = corrected.where(corrected > 0).to_frame("strength")
            curves[f"{pair.bayesian}, corrected"] = left
        return curves

    def to_dict(self) -> dict[str, Any]:
        """Everything but the networks, ready for JSON. Missing numbers are None."""
        content = {
            "measure": self.measure,
            "scores": self.scores.to_dict("index"),
            "profiles": {k: v.reset_index().to_dict("list") for k, v in self.profiles.items()},
            "pairs": [asdict(pair) for pair in self.pairs],
            "notes": self.notes,
            "meanings": self.meanings,
        }
        return dict(json.loads(json.dumps(content), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        meanings = (_wrapped(f"{label}: {meaning}.") for label, meaning in self.meanings.items())
        parts = [self._score_table(), "\n".join(meanings)]
        for pair in self.pairs:
            parts.append(f"{pair.title}\n{self._order_table(pair)}\n{_wrapped(pair.text)}")
        parts.append("\n".join(map(_wrapped, self.notes)))
        return "\n\n".join(filter(None, parts))

    def _score_table(self) -> str:
        scores = self.scores
        table = pd.DataFrame({f"training {self.measure}": scores["train"].map("{:.3f}".format)})
        if scores["test"].notna().any():
            pairs = zip(scores["test"], scores["test_se"], strict=True)
            table[f"test {self.measure}"] = [f"{value:.3f} ± {se:.3f}" for value, se in pairs]
        table["draws"] = [str(draws or "") for draws in scores["draws"]]
        table[""] = ["collapsed" if collapsed else "" for collapsed in scores["collapsed"]]
        return _plain(table.rename_axis(None).to_string())

    def _order_table(self, pair: Pair) -> str:
        top, bottom = self.profiles[pair.bayesian], self.profiles[pair.ordinary]
        columns = [("order", 5, top.index.to_series())]
        for label, profile in ((pair.ordinary, bottom), (pair.bayesian, top)):
            strength = profile["strength"].map("{:.2e}".format)
            columns.append((label, 21, strength + profile["strength_se"].map(" ± {:.1e}".format)))
            if "noise" in profile:
                columns.append(("its noise", 10, profile["noise"].map("{:.1e}".format)))
        if "corrected" in top:
            columns.append(("corrected", 10, top["corrected"].map("{:.1e}".format)))
        ratio = top.get("corrected", top["strength"]) / bottom["strength"]
        columns.append(("ratio", 6, ratio.map("{:.2f}".format)))
        padded = [
            [str(cell).rjust(max(width, len(title))) for cell in (title, *cells)]
            for title, width, cells in columns
        ]
        return "\n".join(" ".join(line) for line in zip(*padded, strict=True))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _plain(table: str) -> str:
    return "\n".join(line.rstrip() for line in table.splitlines())


def fallen(labels: tuple[str, str], scores: pd.DataFrame, constant: float) -> str | None:
    """The first of two networks that has collapsed, if either has.

    `constant` is the best constant's training score. A network that keeps under a tenth of the
    other's gain over it counts as collapsed, even if its probabilities still hold a little signal.
    """
    train = scores["train"][list(labels)]
    least = -math.inf
    if train.max() - train.min() > _CLOSE_MATCH:
        least = constant + (train.max() - constant) / 10
    return next((k for k in labels if scores["collapsed"][k] or train[k] < least), None)


def judge(
    name: str,
    labels: tuple[str, str],
    profiles: Mapping[str, Profiles],
    scores: pd.DataFrame,
    measure: str,
    constant: float,
) -> Pair:
    """Compare the high orders of the two networks in `labels`, the Bayesian one first."""
    ratio, train = Ratio(profiles[labels[0]], profiles[labels[1]]), scores["train"]
    verdict = None
    if (collapsed := fallen(labels, scores, constant)) is not None:
        text = (
            f"No verdict: the {collapsed} is hardly better than a constant, or worse (training "
            f"{measure} {train[collapsed]:.3f} against {constant:.3f}), so its concepts say "
            "nothing about weight uncertainty."
        )
    else:
        verdict, text = ratio.verdict, _finding(labels, ratio)
        own, other = train[labels[0]], train[labels[1]]
        apart = abs(own - other) > _CLOSE_MATCH
        if apart or name in ("matched", "models"):
            poor = ", a poor match" if apart else ""
            text += f" Training {measure}: {own:.3f} against {other:.3f}{poor}."
    title = _TITLES[name].format(measure=measure, bayesian=labels[0], ordinary=labels[1])
    return Pair(name, title, *labels, *ratio.interval, verdict, text)


def _finding(labels: tuple[str, str], ratio: Ratio) -> str:
    top, bottom, (value, low, high) = ratio.top, ratio.bottom, ratio.interval
    n = top.strength.shape[1]
    if n == 1:
        return "Unclear: with one variable there are no high orders to compare."
    orders = f"order {n}" if n < 3 else f"orders {n // 2 + 1} to {n}"
    if np.isnan(top.strength).any():
        orders = "the upper half of each input's orders"
    if math.isnan(value):
        return f"Unclear: one of the networks has no concepts at {orders}."
    if top.negligible and bottom.negligible:
        return f"Unclear: neither network has concepts worth comparing at {orders}."
    times = f"times the strength of the {labels[1]}"
    size = f"{value:.2f} {times} (95% interval {low:.2f} to {high:.2f})"
    if low == 0:
        size = f"at most {high:.2f} {times} (a 95% limit)"
    first = ratio_interval(top.strength[:, 0], bottom.strength[:, 0]).value
    sentences = [
        f"{ratio.verdict.capitalize()}: at {orders} the {labels[0]} has {size}; at order 1, "
        f"{first:.2f} times.",
        *_cautions(labels[0], top, ratio.verdict),
        *_cautions(labels[1], bottom, ratio.verdict),
    ]
    if top.model == "limit" and top.signal_share.value < _HARDLY_NOISY:
        sentences.append(
            f"With its Monte Carlo noise left in, the ratio is {ratio.measured.value:.2f}."
        )
    if top.model == "limit" and (ratio.is_open or ratio.is_wide):
        sentences.append("More draws would narrow the interval.")
    return " ".join(sentences)


def _cautions(label: str, profiles: Profiles, verdict: str) -> list[str]:
    """What a reader must know of the noise that is left in a sample of draws."""
    if profiles.model != "sample":
        return []
    if profiles.noise is None:
        return [f"The {label} has too few draws for an estimate of Monte Carlo noise."]
    if profiles.signal_share.value > _MOSTLY_SIGNAL:
        return []
    noisy = f"The strength of the {label} there is largely Monte Carlo noise, so it is overstated."
    return [noisy, "More draws may tell."] if verdict == "unclear" else [noisy]
