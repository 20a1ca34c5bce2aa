"""A data set with the model's scores, and all else that a scorecard asks of the model."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import log_expit

from harsanyi._additive.losses import Labels
from harsanyi._additive.sample import FEWEST_ROWS, Sample, deal
from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.table import Table
from harsanyi._scorecard.fit import Mixed
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.variables import Variable

_MOST_ROWS = 200_000  # distinct ones
_MOST_THRESHOLDS = 256
_HIGHEST_STAKE = 5.0
_PROBED_ROWS = 200  # in which each variable is swapped, to see whether it matters
_PROBED_AT_ONCE = 5000  # rows in one call, since each call is slow to start
_OTHER_VALUES = 32  # over which a variable is averaged


class ScoredData:
    """The rows of the data, dealt into folds, with the model that scored them.

    `values` holds an array for each variable, and `scores` one for each output, over all rows.
    """

    def __init__(
        self,
        table: Table,
        scale: Scale,
        rows: Rows,
        variables: Sequence[Variable],
        values: Sequence[Array],
        scores: Floats,
        weights: Floats,
        seed: int,
    ) -> None:
        self.table, self.scale, self._rows, self._seed = table, scale, rows, seed
        self.variables, self.values, self.weights = variables, values, weights
        self.scores, self.sample = self._on_scale(scores), self.dealt(None)
        if round(self.sample.count) < FEWEST_ROWS:
            raise ValueError(
                f"A scorecard needs at least {FEWEST_ROWS} different rows that the model can "
                f"score, but the data counts as {self.sample.count:.0f}. Pass more rows."
            )
        # Amounts on different scales count alike. Scores of classes share one scale.
        own = self.scores[:, self.sample.rows]
        deviations = np.sqrt([self.sample.variance(row) for row in own])
        is_apart = len(own) > 1 and self.scale.link in ("identity", "log") and deviations.all()
        self.units = deviations if is_apart else np.ones(len(own))

    def dealt(self, labels: Labels | None) -> Sample:
        """Deal the rows into folds, which are the same with labels and without."""
        read = [values for j, values in enumerate(self.values) if j not in self.table.unused]
        outcomes = None if labels is None else labels.values
        return deal(read or self.values, self.weights, self._seed, _MOST_ROWS, outcomes)

    def names(self, concept: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.variables[j].name for j in sorted(concept))

    def mixed_scores(self, mixed: Mixed) -> Floats:
        """Score mixed rows, in an array of shape (outputs, rows)."""
        own, other = self.sample.rows[mixed.own], self.sample.rows[mixed.other]
        with np.errstate(all="ignore"):
            scores = self.table.mixed_scores(
                self._rows, mixed.present, own, other, self.scale.targets
            )
            return self._on_scale(scores)

    def used(self, excluded: Sequence[int]) -> list[int]:
        """Find the variables that move the model's score, those that move it most first."""
        allowed = sorted(set(range(len(self.variables))) - {*excluded, *self.table.unused})

        def sizes(sets: Sequence[Sequence[int]], count: int) -> Iterator[float]:
            own, other = self._drawn((2, count))
            scores, step = self.scores[:, self.sample.rows[own]], max(_PROBED_AT_ONCE // count, 1)
            rounding = 8 * (self.table.model.precision or 0) * abs(scores).max()
            for start in range(0, len(sets), step):
                changes = self._swapped(sets[start : start + step], own, other) - scores
                for change in np.nan_to_num(changes, nan=0, posinf=0, neginf=0):
                    yield float((change**2).mean()) * bool(abs(change).max() > rounding)

        effects = dict(zip(allowed, sizes([[j] for j in allowed], _PROBED_ROWS), strict=True))
        unseen, many = [j for j in effects if not effects[j]], min(4 * len(self.sample), 20_000)
        if unseen and any(found := [*sizes([unseen], many)]):
            found = found if len(unseen) == 1 else [*sizes([[j] for j in unseen], many)]
            effects |= dict(zip(unseen, found, strict=True))
        return sorted((j for j in effects if effects[j]), key=lambda j: -float(f"{effects[j]:.6g}"))

    def binned(self, used: Sequence[int]) -> list[Variable]:
        """Give variables their finest bins, which the tables then merge."""
        thresholds, weights = self._thresholds(used), self.sample.weights
        return [
            self.variables[j].binned(self.values[j][self.sample.rows], weights, thresholds.get(j))
            for j in used
        ]

    def summed_own_effects(
        self, mixed: Mixed, used: Sequence[int], codes: Sequence[Array]
    ) -> Floats:
        """Score mixed rows by the model's own effects alone, which spares an additive fit noise."""
        background, sample = self._drawn(2 * _OTHER_VALUES), self.sample
        total = np.tile([[sample.mean(row[sample.rows])] for row in self.scores], len(mixed.own))
        for j, own in zip(used, codes, strict=True):
            _, examples, places = np.unique(own, return_index=True, return_inverse=True)
            pairs = np.tile(background, len(examples)), examples.repeat(len(background))
            means = self._swapped([[j]], *pairs).reshape(len(total), len(examples), -1).mean(axis=2)
            centres = [[sample.mean(row[places])] for row in means]
            total += (means - centres)[:, mixed.pick(j, places)]
        return total

    def total_effect(self, variable: int, entries: Array) -> Floats:
        """Return the score less its mean over the variable's other values, by entry and output."""
        others, scores = self._drawn(_OTHER_VALUES), self.scores[:, self.sample.rows[entries]]
        swapped = self._swapped(
            [[variable]], entries.repeat(len(others)), np.tile(others, len(entries))
        )
        without = swapped.reshape(*scores.shape, -1).mean(axis=2)
        return np.asarray(np.nan_to_num(scores - without).T)

    def stakes(self, scores: Floats) -> Floats:
        """Under a log link a miss costs more where the amount is large, so half goes by amount."""
        if self.scale.link != "log":
            return np.ones(scores.shape[1])
        amounts = np.exp(scores - scores.max()).mean(axis=0)
        relative = amounts / self.sample.mean(amounts[: len(self.sample)])
        return np.asarray((1 + relative.clip(max=_HIGHEST_STAKE)) / 2)

    def _on_scale(self, scores: Floats) -> Floats:
        """Turn log-odds into the centred logarithms of probabilities, where a softmax is wanted."""
        if self.scale.link != "softmax" or self.table.scorer(None).link != "logit":
            return scores
        logarithms = log_expit(scores)
        return np.asarray(logarithms - logarithms.mean(axis=0))

    def _swapped(self, sets: Sequence[Sequence[int]], own: Array, other: Array) -> Floats:
        """Score the sample's entries `own`, with each set of variables taken from `other` in turn.

        The result has the shape (sets, outputs, entries).
        """
        present = ~np.array([np.isin(np.arange(len(self.variables)), each) for each in sets])
        parents = np.tile(own, len(sets)), np.tile(other, len(sets))
        scores = self.mixed_scores(Mixed(*parents, present.repeat(len(own), axis=0)))
        return scores.reshape(-1, len(sets), len(own)).swapaxes(0, 1)

    def _drawn(self, shape: int | tuple[int, int]) -> Array:
        shares = self.sample.weights / self.sample.count
        return np.asarray(np.random.default_rng(self._seed).choice(len(shares), shape, p=shares))

    def _thresholds(self, variables: Sequence[int]) -> dict[int, Floats]:
        """Read a tree model's commonest thresholds, and put them in the data's own terms."""
        forest = self.table.model.forest and self.table.model.forest()
        if not forest or not forest.trees:
            return {}
        rows = self.sample.rows[:30_000]
        encoded = forest.encode(self._rows.take(rows).batch())
        features = np.concatenate([np.where(t.left < 0, -1, t.feature) for t in forest.trees])
        thresholds = np.concatenate([tree.threshold for tree in forest.trees])
        numeric = {
            self.variables[j].columns: j for j in variables if self.values[j].dtype != object
        }
        steps: dict[int, list[Floats]] = {}
        for feature, source in enumerate(forest.sources):
            if (j := numeric.get(source)) is None:
                continue
            values = self.values[j][rows]
            known = np.isfinite(values) & np.isfinite(encoded[:, feature])
            seen, first = np.unique(encoded[known, feature], return_index=True)
            if len(seen):
                found = np.interp(thresholds[features == feature], seen, values[known][first])
                steps.setdefault(j, []).append(found)
        counted = {
            j: np.unique(np.concatenate(own), return_counts=True) for j, own in steps.items()
        }
        return {
            j: found[np.argsort(-uses, kind="stable")[:_MOST_THRESHOLDS]]
            for j, (found, uses) in counted.items()
        }
