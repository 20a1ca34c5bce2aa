"""The rows that the page holds, as columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from harsanyi._present.review import packing
from harsanyi._present.review.interactions import Interactions
from harsanyi._present.review.variables import effects_by_row
from harsanyi._runs.bins import is_numeric
from harsanyi._runs.ledger import Ledger

_OUTPUT_DIGITS = 8  # since an output can be far larger than its effects


def rows_of(
    ledger: Ledger, interactions: Interactions, held: Sequence[int], dots: Sequence[int]
) -> dict[str, Any]:
    """`dots` are those of the `held` positions that charts draw, which need values as numbers."""
    positions = sorted(held)
    places = ledger.outline.positions.searchsorted(positions)
    rows = ledger.rows.iloc[places]
    variables = []
    for _, effects in effects_by_row(ledger):
        own, values = effects.iloc[places], effects["value"]
        variables.append(
            {
                "value": packing.texts(own["value"].tolist()),
                "own": packing.numbers(own["own"]),
                "shapley": packing.numbers(own["shapley"]),
                "x": packing.numbers(values.loc[list(dots)], 12) if is_numeric(values) else None,
            }
        )
    return {
        "position": positions,
        "label": labels_of(ledger, positions),
        "prediction": packing.numbers(rows["prediction"], _OUTPUT_DIGITS),
        "masked": packing.numbers(rows["masked_output"], _OUTPUT_DIGITS),
        "joint": packing.numbers(rows["interaction"]),
        "r2": packing.numbers(rows["r2"]) if ledger.outline.estimated else None,
        "variables": variables,
        "strongest": interactions.strongest[places].T.tolist(),
        "dividends": [packing.numbers(column) for column in interactions.effects[places].T],
        "dots": np.searchsorted(positions, dots).tolist(),
    }


def labels_of(ledger: Ledger, positions: Sequence[int]) -> list[str]:
    """The data's own labels of some rows."""
    labels = ledger.index[ledger.outline.positions.searchsorted(positions)].tolist()
    levels = (label if isinstance(label, tuple) else (label,) for label in labels)
    return [
        packing.shortened(", ".join(str(part).removesuffix(" 00:00:00") for part in parts))
        for parts in levels
    ]
