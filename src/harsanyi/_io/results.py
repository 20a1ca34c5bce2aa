"""A result as a JSON header and named arrays. The manual has the schema."""

import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

from harsanyi._core.concepts import Concepts, Measurements, Origin, Profile
from harsanyi._core.cubes import Cubes
from harsanyi._core.fidelity import Fidelity
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Dense, Remainder, Sparse

FORMAT = 3
Header = dict[str, Any]
Arrays = Mapping[str, Array]
DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError),
    *(ValueError, KeyError, TypeError, AttributeError, OSError),
)


def encode(concepts: Concepts) -> tuple[Header, dict[str, Array]]:
    """Turn a result into a JSON-ready header and named arrays."""
    fidelity, origin, measured = concepts.fidelity, concepts.origin, concepts.measured
    subject, pictures = encode_subject(concepts.subject)
    header = {
        "names": concepts.names,
        "kind": concepts.kind,
        "prediction": concepts.prediction,
        "calls": concepts.calls,
        "subject": subject,
        "variance": fidelity.variance,
        "r2": fidelity.r2,
        "r2_interval": fidelity.r2_interval,
        "estimated": fidelity.estimated,
        "cliff": fidelity.cliff,
        "nearly_full_error": fidelity.nearly_full_error,
        "nearly_full_sd": fidelity.nearly_full_sd,
        "rounding": fidelity.rounding,
        "sample_error": fidelity.sample_error,
        "notes": fidelity.notes,
        "suspects": measured.suspects if measured else (),
    }
    arrays = {
        **_encode_terms(concepts.terms),
        **pictures,
        "r2_curve": fidelity.curve,
        "noise": fidelity.noise,
        "dividends": fidelity.dividends,
        "se": fidelity.se,
        "confidence": fidelity.confidence,
        "shapley": origin.shapley,
        "table": origin.table,
        "without_each": origin.without_each,
    }
    if profile := origin.profile:
        arrays["order_strength"] = profile.strength
        arrays["order_variance"] = profile.variance
        arrays["order_stability"] = profile.stability
    if measured:
        arrays["call_masks"] = measured.masks
        arrays["call_values"] = measured.values
        arrays["call_is_uniform"] = measured.uniform
    return header, {name: array for name, array in arrays.items() if array is not None}


def decode(header: Header, arrays: Arrays) -> Concepts:
    """Undo `encode`."""
    profile = measured = None
    if "order_strength" in arrays:
        spreads = arrays.get("order_variance"), arrays.get("order_stability")
        profile = Profile(arrays["order_strength"], *spreads)
    if "call_masks" in arrays:
        calls = arrays["call_masks"], arrays["call_values"], arrays["call_is_uniform"]
        measured = Measurements(*calls, _tuples(header["suspects"]))
    fidelity = Fidelity(
        variance=header["variance"],
        r2=header["r2"],
        r2_interval=_tuples(header["r2_interval"]),
        curve=arrays.get("r2_curve"),
        estimated=header["estimated"],
        cliff=header["cliff"],
        nearly_full_error=header["nearly_full_error"],
        nearly_full_sd=header["nearly_full_sd"],
        rounding=header["rounding"],
        noise=arrays.get("noise"),
        sample_error=header["sample_error"],
        dividends=arrays.get("dividends"),
        se=arrays.get("se"),
        confidence=arrays.get("confidence"),
        notes=tuple(header["notes"]),
    )
    return Concepts(
        names=tuple(header["names"]),
        kind=header["kind"],
        prediction=header["prediction"],
        calls=header["calls"],
        terms=_decode_terms(len(header["names"]), arrays),
        subject=decode_subject(header["subject"], arrays),
        fidelity=fidelity,
        origin=Origin(
            arrays.get("shapley"), profile, arrays.get("table"), arrays.get("without_each")
        ),
        measured=measured,
    )


# Each key of a stored subject, with the field that it holds. A missing key means the default.
_SUBJECT = {
    "medium": "medium",
    "model": "model",
    "unit": "unit",
    "name": "name",
    "link": "link",
    "is_difference": "is_difference",
    "target": "target",
    "target_noun": "noun",
    "predicted": "predicted",
    "masked_become": "baseline",
    "values": "values",
    "baseline_values": "baselines",
    "null": "null",
    "background_rows": "rows",
    "background_population": "population",
    "draws_are": "draws",
    "notes": "notes",
    "precision": "precision",
    "magnitude": "magnitude",
    "text": "text",
    "spans": "spans",
    "question": "question",
    "answer": "answer",
    "answer_part": "part",
}


def encode_subject(subject: Subject) -> tuple[Header, dict[str, Array | None]]:
    """Turn a subject into a JSON-ready header, and the arrays of its picture."""
    header = {key: getattr(subject, field) for key, field in _SUBJECT.items()}
    return header, {"picture": subject.picture, "segments": subject.segments}


def decode_subject(header: Header, arrays: Arrays) -> Subject:
    """Undo `encode_subject`."""
    fields = {_SUBJECT[key]: _tuples(value) for key, value in header.items()}
    return Subject(**fields, picture=arrays.get("picture"), segments=arrays.get("segments"))


def _encode_terms(terms: Dense | Sparse) -> dict[str, Array | None]:
    arrays: dict[str, Array | None] = {"effects": terms.effects}
    if isinstance(terms, Sparse):
        arrays |= {"sets": terms.sets, "is_or": terms.is_or}
        if whole := terms.whole:
            arrays["cube_present"] = whole.present
            arrays["cube_absent"] = whole.absent
            arrays["cube_weights"] = whole.weights
        if remainder := terms.remainder:
            arrays["remainder_variables"] = remainder.variables
            arrays["remainder_by_count"] = remainder.by_count
    return arrays


def _decode_terms(n: int, arrays: Arrays) -> Dense | Sparse:
    if "sets" not in arrays:
        return Dense(n, arrays["effects"])
    whole = remainder = None
    if "cube_weights" in arrays:
        whole = Cubes(n, arrays["cube_present"], arrays["cube_absent"], arrays["cube_weights"])
    if "remainder_by_count" in arrays:
        remainder = Remainder(arrays["remainder_variables"], arrays["remainder_by_count"])
    return Sparse(n, arrays["effects"], arrays["sets"], arrays["is_or"], whole, remainder)


def _tuples(value: Any) -> Any:
    """Turn JSON's lists, however nested, into tuples."""
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value
