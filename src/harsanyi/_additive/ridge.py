"""The joint least-squares fit of several tables, shrunk towards zero and towards smoothness."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from harsanyi._core.lattice import Array, Floats

_TOLERANCE, _MOST_STEPS = 1e-2, 60


class Ridge:
    """Tables that add up. Each row falls in one cell of each table.

    A table's first `ordered` cells are drawn towards their neighbours, and its others towards 0.
    The normal equations are solved by conjugate gradients, with each table's own equations as the
    preconditioner. That is backfitting, but it stays quick where columns are nearly collinear.
    """

    def __init__(
        self, codes: Sequence[Array], sizes: Sequence[int], ordered: Sequence[int]
    ) -> None:
        # Each table's commonest cell is left implicit, so that rare flags cost only their ones.
        starts = np.cumsum([0, *sizes])
        self._table = np.repeat(np.arange(len(sizes)), sizes)
        self._common = starts[:-1] + [np.bincount(column).argmax() for column in codes]
        cells = np.array(codes, np.int32).T + starts[:-1].astype(np.int32)
        explicit = cells != self._common
        ends = np.append(0, explicit.sum(axis=1).cumsum()).astype(np.int32)
        entries = (np.ones(ends[-1]), cells[explicit], ends)
        self._design = sparse.csr_array(entries, (len(cells), starts[-1]))
        self._transposed = self._design.T
        self._penalty = _penalty(sizes, ordered)

    def fit(
        self, target: Floats, weights: Floats, shrinkage: float, start: Floats | None = None
    ) -> Floats:
        """Return the values of all cells. `shrinkage` is the weight of the prior, in rows."""
        penalty = shrinkage * self._penalty
        alone = splu(sparse.csc_array(penalty + sparse.diags_array(self._sums(weights))))

        def normal(values: Floats) -> Floats:
            return np.asarray(self._sums(weights * self.predict(values)) + penalty @ values)

        values, _ = cg(
            LinearOperator(penalty.shape, normal, dtype=float),
            self._sums(weights * target),
            start,
            rtol=_TOLERANCE,
            maxiter=_MOST_STEPS,
            M=LinearOperator(penalty.shape, alone.solve, dtype=float),
        )
        return np.asarray(values)

    def predict(self, values: Floats) -> Floats:
        """Add up each row's cells."""
        common = values[self._common]
        return np.asarray(self._design @ (values - common[self._table]) + common.sum())

    def _sums(self, by_row: Floats) -> Floats:
        sums = np.asarray(self._transposed @ by_row)
        sums[self._common] = by_row.sum() - np.bincount(self._table, sums)
        return sums


def _penalty(sizes: Sequence[int], ordered: Sequence[int]) -> sparse.csr_array:
    """A random walk over ordered cells, which spreads about as far as one category's prior."""
    own, links = [], []
    for size, count in zip(sizes, ordered, strict=True):
        cell = np.arange(size)
        own.append(np.where(cell < count, 0.1 / max(count, 1), 1.0))
        links.append(np.where(cell < count - 1, count / 4, 0.0))
    link = np.concatenate(links)
    diagonal = np.concatenate(own) + link + np.roll(link, 1)
    bands = [diagonal, -link[:-1], -link[:-1]]
    return sparse.csr_array(sparse.diags_array(bands, offsets=[0, 1, -1], shape=(len(link),) * 2))
