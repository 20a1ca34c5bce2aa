"""Fit a kernel regression to masks, under a distance that it learns.

The kernel is Matérn 3/2, k = (1 + r) exp(-r) with r = |(x - x') W|, plus a linear part. W Wᵀ is
set from the mean outer product of the last fit's gradients, as in recursive feature machines. So
distance stretches along the variables, and the weighted sums of variables, that the game uses.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh

from harsanyi._core.lattice import Array

RIDGES = (1e-3, 3e-2, 1.0)  # from a game without noise to one that is mostly noise
_CENTRES = 2000
# Each round of learning the distance: whether it may stretch along sums of variables, and the
# most masks that it uses, as a number or as a multiple of n, whichever is more.
_ROUNDS = [(False, 1000, 4)] * 4 + [(True, 1500, 4)] * 2 + [(True, 2000, 32)]
_BLOCK = 1 << 18  # kernel entries at a time, to stay in cache


@dataclass(frozen=True)
class Kernel:
    metric: Array  # W
    centres: Array  # (c, n), times W already
    weights: Array  # (c, outputs)

    def __call__(self, signs: Array) -> Array:
        """Predict (masks, outputs) for masks given as ±1."""
        step = _BLOCK // len(self.centres)
        points = np.split(signs @ self.metric, range(step, len(signs), step))
        return np.vstack([_matern(part, self.centres)[0] @ self.weights for part in points])


def fit(signs: Array, values: Array, most: int = _CENTRES) -> list[Kernel]:
    """Fit `values` (masks, draws) once for each of `RIDGES`. Their mean sets the distance.

    Of many masks only the first `most` are centres, so that time and memory grow linearly.
    """
    mean, n = values.mean(axis=1, keepdims=True), signs.shape[1]
    metric = np.eye(n, dtype=np.float32) / np.float32(np.sqrt(2 * n))
    for turn, (coupled, least, multiple) in enumerate(_ROUNDS):
        count = min(len(signs), max(least, multiple * n))
        rows = (turn * count + np.arange(count)) % len(signs)
        centres, (weights,), slopes = _regress(signs[rows] @ metric, mean[rows], RIDGES[:1], most)
        gradients = slopes @ (weights * centres) - (slopes @ weights) * centres
        metric = _stretched((gradients + weights.T @ centres) @ metric.T, coupled)
    centres, fits, _ = _regress(signs @ metric, values, RIDGES, most)
    return [Kernel(metric, centres, weights) for weights in fits]


def _matern(points: Array, centres: Array) -> tuple[Array, Array]:
    """Return the kernel, and exp(-r), which is -dk/dr / r of its Matérn part."""
    inner = points @ centres.T
    r = inner * np.float32(-2)
    r += np.square(points).sum(axis=1)[:, None]
    r += np.square(centres).sum(axis=1)
    np.sqrt(np.abs(r, out=r), out=r)
    decay = np.exp(-r)
    r += 1
    r *= decay
    r += inner
    return r, decay


def _regress(
    points: Array, values: Array, ridges: tuple[float, ...], most: int
) -> tuple[Array, list[Array], Array]:
    """Regress exactly, or as Nyström did. Return centres, weights by ridge, and their exp(-r)."""
    centres = points if len(points) <= 1.5 * most else points[:most].copy()
    gram, slopes = _matern(centres, centres)
    if len(points) == len(centres):
        return centres, [_solve(gram, ridge, values) for ridge in ridges], slopes
    normal, moments = np.zeros(gram.shape), np.zeros((len(gram), values.shape[1]))
    for start in range(0, len(points), most):
        block = _matern(points[start : start + most], centres)[0].astype(np.float64)
        normal += block.T @ block
        moments += block.T @ values[start : start + most]
    weights = [_solve(normal + ridge * gram, 1e-3 * ridge, moments) for ridge in ridges]
    return centres, [part.astype(np.float32) for part in weights], slopes


def _solve(matrix: Array, ridge: float, right: Array) -> Array:
    """Return (matrix + ridge I)⁻¹ right, with a larger ridge where rounding demands one."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += ridge
    try:
        factor = cho_factor(shifted.T, lower=True, overwrite_a=True, check_finite=False)
    except np.linalg.LinAlgError:
        return _solve(matrix, 10 * ridge, right)
    return np.asarray(cho_solve(factor, right, check_finite=False))


def _stretched(gradients: Array, coupled: bool) -> Array:
    """Make W from M, the mean of g gᵀ, scaled so that two uniform masks lie about 1 apart.

    W Wᵀ is the diagonal of M to the power 0.7, which finds the variables that matter, or if
    `coupled`, √M with its other entries shrunk. Most of the mean gradient is left out of M:
    the linear part explains it under any distance.
    """
    wide = gradients.astype(np.float64) - 0.6 * gradients.mean(axis=0)
    if coupled:
        root = _root(wide.T @ wide)
        square = 0.6 * root + 0.4 * np.diag(np.diag(root))
    else:
        square = np.diag(np.square(wide).sum(axis=0) ** 0.7)
    square += 1e-12 * np.eye(len(square))
    metric = _root(square) if coupled else np.sqrt(square)
    return np.asarray(metric / np.sqrt(2 * np.trace(square)), np.float32)


def _root(matrix: Array) -> Array:
    scales, axes = eigh(matrix, driver="evd", check_finite=False)
    return np.asarray(axes * np.sqrt(np.maximum(scales, 0)) @ axes.T)
