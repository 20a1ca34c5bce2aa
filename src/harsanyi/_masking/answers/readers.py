"""What an answer's game needs of a model, and a function as such a model."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from numbers import Real
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.lattice import Floats
from harsanyi._masking.answers.prompts import Prompts
from harsanyi._masking.text.spans import Span

_PROMPTS = 8  # in one call of a function
_ROUNDING = 1e-5  # by which a server's log-probability may pass 0


@dataclass(frozen=True, eq=False)
class Reader:
    """A model with one answer, which it scores after any context."""

    read: Callable[[list[str]], Floats]  # each token's log-odds, as (contexts, tokens)
    answer: str
    offsets: list[Span]  # each token's characters in the answer
    name: str
    batch: int  # contexts a call
    precision: float = 2.0**-52
    magnitude: float = 0.0  # of the logits behind a value
    notes: tuple[str, ...] = ()


def joint_log_odds(tokens: Floats) -> Floats:
    """The log-odds that all tokens come, from each one's log-odds along the last axis.

    With p = Π p_t, 1 - p = Σ_t (1 - p_t) Π_{s<t} p_s. That sum of positive terms stays exact where
    p rounds to 1.
    """
    right, wrong = -np.logaddexp(0, -tokens), -np.logaddexp(0, tokens)
    reached = np.cumsum(right, axis=-1)
    return np.asarray(reached[..., -1] - np.logaddexp.reduce(reached - right + wrong, axis=-1))


def function_reader(
    function: Callable[[list[str], str], Any],
    prompts: Prompts,
    context: str,
    answer: str | None,
    by_token: bool,
) -> Reader:
    """`context` has all sources. `by_token` says that parts of the answer are wanted."""
    if answer is None:
        raise OptionError(
            "A function scores an answer, but cannot generate one. Give the model's with ",
            Option("answer"),
            ".",
        )
    (first,) = _asked(function, [prompts.text(context)], answer)
    pieces = [piece for piece, _ in first] if by_token else [answer]
    if by_token and len(pieces) == 1 and " " in answer.strip():
        raise ValueError(
            "A span needs each token's log-probability, but the function returned one for the "
            "whole answer. Return a list of (token, log-probability) pairs for each prompt."
        )

    def read(contexts: list[str]) -> Floats:
        rows = _asked(function, [prompts.text(each) for each in contexts], answer)
        if by_token and any([piece for piece, _ in row] != pieces for row in rows):
            raise ValueError(
                "The function split the answer into other tokens for one prompt than for another, "
                "so a span has no one meaning. End the template with text of its own."
            )
        values = [[value for _, value in row] for row in rows]
        return _log_odds(np.array(values if by_token else [[sum(row)] for row in values]))

    offsets = list(pairwise([0, *accumulate(map(len, pieces))]))
    name = getattr(function, "__name__", type(function).__name__)
    notes = _typed(prompts, [context, prompts.question, answer])
    return Reader(read, answer, offsets, name, _PROMPTS, notes=notes)


def _asked(function: Any, prompts: list[str], answer: str) -> list[list[tuple[str, float]]]:
    """For each prompt, the answer's pieces with their log-probabilities."""
    count, returned = len(prompts), function(prompts, answer)
    rows = returned.tolist() if hasattr(returned, "tolist") else returned
    if not isinstance(rows, list | tuple) or len(rows) != count:
        came = f"{len(rows)} results" if isinstance(rows, list | tuple) else repr(rows)[:60]
        raise ValueError(
            f"The function is given a list of prompts and the answer. For {count} it must return "
            f"a list of {count} log-probabilities, but it returned {came}."
        )
    return [_pieces(row.item() if hasattr(row, "item") else row, answer) for row in rows]


def _pieces(row: Any, answer: str) -> list[tuple[str, float]]:
    if isinstance(row, Real):
        return [(answer, float(row))]
    try:
        pieces = [(piece, float(value)) for piece, value in row]
        spelled = "".join(piece for piece, _ in pieces)
    except (TypeError, ValueError):
        raise TypeError(
            "For each prompt the function must return a log-probability, or a list of (token, "
            f"log-probability) pairs, but it returned {repr(row)[:60]}."
        ) from None
    if spelled != answer:
        raise ValueError(
            f"The function's tokens spell {spelled!r}, but the answer is {answer!r}. Return the "
            "answer's tokens and no others, with their spaces."
        )
    return pieces


def _log_odds(logs: Floats) -> Floats:
    if (logs > _ROUNDING).any():
        raise ValueError(
            f"A log-probability is at most 0, but the function returned {np.nanmax(logs):.4g}. "
            "Return the logarithm of the answer's probability, not the probability or the loss."
        )
    with np.errstate(divide="ignore"):  # a certain token's log-odds is infinite
        return np.asarray(logs - np.log(-np.expm1(np.minimum(logs, 0))))


def _typed(prompts: Prompts, texts: list[str]) -> tuple[str, ...]:
    tokens = sorted({token for text in texts for token in prompts.controls.findall(text)})
    if not tokens:
        return ()
    return (
        f"The text spells the special token {checks.listing(tokens)}. A function gets strings, so "
        "the model behind it may read that as the token.",
    )
