"""Stands in for `tables.trees` while the tree reader is replaced."""

from typing import Any

RowTrees = Any


class TableTrees:
    def __init__(self, table: Any) -> None:
        pass

    def of_row(self, *arguments: Any) -> Any:
        return None
