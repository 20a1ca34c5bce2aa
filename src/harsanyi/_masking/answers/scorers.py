"""What an answer's game needs of a model, and how a function or a server provides it."""

import operator
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise, takewhile
from numbers import Real
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.checks import Message, Option, OptionError
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Floats
from harsanyi._masking.answers.prompts import Prompts
from harsanyi._masking.text.spans import Span
from harsanyi._models.served import ServedModel, legible

_PROMPTS = 8  # in one call of a function
_ROUNDS = 4  # of a server's concurrent requests, that make one batch of masks
_ROUNDING = 1e-5  # by which a function's log-probability may pass 0
_FLOAT32 = 2.0**-23  # servers compute in it at best, and round nearer log-probabilities to 0


@dataclass(frozen=True, eq=False)
class AnswerScorer:
    """A model with one answer, which it scores after any context."""

    log_odds: Callable[[list[str]], Floats]  # of each token, as (contexts, tokens)
    prompts: Prompts
    answer: str
    length: int  # of the answer, in tokens
    # From characters of the answer to the range of the tokens that they touch, and its characters:
    touched: Callable[[Span], tuple[Span, Span]]
    name: str
    batch: int  # contexts a call
    precision: float = 2.0**-52
    magnitude: float = 0.0  # of the logits behind a value
    notes: tuple[str, ...] = ()
    checked: Floats | None = None  # the log-odds after all sources, if the model confirmed them
    prefix_cache: Callable[[], AbstractContextManager[object]] | None = None  # see `Game`


def joint_log_odds(tokens: Floats) -> Floats:
    """Join the log-odds of tokens, along the last axis, into the log-odds that all of them come.

    With p = Π p_t, 1 - p = Σ_t (1 - p_t) Π_{s<t} p_s. That sum of positive terms stays exact where
    p rounds to 1.
    """
    right, wrong = -np.logaddexp(0, -tokens), -np.logaddexp(0, tokens)
    reached = np.cumsum(right, axis=-1)
    return np.asarray(reached[..., -1] - np.logaddexp.reduce(reached - right + wrong, axis=-1))


def check_generated(text: str, most: int, *, finished: bool) -> tuple[str, ...]:
    """Refuse an empty answer, and return a note if it was cut off after `most` tokens."""
    if not text.strip():
        raise OptionError(
            "The model's answer is empty. Check the template, or give the answer to explain with ",
            *(Option("answer"), "."),
        )
    unfinished = (
        f"The model had not finished after {most:,} tokens, so only those are explained. Allow "
        "more new tokens, or give the answer to explain."
    )
    return () if finished else (unfinished,)


def touched_by_offsets(offsets: Sequence[Span], span: Span) -> tuple[Span, Span]:
    """Serve as a scorer's `touched`, where each token's characters are known."""
    places = [place for place, (a, b) in enumerate(offsets) if a < span[1] and span[0] < b]
    if not places:
        return (0, 0), (0, 0)
    return (places[0], places[-1] + 1), (offsets[places[0]][0], offsets[places[-1]][1])


def _offsets(pieces: Sequence[str], answer: str) -> list[Span]:
    """The characters of tokens that spell an answer, and perhaps something before it."""
    ends = [0, *accumulate(map(len, pieces))]
    return list(pairwise(max(end - ends[-1] + len(answer), 0) for end in ends))


def served_scorer(
    server: ServedModel, prompts: Prompts, context: str, given: str | None, max_new_tokens: int
) -> AnswerScorer:
    """Generate the answer from all sources unless it is `given`, and make its scorer."""
    notes, space = _typed(prompts, context, given or ""), ""
    if given is not None:
        prompts, space = prompts.before(context, given)
    added = _added_by_server(server, prompts, context)

    def sent(context: str) -> str:
        return prompts.text(context).removeprefix(added)

    answer = given
    if answer is None:
        answer, finished = server.generate(sent(context), max_new_tokens)
        notes += check_generated(answer, max_new_tokens, finished=finished)
    spaced = space + answer
    tokens = server.answer_tokens(sent(context), spaced)

    def log_odds(contexts: list[str]) -> Floats:
        logs = server.score(list(map(sent, contexts)), spaced, tokens)
        return _log_odds(np.minimum(logs, -_FLOAT32 / 2))

    def tokens_up_to(end: int) -> tuple[int, int]:
        """Count the tokens that end by a character, and those that start before it."""
        own = server.answer_tokens(sent(context), space + answer[:end]) if end else []
        alike = sum(takewhile(bool, map(operator.eq, own, tokens)))
        return alike, min(alike + (alike < len(own)), len(tokens))

    def touched_by_counting(span: Span) -> tuple[Span, Span]:
        """A server spells parts of a character in its own way, or not at all, but it can count."""
        before = len(answer[: span[0]].rstrip())
        first, stop = tokens_up_to(before)[before < span[0]], tokens_up_to(span[1])[1]
        while first < stop and pieces[first].isspace() and "\n" in pieces[first]:
            first += 1
        return (first, stop), span

    pieces = list(map(legible, tokens))
    is_spelled = all(pieces) and "".join(pieces).endswith(answer)
    by_offsets = partial(touched_by_offsets, _offsets(pieces, answer))
    return AnswerScorer(
        log_odds,
        prompts,
        answer,
        len(tokens),
        by_offsets if is_spelled else touched_by_counting,
        name=server.name,
        batch=_ROUNDS * server.concurrency,
        precision=_FLOAT32,
        magnitude=1.0,
        notes=notes,
    )


def _added_by_server(server: ServedModel, prompts: Prompts, context: str) -> str:
    """The start token that a prompt must leave out because the server adds one too, or ""."""
    text, tokenizer = prompts.text(context), prompts.tokenizer
    counted = server.prompt_length(text)
    if tokenizer is None:
        notify(
            Message(
                "The prompt is sent as plain text. A model that was tuned to chat needs its chat "
                "template, which comes with ",
                *(Option("tokenizer"), "."),
            )
        )
        return ""
    own = len(tokenizer.encode(text, add_special_tokens=prompts.adds_tokens, verbose=False))
    if counted == own + 1 and tokenizer.bos_token and text.startswith(tokenizer.bos_token):
        return str(tokenizer.bos_token)
    if counted != own:
        notify(
            f"The server reads the prompt as {counted:,} tokens, and the tokenizer as {own:,}. "
            "Check that it is the served model's own."
        )
    return ""


def function_scorer(
    function: Callable[[list[str], str], Any],
    prompts: Prompts,
    context: str,
    answer: str | None,
    by_token: bool,
) -> AnswerScorer:
    """Make the scorer of a given answer. `by_token` says that parts of it are wanted."""
    if answer is None:
        raise OptionError(
            "A function scores an answer, but cannot generate one. Give the model's with ",
            *(Option("answer"), "."),
        )
    (first,) = _asked(function, [prompts.text(context)], answer)
    pieces = [piece for piece, _ in first] if by_token else [answer]

    def log_odds(contexts: list[str]) -> Floats:
        rows = _asked(function, [prompts.text(each) for each in contexts], answer)
        if by_token and any([piece for piece, _ in row] != pieces for row in rows):
            raise ValueError(
                "The function split the answer into other tokens for one prompt than for another, "
                "so its parts have no one meaning. End the template with text of its own."
            )
        values = [[value for _, value in row] for row in rows]
        return _log_odds(np.array(values if by_token else [[sum(row)] for row in values]))

    touched = partial(touched_by_offsets, _offsets(pieces, answer))
    name = getattr(function, "__name__", type(function).__name__)
    notes = _typed(prompts, context, answer)
    return AnswerScorer(
        log_odds, prompts, answer, len(pieces), touched, name, _PROMPTS, notes=notes
    )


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


def _typed(prompts: Prompts, context: str, answer: str) -> tuple[str, ...]:
    if not (tokens := prompts.typed_controls(context, answer)):
        return ()
    return (
        f"The text spells the special token {checks.listing(tokens)}. A function or a server gets "
        "strings, so the model behind it may read that as the token.",
    )
