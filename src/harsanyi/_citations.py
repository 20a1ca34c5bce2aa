"""`cite`: the sources of each sentence of an answer, from one set of model calls."""

import textwrap
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from harsanyi._core import checks, export, wording
from harsanyi._core.concepts import Concepts
from harsanyi._core.feedback import for_console, was_shown
from harsanyi._core.printing import Printout
from harsanyi._core.support import Support, source_labels
from harsanyi._masking.answers.game import Passages, answer_game
from harsanyi._masking.answers.prompts import Messages, read_sources
from harsanyi._masking.text import spans
from harsanyi._masking.text.spans import Span, checked_text
from harsanyi._solve.explain import explain_together

if TYPE_CHECKING:
    import pandas as pd

_WIDTH = 96
_QUOTED = 240  # characters of a source or a question in print
_UNDIVIDED = (
    "The function returns one log-probability for the whole answer, so its sentences are cited as "
    "one. Return a list of (token, log-probability) pairs for each prompt to tell them apart."
)


def cite(
    model: Any,
    question: str | Messages,
    sources: Passages,
    *,
    answer: str | None = None,
    tokenizer: Any = None,
    template: str | None = None,
    separator: str = " ",
    chat: bool = True,
    max_new_tokens: int = 128,
    budget: int | None = None,
    seed: int = 0,
    whole: bool = False,
) -> "Citations":
    """Find the sources that each sentence of a language model's answer rests on.

    Each sentence is scored after those before it, and all from the same calls. The arguments up
    to `max_new_tokens` are those of `answer`. For a `difference`, it finds the sources that do more
    or less for a sentence in the new model.

    Args:
        budget: the most sets of sources to try. By default, calls are added until the leading
            sources of every sentence are settled.
        seed: chooses those sets.
        whole: whether to explain the whole answer too, from the same calls, as `whole`.
    """
    checks.whole_number("seed", seed, 0)
    if budget is not None:
        checks.whole_number("budget", budget)
    game = answer_game(
        model,
        question,
        read_sources(sources, separator),
        given=answer,
        tokenizer=tokenizer,
        template=template,
        chat=chat,
        max_new_tokens=max_new_tokens,
        by_token=answer is None or len(_sentences(checked_text("The answer", answer))) > 1,
    )
    found = _sentences(game.answer)
    if len(found) > 1 and not game.has_parts:
        game, found = game.noted(_UNDIVIDED), [(found[0][0], found[-1][1])]
    wanted: list[Span | None] = [*found, *[None] * whole] if len(found) > 1 else [None]
    results = explain_together(game.parts(wanted), budget=budget, seed=seed)
    return Citations(tuple(found), tuple(results[: len(found)]), results[-1] if whole else None)


def _sentences(answer: str) -> list[Span]:
    """The sentences that have a word, which a rule or a fence of code has not."""
    found = [span for span in spans.sentences(answer) if spans.words(answer[slice(*span)])]
    return found or spans.trimmed(answer, [(0, len(answer))])


@dataclass(frozen=True, repr=False)
class Citations:
    """The sources of each sentence of an answer, as `cite` and `load` return them.

    Attributes:
        spans: each sentence's (start, stop) characters in the answer.
        concepts: each sentence's concepts, which `summarize`, `save` and `report` take.
        whole: the concepts of the whole answer, if they were asked for.
    """

    spans: tuple[Span, ...]
    concepts: tuple[Concepts, ...]
    whole: Concepts | None = None

    @property
    def answer(self) -> str:
        return self.concepts[0].subject.answer

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(self.answer[start:stop] for start, stop in self.spans)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all sources."""
        return self.concepts[0].names

    @property
    def passages(self) -> tuple[str, ...]:
        """The texts of all sources."""
        subject = self.concepts[0].subject
        return tuple((subject.text or "")[start:stop] for start, stop in subject.spans)

    @property
    def calls(self) -> int:
        """The number of sets of sources on which the model was evaluated."""
        return max(each.calls for each in self.concepts)

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons to read these citations with care."""
        return tuple(dict.fromkeys(note for each in self.concepts for note in each.subject.notes))

    @cached_property
    def supports(self) -> tuple[Support, ...]:
        return tuple(each.support() for each in self.concepts)

    @property
    def cited(self) -> tuple[tuple[str, ...], ...]:
        """For each sentence, the names of the sources that it rests on."""
        return tuple(self._named(support.sources) for support in self.supports)

    @property
    def unsupported(self) -> tuple[str, ...]:
        """The sentences that rest on no source."""
        pairs = zip(self.sentences, self.supports, strict=True)
        return tuple(sentence for sentence, support in pairs if support.kind == "none")

    @property
    def findings(self) -> tuple[str, ...]:
        """For each sentence, in words, which sources it needs and which back each other up."""
        return tuple(support.in_words(self.names, "It") for support in self.supports)

    def to_frame(self) -> "pd.DataFrame":
        """Return each source's Shapley value in log-odds, with a row a sentence."""
        import pandas as pd

        index = pd.Index(self.sentences, name="sentence")
        values = np.array([each.shapley_values() for each in self.concepts])
        return pd.DataFrame(values, index, pd.Index(self.names, name="source"))

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Return the sentences with their sources as JSON, and write it to `path`."""
        rows = zip(self.spans, self.supports, self.findings, self.concepts, strict=True)
        sentences = [
            {
                "text": self.answer[start:stop],
                "span": [start, stop],
                "support": support.kind,
                "sources": self._named(support.sources),
                "together": list(map(self._named, support.together)),
                "backups": list(map(self._named, support.backups)),
                "finding": finding,
                "importance": dict(zip(self.names, each.shapley_values().tolist(), strict=True)),
                "r2": each.r2,
            }
            for (start, stop), support, finding, each in rows
        ]
        subject = self.concepts[0].subject
        about = {"model": subject.model, "question": subject.question, "answer": self.answer}
        rest = {"calls": self.calls, "notes": self.notes, "sentences": sentences}
        return export.as_json(about | rest, path)

    def headline(self) -> str:
        """Say how many of the sentences rest on sources, and on how many."""
        cited = f"{len(self.used())} of {wording.counted(len(self.names), 'source')}"
        claims = {  # by the kind of support, with a place for the verb's ending
            **dict.fromkeys(("sources", "spread"), f"rest{{}} on {cited}"),
            "none": "rest{} on no source",
            "changed": f"use{{}} {cited} differently in the new model",
            "unchanged": "use{} the sources as in the old model",
            "unsettled": "rest{} on sources that the calls did not settle",
        }
        counts = Counter(claims[support.kind] for support in self.supports)
        if len(counts) == 1:
            return f"The answer {next(iter(counts)).format('s')}."
        parts = [
            f"{counts[claim]} {claim.format('s' * (counts[claim] == 1))}"
            for claim in dict.fromkeys(claims.values())
            if counts[claim]
        ]
        return f"Of the answer's {len(self.spans)} sentences, {wording.and_list(parts)}."

    def used(self) -> list[int]:
        """List the positions of the sources that some sentence rests on."""
        return sorted({source for support in self.supports for source in support.sources})

    def fits(self) -> list[float | None]:
        """List each sentence's R², where its finding rests on an estimate's fit."""
        return [
            None if each.exact or support.kind in ("none", "unchanged") else each.r2
            for each, support in zip(self.concepts, self.supports, strict=True)
        ]

    def method(self) -> str:
        """Say what the citations were found from."""
        if self.concepts[0].exact:
            return f"exact, from all {self.calls:,} sets of sources"
        return f"estimated from {self.calls:,} sets of sources"

    def __repr__(self) -> str:
        blocks = [self._printout([]).as_text()]
        for number, (sentence, finding) in enumerate(self._entries(), 1):
            blocks.append(f"{_hanging(f'{number}. ', sentence)}\n{_hanging('   -> ', finding)}")
        blocks.append("\n".join(_hanging(f"  {key} ", text) for key, text in self._quoted()))
        blocks += [_hanging("", note) for note in self.notes if not was_shown(note)]
        return for_console("\n\n".join(filter(None, blocks)))

    def _repr_html_(self) -> str:
        paragraphs = [f"“{sentence}” {finding}" for sentence, finding in self._entries()]
        sources = [f"{key} {text}" for key, text in self._quoted()]
        return self._printout([*paragraphs, *sources, *self.notes]).as_html()

    def _printout(self, remarks: list[str]) -> Printout:
        subject = self.concepts[0].subject
        facts = {"model": subject.model, "question": subject.question, "citations": self.method()}
        shown = [(name, _one_line(text, _QUOTED)) for name, text in facts.items() if text.strip()]
        return Printout(self.headline(), shown, remarks=remarks)

    def _entries(self) -> list[tuple[str, str]]:
        """Each sentence, and its finding with the R² of the estimate that it rests on."""
        entries = []
        for sentence, finding, r2 in zip(self.sentences, self.findings, self.fits(), strict=True):
            fit = "" if r2 is None else f" (R² {wording.r2_text(r2)})"
            entries.append((_one_line(sentence), _one_line(finding + fit)))
        return entries

    def _quoted(self) -> list[tuple[str, str]]:
        labels, passages = source_labels(self.names), self.passages
        return [(_one_line(labels[i]), _one_line(passages[i], _QUOTED)) for i in self.used()]

    def _named(self, sources: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(self.names[source] for source in sources)


def _one_line(text: str, most: int | None = None) -> str:
    line = wording.printable(" ".join(text.split()))
    return line if most is None or len(line) <= most else line[: most - 1].rstrip() + "…"


def _hanging(start: str, text: str) -> str:
    indent = " " * min(len(start), 8)
    return textwrap.fill(
        text, _WIDTH, initial_indent=start, subsequent_indent=indent, break_on_hyphens=False
    )
