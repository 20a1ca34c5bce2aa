"""scikit-learn's trees, forests and gradient boosting, read into a `Forest`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harsanyi._core.lattice import Array, Floats
from harsanyi._models import forests, frames
from harsanyi._models.libraries import sklearn_steps as steps
from harsanyi._trees.forest import Forest, Tree

_AVERAGED = ("DecisionTree", "ExtraTree", "ExtraTrees", "RandomForest")


def _family(model: Any) -> str:
    return steps.class_name(model).removesuffix("Classifier").removesuffix("Regressor")


def is_tree_model(model: Any) -> bool:
    return _family(model) in (*_AVERAGED, "GradientBoosting", "HistGradientBoosting")


def forest(model: Any, link: str | None) -> Forest | None:
    if _family(model) in _AVERAGED:
        return _averaged(model)
    output = {"logit": "logits", "identity": "value"}.get(link or "", "margins")
    if _family(model) == "GradientBoosting":
        return _boosted(model, output)
    return _histogram_boosted(model, output)


def behind(
    before: Sequence[Any],
    width: int,
    transform: Callable[[Any], Any],
    read: Callable[[], Forest | None],
) -> Forest | None:
    """Read the forest at the end of a Pipeline, if the steps before it work column by column."""
    columns = steps.chain_sources(before, width)
    last = None if columns is None else read()
    if columns is None or last is None:
        return None
    return replace(
        last,
        encode=lambda batch: last.encode(transform(batch)),
        sources=tuple(steps.through(columns, feature) for feature in last.sources),
    )


def _in_float32(batch: Any) -> Floats:
    dense = batch.toarray() if frames.is_sparse(batch) else batch
    if frames.is_frame(dense):
        dense = frames.as_pandas(dense).to_numpy(np.float64, na_value=np.nan)
    return np.asarray(dense, np.float32).astype(np.float64)


def _content(title: str, members: Sequence[Any]) -> list[Any]:
    """List the buffers that hold the nodes and the values of fitted trees."""
    states = [member.tree_.__getstate__() for member in members]
    arrays = [state[key] for state in states for key in ("nodes", "values")]
    return [title.encode(), *(array.view(np.uint8) for array in arrays)]


def _tree(member: Any, values: Floats) -> Tree:
    stored = member.tree_
    is_leaf = stored.children_left < 0
    return Tree(
        left=stored.children_left.copy(),
        right=stored.children_right.copy(),
        feature=np.where(is_leaf, 0, stored.feature),
        threshold=stored.threshold.copy(),
        missing_left=stored.missing_go_to_left.astype(bool),
        values=np.where(is_leaf[:, None], values, 0),
    )


def _averaged(model: Any) -> Forest:
    members = getattr(model, "estimators_", [model])
    output = "probabilities" if hasattr(model, "classes_") else "value"

    def read() -> tuple[Tree, ...]:
        shares = [m.tree_.value.reshape(m.tree_.node_count, -1) / len(members) for m in members]
        return tuple(map(_tree, members, shares))

    trees = forests.remembered(_content(output, members), read)
    offset = np.zeros(trees[0].values.shape[1])
    return Forest(trees, offset, output, _in_float32, forests.one_to_one(model.n_features_in_))


def _boosted(model: Any, output: str) -> Forest | None:
    if model.init not in (None, "zero"):
        return None  # it starts from another model's prediction
    members, width = model.estimators_.ravel(), model.estimators_.shape[1]

    def read() -> tuple[Tree, ...]:
        scaled = [model.learning_rate * member.tree_.value.ravel() for member in members]
        values = [forests.leaf_values(own, i % width, width) for i, own in enumerate(scaled)]
        return tuple(map(_tree, members, values))

    trees = forests.remembered(_content(f"boosted {model.learning_rate} {width}", members), read)
    any_row = np.zeros((1, model.n_features_in_), np.float32)
    start = model._raw_predict_init(any_row)  # noqa: SLF001
    return Forest(trees, start[0], output, _in_float32, forests.one_to_one(model.n_features_in_))


def _histogram_boosted(model: Any, output: str) -> Forest:
    """Read trees that have no public form. They see category columns first, as ordinal codes."""
    state, width = vars(model), model.n_trees_per_iteration_
    members = [member for members in state["_predictors"] for member in members]

    def read() -> tuple[Tree, ...]:
        return tuple(_histogram_tree(m, i % width, width) for i, m in enumerate(members))

    arrays = [array for m in members for array in (m.nodes, m.raw_left_cat_bitsets.ravel())]
    content = [f"histogram {width}".encode(), *(array.view(np.uint8) for array in arrays)]
    trees, offset = forests.remembered(content, read), state["_baseline_prediction"].ravel()
    order: Array = np.arange(model.n_features_in_)
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")

    def encode(batch: Any) -> Floats:
        return np.asarray(model._preprocess_X(batch, reset=False), np.float64)  # noqa: SLF001

    return Forest(trees, offset, output, encode, tuple((j,) for j in order.tolist()))


def _histogram_tree(member: Any, output: int, width: int) -> Tree:
    nodes = member.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    categories = {}
    for node in np.flatnonzero(nodes["is_categorical"].astype(bool) & ~is_leaf).tolist():
        words = member.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4")
        categories[node] = np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little"))
    return Tree(
        left=np.where(is_leaf, -1, nodes["left"].astype(np.intp)),
        right=np.where(is_leaf, -1, nodes["right"].astype(np.intp)),
        feature=nodes["feature_idx"].astype(np.intp),
        threshold=nodes["num_threshold"].copy(),
        missing_left=nodes["missing_go_to_left"].astype(bool),
        values=forests.leaf_values(np.where(is_leaf, nodes["value"], 0), output, width),
        categories=categories,
    )
