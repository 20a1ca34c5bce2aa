"""Where a network computes, in which floats, and in which mode. Nothing else asks a device."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from harsanyi._core.checks import precision_of

Network = TypeVar("Network", bound=nn.Module)

_TF32 = 2.0**-10  # it keeps float16's ten bits of mantissa
_CONVOLUTIONS = (
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)


def first_weight(module: nn.Module) -> Tensor:
    """Find the tensor whose device and dtype the module's inputs take."""
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))


def device_of(module: nn.Module) -> torch.device:
    return first_weight(module).device


def on_best_device(module: Network) -> Network:
    """Move a network that we loaded to the GPU, if any. A user's own stays where it is."""
    return module.cuda() if torch.cuda.is_available() else module


def placed(batch: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """Move `batch` to the device. Floats take `dtype` first, since MPS has no float64."""
    if batch.is_floating_point():
        batch = batch.to(dtype)
    return batch.to(device)


def in_float64(values: Tensor) -> Tensor:
    """Convert to float64, with the gradient. MPS has none, so there it moves to the CPU."""
    return values.cpu().double() if values.is_mps else values.double()


def precision(module: nn.Module) -> float:
    """Find the relative spacing of the floats in which the module computes."""
    weight = first_weight(module)
    if weight.is_cuda and weight.dtype == torch.float32:
        ampere_or_later = torch.cuda.get_device_capability(weight.device)[0] >= 8
        if ampere_or_later and allows_tf32(module):
            return _TF32
    return precision_of(weight)


def allows_tf32(module: nn.Module) -> bool:
    """Tell whether torch's flags let CUDA round the inputs of some layer's products to TF32.

    By default they do for convolutions and recurrent layers, and not for matrix products.
    """
    cudnn: Any = torch.backends.cudnn
    if _is_tf32(torch.backends.cuda.matmul):
        return True
    if not cudnn.enabled:
        return False
    if _has(module, _CONVOLUTIONS) and _is_tf32(getattr(cudnn, "conv", cudnn)):
        return True
    return _has(module, nn.RNNBase) and _is_tf32(getattr(cudnn, "rnn", cudnn))


def _is_tf32(backend: Any) -> bool:
    """Read a backend's flag. From torch 2.9, `allow_tf32` raises once its successor is set."""
    if torch.__version__ < "2.9":
        return bool(backend.allow_tf32)
    return bool(backend.fp32_precision == "tf32")


def _has(module: nn.Module, kind: type | tuple[type, ...]) -> bool:
    return any(isinstance(part, kind) for part in module.modules())


def parts_of(module: nn.Module) -> list[nn.Module]:
    """List `module.modules()`, parents first, quickly enough for every batch."""
    parts, seen = [module], {id(module), id(None)}
    for part in parts:
        for child in part._modules.values():  # noqa: SLF001
            if id(child) not in seen:
                seen.add(id(child))
                parts.append(child)  # type: ignore[arg-type]
    return parts


@contextmanager
def in_mode(module: nn.Module, *, training: bool) -> Iterator[None]:
    """Set training or eval mode for a while; every part then gets its own mode back."""
    modes = [(part, getattr(part, "training", False)) for part in parts_of(module)]
    if all(mode == training for _, mode in modes):
        yield
        return
    try:
        _set_mode(module, training)
        yield
    finally:
        for part, mode in modes:  # parents first, since `train` recurses
            if getattr(part, "training", False) != mode:
                _set_mode(part, mode)


def _set_mode(module: nn.Module, training: bool) -> None:
    try:
        module.train() if training else module.eval()
    except NotImplementedError:  # it holds an exported graph, whose mode is fixed
        module.training = training
        for child in module.children():
            _set_mode(child, training)


@contextmanager
def differentiating(module: nn.Module) -> Iterator[None]:
    """Allow gradients in eval mode, which cuDNN refuses for a recurrent layer."""
    with without_cudnn_rnn(module), torch.enable_grad(), in_mode(module, training=False):
        yield


@contextmanager
def without_cudnn_rnn(module: nn.Module) -> Iterator[None]:
    """Switch cuDNN off for a while, if the module has a recurrent layer.

    `torch.backends.cudnn.flags` would also reset every flag that it is not given.
    """
    switch = torch.backends.cudnn.enabled and _has(module, nn.RNNBase)
    try:
        if switch:
            torch.backends.cudnn.enabled = False
        yield
    finally:
        if switch:
            torch.backends.cudnn.enabled = True


@contextmanager
def private_random_state(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed what takes no generator (dropout, initialisers, loaders), then restore torch's state."""
    kind = "cpu" if device is None else device.type
    indices = [] if device is None or kind == "cpu" else [device.index or 0]
    with torch.random.fork_rng(indices, device_type=kind if indices else "cuda"):
        torch.default_generator.manual_seed(seed)
        if kind == "cuda":
            torch.cuda.default_generators[indices[0]].manual_seed(seed)
        elif kind == "mps":
            torch.mps.manual_seed(seed)
        yield
