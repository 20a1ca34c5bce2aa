"""What a torch module returns: which tensor is explained, and which operator made it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from harsanyi._core.checks import listing

Part = int | str | None  # a position, a key or an attribute
# After these, outputs are bounded, and so are no logits. 1 / (1 + exp(-x)) ends in "reciprocal".
_ACTIVATIONS = {"exp", "hardsigmoid", "log_sigmoid", "reciprocal", "relu", "sigmoid", "softplus"}
_ACTIVATIONS |= {"hardtanh", "tanh"}
_PRODUCTS = {"addmm", "bmm", "convolution", "linear", "mm"}  # which may just hand an activation on
_SMALL = 1 << 16  # elements in a tensor that may hold one input's outputs


def tensor_in(output: Any, part: Part = None) -> Tensor:
    """Take the `part` of a module's output. By default it is the whole, or its `logits`."""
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


def final_activation(call: Callable[[], Tensor]) -> str | None:
    """Name the activation that gave all the numbers which `call` returns, if one did.

    The operators are watched as they run, so it is found in any module, whether that was written
    by hand, scripted or exported.
    """
    with _Recorder() as recorder:
        returned = call()
    for name, results in reversed(recorder.results.items()):
        if torch.isin(returned, torch.cat(results).to(returned)).all():
            return name if name in _ACTIVATIONS else None
    last = next(reversed(recorder.results), "")
    is_scaled = last in _ACTIVATIONS and len(recorder.results[last][-1]) == returned.numel()
    return f"scaled {last}" if is_scaled else None


class _Recorder(TorchDispatchMode):
    """Keeps the results of activations and of products, with the one that ran last at the end."""

    def __init__(self) -> None:
        super().__init__()
        self.results: dict[str, list[Tensor]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would import torch's compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__.strip("_").removesuffix("_forward")
        if name in _ACTIVATIONS | _PRODUCTS:
            values = result[0] if isinstance(result, tuple) else result
            if values.numel() <= _SMALL:
                self.results[name] = [*self.results.pop(name, ()), values.flatten().clone()]
        return result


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
