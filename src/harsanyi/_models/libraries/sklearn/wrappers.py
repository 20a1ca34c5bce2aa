"""Estimators that hold others. They are found by looking inside, whatever the wrapper is."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from harsanyi._models.estimators import Estimator, after, class_labels
from harsanyi._models.libraries import boosters
from harsanyi._models.libraries.sklearn import steps
from harsanyi._models.models import Model, is_instance

Describe = Callable[[Any, Sequence[Any]], Estimator]  # of an estimator of any library


def fitted_on(model: Any, own: Model) -> Model:
    """`own`, with the columns that the estimator says it was fitted on."""
    names, width = getattr(model, "feature_names_in_", None), getattr(model, "n_features_in_", None)
    columns = None if names is None else tuple(map(str, names))
    return replace(
        own,
        columns=columns,
        width=width,
        takes_frames=bool(columns) or not width,
        categorical=tuple(steps.code_columns(model, width or 0)),
    )


def _parts(model: Any) -> Iterator[Any]:
    """The fitted estimators among a model's attributes, and in their lists and dictionaries."""
    waiting = list(getattr(model, "__dict__", {}).values())
    for value in waiting:  # which grows
        if isinstance(value, list | tuple | dict) and len(value) <= 10_000:
            held = value.values() if isinstance(value, dict) else value
            waiting += [item for item in held if hasattr(item, "fit") or _is_holder(item)]
        elif hasattr(value, "fit") and not isinstance(value, type):
            yield from [value] if _is_fitted(value) else ()
        elif _is_holder(value):
            waiting += vars(value).values()


def _is_holder(value: Any) -> bool:
    """Whether it is one of scikit-learn's own records, such as a calibrated fold."""
    return bool(steps.class_name(value)) and hasattr(value, "predict_proba")


def _is_fitted(model: Any) -> bool:
    return bool(getattr(model, "n_features_in_", 0) or getattr(model, "tree_count_", 0))


def with_parts(
    model: Any, whole: Estimator, examples: Sequence[Any], describe_any: Describe
) -> Estimator:
    """A wrapper reads its columns as the estimators do to which it hands them."""
    own = whole.own
    subsets = getattr(model, "estimators_features_", None)  # of bagging
    keeps_votes = steps.class_name(model) not in ("", "CalibratedClassifierCV")
    coded, categories = set(own.categorical), dict(own.categories)
    for i, part in enumerate(_parts(model)):
        described = _described_part(part, examples, describe_any)
        if described is None:
            continue
        inner = described.own
        if keeps_votes and described.raw is None:
            own = replace(own, floor=own.floor or inner.floor)
        if inner.columns and not own.columns and inner.width == own.width:
            own = replace(own, columns=inner.columns, takes_frames=True)
        places = _places(own, inner, examples)
        if subsets is not None:
            places = subsets[i % len(subsets)].tolist()
        if places:
            coded.update(places[j] for j in inner.categorical)
            own = replace(own, missing=own.missing if inner.missing is None else inner.missing)
        if places and steps.class_name(model):  # other wrappers may rename categories on the way
            categories |= {places[j]: known for j, known in inner.categories.items()}
    own = replace(own, categorical=tuple(sorted(coded)), categories=categories)
    whole = replace(whole, own=own)
    prepare = partial(boosters.with_categories, categories=categories)
    return after(prepare, whole) if categories else whole


def _described_part(part: Any, examples: Sequence[Any], describe_any: Describe) -> Estimator | None:
    """None for a part that could not be explained alone."""
    if not hasattr(part, "predict"):
        step = Model(getattr(part, "transform", part.fit), type(part).__name__)
        return Estimator(fitted_on(part, step))
    try:
        return describe_any(part, examples)
    except ValueError:
        return None


def _places(outer: Model, inner: Model, examples: Sequence[Any]) -> list[int]:
    """The wrapper's column for each of a part's, or none if the part was fitted on other data.

    A wrapper that does not state its columns gets the background's, or else the row's.
    """
    data = next((example for example in reversed(examples) if example is not None), ())
    labels = outer.columns or (() if outer.width else tuple(map(str, boosters.labels_of(data))))
    if labels and inner.columns:
        place = {name.replace(" ", "_"): j for j, name in enumerate(labels)}
        wanted = [name.replace(" ", "_") for name in inner.columns]
        return [place[name] for name in wanted] if set(wanted) <= set(place) else []
    width = outer.width or len(labels) or getattr(data, "shape", [0])[-1]
    return list(range(width)) if width == inner.width else []


def on_categories(method: Callable[[Any], Any], categories: boosters.Categories, batch: Any) -> Any:
    return method(boosters.with_categories(batch, categories))


class _Echo:
    """Stands in for an estimator, and gives back what its methods are given."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.estimator, name)
        is_method = name in ("predict", "predict_proba", "decision_function")
        return (lambda batch, **options: (name, batch)) if is_method else found


def delegate_of(model: Any) -> Any:
    """The estimator whose scores a wrapper hands on untouched, as a search does its best one.

    A copy of the wrapper is given a stand-in for the estimator, and a token in place of data.
    """
    if not is_instance(model, "sklearn.base", "MetaEstimatorMixin") and not _is_frozen(model):
        return None
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    for name, part in vars(model).items():
        if not hasattr(part, method) or not _is_fitted(part):
            continue
        twin, token = object.__new__(type(model)), object()
        vars(twin).update(vars(model), **{name: _Echo(part)})
        try:
            with warnings.catch_warnings(action="ignore"):  # of what the token lacks
                echoed = getattr(twin, method)(token)
        except Exception:  # it looks at the data
            continue
        if isinstance(echoed, tuple) and echoed == (method, token):
            return part if class_labels(part) == class_labels(model) else None
    return None


def _is_frozen(model: Any) -> bool:
    return is_instance(model, "sklearn.frozen", "FrozenEstimator")
