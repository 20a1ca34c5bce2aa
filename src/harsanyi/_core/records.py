"""Frozen records as plain data: a JSON-ready tree, and the arrays that it names."""

from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, cast, get_args, get_type_hints

import numpy as np

from harsanyi._core.lattice import Array

T = TypeVar("T")


def flatten(record: Any, prefix: str = "") -> tuple[dict[str, Any], dict[str, Array]]:
    """The tree, in which an array stands as {"array": its name}, and the arrays by name."""
    tree: dict[str, Any] = {}
    arrays: dict[str, Array] = {}
    for field in fields(record):
        key, value = field.name, getattr(record, field.name)
        if isinstance(value, np.ndarray):
            tree[key], arrays[prefix + key] = {"array": prefix + key}, value
        elif is_dataclass(value):
            own = field.metadata.get("prefix", f"{key}.")
            tree[key], inner = flatten(value, prefix + own)
            arrays |= inner
        else:
            tree[key] = value
    return tree, arrays


def restore(kind: type[T], tree: dict[str, Any], arrays: Any) -> T:
    """Undo `flatten`. Classes come from the annotations of `kind`, never from the data."""
    values = {}
    for name, hint in _hints(cast(Any, kind)).items():
        if name not in tree:
            continue
        value = tree[name]
        if not isinstance(value, dict):
            values[name] = _tuples(value)
        elif inner := _records_in(hint):
            closest = min(inner, key=lambda option: len(value.keys() ^ _hints(option).keys()))
            values[name] = restore(closest, value, arrays)
        else:
            values[name] = arrays[value["array"]]
    return kind(**values)


def _records_in(hint: Any) -> list[Any]:
    return [option for option in (hint, *get_args(hint)) if is_dataclass(option)]


@cache
def _hints(kind: Any) -> dict[str, Any]:
    return get_type_hints(kind)


def _tuples(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value
    is_flat = {list, tuple}.isdisjoint(map(type, value))
    return tuple(value if is_flat else map(_tuples, value))
