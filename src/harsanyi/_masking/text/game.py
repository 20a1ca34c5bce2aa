"""`text`: a model and a text, joined into a game."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, cast

from harsanyi._core.game import Game
from harsanyi._masking.members import member_by_member
from harsanyi._masking.model_game import ModelGame
from harsanyi._masking.text import spans
from harsanyi._masking.text.spans import checked_text
from harsanyi._masking.text.strings import DELETED, TextRequest, string_masker
from harsanyi._masking.text.tokens import ROLES, is_pretrained, roles_of
from harsanyi._models import batches
from harsanyi._models.adapt import adapt
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.models import Model
from harsanyi._models.wrappers import is_module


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
    """Make the game of a model on a text or a pair of texts, whose words are masked or deleted.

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
        baseline: what a masked word becomes. "" deletes it, which is the default for language
            models, and where no tokenizer names a token to stand in. Otherwise the default is the
            first of "mask", "pad" and "unknown" that the tokenizer has. A torch model also takes
            any token or its id, a vector, or "embedding", which is the pad token's vector; the last
            two suit `learn_baseline` and `perturb`. A function takes any string.
        labels: class labels, one an output, for a model that has none.
    """
    parts = _parts(text)
    model, tokenizer = pretrained.resolve(model, tokenizer, "text")
    adapted = adapt(model, output, part)
    adapted = pretrained.described(adapted, model)
    adapted = pretrained.labelled(adapted, labels)
    request = TextRequest(parts, tokenizer, target, variables, fixed, baseline)
    if not is_module(model):
        return _string_game(adapted, request)
    from harsanyi._masking.text.networks import network_game

    return network_game(cast(Any, adapted), request)


def _parts(text: object) -> tuple[str, ...]:
    if isinstance(text, str):
        return (checked_text("The text", text),)
    if not isinstance(text, tuple) or len(text) != 2:
        raise TypeError(
            f"text must be one string or a tuple of two, but is a {type(text).__name__}. For "
            "several texts, use explain_many."
        )
    return checked_text("The first text", text[0]), checked_text("The second text", text[1])


def _string_game(model: Model, request: TextRequest) -> Game:
    """The game of a model that does its own tokenising."""
    chosen = request.choose()
    filler, wording = _filler(request.baseline, request.tokenizer)
    return ModelGame.connect(
        replace(model, batch=batches.of_strings(model, len(request.text))),
        string_masker(request.parts, chosen, filler),
        spans.names(request.text, chosen),
        request.subject(chosen, wording),
        target=request.target,
        raw=[request.parts if len(request.parts) > 1 else request.text],
        costly=True,
        gradual=True,
    )


def _filler(baseline: Any, tokenizer: Any) -> tuple[str, str]:
    """What a masked word becomes, and that in words."""
    if tokenizer is not None and not is_pretrained(tokenizer):
        raise TypeError(
            "A function gets strings, so its tokenizer can only be a Hugging Face one, which "
            "names the mask token. To work on token ids, pass a torch module."
        )
    if baseline is not None and (not isinstance(baseline, str) or baseline == "embedding"):
        raise TypeError(
            'A function gets strings, so baseline must be the text for a masked word, or "" to '
            "remove it. Token ids and embeddings need a torch module."
        )
    roles = {"unknown": "[UNK]"} if tokenizer is None else roles_of(tokenizer)
    role = baseline
    if role is None:  # a tokenizer without a mask token is most likely a generative model's
        role = "mask" if "mask" in roles else ""
    if role in roles:
        return roles[role], f"the {role} token {roles[role]!r}"
    if role in ROLES:
        raise ValueError(
            f"The function's {role} token is not known. Pass its text, as in baseline='[MASK]', or "
            "a tokenizer that has one."
        )
    return role, f"the text {role!r}" if role else DELETED
