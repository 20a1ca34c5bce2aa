"""Torch modules. Device, dtype, eval mode and gradients are settled here and nowhere else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeGuard, cast

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._core.checks import precision_of
from harsanyi._core.lattice import Array, Masks
from harsanyi._inputs.maskers import ArrayMasker, Masker
from harsanyi._inputs.models import ELEMENTS, Model, fitting
from harsanyi._inputs.networks.ensemble import Ensemble, logits_of
from harsanyi._inputs.networks.folding import fold, is_foldable, is_untouched, parts_of
from harsanyi._inputs.networks.selection import Selection

_FOLDED = 16384  # masks a call on a CPU, over which the cost of folding is spread
_NARROW = 32  # elements of a row, up to which
_GATHERED = 4  # batches of the module are built and scored as one, since each has a fixed cost


@dataclass(frozen=True, eq=False, kw_only=True)
class TorchModel(Model):
    """`predict` takes tensors and calls `module`; the methods give it the right setting."""

    module: nn.Module = field(repr=False)
    device: torch.device
    dtype: torch.dtype
    codes: bool = False  # it takes token ids, whether or not it has an embedding

    def bind(self, masker: Masker) -> Callable[[Masks], Any]:
        inputs, shortcut = self.inputs(masker), self.shortcut(masker)
        run = self._in_parts if self._gathers(masker) else self.predict

        def outputs(masks: Masks) -> Tensor:
            with self.evaluating():
                shared = None if shortcut is None else shortcut(masks)
                return logits_of(run(inputs(masks))) if shared is None else shared

        return outputs

    def batch_for(self, masker: Masker) -> int:
        if self.device.type != "cpu":
            return min(self.batch, fitting(masker, 16 * ELEMENTS))
        if self._may_fold(masker) and is_untouched(self.module):
            # No input is built, unless a hook comes later.
            return min(_FOLDED // (4 if self.draws else 1), fitting(masker, 4 * ELEMENTS))
        return super().batch_for(masker) * (_GATHERED if self._gathers(masker) else 1)

    def _gathers(self, masker: Masker) -> bool:
        if not isinstance(masker, ArrayMasker) or self.draws or self.codes:
            return False
        return self.device.type == "cpu" and masker.point.ndim == 1 and masker.point.size <= _NARROW

    def _in_parts(self, rows: Tensor) -> Any:
        if len(rows) <= self.batch:
            return self.predict(rows)
        parts = rows.tensor_split(-(-len(rows) // self.batch))
        # Copies, since a module may return a buffer that its next call overwrites.
        return torch.cat([logits_of(self.predict(part)).clone() for part in parts])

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
            return batch.to(self.device, self.dtype if batch.is_floating_point() else None)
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
        modes = [(part, getattr(part, "training", False)) for part in parts_of(self.module)]
        switched = any(training for _, training in modes)
        cudnn = torch.backends.cudnn.enabled
        try:
            if switched:
                self.module.eval()
            if gradients and any(isinstance(part, nn.RNNBase) for part in self.module.modules()):
                torch.backends.cudnn.enabled = False  # it has no recurrent backward in eval mode
            with torch.set_grad_enabled(gradients):
                yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error  # on which the game halves its batch
        finally:
            if torch.backends.cudnn.enabled != cudnn:
                torch.backends.cudnn.enabled = cudnn
            for part, training in modes if switched else ():  # parents first, since train recurses
                if part.training != training:
                    part.train(training)

    def convention(self, width: int) -> str:
        return "logits" if width > 1 else "value"

    def draw_range(self, start: int, stop: int) -> Model:
        assert isinstance(self.module, Ensemble)
        return self.with_ensemble(self.module.draw_range(start, stop))

    def replicated(self) -> Model | None:
        twin = self.module.replicated() if isinstance(self.module, Ensemble) else None
        return None if twin is None else self.with_ensemble(twin)

    def with_ensemble(self, ensemble: Ensemble) -> "TorchModel":
        """The same adapter around other draws. One whose `predict` is no module overrides it."""
        return replace(self, predict=ensemble, module=ensemble, draws=ensemble.rows)


def adapt_module(module: nn.Module, declared: str | None = None) -> TorchModel:
    """`declared` is what the user says that it returns."""
    tensors = chain(module.parameters(), module.buffers())
    weight = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    output = declared or _output(module)
    # Probabilities saturate, so a last softmax is left out.
    before_softmax = output == _output(module) == "probabilities" and is_untouched(module)
    model = TorchModel(
        cast(nn.Sequential, module)[:-1] if before_softmax else module,
        type(module).__name__,
        "logits" if before_softmax else output,
        width=_input_width(module),
        takes_frames=False,
        batch=4096 if weight.device.type == "cpu" else 65536,
        precision=precision_of(weight),
        module=module,
        device=weight.device,
        dtype=weight.dtype,
    )
    if isinstance(module, Ensemble):
        return replace(model, name=f"Bayesian {type(module.module).__name__}", draws=module.rows)
    return model


def _output(module: nn.Module) -> str | None:
    if isinstance(module, Ensemble):
        return "value" if module.regression else "logits"
    last = module[-1] if type(module) is nn.Sequential and len(module) else None
    if type(last) is nn.Softmax and last.dim in (1, -1):
        return "probabilities"
    return "value" if type(last) is nn.Sigmoid else None


def _input_width(module: nn.Module) -> int | None:
    inner = module.module if isinstance(module, Ensemble) else module
    first = inner[0] if type(inner) is nn.Sequential and len(inner) else inner
    return first.in_features if type(first) is nn.Linear else None
