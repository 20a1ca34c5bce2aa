"""statsmodels' fitted regressions, GLMs and discrete models, from formulas or from arrays."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from harsanyi._core.lattice import Array, Floats
from harsanyi._models import frames
from harsanyi._models.estimators import Estimator
from harsanyi._models.models import Model, is_instance
from harsanyi._models.scores import INVERSE_LINKS

_DISCRETE = "statsmodels.discrete.discrete_model"
_TRIED = np.array([[-0.9], [0.3], [0.8]])  # raw scores, on which links differ
_LEVEL = re.compile(r"^.+?\[(.*)\]$")  # the column of one class
# A name in a formula: quoted by Q("...") or by backticks, or bare.
_NAME = re.compile(r"""Q\(\s*(['"])(.*?)\1\s*\)|`(.*?)`|([^\W\d]\w*)(?![\w(])""")


def owns(model: Any) -> bool:
    kinds = (("base.wrapper", "ResultsWrapper"), ("base.model", "Results"), ("base.model", "Model"))
    return any(is_instance(model, f"statsmodels.{module}", name) for module, name in kinds)


def describe(results: Any, examples: Sequence[Any]) -> Estimator:
    """Describe what a model's `fit` returns. Offsets and exposures are zero, as in `predict`."""
    if is_instance(results, "statsmodels.base.model", "Model"):
        raise ValueError(f"This {type(results).__name__} is not fitted. Pass what its fit returns.")
    model = results.model
    if getattr(model, "exog_names", None) is None or _is_time_series(model):
        raise ValueError(
            f"{type(model).__name__} does not predict from rows alone. Pass a function from a "
            "batch of rows to numbers."
        )
    inverse_link = _inverse_link(model)
    labels = _labels(model)
    is_binary = is_instance(model, _DISCRETE, "BinaryModel") or _is_binomial(model)
    own = Model(
        results.predict,
        type(model).__name__,
        "probabilities" if labels or is_binary else "value",
        labels=labels,
        **_columns_of(model),
    )
    if is_instance(model, "statsmodels.regression.linear_model", "RegressionModel"):
        return Estimator(own, results.predict, "identity")
    if inverse_link is None:
        return Estimator(own)
    link = next((name for name in INVERSE_LINKS if _is_link(name, inverse_link)), None)
    return Estimator(own, partial(results.predict, which="linear"), link, inverse_link)


def _is_time_series(model: Any) -> bool:
    return is_instance(model, "statsmodels.tsa.base.tsa_model", "TimeSeriesModel")


def _is_binomial(model: Any) -> bool:
    family = getattr(model, "family", None)
    return is_instance(family, "statsmodels.genmod.families.family", "Binomial")


def _inverse_link(model: Any) -> Callable[[Floats], Array] | None:
    if is_instance(model, _DISCRETE, "MultinomialModel"):
        return INVERSE_LINKS["logit"]
    if is_instance(model, _DISCRETE, "BinaryModel"):
        return model.cdf  # type: ignore[no-any-return]
    if is_instance(model, "statsmodels.genmod.generalized_linear_model", "GLM"):
        return model.family.link.inverse  # type: ignore[no-any-return]
    # The means of zero-inflated, truncated and hurdle models are no function of one sum.
    is_plain = type(model).__module__ == _DISCRETE and is_instance(model, _DISCRETE, "CountModel")
    return INVERSE_LINKS["log"] if is_plain else None


def _is_link(name: str, inverse_link: Callable[[Floats], Array]) -> bool:
    """Recognise a link by its values, since statsmodels derives every CDF link from its logit."""
    with np.errstate(all="ignore"):
        return np.allclose(inverse_link(_TRIED), INVERSE_LINKS[name](_TRIED))


def _labels(model: Any) -> tuple[Any, ...] | None:
    """Read the classes of a multinomial or an ordered model, or of a binomial one on words."""
    names = model.data.ynames
    if _is_binomial(model) and np.shape(names) == (2,) and all(map(_LEVEL.fullmatch, names)):
        # A formula makes a column of each class, and the model predicts the first one's share.
        return _named_classes(model, names[::-1])
    if is_instance(model, _DISCRETE, "MultinomialModel"):
        return _named_classes(model, model._ynames_map.values())  # noqa: SLF001
    if is_instance(model, "statsmodels.miscmodels.ordinal_model", "OrderedModel"):
        return tuple(np.asarray(model.labels).tolist())
    return None


def _named_classes(model: Any, names: Collection[Any]) -> tuple[Any, ...]:
    """Restore the classes, which the model holds as text: as "c", or as "y[c]" for the column y."""
    texts = [_LEVEL.sub(r"\1", frames.text(name)) for name in names]
    frame, given = getattr(model.data, "frame", {}), model.data.orig_endog
    outcome = _names_in(str(getattr(model, "formula", "")).partition("~")[0])
    given = next((frame[name] for name in outcome if name in frames.labels_of(frame)), given)
    values = {frames.text(value): value for value in set(np.ravel(given).tolist())}
    return tuple(values.get(text, text) for text in texts)


def _columns_of(model: Any) -> dict[str, Any]:
    """Read the columns that a model takes, as fields of `Model`."""
    data = model.data
    if not hasattr(model, "formula"):
        given = getattr(data, "orig_exog", None)
        columns = tuple(map(str, frames.labels_of(given))) if frames.is_frame(given) else None
        return {"columns": columns, "width": getattr(data.exog, "shape", [None])[-1]}
    specs = (
        getattr(of, name, None) for of in (model, data) for name in ("model_spec", "design_info")
    )
    factors = _factors(next(spec for spec in specs if spec is not None))
    mentioned = {name for code in factors for name in _names_in(code)}
    labels = frames.labels_of(getattr(data, "frame", None))
    columns = tuple(str(label) for label in labels if str(label) in mentioned)
    if not columns:  # the results were saved without their data
        return {}
    categories = {}
    for code, known in factors.items():
        read = [name for name in _names_in(code) if name in columns]
        # Only a bare column, or one in C(...), has the factor's categories as its own values.
        bare = re.sub(r"^C\((.*?)(,.*)?\)$", r"\1", code).strip()
        if known is not None and len(read) == 1 and _NAME.fullmatch(bare):
            categories[columns.index(read[0])] = known
    coded = tuple(sorted(categories))
    known_columns = {"categorical": coded, "categories": categories, "rejecting": coded}
    return {"columns": columns, "width": len(columns), **known_columns}


def _factors(spec: Any) -> dict[str, Sequence[Any] | None]:
    """Map the code of each factor in a formula to its categories, if it has any."""
    if hasattr(spec, "factor_infos"):  # patsy's
        return {factor.name(): info.categories for factor, info in spec.factor_infos.items()}
    states = {code: state.get("categories") for code, (_, state) in spec.encoder_state.items()}
    return dict.fromkeys(map(str, spec.factors)) | states


def _names_in(code: str) -> list[str]:
    return [quoted or ticked or bare for _, quoted, ticked, bare in _NAME.findall(code)]
