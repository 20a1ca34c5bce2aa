"""`answer`: a language model, a question and its sources, joined into a game."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from harsanyi._core import checks
from harsanyi._core.feedback import quiet
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.answers import scorers
from harsanyi._masking.answers.prompts import (
    Messages,
    Sources,
    check_question,
    make_prompts,
    read_sources,
)
from harsanyi._masking.text import spans
from harsanyi._masking.text.spans import Span, checked_text
from harsanyi._masking.text.tokens import is_pretrained
from harsanyi._models.check import OwnPrediction
from harsanyi._models.difference import Difference
from harsanyi._models.ensembles import for_each
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.scores import relative_rounding
from harsanyi._models.served import ServedModel
from harsanyi._models.wrappers import architecture, has_draws, is_module

Passages = str | Iterable[str] | Mapping[str, str]

_CERTAIN = 53 * np.log(2)  # the log-odds at which a probability in float64 becomes 1
_CLIPPED = (
    f"A log-probability of exactly 0 was clipped to log-odds of {_CERTAIN:.1f}, to keep them "
    "finite. Effects depend on that choice."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AnswerGame(Game):
    """A game with the whole `answer`, and the `prompt` that has every source."""

    sources: Sources
    scorer: scorers.AnswerScorer
    tokens: tuple[int, int]  # the start and stop of those that are explained
    # For several parts: the tokens' log-odds under each mask that any of their games has met.
    shared: dict[bytes, Floats] | None = None
    old: "AnswerGame | None" = None  # of a difference: the game whose values are subtracted

    @property
    def answer(self) -> str:
        return self.scorer.answer

    @property
    def prompt(self) -> str:
        return self.scorer.prompts.text(self.sources.whole)

    @property
    def baseline(self) -> str:
        """The prompt with every source deleted."""
        return self.scorer.prompts.text("")

    @property
    def has_parts(self) -> bool:
        """Whether the answer's tokens are scored apart, which a function need not do."""
        return self.scorer.length > 1 and (self.old is None or self.old.has_parts)

    def score(self, masks: Masks) -> Evaluation:
        tokens = self._asked(masks) if self.shared is None else self._recalled(masks, self.shared)
        with np.errstate(invalid="ignore"):  # the game names the mask that gave NaN
            values = scorers.joint_log_odds(tokens[:, slice(*self.tokens)])
        certain = np.isposinf(values)
        values, notes = np.where(certain, _CERTAIN, values), (_CLIPPED,) if certain.any() else ()
        if self.old is None:
            return Evaluation(values, notes)
        old = self.old.score(masks)
        return Evaluation(values - old.values, notes or old.notes)

    def parts(self, wanted: Sequence[str | Span | None]) -> list["AnswerGame"]:
        """Make a game for each span of the answer, or for the whole. They share their calls."""
        whole = _sharing(self) if len(wanted) > 1 else self
        return [whole if span is None else _part(whole, span) for span in wanted]

    def _asked(self, masks: Masks) -> Floats:
        return self.scorer.log_odds([self.sources.context(mask) for mask in masks])

    def _recalled(self, masks: Masks, shared: dict[bytes, Floats]) -> Floats:
        new = {mask.tobytes(): mask for mask in masks if mask.tobytes() not in shared}
        if new:
            shared.update(zip(new, self._asked(np.array(list(new.values()))), strict=True))
        return np.array([shared[mask.tobytes()] for mask in masks])


def answer(
    model: Any,
    question: str | Messages,
    sources: Passages,
    *,
    answer: str | None = None,
    tokenizer: Any = None,
    template: str | None = None,
    separator: str = " ",
    span: str | Span | Sequence[str | Span | None] | None = None,
    chat: bool = True,
    max_new_tokens: int = 128,
) -> Any:
    """Make the game of a language model's answer, in which a masked source is deleted.

    Its value is the log-odds of the whole answer under teacher forcing, without the end-of-text
    token. The game also has the `answer` and the full `prompt`.

    Args:
        model: a Hugging Face name or folder; a causal or encoder-decoder model of transformers,
            or its pipeline; what `served` returns; or a function `(prompts, answer)` that returns,
            for each of a list of prompts, the answer's log-probability or a list of (token,
            log-probability) pairs. With a `difference` of two, both score the same text, which is
            by default the new one's answer.
        question: what is asked, or a list of chat messages of which one holds "{context}".
            It is never masked.
        sources: a list of passages, a dict from names to passages, or a text, which is split into
            sentences. Nothing is cut short, and braces and special tokens in them stay text.
        answer: the text to explain. By default, the model's greedy answer from all sources.
        tokenizer: a Hugging Face tokenizer or its name; by default, the model's own. For a server
            or a function it gives only the chat template.
        template: for a question, a format string with `{context}` and `{question}`.
        separator: what stands between two sources. A text keeps its own spacing by default.
        span: the part of the answer to explain, given what comes before it: a phrase, or (start,
            stop) characters. A list of spans, with None for the whole answer, returns a list of
            games, which share their model calls.
        chat: whether to wrap the template in the tokenizer's chat template, where there is one.
        max_new_tokens: the most tokens to generate.
    """
    several = isinstance(span, list | tuple) and not spans.is_pair(span)
    wanted: list[Any] = list(cast(Any, span)) if several else [span]
    if not wanted:
        raise ValueError("span is an empty list. Name a part of the answer, or leave it out.")
    whole = answer_game(
        model,
        question,
        read_sources(sources, separator),
        given=answer,
        tokenizer=tokenizer,
        template=template,
        chat=chat,
        max_new_tokens=max_new_tokens,
        by_token=any(each is not None for each in wanted),
    )
    games = whole.parts(wanted)
    return games if several else games[0]


def answer_game(
    model: Any,
    question: str | Messages,
    sources: Sources,
    *,
    given: str | None,
    tokenizer: Any,
    template: str | None,
    chat: bool,
    max_new_tokens: int,
    by_token: bool,
) -> AnswerGame:
    """Make the game of the whole answer. `by_token` says that its parts will be wanted."""
    given = None if given is None else checked_text("The answer", given)
    max_new_tokens = checks.whole_number("max_new_tokens", max_new_tokens)
    check_question(question, template, chat)  # before a model loads
    make = partial(
        _one_game, question, sources, tokenizer, template, chat, max_new_tokens, by_token
    )
    if not isinstance(model, Difference):
        return _checked(make(model, given))
    notes: tuple[str, ...] = ()
    if given is None:  # Both then read it as a given text, so that equal models cancel exactly.
        with quiet():
            (first,) = for_each(dict(model.named[:1]), lambda new: make(new, None)).values()
        given, notes = first.answer, first.subject.notes
    new, old = for_each(dict(model.named), lambda one: make(one, given)).values()
    return _checked(_less(new, old, notes))


def _one_game(
    question: str | Messages,
    sources: Sources,
    tokenizer: Any,
    template: str | None,
    chat: bool,
    max_new_tokens: int,
    by_token: bool,
    model: Any,
    given: str | None,
) -> AnswerGame:
    if tokenizer is None and isinstance(model, ServedModel):
        tokenizer = model.tokenizer
    model, tokenizer = pretrained.resolve(model, tokenizer, "answer")
    is_local = pretrained.is_transformer(architecture(model))
    _check_model(model, tokenizer, is_local)
    prompts = make_prompts(question, template, tokenizer, chat)
    if is_local:
        from harsanyi._masking.answers.local import local_scorer

        scorer = local_scorer(model, prompts, sources.whole, given, max_new_tokens)
    elif isinstance(model, ServedModel):
        scorer = scorers.served_scorer(model, prompts, sources.whole, given, max_new_tokens)
    else:
        scorer = scorers.function_scorer(model, prompts, sources.whole, given, by_token)
    return AnswerGame(
        names=sources.names,
        subject=_subject(sources, scorer),
        batch=scorer.batch,
        costly=True,
        probed=is_local or isinstance(model, ServedModel),
        sparse_prior=True,
        prefix_cache=scorer.prefix_cache,
        sources=sources,
        scorer=scorer,
        tokens=(0, scorer.length),
    )


def _less(new: AnswerGame, old: AnswerGame, notes: tuple[str, ...]) -> AnswerGame:
    """The game of the new model's log-odds less the old one's."""
    subject = replace(
        new.subject,
        model=f"new {new.subject.model} less old {old.subject.model}",
        is_difference=True,
        precision=max(new.subject.precision, old.subject.precision),
        magnitude=max(new.subject.magnitude, old.subject.magnitude),
        notes=tuple(dict.fromkeys(notes + new.subject.notes + old.subject.notes)),
    )
    return new.replace(
        subject=subject,
        old=old,
        batch=min(new.batch, old.batch),
        probed=new.probed and old.probed,
        prefix_cache=new.prefix_cache or old.prefix_cache,  # one cache serves every local model
    )


def _checked(game: AnswerGame) -> AnswerGame:
    """Require of a finished result that with all sources, it gives the model's own log-odds."""
    own = _own_prediction(game)
    return game.replace(check=own and own.require)


def _own_prediction(game: AnswerGame) -> OwnPrediction | None:
    scorer = game.scorer
    if scorer.checked is None:
        return None
    own = scorers.joint_log_odds(scorer.checked[None, slice(*game.tokens)])
    tolerance = relative_rounding(scorer.precision) * (1 + scorer.magnitude + np.abs(own))
    if game.old is None:
        return OwnPrediction(own, tolerance)
    old = _own_prediction(game.old)
    return old and OwnPrediction(own - old.values, tolerance + old.tolerance)


def _check_model(model: Any, tokenizer: Any, is_local: bool) -> None:
    if is_local:
        suits = architecture(model).can_generate() and not has_draws(model)
    else:
        is_function = callable(model) and not is_module(model)
        suits = is_function or isinstance(model, ServedModel)
    if not suits:
        raise TypeError(
            f"The model is a {type(model).__name__}, but must be a language model of transformers "
            "that generates text, its name, what served() returns, a function (prompts, answer) "
            "that returns the answer's log-probability after each prompt, or a difference of two."
        )
    if (tokenizer is not None or is_local) and not is_pretrained(tokenizer):
        raise TypeError(
            "tokenizer must be a tokenizer of transformers or its name, but is "
            f"{type(tokenizer).__name__}. Pass the model's own as tokenizer=."
        )


def _subject(sources: Sources, scorer: scorers.AnswerScorer) -> Subject:
    subject = Subject(
        "answer",
        model=scorer.name,
        unit="log-odds",
        target=scorer.answer.strip(),
        noun="the answer",
        baseline="nothing (the sources are deleted)",
        precision=scorer.precision,
        magnitude=scorer.magnitude,
        text=sources.whole,
        spans=sources.spans,
        question=scorer.prompts.question,
        answer=scorer.answer,
    )
    return subject.noted(*scorer.notes)


def _sharing(game: AnswerGame) -> AnswerGame:
    return game.replace(shared={}, old=game.old and _sharing(game.old))


def _part(whole: AnswerGame, span: str | Span) -> AnswerGame:
    """The game of the tokens that a span touches."""
    if whole.scorer.length == 1 and len(spans.words(whole.answer)) > 1:
        raise ValueError(
            "A span needs each token's log-probability, but the function returned one for the "
            "whole answer. Return a list of (token, log-probability) pairs for each prompt."
        )
    text, located = whole.answer, spans.locate("span", whole.answer, span)
    tokens, characters = whole.scorer.touched(located)
    if not (covered := spans.trimmed(text, [characters])) or tokens[0] >= tokens[1]:
        raise ValueError(f"span is {span!r}, which holds no word of the answer {text!r}.")
    target = text[slice(*covered[0])]
    subject = replace(whole.subject, target=target, noun="the answer's part", part=covered[0])
    old = whole.old and _part(whole.old, located)
    return _checked(whole.replace(subject=subject, tokens=tokens, old=old))
