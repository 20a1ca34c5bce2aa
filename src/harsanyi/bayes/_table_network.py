"""A multilayer perceptron with its preprocessing, which predicts from a raw table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api import types
from torch import Tensor, nn

from harsanyi._core.checks import instance, listing, whole_number
from harsanyi._core.lattice import Array, Floats
from harsanyi._models.models import Model
from harsanyi._models.networks.devices import private_random_state
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi.bayes import _store
from harsanyi.bayes._data import Task
from harsanyi.bayes._evaluate import predictions
from harsanyi.bayes._mean_field import MeanField

_MAX_DRAWS = 100_000
_MAX_LEVELS = 50
_MAX_NUMERIC_CLASSES = 20


@dataclass(frozen=True)
class InputColumn:
    """How one column becomes inputs of the network. The field names are keys in stored networks.

    A "number" or "date" is standardised, and a missing one takes the mean. A "category" is one-hot
    over `levels`; a missing or unknown one is all zeros.
    """

    name: str
    kind: str
    mean: float = 0.0
    sd: float = 1.0
    levels: Sequence[str] = ()

    @property
    def width(self) -> int:
        return len(self.levels) if self.kind == "category" else 1

    def encode(self, values: pd.Series[Any]) -> Floats:
        if self.kind == "category":
            codes = pd.Index(self.levels).get_indexer(pd.Index(_words(values)))
            return np.asarray(codes[:, None] == np.arange(self.width), np.float64)
        return np.nan_to_num((_numbers(values, self.kind) - self.mean) / self.sd)[:, None]


def encode(frame: pd.DataFrame, columns: Sequence[InputColumn]) -> Floats:
    """Encode a table as the network's inputs. Columns are matched by name."""
    frame = frame.rename(columns=str)
    if missing := [column.name for column in columns if column.name not in frame]:
        raise ValueError(
            f"The table lacks the columns {listing(missing)}, which the network needs."
        )
    return np.hstack([column.encode(frame[column.name]) for column in columns])


def learn_columns(frame: pd.DataFrame) -> tuple[list[InputColumn], list[str]]:
    """Choose an encoding of each informative column, with notes on what was decided."""
    columns: list[InputColumn] = []
    found: dict[str, list[str]] = {}

    def note(what: str, name: str) -> None:
        found.setdefault(what, []).append(name)

    for name in frame.columns:
        values, kind = frame[name], _kind(frame[name])
        if kind == "category":
            counts = _words(values).value_counts()
            if len(counts) + values.isna().any() < 2:
                note("Left out, as constant", name)
            elif len(counts) > max(counts.sum() / 2, 10):
                note("Left out, as text that seldom repeats", name)
            else:
                note("Taken as categories, one variable each", name)
                if len(counts) > _MAX_LEVELS:
                    note(f"Cut to their {_MAX_LEVELS} most frequent values", name)
                columns.append(InputColumn(name, kind, levels=sorted(counts.index[:_MAX_LEVELS])))
            continue
        numbers = _numbers(values, kind)
        known = numbers[~np.isnan(numbers)]
        if not len(known) or known.min() == known.max():
            note("Left out, as constant", name)
            continue
        if len(known) < len(numbers):
            note("Missing values took the mean in", name)
        columns.append(InputColumn(name, kind, float(known.mean()), float(known.std())))
    notes = [f"{what}: {listing(names)}." for what, names in found.items()]
    if not columns:
        raise ValueError(" ".join(["No column besides the label can be an input.", *notes]))
    return columns, notes


def _kind(values: pd.Series[Any]) -> str:
    if types.is_datetime64_any_dtype(values):
        return "date"
    return "number" if types.is_numeric_dtype(values) else "category"


def _words(values: pd.Series[Any]) -> pd.Series[Any]:
    return values.astype("string")


def _numbers(values: pd.Series[Any], kind: str) -> Floats:
    try:
        if kind == "date":
            values = (
                pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")
            ).dt.total_seconds()
        numbers = pd.to_numeric(values).to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Column {values.name!r} must hold a {kind} in each row: {error}"
        ) from None
    if np.isinf(numbers).any():
        raise ValueError(f"Column {values.name!r} holds an infinite value. Replace it or drop it.")
    return np.asarray(numbers)


def perceptron(sizes: Sequence[int], seed: int) -> nn.Sequential:
    """Build affine layers between the given sizes, with ReLU after all but the last."""
    with private_random_state(seed):
        layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


@dataclass(frozen=True)
class LabelColumn:
    """The label column: its classes, or in regression the scale on which it was standardised."""

    name: str
    classes: Sequence[Any] | None
    mean: float = 0.0
    sd: float = 1.0

    @property
    def task(self) -> Task:
        return Task(None if self.classes is None else tuple(self.classes))

    @property
    def width(self) -> int:
        return 1 if self.classes is None else len(self.classes)


def learn_label(values: pd.Series[Any], task: str | None) -> tuple[LabelColumn, Tensor]:
    """Tell what the label column is, and give its codes or standardised values."""
    name, distinct = str(values.name), values.drop_duplicates().tolist()
    if len(distinct) < 2:
        found = f"only the value {distinct[0]!r}" if distinct else "no value"
        raise ValueError(f"The label column {name!r} holds {found}; at least two are needed.")
    numeric = types.is_numeric_dtype(values)
    numbers = values.to_numpy(np.float64) if numeric else np.zeros(0)
    if np.isinf(numbers).any():
        raise ValueError(f"The label column {name!r} holds an infinite value. Drop that row.")
    few = len(distinct) <= min(_MAX_NUMERIC_CLASSES, len(values) / 2) and not (numbers % 1).any()
    if task == "regression" or (task is None and numeric and not few):
        if not numeric:
            raise ValueError(
                f"Regression needs numbers, but the label column {name!r} holds "
                f"{listing(distinct, 3)}."
            )
        target = LabelColumn(name, None, float(numbers.mean()), float(numbers.std()))
        return target, torch.tensor((numbers - target.mean) / target.sd)
    if len(distinct) > max(len(values) / 2, 2):
        raise ValueError(
            f"The label column {name!r} has {len(distinct):,} different values in {len(values):,} "
            f"rows, such as {listing(distinct, 3)}: too many for classes. Choose another column, "
            "or make it numeric for regression."
        )
    if not any(all(isinstance(v, kind) for v in distinct) for kind in (str, int, float)):
        values = values.astype(str)  # dates and mixed types are stored as text
    classes = sorted(values.drop_duplicates().tolist())
    return LabelColumn(name, classes), torch.tensor(pd.Index(classes).get_indexer(pd.Index(values)))


class TableNetwork:
    """A network from `compare_table`, with scikit-learn's prediction methods, over raw DataFrames.

    A classifier has `classes_` and `predict_proba`. A BNN averages over fixed draws.

    Attributes:
        network: The torch module or `MeanField`, over encoded columns.
        label: The column that it predicts.
        feature_names_in_: The columns that it reads.
    """

    def __init__(
        self,
        network: nn.Module,
        columns: Sequence[InputColumn],
        target: LabelColumn,
        draws: int,
        seed: int,
    ) -> None:
        self.network, self.label = network, target.name
        self._columns, self._target, self._draws, self._seed = columns, target, draws, seed
        self.feature_names_in_ = np.array([column.name for column in columns], dtype=object)
        self.n_features_in_ = len(columns)

    def predict(self, frame: pd.DataFrame) -> Array:
        """Predict the value for each row, in the label's own unit."""
        return self._outputs(frame)[:, 0] * self._target.sd + self._target.mean

    def mean_network(self) -> TableNetwork:
        """Give the network with every weight at its mean. An ordinary one is its own."""
        if not isinstance(self.network, MeanField):
            return self
        return type(self)(self.network.mean_network(), self._columns, self._target, 0, self._seed)

    def per_draw(self, draws: int, seed: int = 0) -> Model:
        """Turn a BNN into a model for `tabular` whose concepts have error bars."""
        if not isinstance(self.network, MeanField):
            raise ValueError("This is an ordinary network, which has no draws. Load the BNN.")
        return _PerDraw(
            _Members(self.network.per_draw(draws, seed), self._columns, self._target),
            "Bayesian network",
            self._target.task.output,
            labels=self._target.task.classes,
            columns=tuple(self.feature_names_in_),
            width=self.n_features_in_,
            batch=4096,
            precision=2.0**-23,
            draws=draws,
        )

    def save(self, path: _store.PathLike) -> None:
        """Write weights, architecture and preprocessing as safetensors, for `load_network`."""
        bnn = self.network if isinstance(self.network, MeanField) else None
        layers = [layer for layer in self.network.modules() if isinstance(layer, nn.Linear)]
        _store.write(
            path,
            _store.TABLE_NETWORK,
            self.network.state_dict() if bnn is None else bnn.stored_tensors(),
            hidden=[layer.out_features for layer in layers[:-1]],
            columns=[asdict(column) for column in self._columns],
            target=asdict(self._target),
            bayesian=None if bnn is None else {"prior_sigma": bnn.prior_sigma, "noise": bnn.noise},
            draws=self._draws,
            seed=self._seed,
        )

    def __repr__(self) -> str:
        kind = f"BNN, {self._draws} draws" if isinstance(self.network, MeanField) else "DNN"
        return f"TableNetwork({kind}; {self.n_features_in_} columns -> {self.label!r})"

    def _outputs(self, frame: pd.DataFrame) -> Floats:
        inputs, task = _inputs(frame, self._columns), self._target.task
        return predictions(self.network, inputs, task, self._draws, self._seed).numpy()


class TableClassifier(TableNetwork):
    @property
    def classes_(self) -> Array:
        return np.array(self._target.classes)

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """Predict the probability of each of `classes_`, for each row."""
        return self._outputs(frame)

    def predict(self, frame: pd.DataFrame) -> Array:
        """Predict the most probable class for each row."""
        return np.asarray(self.classes_[self._outputs(frame).argmax(1)])


def table_network(
    network: nn.Module, columns: Sequence[InputColumn], target: LabelColumn, draws: int, seed: int
) -> TableNetwork:
    kind = TableNetwork if target.classes is None else TableClassifier
    return kind(network, columns, target, draws, seed)


@dataclass(frozen=True)
class _Members:
    """The function from a raw table to each draw's logits or values."""

    ensemble: Ensemble
    columns: Sequence[InputColumn]
    target: LabelColumn

    def __call__(self, frame: pd.DataFrame) -> Floats:
        with torch.no_grad():
            outputs = self.ensemble(_inputs(frame, self.columns))
        return np.asarray(outputs.double() * self.target.sd + self.target.mean)


class _PerDraw(Model):
    def draw_range(self, start: int, stop: int) -> Model:
        assert isinstance(self.predict, _Members)
        part = self.predict.ensemble.draw_range(start, stop)
        return replace(self, predict=replace(self.predict, ensemble=part), draws=part.rows)


def _inputs(frame: pd.DataFrame, columns: Sequence[InputColumn]) -> torch.Tensor:
    instance(frame, pd.DataFrame, "The network reads its columns by name.")
    return torch.tensor(encode(frame, columns), dtype=torch.float32)


def load_network(path: _store.PathLike) -> TableNetwork:
    """Read a network that `harsanyi compare` or `TableNetwork.save` wrote. No code is run."""
    tensors, header = _store.read(path, _store.TABLE_NETWORK)
    try:
        columns = [InputColumn(**column) for column in header["columns"]]
        target = LabelColumn(**header["target"])
        sizes = [sum(column.width for column in columns), *header["hidden"], target.width]
        draws, seed = (whole_number(name, header[name], 0) for name in ("draws", "seed"))
        weights = sum(whole_number("size", a) * whole_number("size", b) for a, b in pairwise(sizes))
        if weights > sum(tensor.numel() for tensor in tensors.values()) or draws > _MAX_DRAWS:
            raise ValueError("it describes more than it holds")
        network: nn.Module = perceptron(sizes, 0).eval()
        if (bayesian := header["bayesian"]) is not None:
            network = MeanField(network, prior_sigma=bayesian["prior_sigma"], task=target.task.name)
            network.noise = bayesian["noise"]
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"The header of {path} is damaged: {error}") from error
    if isinstance(network, MeanField):
        network.restore(path, tensors)
    else:
        _store.check_shapes(path, tensors, network.state_dict())
        network.load_state_dict(tensors)
    return table_network(network, columns, target, draws, seed)
