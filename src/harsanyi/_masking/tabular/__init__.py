"""Moved to `tables`."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "tabular":
        raise AttributeError(name)
    from harsanyi._masking.tables.game import tabular

    return tabular
