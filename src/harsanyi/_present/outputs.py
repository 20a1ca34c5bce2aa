"""What a page's script needs to give the summary's output and the model's for a mask."""

import base64
from itertools import combinations
from typing import Any

import numpy as np

from harsanyi._core import cubes, wording
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Cubes
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Sparse

TABLE = 16  # variables up to which the page holds the model's output on every mask
_CUBES = 12_000  # terms up to which it holds a sparse function whole
_MEASURED = 5000  # nearly full masks of an estimate
_PAIRED = 24  # variables of which it holds every pair masked, where it cannot hold all masks


def script_data(result: Concepts, summary: Concepts, rows: list[int]) -> dict[str, Any]:
    """`summary` is what the page shows of `result`, which may know far more of the model."""
    n, origin, measured = len(result.names), summary.origin, result.measured
    concepts = [(summary.terms.term(row), summary.terms.mean[row]) for row in rows]
    data: dict[str, Any] = {
        "n": n,
        "base": summary.masked_output,
        "concepts": [(term.members, term.is_or, effect) for term, effect in concepts],
        "places": wording.places([summary.prediction, summary.masked_output]),
        "link": link_of(summary.subject),
        "quantity": summary.subject.name or "as a prediction",
        "remainder": _remainder(summary),
        "estimated": result.fidelity.estimated,  # then only `known` holds the model's own outputs
        "known": {},  # by the positions of the masked variables
        "withoutEach": None if origin.without_each is None else origin.without_each.tolist(),
        "function": None,
        "table": None,
    }
    whole = result.exact or result.kind == "estimated"
    if whole and isinstance(result.terms, Sparse) and len(result.terms.cubes.weights) <= _CUBES:
        data["function"] = _listed(result.terms.cubes)
    elif result.exact and n <= TABLE:
        data["table"] = _encoded(result.terms.table - summary.masked_output)
    elif origin.table is not None:
        data["table"] = _encoded(origin.table - summary.masked_output)
    elif result.exact:
        used = [variable for term, _ in concepts for variable in term.members]
        masks = _pairs_masked(n, list(dict.fromkeys(used))[:_PAIRED])
        data["known"] = _by_masked(masks, _nearly_full_values(result, masks))
    if measured is not None:
        near = np.flatnonzero((~measured.masks).sum(axis=1) <= 3)[:_MEASURED]
        values = np.atleast_2d(measured.values).mean(axis=0)
        data["known"] = _by_masked(measured.masks[near], values[near])
    ends = np.array([[True] * n, [False] * n])
    data["known"] |= _by_masked(ends, np.array([summary.prediction, summary.masked_output]))
    return data


def link_of(subject: Subject) -> str:
    """Name the way in which a script reads an output: "logit", "log", "ratio" or as it is."""
    if subject.is_logarithm:
        return "ratio" if subject.is_difference else "log"
    return "logit" if subject.is_log_odds else ""


def _remainder(summary: Concepts) -> tuple[list[int], list[float]] | None:
    """Give the variables that the remainder counts, and its value by how many are present."""
    if not isinstance(summary.terms, Sparse) or (rest := summary.terms.remainder) is None:
        return None
    return np.flatnonzero(rest.variables).tolist(), rest.by_count.tolist()


def _listed(function: Cubes) -> list[tuple[float, list[int], list[int]]]:
    """Each cube's weight, the variables that it needs present, and those that it needs absent."""
    present, absent = (
        [np.flatnonzero(row).tolist() for row in cubes.unpack(bits, function.n)]
        for bits in (function.present, function.absent)
    )
    weights = [float(f"{weight:.12g}") for weight in function.weights]
    return list(zip(weights, present, absent, strict=True))


def _encoded(values: Floats) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _pairs_masked(n: int, variables: list[int]) -> Masks:
    return ~cubes.unpack(cubes.pack_sets(combinations(variables, 2), n), n)


def _nearly_full_values(result: Concepts, masks: Masks) -> Floats:
    """A cube that needs three variables absent adds nothing where two at most are masked."""
    if not isinstance(result.terms, Sparse):
        return result.terms.values(masks)
    whole = result.terms.cubes
    near = cubes.sizes(whole.absent) <= 2
    return Cubes(whole.n, whole.present[near], whole.absent[near], whole.weights[near]).values(
        masks
    )


def _by_masked(masks: Masks, values: Floats) -> dict[str, float]:
    keys = (" ".join(map(str, np.flatnonzero(~mask))) for mask in masks)
    return dict(zip(keys, values.tolist(), strict=True))
