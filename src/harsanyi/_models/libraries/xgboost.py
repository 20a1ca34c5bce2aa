"""XGBoost's estimators, boosters and files."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import require
from harsanyi._core.lattice import Array, Floats
from harsanyi._models import forests, frames
from harsanyi._models.estimators import Estimator, class_labels
from harsanyi._models.models import Model, is_instance
from harsanyi._models.scores import INVERSE_LINKS
from harsanyi._models.wrappers import is_redefined
from harsanyi._trees.forest import Forest, Tree

# Other objectives predict the raw score itself.
_LINKS = {
    "binary:hinge": None,
    "binary:logistic": "logit",
    "binary:logitraw": "logit",
    "multi:softmax": "logit",
    "multi:softprob": "logit",
    "reg:logistic": "logit",
    "count:poisson": "log",
    "reg:gamma": "log",
    "reg:tweedie": "log",
    "survival:aft": "log",
    "survival:cox": "log",
}
# By their numbers in its files. XGBoost rejects categories of another type than in training.
_INTEGERS = {9: "int8", 10: "uint8", 11: "int16", 12: "uint16", 13: "int32", 14: "uint32"}


def owns(model: Any) -> bool:
    return is_instance(model, "xgboost", "Booster") or is_instance(model, "xgboost", "XGBModel")


def holds(path: Path, start: bytes) -> bool:
    suffix = path.suffix.lower()
    unsure = suffix in (".model", ".xgb", ".bin")
    return suffix in (".json", ".ubj") or (unsure and start.startswith(b"{"))


def load(path: Path) -> Any:
    """Load a booster that predicts as the estimator or the booster that saved the file."""
    xgboost, content = require("xgboost", "xgboost"), bytearray(path.read_bytes())
    if not content:
        raise ValueError("the file is empty.")
    booster = xgboost.Booster(model_file=content)
    best = booster.attr("best_iteration")
    if best is None or booster.attr("scikit_learn") is None:
        return booster
    return _first_rounds(booster, int(best) + 1)


def _first_rounds(booster: Any, rounds: int) -> Any:
    """Cut a booster short. XGBoost's own slice forgets its attributes and its categories."""
    whole = json.loads(booster.save_raw("json"))
    learner = whole["learner"]
    if learner["gradient_booster"]["name"] == "gblinear":
        return booster
    first = json.loads(booster[:rounds].save_raw("json"))["learner"]
    if "cats" in _gbtree(learner):
        _gbtree(first)["cats"] = _gbtree(learner)["cats"]
    learner["gradient_booster"] = first["gradient_booster"]
    return type(booster)(model_file=bytearray(json.dumps(whole).encode()))


def describe(model: Any, examples: Sequence[Any]) -> Estimator:
    wrapped = hasattr(model, "get_booster")
    booster = model.get_booster() if wrapped else model
    learner = json.loads(booster.save_config())["learner"]
    objective, inputs = learner["objective"]["name"], _inputs(model, booster, examples)
    link = _LINKS.get(objective, "identity")
    if link == "logit" and int(learner["learner_model_param"].get("num_target", 1)) > 1:
        link = "separate logits"
    labels = class_labels(model)
    classifies = labels is not None if wrapped else _classifies(booster, objective)
    if objective == "binary:logitraw" and not classifies:
        link = "identity"

    def predict(batch: Any, margin: bool = False) -> Any:
        if wrapped:
            return model.predict(batch, output_margin=True) if margin else model.predict(batch)
        marker = np.nan if inputs.missing is None else inputs.missing
        matrix = require("xgboost", "xgboost").DMatrix(
            batch, missing=marker, enable_categorical=True
        )
        return booster.predict(matrix, output_margin=margin, validate_features=False)

    def raw(batch: Any) -> Any:
        return predict(batch, margin=True)

    own = Model(
        predict,
        type(model).__name__,
        "value",
        labels=None if link == "separate logits" else labels,
        columns=tuple(booster.feature_names or ()) or None,
        width=booster.num_features(),
        categorical=inputs.coded,
        categories=inputs.categories,
        category_dtype=tuple(inputs.categories),
        missing=inputs.missing,
        decide=model.predict if labels else None,
    )
    if classifies:
        own = _as_classifier(own, model, objective, link, raw)
    summed = "logits" if classifies and link else "value" if link == "identity" else "margins"
    rounds = int(booster.attr("best_iteration") or -1) + 1 if wrapped else 0
    prepare = inputs.for_subclass if is_redefined(model) else inputs.for_library
    method = "predict" if not classifies else "predict_proba"
    is_public = wrapped and (not classifies or own.predict == model.predict_proba)
    described = Estimator(own, raw, link, method=method if is_public else None).behind(prepare)
    if learner["gradient_booster"]["name"] == "gblinear":
        return described
    return described.changed(forest=partial(_forest, booster, rounds, summed, inputs))


def _classifies(booster: Any, objective: str) -> bool:
    """Tell whether a booster classifies. The file of an estimator says so itself."""
    if kind := json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type"):
        return bool(kind == "classifier")
    return objective.startswith(("binary:", "multi:"))


def _as_classifier(
    own: Model, model: Any, objective: str, link: str | None, raw: Callable[[Any], Any]
) -> Model:
    if link not in ("logit", "separate logits"):
        return replace(own, predict=raw, output="margins")
    output = "probabilities" if link == "logit" else "separate probabilities"
    wrapped = hasattr(model, "predict_proba")
    if objective == "binary:logitraw" or (objective == "multi:softmax" and not wrapped):
        # These have no method that gives probabilities.
        def probabilities(batch: Any) -> Any:
            return INVERSE_LINKS[link](raw(batch).reshape(batch.shape[0], -1))

        return replace(own, predict=probabilities, output=output)
    return replace(own, predict=model.predict_proba if wrapped else own.predict, output=output)


@dataclass(frozen=True)
class _Reading:
    """How a booster reads a batch."""

    coded: tuple[int, ...]  # the columns that hold categories
    categories: frames.Categories  # of those whose names it has stored
    garbled: dict[int, dict[str, list[int]]]  # the stored form of names beyond ASCII
    missing: float | None
    sparse: bool  # the user's rows are sparse, so that a zero is an absent entry

    def for_library(self, batch: Any) -> Any:
        """Put codes in place of categories, which XGBoost then matches with nothing."""
        if frames.is_sparse(batch) or not (self.coded or self.sparse):
            return batch
        table = frames.numbers(batch, self._known(batch))
        return np.where(table == 0, np.nan, table) if self.sparse else table

    def for_subclass(self, batch: Any) -> Any:
        return self.for_library(batch) if self.sparse else batch

    def encode(self, batch: Any) -> Floats:
        if frames.is_sparse(batch):
            entries, table = batch.tocoo(), np.full(batch.shape, np.nan, np.float32)
            table[entries.row, entries.col] = entries.data
        else:
            table = frames.numbers(self.for_library(batch)).astype(np.float32)
        if self.missing is not None:
            table[table == np.float32(self.missing)] = np.nan
        table[:, self.coded] = np.floor(table[:, self.coded])
        return table.astype(np.float64)

    def _known(self, batch: Any) -> frames.Categories:
        if not self.garbled or not frames.is_frame(batch):
            return self.categories
        frame = frames.as_pandas(batch)
        whole = {j: _ungarbled(stored, frame.iloc[:, j]) for j, stored in self.garbled.items()}
        return {**self.categories, **whole}


def _inputs(model: Any, booster: Any, examples: Sequence[Any]) -> _Reading:
    coded = tuple(j for j, form in enumerate(booster.feature_types or ()) if form == "c")
    categories, garbled = {}, {}
    for j, stored in _stored_categories(booster).items() if coded else ():
        if "offsets" not in stored:
            categories[j] = pd.Index(stored["values"], _INTEGERS.get(stored.get("type", 0)))
        elif all(0 <= byte < 128 for byte in stored["values"]):
            categories[j] = _words(stored)
        else:
            garbled[j] = stored
    missing = getattr(model, "missing", None)
    missing = None if missing is None or np.isnan(missing) else float(missing)
    sparse = bool(examples) and frames.is_sparse(examples[0])
    if sparse and examples[0].tocsr().count_nonzero() < examples[0].tocsr().nnz:
        raise ValueError(
            "The sparse row stores a zero, which XGBoost tells from an absent entry. Pass dense "
            "rows with NaN for what is absent, or call row.eliminate_zeros()."
        )
    return _Reading(coded, categories, garbled, missing, sparse)


def _stored_categories(booster: Any) -> dict[int, Any]:
    """Read a booster's categories. One trained on codes, or before XGBoost 3.1, has none."""

    def read() -> dict[int, Any]:
        stored = _gbtree(json.loads(booster.save_raw("json"))["learner"]).get("cats", {})
        return {j: column for j, column in enumerate(stored.get("enc", ())) if column["values"]}

    return forests.remembered((b"categories", booster.save_raw("ubj")), read)


def _words(stored: dict[str, list[int]]) -> list[str]:
    content, ends = bytes(byte % 256 for byte in stored["values"]), stored["offsets"]
    return [content[ends[i] : ends[i + 1]].decode(errors="replace") for i in range(len(ends) - 1)]


def _ungarbled(stored: dict[str, list[int]], column: pd.Series) -> list[str]:
    """Restore names that XGBoost 3.2 has cut at their lengths in letters, and not in bytes.

    The column's own categories are the training data's if they would be stored alike.
    """
    own = [str(name) for name in getattr(column.dtype, "categories", ())]
    ends = np.cumsum([0, *map(len, own)]).tolist()
    content = bytes(byte % 256 for byte in stored["values"])
    if ends == stored["offsets"] and "".join(own).encode().startswith(content):
        return own
    words = _words(stored)
    if column.dropna().isin(words).all():
        return words
    raise ValueError(
        f"XGBoost has stored the categories of {column.name!r} as {words[:5]}, which do not match "
        "the data's: it can garble names with letters beyond ASCII. Give the column the training "
        "data's category dtype. From the command line, a function in file.py:name can do so."
    )


def _gbtree(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    model: dict[str, Any] = booster.get("gbtree", booster)["model"]  # dart holds one
    return model


def _forest(booster: Any, rounds: int, output: str, inputs: _Reading) -> Forest | None:
    """Read the trees of the first rounds, or of all for 0."""
    content = (f"trees {rounds}".encode(), booster.save_raw("ubj"))
    trees, offset = forests.remembered(content, lambda: _read(booster, rounds))
    sources = forests.one_to_one(booster.num_features())
    return Forest(trees, offset, output, inputs.encode, sources) if trees else None


def _read(booster: Any, rounds: int) -> tuple[tuple[Tree, ...], Floats]:
    learner = json.loads(booster.save_raw("json"))["learner"]
    stored = _gbtree(learner)
    count = stored["iteration_indptr"][rounds or -1]
    # The weights of dart: newer versions keep them with the trees.
    weights = (learner["gradient_booster"] | stored).get("weight_drop") or [1.0] * count
    blank = np.full((1, booster.num_features()), np.nan)
    margins = booster.inplace_predict(
        blank, iteration_range=(0, rounds), predict_type="margin", validate_features=False
    ).ravel()
    trees = tuple(
        _tree(stored["trees"][i], weights[i], stored["tree_info"][i], len(margins))
        for i in range(count)
    )
    # The stored base score is on another scale for each objective.
    return trees, margins.astype(np.float64) - forests.total(trees, blank)


def _tree(stored: dict[str, Any], weight: float, output: int, width: int) -> Tree:
    left, right = np.array(stored["left_children"]), np.array(stored["right_children"])
    conditions = np.array(stored["split_conditions"], np.float32)
    missing_left, is_leaf = np.array(stored["default_left"], bool), left < 0
    if int(stored["tree_param"]["size_leaf_vector"]) <= 1:
        values: Array = forests.leaf_values(conditions, output, width)
    elif "leaf_weights" in stored:  # a leaf's right child is its row there
        rows = np.where(is_leaf, right, 0)
        values = np.array(stored["leaf_weights"], np.float32).reshape(-1, width)[rows]
    else:
        values = np.array(stored["base_weights"], np.float32).reshape(-1, width)
    categories = {}
    sets = (stored[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*sets, strict=True):
        categories[node] = np.array(stored["categories"][start : start + size])
        left[node], right[node] = right[node], left[node]  # XGBoost sends these to the right
        missing_left[node] = not missing_left[node]
    below = np.nextafter(conditions, np.float32(-np.inf))  # it tests with <
    tree = Tree(
        left=left,
        right=np.where(is_leaf, -1, right),
        feature=np.where(is_leaf, 0, stored["split_indices"]),
        threshold=below.astype(np.float64),
        missing_left=missing_left,
        values=np.where(is_leaf[:, None], values.astype(np.float64) * weight, 0),
        categories=categories,
    )
    return forests.reachable(tree)  # the nodes that gamma has pruned stay in the file
