"""What any library says of a fitted estimator, and which of its outputs a game then reads.

Scores are read before their link where possible, since probabilities saturate: in float32 every
logit above 17 gives the same 1.0. Each reading falls back on a plainer one if it fails the check.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Array, Floats
from harsanyi._models.models import Model
from harsanyi._models.scores import INVERSE_LINKS

VOTE_FLOOR = 1e-4  # a vote has few possible shares, so 0 is not far below the smallest
_LOGITS = {"logit": "logits", "separate logits": "separate logits"}


@dataclass(frozen=True, eq=False)
class Estimator:
    """An estimator's predictions, its raw scores, and the link between them."""

    own: Model  # gives what `predict_proba` does, else `decision_function`, else `predict`
    raw: Callable[[Any], Any] | None = None  # its scores before the link
    link: str | None = None  # a key of `INVERSE_LINKS`, or None for any other
    inverse_link: Callable[[Floats], Array] | None = None  # that of another link, if it is known
    method: str | None = None  # the estimator's public method that gives what `own` does

    def reading(self, output: str | None, unit: str | None) -> Model:
        """Choose the reading that serves the user's `output` and `unit` best."""
        if not self.own.classifies:
            return self._as_regressor(output, unit)
        if self.own.output == "margins":
            return self._by_margins(output, unit)
        if output == "value":
            return self._by_probabilities(None, unit or "probability")
        return self._by_probabilities(output, unit)

    def _by_probabilities(self, output: str | None, unit: str | None) -> Model:
        if unit == "probability" or (output == "probabilities" and not unit):
            return self._after_link(None, unit)
        if self.raw and self.link in _LOGITS:
            return self._before_link(_LOGITS[self.link], unit)
        if self.raw and unit == "margin":
            return self._before_link("margins", unit)
        if output != "logits":
            return self._after_link(None, unit)
        if self.raw is None:
            raise OptionError(f"{self.own.name} gives no logits. Leave ", Option("output"), " out.")
        return self._before_link("logits", unit)

    def _by_margins(self, output: str | None, unit: str | None) -> Model:
        if output == "probabilities":
            raise OptionError(
                f"{self.own.name} gives no probabilities. Leave ", Option("output"), " out."
            )
        return self._after_link("logits" if output == "logits" else None, unit)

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
        return self._after_link(output, unit)

    def _after_link(self, output: str | None, unit: str | None) -> Model:
        own = replace(self.own, output=output or self.own.output, unit=unit, link=self.link)
        if own.untouched is None:
            return own
        plain = replace(own, predict=own.untouched, untouched=None, decide=None, forest=None)
        return replace(own, fallback=plain)

    def _before_link(self, output: str, unit: str | None) -> Model:
        assert self.raw is not None
        own = self._after_link(None, unit)
        raw = replace(own, predict=self.raw, output=output)
        inverse_link = self.inverse_link or INVERSE_LINKS.get(self.link or "")
        if inverse_link is None:  # the raw scores come from a public method themselves
            return replace(raw, untouched=None, fallback=None)
        return replace(
            raw,
            untouched=own.untouched or own.predict,
            inverse_link=inverse_link,
            fallback=replace(own, forest=None),
        )

    def with_unknown_link(self) -> "Estimator":
        """Stop reading raw scores and trees in place of a method that the user has redefined.

        It may agree with them on the inputs that are checked, and differ on others.
        """
        inverse_link = self.inverse_link or INVERSE_LINKS.get(self.link or "")
        return replace(self, link=None, inverse_link=inverse_link).changed(forest=None)

    def changed(self, **fields: Any) -> "Estimator":
        """Change some fields of `own`."""
        return replace(self, own=replace(self.own, **fields))

    def behind(self, prepare: Callable[[Any], Any]) -> "Estimator":
        """Send every batch through `prepare` first, except those of the untouched model."""

        def prepared(function: Callable[[Any], Any] | None) -> Callable[[Any], Any] | None:
            return function and (lambda batch: function(prepare(batch)))

        own = self.own
        return replace(self, raw=prepared(self.raw)).changed(
            predict=prepared(own.predict),
            decide=prepared(own.decide),
            untouched=own.untouched or own.predict,
        )


def class_labels(model: Any) -> tuple[Any, ...] | None:
    """Read a classifier's labels, by scikit-learn's convention. Other models have none."""
    classes = getattr(model, "classes_", None)
    if classes is None or not len(classes):
        return None
    if np.ndim(classes[0]):
        raise OptionError(
            f"{type(model).__name__} predicts {len(classes)} labels at once. Pass a function for "
            "one of them, such as lambda X: model.predict_proba(X)[0], or [:, 0] for a chain, "
            "with ",
            *(Option("output", "probabilities"), "."),
        )
    return tuple(np.asarray(classes).tolist())
