"""Torch modules: their inputs, their outputs, and the setting in which they run."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._core.lattice import Array, Floats
from harsanyi._models import scores
from harsanyi._models.models import Model, ask_for_output, several_inputs_error
from harsanyi._models.networks import devices
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi._models.networks.returned import Part, final_activation, tensor_in
from harsanyi._models.wrappers import architecture

_CPU_ROWS, _GPU_ROWS = 4096, 65536  # the most a call
_NARROW = 32  # elements of a row that counts as narrow
_NARROW_ROWS = 2048  # of those go through at once, so that the layers stay in a CPU's cache


@dataclass(frozen=True, eq=False, kw_only=True)
class TorchModel(Model):
    """A torch module. `predict` takes tensors and calls it, and `run` gives it its setting."""

    module: nn.Module = field(repr=False)
    device: torch.device
    dtype: torch.dtype
    part: Part = None  # of what the module returns
    codes: bool = False  # it takes token ids, whether or not it has an embedding
    wrapping: tuple[Callable[..., Any], "TorchModel"] | None = None  # see `wrapped`

    @property
    def on_cpu(self) -> bool:
        return self.device.type == "cpu"

    def run(self, batch: Any) -> Any:
        inputs = self._placed(batch)
        with self.evaluating():
            if isinstance(inputs, Tensor) and self.takes_in_parts(inputs.shape[1:]):
                return _in_parts(self._called, inputs, min(self.batch, _NARROW_ROWS))
            return tensor_in(self._called(inputs))

    def run_untouched(self, raw: Any) -> Any:
        """Call the module on a tensor, or on a tokenizer's or a processor's tensors by name."""
        with self.evaluating():
            if self.untouched is not None:
                return self.untouched(raw)
            if not isinstance(raw, Mapping):
                return tensor_in(self.module(self._placed(raw)), self.part)
            named = {name: self._placed(value) for name, value in raw.items()}
            return tensor_in(self.module(**named), self.part)

    def takes_in_parts(self, shape: tuple[int, ...]) -> bool:
        """Tell whether inputs of this shape are rows so short that a batch is run in parts."""
        is_narrow = len(shape) == 1 and shape[0] <= _NARROW
        return is_narrow and self.on_cpu and not self.draws and not self.codes

    def _called(self, inputs: Any) -> Any:
        try:
            return self.predict(inputs)
        except TypeError as error:
            if len(needed := _required_arguments(architecture(self.module))) < 2:
                raise
            raise several_inputs_error(f"{self.name} takes {' and '.join(needed)}") from error

    def _placed(self, batch: Any) -> Any:
        """Move an array or a tensor to the model's device and floats. Leave other batches."""
        if isinstance(batch, Tensor):
            return devices.placed(batch, self.device, self.dtype)
        return self.tensor(batch) if isinstance(batch, np.ndarray) else batch

    def tensor(self, array: Array) -> Tensor:
        """Copy an array for the model. Integers stay integers only if it can look them up."""
        tables = (isinstance(p, nn.Embedding | nn.EmbeddingBag) for p in self.module.modules())
        codes = array.dtype.kind in "iu" and (self.codes or any(tables))
        dtype = torch.long if codes else self.dtype
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)

    @contextmanager
    def evaluating(self, *, gradients: bool = False) -> Iterator[None]:
        """Set eval mode for a while; every part then gets its own mode back."""
        try:
            if gradients:
                with devices.differentiating(self.module):
                    yield
            else:
                with torch.no_grad(), devices.in_mode(self.module, training=False):
                    yield
        except torch.OutOfMemoryError as error:
            raise MemoryError(str(error)) from error  # on which the game halves its batch

    def apparent_output(self, outputs: Array, batch_of: Callable[[], Any]) -> str:
        """Take several outputs as logits, unless their values or their last operator deny it."""
        count, problem = outputs.shape[-1], _problem_type(self.module, outputs.shape[-1])
        if outputs.dtype.kind in "iu":
            raise ask_for_output(f"{self.name} returns whole numbers, which may be classes.")
        if count == 1 or problem == "regression":
            return "value"
        if scores.adds_to_one(outputs, 4 * count * (self.precision or 0.0)):
            return "probabilities"  # a softmax inside the module
        activation = None
        is_pooled = isinstance(self.module, Ensemble) and self.module.pooled
        network = self.module.module if isinstance(self.module, Ensemble) else self.module
        ends_linear = type(_last_layers(network)[-1]) is nn.Linear
        is_bounded = (outputs >= 0).all() or (outputs <= 0).all() or (abs(outputs) <= 1).all()
        if not ends_linear and (is_pooled or is_bounded):
            one = self.with_ensemble(cast(Ensemble, self.module).per_draw(1)) if is_pooled else self
            activation = final_activation(lambda: torch.as_tensor(one.run(batch_of())))
        if activation in ("sigmoid", "hardsigmoid") and not is_pooled:
            return "separate probabilities"
        if activation is not None:
            raise ask_for_output(f"The {count} outputs of {self.name} come from its {activation}.")
        return "separate logits" if problem == "multi_label_classification" else "logits"

    def draw_range(self, start: int, stop: int) -> Model:
        assert isinstance(self.module, Ensemble)
        return self.with_ensemble(self.module.draw_range(start, stop))

    def replicated(self) -> Model | None:
        twin = self.module.replicated() if isinstance(self.module, Ensemble) else None
        return None if twin is None else self.with_ensemble(twin)

    def wrapped(self, wrap: Callable[["TorchModel"], Callable[..., Any]]) -> "TorchModel":
        """Make the model whose `predict` is `wrap(self)`, also after a change of draws."""
        return replace(self, predict=wrap(self), wrapping=(wrap, self))

    def with_ensemble(self, ensemble: Ensemble) -> "TorchModel":
        """Put other draws in place of the model's own."""
        changed = replace(self, predict=ensemble, module=ensemble, draws=ensemble.rows)
        if self.wrapping is None:
            return changed
        wrap, inner = self.wrapping
        inner = inner.with_ensemble(ensemble)
        return replace(changed, predict=wrap(inner), wrapping=(wrap, inner))


def adapt_module(module: nn.Module, declared: str | None = None, part: Part = None) -> TorchModel:
    """Adapt a module. `declared` is what the user says that it returns, or that its `part` is."""
    if isinstance(part, bool) or not isinstance(part, int | str | None):
        raise TypeError(f"part must be a position, a key or an attribute's name, but is {part!r}.")
    weight = devices.first_weight(module)
    model = TorchModel(
        module,
        type(module).__name__,
        declared,
        width=_input_width(module),
        takes_frames=False,
        batch=_CPU_ROWS if weight.is_cpu else _GPU_ROWS,
        precision=devices.precision(module),
        module=module,
        device=weight.device,
        dtype=weight.dtype,
    )
    if isinstance(module, Ensemble):
        return _of_draws(model, module, declared, part)
    if part is not None:
        model = replace(model, predict=partial(_part_of, module, part), part=part)
    if (rows := _exported_rows(module)) is not None:
        return replace(model, predict=partial(_in_fixed_batches, model.predict, rows))
    return _before_last_layer(model) if part is None else model


def _before_last_layer(model: TorchModel) -> TorchModel:
    """Leave out a last softmax, or a sigmoid over several outputs, since probabilities saturate."""
    shares = _last_layer_output(model.module)
    if shares is None or model.output not in (None, "probabilities"):
        return model
    if not is_untouched(model.module):
        return replace(model, output=shares)
    inverse: Callable[[Floats], Array] = scores.softmax
    if shares != "probabilities":
        inverse = scores.logistic
    return replace(
        model,
        predict=cast(nn.Sequential, model.module)[:-1],
        output=shares.replace("probabilities", "logits"),
        inverse_link=inverse,
    )


def _of_draws(model: TorchModel, draws: Ensemble, declared: str | None, part: Part) -> TorchModel:
    is_apart = _problem_type(draws) in ("regression", "multi_label_classification")
    shares = _last_layer_output(draws.module)
    # Labels that do not exclude each other are averaged one by one, as values are.
    known = "value" if is_apart or shares == "separate probabilities" else shares
    draws = draws.reading(part, declared or known)
    output = draws.output if declared is None else declared
    if draws.pooled and output == "probabilities":
        output = "logits"  # it returns the logarithm of their mean
    name = f"{draws.adjective} {type(draws.module).__name__}"
    return replace(model, name=name, output=output, drawn=draws.drawn).with_ensemble(draws)


def is_untouched(module: nn.Module) -> bool:
    """Tell whether calling `module` runs its classes' own code in its own floats, and no more."""
    registry = nn.modules.module
    if registry._global_forward_hooks or registry._global_forward_pre_hooks:  # noqa: SLF001
        return False
    if torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda"):
        return False
    return not any(
        part._forward_hooks or part._forward_pre_hooks or "forward" in vars(part)  # noqa: SLF001
        for part in devices.parts_of(module)
    )


def _part_of(module: nn.Module, part: Part, *args: Any, **kwargs: Any) -> Tensor:
    return tensor_in(module(*args, **kwargs), part)


def _in_parts(predict: Callable[[Tensor], Any], rows: Tensor, most: int) -> Tensor:
    if len(rows) <= most:
        return tensor_in(predict(rows))
    parts = rows.tensor_split(math.ceil(len(rows) / most))
    # Copies, since a module may return a buffer that its next call overwrites.
    return torch.cat([tensor_in(predict(part)).clone() for part in parts])


def _exported_rows(module: nn.Module) -> int | None:
    """Read the batch size that an exported graph insists on, if it has one."""
    graph = getattr(architecture(module), "graph", None)
    if not isinstance(graph, torch.fx.Graph):
        return None
    example = next((n.meta.get("val") for n in graph.nodes if n.op == "placeholder"), None)
    rows = next(iter(getattr(example, "shape", ())), None)
    return rows if isinstance(rows, int) else None


def _in_fixed_batches(predict: Callable[[Tensor], Any], size: int, rows: Tensor) -> Tensor:
    """Run rows `size` at a time, and fill the last batch up with copies of the last row."""
    picks = torch.arange(math.ceil(len(rows) / size) * size).clamp_max(len(rows) - 1)
    parts = [tensor_in(predict(rows[some])).reshape(size, -1) for some in picks.split(size)]
    return torch.cat(parts)[: len(rows)]


def _required_arguments(module: nn.Module) -> list[str]:
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except ValueError:  # TorchScript has no Python signature
        return []
    named = (one for one in parameters if one.kind is one.POSITIONAL_OR_KEYWORD)
    return [one.name for one in named if one.default is one.empty]


def _problem_type(module: nn.Module, count: int | None = None) -> str | None:
    """Read what a transformers head anywhere inside was trained for, if it has `count` outputs."""
    configs: Iterator[Any] = (
        getattr(part, "config", None) for part in architecture(module).modules()
    )
    heads = (config for config in configs if getattr(config, "problem_type", None))
    return next((head.problem_type for head in heads if count in (None, head.num_labels)), None)


def _last_layers(module: nn.Module) -> list[nn.Module]:
    """List the last two layers of a `Sequential`, or else the module itself."""
    return list(module)[-2:] if type(module) is nn.Sequential and len(module) else [module]


def _last_layer_output(module: nn.Module) -> str | None:
    """Tell what the last layer of a `Sequential` gives, if it is several probabilities."""
    *before, last = _last_layers(module)
    if before and type(last) is nn.Softmax and last.dim in (1, -1):
        return "probabilities"
    has_several = bool(before) and getattr(before[-1], "out_features", 1) > 1
    return "separate probabilities" if type(last) is nn.Sigmoid and has_several else None


def _input_width(module: nn.Module) -> int | None:
    inner = architecture(module)
    first = inner[0] if type(inner) is nn.Sequential and len(inner) else inner
    return first.in_features if type(first) is nn.Linear else None
