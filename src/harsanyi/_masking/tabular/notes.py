"""Where one baseline row makes inputs that are unlike the data, and what to pass instead."""

from collections.abc import Sequence

import numpy as np

from harsanyi._core import checks, wording
from harsanyi._core.checks import Message, Option
from harsanyi._core.subject import scalar
from harsanyi._masking.tabular.arrays import dense
from harsanyi._masking.tabular.baselines import Background, Baseline, as_floats
from harsanyi._masking.tabular.one_hot import Code
from harsanyi._masking.tabular.rows import Rows
from harsanyi._masking.tabular.statistics import hardly_held, known_numbers

_ROWS = 256  # that are looked at,
_CELLS = 1 << 22  # or fewer if they would hold more cells than this
_LISTED = 12  # columns
_GOLDEN = (5**0.5 - 1) / 2


def one_hot_notes(codes: Sequence[Code]) -> list[str]:
    if not codes:
        return []
    return [
        Message(
            f"The columns of {checks.listing(code.name for code in codes)} are one-hot, and are "
            "masked one by one, so most masked rows hold an invalid code. Join them with ",
            Option("groups"),
            ", or pass ",
            Option("masking", "marginal"),
            ", which joins them itself.",
        )
    ]


def rare_baseline_notes(baseline: Baseline, data: Background, codes: Sequence[Code]) -> list[str]:
    """One-hot `codes` have their own note. A shifted baseline is meant to leave the data."""
    judged = baseline.movable.copy()
    judged[[column for code in codes for column in code.categories]] = False
    columns = np.flatnonzero(judged)
    if baseline.shift is not None or not len(columns):
        return []
    some = _spread(data.rows, min(_ROWS, max(32, _CELLS // len(columns))))
    values = as_floats(baseline.cells[columns])
    rare = hardly_held(dense(known_numbers(some, columns, data.missing)), values)
    if not rare.any():
        return []
    shown = [
        f"{data.layout.columns[column]!r} ({wording.value_text(scalar(value))})"
        for column, value in zip(columns[rare][:_LISTED], values[rare], strict=False)
    ]
    more = f" and {rare.sum() - _LISTED:,} more" if rare.sum() > _LISTED else ""
    median = () if baseline.statistic == "median" else (Option("baseline", "median"), ", ")
    return [
        Message(
            f"The data hardly ever holds the baseline of {', '.join(shown)}{more}. Effects are "
            "measured from that value, so they can mislead. Pass ",
            Option("masking", "marginal"),
            " to compare with real rows, or ",
            *median,
            "or " * bool(median) + "a value for each such column in ",
            Option("baseline"),
            ".",
        )
    ]


def _spread(data: Rows, count: int) -> Rows:
    """Rows from all over the table, at steps that match no period in it."""
    if len(data) <= count:
        return data
    return data.take((np.arange(count) * _GOLDEN % 1 * len(data)).astype(np.intp))
