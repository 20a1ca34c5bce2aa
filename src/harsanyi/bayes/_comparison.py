"""The result of `compare`, and its verdicts."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from ._profiles import NOISE_SHARE, Profiles, ratio_interval

__all__ = ["Comparison", "Pair", "judge"]

_TITLES = {
    "mean": "A BNN against its mean network",
    "noise": "A DNN with weight noise against itself ({bayesian})",
    "matched": "A BNN against a DNN at matched training {measure}",
}
_CLOSE_MATCH = 0.02
_WIDTH = 100


@dataclass(frozen=True)
class Pair:
    """One comparison of a network that has weight uncertainty with one that has none.

    Attributes:
        name: "mean", "noise" or "matched".
        title: The same in words.
        bayesian: The label of the network with weight uncertainty.
        ordinary: The label of the other.
        ratio: Their ratio of mean |effect| over the concepts above order n / 2.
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
        scores: By network: `train`, `test`, `test_se`, `collapsed`, and `draws` (0 if ordinary).
        measure: What the scores are: "accuracy" or "R²".
        pairs: The comparisons.
        notes: How it was measured, and what was decided for the user.
        networks: The networks themselves.
    """

    profiles: Mapping[str, pd.DataFrame]
    scores: pd.DataFrame
    measure: str
    pairs: tuple[Pair, ...]
    notes: tuple[str, ...]
    networks: Mapping[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """Everything but the networks, ready for JSON. Missing numbers are None."""
        content = {
            "measure": self.measure,
            "scores": self.scores.to_dict("index"),
            "profiles": {k: v.reset_index().to_dict("list") for k, v in self.profiles.items()},
            "pairs": [asdict(pair) for pair in self.pairs],
            "notes": self.notes,
        }
        return dict(json.loads(json.dumps(content), parse_constant=lambda _: None))

    def __repr__(self) -> str:
        parts = [self._score_table()]
        for pair in self.pairs:
            parts.append(f"{pair.title}\n{self._order_table(pair)}\n{_wrapped(pair.text)}")
        return "\n\n".join([*parts, "\n".join(map(_wrapped, self.notes))])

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
        table = pd.DataFrame({"order": top.index}, top.index)
        for label, profile in ((pair.ordinary, bottom), (pair.bayesian, top)):
            values = zip(profile["strength"], profile["strength_se"], strict=True)
            table[label] = [f"{value:.2e} ± {se:.1e}" for value, se in values]
        if "noise" in top:
            table["its noise"] = top["noise"].map("{:.1e}".format)
        table["ratio"] = (top["strength"] / bottom["strength"]).map("{:.2f}".format)
        widths = {pair.ordinary: 21, pair.bayesian: 21, "its noise": 11, "ratio": 7}
        return _plain(table.to_string(index=False, col_space=[widths.get(c, 5) for c in table]))


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)


def _plain(table: str) -> str:
    return "\n".join(line.rstrip() for line in table.splitlines())


def judge(
    name: str,
    labels: tuple[str, str],
    profiles: Mapping[str, Profiles],
    scores: pd.DataFrame,
    measure: str,
    constant: float,
) -> Pair:
    """Compare the high orders of the Bayesian and the ordinary network in `labels`.

    `constant` is the best constant's training score. A network that keeps under a tenth of the
    other's gain over it counts as collapsed, even if its probabilities still hold a little signal.
    """
    top, bottom = (profiles[label] for label in labels)
    interval = ratio_interval(top.high, bottom.high)
    train = scores["train"].to_dict()
    own, other = (train[label] for label in labels)
    apart = abs(own - other) > _CLOSE_MATCH
    least = constant + (max(own, other) - constant) / 10 if apart else -math.inf
    if fallen := [k for k in labels if scores["collapsed"][k] or train[k] < least]:
        verdict = None
        text = (
            f"No verdict: the {fallen[0]} is hardly better than a constant, or worse (training "
            f"{measure} {train[fallen[0]]:.3f} against {constant:.3f}), so its concepts say "
            "nothing about weight uncertainty."
        )
    else:
        verdict, text = _finding(labels, top, bottom, *interval)
        if apart or name == "matched":
            poor = ", a poor match" if apart else ""
            text += f" Training {measure}: {own:.3f} against {other:.3f}{poor}."
    return Pair(
        name,
        _TITLES[name].format(measure=measure, bayesian=labels[0]),
        *labels,
        *interval,
        verdict,
        text,
    )


def _finding(
    labels: tuple[str, str], top: Profiles, bottom: Profiles, ratio: float, low: float, high: float
) -> tuple[str, str]:
    n = top.strength.shape[1]
    if n == 1:
        return "unclear", "Unclear: with one variable there are no high orders to compare."
    orders = f"order {n}" if n < 3 else f"orders {n // 2 + 1} to {n}"
    if math.isnan(ratio):
        return "unclear", f"Unclear: one of the networks has no concepts at {orders}."
    own, other = float(top.high.mean()), float(bottom.high.mean())
    if own < top.negligible and other < bottom.negligible:
        return "unclear", f"Unclear: neither network has concepts worth comparing at {orders}."
    # Noise only adds strength: it can fake "stronger", but not "weaker".
    stronger = top.noise is not None and low * top.high_signal / own > 1
    verdict = "weaker" if high < 1 else "stronger" if stronger else "unclear"
    first = ratio_interval(top.strength[:, 0], bottom.strength[:, 0])[0]
    text = (
        f"{verdict.capitalize()}: at {orders} the {labels[0]} has {ratio:.2f} times the strength "
        f"of the {labels[1]} (95% interval {low:.2f} to {high:.2f}); at order 1, {first:.2f} times."
    )
    if top.noise is None:
        text += " So few draws give no estimate of Monte Carlo noise."
    elif top.high_noise > own / 2:
        text += " Its strength there is largely Monte Carlo noise, so the true ratio is lower."
        if verdict != "weaker" and top.high_noise > NOISE_SHARE * other:
            text += " More draws would tell."
    return verdict, text
