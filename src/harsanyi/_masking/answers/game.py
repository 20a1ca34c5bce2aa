"""`answer`: a language model, a question and its sources, joined into a game."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from harsanyi._core import checks
from harsanyi._core.game import Evaluation, Game
from harsanyi._core.lattice import Floats, Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.answers.prompts import Prompts, Sources, make_prompts, read_sources
from harsanyi._masking.answers.readers import Reader, function_reader, joint_log_odds
from harsanyi._masking.text import spans
from harsanyi._masking.text.request import checked_text
from harsanyi._masking.text.spans import Span
from harsanyi._masking.text.tokens import is_pretrained
from harsanyi._masking.text.tree import keeping_paths
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import is_instance

_CERTAIN = 53 * np.log(2)  # the log-odds at which a probability in float64 becomes 1
_CLIPPED = (
    f"A log-probability of exactly 0 was clipped to log-odds of {_CERTAIN:.1f}, to keep them "
    "finite. Effects depend on that choice."
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AnswerGame(Game):
    """A game with the whole `answer`, and the `prompt` that has every source."""

    sources: Sources
    prompts: Prompts
    reader: Reader
    tokens: slice  # of the answer, that are explained
    # For several spans: the tokens' log-odds under each mask that any of their games has met.
    shared: dict[bytes, Floats] | None

    def score(self, masks: Masks) -> Evaluation:
        tokens = self._read(masks) if self.shared is None else self._recalled(masks, self.shared)
        with np.errstate(invalid="ignore"):  # the game names the mask that gave NaN
            values = joint_log_odds(tokens[:, self.tokens])
        certain = np.isposinf(values)
        return Evaluation(np.where(certain, _CERTAIN, values), (_CLIPPED,) if certain.any() else ())

    @property
    def baseline(self) -> str:
        return self.prompts.text("")

    @property
    def answer(self) -> str:
        return self.reader.answer

    @property
    def prompt(self) -> str:
        return self.prompts.text(self.sources.whole)

    def _read(self, masks: Masks) -> Floats:
        return self.reader.read([self.sources.context(mask) for mask in masks])

    def _recalled(self, masks: Masks, shared: dict[bytes, Floats]) -> Floats:
        new = {mask.tobytes(): mask for mask in masks if mask.tobytes() not in shared}
        if new:
            shared.update(zip(new, self._read(np.array(list(new.values()))), strict=True))
        return np.array([shared[mask.tobytes()] for mask in masks])


def answer(
    model: Any,
    question: str,
    sources: str | Iterable[str] | Mapping[str, str],
    *,
    answer: str | None = None,
    tokenizer: Any = None,
    template: str | None = None,
    separator: str = " ",
    span: str | Span | Sequence[str | Span | None] | None = None,
    chat: bool = True,
    max_new_tokens: int = 128,
) -> Any:
    """The game of a language model's answer, in which a masked source is deleted.

    Its value is the log-odds of the whole answer under teacher forcing, without the end-of-text
    token. The game also has the `answer` and the full `prompt`.

    Args:
        model: a Hugging Face name or folder; a causal or encoder-decoder model of transformers,
            or its pipeline; or a function `(prompts, answer)` that returns, for each of a list of
            prompts, the answer's log-probability or a list of (token, log-probability) pairs.
        question: what is asked. It is never masked.
        sources: a list of passages, a dict from names to passages, or a text, which is split into
            sentences. Nothing is cut short, and braces and special tokens in them stay text.
        answer: the text to explain. By default, the model's greedy answer from all sources.
        tokenizer: a Hugging Face tokenizer or its name; by default, the model's own. For a
            function it gives only the chat template.
        template: a format string with `{context}` and `{question}`.
        separator: what stands between two sources. A text keeps its own spacing by default.
        span: the part of the answer to explain, given what comes before it: a phrase, or (start,
            stop) characters. A list of spans, with None for the whole answer, returns a list of
            games, which share their model calls.
        chat: whether to wrap the template in the tokenizer's chat template, where there is one.
        max_new_tokens: the most tokens to generate.
    """
    passages = read_sources(sources, separator)
    given = None if answer is None else checked_text("The answer", answer)
    max_new_tokens = checks.whole_number("max_new_tokens", max_new_tokens)
    several = isinstance(span, list | tuple) and not spans.is_pair(span)
    wanted: list[Any] = list(cast(Any, span)) if several else [span]
    if not wanted:
        raise ValueError("span is an empty list. Name a part of the answer, or leave it out.")
    make_prompts(template, question, None, chat)  # refuses a bad template before a model loads
    model, tokenizer = pretrained.resolve(model, tokenizer, "answer")
    _check_model(model, tokenizer)
    prompts = make_prompts(template, question, tokenizer, chat)
    local = pretrained.is_transformer(model)
    if local:
        from harsanyi._masking.answers.generators import generator_reader

        reader = generator_reader(model, prompts, passages.whole, given, max_new_tokens)
    else:
        by_token = any(each is not None for each in wanted)
        reader = function_reader(model, prompts, passages.whole, given, by_token)
    whole = AnswerGame(
        names=passages.names,
        subject=_subject(passages, prompts, reader),
        batch=reader.batch,
        costly=True,
        probed=local,
        sparse_prior=True,
        prefix_cache=keeping_paths,
        sources=passages,
        prompts=prompts,
        reader=reader,
        tokens=slice(None),
        shared={} if len(wanted) > 1 else None,
    )
    games = [_narrowed(whole, each) for each in wanted]
    return games if several else games[0]


def _check_model(model: Any, tokenizer: Any) -> None:
    if pretrained.is_transformer(model):
        suits = model.can_generate()
    else:
        suits = callable(model) and not is_instance(model, "torch.nn", "Module")
    if not suits:
        raise TypeError(
            f"The model is a {type(model).__name__}, but must be a language model of transformers "
            "that generates text, its name, or a function (prompts, answer) that returns the "
            "answer's log-probability after each prompt."
        )
    if (tokenizer is not None or pretrained.is_transformer(model)) and not is_pretrained(tokenizer):
        raise TypeError(
            "tokenizer must be a tokenizer of transformers or its name, but is "
            f"{type(tokenizer).__name__}. Pass the model's own as tokenizer=."
        )


def _subject(sources: Sources, prompts: Prompts, reader: Reader) -> Subject:
    subject = Subject(
        "answer",
        model=reader.name,
        unit="log-odds",
        target=reader.answer.strip(),
        noun="the answer",
        baseline="nothing (the sources are deleted)",
        precision=reader.precision,
        magnitude=reader.magnitude,
        text=sources.whole,
        spans=sources.spans,
        question=prompts.question,
        answer=reader.answer,
    )
    return subject.noted(*reader.notes)


def _narrowed(whole: AnswerGame, span: Any) -> AnswerGame:
    """The game of the tokens that a span touches."""
    if span is None:
        return whole
    text, offsets = whole.reader.answer, whole.reader.offsets
    start, stop = spans.locate("span", text, span)
    touched = [place for place, (a, b) in enumerate(offsets) if a < stop and start < b]
    covered = spans.trimmed(
        text, [(offsets[touched[0]][0], offsets[touched[-1]][1])] if touched else []
    )
    if not covered:
        raise ValueError(f"span is {span!r}, which holds no word of the answer {text!r}.")
    target = text[slice(*covered[0])]
    subject = replace(whole.subject, target=target, noun="the answer's part", part=covered[0])
    return replace(whole, subject=subject, tokens=slice(touched[0], touched[-1] + 1))
