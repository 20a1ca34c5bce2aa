"""Work on many rows at once that loses no row to another row's failure."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from harsanyi._core.lattice import Array

T = TypeVar("T")


def sift(
    work: Callable[[Array], T], count: int, most: int | None = None, give_up: int | None = None
) -> tuple[list[T], dict[int, Exception]]:
    """`work` on ranges of `count` positions, halved where it fails, until one row is to blame.

    Returns the ranges' results in order, and each failed position's error. With `give_up`, so many
    failures before the first result, or none but failures, raise the first error.
    """
    step = most or count
    waiting = [np.arange(start, min(start + step, count)) for start in range(0, count, step)][::-1]
    results, errors = [], {}
    while waiting:
        positions = waiting.pop()
        try:
            results.append(work(positions))
        except Exception as error:
            if len(positions) == 1:
                errors[int(positions[0])] = error
            else:
                waiting += np.array_split(positions, 2)[::-1]
        if give_up and not results and len(errors) == min(give_up, count):
            raise errors[0]
    return results, errors
