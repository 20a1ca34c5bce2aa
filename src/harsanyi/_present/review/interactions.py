"""The interactions that the page holds, each with its mean dividend by its variables' values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.lattice import Array, Floats
from harsanyi._present.review import packing
from harsanyi._present.review.variables import Variables
from harsanyi._runs.ledger import Ledger

MAPPED = 12  # the first variables, all of whose pairs are charted and mapped
_LISTED = 1500  # of any order, of which these many are charted:
_FEWEST, _DIVIDENDS = 100, 500_000  # at least, or as many as have so many dividends in all rows
_PAIRS = 300
_PARTNERS, _PARTNERED = 2, 300  # pairs that each of the first variables keeps, however weak
_COMBINATIONS = 10  # of values, shown for three variables or more
_IN_A_ROW = 5


@dataclass(frozen=True)
class Interactions:
    entries: list[dict[str, Any]]  # the strongest first
    found: int  # in the review
    charted: int  # entries that have cells
    strongest: Array  # (rows, a few): each row's strongest entries,
    effects: Floats  # and their dividends there


def interactions_of(ledger: Ledger, variables: Variables) -> Interactions:
    found = ledger.concepts[ledger.concepts["order"] >= 2]
    entries, positions = [], ledger.outline.positions
    wanted = _wanted(
        found, variables.ranks, min(max(_DIVIDENDS // len(positions), _FEWEST), _LISTED)
    )
    listed = wanted | (np.arange(len(found)) < _LISTED)
    records = found[listed].to_dict("records")
    known = {order: ledger.holds(order) for order in {record["order"] for record in records}}
    for record in records:
        figures = ("strength", "h2", "se", "consistency")
        entries.append(
            {
                "members": [variables.ranks[name] for name in record["concept"]],
                "rows": record["rows"],
                "byRow": known[record["order"]],
                **{key: packing.number(record[key]) for key in figures if key in record},
            }
        )
    charted = np.flatnonzero(wanted[listed] & np.array([entry["byRow"] for entry in entries], bool))
    strongest, effects = np.zeros((len(positions), 0), int), np.zeros((len(positions), 0))
    for part in packing.batches(len(charted), len(positions)):
        table = ledger.dividends([records[place]["concept"] for place in charted[part]])
        for place, column in zip(charted[part], table.T, strict=True):
            entries[place] |= _by_values(entries[place]["members"], column, variables, positions)
        strongest = np.hstack([strongest, np.broadcast_to(charted[part], table.shape)])
        effects = np.hstack([effects, table])
        kept = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :_IN_A_ROW]
        strongest = np.take_along_axis(strongest, kept, 1)
        effects = np.take_along_axis(effects, kept, 1)
    return Interactions(entries, len(found), len(charted), strongest, effects)


def _wanted(found: pd.DataFrame, ranks: dict[str, int], count: int) -> Array:
    """Which to chart: the `count` strongest, the strongest pairs, and those that variables need."""
    wanted = np.arange(len(found)) < count
    pairs = np.flatnonzero(found["order"] == 2)
    wanted[pairs[:_PAIRS]] = True
    partners = np.zeros(len(ranks), int)
    for place, concept in zip(pairs, found["concept"].iloc[pairs], strict=True):
        members = [ranks[name] for name in concept]
        is_needed = any(rank < _PARTNERED and partners[rank] < _PARTNERS for rank in members)
        wanted[place] |= is_needed or max(members) < MAPPED
        partners[members] += 1
    return wanted


def _by_values(
    members: list[int], dividends: Floats, variables: Variables, positions: Array
) -> dict[str, Any]:
    """A pair has a cell for all groups of values that meet, and a larger set for the weightiest."""
    groups = [variables.groups[member] for member in members]
    cells = np.zeros(len(dividends), np.int64)
    for group in groups:
        cells = pd.factorize(cells * len(group.categories) + group.codes)[0]
    counts, sums = np.bincount(cells), np.bincount(cells, dividends)
    examples = np.empty(len(counts), int)
    examples[cells] = np.arange(len(cells))
    shown = np.arange(len(counts)) if len(members) == 2 else packing.largest(sums, _COMBINATIONS)
    most = packing.largest(dividends, packing.LISTED)
    return {
        "cells": {
            "groups": [group.codes[examples[shown]].tolist() for group in groups],
            "rows": counts[shown].tolist(),
            "effect": packing.numbers(sums[shown] / counts[shown]),
        },
        "most": [
            {"position": int(positions[place]), "effect": packing.number(dividends[place])}
            for place in most
        ],
    }
