"""The one masker for tables: masked variables take their cells from one of k reference rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from harsanyi._core.game import in_batches
from harsanyi._core.lattice import Array, Masks, Positions
from harsanyi._core.subject import Scalar, Subject
from harsanyi._masking.maskers import ArrayMasker, Masker, padded
from harsanyi._masking.model_game import batch_for
from harsanyi._masking.tables.rows import Rows
from harsanyi._masking.tables.variables import Variables
from harsanyi._models.models import Model

_FIRST_TRADES = 4


@dataclass(frozen=True, eq=False)
class TableMasker(Masker):
    """Input i is the pool's row `own[i]` where mask i is True, and its row `other[i]` elsewhere.

    In a row's game the pool holds the reference rows and then that row, and a baseline is k = 1.
    """

    pool: Rows
    variables: Variables
    own: Array | int = -1  # one for each mask, or the same for all
    other: Array | int = 0

    def __call__(self, masks: Masks) -> Any:
        owner = self.variables.owner
        present = masks if self._is_one_to_one else padded(masks).take(owner, axis=1)
        own = self.own % len(self.pool)
        return self.pool.mixed(present, own, np.broadcast_to(self.other, len(masks)))

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.variables.columns),)

    @cached_property
    def simplest(self) -> Masker:
        """One baseline row of numbers needs no gathering, and lets a network take shortcuts."""
        is_baseline = len(self.pool) == 2 and (np.ndim(self.own), np.ndim(self.other)) == (0, 0)
        block = self.pool.block if is_baseline else None
        if block is None or block.data.dtype == object:
            return self
        point, baseline = block.data[self.own], block.data[self.other]
        return ArrayMasker(point, baseline, self.variables.owner, form=block.form)

    def null(self) -> Positions:
        return self._null

    def describe(self, subject: Subject) -> Subject:
        values = self.variables.values(self.pool.cells(-1))
        subject = replace(subject, values=values, baselines=(), null=self.null())
        if len(self.pool) > 2:
            return subject
        baselines = self.variables.values(self.pool.cells(0))
        return replace(subject, baselines=tuple(map(_shown, baselines, values)))

    @cached_property
    def _null(self) -> Positions:
        """Among several reference rows, whose inputs multiply, unused variables count too."""
        live = set(self.variables.owner[self.pool.varies()].tolist())
        live -= set(self.variables.unused if len(self.pool) > 2 else ())
        return tuple(i for i in range(len(self.variables.names)) if i not in live)

    @property
    def _is_one_to_one(self) -> bool:
        return len(self.variables.names) == len(self.variables.columns)


def unmoving(model: Model, masker: TableMasker, suspects: Array) -> Positions:
    """Find the suspects that no output follows, as the pool's rows trade them among each other.

    Each row trades with the next, and then the last with each. A few trades clear most suspects.
    """
    rows, n = np.arange(len(masker.pool)), len(masker.variables.names)
    own = np.concatenate([rows, np.full(len(rows), rows[-1])])
    other = np.concatenate([np.roll(rows, 1), rows])
    for count in (min(_FIRST_TRADES, len(own)), len(own)):
        if not len(suspects):
            break
        masks = np.arange(n) != np.append(-1, suspects)[:, None]  # the first trades nothing
        pairs = np.tile([own[:count], other[:count]], len(masks))
        found = _outputs(model, masker, masks.repeat(count, axis=0), pairs)
        found = np.nan_to_num(found.reshape(len(masks), -1))
        rounding = model.rounding(found[0])
        suspects = suspects[(np.abs(found[1:] - found[0]) <= rounding).all(axis=1)]
    return tuple(suspects.tolist())


def _outputs(model: Model, masker: TableMasker, masks: Masks, pairs: Array) -> Array:
    """Call the model on masks, each with its own and its other row. Inputs are the first axis."""

    def work(start: int, stop: int) -> Array:
        own, other = pairs[:, start:stop]
        return model.outputs(replace(masker, own=own, other=other)(masks[start:stop]))

    parts = [part for *_, part in in_batches(work, len(masks), batch_for(model, masker))]
    return np.moveaxis(np.concatenate(parts, axis=-2, dtype=np.float64), -2, 0)


def _shown(baseline: Scalar, value: Scalar) -> Scalar:
    """The mean of a standardised column is shown as 0, and not as its rounding error."""
    if isinstance(baseline, float) and isinstance(value, float):
        return 0.0 if abs(baseline) < 1e-7 * min(abs(value), 1.0) else baseline
    return baseline
