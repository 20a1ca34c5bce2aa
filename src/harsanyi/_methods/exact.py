"""All 2^n dividends, from the value of every mask."""

from dataclasses import replace

import numpy as np

from harsanyi._core import lattice
from harsanyi._core.concepts import Concepts
from harsanyi._core.evidence import Evidence
from harsanyi._core.feedback import warn
from harsanyi._core.game import Game
from harsanyi._core.lattice import Floats
from harsanyi._core.subject import Subject
from harsanyi._methods import rounding

MAX_VARIABLES = 26  # the table then takes 512 MiB
_COARSE = 1e-4  # float16 and bfloat16 are coarser than this


def affordable(game: Game) -> int:
    """The most variables for which a complete table needs no budget."""
    return 12 if game._costly else 20


def exact(game: Game) -> Concepts:
    """The complete table of a game."""
    replicated = game._replicated()
    if replicated is None:
        concepts = from_values(game._table(), game.names, game._subject)
    else:
        values = replicated._table()
        concepts = from_values(values[0].copy(), game.names, game._subject)
        evidence = replace(concepts._evidence, noise=_monte_carlo_noise(values))
        concepts = replace(concepts, _evidence=evidence)
    return _with_rounding_note(concepts) if game._subject.precision > _COARSE else concepts


def from_values(values: Floats, names: tuple[str, ...], subject: Subject) -> Concepts:
    """The concepts of a table of values, which becomes their table of effects."""
    mean = values if values.ndim == 1 else values.mean(axis=0)
    variance = _variance(mean)
    evidence = Evidence(
        calls=len(mean),
        prediction=float(mean[-1]),
        variance=variance,
        rounding=rounding.error(subject, float(np.hypot(mean.mean(), np.sqrt(variance)))),
    )
    return Concepts(names, "complete", lattice.moebius(values), None, subject, evidence)


def _variance(values: Floats) -> float:
    """In pieces, to copy no large table; from the first value, so that a constant gives 0."""
    pieces = values.reshape(-1, min(len(values), 1 << 15))
    moments = np.array([(d.mean(), d.var()) for d in (piece - values[0] for piece in pieces)])
    return float(moments[:, 0].var() + moments[:, 1].mean())


def _monte_carlo_noise(values: Floats) -> Floats:
    """Strength by order of the error in a mean over D draws (row 0).

    The mean over half of the draws differs from it with variance s²/(D/2) - s²/D, which is the
    variance s²/D of its own error.
    """
    errors = lattice.moebius(values[1:] - values[0])
    return lattice.mean_by_order(np.abs(errors).mean(axis=0))


def _with_rounding_note(concepts: Concepts) -> Concepts:
    order = rounding.dominates_from(concepts)
    reach = f"dominates from order {order}" if order else "dominates no order here"
    note = (
        f"The model computes in half precision, and rounding {reach}. Convert it to float32 for "
        "reliable effects."
    )
    warn(note)
    return replace(concepts, _evidence=replace(concepts._evidence, notes=(note,)))
