"""LightGBM's estimators, boosters and files."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import Option, OptionError, listing, require
from harsanyi._core.lattice import Array, Floats
from harsanyi._models import forests, frames
from harsanyi._models.estimators import Estimator, class_labels
from harsanyi._models.models import Model, is_instance
from harsanyi._models.scores import logistic
from harsanyi._models.wrappers import is_redefined
from harsanyi._trees.forest import Forest, Tree

# By the names in a model's text, which has no aliases. Others predict the raw score itself.
_LINKS = {
    "binary": "logit",
    "cross_entropy": "logit",
    "multiclass": "logit",
    "multiclassova": "separate logits",
    "cross_entropy_lambda": None,
    "gamma": "log",
    "poisson": "log",
    "tweedie": "log",
}
_CLASSIFIERS = {"logit": "probabilities", "separate logits": "separate probabilities"}
_WAYS = 256  # of matching lists of categories to columns, that are compared at most
_ZERO = float(np.float32(1e-35))  # numbers up to this size count as zero
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # bits of a node's decision type
_NONE_MISSING, _ZERO_MISSING, _NAN_MISSING = 0, 1, 2  # its next two bits


def owns(model: Any) -> bool:
    return is_instance(model, "lightgbm", "Booster") or is_instance(model, "lightgbm", "LGBMModel")


def holds(path: Path, start: bytes) -> bool:
    return start.startswith((b"tree\n", b"tree\r\n"))


def name_category_columns(model: Any, names: Sequence[str]) -> None:
    """Record on a loaded model which of its columns had the category dtype in training."""
    booster = getattr(model, "booster_", model)
    stored, count = booster.feature_name(), len(booster.pandas_categorical or [])
    spelled = [name.replace(" ", "_") for name in names]
    if len(set(spelled)) != count or not set(spelled) <= set(stored):
        raise OptionError(
            Option("category_columns"),
            f" has {listing(names)}, but must name {count} of the columns {listing(stored, 30)}.",
        )
    booster.category_columns = sorted(map(stored.index, spelled))


def load(path: Path) -> Any:
    text = path.read_text(encoding="utf-8")
    if "\nend of trees" not in text:  # LightGBM would abort the whole process
        raise ValueError("the LightGBM model is cut short.")
    # Without the sizes it reads tree by tree, and reports damage as an error instead.
    lines = (line for line in text.split("\n") if not line.startswith("tree_sizes="))
    with tempfile.TemporaryDirectory() as folder:  # before 4.7, a string loses its objective
        copy = Path(folder, "model.txt")
        copy.write_bytes("\n".join(lines).encode())
        return require("lightgbm", "lightgbm").Booster(model_file=copy)


def describe(model: Any, examples: Sequence[Any]) -> Estimator:
    wrapped = is_instance(model, "lightgbm", "LGBMModel")
    booster = model.booster_ if wrapped else model
    header = _fields(booster.model_to_string(num_iteration=1).partition("\nTree=")[0])
    objective, *settings = header.get("objective", "custom").split()
    link, labels = _LINKS.get(objective, "identity"), class_labels(model)
    output = "value"
    if labels or not wrapped:
        output = _CLASSIFIERS.get(link or "", "margins" if labels else "value")
    if other_link := _other_inverse_link(objective, settings):
        link = None
    rounds = booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration()
    share = 1 / rounds if "average_output" in header else 1.0  # a forest's raw scores are sums

    def raw(batch: Any) -> Any:
        return share * booster.predict(batch, raw_score=True)

    names = frames.spelled(booster.feature_name(), examples, lambda name: name.replace(" ", "_"))
    named = names != [f"Column_{i}" for i in range(len(names))]
    ranges = header["feature_infos"].split()
    lists = booster.pandas_categorical or []
    places = getattr(booster, "category_columns", None) or _places(lists, names, ranges, examples)
    categories = {j: known for j, known in zip(places, lists, strict=False) if j is not None}
    coded = [j for j, span in enumerate(ranges) if not span.startswith(("[", "none"))]
    method = "predict_proba" if labels else "predict"
    own = Model(
        # LightGBM's own estimators only add checks to their booster.
        getattr(model, method) if is_redefined(model) else booster.predict,
        type(model).__name__,
        output,
        labels=labels,
        columns=tuple(names) if named else None,
        width=len(names),
        categorical=tuple(sorted({*coded, *categories})),
        categories=categories,
        category_dtype=tuple(categories),
        untouched=getattr(model, method),
        decide=model.predict if labels and objective != "custom" else None,  # that gives scores
    )
    if objective == "multiclassova" and not wrapped:
        own = replace(own, decide=lambda batch: booster.predict(batch).argmax(axis=1))
    # LightGBM counts a frame's category columns, so without all of them it gets an array.
    prepare = partial(
        frames.numbers if None in places else frames.with_categories, categories=categories
    )
    described = Estimator(own, raw, link, other_link, method).behind(prepare)
    summed = "logits" if link in _CLASSIFIERS else "value" if link == "identity" else "margins"
    return described.changed(forest=partial(_forest, booster, share, summed, categories))


def _other_inverse_link(objective: str, settings: list[str]) -> Callable[[Floats], Floats] | None:
    """Make the inverse of a link that only LightGBM has, if the model has one."""
    slope = next((float(s.partition(":")[2]) for s in settings if s.startswith("sigmoid:")), 1.0)
    if slope != 1:
        return lambda raw: logistic(slope * raw)
    if "sqrt" in settings:
        return lambda raw: raw * np.abs(raw)
    return partial(np.logaddexp, 0) if objective == "cross_entropy_lambda" else None


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.splitlines())


def _places(
    lists: list[list[Any]], names: list[str], ranges: list[str], examples: Sequence[Any]
) -> Sequence[int | None]:
    """Find the column for each list of categories, by the training ranges and the examples.

    A model lists the values of each category column in order, but not which columns those are.
    A list whose values are their own codes needs no column, and gets None where several would fit.
    """
    if not lists:
        return []
    columns = _example_columns(names, examples)
    typed = [j for j in sorted(columns) if isinstance(columns[j].dtype, pd.CategoricalDtype)]
    if len(typed) == len(lists):
        return typed
    fits = [[_fit(known, span, columns.get(j)) for j, span in enumerate(ranges)] for known in lists]

    # best[j]: the best fit of the lists so far to the first j columns, and some ways to reach it.
    best: list[tuple[float, list[tuple[int, ...]]]] = [(0.0, [()])] * (len(names) + 1)
    for fit in fits:
        before, best = best, [(-np.inf, [])]
        for j, (earlier, ways) in enumerate(before[:-1]):
            options = [best[j], (earlier + fit[j], [(*way, j) for way in ways])]
            top = max(score for score, _ in options)
            tied = [way for score, ways in options if score == top for way in ways]
            best.append((top, tied[:_WAYS]))
    score, ways = best[-1]
    if not columns and len(ways) > 1:
        return []  # arrays hold codes, and frames with category dtypes need no help
    places = [own[0] if len(set(own)) == 1 else None for own in zip(*ways, strict=True)]
    unplaced = [known for known, j in zip(lists, places, strict=False) if j is None]
    is_harmless = all(known == list(range(len(known))) for known in unplaced)
    if score == -np.inf or len(ways) == _WAYS or not is_harmless:
        raise OptionError(
            f"The LightGBM model does not say which {len(lists)} of its columns hold categories, "
            f"such as {listing((unplaced or lists)[0], 4)}. Give those the category dtype, or "
            "name them as its file is loaded, with ",
            *(Option("category_columns"), "."),
        )
    return places


def _example_columns(names: list[str], examples: Sequence[Any]) -> dict[int, pd.Series]:
    """Take the cells of each of the model's columns in the last labelled example."""
    for example in reversed(examples):
        if isinstance(example, pd.Series | Mapping):
            example = pd.DataFrame([dict(example)])
        if frames.is_frame(example):
            cells = {str(name): column for name, column in frames.as_pandas(example).items()}
            return {j: cells[name] for j, name in enumerate(names) if name in cells}
    return {}


def _fit(known: list[Any], span: str, column: pd.Series | None) -> float:
    """Rate a column's fit to a list of categories. `span` is "[low:high]", codes, or "none"."""
    seen = [] if span == "none" else [float(number) for number in span.strip("[]").split(":")]
    if not all(number.is_integer() and -1 <= number < len(known) for number in seen):
        return -np.inf
    declared = bool(seen) and not span.startswith("[")
    spans_the_list = bool(seen) and max(seen) == len(known) - 1
    evidence = 2 * declared + spans_the_list
    if column is None:
        return evidence
    values = {frames.text(value) for value in column.dropna().unique()}
    among = values & {frames.text(value) for value in known}
    is_text = column.dtype.kind not in "biuf"
    return evidence + 4 * (among == values) + 8 * bool(among) + 16 * is_text


def _forest(
    booster: Any, share: float, output: str, categories: frames.Categories
) -> Forest | None:
    text = booster.model_to_string()
    if "\nis_linear=1" in text:
        return None
    width = booster.num_model_per_iteration()
    trees, kinds = forests.remembered([text.encode()], lambda: _read(text, share, width))
    zero_missing = sorted(kinds["zero"])
    if not trees or kinds["zero"] & kinds["nan"]:
        return None
    coded = sorted(kinds["coded"])

    def encode(batch: Any) -> Floats:
        table = frames.numbers(batch, categories)
        if not frames.is_frame(batch) and getattr(batch, "dtype", float) != np.float64:
            table = table.astype(np.float32).astype(np.float64)
        table[np.abs(table) <= _ZERO] = 0
        table[:, coded] = np.trunc(table[:, coded])
        table[:, zero_missing] = np.where(table[:, zero_missing], table[:, zero_missing], np.nan)
        return table

    sources = forests.one_to_one(booster.num_feature())
    return Forest(trees, np.zeros(width), output, encode, sources)


def _read(text: str, share: float, width: int) -> tuple[tuple[Tree, ...], dict[str, set[int]]]:
    """Read the trees, and the features that are codes, or whose missing value is zero or NaN."""
    trees = []
    kinds: dict[str, set[int]] = {"coded": set(), "zero": set(), "nan": set()}
    for i, block in enumerate(text.partition("\nend of trees")[0].split("\nTree=")[1:]):
        stored = _fields(block)
        values = forests.leaf_values(share * _array(stored, "leaf_value", float), i % width, width)
        trees.append(_tree(stored, values))
        features, types = _array(stored, "split_feature"), _array(stored, "decision_type")
        coded = types & _CATEGORICAL > 0
        kinds["coded"].update(features[coded].tolist())
        kinds["zero"].update(features[~coded & (types >> 2 == _ZERO_MISSING)].tolist())
        kinds["nan"].update(features[~coded & (types >> 2 == _NAN_MISSING)].tolist())
    return tuple(trees), kinds


def _array(stored: dict[str, str], key: str, dtype: type = np.int64) -> Array:
    return np.array(stored.get(key, "").split(), dtype=dtype)


def _tree(stored: dict[str, str], leaves: Floats) -> Tree:
    """Read one tree, with its leaves last. The text has them apart, and ~i for leaf i."""
    types, thresholds = _array(stored, "decision_type"), _array(stored, "threshold", float)
    coded = types & _CATEGORICAL > 0
    # Where no value counts as missing, NaN is read as zero.
    missing_left = np.where(types >> 2 == _NONE_MISSING, thresholds >= 0, types & _DEFAULT_LEFT > 0)
    bounds, words = _array(stored, "cat_boundaries"), _array(stored, "cat_threshold").astype("<u4")
    categories = {}
    for node in np.flatnonzero(coded).tolist():
        start, stop = bounds[int(thresholds[node]) :][:2]
        bits = np.unpackbits(words[start:stop].view(np.uint8), bitorder="little")
        categories[node] = np.flatnonzero(bits)

    def with_leaves(splits: Array, filler: Any) -> Array:
        return np.concatenate([splits, np.full(len(leaves), filler)])

    def nodes(children: Array) -> Array:
        return with_leaves(np.where(children < 0, len(types) + ~children, children), -1)

    return Tree(
        left=nodes(_array(stored, "left_child")),
        right=nodes(_array(stored, "right_child")),
        feature=with_leaves(_array(stored, "split_feature"), 0),
        threshold=with_leaves(thresholds, 0.0),
        missing_left=with_leaves(missing_left & ~coded, False),
        values=np.concatenate([np.zeros((len(types), leaves.shape[1])), leaves]),
        categories=categories,
    )
