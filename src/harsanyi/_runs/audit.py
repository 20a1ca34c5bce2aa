"""One variable across the rows of a run."""

from functools import cached_property

import numpy as np
import pandas as pd

from harsanyi._core import checks, wording
from harsanyi._core.keys import positions_of
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.printing import Printout
from harsanyi._core.wording import printable
from harsanyi._runs.bins import Bins
from harsanyi._runs.effects import Effects
from harsanyi._runs.findings import effect_format

_PARTNERS = 5  # printed


class Audit:
    """What `Run.audit` returns. All effects are true dividends, or shares of them."""

    def __init__(self, effects: Effects, variable: str) -> None:
        if not effects.is_table:
            raise ValueError(
                "An audit needs variables with values, as the columns of a table have. See "
                "run.concepts() for what recurs in this run."
            )
        self._effects = effects
        self._name = self._known(variable)

    @property
    def name(self) -> str:
        """The variable."""
        return self._name

    def by_value(self, bins: int | None = None) -> pd.DataFrame:
        """Average the effects by value, or by range of values, and count the `rows` of each.

        `own` is the variable's dividend alone. `shapley` adds its share of every interaction, and
        `low` and `high` bound that in 90% of the rows. By default each of few values has a bin.
        """
        rows, weights = self._rows, self._effects.weights
        chosen = Bins.of(rows["value"], weights, _checked(bins))
        own, shapley = rows["own"].to_numpy(), rows["shapley"].to_numpy()
        return by_value(chosen, rows["value"], own, shapley, weights).rename_axis(self.name)

    def partners(self) -> pd.DataFrame:
        """List each partner's `strength` and `h2` with this variable, the strongest first."""
        concepts = self._effects.concepts
        pairs = concepts[concepts["order"] == 2]
        pairs = pairs[np.array([self.name in pair for pair in pairs["concept"]], dtype=bool)]
        partners = [b if a == self.name else a for a, b in pairs["concept"]]
        columns = [column for column in ("strength", "h2", "se") if column in pairs]
        return pairs[columns].set_axis(pd.Index(partners, name="partner"))

    def joint(
        self, partner: str | None = None, *, bins: int | None = None, own: bool = False
    ) -> pd.DataFrame:
        """Average a pair's dividend, by this variable's values down and the partner's across.

        The partner is by default the strongest. `own` adds both variables' own effects. A cell
        that no row falls in is NaN.
        """
        sums, counts = self._cells(partner, bins, own)
        return sums / counts.where(counts > 0)

    def counts(self, partner: str | None = None, *, bins: int | None = None) -> pd.DataFrame:
        """Count the rows behind each cell of `joint`, by their weights."""
        return self._cells(partner, bins, False)[1]

    def rows(self, top: int | None = 10) -> pd.DataFrame:
        """List the rows in which it matters most, under the data's index.

        Each has its `value`, its `shapley` value, its `own` effect, the `prediction`, and as `row`
        its position, for `run[row]`.
        """
        order = np.argsort(-self._rows["shapley"].abs().to_numpy(), kind="stable")
        return self._rows.iloc[order[: top and checks.whole_number("top", top)]].copy()

    def __repr__(self) -> str:
        return self._printout().as_text()

    def _repr_html_(self) -> str:
        return self._printout().as_html()

    def _printout(self) -> Printout:
        figures = self._effects.variables.loc[self.name]
        headline = f"{self.name}: importance {figures['importance']:.3g}, H² {figures['h2']:.3f}"
        values, partners = self.by_value(), self.partners().head(_PARTNERS)
        signed = effect_format(self._effects.subject, values["shapley"])
        by_value = [
            [f"{row.pop('rows'):,.0f}", *map(signed, row.values()), printable(label)]
            for label, row in values.to_dict("index").items()
        ]
        by_partner = [
            [f"{row['strength']:.3g}", f"{row['h2']:.3f}", printable(name)]
            for name, row in partners.to_dict("index").items()
        ]
        tables = [[[*values, "value"], *by_value], [["strength", "H²", "partner"], *by_partner]]
        return Printout(printable(headline), [("explains", self._effects.subject.output)], tables)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        effects, name = self._effects, self.name
        columns = {
            "value": effects.cells([name])[name].array,
            "shapley": effects.matrix("shapley", [name])[name].array,
            "own": effects.matrix("own", [name])[name].array,
            "prediction": effects.prediction,
            "row": effects.positions,
        }
        return pd.DataFrame(columns, effects.index)

    def _cells(
        self, partner: str | None, most: int | None, own: bool
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Add up a pair's effects by both variables' bins, and the weights of those rows."""
        partner = self._strongest() if partner is None else self._known(partner)
        if partner == self.name:
            raise ValueError(f"The partner is {partner!r} itself. Name another variable.")
        effects, pair = self._effects, (self.name, partner)
        found = effects.dividends([pair, pair[:1], pair[1:]] if own else [pair]).sum(axis=1)
        if np.isnan(found).all():
            raise ValueError(
                f"The pair {wording.key_label(pair)} was not measured, since other variables "
                "interact more. Review the model with the others in one group, to have it."
            )
        cells = [column for _, column in effects.cells(pair).items()]
        bins = [Bins.of(column, effects.weights, _checked(most)) for column in cells]
        codes = tuple(chosen.codes(column) for chosen, column in zip(bins, cells, strict=True))
        axes = [_axis(chosen, name) for chosen, name in zip(bins, pair, strict=True)]
        weights = np.where(np.isnan(found), 0, effects.weights)
        sums, counts = np.zeros((2, *map(len, axes)))
        np.add.at(sums, codes, weights * np.nan_to_num(found))
        np.add.at(counts, codes, weights)
        return pd.DataFrame(sums, *axes), pd.DataFrame(_counts(counts), *axes)

    def _known(self, variable: str) -> str:
        names = self._effects.names
        return names[positions_of([variable], names)[0]]

    def _strongest(self) -> str:
        if (partner := self._effects.variables["partner"][self.name]) is None:
            raise ValueError(f"{self.name!r} has no partner: none of its pairs has any effect.")
        return str(partner)


def by_value(
    bins: Bins, values: pd.Series, own: Floats, shapley: Floats, weights: Floats
) -> pd.DataFrame:
    """Make the frame of `Audit.by_value` from each row's figures, without the empty bins."""
    codes, count = bins.codes(values), len(bins.labels)
    total = np.bincount(codes, weights, count)
    filled = np.flatnonzero(total)
    bounds = [
        np.quantile(shapley[rows], [0.05, 0.95], weights=weights[rows], method="inverted_cdf")
        for rows in (codes == code for code in filled)
    ]
    columns = {
        "rows": _counts(total[filled]),
        "own": np.bincount(codes, weights * own, count)[filled] / total[filled],
        "shapley": np.bincount(codes, weights * shapley, count)[filled] / total[filled],
        **dict(zip(("low", "high"), np.transpose(bounds), strict=True)),
    }
    return pd.DataFrame(columns, _axis(bins, None)[filled])


def _axis(bins: Bins, name: str | None) -> pd.Index:
    return pd.CategoricalIndex(bins.labels, bins.labels, ordered=True, name=name)


def _counts(weights: Array) -> Array:
    return weights.astype(np.int64) if (weights == np.round(weights)).all() else weights


def _checked(bins: int | None) -> int | None:
    return None if bins is None else checks.whole_number("bins", bins, 2)
