"""Rows of a table under masks, as arrays, tensors or sparse matrices."""

from dataclasses import dataclass, replace
from typing import Any

from harsanyi._core import wording
from harsanyi._core.lattice import Masks
from harsanyi._core.subject import Scalar, Subject, scalar
from harsanyi._inputs.maskers import ArrayMasker, tensor_like


@dataclass(frozen=True, eq=False, kw_only=True)
class RowMasker(ArrayMasker):
    names: tuple[str, ...]  # of the variables
    columns: tuple[str, ...]
    like: Any = None  # a tensor or sparse matrix, whose form the batches take

    def __call__(self, masks: Masks) -> Any:
        batch = super().__call__(masks)
        if self.like is None:
            return batch
        if hasattr(self.like, "tocsr"):
            return type(self.like)(batch)
        return tensor_like(batch, self.like)

    def cells(self) -> tuple[list[Any], list[Any]]:
        """Each column's value in the row, and in the baseline."""
        return self.point.tolist(), self.baseline.tolist()

    def describe(self, subject: Subject) -> Subject:
        members: list[list[int]] = [[] for _ in self.names]
        for column, variable in enumerate(self.owner.tolist()):
            if variable >= 0:
                members[variable].append(column)
        values, baselines = (tuple(self._value(row, m) for m in members) for row in self.cells())
        return replace(subject, values=values, baselines=baselines)

    def _value(self, row: list[Any], members: list[int]) -> Scalar:
        cells = [scalar(row[column]) for column in members]
        if len(cells) == 1:
            return cells[0]
        if cells.count(1) == 1 and cells.count(0) == len(cells) - 1:
            return self.columns[members[cells.index(1)]]
        shown = [wording.value_text(cell) for cell in cells[:4]] + ["…"] * (len(cells) > 4)
        return f"({', '.join(shown)})"
