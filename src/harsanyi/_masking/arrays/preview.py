"""An array as a small picture with each pixel's variable, for plots and pages.

A few long series are drawn as lines, planes of colour as the image that they are, and anything
else as grey slices side by side.
"""

import math
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw

from harsanyi._core.lattice import Array, Floats
from harsanyi._masking.maskers import ALWAYS_PRESENT

_SIDE = 256  # pixels of an image, at most
_WIDTH = 600  # pixels of lines, and at most of slices
_LANE = 60  # the height of one line, unless there are many
_LANES = 32  # series, at most
_LONG = 4  # steps a series, over the number of series
_SLICES = 8  # that are shown, unless more are needed to show every variable
_GAP = 4  # pixels between slices
_PAPER, _INK = (232, 235, 240), (31, 41, 55)


def preview(point: Array, owner: Array) -> tuple[Array, Array]:
    """Draw an array as RGB of shape (height, width, 3), and return it with each pixel's owner."""
    values = np.atleast_2d(point.squeeze())
    owners = np.broadcast_to(owner, point.shape).reshape(values.shape)
    few, steps = min(values.shape), max(values.shape)
    if values.ndim == 2 and (few == 1 or (few <= _LANES and steps >= _LONG * few)):
        along = len(values) == few
        return _lines(values if along else values.T, owners if along else owners.T)
    for axis in (-1, 0) if values.ndim == 3 else ():
        if values.shape[axis] == 3 and not np.ptp(owners, axis=axis).any():
            return thumbnail(_shades(np.moveaxis(values, axis, -1)), owners.take(0, axis))
    planes = (-1, *values.shape[-2:])
    return _slices(values.reshape(planes), owners.reshape(planes))


def thumbnail(shades: Floats, owner: Array) -> tuple[Array, Array]:
    """Shrink an image whose RGB runs from 0 to 1, and its owners, to a size that suits a page."""
    picture = Image.fromarray(np.round(shades * 255).astype(np.uint8))
    picture.thumbnail((_SIDE, _SIDE))
    return np.array(picture), _resized(owner, picture.size)


def _resized(owner: Array, size: tuple[int, int]) -> Array:
    return np.array(Image.fromarray(owner.astype(np.int32)).resize(size, Image.Resampling.NEAREST))


def _shades(values: Array) -> Floats:
    """Scale values from 0 at the least to 1 at the greatest, with 0 for what is not finite."""
    numbers = values.astype(np.float64)
    finite = np.isfinite(numbers)
    if not finite.any() or not (spread := np.ptp(numbers[finite])):
        return np.where(finite, 0.5, 0.0)
    return np.where(finite, (numbers - numbers[finite].min()) / spread, 0.0)


def _lines(series: Array, owners: Array) -> tuple[Array, Array]:
    """Draw each series in a lane with its own scale, and a break where a value is missing."""
    lane = max(min(_LANE, _WIDTH // 2 // len(series)), _LANE // 4)
    size, fine = (_WIDTH, lane * len(series)), 2  # drawn larger and reduced, for smooth lines
    picture = Image.new("RGB", (fine * size[0], fine * size[1]), _PAPER)
    pen = ImageDraw.Draw(picture)
    xs = (np.arange(series.shape[1]) + 0.5) * picture.width / series.shape[1]
    for index, values in enumerate(series):
        points = np.column_stack([xs, fine * lane * (index + 0.85 - 0.7 * _shades(values))])
        finite = np.isfinite(values)
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(finite)) + 1, len(values)]):
            if finite[start]:
                pen.line(points[start:stop].ravel().tolist(), _INK, width=fine + 1)
    return np.array(picture.reduce(fine)), _resized(owners, size)


def _slices(planes: Array, owners: Array) -> tuple[Array, Array]:
    """Draw some planes in reading order, on one scale of grey."""
    shown = _planes_to_show(owners)
    across = min(len(shown), max(4, math.isqrt(len(shown))))
    zoom = min(_SIDE, _WIDTH // across - _GAP) / max(planes.shape[1:])
    height, width = (max(round(zoom * length), 1) for length in planes.shape[1:])
    shape = (math.ceil(len(shown) / across) * (height + _GAP), across * (width + _GAP))
    grey, segments = np.full(shape, 255, np.uint8), np.full(shape, ALWAYS_PRESENT, np.int32)
    resampling = Image.Resampling.NEAREST if zoom > 1 else Image.Resampling.BOX
    for place, (index, shades) in enumerate(zip(shown, _shades(planes[shown]), strict=True)):
        top, left = place // across * (height + _GAP), place % across * (width + _GAP)
        tile = np.s_[top : top + height, left : left + width]
        plane = Image.fromarray(np.round(shades * 255).astype(np.uint8))
        grey[tile] = np.asarray(plane.resize((width, height), resampling))
        segments[tile] = _resized(owners[index], (width, height))
    return np.dstack([grey[:-_GAP, :-_GAP]] * 3), segments[:-_GAP, :-_GAP].copy()


def _planes_to_show(owners: Array) -> list[int]:
    """Choose evenly spaced planes, and the middle one of each variable that those would miss."""
    count = min(len(owners), _SLICES)
    shown = {(2 * step + 1) * len(owners) // (2 * count) for step in range(count)}
    holds = np.zeros((len(owners), owners.max() + 1), dtype=bool)
    for row, plane in zip(holds, owners, strict=True):
        row[plane[plane >= 0]] = True
    for column in holds.T:
        planes = np.flatnonzero(column).tolist()
        if shown.isdisjoint(planes):
            shown.add(planes[len(planes) // 2])
    return sorted(shown)
