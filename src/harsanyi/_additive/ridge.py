"""The joint least-squares fit of several tables, shrunk towards zero and towards smoothness."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg, splu

from harsanyi._core.lattice import Array, Floats


class Ridge:
    """Tables that add up. Each row falls in one cell of each table.

    A table's first `ordered` cells are drawn towards their neighbours, and its others towards 0.
    The normal equations are solved by conjugate gradients, with each table's own equations as the
    preconditioner. That is backfitting, but it stays quick where columns are nearly collinear.
    """

    def __init__(
        self, codes: Sequence[Array], sizes: Sequence[int], ordered: Sequence[int]
    ) -> None:
        self._starts = np.cumsum([0, *sizes])
        cells = (np.column_stack(codes) + self._starts[:-1]).ravel().astype(np.int32)
        ends = np.arange(0, len(cells) + 1, len(sizes), dtype=np.int32)
        shape = (len(codes[0]), self._starts[-1])
        self._design = sparse.csr_array((np.ones(len(cells)), cells, ends), shape)
        self._penalty = _penalty(sizes, ordered)

    def fit(
        self,
        target: Floats,
        weights: Floats,
        shrinkage: float,
        start: Floats | None = None,
        tolerance: float = 1e-3,
    ) -> Floats:
        """Return the values of all cells. `shrinkage` is the weight of the prior, in rows."""
        design, transposed, penalty = self._design, self._design.T, shrinkage * self._penalty
        alone = splu(sparse.csc_array(penalty + sparse.diags_array(transposed @ weights)))

        def normal(values: Floats) -> Floats:
            return np.asarray(transposed @ (weights * (design @ values)) + penalty @ values)

        values, _ = cg(
            LinearOperator(penalty.shape, normal, dtype=float),
            transposed @ (weights * target),
            start,
            rtol=tolerance,
            maxiter=200,
            M=LinearOperator(penalty.shape, alone.solve, dtype=float),
        )
        return np.asarray(values)

    def predict(self, values: Floats) -> Floats:
        return np.asarray(self._design @ values)

    def tables(self, values: Floats) -> list[Floats]:
        return np.split(values, self._starts[1:-1])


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
