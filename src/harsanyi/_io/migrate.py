"""Formats 1 and 2, rewritten as format 3. No other module knows them.

Their headers are trees in which an array stands as {"array": its name}.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.lattice import Array

Tree = dict[str, Any]
_SUBJECT_KEYS = {
    "noun": "target_noun",
    "baseline": "masked_become",
    "baselines": "baseline_values",
    "rows": "background_rows",
    "population": "background_population",
    "draws": "draws_are",
    "part": "answer_part",
}


def result(tree: Tree, stored: Mapping[str, Array]) -> tuple[Tree, dict[str, Array]]:
    """Turn the tree and the arrays of a result into the header and the arrays of format 3."""
    evidence, subject = tree["evidence"], dict(tree["subject"])
    terms = tree.get("terms") or {"effects": tree["effects"]}
    measured, profile = evidence.get("measured") or {}, evidence.get("profile") or {}
    whole = terms.get("whole") or {}
    pointers = {
        **{name: terms.get(name) for name in ("effects", "sets", "is_or")},
        **{f"cube_{name}": whole.get(name) for name in ("present", "absent", "weights")},
        **{name: subject.pop(name, None) for name in ("picture", "segments")},
        **{name: evidence.get(name) for name in ("noise", "dividends", "shapley", "table")},
        **{f"order_{name}": pointer for name, pointer in profile.items()},
        **{name: measured.get(name) for name in ("se", "confidence")},
        "without_each": evidence.get("without_each"),
        "r2_curve": evidence.get("curve"),
        "call_masks": measured.get("masks"),
        "call_values": measured.get("values"),
        "call_is_uniform": measured.get("uniform"),
    }
    arrays = {name: stored[pointer["array"]] for name, pointer in pointers.items() if pointer}
    if tree.get("sets") is not None:  # format 1 lists its concepts, which are all ANDs
        arrays["sets"] = cubes.pack_sets(tree["sets"], len(tree["names"]))
        arrays["is_or"] = np.zeros(len(tree["sets"]), bool)
    header = {
        "names": tree["names"],
        "kind": tree["kind"],
        "subject": {_SUBJECT_KEYS.get(key, key): value for key, value in subject.items()},
        **{key: evidence[key] for key in ("prediction", "calls", "variance", "r2", "rounding")},
        "notes": evidence["notes"],
        "sample_error": evidence.get("sample_error", 0.0),
        "estimated": bool(measured),
        "cliff": measured.get("cliff", 0.0),
        "suspects": measured.get("suspects", ()),
        **(_of_estimate(measured) if measured else _of_exact(evidence, tree["kind"])),
    }
    return header, arrays


def _of_estimate(measured: Tree) -> Tree:
    is_known = not math.isnan(measured["nearly_full_error"])
    return {
        "r2_interval": (measured["r2_low"], measured["r2_high"]),
        "nearly_full_error": measured["nearly_full_error"] if is_known else None,
        "nearly_full_sd": measured["nearly_full_sd"] if is_known else None,
    }


def _of_exact(evidence: Tree, kind: str) -> Tree:
    """Read the figures of an exact result's summary. A complete result's say nothing."""
    figures = {} if kind == "complete" else evidence
    r2, error = figures.get("nearly_full_r2"), figures.get("nearly_full_error")
    sd = None if r2 is None or error is None else error / math.sqrt(1 - r2) if r2 < 1 else 0.0
    return {
        "r2_interval": figures.get("r2_interval"),
        "nearly_full_error": error,
        "nearly_full_sd": sd,
    }
