"""The sources of an answer, and the prompt that some of them make."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from itertools import accumulate, pairwise
from string import Formatter
from typing import Any

import numpy as np

from harsanyi._core import checks
from harsanyi._core.lattice import Masks
from harsanyi._masking.text import spans
from harsanyi._masking.text.request import checked_text
from harsanyi._masking.text.spans import Span
from harsanyi._masking.text.tokens import special_tokens

_TEMPLATE = "Context: {context}\n\nQuestion: {question}"
_CUE = "\n\nAnswer:"  # where no chat template says that the model's turn has come
_NAME = 30  # characters of a source that name it
# An initial, a title or a list's number, after which a full stop ends no sentence.
_ABBREVIATION = re.compile(r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)|^\d+)\.$")


@dataclass(frozen=True, eq=False)
class Sources:
    names: tuple[str, ...]
    texts: tuple[str, ...]
    gaps: tuple[str, ...]  # before each, unless it is the first one present

    def context(self, mask: Masks) -> str:
        present = np.flatnonzero(mask).tolist()
        pieces = [piece for i in present for piece in (self.gaps[i], self.texts[i])]
        return "".join(pieces[1:])

    @property
    def whole(self) -> str:
        return self.context(np.ones(len(self.texts), dtype=bool))

    @property
    def spans(self) -> tuple[Span, ...]:
        """Each source's characters in `whole`."""
        pieces = [piece for pair in zip(self.gaps, self.texts, strict=True) for piece in pair]
        ends = [0, *accumulate(map(len, pieces[1:]))]
        return tuple(zip(ends[::2], ends[1::2], strict=True))


def read_sources(sources: object, separator: object) -> Sources:
    """From a text, a list of passages, or a dict from names to passages."""
    separator = checked_text("separator", separator, empty=True)
    if isinstance(sources, str):
        return _sentences(checked_text("The text of the sources", sources), separator)
    if not isinstance(sources, Iterable) or isinstance(sources, bytes | Set):
        raise TypeError(
            f"sources must be a list of passages or one text, but is a {type(sources).__name__}."
        )
    given = sources.values() if isinstance(sources, Mapping) else sources
    texts = tuple(checked_text(f"Source {i}", text) for i, text in enumerate(given, 1))
    if not texts:
        raise ValueError("There are no sources. Give at least one passage.")
    names = checks.unique_names(sources) if isinstance(sources, Mapping) else _numbered(texts)
    return Sources(names, texts, (separator,) * len(texts))


def _sentences(text: str, separator: str) -> Sources:
    """The text keeps its own spaces and line breaks, unless another separator is asked for."""
    found: list[Span] = []
    for start, stop in spans.sentences(text):
        last = found[-1] if found else (0, 0)
        if _ABBREVIATION.search(text[slice(*last)]) and "\n" not in text[last[1] : start]:
            start = found.pop()[0]
        found.append((start, stop))
    texts = tuple(text[start:stop] for start, stop in found)
    own = ("", *(text[one[1] : other[0]] for one, other in pairwise(found)))
    return Sources(_numbered(texts), texts, own if separator == " " else (separator,) * len(texts))


def _numbered(texts: Iterable[str]) -> tuple[str, ...]:
    """Names like "[2] The tower was built in…"."""
    names = []
    for number, text in enumerate(texts, 1):
        lines = textwrap.wrap(" ".join(text.split()), _NAME)
        start = lines[0] if len(lines) == 1 else lines[0].rstrip(".,;:") + "…"
        names.append(f"[{number}] {start}")
    return tuple(names)


@dataclass(frozen=True, eq=False)
class Prompts:
    """Puts a context and the question into the template, and that into the chat template."""

    template: str
    question: str
    tokenizer: Any
    chat: bool
    controls: re.Pattern[str]  # finds the tokens that steer the model

    def text(self, context: str) -> str:
        return self._filled(context, self.question)

    def ids(self, context: str, following: str = "") -> tuple[list[int], list[Span] | None]:
        """The tokens of the prompt and of what follows it, with their offsets if there are any.

        A control token counts as one where a template has it, and elsewhere is spelled out.
        """
        blanked = self._filled(self.blanked(context), self.blanked(self.question))
        return self.encode(
            self.text(context) + following,
            blanked + self.blanked(following),
            add_special_tokens=not self.chat,  # a chat template writes its own
        )

    def encode(
        self, text: str, blanked: str, **options: Any
    ) -> tuple[list[int], list[Span] | None]:
        """The tokens of `text`. Control tokens that are not also in `blanked` are spelled out."""
        fast = self.tokenizer.is_fast
        encoded = self.tokenizer(text, return_offsets_mapping=fast, verbose=False, **options)
        if text == blanked:
            return encoded["input_ids"], encoded.get("offset_mapping")
        if not fast or len(text) != len(blanked):
            raise ValueError(
                "The question, a source or the answer spells a special token, which this tokenizer "
                "cannot keep as text. Remove it."
            )
        ids: list[int] = []
        offsets: list[Span] = []
        for index, span in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            piece = text[slice(*span)]
            typed = piece != blanked[slice(*span)] and self.controls.fullmatch(piece.strip())
            spelled = self._spelled(piece, index) if typed else [index]
            ids += spelled
            offsets += [span] * len(spelled)
        return ids, offsets

    def blanked(self, text: str) -> str:
        return self.controls.sub(lambda match: "_" * len(match[0]), text)

    def _filled(self, context: str, question: str) -> str:
        text = self.template.format(context=context, question=question)
        if not self.chat:
            return text
        turn = [{"role": "user", "content": text}]
        return str(
            self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        )

    def _spelled(self, token: str, index: int) -> list[int]:
        """Ordinary tokens for a control token's text. Some vocabularies need it cut in two."""

        def plain(text: str) -> list[int]:
            return list(
                self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            )

        whole, cut = plain(token), len(token.rstrip()) - 1
        return plain(token[:cut]) + plain(token[cut:]) if index in whole else whole


def make_prompts(template: object, question: object, tokenizer: Any, chat: bool) -> Prompts:
    question = checked_text("The question", question, empty=True)
    chat_template = getattr(tokenizer, "chat_template", None)
    chat = bool(chat and chat_template)
    if template is None:
        template = _TEMPLATE if chat else _TEMPLATE + _CUE
    template = _checked_template(checked_text("template", template, empty=True), question)
    # Tokens like <tool_call> steer a chat without being marked as special.
    added = tokenizer.added_tokens_encoder if chat_template else ()
    written = {token for token in added if token.strip() and token in str(chat_template)}
    controls = sorted(special_tokens(tokenizer) | written, key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, controls)) or "(?!)")
    return Prompts(template, question, tokenizer, chat, pattern)


def _checked_template(template: str, question: str) -> str:
    remedy = "Only {context} and {question} are filled in; write any other brace twice, as in {{."
    try:
        parsed = [parts[1:] for parts in Formatter().parse(template) if parts[1] is not None]
    except ValueError as error:
        raise ValueError(f"template cannot be read: {error}. {remedy}") from None
    for name, form, conversion in parsed:
        if name not in ("context", "question") or form or conversion:
            raise ValueError(f"template has a field {name!r} that cannot be filled. {remedy}")
    named = {name for name, _, _ in parsed}
    if "context" not in named:
        raise ValueError(
            "template has no {context}, so the model would see no source. Write {context} where "
            "they belong."
        )
    if "question" not in named and question.strip():
        raise ValueError(
            "template has no {question}, so the model would not see it. Write {question} where it "
            'belongs, or pass the question "".'
        )
    return template
