"""CatBoost's estimators and files."""

import json
import pickle
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import Option, OptionError, require
from harsanyi._core.lattice import Floats
from harsanyi._models import forests, frames
from harsanyi._models.estimators import Estimator, class_labels
from harsanyi._models.models import Model, is_instance
from harsanyi._models.wrappers import is_redefined
from harsanyi._trees.forest import Forest, Tree

# Other losses predict the raw score itself.
_LINKS = {
    "CrossEntropy": "logit",
    "Focal": "logit",
    "Logloss": "logit",
    "MultiClass": "logit",
    "MultiClassOneVsAll": "separate logits",
    "MultiCrossEntropy": "separate logits",
    "MultiLogloss": "separate logits",
    "Poisson": "log",
    "Tweedie": "log",
    "RMSEWithUncertainty": None,
}
_PREDICTIONS = {"identity": "RawFormulaVal", "log": "Exponent", None: "RMSEWithUncertainty"}
_CLASSIFIERS = {"logit": "probabilities", "separate logits": "separate probabilities"}


def owns(model: Any) -> bool:
    return is_instance(model, "catboost", "CatBoost")


def holds(path: Path, start: bytes) -> bool:
    if path.suffix.lower() == ".json":
        content = path.read_bytes()
        return b'"features_info"' in content and b'"learner"' not in content
    return start.startswith(b"CBM1")


def load(path: Path) -> Any:
    catboost = require("catboost", "catboost")
    form = "json" if path.suffix.lower() == ".json" else "cbm"
    model = catboost.CatBoost().load_model(str(path), form)
    if _link(model) in _CLASSIFIERS:
        return catboost.CatBoostClassifier().load_model(str(path), form)
    return model


def _link(model: Any) -> str | None:
    stored = json.loads(dict(model.get_metadata()).get("params", "{}"))
    loss = stored.get("loss_function", {}).get("type")
    if loss not in _LINKS and hasattr(model, "predict_proba"):
        return "logit"  # a loss of the user's own
    return _LINKS.get(loss, "identity")


def describe(model: Any, examples: Sequence[Any]) -> Estimator:
    if not model.is_fitted():
        raise ValueError(f"This {type(model).__name__} is not fitted yet. Call its fit first.")
    link, names = _link(model), model.feature_names_
    coded = tuple(model.get_cat_feature_indices())
    unread = (*model.get_text_feature_indices(), *model.get_embedding_feature_indices())
    general = require("catboost", "catboost").CatBoost.predict  # a ranker's own has no kinds

    def predicting(kind: str) -> Callable[[Any], Any]:
        return partial(general, model, prediction_type=kind)

    own = Model(
        predicting("Probability" if link in _CLASSIFIERS else _PREDICTIONS[link]),
        type(model).__name__,
        _CLASSIFIERS.get(link or "", "value"),
        columns=None if names == [str(j) for j in range(len(names))] else tuple(names),
        width=len(names),
        categorical=(*coded, *unread),
    )
    if link in _CLASSIFIERS:
        own = replace(own, labels=class_labels(model), decide=predicting("Class"))
    method = "predict_proba" if hasattr(model, "predict_proba") else "predict"
    # The general class, which a file loads as, predicts raw scores unless it is told otherwise.
    is_public = type(model).__name__ != "CatBoost"
    own = replace(own, untouched=getattr(model, method)) if is_public else own
    prepare = partial(_with_codes, coded=coded)
    raw, other_link = predicting("RawFormulaVal"), None if link else _mean_and_variance
    described = Estimator(own, raw, link, other_link, method if is_public else None).behind(prepare)
    if is_redefined(model):  # whose methods may read the cells themselves
        decide = model.predict if method != "predict" else None
        return described.changed(predict=getattr(model, method), decide=decide)
    if unread:
        return described
    summed = "logits" if link in _CLASSIFIERS else "value" if link == "identity" else "margins"
    return described.changed(forest=partial(_forest, model, summed, prepare))


def _mean_and_variance(raw: Floats) -> Floats:
    """Undo the link of RMSEWithUncertainty, whose second raw score is the log of the sd."""
    return np.column_stack([raw[:, 0], np.exp(2 * raw[:, 1])])


def _with_codes(batch: Any, coded: tuple[int, ...]) -> Any:
    """Write categories as the text that CatBoost hashes. It takes no floats for them."""
    if not coded or frames.is_sparse(batch):
        return batch
    is_frame = frames.is_frame(batch)
    frame = frames.as_pandas(batch).copy(deep=False) if is_frame else pd.DataFrame(batch)
    for j in coded:
        cells, values = frame.iloc[:, j].array.factorize()
        if (cells < 0).any():
            raise OptionError(
                f"CatBoost takes no missing value in the category column {frame.columns[j]!r}. "
                "Fill it as the training data's was. In a table file, ",
                *(Option("missing"), " says which cells are missing."),
            )
        words = np.array([_word(value) for value in values], dtype=object)
        frame.isetitem(j, pd.Series(words[cells], index=frame.index, dtype=object))
    return frame if is_frame else frame.to_numpy(object)


def _word(category: Any) -> str:
    return frames.text(int(category) if isinstance(category, bool | np.bool_) else category)


@dataclass(frozen=True)
class _ReadModel:
    """A model's trees. A split on categories tests hashes of them, so its outcome is a feature."""

    trees: tuple[Tree, ...]
    offset: Floats
    floats: list[int]  # the columns that are the first features
    sources: tuple[tuple[int, ...], ...]
    outcomes: Any  # a model with one tree for each other feature, whose leaf is that outcome


def _forest(model: Any, output: str, prepare: Callable[[Any], Any]) -> Forest:
    read = forests.remembered([pickle.dumps(model)], lambda: _read(model))

    def encode(batch: Any) -> Floats:
        batch = prepare(batch)
        if frames.is_frame(batch):
            floats = frames.as_pandas(batch).iloc[:, read.floats]
        else:
            floats = batch[:, read.floats]
        table = frames.numbers(floats).astype(np.float32).astype(np.float64)
        if read.outcomes is None:
            return table
        return np.hstack([table, read.outcomes.calc_leaf_indexes(batch)])

    return Forest(read.trees, read.offset, output, encode, read.sources)


def _read(model: Any) -> _ReadModel:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        stored = json.loads(path.read_bytes())
    scale, bias = stored["scale_and_bias"]
    splits = _Splits(stored["features_info"])
    if "oblivious_trees" in stored:
        trees = [_oblivious(tree, splits) for tree in stored["oblivious_trees"]]
    else:
        trees = [_nested(tree, splits) for tree in stored["trees"]]
    return _ReadModel(
        trees=tuple(replace(tree, values=scale * tree.values) for tree in trees),
        offset=np.zeros(trees[0].values.shape[1]) + bias,
        floats=splits.floats,
        sources=splits.sources(),
        outcomes=_outcome_model(stored, list(splits.on_categories.values())),
    )


class _Splits:
    """Gives each split its feature, and collects those on categories."""

    def __init__(self, features: dict[str, Any]) -> None:
        self.features = features
        self.numeric = features.get("float_features", [])
        self.floats = [feature["flat_feature_index"] for feature in self.numeric]
        self.on_categories: dict[int, dict[str, Any]] = {}
        self.places: dict[int, int] = {}

    def test(self, split: dict[str, Any]) -> tuple[int, float, bool]:
        """Return a split's feature, its threshold, and whether NaN goes left."""
        if split["split_type"] == "FloatFeature":
            j = split["float_feature_index"]
            border = float(np.float32(split["border"]))
            return j, border, self.numeric[j]["nan_value_treatment"] != "AsTrue"
        index = split["split_index"]
        self.on_categories[index] = split
        return self.places.setdefault(index, len(self.floats) + len(self.places)), 0.5, True

    def sources(self) -> tuple[tuple[int, ...], ...]:
        """List each feature's columns. Splits count through borders, one-hot values, statistics."""
        coded = self.features.get("categorical_features", [])
        by_index: list[tuple[int, ...]] = []
        for feature in self.numeric:
            by_index += [(feature["flat_feature_index"],)] * len(feature.get("borders") or ())
        for feature in coded:
            by_index += [(feature["flat_feature_index"],)] * len(feature.get("values") or ())
        for statistic in self.features.get("ctrs", ()):
            columns = {
                coded[part["cat_feature_index"]]["flat_feature_index"]
                if "cat_feature_index" in part
                else self.floats[part["float_feature_index"]]
                for part in statistic["elements"]
            }
            by_index += [tuple(sorted(columns))] * len(statistic["borders"])
        return (*((j,) for j in self.floats), *(by_index[index] for index in self.places))


def _outcome_model(stored: dict[str, Any], splits: list[dict[str, Any]]) -> Any:
    if not splits:
        return None
    stumps = [{"splits": [s], "leaf_values": [0, 1], "leaf_weights": [1, 1]} for s in splits]
    kept = {key: stored[key] for key in ("features_info", "ctr_data") if key in stored}
    content = kept | {"oblivious_trees": stumps, "scale_and_bias": [1, [0]], "model_info": {}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "outcomes.json")
        path.write_text(json.dumps(content), encoding="utf-8")
        return require("catboost", "catboost").CatBoost().load_model(str(path), "json")


def _oblivious(stored: dict[str, Any], splits: _Splits) -> Tree:
    """Read a tree of one split a level. The first gives a leaf's lowest bit, so it comes last."""
    levels = [splits.test(split) for split in reversed(stored.get("splits") or ())]
    tests = [test for depth, test in enumerate(levels) for _ in range(2**depth)]
    leaves = np.array(stored["leaf_values"], np.float64).reshape(len(tests) + 1, -1)
    nodes = np.arange(2 * len(tests) + 1)
    feature, threshold, missing_left = zip(*tests, *[(0, 0.0, True)] * len(leaves), strict=True)
    return Tree(
        left=np.where(nodes < len(tests), 2 * nodes + 1, -1),
        right=np.where(nodes < len(tests), 2 * nodes + 2, -1),
        feature=np.array(feature),
        threshold=np.array(threshold),
        missing_left=np.array(missing_left),
        values=np.concatenate([np.zeros_like(leaves[1:]), leaves]),
    )


def _nested(root: dict[str, Any], splits: _Splits) -> Tree:
    nodes, left, tests = [root], [], []
    for node in nodes:  # which grows
        is_split = "split" in node
        left.append(len(nodes) if is_split else -1)
        tests.append(splits.test(node["split"]) if is_split else (0, 0.0, True))
        nodes += [node["left"], node["right"]] if is_split else []
    values = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for i, node in enumerate(nodes):
        values[i] = node.get("value", 0)
    feature, threshold, missing_left = map(np.array, zip(*tests, strict=True))
    right = [child + 1 if child >= 0 else -1 for child in left]
    return Tree(np.array(left), np.array(right), feature, threshold, missing_left, values)
