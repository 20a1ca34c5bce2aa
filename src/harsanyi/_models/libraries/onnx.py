"""ONNX graphs as models over tables, with the methods that scikit-learn's would have."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import Option, OptionError, listing, require
from harsanyi._core.lattice import Array
from harsanyi._models import frames
from harsanyi._models.estimators import VOTE_FLOOR, Estimator, class_labels
from harsanyi._models.models import Model

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
# Operators that settle what the scores after them are. A classifier's transform counts as one.
_MARGINS = {"Gemm", "MatMul", "LinearClassifier", "SVMClassifier", "TreeScores"}
_VOTES = {"TopK", "TreeEnsembleClassifier"}
_LINKS = {"Sigmoid", "Softmax", "Exp"}
_MAKERS = {*_MARGINS, *_VOTES, *_LINKS, "ArgMin", "Clip", "Calibrated", "TreeEnsembleRegressor"}
_COPIES = {"Cast", "Flatten", "Identity", "Reshape", "Squeeze"}
_CLASS_SHARES = {"Concat", "Normalizer", "Sub"}  # as from p to (1 - p, p)
_GAPS = ("nan", "None", "<NA>")  # as the converter writes an encoder's last category, a missing one


@dataclass(frozen=True, eq=False)
class _Graph:
    """Takes one matrix of columns, or an input for each column, matched by name."""

    content: bytes
    gaps: Mapping[int, str]  # by column, the word that an encoder lists for a missing text

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.content, self.gaps)

    @cached_property
    def session(self) -> Any:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the runtime starts
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # runs use processes
        options.log_severity_level = 4  # errors arrive as exceptions
        return runtime.InferenceSession(self.content, options, ["CPUExecutionProvider"])

    @cached_property
    def inputs(self) -> list[Any]:
        inputs: list[Any] = self.session.get_inputs()
        if deep := [given.shape for given in inputs if len(given.shape) > 2]:
            raise ValueError(f"its input has shape {deep[0]}, but a table gives (rows, columns).")
        wide = [given.name for given in inputs if list(given.shape[1:]) not in ([], [1])]
        if wide and len(inputs) > 1:
            raise ValueError(f"of its several inputs, {listing(wide)} takes several columns.")
        return inputs

    def run(self, outputs: list[str], rows: Any) -> list[Array]:
        """Compute each of these outputs, with one row for each row."""
        frame = frames.as_pandas(rows) if frames.is_frame(rows) else pd.DataFrame(rows)
        feed, count = self._feed(frame), len(frame)
        size, parts = self._fixed(0) or count, []
        for start in range(0, count, size):
            # A graph with a fixed batch size gets the last row again until its batch is full.
            picks = np.minimum(np.arange(start, start + size), count - 1)
            batch = {name: values[picks] for name, values in feed.items()}
            parts.append([_by_row(part, size) for part in self.session.run(outputs, batch)])
        return [np.concatenate(output)[:count] for output in zip(*parts, strict=True)]

    def _fixed(self, axis: int) -> int | None:
        """Read the length of an axis of the input, if the graph sets it."""
        shape = self.inputs[0].shape
        is_set = axis < len(shape) and isinstance(shape[axis], int) and shape[axis] > 0
        return shape[axis] if is_set else None

    def _feed(self, frame: pd.DataFrame) -> dict[str, Array]:
        if len(self.inputs) > 1:
            labels = {_identifier(str(label)): label for label in frame}
            labels |= {str(label): label for label in frame}
            return {
                given.name: _tensor(frame[[labels[given.name]]], given, [self.gaps.get(j, "")])
                for j, given in enumerate(self.inputs)
            }
        if self._fixed(1) not in (None, frame.shape[1]):
            raise ValueError(
                f"The ONNX model takes {self._fixed(1)} columns by position, but got "
                f"{frame.shape[1]}: {listing(frame.columns, 30)}. Set the others aside."
            )
        gaps = [self.gaps.get(j, "") for j in range(frame.shape[1])]
        return {self.inputs[0].name: _tensor(frame, self.inputs[0], gaps)}


@dataclass(frozen=True, eq=False)
class OnnxModel:
    graph: _Graph
    scores: str  # the name of that output
    label: str | None  # likewise
    classes_: Array | None
    maker: str | None  # the operator that gives the scores, if only one does
    votes: bool  # its probabilities are shares of trees or of neighbours
    coded: Mapping[int, list[Any]]  # the columns that it reads as categories, and any it lists
    has_log_link: bool
    before_link: tuple[_Graph, str] | None = None  # a graph with that output

    @property
    def feature_names_in_(self) -> Array:
        if len(self.graph.inputs) == 1:
            raise AttributeError("The graph takes its columns by position.")
        return np.array([given.name for given in self.graph.inputs], dtype=object)

    def outputs(self, rows: Any) -> Array:
        return self.graph.run([self.scores], rows)[0]

    def predict(self, rows: Any) -> Array:
        """Return the labels of a classifier that gives them, and otherwise the scores."""
        if self.label is None:
            return self.outputs(rows)
        return self.graph.run([self.label], rows)[0].ravel()

    def raw(self, rows: Any) -> Array:
        assert self.before_link is not None
        graph, name = self.before_link
        scores = graph.run([name], rows)[0]
        is_binary = self.maker == "Sigmoid" and self.classes_ is not None
        return scores[:, -1:] if is_binary else scores


class OnnxFunction(OnnxModel):
    pass


class OnnxClassifier(OnnxModel):
    def predict_proba(self, rows: Any) -> Array:
        return self.outputs(rows)


class OnnxMargins(OnnxModel):
    def decision_function(self, rows: Any) -> Array:
        assert self.classes_ is not None
        if len(self.classes_) > 2:
            return self.outputs(rows)
        if self.maker != "SVMClassifier" or self.label is None:
            return self.outputs(rows)[:, -1]
        # Converters disagree on which class the sign stands for, so the label says.
        scores, labels = self.graph.run([self.scores, self.label], rows)
        sizes = np.abs(scores[:, 0])
        return np.where(labels.ravel() == self.classes_[1], sizes, -sizes)


def owns(model: Any) -> bool:
    return isinstance(model, OnnxModel)


def describe(model: OnnxModel, examples: Sequence[Any]) -> Estimator:
    names = frames.spelled(getattr(model, "feature_names_in_", ()), examples, _identifier)
    own = Model(
        model.outputs,
        type(model).__name__,
        labels=class_labels(model),
        columns=tuple(names) or None,
        categorical=tuple(sorted(model.coded)),
        categories={column: known for column, known in model.coded.items() if known},
        decide=model.predict if model.label else None,
        floor=VOTE_FLOOR if model.votes else None,
    )
    if isinstance(model, OnnxMargins):
        return Estimator(replace(own, predict=model.decision_function, output="margins"))
    if isinstance(model, OnnxClassifier):
        own = replace(own, output="probabilities")
    if model.has_log_link:
        return Estimator(own, lambda rows: np.log(model.outputs(rows)), "log")
    return Estimator(own, model.raw, "logit") if model.before_link else Estimator(own)


def _by_row(output: Array, size: int) -> Array:
    if output.size % size:
        raise ValueError(
            f"For {size} rows the ONNX model returns shape {output.shape}, where each row needs "
            "its own scores. The export is faulty: give the original model."
        )
    return output.reshape(size, -1)


def _identifier(name: str) -> str:
    """Write a column's name as scikit-learn's converter does."""
    return re.sub(r"^(?=\d)|[^\w+]", "_", name)


def _tensor(frame: pd.DataFrame, given: Any, gaps: list[str]) -> Array:
    kind = given.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        values = np.where(frame.isna(), gaps, frame.astype(object).astype(str).to_numpy(object))
    else:
        if words := [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]:
            raise ValueError(f"The ONNX model takes numbers, but {listing(words)} holds text.")
        numbers = frame.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore"):
            values = numbers.astype(_DTYPES.get(kind, kind))
        if values.dtype.kind != "f" and (values != numbers).any():
            raise OptionError(
                f"The ONNX input {given.name!r} takes whole numbers, but got "
                f"{numbers[values != numbers][0]:g}. If that is a mean, list the column in ",
                *(Option("categorical"), ", or give a baseline of whole numbers."),
            )
    return np.asarray(values.reshape(-1) if len(given.shape) == 1 else values)


def holds(path: Path, start: bytes) -> bool:
    return path.suffix.lower() == ".onnx"


def load(path: Path) -> OnnxModel:
    onnx = require("onnx", "onnx")
    proto = onnx.load(path)
    graph = proto.graph
    classes = _classes(onnx, graph)
    scores, label = _outputs(onnx, graph)
    makers, between = _makers(graph, scores)
    operators = {_operator(node) for node in makers}
    maker = _operator(makers[0]) if len(makers) == 1 else None
    kind: type[OnnxModel] = OnnxFunction
    if classes is not None or (maker == "Softmax" and between <= _COPIES):
        kind = OnnxMargins if operators <= _MARGINS else OnnxClassifier
    has_many = len(classes or ()) > 2
    if maker == "SVMClassifier" and has_many and between <= _COPIES:
        raise ValueError(
            "it scores pairs of classes. Export it with decision_function_shape='ovr'."
        )
    coded = _coded(onnx, graph)
    gaps = {column: known[-1] for column, known in coded.items() if known and known[-1] in _GAPS}
    model = kind(
        graph=_Graph(proto.SerializeToString(), gaps),
        scores=scores,
        label=label if classes else None,
        classes_=None if classes is None else np.array(classes),
        maker=maker,
        votes=bool(operators & _VOTES),
        coded=coded,
        has_log_link=kind is OnnxFunction and maker == "Exp" and between <= {*_COPIES, "Mul"},
    )
    assert model.graph.inputs  # a graph that takes no table is refused here
    if kind is OnnxFunction:
        ends_in_link = maker in ("Sigmoid", "Softmax") and between <= _COPIES
    else:
        is_link = maker == "Softmax" or (maker == "Sigmoid" and not has_many)
        ends_in_link = is_link and between <= _COPIES | _CLASS_SHARES
    if not ends_in_link:
        return model
    name = _before_link(onnx, proto, makers[0])
    return replace(model, before_link=(_Graph(proto.SerializeToString(), gaps), name))


def _outputs(onnx: Any, graph: Any) -> tuple[str, str | None]:
    """Find the names of the scores and of the predicted label."""
    if not graph.output:
        raise ValueError("it holds no graph.")
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16, 0)
    scores = [out for out in graph.output if out.type.tensor_type.elem_type in floats]
    labels = [out.name for out in graph.output if out.type.tensor_type.elem_type not in floats]
    if not scores:
        raise ValueError("it returns only labels. Export it with its probabilities or scores.")
    for node in graph.node:
        if node.op_type == "ZipMap" and node.output[0] == scores[0].name:
            # The matrix before it is many times quicker to read than a dictionary for each row.
            scores[0].CopyFrom(onnx.helper.make_empty_tensor_value_info(node.input[0]))
            graph.node.remove(node)
            break
    return scores[0].name, next(iter(labels), None)


def _makers(graph: Any, output: str) -> tuple[list[Any], set[str]]:
    """Find the last nodes that settle what an output is, and the operators that follow them."""
    nodes = {name: node for node in graph.node for name in node.output}
    makers, between, seen, waiting = [], set(), set(), [output]
    while waiting:
        name = waiting.pop()
        if name in seen or name not in nodes:
            continue
        node = nodes[name]
        seen.update(node.output)
        if _operator(node) in _MAKERS:
            makers.append(node)
        elif node.op_type != "Constant":
            between.add(node.op_type)
            waiting += node.input
    return makers, between


def _operator(node: Any) -> str:
    given = {attribute.name: attribute for attribute in node.attribute}
    transform = given["post_transform"].s if "post_transform" in given else b"NONE"
    if "prob_a" in given:
        return "Calibrated"
    has_negative_leaves = "class_weights" in given and min(given["class_weights"].floats or [0]) < 0
    if has_negative_leaves and transform == b"NONE":
        return "TreeScores"
    transforms = {b"NONE": node.op_type, b"LOGISTIC": "Sigmoid", b"SOFTMAX": "Softmax"}
    return str(transforms.get(transform, "Calibrated"))


def _before_link(onnx: Any, proto: Any, link: Any) -> str:
    """Change the graph to give the scores before this node's link, and name that output."""
    name = link.input[0]
    for attribute in link.attribute:
        if attribute.name == "post_transform":
            attribute.s, name = b"NONE", link.output[-1]
    if name not in [output.name for output in proto.graph.output]:
        proto.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    return str(name)


def _coded(onnx: Any, graph: Any) -> dict[int, list[Any]]:
    """Find the columns that reach an encoder unchanged, and the categories that it lists."""
    constants = {constant.name: constant for constant in graph.initializer}
    inputs = [given for given in graph.input if given.name not in constants]
    columns = {given.name: [j] for j, given in enumerate(inputs)}
    if len(inputs) == 1:
        axes = inputs[0].type.tensor_type.shape.dim
        columns = {inputs[0].name: list(range(axes[1].dim_value if len(axes) == 2 else 1))}
    coded: dict[int, list[Any]] = {}
    for node in graph.node:
        held = [columns.get(name) for name in node.input]
        if not held or not held[0]:
            continue
        if node.op_type in ("OneHotEncoder", "LabelEncoder"):
            known = _listed(onnx, node, ("cats_", "keys_")) if len(held[0]) == 1 else None
            # A converter imputes text by an encoder of its own, whose one key is no category.
            is_encoder = node.op_type == "OneHotEncoder" or len(known or ()) > 1
            coded |= {column: (known or []) if is_encoder else [] for column in held[0]}
        elif node.op_type in {*_COPIES, "Imputer"}:
            columns[node.output[0]] = held[0]
        elif node.op_type == "Concat" and all(held):
            columns[node.output[0]] = [j for part in held for j in part or ()]
        elif node.op_type in ("Gather", "ArrayFeatureExtractor") and node.input[1] in constants:
            places = onnx.numpy_helper.to_array(constants[node.input[1]]).ravel()
            columns[node.output[0]] = [held[0][j] for j in places if j < len(held[0])]
    return coded


def _classes(onnx: Any, graph: Any) -> list[Any] | None:
    """Find the labels, which converters put on the last node that has any, or in a constant."""
    found = None
    for node in graph.node:
        found = _listed(onnx, node, ("classlabels_",)) or found
    for constant in graph.initializer:
        if found is None and constant.name == "classes":
            found = _decoded(onnx.numpy_helper.to_array(constant).ravel().tolist())
    return found


def _listed(onnx: Any, node: Any, prefixes: tuple[str, ...]) -> list[Any] | None:
    """Read the list in a node's attribute whose name starts with one of the prefixes."""
    named = (one for one in node.attribute if one.name.startswith(prefixes))
    lists = (onnx.helper.get_attribute_value(one) for one in named)
    return next((_decoded(one) for one in lists if isinstance(one, list) and one), None)


def _decoded(values: list[Any]) -> list[Any]:
    return [value.decode() if isinstance(value, bytes) else value for value in values]
