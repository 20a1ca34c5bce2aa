"""Which pixels form each variable."""

from numbers import Integral
from typing import Any

import numpy as np
from PIL import Image

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._inputs.image.canvas import Canvas
from harsanyi._inputs.maskers import ALWAYS_MASKED, ALWAYS_PRESENT

_GRID = 3


def regions(
    canvas: Canvas, grid: Any, segments: Any, sample: int | None, seed: int
) -> tuple[Array, list[str]]:
    """Each pixel's variable, of shape (height, width), and the variables' names."""
    if segments is None:
        rows, columns = _grid_shape(grid, canvas.size)
        owner = patches(rows, columns, canvas.size)
        names = [f"r{row + 1}c{column + 1}" for row in range(rows) for column in range(columns)]
        eligible = central_patches(rows, columns)
        kind = f"central patches in a {rows} x {columns} grid"
    elif grid is None:
        owner, names = _segments(canvas, segments)
        eligible, kind = np.arange(len(names)), "segments"
    else:
        raise ValueError("Both grid and segments are given. Pass one of them.")
    if sample is None:
        return owner, names
    if checks.whole_number("sample", sample) > len(eligible):
        raise ValueError(
            f"sample is {sample}, but there are {len(eligible)} {kind}. Sample fewer, or divide "
            "the image more finely."
        )
    chosen = np.sort(np.random.default_rng(seed).choice(eligible, sample, replace=False))
    position = np.full(len(names), ALWAYS_MASKED)
    position[chosen] = np.arange(sample)
    return np.where(owner < 0, owner, position[owner]), [names[i] for i in chosen]


def _grid_shape(grid: Any, size: tuple[int, int]) -> tuple[int, int]:
    if grid is None:
        return min(_GRID, size[0]), min(_GRID, size[1])
    sides = (grid, grid) if isinstance(grid, Integral) else grid
    if not isinstance(sides, tuple | list) or len(sides) != 2:
        raise TypeError(f"grid must be a whole number or (rows, columns), but is {grid!r}.")
    rows, columns = (checks.whole_number("grid", side) for side in sides)
    if rows > size[0] or columns > size[1]:
        raise ValueError(
            f"A grid of {rows} x {columns} is finer than the image's {size[0]} x {size[1]} pixels."
        )
    return rows, columns


def patches(rows: int, columns: int, size: tuple[int, int]) -> Array:
    """Each pixel's patch. Where the grid does not divide the size, they differ by one pixel."""
    down, across = np.arange(size[0]) * rows // size[0], np.arange(size[1]) * columns // size[1]
    return np.asarray(down[:, None] * columns + across)


def central_patches(rows: int, columns: int) -> Array:
    """The numbers of the patches that do not touch the border."""
    return np.arange(rows * columns).reshape(rows, columns)[1:-1, 1:-1].ravel()


def _segments(canvas: Canvas, segments: Any) -> tuple[Array, list[str]]:
    labels = checks.as_array(segments)
    if labels.dtype.kind not in "biu":
        raise TypeError(f"segments must hold whole numbers, but has dtype {labels.dtype}.")
    labels = labels.astype(np.int64)
    original = canvas.size if canvas.source is None else canvas.source.size[::-1]
    if labels.shape not in (original, canvas.size):
        also = "" if original == canvas.size else f" or, as the model sees it, {canvas.size}"
        raise ValueError(f"segments has shape {labels.shape}, but the image has {original}{also}.")
    if canvas.source is not None and canvas.prepare.own and labels.shape == original:
        labels = _carried(canvas, canvas.source.mode, labels)
    used = np.unique(labels[labels >= 0])
    if not len(used):
        raise ValueError("segments has no label of 0 or more in the part that the model sees.")
    owner = np.where(labels < 0, ALWAYS_PRESENT, np.searchsorted(used, labels))
    return owner, [f"segment {label}" for label in used]


def _carried(canvas: Canvas, mode: str, labels: Array) -> Array:
    """Resizes and crops each segment as the picture is; a pixel goes to what covers most of it."""
    carried, best = np.full(canvas.size, -1), np.full(canvas.size, -np.inf)
    for label in np.unique(labels):
        stencil = Image.fromarray(labels == label).convert(mode)
        cover = canvas.brightness(canvas.prepare(stencil)).mean(axis=-1)
        carried[cover > best], best = label, np.fmax(best, cover)
    return carried
