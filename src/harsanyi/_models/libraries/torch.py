"""Torch modules: their inputs, their outputs, and the setting in which they run."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeGuard, cast

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._core.lattice import Array, Masks
from harsanyi._masking.maskers import ArrayMasker, Masker
from harsanyi._models import batches
from harsanyi._models.libraries.transformers import scores_apart
from harsanyi._models.models import Model, architecture
from harsanyi._models.networks import devices
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi._models.networks.folding import fold, is_foldable, is_untouched
from harsanyi._models.networks.returned import Part, tensor_in
from harsanyi._models.networks.selection import Selection


@dataclass(frozen=True, eq=False, kw_only=True)
class TorchModel(Model):
    """`predict` takes tensors and calls `module`; the methods give it the right setting."""

    module: nn.Module = field(repr=False)
    device: torch.device
    dtype: torch.dtype
    codes: bool = False  # it takes token ids, whether or not it has an embedding
    wrapping: tuple[Callable[..., Any], "TorchModel"] | None = None  # see `wrapped`

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    def bind(self, masker: Masker) -> Callable[[Masks], Any]:
        inputs, shortcut = self.inputs(masker), self.shortcut(masker)
        run = self._in_parts if self._gathers(masker) else self.predict

        def outputs(masks: Masks) -> Tensor:
            with self.evaluating():
                shared = None if shortcut is None else shortcut(masks)
                return tensor_in(run(inputs(masks))) if shared is None else shared

        return outputs

    def batch_for(self, masker: Masker) -> int:
        if self.on_cpu and self._may_fold(masker) and is_untouched(self.module):
            return batches.of_folded(masker, draws=bool(self.draws))
        batch = batches.of_inputs(self.batch, masker, on_cpu=self.on_cpu)
        return batch * batches.GATHERED if self._gathers(masker) else batch

    def _gathers(self, masker: Masker) -> bool:
        return self.on_cpu and not self.draws and not self.codes and batches.is_narrow(masker)

    def _in_parts(self, rows: Tensor) -> Any:
        most = min(self.batch, batches.NARROW_ROWS)
        if len(rows) <= most:
            return self.predict(rows)
        parts = rows.tensor_split(math.ceil(len(rows) / most))
        # Copies, since a module may return a buffer that its next call overwrites.
        return torch.cat([tensor_in(self.predict(part)).clone() for part in parts])

    def _may_fold(self, masker: Masker) -> TypeGuard[ArrayMasker]:
        plain = self.predict is self.module
        return plain and isinstance(masker, ArrayMasker) and is_foldable(self.module, masker)

    def shortcut(self, masker: Masker) -> Callable[[Masks], Tensor | None] | None:
        """A way to the same outputs that shares work between masks. It may decline any batch."""
        return fold(self.module, masker, self.tensor) if self._may_fold(masker) else None

    def inputs(self, masker: Masker, baseline: Tensor | None = None) -> Callable[[Masks], Any]:
        """The function from masks to a batch, which is built on the model's device."""
        if not isinstance(masker, ArrayMasker):
            return lambda masks: self._placed(masker(masks))
        masked = self.tensor(masker.baseline) if baseline is None else baseline
        return Selection(masker, self.tensor(masker.point), masked)

    def _placed(self, batch: Any) -> Any:
        """A user's own batch, on the model's device and in its floats if it is an array."""
        if isinstance(batch, Tensor):
            return devices.placed(batch, self.device, self.dtype)
        return self.tensor(batch) if isinstance(batch, np.ndarray) else batch

    def tensor(self, array: Array) -> Tensor:
        """A copy for the model. Integers stay integers only if it can look them up."""
        tables = (isinstance(p, nn.Embedding | nn.EmbeddingBag) for p in self.module.modules())
        codes = array.dtype.kind in "iu" and (self.codes or any(tables))
        dtype = torch.long if codes else self.dtype
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)

    @contextmanager
    def evaluating(self, *, gradients: bool = False) -> Iterator[None]:
        """Eval mode for a while; every part then gets its own mode back."""
        try:
            if gradients:
                with devices.differentiating(self.module):
                    yield
            else:
                with torch.no_grad(), devices.in_mode(self.module, training=False):
                    yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error  # on which the game halves its batch

    def convention(self, width: int) -> str:
        return "logits" if width > 1 else "value"

    def draw_range(self, start: int, stop: int) -> Model:
        assert isinstance(self.module, Ensemble)
        return self.with_ensemble(self.module.draw_range(start, stop))

    def replicated(self) -> Model | None:
        twin = self.module.replicated() if isinstance(self.module, Ensemble) else None
        return None if twin is None else self.with_ensemble(twin)

    def wrapped(self, wrap: Callable[["TorchModel"], Callable[..., Any]]) -> "TorchModel":
        """The adapter whose `predict` is `wrap(self)`, also after a change of draws."""
        return replace(self, predict=wrap(self), wrapping=(wrap, self))

    def with_ensemble(self, ensemble: Ensemble) -> "TorchModel":
        """The same adapter around other draws."""
        changed = replace(self, predict=ensemble, module=ensemble, draws=ensemble.rows)
        if self.wrapping is None:
            return changed
        wrap, inner = self.wrapping
        inner = inner.with_ensemble(ensemble)
        return replace(changed, predict=wrap(inner), wrapping=(wrap, inner))


def adapt_module(module: nn.Module, declared: str | None = None, part: Part = None) -> TorchModel:
    """`declared` is what the user says that it returns, or that its `part` is."""
    if isinstance(part, bool) or not isinstance(part, int | str | None):
        raise TypeError(f"part must be a position, a key or an attribute's name, but is {part!r}.")
    weight = devices.first_weight(module)
    model = TorchModel(
        module,
        type(module).__name__,
        declared or _output(module),
        width=_input_width(module),
        takes_frames=False,
        batch=batches.network_limit(on_cpu=weight.is_cpu),
        precision=devices.precision(module),
        module=module,
        device=weight.device,
        dtype=weight.dtype,
    )
    if isinstance(module, Ensemble):
        return _of_draws(model, module, declared, part)
    if part is not None:
        return replace(model, predict=_PartOf(module, part))
    if model.output == _output(module) == "probabilities" and is_untouched(module):
        # Probabilities saturate, so a last softmax is left out.
        return replace(model, predict=cast(nn.Sequential, module)[:-1], output="logits")
    return model


def _of_draws(model: TorchModel, draws: Ensemble, declared: str | None, part: Part) -> TorchModel:
    draws = draws.reading(part, declared or _output(draws.module))
    output = draws.output if declared is None else declared
    if draws.pooled and output == "probabilities":
        output = "logits"  # it returns the logarithm of their mean
    name = f"{draws.adjective} {type(draws.module).__name__}"
    return replace(model, name=name, output=output, drawn=draws.drawn).with_ensemble(draws)


@dataclass(frozen=True)
class _PartOf:
    module: nn.Module
    part: Part

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        return tensor_in(self.module(*args, **kwargs), self.part)


def _output(module: nn.Module) -> str | None:
    if scores_apart(module):
        return "value"
    last = module[-1] if type(module) is nn.Sequential and len(module) else None
    if type(last) is nn.Softmax and last.dim in (1, -1):
        return "probabilities"
    return "value" if type(last) is nn.Sigmoid else None


def _input_width(module: nn.Module) -> int | None:
    inner = architecture(module)
    first = inner[0] if type(inner) is nn.Sequential and len(inner) else inner
    return first.in_features if type(first) is nn.Linear else None
