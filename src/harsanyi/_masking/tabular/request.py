"""What the caller asked for, and the forms in which rows come."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array
from harsanyi._models.models import is_instance


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments of `tabular` that hold for every row."""

    background: Any = None
    baseline: Any = None
    groups: Mapping[str, Iterable[Hashable]] | None = None
    categorical: Iterable[Hashable] | None = None
    names: Iterable[str] | None = None
    tau: float | None = None
    overshoot: bool = False
    masking: str = "baseline"
    samples: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        checks.one_of("masking", self.masking, ("baseline", "marginal"))
        checks.whole_number("seed", self.seed, 0)
        if self.is_marginal:
            self._check_marginal()
        else:
            self._check_baseline()

    @property
    def is_marginal(self) -> bool:
        return self.masking == "marginal"

    @property
    def has_scalar_baseline(self) -> bool:
        return np.isscalar(self.baseline) or getattr(self.baseline, "shape", None) == ()

    @property
    def overrides(self) -> Mapping[Hashable, Any] | None:
        """The values that some columns take in place of the background's."""
        is_mapping = isinstance(self.baseline, Mapping)
        return self.baseline if is_mapping and self.background is not None else None

    @property
    def statistic(self) -> str | None:
        """What numeric columns take from the background, unless the baseline is given whole."""
        if self.baseline is None or self.overrides is not None:
            return "mean"
        return self.baseline if is_statistic(self.baseline) else None

    def _check_marginal(self) -> None:
        if self.background is None:
            raise ValueError(
                "Marginal masking takes a masked column's values from real rows. Pass them as "
                "background= (such as the training data)."
            )
        if self.samples is not None:
            checks.whole_number("samples", self.samples)
        given = {"baseline": self.baseline, "tau": self.tau, "overshoot": self.overshoot or None}
        for name, value in given.items():
            if value is not None:
                raise OptionError(
                    Option(name),
                    " sets one baseline row, but ",
                    Option("masking", "marginal"),
                    " averages over the background's rows. Leave out one of the two.",
                )

    def _check_baseline(self) -> None:
        if self.background is None and self.baseline is None:
            raise ValueError(
                "A masked column needs a value to take. Pass background= (such as the training "
                "data) or baseline= (a row, or one number)."
            )
        if self.samples is not None:
            raise OptionError(
                Option("samples"),
                " counts the background rows to average over. Pass ",
                Option("masking", "marginal"),
                " as well.",
            )
        if self.background is None and self.statistic is not None:
            raise ValueError(
                f'baseline="{self.statistic}" needs data to take it from. Pass background= (such '
                "as the training data)."
            )


def is_statistic(value: object) -> bool:
    return isinstance(value, str) and value in ("mean", "median")


def is_labelled(data: object) -> bool:
    is_frame = is_instance(data, "pandas", "DataFrame") or is_polars(data)
    return is_frame or is_series(data) or isinstance(data, Mapping)


def is_records(data: object) -> bool:
    """Whether it is a list of rows that name their columns."""
    return isinstance(data, list) and any(map(is_labelled, data[:1]))


def is_polars(data: object) -> bool:
    return any(is_instance(data, "polars", name) for name in ("DataFrame", "LazyFrame"))


def is_series(data: object) -> bool:
    return is_instance(data, "pandas", "Series")


def is_sparse(data: object) -> bool:
    return any(is_instance(data, "scipy.sparse", name) for name in ("spmatrix", "sparray"))


def one_row(data: Any, role: str) -> Array:
    """Unlabelled data as a vector."""
    if is_sparse(data) and (data.ndim == 1 or data.shape[0] == 1):
        data = data.toarray()
    if isinstance(data, list | tuple) and np.asarray(data).dtype.kind == "U":
        data = np.array(data, dtype=object)  # or the numbers among the words would become text
    row = data if is_sparse(data) else checks.as_array(data)
    if row.ndim == 1 or (row.ndim == 2 and row.shape[0] == 1):
        return np.array(row).reshape(-1)
    raise several_rows(role, row.shape)


def several_rows(role: str, shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"The {role} must be one row, but has shape {shape}. Pick one, as in X[0] or X.iloc[0]; "
        "explain_many serves whole data sets."
    )


def check_width(role: str, width: int | None, expected: int) -> None:
    if width is not None and width != expected:
        raise ValueError(f"The {role} has {width} columns, but the row has {expected}.")
