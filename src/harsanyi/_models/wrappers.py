"""Sees through whatever hands a call on to another model, by what it does and not by its name.

What is found inside only describes the model. Its numbers are still checked against the outermost
object, so a wrong finding here costs a fast path, and never the answer.
"""

import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from harsanyi._models.models import is_instance

METHODS = ("predict_proba", "decision_function", "predict")  # of an estimator, the best first

# What a subclass may redefine without changing how its library predicts.
_HARMLESS = re.compile(
    r"__\w+__|_abc_impl|_?(partial_)?fit\w*|score|set_\w+|_?get_param\w+|_more_tags"
    r"|_parameter_constraints"
)


class Drawn:
    """Marks a network that runs its `module` under several fixed draws."""

    module: Any


def layers(model: Any) -> list[Any]:
    """List a model and each one inside it that its calls are handed on to, outermost first."""
    inner = _inside_module(model) if is_module(model) else delegate(model)
    return [model] if inner is None else [model, *layers(inner)]


def architecture(model: Any) -> Any:
    """Find the innermost of a model's `layers`, which has its settings and its signature."""
    return layers(model)[-1]


def has_draws(model: object) -> bool:
    return isinstance(model, Drawn)


def is_module(model: object) -> bool:
    return is_instance(model, "torch.nn", "Module")


def is_estimator(model: object) -> bool:
    return any(hasattr(model, name) for name in METHODS)


def is_fitted(model: object) -> bool:
    return bool(getattr(model, "n_features_in_", 0) or getattr(model, "tree_count_", 0))


def within_reach(function: Any, depth: int = 3) -> Iterator[Any]:
    """Yield a function's code and the objects that it holds or names, and so on for those."""
    yield function
    held: list[Any] = []
    if isinstance(function, partial):
        held = [function.func, *function.args, *function.keywords.values()]
    elif inspect.ismethod(function):
        owner = function.__self__
        held = [owner] if is_estimator(owner) else [function.__func__, *_attributes(owner)]
    elif inspect.isfunction(function):
        yield from (function.__code__, *filter(inspect.iscode, function.__code__.co_consts))
        with suppress(ValueError):  # a variable that it closes over has no value yet
            named = inspect.getclosurevars(function)
            held = [*named.nonlocals.values(), *named.globals.values()]
        held += function.__defaults__ or ()
    elif callable(function) and not isinstance(function, type) and not is_estimator(function):
        held = [type(function).__call__, *_attributes(function)]
    for part in held if depth else ():
        yield from within_reach(part, depth - 1)


def _attributes(holder: Any) -> list[Any]:
    return list(getattr(holder, "__dict__", {}).values())


def is_redefined(model: Any) -> bool:
    """Tell whether an estimator's methods may be others than those of its library's class."""
    has_own_method = any(name in getattr(model, "__dict__", ()) for name in METHODS)
    return has_own_method or _library_class(model) is not type(model)


def _library_class(model: Any) -> type:
    """Find a model's nearest class in the package that first defined how it predicts."""
    kinds = type(model).__mro__
    providers = [kind for kind in kinds if not vars(kind).keys().isdisjoint(METHODS)]
    package = _package(providers[-1] if providers else kinds[0])
    return next(kind for kind in kinds if _package(kind) == package)


def _inside_module(module: Any) -> Any:
    """Find the child that a torch module wraps, as PEFT, `compile` and `DataParallel` do.

    A wrapper takes any keyword. It has no weights but its child's, or else lends the child its
    attributes, as an adapter with a prompt of its own does.
    """
    if has_draws(module):
        return module.module
    if is_instance(module, "transformers.modeling_utils", "PreTrainedModel"):
        return None  # it takes any keyword too, for its own layers
    children = list(module.children())
    if not children or not _takes_any_keyword(module.forward):
        return None
    child = max(children, key=_weight_count)
    lenders = [kind for kind in type(module).__mro__ if "__getattr__" in vars(kind)]
    return child if len(lenders) > 1 or _weight_count(child) == _weight_count(module) else None


def _takes_any_keyword(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):  # TorchScript has no Python signature
        return False
    return any(one.kind is one.VAR_KEYWORD for one in parameters.values())


def _weight_count(module: Any) -> int:
    return sum(weight.numel() for weight in module.parameters())


def delegate(model: Any) -> Any:
    """Find the estimator whose scores a wrapper or a subclass returns untouched, if there is one.

    A copy of the model gets an echo in that estimator's place, and is called on a token. The
    token must come back, unread.
    """
    method = next((name for name in METHODS if hasattr(model, name)), None)
    if method is None or not hasattr(model, "__dict__") or hasattr(model, "__del__"):
        return None  # a copy would free what the model still uses
    for name, part in vars(model).items():
        holds = hasattr(part, method) and not isinstance(part, type) and is_fitted(part)
        if holds and _echoes(_copy_as(type(model), model, **{name: _Echo(part)}), method):
            return part if _classes(part) == _classes(model) else None
    return _as_base_class(model, method)


def _as_base_class(model: Any, method: str) -> Any:
    """Make a subclass's object one of its library's class, if the two predict alike."""
    kinds, base = type(model).__mro__, _library_class(model)
    if base is kinds[0] or any(name in vars(model) for name in METHODS):
        return None
    added = {name for kind in kinds if kind not in base.__mro__ for name in vars(kind)}
    changed = {name for name in added if hasattr(base, name) and not _HARMLESS.fullmatch(name)}
    changed |= added & set(METHODS)
    if method != "predict":
        changed.discard("predict")  # a classifier's own choice of a class is always asked for
    if not changed <= set(METHODS):
        return None
    if changed:
        try:
            echoing = type("Echoing", (base,), {name: _echo(name) for name in changed})
            twin = _copy_as(type("Twin", (kinds[0], echoing), {}), model)
        except TypeError:  # its classes admit no such order
            return None
        if not all(_echoes(twin, name) for name in changed):
            return None
    return _copy_as(base, model)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _classes(model: Any) -> list[str]:
    classes = getattr(model, "classes_", None)
    return [] if classes is None else list(map(str, classes))


def _copy_as(kind: type, model: Any, /, **changes: Any) -> Any:
    twin: Any = object.__new__(kind)
    vars(twin).update(vars(model), **changes)
    return twin


class _Opaque:
    """Stands in for a batch, and refuses to be looked at, even by `isinstance`."""

    def __getattribute__(self, name: str) -> Any:
        raise LookupError(name)


def _echo(method: str) -> Callable[..., Any]:
    """Make a method that gives back its name and its batch. With further options it does not."""
    return lambda self, batch, **options: (method, batch, any(options.values()))


class _Echo:
    """Stands in for an estimator, with echoes for its methods."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.estimator, name)
        return _echo(name).__get__(self) if name in METHODS else found


def _echoes(twin: Any, method: str) -> bool:
    token = _Opaque()
    try:
        with warnings.catch_warnings(action="ignore"):
            name, batch, has_options = getattr(twin, method)(token)
        return bool(batch is token and name == method and not has_options)
    except Exception:  # it looks at the batch, or at the answer
        return False
