"""ONNX graphs as models over tables, with the methods that scikit-learn's would have."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import listing, require
from harsanyi._core.lattice import Array

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}


class OnnxModel:
    """Takes one matrix of columns, or an input for each column, matched by name."""

    def __init__(self, graph: bytes, output: str, classes: list[Any] | None) -> None:
        self._parts = graph, output, classes
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the runtime starts
        runtime = require("onnxruntime", "onnx")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # runs use processes
        options.log_severity_level = 4  # errors arrive as exceptions
        self._session = runtime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._inputs = self._session.get_inputs()
        shape = self._inputs[0].shape
        if any(len(given.shape) > 2 for given in self._inputs):
            raise ValueError(f"its input has shape {shape}, but a table gives (rows, columns).")
        self._batch = shape[0] if shape and isinstance(shape[0], int) and shape[0] > 0 else None
        self._width = shape[1] if len(shape) == 2 and isinstance(shape[1], int) else None
        if len(self._inputs) > 1:
            if wide := [i.name for i in self._inputs if list(i.shape[1:]) not in ([], [1])]:
                raise ValueError(f"of its several inputs, {listing(wide)} takes several columns.")
            self.feature_names_in_ = np.array([given.name for given in self._inputs], dtype=object)
        if classes is not None:
            self.classes_ = np.array(classes)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._parts

    def _scores(self, rows: Any) -> Array:
        feed, count = self._feed(pd.DataFrame(rows)), len(rows)
        size, parts = self._batch or count, []
        for start in range(0, count, size):
            # A graph with a fixed batch size gets the last row again until its batch is full.
            picks = np.minimum(np.arange(start, start + size), count - 1)
            batch = {name: values[picks] for name, values in feed.items()}
            parts.append(self._session.run([self._parts[1]], batch)[0].reshape(size, -1))
        return np.concatenate(parts)[:count]

    def _feed(self, frame: pd.DataFrame) -> dict[str, Array]:
        if len(self._inputs) > 1:
            spelled = {str(column).replace(" ", "_"): column for column in frame}
            spelled |= {str(column): column for column in frame}
            return {i.name: _tensor(frame[[spelled[i.name]]], i) for i in self._inputs}
        if self._width not in (None, frame.shape[1]):
            raise ValueError(
                f"The ONNX model takes {self._width} columns by position, but got "
                f"{frame.shape[1]}: {listing(frame.columns, 30)}. Set the others aside."
            )
        return {self._inputs[0].name: _tensor(frame, self._inputs[0])}


class OnnxFunction(OnnxModel):
    def predict(self, rows: Any) -> Array:
        return self._scores(rows)


class OnnxClassifier(OnnxModel):
    def predict_proba(self, rows: Any) -> Array:
        return self._scores(rows)


class OnnxMargins(OnnxModel):
    def decision_function(self, rows: Any) -> Array:
        return self._scores(rows)


def _tensor(frame: pd.DataFrame, given: Any) -> Array:
    kind = given.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        values = frame.astype(object).where(frame.notna(), "").astype(str).to_numpy(object)
    else:
        if words := [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]:
            raise ValueError(f"The ONNX model takes numbers, but {listing(words)} holds text.")
        numbers = frame.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore"):
            values = numbers.astype(_DTYPES.get(kind, kind))
        if values.dtype.kind != "f" and (values != numbers).any():
            raise ValueError(
                f"The ONNX input {given.name!r} takes whole numbers, but got "
                f"{numbers[values != numbers][0]:g}. If that is a mean, mark the column as "
                "categorical, or give a baseline of whole numbers."
            )
    return np.asarray(values.reshape(-1) if len(given.shape) == 1 else values)


def load_onnx(path: Path) -> OnnxModel:
    onnx = require("onnx", "onnx")
    model = onnx.load(path)
    graph = model.graph
    if not graph.output:
        raise ValueError("it holds no graph.")
    makers = {name: node for node in graph.node for name in node.output}
    classes = _classes(onnx, graph)
    # The others are predicted labels.
    floats = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16, 0)
    scores = [out for out in graph.output if out.type.tensor_type.elem_type in floats]
    if not scores:
        raise ValueError("it returns only labels. Export it with its probabilities or scores.")
    name = scores[0].name
    if name in makers and makers[name].op_type == "ZipMap":
        # The matrix before it is many times quicker to read than a dictionary for each row.
        zipmap, name = makers[name], makers[name].input[0]
        graph.node.remove(zipmap)
        scores[0].CopyFrom(onnx.helper.make_empty_tensor_value_info(name))
    kind: type[OnnxModel] = OnnxFunction
    if classes is not None or (name in makers and makers[name].op_type == "Softmax"):
        kind = OnnxMargins if _gives_margins(graph) else OnnxClassifier
    return kind(model.SerializeToString(), name, classes)


def _classes(onnx: Any, graph: Any) -> list[Any] | None:
    """The labels, which converters put on the last node that has any, or in a constant."""
    found: Any = None
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                found = onnx.helper.get_attribute_value(attribute) or found
    for constant in graph.initializer:
        if found is None and constant.name == "classes":
            found = onnx.numpy_helper.to_array(constant).ravel().tolist()
    return found and [label.decode() if isinstance(label, bytes) else label for label in found]


def _gives_margins(graph: Any) -> bool:
    """Whether a linear or support vector classifier's scores leave it as they are."""
    for node in graph.node:
        if node.op_type in ("LinearClassifier", "SVMClassifier"):
            given = {attribute.name: attribute for attribute in node.attribute}
            linked = "post_transform" in given and given["post_transform"].s != b"NONE"
            later = {other.op_type for other in graph.node} & {"Softmax", "Sigmoid"}
            return not (linked or later or "prob_a" in given)
    return False
