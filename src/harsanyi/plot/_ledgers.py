"""What the plots of a run's variables share: its rows, its labels and its remarks."""

import numpy as np

from harsanyi._core import wording
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Scalar
from harsanyi._runs import Run, store_of
from harsanyi._runs.ledger import Ledger
from harsanyi.plot._runs import SAMPLE, chosen_target

_LONGEST = 40  # letters of a name or a category


def ledger_of(run: Run, target: Scalar) -> Ledger:
    """Of one target's rows, by default the commonest's."""
    return store_of(run).ledger(chosen_target(run, target))


def some_rows(ledger: Ledger) -> tuple[Array, list[str]]:
    """The positions of the rows to draw as dots, and a remark if they are not all."""
    count = len(ledger.rows)
    picks = np.random.default_rng(0).permutation(count)[:SAMPLE]
    return picks, [f"The dots are {SAMPLE:,} random rows of {count:,}."] if count > SAMPLE else []


def remarks(ledger: Ledger) -> list[str]:
    if not ledger.outline.estimated:
        return []
    return [
        f"Rows are estimated, with a median R² of {wording.r2_text(ledger.rows['r2'].median())}."
    ]


def output(ledger: Ledger) -> str:
    return wording.printable(ledger.outline.subject.output)


def label(text: str) -> str:
    """A name or a category on one line. A long one loses its middle, since ends tell them apart."""
    half = _LONGEST // 2
    return wording.isolated(text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}")
