"""A scorecard as a JSON-ready header and named arrays. The manual has the schema."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from harsanyi._additive.bins import Bins, Categories, Ranges
from harsanyi._core.lattice import Array
from harsanyi._io.results import Arrays, Header, decode_subject, encode_subject
from harsanyi._scorecard.card import Scorecard
from harsanyi._scorecard.evidence import Evidence, Proxy, Step
from harsanyi._scorecard.scale import Points, Scale
from harsanyi._scorecard.terms import CardTerm, Tables
from harsanyi._scorecard.variables import Variable


def holds_scorecard(path: Path) -> bool:
    """Tell a scorecard's file from any other, by the array that only it has."""
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return {"header.npy", "intercept.npy"} <= set(archive.namelist())


def encode(card: Scorecard) -> tuple[Header, dict[str, Array]]:
    """Turn a scorecard into a header, and the arrays of its tables."""
    tables, scale = card.content, card.scale
    header = {
        "columns": card.columns,
        "by_name": card.by_name,
        "subject": encode_subject(scale.subject)[0],
        "link": scale.link,
        "targets": scale.targets,
        "classes": scale.classes,
        "points": scale.points and {"offset": scale.points.offset, "factor": scale.points.factor},
        "variables": [_encode_variable(variable) for variable in tables.variables],
        "terms": [
            {"variables": term.variables, "places": [groups.tolist() for groups in term.groups]}
            for term in tables.terms
        ],
        "held_out": _encode_evidence(card.evidence),
    }
    arrays = {"intercept": tables.intercept}
    for number, term in enumerate(tables.terms):
        arrays |= {f"effects_{number}": term.effects, f"rows_{number}": term.rows}
    return header, arrays


def decode(header: Header, arrays: Arrays) -> Scorecard:
    """Undo `encode`."""
    terms = tuple(
        CardTerm(
            tuple(term["variables"]),
            tuple(np.array(places, np.intp) for places in term["places"]),
            arrays[f"effects_{number}"],
            arrays[f"rows_{number}"],
        )
        for number, term in enumerate(header["terms"])
    )
    points = header["points"]
    scale = Scale(
        subject=decode_subject(header["subject"], {}),
        link=header["link"],
        targets=tuple(header["targets"]),
        classes=tuple(header["classes"]),
        points=points and Points(points["offset"], points["factor"]),
    )
    tables = Tables(tuple(map(_decode_variable, header["variables"])), terms, arrays["intercept"])
    evidence = _decode_evidence(header["held_out"])
    return Scorecard(tuple(header["columns"]), header["by_name"], tables, scale, evidence)


def _encode_variable(variable: Variable) -> Header:
    entry: Header = {"name": variable.name, "columns": variable.columns, "kind": variable.kind}
    if isinstance(bins := variable.bins, Categories):
        return entry | {"categories": bins.groups, "one_hot": variable.hot}
    return entry | {
        "edges": bins.edges.tolist(),
        "missing": bins.has_missing,
        "whole": variable.whole,
        "zone": variable.zone,
        "separator": variable.separator,
    }


def _decode_variable(entry: Header) -> Variable:
    bins: Bins
    if "categories" in entry:
        bins = Categories(tuple(map(tuple, entry["categories"])))
    else:
        bins = Ranges(np.array(entry["edges"], np.float64), entry["missing"])
    hot, whole = tuple(entry.get("one_hot", ())), _pair(entry.get("whole"))
    columns = tuple(entry["columns"])
    spelling = {key: entry[key] for key in ("zone", "separator") if key in entry}
    return Variable(entry["name"], columns, entry["kind"], hot, bins, whole, **spelling)


def _encode_evidence(evidence: Evidence) -> Header:
    return {
        "data_rows": evidence.rows,
        "rows": evidence.held_out,
        "r2": evidence.r2,
        "r2_interval": evidence.r2_interval,
        "additive_r2": evidence.additive_r2,
        "steps": [
            {"concept": s.concept, "gain": s.gain, "loss": s.loss, "loss_gain": s.loss_gain}
            for s in evidence.steps
        ],
        "loss_name": evidence.loss_name,
        "model_loss": evidence.model_loss,
        "additive_loss": evidence.additive_loss,
        "loss": evidence.loss,
        "missed": [{"concept": concept, "loss_gain": gain} for concept, gain in evidence.missed],
        "excluded": [
            {"variable": proxy.variable, "effect": proxy.effect, "taken_over": proxy.taken_over}
            for proxy in evidence.proxies
        ],
    }


def _decode_evidence(entry: Header) -> Evidence:
    return Evidence(
        rows=entry["data_rows"],
        held_out=entry["rows"],
        r2=entry["r2"],
        r2_interval=_pair(entry["r2_interval"]),
        additive_r2=entry["additive_r2"],
        steps=tuple(
            Step(
                tuple(step["concept"]), step["gain"], _pair(step["loss"]), _pair(step["loss_gain"])
            )
            for step in entry["steps"]
        ),
        loss_name=entry["loss_name"],
        model_loss=_pair(entry["model_loss"]),
        additive_loss=_pair(entry["additive_loss"]),
        loss=_pair(entry["loss"]),
        missed=tuple(
            (tuple(pair["concept"]), _pair(pair["loss_gain"])) for pair in entry["missed"]
        ),
        proxies=tuple(
            Proxy(p["variable"], p["effect"], p["taken_over"]) for p in entry["excluded"]
        ),
    )


def _pair(numbers: list[float] | None) -> Any:
    return None if numbers is None else tuple(numbers)
