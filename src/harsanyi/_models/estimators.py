"""What any library says of a fitted estimator, and which of its outputs a game then reads.

Scores are read before their link function where possible, since probabilities saturate: in float32
every logit above 17 gives the same 1.0. Such a reading has a witness, the estimator's own public
method, with which it is compared when the game is made.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array, Floats
from harsanyi._models.models import Model, Witness
from harsanyi._models.scores import logistic, softmax

VOTE_FLOOR = 1e-4  # a vote has few possible shares, so 0 is not far below the smallest


def _class_probabilities(logits: Floats) -> Floats:
    return softmax(logits) if logits.shape[-1] > 1 else logistic(logits)


# From raw scores to an estimator's own outputs.
LINKS: dict[str, Callable[[Floats], Array]] = {
    "identity": np.asarray,
    "log": np.exp,
    "logit": _class_probabilities,
    "separate logits": logistic,  # one a label, which do not exclude each other
}
_LOGITS = {"logit": "logits", "separate logits": "separate logits"}


@dataclass(frozen=True, eq=False)
class Estimator:
    own: Model  # reads its public method: `predict_proba`, else `decision_function`, else `predict`
    raw: Callable[[Any], Any] | None = None  # its scores before the link
    link: str | None = None  # a key of `LINKS`, or None for any other

    @property
    def classifies(self) -> bool:
        return self.own.output not in ("value", None)

    def reading(self, output: str | None, unit: str | None) -> Model:
        """The adapter that serves the user's `output` and `unit` best."""
        if not self.classifies:
            return self._as_regressor(output, unit)
        if self.own.output == "margins":
            return self._by_margins(output, unit)
        if output == "value":
            return self._by_probabilities(None, unit or "probability")
        return self._by_probabilities(output, unit)

    def _by_probabilities(self, output: str | None, unit: str | None) -> Model:
        wants_probabilities = unit == "probability" or (output == "probabilities" and not unit)
        if wants_probabilities:
            return replace(self.own, unit=unit)
        if self.raw and self.link in _LOGITS:
            return self._before_link(_LOGITS[self.link], unit)
        if self.raw and unit == "margin":
            return self._before_link("margins", unit)
        if output != "logits":
            return replace(self.own, unit=unit)
        if self.raw is None:
            raise OptionError(f"{self.own.name} gives no logits. Leave ", Option("output"), " out.")
        return self._before_link("logits", unit)

    def _by_margins(self, output: str | None, unit: str | None) -> Model:
        if output == "probabilities":
            raise OptionError(
                f"{self.own.name} gives no probabilities. Leave ", Option("output"), " out."
            )
        return replace(self.own, output="logits" if output == "logits" else "margins", unit=unit)

    def _as_regressor(self, output: str | None, unit: str | None) -> Model:
        if self.link == "log" and output == "probabilities":
            raise OptionError(
                f"{self.own.name} predicts a mean through a log link, which is no probability. "
                "Leave ",
                *(Option("output"), " out, or pass ", Option("unit", "margin"), " for its log."),
            )
        if self.link == "log" and output == "logits":
            output, unit = None, unit or "margin"
        wants_logits = output == "logits" or unit in ("log-odds", "probability")
        if self.raw and self.link in _LOGITS and wants_logits:
            return self._before_link(_LOGITS[self.link], unit)
        if self.raw and unit == "margin" and output != "logits":
            return self._before_link("linear predictor", unit)
        return replace(self.own, output=output or self.own.output, unit=unit)

    def _before_link(self, output: str, unit: str | None) -> Model:
        assert self.raw is not None
        witness = None
        if self.link is not None:
            witness = Witness(replace(self.own, unit=unit, forest=None), LINKS[self.link])
        return replace(self.own, predict=self.raw, output=output, unit=unit, witness=witness)


def class_labels(model: Any) -> tuple[Any, ...] | None:
    """A classifier's labels, by scikit-learn's convention. Other models have none."""
    classes = getattr(model, "classes_", None)
    if classes is None or not len(classes):
        return None
    if np.ndim(classes[0]):
        raise OptionError(
            f"{type(model).__name__} predicts {len(classes)} labels at once. Pass a function for "
            "one of them, such as lambda X: model.predict_proba(X)[0], with ",
            *(Option("output", "probabilities"), "."),
        )
    return tuple(np.asarray(classes).tolist())


def on_prepared(
    function: Callable[[Any], Any] | None, prepare: Callable[[Any], Any]
) -> Callable[[Any], Any] | None:
    """The function of a batch that `prepare` changes first."""
    return None if function is None else lambda batch: function(prepare(batch))


def after(prepare: Callable[[Any], Any], estimator: Estimator) -> Estimator:
    """The estimator whose every method gets its batches through `prepare`. It has no trees."""
    inner = estimator.own
    own = replace(
        inner,
        predict=lambda batch: inner.predict(prepare(batch)),
        decide=on_prepared(inner.decide, prepare),
        forest=None,
    )
    return replace(estimator, own=own, raw=on_prepared(estimator.raw, prepare))
