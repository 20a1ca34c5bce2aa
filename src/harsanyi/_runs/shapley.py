"""Shapley values of one result, or of all the rows of a run."""

from typing import Any

from harsanyi._core import checks
from harsanyi._core.concepts import check_concepts
from harsanyi._core.feedback import warn
from harsanyi._models.models import is_instance


def shapley_values(concepts: Any) -> Any:
    """Each variable's equal share of every concept that it is in: the sum of I(S) / |S|.

    They are exact for an exact result, and a summary gives those of the result that it came from.

    Args:
        concepts: `Concepts`, which give a Series, or a `Run`, which gives a DataFrame of its
            finished rows by variables, under the data's index.
    """
    import pandas as pd

    if not is_instance(concepts, "harsanyi._runs", "Run"):
        result = check_concepts(concepts, "Pass the result of explain, summarize or review.")
        return pd.Series(result.shapley_values(), list(result.names), name="shapley_value")

    from harsanyi._runs import store_of

    store = store_of(concepts)
    values = store.pooled.matrix("shapley")
    if len(store.targets) > 1:
        targets = checks.listing(target for target, _ in store.targets)
        warn(
            f"The rows explain different targets, {targets}, so a column mixes their signs. "
            'run.to_frame()["target"] says which; review explains one target on all rows.'
        )
    return values
