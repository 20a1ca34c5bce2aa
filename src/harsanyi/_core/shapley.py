"""A result's Shapley values, also in the form that shap's plots take."""

from typing import TYPE_CHECKING, Any

import numpy as np

from harsanyi._core import checks, lattice, wording
from harsanyi._core.feedback import warn
from harsanyi._core.lattice import Floats
from harsanyi._core.result import Result
from harsanyi._core.terms import Dense

if TYPE_CHECKING:
    import pandas as pd


def full_shapley_values(result: Result) -> Floats:
    """The Shapley values of all concepts or, with a warning, of the few that a summary holds."""
    if result.evidence.shapley is not None:
        return result.evidence.shapley.copy()
    if result.evidence.table is not None:
        dividends = lattice.moebius(result.evidence.table.copy())
        return Dense(len(result.names), dividends).shapley_values()
    warn_if_partial(result, "Shapley values")
    return result.terms.shapley_values()


def warn_if_partial(result: Result, what: str) -> None:
    if result.is_summary and result.evidence.r2 < 1 - 1e-9:
        warn(
            f"These {what} are those of a summary's {len(result.terms)} concepts, not the model's: "
            "weak variables can show 0. Take them from the result of explain."
        )


def explanation_of(result: Result) -> Any:
    import pandas as pd

    names, subject = list(result.names), result.subject
    values = pd.DataFrame([full_shapley_values(result)], columns=names)
    cells = pd.DataFrame([subject.values], columns=names) if subject.values else None
    explanation = explanation_of_rows(values, np.array([result.masked_output]), cells)[0]
    if subject.spans:
        explanation.data = np.array(_with_what_follows(result), dtype=object)
    return explanation


def explanation_of_rows(
    values: "pd.DataFrame", masked: Floats, cells: "pd.DataFrame | None"
) -> Any:
    """shap computes with numbers, so categories are coded, and keep their names for display."""
    shap = checks.require("shap", "shap")
    data = shown = None
    if cells is not None:
        data = np.column_stack([_numbers(column) for _, column in cells.items()])
        if any(dtype.kind not in "biuf" for dtype in cells.dtypes):
            shown = cells.to_numpy(object, na_value=np.nan)  # shap cannot format None
    names = list(values.columns)
    return shap.Explanation(values.to_numpy(copy=True), masked.copy(), data, shown, None, names)


def _numbers(column: "pd.Series") -> Floats:
    if column.dtype.kind in "biuf":
        return np.asarray(column.to_numpy(np.float64))
    codes, _ = column.map(str, na_action="ignore").factorize(sort=True)
    return np.where(codes < 0, np.nan, codes)


def _with_what_follows(result: Result) -> list[str]:
    """Each variable's text up to the next one's, since shap's plot of a text joins them."""
    texts, last = [""] * len(result.names), None
    for piece, variable in wording.text_pieces(result.subject):
        last = last if variable is None else variable
        if last is not None:
            texts[last] += piece
    return texts
