"""`tabular`: a model, a row and a baseline, joined into a game."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any

from harsanyi._core.game import Game
from harsanyi._masking.tabular.request import Request
from harsanyi._masking.tabular.setup import Setup, prepare
from harsanyi._models.adapt import adapt


def _row_game(setup: Setup, usual_target: Any, row: Any, *, target: Any = None) -> Game:
    target = usual_target if target is None else target
    game = setup.game(setup.layout.row(row, "row"), target)
    vars(game)["with_row"] = partial(_row_game, setup, target)
    return game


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
    masking: str = "baseline",
    samples: int | None = None,
    seed: int = 0,
    unit: str | None = None,
) -> Game:
    """The game of a model on one row, whose masked columns take other values.

    Args:
        model: a scikit-learn estimator or Pipeline, a LightGBM, XGBoost or CatBoost model, a
            torch module, or a function of a batch of rows. A function gets rows in the form given.
        row: an array, tensor, list, Series, dict, SciPy sparse row, or a pandas or polars
            DataFrame of one row.
        background: data that gives the baseline: the mean of a numeric column, and the most
            frequent value of any other.
        baseline: "median" for the background's median in place of its mean; a row or a number; or
            a mapping that gives some columns other values than the background does.
        target: a class label if the model has labels, else an output index. By default, the
            class predicted for the row. A tuple of two explains the first against the second.
        groups: maps a name to the columns that form one variable. Marginal masking also
            joins the one-hot columns that it finds among the others, unless `groups` is empty.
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
        masking: "baseline" gives masked columns the values of one row. "marginal" gives them
            those of each background row in turn, and averages the scores, as SHAP does.
        samples: the most background rows for marginal masking; by default 100, and all
            for a model whose trees are read.
        seed: chooses those rows.
        unit: the scale to explain: "log-odds", "probability", or "margin", the raw score before
            the link. By default, a class's log-odds or a regressor's prediction.
    """
    adapted = adapt(model, output, part, unit=unit, examples=(row, background))
    request = Request(
        background=background,
        baseline=baseline,
        groups=groups,
        categorical=categorical,
        names=names,
        tau=tau,
        overshoot=overshoot,
        masking=masking,
        samples=samples,
        seed=seed,
    )
    return _row_game(prepare(adapted, row, request), target, row)
