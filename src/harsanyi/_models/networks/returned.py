"""The tensor to explain, among all that a module returns."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from harsanyi._core.checks import listing

Part = int | str | None  # a position, a key or an attribute


def tensor_in(output: Any, part: Part = None) -> Tensor:
    """The `part` of a module's output. By default it is the whole, or its attribute `logits`."""
    found = getattr(output, "logits", output) if part is None else _chosen(output, part)
    if isinstance(found, Tensor):
        return found
    choices = [key for key, value in _parts(output).items() if isinstance(value, Tensor)]
    kind = type(output).__name__
    if isinstance(output, Tensor):
        raise ValueError(f"part is {part!r}, but the module returns one tensor. Leave part out.")
    if not choices:
        raise TypeError(
            f"The module must return a tensor, but returned a {kind} that holds none. Wrap it in "
            "a module that returns only the output to explain."
        )
    problem = "" if part is None else f", and part={part!r} is no tensor in it"
    raise TypeError(
        f"The module returned a {kind}{problem}. Choose the tensor to explain with part=, which "
        f"can be {listing(choices)}."
    )


def _chosen(output: Any, part: int | str) -> Any:
    if isinstance(part, int) and isinstance(output, Sequence):
        return output[part] if -len(output) <= part < len(output) else None
    return _parts(output).get(part)


def _parts(output: Any) -> Mapping[Any, Any]:
    if isinstance(output, Mapping):
        return output
    if isinstance(output, tuple | list):
        return dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    return getattr(output, "__dict__", {})
