"""A set of concepts with their effects, which is itself a game."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, display, export, records, shapley
from harsanyi._core.feedback import for_console
from harsanyi._core.keys import term_of
from harsanyi._core.lattice import Floats
from harsanyi._core.result import Kind, Result
from harsanyi._core.subject import Scalar

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Concepts:
    """Concepts and their effects, as `explain`, `summarize` and `load` return them.

    `c["age", "sex"]` and `c[0, 3]` give an effect: 0.0 for a concept that is not held, the mean
    where there are draws. `c[AnyOf("age", "sex")]` gives that of an OR concept, and `c[()]` the
    output with everything masked. `c(masks)` rebuilds the model's output. `len(c)` and iteration,
    which gives (concept, effect) pairs, leave out the empty concept.
    """

    _result: Result

    @property
    def names(self) -> tuple[str, ...]:
        """The variables."""
        return self._result.names

    @property
    def kind(self) -> Kind:
        """How the effects were found: "complete", "pruned", "fitted" or "estimated"."""
        return self._result.kind

    @property
    def exact(self) -> bool:
        """Whether these are all the true dividends."""
        return self._result.exact

    @property
    def r2(self) -> float:
        """Faithfulness to the model: 1 - mean squared error / variance, over uniform masks."""
        return self._result.evidence.r2

    @property
    def r2_interval(self) -> tuple[float, float] | None:
        """Where `r2` is estimated, its 95% interval."""
        evidence = self._result.evidence
        if evidence.measured is None:
            return evidence.r2_interval
        return evidence.measured.r2_low, evidence.measured.r2_high

    @property
    def nearly_full_r2(self) -> float | None:
        """For a wide or estimated result, R² on masks that remove one to three variables."""
        evidence = self._result.evidence
        if evidence.measured is None:
            return evidence.nearly_full_r2
        return evidence.measured.nearly_full_r2

    @property
    def calls(self) -> int:
        """The number of masks on which the model was evaluated."""
        return self._result.evidence.calls

    @property
    def prediction(self) -> float:
        """The model's output on the unmasked input, in `unit`."""
        return self._result.evidence.prediction

    @property
    def target(self) -> Scalar:
        """The class or output explained; None for a model with one output."""
        return self._result.subject.target

    @property
    def unit(self) -> str:
        """The scale of the effects: log-odds, probability, decision function or value."""
        return self._result.subject.unit

    @property
    def draws(self) -> int | None:
        """The number of draws behind each effect, if there are any."""
        return self._result.terms.draws

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons to read this result with care."""
        return self._result.notes

    def __len__(self) -> int:
        return len(self._result.terms)

    def __getitem__(self, concept: Any) -> float:
        return self._result.terms.effect(term_of(concept, self.names))

    def __contains__(self, concept: object) -> bool:
        return self._result.terms.row(term_of(concept, self.names)) is not None

    def __iter__(self) -> Iterator[tuple[Any, float]]:
        return self._result.items()

    def __call__(self, masks: ArrayLike) -> Floats:
        """For each mask, the sum of the effects of the concepts that it switches on."""
        values = self._result.terms.values(checks.as_masks(masks, len(self.names)))
        return values[0] if np.ndim(masks) == 1 else values

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Concepts) and records.equal(self, other)

    def __repr__(self) -> str:
        return for_console(display.as_text(self._result))

    def _repr_html_(self) -> str:
        return display.as_html(self._result)

    def to_frame(self, top: int | None = None) -> "pd.DataFrame":
        """One row for each of the `top` strongest concepts (by default all), strongest first.

        The columns are `concept`, `order` and `effect`, and `gate` ("and" or "or") if any concept
        is an OR. Draws add `sd`, `low` and `high`, which bound 95% of the draws, and `certain`:
        whether both bounds have one sign (with under six draws, a t-test must agree). Fitted AND
        concepts add their true `dividend`, and estimated ones say how sure they are.
        """
        import pandas as pd

        return pd.DataFrame(self._result.exported(self._result.terms.strongest(top)))

    def to_shap(self) -> Any:
        """The Shapley values as a `shap.Explanation`, which shap's plots take. It needs shap."""
        return shapley.explanation_of(self._result)

    def to_csv(self, path: str | PathLike[str] | None = None, *, top: int | None = None) -> str:
        """The rows of `to_frame` after the empty concept, as CSV. Also written to `path`."""
        return export.as_csv(self._result, path, top)

    def to_json(self, path: str | PathLike[str] | None = None, *, top: int | None = None) -> str:
        """What was explained, how well, and the concepts, as JSON. Also written to `path`."""
        return export.as_json(self._result, path, top)


def result_of(value: object, remedy: str = "Pass the result of explain or summarize.") -> Result:
    return checks.instance(value, Concepts, remedy)._result  # noqa: SLF001
