"""The sources of an answer, and the prompt that some of them make with a question or a chat."""

import operator
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise, takewhile
from string import Formatter
from typing import Any, Literal

import numpy as np
import regex

from harsanyi._core import checks
from harsanyi._core.checks import Option, OptionError
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Masks
from harsanyi._masking.text import spans
from harsanyi._masking.text.spans import Span, checked_text
from harsanyi._masking.text.tokens import special_tokens

Messages = Sequence[Mapping[str, Any]]

_TEMPLATE = "Context: {context}\n\nQuestion: {question}"
_CUE = "\n\nAnswer:"  # where no chat template says that the model's turn has come
_PLACE = "{context}"
_MARK = "q7marker7q"  # stands for a text whose place in a prompt is sought
_NAME = 30  # characters of a source that name it
# The last character of a prompt and the first of an answer, between which a space belongs.
_NEW_WORD = regex.compile(r"""[A-Za-z0-9:?.!][\p{Latin}\p{Greek}\p{Cyrillic}\d“(]|:["'$]""")


@dataclass(frozen=True, eq=False)
class Sources:
    """The passages, each of which is a variable."""

    names: tuple[str, ...]
    texts: tuple[str, ...]
    gaps: tuple[str, ...]  # before each, unless it is the first one present

    def context(self, mask: Masks) -> str:
        """Join the sources that are present."""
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
    """Read sources from a text, a list of passages, or a dict from names to passages."""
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
    found = spans.sentences(text)
    texts = tuple(text[start:stop] for start, stop in found)
    own = ("", *(text[one[1] : other[0]] for one, other in pairwise(found)))
    return Sources(_numbered(texts), texts, own if separator == " " else (separator,) * len(texts))


def _numbered(texts: Sequence[str]) -> tuple[str, ...]:
    """Names like "[2] The tower was built in…". Texts that begin alike show where they part."""
    words = [text.split() for text in texts]
    alike: dict[str, list[list[str]]] = {}
    for own in words:
        alike.setdefault(_shortened(own), []).append(own)
    names = []
    for number, own in enumerate(words, 1):
        start = _shortened(own)
        shared = max((_shared(own, other) for other in alike[start] if other != own), default=0)
        names.append(f"[{number}] {'…' + _shortened(own[shared - 1 :]) if shared else start}")
    return tuple(names)


def _shared(one: list[str], other: list[str]) -> int:
    """The number of words with which two texts begin alike."""
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _shortened(words: list[str]) -> str:
    lines = textwrap.wrap(" ".join(words[:_NAME]), _NAME)
    return lines[0] if len(lines) == 1 else lines[0].rstrip(".,;:") + "…"


@dataclass(frozen=True, eq=False)
class Prompts:
    """Makes the prompt for any context, as text and as tokens.

    Its `form` is "chat" where the chat template is applied, "rendered" where the user's template
    is what the chat template wrote, and otherwise "plain".
    """

    form: Literal["plain", "chat", "rendered"]
    template: str  # a format string, unless there are messages
    messages: Messages
    question: str
    tokenizer: Any
    controls: re.Pattern[str]  # finds the tokens that steer the model
    ending: str = ""  # what the chat template writes before a reply, such as empty reasoning

    def text(self, context: str) -> str:
        return self._filled(context, str)

    def ids(self, context: str, following: str = "") -> tuple[list[int], list[Span] | None]:
        """Tokenise the prompt and what follows it, with offsets if the tokenizer has them.

        A control token counts as one where a template has it, and elsewhere is spelled out.
        """
        blanked = self._filled(context, self.blanked) + self.blanked(following)
        return self.encode(
            self.text(context) + following, blanked, add_special_tokens=self.adds_tokens
        )

    @property
    def adds_tokens(self) -> bool:
        """Whether the tokenizer's start token is wanted, which a template may write itself."""
        start = getattr(self.tokenizer, "bos_token", None)
        return self.form == "plain" and not (start and self.template.startswith(start))

    def encode(
        self, text: str, blanked: str, *, target: bool = False, **options: Any
    ) -> tuple[list[int], list[Span] | None]:
        """Tokenise a text, spelling out the control tokens that are not also in `blanked`.

        A `target` is what a decoder writes, for which a tokenizer may have another vocabulary.
        """
        fast, given = self.tokenizer.is_fast, {"text_target" if target else "text": text}
        encoded = self.tokenizer(**given, return_offsets_mapping=fast, verbose=False, **options)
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

    def typed_controls(self, context: str, answer: str = "") -> list[str]:
        """List the control tokens that the user's own texts spell."""
        texts = [context, self.question, answer, *(m["content"] or "" for m in self.messages)]
        return sorted({token for text in texts for token in self.controls.findall(text)})

    def turns(self, context: str, clean: Callable[[str], str] = str) -> list[dict[str, Any]]:
        """Fill in the conversation, passing the user's own texts through `clean`."""
        if not self.messages:
            content = self.template.format(context=clean(context), question=clean(self.question))
            return [{"role": "user", "content": content}]
        return [
            {**turn, "content": text and clean(text).replace(_PLACE, clean(context))}
            for turn in self.messages
            for text in [turn["content"]]
        ]

    def before(self, context: str, answer: str) -> tuple["Prompts", str]:
        """Find how a given answer follows the prompt: the prompts to use, and the space between."""
        prompt = self.text(context)
        if (lead := self.reply_lead(context, answer)) is not None:
            ending = lead.rstrip(" ")
            return replace(self, ending=ending), lead[len(ending) :]
        if not _NEW_WORD.fullmatch(prompt[-1:] + answer[:1]):
            return self, ""
        notify(f"The answer is read as a new word, with a space after {prompt[-12:]!r}.")
        return self, " "

    def reply_lead(self, context: str, answer: str) -> str | None:
        """Find what the chat template writes between the prompt and a reply, if a reply is due."""
        turns = self.turns(context) if self.form == "chat" else [_turn("user", _MARK)]
        if self.form == "plain" or turns[-1]["role"] == "assistant":
            return None
        prompt = apply_template(self.tokenizer, turns)
        if self.form == "rendered" and not self.template.endswith(prompt.rpartition(_MARK)[2]):
            return None
        reply = answer.strip()
        whole = _with_reply(self.tokenizer, turns, reply)
        if answer[:1].isspace() or not (whole.startswith(prompt) and whole.endswith(reply)):
            return ""
        return whole[len(prompt) : -len(reply)]

    def _filled(self, context: str, clean: Callable[[str], str]) -> str:
        turns = self.turns(context, clean)
        text = apply_template(self.tokenizer, turns) if self.form == "chat" else turns[0]["content"]
        return str(text) + self.ending

    def _spelled(self, token: str, index: int) -> list[int]:
        """Ordinary tokens for a control token's text. Some vocabularies need it cut in two."""

        def plain(text: str) -> list[int]:
            return list(
                self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            )

        whole, cut = plain(token), len(token.rstrip()) - 1
        return plain(token[:cut]) + plain(token[cut:]) if index in whole else whole


def _turn(role: str, content: str) -> dict[str, Any]:
    return {"role": role, "content": content}


def apply_template(tokenizer: Any, turns: Messages, *, tokenize: bool = False) -> Any:
    """Render a conversation up to where the model goes on: a new reply, or one that is begun."""
    begun = turns[-1]["role"] == "assistant"
    options = {"add_generation_prompt": not begun, "continue_final_message": begun}
    try:
        return tokenizer.apply_chat_template(turns, tokenize=tokenize, return_dict=False, **options)
    except Exception as error:  # a template is a program, and may raise anything
        raise ValueError(
            f"The model's chat template refuses these messages: {str(error).rstrip('.')}. Check "
            "their roles and their order."
        ) from error


def _with_reply(tokenizer: Any, turns: Messages, reply: str) -> str:
    """The conversation up to the end of a reply, or "" if the template rewrites that reply."""
    try:
        return str(apply_template(tokenizer, [*turns, _turn("assistant", reply)]))
    except ValueError:
        return ""


def make_prompts(question: object, template: object, tokenizer: Any, chat: bool) -> Prompts:
    """Make the prompts of a question in a template, or of a list of messages."""
    chat_template = getattr(tokenizer, "chat_template", None)
    controls = _controls(tokenizer, chat_template)
    text, messages = check_question(question, template, chat)
    if messages:
        if not chat_template:
            lack = "there is no tokenizer" if tokenizer is None else "its tokenizer has none"
            raise OptionError(
                f"Messages go through the model's chat template, but {lack}. Give one that has "
                "it with ",
                *(Option("tokenizer"), ", or ask one question."),
            )
        prompts = Prompts("chat", "", messages, text, tokenizer, controls)
    else:
        wraps = bool(chat and chat_template)
        written = (_TEMPLATE if wraps else _TEMPLATE + _CUE) if template is None else str(template)
        prompts = Prompts("chat" if wraps else "plain", written, (), text, tokenizer, controls)
        if template is not None and chat_template and _is_rendered(written, tokenizer):
            prompts = replace(prompts, form="rendered")
    if _MARK not in prompts.text(_MARK):
        raise ValueError(
            "The chat template leaves out the message that holds {context}, so the model would see "
            "no source. Put {context} into the user's last message."
        )
    return prompts


def _controls(tokenizer: Any, chat_template: Any) -> re.Pattern[str]:
    """Finds special tokens, and those like <tool_call> that steer a chat without that mark."""
    added = tokenizer.added_tokens_encoder if chat_template else ()
    written = {token for token in added if token.strip() and token in str(chat_template)}
    controls = sorted(special_tokens(tokenizer) | written, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, controls)) or "(?!)")


def _is_rendered(template: str, tokenizer: Any) -> bool:
    """Whether a template has the marks that the chat template puts around a user's turn."""
    before, _, after = apply_template(tokenizer, [_turn("user", _MARK)]).partition(_MARK)
    opening = "".join(before.split()[-1:]).removeprefix(tokenizer.bos_token or "")
    closing = "".join(after.split()[:1])
    return bool(closing) and opening in template and closing in template.partition(_PLACE)[2]


def check_question(question: object, template: object, chat: bool) -> tuple[str, Messages]:
    """Check what is asked, and return the question to show, with the messages if it is a chat."""
    if not isinstance(question, list | tuple):
        text = checked_text("The question", question, empty=True)
        if template is not None:
            _check_template(checked_text("template", template, empty=True), text)
        return text, ()
    if template is not None or not chat:
        raise OptionError(
            "Messages go through the model's chat template as they are, so ",
            *(Option("chat" if template is None else "template"), " does not apply. Leave it out."),
        )
    messages = [_checked_message(number, turn) for number, turn in enumerate(question, 1)]
    places = sum((turn["content"] or "").count(_PLACE) for turn in messages)
    if places != 1:
        raise ValueError(
            f"The messages hold {_PLACE} {places} times. Write it once, where the sources belong."
        )
    asked = [turn["content"] or "" for turn in messages if turn["role"] == "user"]
    return "".join(asked[-1:]).replace(_PLACE, "[the sources]"), messages


def _checked_message(number: int, message: Any) -> dict[str, Any]:
    """A copy of a message whose content is one string, or None beside a call of a tool."""
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise TypeError(
            f'Message {number} must be a dict such as {{"role": "user", "content": "..."}}, but is '
            f"{repr(message)[:60]}."
        )
    content = message.get("content")
    if content is None and message.get("tool_calls"):
        return {**message, "content": None}
    if isinstance(content, list) and all(isinstance(part, Mapping) for part in content):
        what = f"Each part of message {number}"
        content = "\n".join(checked_text(what, part.get("text"), empty=True) for part in content)
    content = checked_text(f"The content of message {number}", content, empty=True)
    return {**message, "content": content}


def _check_template(template: str, question: str) -> None:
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
