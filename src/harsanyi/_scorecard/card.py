"""`Scorecard`: a model made of a few tables, with its predictions, views and exports."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.keys import Concept
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.printing import Printout
from harsanyi._masking.tables.reference import row_weights
from harsanyi._models.estimators import Estimator
from harsanyi._models.models import Model
from harsanyi._scorecard import findings, frames, sql, workbook
from harsanyi._scorecard.evidence import Evidence
from harsanyi._scorecard.scale import Scale, flat
from harsanyi._scorecard.terms import Tables
from harsanyi._scorecard.variables import Columns
from harsanyi._trees.forest import Forest


@dataclass(frozen=True, eq=False, repr=False)
class Scorecard:
    """A model that adds up a few tables. `distill` makes one.

    Its methods take a frame with the columns that it reads, or an array with all of the data's. A
    number beyond the data's range counts as the nearest range. An unseen category, or a missing
    value in a column that had none, adds 0 in each of its tables, which is their average.
    """

    columns: tuple[str, ...]  # of the data
    by_name: bool  # whether the data had names of its own
    content: Tables
    scale: Scale
    evidence: Evidence

    @property
    def r2(self) -> float:
        """The share of the variance of the model's score that it explains on held-out rows."""
        return self.evidence.r2

    @property
    def r2_interval(self) -> tuple[float, float]:
        """The 95% interval of `r2`."""
        return self.evidence.r2_interval

    @property
    def intercept(self) -> float | Floats:
        """The mean score of the data, to which the tables are added; one for each output."""
        intercept = self.content.intercept
        return float(intercept[0]) if len(intercept) == 1 else intercept.copy()

    @property
    def classes_(self) -> Array:
        """The class of each column of `predict_proba`. Only a classifier has it."""
        if not self.scale.classes:
            raise AttributeError(f"This scorecard gives {self.scale.subject.output}, and no class.")
        return np.array(self.scale.classes)

    def score_rows(self, X: Any) -> Floats:
        """Score rows on the explained scale, with a column for each of several outputs."""
        return flat(self._scores(X))

    def predict(self, X: Any) -> Array:
        """Predict each row's amount on the model's own scale, or its likeliest class."""
        return self.scale.predictions(self._scores(X))

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class."""
        return self.scale.probabilities(self._scores(X))

    def contributions(self, X: Any, *, target: Any = None) -> pd.DataFrame:
        """Look up each row's effect in each term. With the `intercept` they add up to its score."""
        output, (codes, index) = self.scale.output(target), self._read(X)
        effects = [term.at(codes)[:, output] for term in self.content.terms]
        concepts = pd.Index(map(self.content.concept, self.content.terms), tupleize_cols=False)
        return pd.DataFrame(np.reshape(effects, (len(effects), len(index))).T, index, concepts)

    def reasons(
        self,
        X: Any,
        top: int = 4,
        *,
        target: Any = None,
        background: Any = None,
        background_weight: Any = None,
    ) -> pd.DataFrame:
        """Name the variables that lower each row's score most, against the reference rows.

        The columns `reason_1`, `reason_2`, ... are followed by `effect_1`, `effect_2`, ..., which
        are exact Shapley values. A row with fewer adverse variables has None and NaN there.

        Args:
            X: the rows.
            top: the most reasons for a row.
            target: the class or output, of several.
            background: the reference rows, such as those that were accepted. By default they are
                the data that the scorecard was fitted on.
            background_weight: one weight for each of those rows.
        """
        top, (codes, index) = checks.whole_number("top", top), self._read(X)
        output, references = self.scale.output(target), self._counts(background, background_weight)
        values = np.zeros((len(codes) + top, len(index)))
        for term, reference in zip(self.content.terms, references, strict=True):
            values[list(term.variables)] += term.shapley(codes, output, reference)
        order = np.argsort(values, axis=0, kind="stable")[:top]
        effects = np.take_along_axis(values, order, axis=0)
        adverse = effects < -1e-12 * abs(values).max(initial=0)
        names = np.array([variable.name for variable in self.content.variables] + [None] * top)
        ranks = range(1, top + 1)
        reasons = np.where(adverse, names[order], np.array(None))
        parts = [
            pd.DataFrame(reasons.T, columns=[f"reason_{k}" for k in ranks], dtype=object),
            pd.DataFrame(
                np.where(adverse, effects, np.nan).T, columns=[f"effect_{k}" for k in ranks]
            ),
        ]
        return pd.concat(parts, axis=1).set_axis(index)

    def with_points(
        self,
        points: float,
        *,
        at: float,
        double: float | None = None,
        per_unit: float | None = None,
    ) -> "Scorecard":
        """Return the same scorecard with points, which its tables, page, workbook and query show.

        Args:
            points: of a row whose odds, or whose prediction, is `at`.
            at: those odds, such as 50 for 50 to 1, or that prediction.
            double: under a log or logit link, the points that double the odds or the prediction.
            per_unit: otherwise, the points that add 1 to the prediction.
        """
        return replace(self, scale=self.scale.with_points(points, at, double, per_unit))

    def points(self, X: Any) -> Floats:
        """Score rows in the points of `with_points`."""
        if (points := self.scale.points) is None:
            raise ValueError("This scorecard has no points yet. Give it some with with_points.")
        return points.offset + points.factor * self.score_rows(X)

    def terms(self) -> pd.DataFrame:
        """List the tables, with each one's `concept`, `order`, `cells` and `gain`.

        `gain` is the held-out share of variance that a table adds to those above it. With labels,
        `loss_gain` is the fall in the held-out loss, and `loss_se` its standard error.
        """
        return frames.terms(self.content, self.evidence)

    def tables(self, *, target: Any = None) -> dict[Concept, pd.DataFrame]:
        """Map each concept to its cells, with their `effect` and the `rows` behind them.

        A cell also has a `factor` under a log or logit link, and `points` after `with_points`.
        """
        output = self.scale.output(target)
        return {
            self.content.concept(term): frames.cells(self.content, term, self.scale, output)
            for term in self.content.terms
        }

    def losses(self) -> pd.DataFrame:
        """List the held-out `loss` of the model, of the additive tables and with each interaction.

        `low` and `high` bound each loss at 95%. `loss_gain` and `loss_se` compare an interaction
        with the row above on the same rows, which is far more precise.
        """
        return frames.losses(self._labelled())

    def missed(self) -> pd.DataFrame:
        """List the pairs that the labels support and the model misses, with their gain in loss."""
        return frames.missed(self._labelled())

    def proxies(self) -> pd.DataFrame:
        """List each excluded variable's `effect`, and the share of it that was `taken_over`.

        The effect is a share of the variance of the model's score.
        """
        return frames.proxies(self.evidence)

    def interaction_constraints(self) -> str:
        """Write the sets of columns that may interact, for XGBoost's and LightGBM's parameter.

        It is a JSON list of lists of positions among the data's columns, the one form that both
        libraries take.
        """
        variables, terms = self.content.variables, [set(t.variables) for t in self.content.terms]
        largest = [term for term in terms if not any(term < other for other in terms)]
        columns = [sorted(c for j in term for c in variables[j].columns) for term in largest]
        return json.dumps(columns, separators=(",", ":"))

    def to_sql(
        self, table: str | Sequence[str], *, keep: Iterable[str] = (), target: Any = None
    ) -> str:
        """Write one SELECT whose column `score` equals `score_rows`.

        Args:
            table: the table's name, or the parts of one, as in ("schema", "table").
            keep: columns that the query also returns, such as a key.
            target: of several outputs, the one to score. By default each gets a column, such as
                `score_setosa`, and `score` is the main one's.
        """
        return sql.query(self.columns, self.content, self.scale, table, keep, target)

    def to_excel(self, path: str | PathLike[str]) -> None:
        """Write a workbook with a summary, the terms, and every table."""
        workbook.write(path, self.content, self.scale, self.evidence)

    def __repr__(self) -> str:
        return self._printout().as_text()

    def _repr_html_(self) -> str:
        return self._printout().as_html()

    def __harsanyi_estimator__(self) -> Estimator:
        """Describe the scorecard as a forest of one tree a table, which is explained exactly."""
        scale, variables = self.scale, self.content.variables
        own, link, summed = _READINGS[scale.link]
        if scale.link == "logit" and len(scale.targets) > 1:
            own, link = "separate probabilities", "separate logits"
        elif scale.link == "logit" and not scale.classes:
            own = "value"

        def raw(X: Any) -> Floats:
            return scale.by_class(self._scores(X))

        def outputs(X: Any) -> Floats:
            return raw(X) if link is None else scale.inverse_link(raw(X))

        coded = [variable for variable in variables if variable.kind == "category"]
        model = Model(
            outputs,
            "Scorecard",
            own,
            labels=scale.classes or None,
            decide=self.predict if scale.classes else None,
            forest=lambda: self._forest(summed),
            columns=self.columns if self.by_name else None,
            width=len(self.columns),
            categorical=tuple(variable.columns[0] for variable in coded),
            categories={variable.columns[0]: variable.categories for variable in coded},
        )
        return Estimator(model, None if link in (None, "identity") else raw, link)

    def _forest(self, output: str) -> Forest:
        terms, variables = self.content.terms, self.content.variables
        origin = self.scale.by_class(np.zeros(1))
        sign = self.scale.by_class(np.ones(1)) - origin
        starts = np.cumsum([0, *(len(term.variables) for term in terms)]).tolist()
        signed = self.content.scaled(sign)

        def encode(X: Any) -> Floats:
            codes, index = self._read(X)
            places = [axis for term in terms for axis in term.places(codes)]
            return np.reshape(places, (len(places), len(index))).T.astype(np.float64)

        return Forest(
            trees=tuple(
                term.tree(start) for term, start in zip(signed.terms, starts, strict=False)
            ),
            offset=signed.intercept + origin,
            output=output,
            encode=encode,
            sources=tuple(variables[j].columns for term in terms for j in term.variables),
        )

    def _read(self, X: Any) -> tuple[list[Array], pd.Index]:
        """Find each variable's bin in each row, and the labels of the rows."""
        table = Columns(X, self.columns, by_name=self.by_name)
        return [variable.codes(table) for variable in self.content.variables], table.index

    def _scores(self, X: Any) -> Floats:
        codes, index = self._read(X)
        return self.content.scores(codes, len(index))

    def _counts(self, background: Any, weights: Any) -> list[Floats | None]:
        """Count reference rows in the cells of each table, or give None for the data's own."""
        if background is None:
            if weights is not None:
                raise ValueError("background_weight weighs the rows of background. Pass both.")
            return [None] * len(self.content.terms)
        codes, index = self._read(background)
        if not len(index):
            raise ValueError("background is empty; there must be at least one reference row.")
        weights = np.ones(len(index)) if weights is None else weights
        weights = row_weights("background_weight", weights, len(index))
        return [term.count(codes, weights) for term in self.content.terms]

    def _labelled(self) -> Evidence:
        if self.evidence.model_loss is None:
            raise ValueError("This scorecard was made without labels. Pass y= to distill.")
        return self.evidence

    def _printout(self) -> Printout:
        return findings.printout(self.content, self.scale, self.evidence)


# For each link: what the scorecard returns as a model, that model's link, and its trees' sum.
# Sums of probabilities may leave the range from 0 to 1, so they are explained as margins.
_READINGS: dict[str, tuple[str, str | None, str]] = {
    "identity": ("value", "identity", "value"),
    "log": ("value", "log", "margins"),
    "logit": ("probabilities", "logit", "logits"),
    "softmax": ("probabilities", "logit", "logits"),
    "probability": ("margins", None, "margins"),
    "decision": ("margins", None, "margins"),
}
