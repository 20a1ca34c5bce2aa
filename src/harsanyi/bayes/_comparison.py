"""The result of comparing models by order, and how it prints."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from harsanyi._core import export
from harsanyi._core.printing import Printout


@dataclass(frozen=True)
class Pair:
    """One model against another.

    Attributes:
        name: From `compare`, "mean", "noise", "matched" or "learned"; otherwise "models".
        title: The same in words.
        bayesian: The label of the first model, about which the verdict is.
        ordinary: The label of the other.
        ratio: The first's complexity over the other's. Complexity is the mean |effect| above order
            n / 2, over that of order 1. Unless the draws were given, their noise is taken out.
        low: The lower end of its 95% interval, over inputs, draws and any several trainings.
        high: The upper end.
        absolute: The paper's ratio: that of the high orders alone, which scale can change.
        unaveraged: `ratio` with mean networks, or members, in place of the means over draws.
        verdict: "weaker" or "stronger" if both `ratio` and `unaveraged` say so; "averaging" if
            only the first does; else "unclear". None if a model has collapsed.
        covers_seed: Whether the verdict rests on several different trainings a side.
        text: The finding in sentences.
    """

    name: str
    title: str
    bayesian: str
    ordinary: str
    ratio: float
    low: float
    high: float
    absolute: float
    unaveraged: float
    verdict: str | None
    covers_seed: bool
    text: str


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Concept strength by order in several models, with a verdict on each pair.

    Attributes:
        profiles: By model: `strength`, `strength_se` and, with draws, Monte Carlo `noise`.
            Where the draws were not given, `corrected` is the strength without that noise.
        scores: By model, as means over its `trainings`: `train` (the score on X), `test` and
            `test_se`; whether any has `collapsed`; and the `draws` of each (0 if ordinary).
        measure: What the scores are: "accuracy" or "R²".
        pairs: The comparisons.
        notes: How it was measured, and what was decided for the user.
        networks: The models themselves; from `compare`, the first training of each.
        meanings: What each network of `compare` is, in words.
    """

    profiles: Mapping[str, pd.DataFrame]
    scores: pd.DataFrame
    measure: str
    pairs: tuple[Pair, ...]
    notes: tuple[str, ...]
    networks: Mapping[str, Any]
    meanings: Mapping[str, str] = field(default_factory=dict)

    @property
    def heading(self) -> str:
        """The name of the score on X."""
        return score_heading(self.measure, bool(self.scores["test"].notna().any()))

    def curves(self, pair: Pair) -> dict[str, pd.DataFrame]:
        """Give a pair's profiles for `plot.orders`, and any corrected strength beside them."""
        curves = {label: self.profiles[label] for label in (pair.ordinary, pair.bayesian)}
        for label, profile in list(curves.items()):
            if (corrected := profile.get("corrected")) is not None:
                curves[f"{label}, corrected"] = corrected.where(corrected > 0).to_frame("strength")
        return curves

    def to_dict(self) -> dict[str, Any]:
        """Give everything but the networks, ready for JSON. Missing numbers are None."""
        content = {
            "measure": self.measure,
            "scores": self.scores.to_dict("index"),
            "profiles": {k: v.reset_index().to_dict("list") for k, v in self.profiles.items()},
            "pairs": [asdict(pair) for pair in self.pairs],
            "notes": self.notes,
            "meanings": dict(self.meanings),
        }
        return dict(export.strict(content))

    def __repr__(self) -> str:
        return "\n\n".join(part.as_text() for part in self._printouts())

    def _repr_html_(self) -> str:
        return "".join(part.as_html() for part in self._printouts())

    def _printouts(self) -> Iterator[Printout]:
        meanings = [f"{label}: {meaning}." for label, meaning in self.meanings.items()]
        yield Printout("Concept strength by order", tables=[self._score_table()], remarks=meanings)
        for pair in self.pairs:
            tables = [self._order_table(pair)] if pair.verdict else []
            yield Printout(pair.title, tables=tables, remarks=[pair.text])
        yield Printout("How this was measured", remarks=self.notes)

    def _score_table(self) -> list[list[str]]:
        scores = self.scores
        columns = {self.heading: scores["train"].map("{:.3f}".format).tolist()}
        if scores["test"].notna().any():
            pairs = zip(scores["test"], scores["test_se"], strict=True)
            columns[f"test {self.measure}"] = [f"{value:.3f} ± {se:.3f}" for value, se in pairs]
        columns["trainings"] = scores["trainings"].astype(str).tolist()
        columns["draws"] = [str(draws or "") for draws in scores["draws"]]
        collapsed = scores["collapsed"].items()
        columns["model"] = [f"{label}{' (collapsed)' * fell}" for label, fell in collapsed]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]

    def _order_table(self, pair: Pair) -> list[list[str]]:
        columns, best = [["order", *map(str, self.profiles[pair.bayesian].index)]], []
        for label in (pair.ordinary, pair.bayesian):
            profile = self.profiles[label]
            strength = profile["strength"].map("{:.2e}".format)
            columns.append([label, *strength + profile["strength_se"].map(" ± {:.1e}".format)])
            for key, title in (("noise", "its noise"), ("corrected", "corrected")):
                if key in profile:
                    columns.append([title, *profile[key].map("{:.1e}".format)])
            best.append(profile.get("corrected", profile["strength"]))
        columns.append(["ratio", *(best[1] / best[0]).map(ratio_text)])
        return list(map(list, zip(*columns, strict=True)))


def ratio_text(ratio: float) -> str:
    """Write a ratio, which may be unknown or huge."""
    if math.isnan(ratio):
        return "unknown"
    return f"{ratio:.2f}" if ratio < 1000 else "over 1,000"


def score_heading(measure: str, has_test: bool) -> str:
    """Name the score on X, which is called training only beside a test."""
    return f"training {measure}" if has_test else f"{measure} on X"
