"""`text`: a model and a text, joined into a game."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

from harsanyi._core.game import Game
from harsanyi._core.subject import Subject
from harsanyi._masking.model_game import connect
from harsanyi._masking.text import spans, strings
from harsanyi._masking.text.request import Request, parts_of
from harsanyi._models import batches
from harsanyi._models.adapt import adapt
from harsanyi._models.ensembles import member_by_member
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import Model, is_instance


@member_by_member
def text(
    model: Any,
    text: str | tuple[str, str],
    *,
    tokenizer: Any = None,
    target: Any = None,
    output: str | None = None,
    part: int | str | None = None,
    variables: str | Iterable[str | tuple[int, int]] = "words",
    fixed: str | Iterable[str | tuple[int, int]] | None = None,
    baseline: Any = None,
    labels: Sequence[str] | None = None,
) -> Game:
    """The game of a model on a text or a pair of texts, whose words are masked or deleted.

    Args:
        model: a Hugging Face name or folder; a transformers classifier, causal language model or
            pipeline; a torch module over token ids of shape (batch, length); or a function or
            scikit-learn Pipeline over a list of strings, or of pairs.
        text: the text, or a tuple of two, which the tokenizer joins in its own way. It is never
            cut short. Spans in a pair count as if a line break stood between the two.
        tokenizer: a Hugging Face tokenizer or its name, a dict from words to ids, or a function
            from a text to ids. By default, the one that comes with the model.
        target: a class label if the model has labels, else an output index; for a language
            model, the next token or its id. By default, what the model predicts. A tuple of two
            explains the first against the second.
        output: what the model returns: "logits", "probabilities" or "value".
        part: the position or key of the tensor to explain, if a module returns a tuple or a dict.
        variables: "words", "sentences", or a list of phrases or (start, stop) characters.
            Whatever lies outside them stays, as do special tokens.
        fixed: a phrase, or a list of phrases or (start, stop) characters, that is never masked.
        baseline: what masked tokens become: "mask", "pad" or "unknown" (by default the first
            that the tokenizer has), another token or its id, a vector, or "embedding", which is
            the pad token's vector. The last two suit `learn_baseline` and `perturb`. For a
            function, any string, "[UNK]" by default. For every model, "" deletes the word. Prefer
            that for a generative model, to which "[UNK]" or an end token is a poor stand-in.
        labels: class labels, one an output, for a model that has none.
    """
    parts = parts_of(text)
    model, tokenizer = pretrained.resolve(model, tokenizer, "text")
    adapted = adapt(model, output, part)
    adapted = pretrained.described(adapted, model)
    adapted = pretrained.labelled(adapted, labels)
    request = Request(parts, tokenizer, target, variables, fixed, baseline)
    if not is_instance(model, "torch.nn", "Module"):
        return _string_game(adapted, request)
    from harsanyi._masking.text.networks import network_game

    return network_game(cast(Any, adapted), request)


def _string_game(model: Model, request: Request) -> Game:
    chosen = request.choose()
    filler, wording = strings.filler_for(request.baseline, request.tokenizer)
    subject = Subject("text", baseline=wording, text=request.text, spans=tuple(chosen))
    game = connect(
        replace(model, batch=batches.of_strings(model, len(request.text))),
        strings.string_masker(request.parts, chosen, filler),
        spans.names(request.text, chosen),
        subject.noted(*request.notes()),
        target=request.target,
        costly=True,
    )
    return replace(game, gradual=True)
