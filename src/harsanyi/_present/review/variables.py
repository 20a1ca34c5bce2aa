"""What the page shows of each variable, from all rows. Variables go by falling importance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from harsanyi._core.wording import printable
from harsanyi._present.review import packing
from harsanyi._runs.audit import by_value
from harsanyi._runs.bins import binned, is_numeric
from harsanyi._runs.ledger import Ledger

_GROUPS = 8  # of a variable's values, along one side of a heat map
_RANGES, _CATEGORIES = 10, 20  # in the table of its effects


@dataclass(frozen=True)
class Variables:
    entries: list[dict[str, Any]]
    groups: list[pd.Categorical]  # for each variable, each row's group of values
    ranks: dict[str, int]


def variables_of(ledger: Ledger) -> Variables:
    entries, groups = [], []
    figures = ledger.variables.drop(columns="partner").to_dict("index")
    for name, effects in effects_by_row(ledger):
        groups.append(binned(effects["value"], _GROUPS))
        entries.append(
            {
                "name": printable(name),
                **{key: packing.number(value) for key, value in figures[name].items()},
                "groups": [packing.shortened(label) for label in groups[-1].categories],
                **_audit(effects),
            }
        )
    return Variables(entries, groups, {name: rank for rank, name in enumerate(figures)})


def effects_by_row(ledger: Ledger) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each variable with its `value`, `own` and `shapley`, by the rows' positions."""
    names, positions = list(ledger.variables.index), ledger.outline.positions
    for part in packing.batches(len(names), len(positions)):
        tables = {
            "value": ledger.values(names[part]),
            "own": ledger.matrix("own", names[part]),
            "shapley": ledger.matrix("shapley", names[part]),
        }
        for name in names[part]:
            columns = {key: table[name].array for key, table in tables.items() if table is not None}
            yield name, pd.DataFrame(columns, positions)


def _audit(effects: pd.DataFrame) -> dict[str, Any]:
    values = effects["value"]
    table = by_value(effects, _RANGES if is_numeric(values) else _CATEGORIES)
    most = effects.iloc[packing.largest(effects["shapley"].to_numpy(), packing.LISTED)]
    return {
        "numeric": is_numeric(values),
        "distinct": values.nunique(dropna=False),
        "byValue": [
            {
                "label": packing.shortened(label),
                "rows": row.pop("rows"),
                **{key: packing.number(value) for key, value in row.items()},
            }
            for label, row in table.to_dict("index").items()
        ],
        "most": [
            {"position": position, "effect": packing.number(effect), "value": packing.text(value)}
            for position, effect, value in zip(
                most.index.tolist(), most["shapley"], most["value"], strict=True
            )
        ],
    }
