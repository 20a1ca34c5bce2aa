"""An explained image for a page: the picture, and each variable's patch as an SVG path."""

import base64
import io
from collections import defaultdict
from typing import Any

import numpy as np
from PIL import Image

from harsanyi._core.lattice import Array
from harsanyi._core.subject import Subject


def picture(subject: Subject, n: int) -> dict[str, Any] | None:
    if subject.picture is None or subject.segments is None:
        return None
    stream = io.BytesIO()
    Image.fromarray(subject.picture).save(stream, "PNG")
    height, width = subject.segments.shape
    return {
        "png": base64.b64encode(stream.getvalue()).decode(),
        "width": width,
        "height": height,
        "patches": [_outline(subject.segments == variable) for variable in range(n)],
    }


def _outline(inside: Array) -> str:
    """Closed loops along the borders between the pixels inside and those outside."""
    padded = np.pad(inside, 1)
    sides = (  # the neighbour that must be outside, and that side's two corners, clockwise
        (padded[:-2, 1:-1], (0, 0), (1, 0)),
        (padded[1:-1, 2:], (1, 0), (1, 1)),
        (padded[2:, 1:-1], (1, 1), (0, 1)),
        (padded[1:-1, :-2], (0, 1), (0, 0)),
    )
    onward = defaultdict(list)
    for neighbour, (x0, y0), (x1, y1) in sides:
        for y, x in np.argwhere(inside & ~neighbour).tolist():
            onward[x + x0, y + y0].append((x + x1, y + y1))
    loops = []
    for start in list(onward):
        loop = [start]
        while onward[loop[-1]]:
            corner = onward[loop[-1]].pop()
            if len(loop) > 1 and (loop[-2][0] == corner[0] or loop[-2][1] == corner[1]):
                loop.pop()  # no turn there
            loop.append(corner)
        if len(loop) > 1:
            loops.append("M" + "L".join(f"{x} {y}" for x, y in loop[:-1]) + "Z")
    return "".join(loops)
