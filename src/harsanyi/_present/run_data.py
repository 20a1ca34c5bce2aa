"""What the script of a run's page draws for one target: variables, interactions and some rows.

Variables go by rank of importance, interactions by rank of strength, and rows by position.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import scalar
from harsanyi._runs.audit import by_value
from harsanyi._runs.bins import Bins, is_numeric
from harsanyi._runs.effects import Effects
from harsanyi._runs.run import Run

Entry = dict[str, Any]
MAPPED = 12  # the first variables, whose pairs are all listed and mapped
LISTED_ROWS = 8  # in each list of the overview
_AT_ONCE = 1 << 21  # cells of a table of rows by variables, or by concepts
_MOST_ROWS = 6  # in which a variable or an interaction matters most
_DOTS = 600
_LISTED = 500  # interactions, of which so many are charted:
_FEWEST, _DIVIDENDS = 24, 1_500_000  # at least, or as many as have so many dividends in all rows
_PARTNERED = 24  # the first variables, whose strongest pair is charted however weak it is
_COMBINATIONS = 10  # of values, shown for three variables or more
_IN_A_ROW = 5  # interactions
_STORED_SUMMARIES, _SUMMARY_VARIABLES = 300, 150  # a summary takes longer the wider its row is
_CONCEPTS, _NAMED = 40, 8  # shown of one summary, and the variables named of one concept
_LONGEST, _LONGEST_TEXT = 80, 1000  # characters of a value, and of an explained text
_ROUNDING = 1e-9  # of the largest output, below which a row's interactions are nothing


@dataclass(frozen=True, eq=False)
class TargetData:
    """Gathers one target's part of the page. Each piece is worked out once."""

    run: Run
    effects: Effects
    share: float  # of the page's size and time that this target may take

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Each variable's rank; none where the rows differ in their variables."""
        names = self.effects.variables.index if self.effects.is_alike else []
        return {name: rank for rank, name in enumerate(names)}

    @cached_property
    def variables(self) -> list[Entry]:
        return [entry for entry, _ in self._audits]

    @cached_property
    def interactions(self) -> list[Entry]:
        return self._interactions[0]

    @cached_property
    def most_joint(self) -> list[int]:
        """The places of the rows that interactions move furthest."""
        joint = np.nan_to_num(self.effects.interaction)
        floor = _ROUNDING * np.abs(self.effects.prediction).max()
        is_real = np.abs(joint) > floor
        if self.effects.is_alike and self.effects.is_additive:
            return []
        return largest(np.where(is_real, joint, 0), LISTED_ROWS)

    @cached_property
    def summaries(self) -> dict[int, Concepts]:
        """Some rows' summaries by place. A run that stores them all gives its worst ones too."""
        effects = self.effects
        if effects.has_summaries:
            worst = self.run.to_frame().sort_values("r2", kind="stable")
            own = worst["row"][worst["row"].isin(effects.positions)].head(LISTED_ROWS)
            first = [
                *effects.positions.searchsorted(own).tolist(),
                *self.mistaken,
                *self.most_joint,
            ]
            count = _STORED_SUMMARIES
        else:
            count = round(self.share * min(_SUMMARY_VARIABLES / len(effects.names), 12))
            first = self.most_joint[: (count + 1) // 2]
        places = [*dict.fromkeys([*first, *self._shuffled[:count]])][:count]
        found, target = {}, effects.subject.target
        with progress(len(places), "Summarising rows for the page", "rows") as advance:
            for place in sorted(places):
                found[place] = self.run.summary(effects.positions[place], target=target)
                advance(1)
        return found

    @cached_property
    def mistaken(self) -> list[int]:
        """The places of some rows whose class the model gets wrong."""
        y, predicted = self.effects.y, self.effects.predicted
        if y is None or predicted is None:
            return []
        return largest((y != predicted) * self.effects.prediction, 3 * LISTED_ROWS)

    def labels(self, places: Sequence[int]) -> list[str]:
        """Write the data's own labels of some rows."""
        labels = self.effects.index[list(places)].tolist()
        levels = (label if isinstance(label, tuple) else (label,) for label in labels)
        parts = ([str(part).removesuffix(" 00:00:00") for part in own] for own in levels)
        return [shortened(", ".join(own)) for own in parts]

    def for_script(self, cells: int, featured: Sequence[int]) -> Entry:
        """Pack as many rows as have about so many cells, with the `featured` places first."""
        positions, entries = self.effects.positions, (*self.variables, *self.interactions)
        named = [row["position"] for entry in entries for row in entry.get("most", ())]
        listed, dots = positions.searchsorted(named).tolist(), self._shuffled[:_DOTS]
        wanted = [*featured, *self.most_joint, *self.summaries, *dots, *listed, *self._shuffled]
        count = max(int(self.share * cells) // max(len(self.ranks), 10), 8 * LISTED_ROWS)
        held = sorted([*dict.fromkeys(wanted)][:count])
        kept = set(held)
        return {
            "total": len(positions),
            "mapped": MAPPED,
            "variables": self.variables,
            "interactions": self.interactions,
            "labels": dict(zip(named, self.labels(listed), strict=True)),
            "rows": self._rows(held, [place for place in dots if place in kept]),
            "summaries": {
                int(positions[place]): _summary_entry(summary, self.ranks)
                for place, summary in self.summaries.items()
                if place in kept
            },
        }

    @cached_property
    def _shuffled(self) -> list[int]:
        generator = np.random.default_rng(self.run.store.manifest.settings.seed)
        return list(generator.permutation(len(self.effects.positions)).tolist())

    def _by_row(self) -> Iterator[tuple[str, pd.Series, Floats, Floats]]:
        """Yield each variable with its values, own effects and Shapley values in all rows."""
        effects = self.effects
        for names in _batches([*self.ranks], len(effects.positions)):
            cells = effects.cells(names)
            own, shapley = (effects.matrix(field, names) for field in ("own", "shapley"))
            for name in names:
                yield name, cells[name], own[name].to_numpy(), shapley[name].to_numpy()

    @cached_property
    def _audits(self) -> list[tuple[Entry, Array]]:
        """For each variable, its entry and each row's bin."""
        effects, audits = self.effects, []
        for name, values, own, shapley in self._by_row():
            bins, figures = Bins.of(values, effects.weights), effects.variables.loc[name]
            table = by_value(bins, values, own, shapley, effects.weights)
            groups = table.to_dict("index") if name in effects.used else {}
            entry = {
                "name": wording.printable(name),
                **{key: number(value) for key, value in figures.drop("partner").items()},
                "partner": self.ranks.get(figures["partner"]),
                "groups": [shortened(label) for label in bins.labels],
                "numeric": is_numeric(values),
                "distinct": values.nunique(dropna=False),
                "byValue": [
                    {"label": shortened(label), **{k: number(v, 7) for k, v in row.items()}}
                    for label, row in groups.items()
                ],
                "most": [
                    self._row_entry(place, shapley) | {"value": _text(values.iloc[place])}
                    for place in largest(shapley, _MOST_ROWS)
                ],
            }
            audits.append((entry, bins.codes(values).astype(np.int16)))
        return audits

    @cached_property
    def _interactions(self) -> tuple[list[Entry], Array, Floats]:
        """The entries, and for each row its strongest of them with their dividends there."""
        effects, rows = self.effects, len(self.effects.positions)
        strongest, sizes = np.zeros((rows, 0), int), np.zeros((rows, 0))
        if not self.ranks:
            return [], strongest, sizes
        signs = effects.concepts[effects.concepts["order"] >= 2][["share", "consistency"]]
        found = effects.interactions.join(signs.reset_index(drop=True))
        is_listed, is_charted = self._chosen(found)
        records = found[is_listed].to_dict("records")
        entries = [self._interaction_entry(record) for record in records]
        for part in _batches(np.flatnonzero(is_charted[is_listed]).tolist(), rows):
            concepts = [records[place]["concept"] for place in part]
            table = effects.dividends(concepts)
            names = [*dict.fromkeys(name for concept in concepts for name in concept)]
            own = effects.matrix("own", names)
            for place, concept, column in zip(part, concepts, table.T, strict=True):
                alone = own[list(concept)].to_numpy().sum(axis=1)
                entries[place] |= self._by_values(entries[place]["members"], column, alone)
            strongest = np.hstack([strongest, np.broadcast_to(part, table.shape)])
            sizes = np.hstack([sizes, np.nan_to_num(table)])
            kept = np.argsort(-np.abs(sizes), axis=1)[:, :_IN_A_ROW]
            strongest, sizes = (np.take_along_axis(each, kept, 1) for each in (strongest, sizes))
        return entries, strongest, sizes

    def _chosen(self, found: pd.DataFrame) -> tuple[Array, Array]:
        """Choose the interactions to list, and those to chart by value."""
        count = max(_DIVIDENDS // len(self.effects.positions), _FEWEST)
        is_charted = np.arange(len(found)) < self.share * min(count, _LISTED // 2)
        is_listed, partnered = np.arange(len(found)) < self.share * _LISTED, set[int]()
        pairs = np.flatnonzero(found["order"] == 2)
        for place, concept in zip(pairs, found["concept"].iloc[pairs], strict=True):
            members = {self.ranks[name] for name in concept}
            new = members - partnered
            is_charted[place] |= any(rank < self.share * _PARTNERED for rank in new)
            is_listed[place] |= bool(new) or max(members) < MAPPED
            partnered |= members
        if "gain" in found:
            is_charted[found["gain"].nlargest(LISTED_ROWS).dropna().index] = True
        return is_listed | is_charted, is_charted & self.effects.is_table

    def _interaction_entry(self, record: Entry) -> Entry:
        figures = ("strength", "h2", "se", "share", "consistency", "gain", "loss_gain", "loss_se")
        entry: Entry = {key: number(record[key]) for key in figures if key in record}
        if entry.get("gain") is not None:
            entry["gainText"] = f"{record['gain']:z.2%}"
        if record.get("dependent"):
            pairs = wording.and_list([" with ".join(pair) for pair in record["dependent"]])
            entry["caution"] = wording.printable(
                "It is strong mainly on combinations that the data lacks, since columns depend "
                f"on each other: {pairs}."
            )
        return entry | {"members": [self.ranks[name] for name in record["concept"]]}

    def _by_values(self, members: list[int], dividends: Floats, alone: Floats) -> Entry:
        """Average by bins: a pair wherever its bins meet, and a larger set where it weighs most."""
        known = np.flatnonzero(~np.isnan(dividends))
        if not len(known):
            return {}
        groups, cells = (
            [self._audits[rank][1][known] for rank in members],
            np.zeros(len(known), int),
        )
        for codes in groups:
            cells = pd.factorize(cells * (int(codes.max()) + 1) + codes)[0]
        weights, examples = self.effects.weights[known], np.empty(cells.max() + 1, int)
        examples[cells] = np.arange(len(cells))
        counts, sums, own = (
            np.bincount(cells, weights * term) for term in (1, dividends[known], alone[known])
        )
        shown = np.flatnonzero(counts) if len(members) == 2 else largest(sums, _COMBINATIONS)
        return {
            "cells": {
                "groups": [codes[examples[shown]].tolist() for codes in groups],
                "rows": numbers(counts[shown], 7),
                "effect": numbers(sums[shown] / counts[shown]),
                "whole": numbers((sums + own)[shown] / counts[shown]),
            },
            "most": [
                self._row_entry(place, dividends)
                for place in largest(np.nan_to_num(dividends), _MOST_ROWS)
            ],
        }

    def _row_entry(self, place: int, effects: Floats) -> Entry:
        return {"position": int(self.effects.positions[place]), "effect": number(effects[place])}

    def _rows(self, held: list[int], dots: list[int]) -> Entry:
        """Pack rows as columns. Only the `dots`, which charts draw, need values as numbers."""
        effects, (_, strongest, dividends) = self.effects, self._interactions
        old, texts = effects.old_prediction, effects.texts
        return {
            "position": effects.positions[held].tolist(),
            "label": self.labels(held),
            "prediction": numbers(effects.prediction[held], 8),  # which can far exceed its effects
            "masked": numbers(effects.masked[held], 8),
            "joint": numbers(effects.interaction[held]),
            "old": None if old is None else numbers(old[held]),
            "text": None if texts is None else [shortened(t, _LONGEST_TEXT) for t in texts[held]],
            "variables": [
                {
                    "value": _texts(values.iloc[held]) if name in effects.used else None,
                    "own": numbers(own[held]),
                    "shapley": numbers(shapley[held]),
                    "x": numbers(values.iloc[dots], 12) if is_numeric(values) else None,
                }
                for name, values, own, shapley in self._by_row()
            ],
            "strongest": strongest[held].T.tolist(),
            "dividends": [numbers(column) for column in dividends[held].T],
            "dots": np.searchsorted(held, dots).tolist(),
        }


def number(value: float, digits: int = 5) -> float | None:
    """Round to a digit more than the page shows, with None for what JSON lacks."""
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None


def numbers(values: Any, digits: int = 6) -> list[float | None]:
    """Round a column to the places that give its largest number so many digits."""
    column = np.asarray(values, float)
    is_finite = np.isfinite(column)
    top = np.abs(column[is_finite]).max(initial=0.0) or 1.0
    rounded = column.round(min(digits - 1 - math.floor(math.log10(top)), 300)).astype(object)
    rounded[~is_finite] = None
    return list(rounded)


def shortened(text: str, letters: int = _LONGEST) -> str:
    return wording.printable(text if len(text) <= letters else text[: letters - 1] + "…")


def largest(effects: Array, count: int) -> list[int]:
    """Find the places of the largest effects of either sign, without any that are 0."""
    sizes = np.abs(effects)
    least = np.partition(sizes, -count)[-count] if len(sizes) > count else 0
    some = np.flatnonzero((sizes >= least) & (sizes > 0))
    return list(some[np.argsort(-sizes[some], kind="stable")][:count].tolist())


def _text(cell: Any) -> str:
    return shortened(wording.value_text(scalar(cell)))


def _texts(values: pd.Series) -> list[str]:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return list(np.array([_text(cell) for cell in distinct.tolist()], object)[codes])


def _batches(items: list[Any], rows: int) -> list[list[Any]]:
    """Split columns into parts that each fit in memory for all rows."""
    step = max(1, _AT_ONCE // rows)
    return [items[start : start + step] for start in range(0, len(items), step)]


def _summary_entry(summary: Concepts, ranks: dict[str, int]) -> Entry:
    rows, concepts = summary.terms.strongest(_CONCEPTS), []
    labels, opposed = (
        wording.drawn_labels(summary.names, summary.subject),
        summary.unsupported(rows),
    )
    for row in rows:
        term, effect = summary.terms.term(row), number(summary.terms.mean[row])
        concept: Entry = {"any": bool(term.is_or), "effect": effect, "opposed": row in opposed}
        if ranks and len(term.members) <= _NAMED:
            concept["members"] = [ranks[summary.names[member]] for member in term.members]
        else:
            concept["label"] = wording.concept_label(term, labels)
        concepts.append(concept)
    values = np.zeros(0) if ranks else summary.shapley_values()
    return {
        "fit": wording.r2_text(summary.r2),
        "count": len(summary),
        "concepts": concepts,
        "remainder": number(summary.remainder),
        "cautions": summary.cautions(),
        "shapley": [
            {"name": labels[variable], "effect": number(values[variable])}
            for variable in largest(values, _CONCEPTS)
        ],
    }
