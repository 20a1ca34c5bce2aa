"""The papers' data sets, read from their upstream files."""

import csv
import gzip
import hashlib
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from harsanyi._core.lattice import Array
from harsanyi.papers._downloads import SOURCES, Found, Source, fetch

TITLES = {
    "census": "Census",
    "tv_news": "TV news",
    "bike": "Bike",
    "mnist": "MNIST",
    "cifar10": "CIFAR-10",
    "sst2": "SST-2",
    "cola": "CoLA",
}
_CENSUS_COLUMNS = (
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
)
_TV_FEATURES = {
    1: "shot length",
    2: "motion",
    4: "frame difference",
    6: "short time energy",
    8: "zero crossing rate",
    10: "spectral centroid",
    12: "spectral roll-off",
    14: "spectral flux",
    16: "fundamental frequency",
    4124: "edge change ratio",
}


@dataclass(frozen=True)
class LabelledRows:
    """Inputs (rows, images in [0, 1] or sentences) and their class indices or values."""

    X: Array
    y: Array

    def __getitem__(self, rows: Any) -> "LabelledRows":
        return LabelledRows(self.X[rows], self.y[rows])

    def __len__(self) -> int:
        return len(self.y)

    def sample(self, rows: int | None, seed: int = 0) -> "LabelledRows":
        """Choose random rows; a smaller sample is the start of a larger one."""
        return self[np.random.default_rng(seed).permutation(len(self))[:rows]]


@dataclass(frozen=True)
class Dataset:
    """A training and a test split, and the files from which they came."""

    train: LabelledRows
    test: LabelledRows
    features: tuple[str, ...] = ()
    name: str = ""
    files: tuple[Found, ...] = ()

    @classmethod
    def split(cls, rows: LabelledRows, features: Iterable[str], name: str = "") -> Self:
        """Hold out the last fifth of a table's rows."""
        cut = len(rows) * 4 // 5
        return cls(rows[:cut], rows[cut:], tuple(features), name)

    @property
    def outputs(self) -> int:
        """The number of classes, or 1 in regression."""
        return 1 if self.train.y.dtype.kind == "f" else int(self.train.y.max()) + 1

    @property
    def is_text(self) -> bool:
        return bool(self.train.X.dtype == object)

    @property
    def title(self) -> str:
        return TITLES.get(self.name, self.name)

    @property
    def digest(self) -> str:
        return hashlib.sha256("".join(f.sha256 for f in self.files).encode()).hexdigest()[:8]

    @cached_property
    def standardised(self) -> Self:
        """Zero mean and unit variance in each input dimension, over the whole data set."""
        whole = np.concatenate([self.train.X, self.test.X])
        mean, sd = whole.mean(0, dtype=np.float64), whole.std(0, dtype=np.float64)
        shift = mean.astype(np.float32)
        scale = np.where(sd > 0, sd, 1).astype(np.float32)
        train, test = (LabelledRows((s.X - shift) / scale, s.y) for s in (self.train, self.test))
        return replace(self, train=train, test=test)


def load(name: str, cache: Path, sources: Mapping[str, Source] = SOURCES) -> Dataset:
    """Read a data set by its key in `TITLES`."""
    folder = "adult" if name == "census" else name
    files = tuple(
        fetch(k, each, cache) for k, each in sources.items() if k.startswith(f"{folder}/")
    )
    try:
        data = _READERS[name](*(file.path for file in files))
        if min(len(data.train), len(data.test)) < 2:
            raise ValueError("they hold next to no complete rows")
    except _DAMAGE as error:
        raise ValueError(
            f"The {TITLES[name]} files in {files[0].path.parent} are damaged or not in their "
            f"upstream format ({error}). Replace them."
        ) from error
    return replace(data, name=name, files=files)


def _census(train: Path, test: Path) -> Dataset:
    """Read both files without incomplete rows; categories become integer codes."""
    frame = pd.concat(
        pd.read_csv(path, names=_CENSUS_COLUMNS, skipinitialspace=True, na_values="?", comment="|")
        for path in (train, test)
    ).dropna()
    rich = frame.pop("income").astype(str).str.startswith(">50K").to_numpy(np.int64)
    frame = frame.drop(columns=["fnlwgt", "education"])
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = frame[column].astype("category").cat.codes
    return _table(frame, rich)


def _tv_news(archive: Path) -> Dataset:
    """Read the channels CNN and BBC (NDTV where CNN is absent), and cut down the larger class."""
    with zipfile.ZipFile(archive) as files:
        members = {Path(member).stem: member for member in files.namelist()}
        parts = []
        for channel in ("BBC", "CNN" if "CNN" in members else "NDTV"):
            with files.open(members[channel]) as file:
                parts.append(load_svmlight_file(file, n_features=4125, zero_based=False))
    X = np.concatenate([rows[:, [i - 1 for i in _TV_FEATURES]].toarray() for rows, _ in parts])
    y = np.concatenate([labels > 0 for _, labels in parts]).astype(np.int64)
    order = np.random.default_rng(0).permutation(len(y))
    smaller = np.bincount(y).min()
    kept = np.concatenate([order[y[order] == label][:smaller] for label in (0, 1)])
    return _table(pd.DataFrame(X[kept], columns=list(_TV_FEATURES.values())), y[kept])


def _bike(path: Path) -> Dataset:
    """Read the columns from season to windspeed; the target is the standardised count."""
    frame = pd.read_csv(path)
    count = frame["cnt"].to_numpy(np.float32)
    return _table(frame.loc[:, "season":"windspeed"], (count - count.mean()) / count.std())


def tic_tac_toe() -> Dataset:
    """Enumerate the 958 final boards, with x as 1 and o as -1. The class is whether x has won."""
    lines = [*np.arange(9).reshape(3, 3), *np.arange(9).reshape(3, 3).T, [0, 4, 8], [2, 4, 6]]
    boards = np.array(list(product((1, -1, 0), repeat=9)))
    x_won, o_won = ((boards[:, lines].sum(2) == total).any(1) for total in (3, -3))
    lead, full = boards.sum(1), boards.all(1)
    final = np.where(o_won, ~x_won & (lead == 0), (x_won | full) & (lead == 1))
    frame = pd.DataFrame(boards[final], columns=[f"r{r}c{c}" for r in "123" for c in "123"])
    return replace(_table(frame, x_won[final].astype(np.int64)), name="tic-tac-toe")


def _table(frame: pd.DataFrame, y: Array) -> Dataset:
    """Make a fixed 80/20 split."""
    return Dataset.split(LabelledRows(frame.to_numpy(np.float32), y).sample(None), frame.columns)


def _mnist(*paths: Path) -> Dataset:
    def split(images: Path, labels: Path) -> LabelledRows:
        y = np.frombuffer(gzip.decompress(labels.read_bytes()), np.uint8, offset=8)
        X = np.frombuffer(gzip.decompress(images.read_bytes()), np.uint8, offset=16)
        return _pictures(X.reshape(len(y), 1, 28, 28), y)

    return Dataset(split(*paths[:2]), split(*paths[2:]))


def _cifar10(archive: Path) -> Dataset:
    """Read the batches. A record is a label byte and three planes of 32 x 32 bytes."""
    batches = {}
    with tarfile.open(archive) as files:
        for member in files:
            if member.name.endswith(".bin") and (file := files.extractfile(member)):
                batches[Path(member.name).stem] = np.frombuffer(file.read(), np.uint8)

    def split(*names: str) -> LabelledRows:
        records = np.concatenate([batches[name] for name in names]).reshape(-1, 3073)
        return _pictures(records[:, 1:].reshape(-1, 3, 32, 32), records[:, 0])

    return Dataset(split(*(f"data_batch_{i}" for i in range(1, 6))), split("test_batch"))


def _pictures(pixels: Array, labels: Array) -> LabelledRows:
    return LabelledRows(pixels.astype(np.float32) / 255, labels.astype(np.int64))


def _sst2(train: Path, dev: Path) -> Dataset:
    return Dataset(_sentences(train), _sentences(dev))


def _cola(train: Path, *dev: Path) -> Dataset:
    names = ["source", "label", "mark", "sentence"]
    return Dataset(_sentences(train, names=names), _sentences(*dev, names=names))


def _sentences(*paths: Path, names: list[str] | None = None) -> LabelledRows:
    """Read sentences in lower case, with white space between all tokens."""
    frame = pd.concat(
        pd.read_csv(path, sep="\t", names=names, quoting=csv.QUOTE_NONE, keep_default_na=False)
        for path in paths
    )
    texts = [" ".join(re.findall(r"[\w'-]+|\S", text.lower())) for text in frame["sentence"]]
    return LabelledRows(np.array(texts, dtype=object), frame["label"].to_numpy(np.int64))


_DAMAGE = (
    ValueError,
    KeyError,
    EOFError,
    gzip.BadGzipFile,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_READERS: dict[str, Callable[..., Dataset]] = {
    "census": _census,
    "tv_news": _tv_news,
    "bike": _bike,
    "mnist": _mnist,
    "cifar10": _cifar10,
    "sst2": _sst2,
    "cola": _cola,
}
