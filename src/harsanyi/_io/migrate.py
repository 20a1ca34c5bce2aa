"""Formats 1 and 2, rewritten as format 3. No other module knows them.

Their headers are trees in which an array stands as {"array": its name}. A shard has a `header`,
`records` with a tree for each row and then, from format 2, for each "sheet" of dividends, and
`arrays`, which is the bytes of all their arrays.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.lattice import Array, Floats
from harsanyi._io import results
from harsanyi._io.shards import Contents, Lazy, read_json, read_member
from harsanyi._runs.blocks import Block, Dividends, Failure, Shard, Sums, Totals
from harsanyi._runs.data import IndexForm, plain
from harsanyi._runs.solver import block_of, figures_of, shown_inputs
from harsanyi._runs.store import Manifest, Settings
from harsanyi._trees.forest import Tree as DecisionTree

if TYPE_CHECKING:  # which keeps numba out of runs that have no trees
    from harsanyi._trees.explainer import TreeExplainer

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
_SUMS = ("present", "positive", "size", "effect", "effect_squared", "gain", "gain_squared")
_SUMMARIES_ONLY = (
    "Rows stored in format 1 have only their summaries, which leave out weak variables and "
    "interactions. Explain the rows again, into a new folder, to have their true dividends."
)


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
        "subject": _subject(subject),
        **{key: evidence[key] for key in ("prediction", "calls", "variance", "r2", "rounding")},
        "notes": [*evidence["notes"], *_stand_in_notes(tree, arrays)],
        "sample_error": evidence.get("sample_error", 0.0),
        "estimated": bool(measured),
        "cliff": measured.get("cliff", 0.0),
        "suspects": measured.get("suspects", ()),
        **(_of_estimate(measured) if measured else _of_exact(evidence, tree["kind"])),
    }
    return header, arrays


def manifest(tree: Tree) -> Manifest:
    """Read the manifest of a run."""
    old, index = {"gates": "and", "max_order": None} | tree["settings"], tree.get("index")
    keep = "nothing" if old.pop("review", False) else old["keep"]
    return Manifest(
        rows=tree["rows"],
        data=tree["data"],
        outcomes="",
        settings=Settings(**old | {"keep": keep}),
        index=index and IndexForm(tuple(index["names"]), tuple(index["dtypes"]), index["digest"]),
        trees=tree.get("trees"),
        origins=tuple(tree.get("origins", [""])),
    )


def contents(header: Tree) -> Contents:
    """Read which run and which rows a shard is of."""
    rows, failed = (np.array(header[key], dtype=np.int64) for key in ("rows", "failed"))
    return Contents(manifest(header["manifest"]), np.setdiff1d(rows, failed), failed)


def shard(header: Tree, data: bytes) -> Shard:
    """Read a shard. Its sheets become blocks, and in format 1 each row does."""
    entries, blob = read_json(data, "records"), read_member(data, "arrays").tobytes()
    by_row = dict(zip(header["rows"], entries, strict=False))

    def stored(key: str, row: int) -> Concepts:
        tree, places = by_row[row]
        return results.decode(*result(tree[key], _arrays(blob, places)))

    def with_results(block: Block) -> Block:
        rows = block.rows.tolist()
        if (entry := by_row[rows[0]]) is None:  # the run's trees give them
            return block
        subjects = [
            results.decode_subject(_subject(by_row[row][0]["summary"]["subject"]), {})
            for row in rows
        ]
        return replace(
            block,
            summaries=Lazy(partial(stored, "summary"), rows),
            wholes=Lazy(partial(stored, "whole"), rows if entry[0]["whole"] else []),
            **shown_inputs(block.names, subjects),
        )

    if header["manifest"]["format"] == 1:
        finished = contents(header).finished.tolist()
        kinds = ("whole" if by_row[row][0]["whole"] else "summary" for row in finished)
        blocks = [
            _block_of_row(row, stored(kind, row)) for row, kind in zip(finished, kinds, strict=True)
        ]
    else:
        has_index = header["manifest"]["index"] is not None
        sheets = entries[len(by_row) :]
        blocks = [_block(_filled(tree, _arrays(blob, at)), has_index) for tree, at in sheets]
    failures = {row: Failure(**by_row[row][0]) for row in header["failed"]}
    return Shard(list(map(with_results, blocks)), failures)


def trees(data: bytes) -> "TreeExplainer":
    """Read the trees of a review, which came with the background's rows or with counts of them."""
    from harsanyi._trees.background import background_of_shares, listed_background
    from harsanyi._trees.explainer import TreeExplainer
    from harsanyi._trees.flat import flatten

    ((tree, places),) = read_json(data, "records")
    reader = _filled(tree, _arrays(read_member(data, "arrays").tobytes(), places))["reader"]
    grove = reader["grove"] if "background" in reader else reader["paths"]["grove"]
    inner, features = grove["children"][:, 0] >= 0, grove["splits"]["feature"]
    owner = np.zeros(features.max() + 1, np.intp)
    owner[features[grove["split"][inner]]] = grove["variable"][inner]

    def flat(found: Sequence[DecisionTree]) -> Any:
        used = np.arange(len(owner))
        return flatten(found, np.ones(1), grove["constant"], used, owner, grove["n"])

    if "background" in reader:
        rows, ends = reader["background"], [*grove["roots"].tolist(), len(inner)]
        forest = flat([_whole_tree(grove, *span) for span in pairwise(ends)])
        return TreeExplainer(listed_background(forest, rows, np.full(len(rows), 1 / len(rows))))
    paths, (nodes, sides) = reader["paths"], np.nonzero(grove["children"] >= 0)
    parents = dict(zip(grove["children"][nodes, sides].tolist(), nodes.tolist(), strict=True))
    chains = map(partial(_chain, grove, parents), paths["nodes"].tolist(), paths["values"])
    lengths = (paths["variables"] >= 0).sum(axis=1)
    values, is_split = (own.repeat(1 << lengths) for own in (paths["values"], lengths > 0))
    shares = reader["shares"][is_split] / values[is_split]
    return TreeExplainer(background_of_shares(flat(list(chains)), shares))


def _stand_in_notes(tree: Tree, arrays: Mapping[str, Array]) -> list[str]:
    """Explain the concept of all variables in use, which a wide summary had for a remainder."""
    evidence, is_wide = tree["evidence"], len(tree["names"]) > 20
    if tree["kind"] != "fitted" or not is_wide or evidence.get("measured") or evidence["r2"] == 1:
        return []
    used = int(cubes.sizes(np.bitwise_or.reduce(arrays["sets"], axis=0)))
    if used <= 8 or cubes.sizes(arrays["sets"]).max() < used:
        return []
    return [f"The concept of {used} variables stands for the concepts left out."]


def _subject(tree: Tree) -> Tree:
    kept = (key for key in tree if key not in ("picture", "segments"))
    return {_SUBJECT_KEYS.get(key, key): tree[key] for key in kept}


def _arrays(blob: bytes, places: Tree) -> dict[str, Array]:
    return {
        name: np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy()
        for name, (dtype, shape, offset) in places.items()
    }


def _filled(tree: Any, arrays: Mapping[str, Array]) -> Any:
    """Put each array in the place that names it."""
    if not isinstance(tree, dict):
        return tree
    if tree.keys() == {"array"}:
        return arrays[tree["array"]]
    return {key: _filled(value, arrays) for key, value in tree.items()}


def _block(sheet: Tree, has_index: bool) -> Block:
    """Turn a sheet into a block, whose lists of concepts leave out the single variables."""
    names, sets, errors = tuple(sheet["names"]), sheet["sets"], sheet["errors"]
    larger = np.flatnonzero(cubes.sizes(sets) > 1)
    dividends = totals = shapley_se = None
    if (effects := sheet["effects"]) is not None:
        parts = effects["data"], effects["indices"], effects["ends"]
        matrix = csr_array(parts, (len(sheet["rows"]), len(sets)))
        matrix.check_format()
        own_errors = None if errors is None else errors[larger]
        dividends = Dividends(sets[larger], sheet["order"], matrix[:, larger], own_errors)
        dividends = dividends.up_to(sheet["listed"]) if sheet["listed"] else dividends
    if sheet["totals"] is not None:
        sums = Sums(*(sheet["totals"][key][larger] for key in _SUMS))
        totals = Totals(sets[larger], sheet["order"], sums)
    if errors is not None:
        bound = errors / cubes.sizes(sets) @ cubes.incidence(sets, len(names))
        shapley_se = np.broadcast_to(bound, sheet["shapley"].shape)
    return Block(
        **{key: sheet[key] for key in ("rows", "prediction", "masked", "shapley", "own")},
        **{key: sheet[key] for key in ("last_steps", "features", "sample_error")},
        names=names,
        subject=results.decode_subject(_subject(sheet["subject"]), {}),
        dividends=dividends,
        totals=totals,
        shapley_se=shapley_se,
        labels=tuple(map(plain, sheet["labels"])) if has_index else (),
        cells=dict(zip(names, map(plain, sheet["values"]), strict=False)),
    )


def _block_of_row(row: int, stored: Concepts) -> Block:
    """Make the block of a row that has no sheet. A summary alone tells no Shapley value."""
    block = block_of(np.array([row]), stored.names, [figures_of(stored)])
    if not stored.is_summary:
        return block
    subject = replace(block.subject, notes=(_SUMMARIES_ONLY,))
    return replace(block, subject=subject, shapley=np.full_like(block.shapley, np.nan))


def _tree(grove: Tree, splits: Array, left: Array, right: Array, values: Floats) -> DecisionTree:
    """Make a tree whose nodes ask some of the grove's questions."""
    asked = grove["splits"]
    first = len(asked["feature"]) - len(asked["members"])  # of those about categories
    categories = {
        int(node): asked["codes"][asked["members"][splits[node] - first]]
        for node in np.flatnonzero((left >= 0) & (splits >= first))
    }
    parts = {key: asked[key][splits] for key in ("feature", "threshold", "missing_left")}
    return DecisionTree(
        left=left, right=right, values=values[:, None], categories=categories, **parts
    )


def _whole_tree(grove: Tree, start: int, stop: int) -> DecisionTree:
    children = grove["children"][start:stop]
    right, left = np.where(children < 0, -1, children - start).T
    return _tree(grove, grove["split"][start:stop], left, right, grove["value"][start:stop])


def _chain(grove: Tree, parents: dict[int, int], node: int, value: float) -> DecisionTree:
    """Make a tree that gives `value` to the rows that reach a node of the grove, and else 0."""
    path = [node]
    while path[0] in parents:
        path.insert(0, parents[path[0]])
    depth = len(path) - 1
    turns_left = grove["children"][path[:-1], 1] == path[1:]
    onward, aside = np.arange(1, depth + 1), np.arange(depth + 1, 2 * depth + 1)
    left, right = np.full((2, 2 * depth + 1), -1)
    left[:depth], right[:depth] = np.where(turns_left, [onward, aside], [aside, onward])
    splits, values = np.zeros(len(left), np.intp), np.zeros(len(left))
    splits[:depth], values[depth] = grove["split"][path[:-1]], value
    return _tree(grove, splits, left, right, values)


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
