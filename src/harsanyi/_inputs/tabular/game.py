"""`tabular`: a model, a row and a baseline, joined into a game."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from harsanyi._core import checks
from harsanyi._core.game import Game, as_game
from harsanyi._core.subject import Subject
from harsanyi._inputs.adapt import adapt
from harsanyi._inputs.model_game import connect
from harsanyi._inputs.tabular.arrays import array_masker
from harsanyi._inputs.tabular.columns import Request, is_labelled


def tabular(
    model: Any,
    row: Any,
    *,
    background: Any = None,
    baseline: Any = None,
    target: Any = None,
    groups: Mapping[str, Iterable[Hashable]] | None = None,
    output: str | None = None,
    part: int | str | None = None,
    categorical: Iterable[Hashable] | None = None,
    names: Iterable[str] | None = None,
    tau: float | None = None,
    overshoot: bool = False,
) -> Game:
    """The game of a model on one row, whose masked columns take their baseline values.

    Args:
        model: a scikit-learn estimator or Pipeline, a LightGBM or XGBoost model, a torch
            module, or a function of a batch of rows. A function gets rows in the form given.
        row: an array, tensor, list, Series, dict, one-row DataFrame or SciPy sparse row.
        background: data that gives the baseline: the mean of a numeric column, and the most
            frequent value of any other.
        baseline: a row or a number, in place of the background's.
        target: a class label if the model has labels, else an output index. By default, the
            class predicted for the row.
        groups: maps a name to the columns that form one variable, such as one-hot columns.
        output: what the model returns: "logits", "probabilities" or "value". The first two are
            explained as log-odds. For an estimator that classifies, "value" explains the
            probability itself.
        part: the position or key of the tensor to explain, if a module returns a tuple or a dict.
        categorical: numeric columns that hold codes, by name or position, besides those that
            the model is known to encode.
        names: column names, for data that has none.
        tau: the ICML paper's baseline: move each number by this many standard deviations of the
            background (or units, without one) towards the baseline above, and stop there.
        overshoot: with `tau`, move the full distance even past it, as in that paper's Appendix H.
    """
    adapted = adapt(model, output, part)
    if background is None and baseline is None:
        raise ValueError(
            "A masked column needs a value to take. Pass background= (such as the training "
            "data) or baseline= (a row, or one number)."
        )
    if overshoot and tau is None:
        raise ValueError("overshoot applies to the shifted baseline. Pass tau as well.")
    request = Request(
        row,
        background,
        baseline,
        groups or {},
        () if categorical is None else categorical,
        None if names is None else checks.unique_names(names),
        None if tau is None else checks.positive_number("tau", tau),
        overshoot,
    )
    if adapted.columns or any(map(is_labelled, (row, background, baseline))):
        from harsanyi._inputs.tabular.frames import frame_masker

        masker = frame_masker(request, adapted)
    else:
        masker = array_masker(request, adapted)
    subject = Subject("table", baseline=_baseline_text(request, masker.movable))
    try:
        return as_game(connect(adapted, masker, masker.names, subject, target=target))
    except Exception as error:
        if "categor" in str(error).lower() or "indices" in str(error):
            error.add_note(
                "If a column of numbers holds codes, list it in categorical=, or its baseline is "
                "a mean."
            )
            error.add_note("A Series forgets the category dtype: pass X.iloc[[i]] as the row.")
        raise


def _baseline_text(request: Request, movable: Any) -> str:
    if request.baseline is None:
        mixed = "" if movable.all() else " (for categories, its most frequent value)"
        text = f"the background's mean{mixed}"
        text = text if movable.any() else "the background's most frequent value"
    else:
        text = f"{request.baseline}" if request.has_scalar_baseline else "the given row"
    if request.tau is None:
        return text
    step = "" if request.background is None else " standard deviations"
    return f"each number moved by {request.tau:g}{step} towards {text}"
