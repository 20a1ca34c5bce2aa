"""What held-out rows have shown of a scorecard."""

from dataclasses import dataclass

from harsanyi._core.keys import Concept

Estimate = tuple[float, float]  # a mean and its standard error


@dataclass(frozen=True)
class Step:
    """What one more table does on held-out rows, when those before it are refitted with it."""

    concept: Concept
    gain: float  # a share of the variance of the model's score
    loss: Estimate | None = None
    loss_gain: Estimate | None = None


@dataclass(frozen=True)
class Proxy:
    """What became of the effect of a variable that was left out."""

    variable: str
    effect: float  # its share of the variance of the model's score
    taken_over: float  # the share of that effect which the scorecard still holds


@dataclass(frozen=True)
class Evidence:
    """All that is measured on held-out rows. The losses need labels."""

    rows: int  # that the model could score
    held_out: int
    r2: float
    r2_interval: tuple[float, float]
    additive_r2: float
    steps: tuple[Step, ...]
    loss_name: str = ""
    loss: Estimate | None = None
    model_loss: Estimate | None = None
    additive_loss: Estimate | None = None
    missed: tuple[tuple[Concept, Estimate], ...] = ()  # with their gains in loss
    proxies: tuple[Proxy, ...] = ()
