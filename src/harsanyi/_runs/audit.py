"""One variable across the rows of a run."""

from functools import cached_property

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.feedback import for_console
from harsanyi._core.keys import positions_of
from harsanyi._core.wording import printable
from harsanyi._runs.bins import binned
from harsanyi._runs.ledger import Ledger


class Audit:
    """What `Run.audit` returns. All effects are true dividends, or shares of them."""

    def __init__(self, ledger: Ledger, variable: str) -> None:
        if not (ledger.outline.has_values and ledger.outline.alike):
            raise ValueError(
                "An audit needs variables with values, as the columns of a table have. See "
                "run.concepts() for what recurs in this run."
            )
        self._ledger = ledger
        self._name = self._known(variable)

    @property
    def name(self) -> str:
        """The variable."""
        return self._name

    def by_value(self, bins: int = 20) -> pd.DataFrame:
        """By value, or by range of values: the `rows` that have it, and their mean effects.

        `own` is the variable's dividend alone. `shapley` adds its share of every interaction, and
        `low` and `high` bound that in 90% of the rows.
        """
        return by_value(self._rows, checks.whole_number("bins", bins, 2)).rename_axis(self.name)

    def partners(self) -> pd.DataFrame:
        """By partner, the `strength` and `h2` of its pair with this variable, strongest first."""
        concepts = self._ledger.concepts
        pairs = concepts[concepts["order"] == 2]
        pairs = pairs[np.array([self.name in pair for pair in pairs["concept"]], dtype=bool)]
        partners = [b if a == self.name else a for a, b in pairs["concept"]]
        columns = [column for column in ("strength", "h2", "se") if column in pairs]
        return pairs[columns].set_axis(pd.Index(partners, name="partner"))

    def joint(
        self, partner: str | None = None, *, bins: int = 8, own: bool = False
    ) -> pd.DataFrame:
        """The mean dividend of a pair, by this variable's values down and the partner's across.

        The partner is by default the strongest. `own` adds both variables' own effects. A cell
        that no row falls in is NaN.
        """
        partner = self._strongest() if partner is None else self._known(partner)
        if partner == self.name:
            raise ValueError(f"The partner is {partner!r} itself. Name another variable.")
        pair = (self.name, partner)
        concepts = [pair, pair[:1], pair[1:]] if own else [pair]
        effects = pd.Series(self._ledger.dividends(concepts).sum(axis=1))
        values = self._ledger.values(pair)
        assert values is not None
        groups = [binned(values[name], checks.whole_number("bins", bins, 2)) for name in pair]
        return effects.groupby(groups, observed=False).mean().rename_axis(pair).unstack()

    def rows(self, top: int | None = 10) -> pd.DataFrame:
        """The rows in which it matters most, under the data's index.

        Each has its `value`, its `shapley` value, its `own` effect, the `prediction`, and as `row`
        its position, for `run[row]`.
        """
        order = np.argsort(-self._rows["shapley"].abs().to_numpy(), kind="stable")
        return self._rows.iloc[order[: top and checks.whole_number("top", top)]].copy()

    def __repr__(self) -> str:
        figures = self._ledger.variables.loc[self.name]
        lines = [
            printable(
                f"{self.name}: importance {figures['importance']:.3g}, H² {figures['h2']:.3f}"
            ),
            self.by_value(10).rename(index=printable).to_string(float_format="{:.3g}".format),
        ]
        if len(partners := self.partners().head(5)):
            lines.append(partners.rename(index=printable).to_string(float_format="{:.3g}".format))
        return for_console("\n\n".join(lines))

    @cached_property
    def _rows(self) -> pd.DataFrame:
        ledger, name = self._ledger, self.name
        values = ledger.values([name])
        assert values is not None
        columns = {
            "value": values[name].array,
            "shapley": ledger.matrix("shapley", [name])[name].array,
            "own": ledger.matrix("own", [name])[name].array,
            "prediction": ledger.rows["prediction"].array,
            "row": ledger.rows["row"].array,
        }
        return pd.DataFrame(columns, ledger.index)

    def _known(self, variable: str) -> str:
        names = self._ledger.outline.names
        return names[positions_of([variable], names)[0]]

    def _strongest(self) -> str:
        if (partner := self._ledger.variables["partner"][self.name]) is None:
            raise ValueError(f"{self.name!r} has no partner: none of its pairs has any effect.")
        return str(partner)


def by_value(effects: pd.DataFrame, bins: int) -> pd.DataFrame:
    """`Audit.by_value`, from each row's `value`, `own` and `shapley`."""
    rows = effects.reset_index(drop=True).groupby(binned(effects["value"], bins), observed=True)
    columns = {
        "rows": rows.size(),
        "own": rows["own"].mean(),
        "shapley": rows["shapley"].mean(),
        "low": rows["shapley"].quantile(0.05),
        "high": rows["shapley"].quantile(0.95),
    }
    return pd.DataFrame(columns)
