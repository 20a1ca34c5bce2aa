"""Which pixels form each variable."""

from typing import Any

import numpy as np
from PIL import Image

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._masking.arrays.segments import Grid, as_labels, label_names, numbered, sampled
from harsanyi._masking.image.canvas import Canvas

_GRID = 3


def regions(
    canvas: Canvas, grid: Any, segments: Any, sample: int | None, seed: int
) -> tuple[Array, list[str]]:
    """Each pixel's variable, of shape (height, width), and the variables' names."""
    if segments is None:
        default = [min(_GRID, length) for length in canvas.size]
        patches = Grid.of(default if grid is None else grid, canvas.size)
        owner, names, eligible = patches.owner, patches.names, patches.central
        kind = f"central patches in a {patches.rows} x {patches.columns} grid"
    elif grid is None:
        owner, used = numbered(_seen(canvas, as_labels(segments)))
        names, eligible, kind = label_names(used), np.arange(len(used)), "segments"
    else:
        raise ValueError("Both grid and segments are given. Pass one of them.")
    if sample is None:
        return owner, names
    if checks.whole_number("sample", sample) > len(eligible):
        raise ValueError(
            f"sample is {sample}, but there are {len(eligible)} {kind}. Sample fewer, or divide "
            "the image more finely."
        )
    owner, chosen = sampled(owner, eligible, sample, np.random.default_rng(seed))
    return owner, [names[i] for i in chosen]


def _seen(canvas: Canvas, labels: Array) -> Array:
    """The labels of the pixels that the model sees."""
    original = canvas.size if canvas.source is None else canvas.source.size[::-1]
    if labels.shape not in (original, canvas.size):
        also = "" if original == canvas.size else f" or, as the model sees it, {canvas.size}"
        raise ValueError(f"segments has shape {labels.shape}, but the image has {original}{also}.")
    if canvas.source is not None and canvas.prepare.own and labels.shape == original:
        return _carried(canvas, canvas.source.mode, labels)
    return labels


def _carried(canvas: Canvas, mode: str, labels: Array) -> Array:
    """Resizes and crops each segment as the picture is; a pixel goes to what covers most of it."""
    carried, best = np.full(canvas.size, -1), np.full(canvas.size, -np.inf)
    for label in np.unique(labels):
        stencil = Image.fromarray(labels == label).convert(mode)
        cover = canvas.brightness(canvas.prepare(stencil)).mean(axis=-1)
        carried[cover > best], best = label, np.fmax(best, cover)
    return carried
