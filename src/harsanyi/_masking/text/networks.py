"""Games of torch models over token ids. Masks swap ids or embeddings, or delete words."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harsanyi._core import checks
from harsanyi._core.checks import Message, Option
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array, Masks
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import ArrayMasker, Masker
from harsanyi._masking.media import first_call
from harsanyi._masking.model_game import ModelGame, connect
from harsanyi._masking.text import continuation, spans, strings
from harsanyi._masking.text.continuation import Continuation, by_length
from harsanyi._masking.text.embedding import embedded, hiding
from harsanyi._masking.text.request import Request
from harsanyi._masking.text.tokens import ROLES, Encoding, Tokens, assign, encode, tokenize
from harsanyi._masking.text.tree import keeping_paths
from harsanyi._models import batches
from harsanyi._models.contrast import classes_in
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.libraries.torch import TorchModel
from harsanyi._models.models import architecture, has_draws
from harsanyi._models.networks.returned import tensor_in


@dataclass(frozen=True, eq=False, kw_only=True)
class _Retokenising(TorchModel):
    """Takes texts with words deleted, which differ in length."""

    encode: Callable[[Any], Encoding]
    next_token: Continuation | None

    def bind(self, masker: Masker) -> Callable[[Masks], Tensor]:
        def outputs(masks: Masks) -> Tensor:
            encodings = [self.encode(text) for text in masker(masks)]
            with self.evaluating():
                if self.next_token is not None:
                    return self.next_token([np.array(each.ids) for each in encodings])[:, 0]
                return self._classified(encodings)

        return outputs

    def _classified(self, encodings: list[Encoding]) -> Tensor:
        def run(rows: Array) -> Tensor:
            batch = [encodings[row] for row in rows]
            ids = self.tensor(np.array([each.ids for each in batch]))
            extras = {name: [each.extras[name] for each in batch] for name in batch[0].extras}
            outputs = tensor_in(_classify(self, extras, ids))
            return outputs.reshape((self.draws, len(rows), -1) if self.draws else (len(rows), -1))

        texts = [each.ids for each in encodings]
        return by_length(texts, run, partial(batches.of_tokens, self), axis=1 if self.draws else 0)


@dataclass(frozen=True, eq=False)
class _Masking:
    """A text's tokens, the variable that owns each, and what stands for a masked one."""

    request: Request
    tokens: Tokens
    owner: Array
    start: int | Array | None  # an id or a vector; None deletes
    subject: Subject

    def game(self, model: TorchModel, target: Any, token: Continuation | None = None) -> ModelGame:
        """`token` is the next one, for a language model."""
        masker: Masker
        notes: list[str] = []
        if self.start is None:
            masker = strings.string_masker(self.request.parts, self.subject.spans, None)
            encoded = partial(self._encoded, causal=token is not None)
            model = _Retokenising(**vars(model), encode=encoded, next_token=token)
        elif self.request.embeds:
            model, masker = embedded(model, self.tokens, self.owner, self.start)
        else:
            ids = np.array(self.tokens.ids)
            baseline = np.where(self.owner < 0, ids, self.start)
            masker = ArrayMasker(ids, baseline, self.owner, movable=False)
            if token is None or not token.shares:
                model, notes = self._past_padding(model, masker, int(self.start))
        names = spans.names(self.request.text, self.subject.spans)
        return connect(model, masker, names, self.subject.noted(*notes), target=target, costly=True)

    def _encoded(self, text: str | tuple[str, str], causal: bool) -> Encoding:
        encoding = encode(self.request.tokenizer, (text,) if isinstance(text, str) else text)
        if causal:
            encoding = Encoding([encoding.ids[place] for place in _unpadded(encoding)])
        if encoding.ids:
            return encoding
        ids = [_lone_token(self.request.tokenizer, self.tokens)]
        return Encoding(ids, {name: [int(name == "attention_mask")] for name in encoding.extras})

    def _past_padding(
        self, model: TorchModel, masker: ArrayMasker, token: int
    ) -> tuple[TorchModel, list[str]]:
        """Keeps a transformer from reading masked words as padding.

        Another module may skip its pad token on purpose, so it is only warned of.
        """
        if token in pretrained.marked_ids(model.module, "pad_token_id"):
            return hiding(model, self.tokens.ids, token) or model, []
        padding = {getattr(part, "padding_idx", None) for part in model.module.modules()}
        padding.add(self.tokens.lookup(self.tokens.roles.get("pad", "")))
        hidden = hiding(model, self.tokens.ids, token) if token in padding else None
        if hidden is None:
            return model, []
        masks = np.ones((2, len(self.subject.spans)), dtype=bool)
        masks[0, 0] = masks[1, -1] = False
        one, other, again = (each.bind(masker)(masks).clone() for each in (model, hidden, model))
        if torch.allclose(one, other, atol=1e-6) or not torch.equal(one, again):
            return model, []
        return model, [
            "The model reads the pad token as padding, so masking a word may also shift or cut off "
            'other words. Pass baseline="" to delete masked words, or baseline="unknown".'
        ]


def network_game(model: TorchModel, request: Request) -> ModelGame:
    text, causal = request.text, _is_causal(model.module)
    limit = pretrained.token_limit(architecture(model.module), request.tokenizer)
    tokens = tokenize(request.tokenizer, request.parts, limit)
    if causal:
        places = _unpadded(tokens)
        ids, offsets = [tokens.ids[j] for j in places], [tokens.offsets[j] for j in places]
        tokens = replace(tokens, ids=ids, offsets=offsets, extras={})
    owner, chosen, unseen = assign(tokens, text, request.choose(tokens.specials))
    if not chosen:
        raise ValueError("The tokenizer gives no token for any variable. Check that it fits.")
    start, wording = (None, strings.DELETED) if request.deletes else _baseline(request, tokens)
    subject = Subject("text", baseline=wording, text=text, spans=tuple(chosen))
    masking = _Masking(request, tokens, owner, start, subject.noted(*request.notes()))
    model = replace(model, codes=True, batch=batches.of_tokens(model, len(tokens.ids)))
    given = f"token ids of shape (batch, {'1 to ' * request.deletes}{len(tokens.ids)})"
    with first_call(given, "Check that the tokenizer, the baseline and the length suit it."):
        game = _next_token_game(model, masking) if causal else _classifier_game(model, masking)
    if unseen:
        return game.noted(
            f"The tokenizer drops {checks.listing(text[a:b] for a, b in unseen)}, which the model "
            "therefore never sees."
        )
    return game


def _is_causal(module: Any) -> bool:
    if has_draws(module) and _is_causal(module.module):
        raise TypeError(
            "Draws of a language model cannot be explained, only those of a classifier. For error "
            "bars on the next token, pass an ensemble of language models."
        )
    if not pretrained.is_transformer(module) or not module.can_generate():
        return False
    if module.config.is_encoder_decoder:
        raise TypeError(
            f"{type(module).__name__} is an encoder-decoder, but the model must be a classifier or "
            "a causal language model. Explain what it generates with hs.answer."
        )
    return True


def _unpadded(encoded: Encoding | Tokens) -> list[int]:
    """The places of the tokens that are no padding, after which a language model goes on."""
    attended = encoded.extras.get("attention_mask", [1] * len(encoded.ids))
    return [place for place, seen in enumerate(attended) if seen]


def _classifier_game(model: TorchModel, masking: _Masking) -> ModelGame:
    accepted = inspect.signature(architecture(model.module).forward).parameters
    takes_extras = any(name in accepted for name in ("attention_mask", *masking.tokens.extras))
    if takes_extras and not masking.request.deletes:  # with deletion, each text has its own
        model = model.wrapped(lambda inner: partial(_classify, inner, masking.tokens.extras))
    return masking.game(model, masking.request.target)


def _classify(model: TorchModel, extras: Mapping[str, Any], ids: Tensor) -> Any:
    """Gives the module whatever else the tokenizer made, if its `forward` names it."""
    module = architecture(model.module)
    accepted = inspect.signature(module.forward).parameters
    given = {"attention_mask": 1, **extras}
    if pretrained.is_transformer(module) and not np.any(given.get("token_type_ids", 1)):
        del given["token_type_ids"]  # GPT-2 would add the embedding of token 0
    rows = {name: np.broadcast_to(given[name], ids.shape) for name in given if name in accepted}
    tensors = {name: model.tensor(array) for name, array in rows.items()}
    # A classifier on a decoder's last token refuses batches unless it has a pad token.
    config = getattr(module, "config", None)
    if not hasattr(module, "score") or getattr(config, "pad_token_id", 0) is not None:
        return model.predict(ids, **tensors)
    singles = ({name: rest[[i]] for name, rest in tensors.items()} for i in range(len(ids)))
    outputs = (model.predict(ids[[i]], **rest) for i, rest in enumerate(singles))
    return torch.cat([tensor_in(output) for output in outputs], dim=1 if model.draws else 0)


def _next_token_game(model: TorchModel, masking: _Masking) -> ModelGame:
    request, prompt = masking.request, np.array(masking.tokens.ids)
    with model.evaluating():
        scores = continuation.last_logits(model.module, model.tensor(prompt[None]), 1)[0, 0]
    likeliest = int(scores.argmax())
    chosen = [
        continuation.token_index(one, request.tokenizer, request.text, len(scores))
        for one in classes_in(request.target)
    ] or [likeliest]
    predicted, own, *rival = (
        continuation.token_label(index, request.tokenizer) for index in (likeliest, *chosen)
    )
    token = Continuation(model, np.array(chosen[:1]), rival=chosen[1] if rival else None)
    token = token if request.embeds else token.sharing(prompt)

    def predict(ids: Tensor) -> Tensor:
        return (token(list(checks.as_array(ids))) if token.shares else token.whole(ids))[:, 0]

    batch = batches.SHARING if token.shares else model.batch
    model = replace(model, predict=predict, labels=(next(iter(rival), None), own), batch=batch)
    game = masking.game(model, (own, *rival) if rival else own, token)
    noun = game.subject.noun if rival else "next token"
    game = replace(game, subject=replace(game.subject, predicted=predicted, noun=noun))
    if request.baseline is None:
        notify(
            Message(
                f"Masked words become {game.subject.baseline}, which a language model seldom meets "
                "inside a text. ",
                *(Option("baseline", ""), " deletes them, and suits it better."),
            )
        )
    return game.replace(prefix_cache=keeping_paths) if token.shares else game


def _baseline(request: Request, tokens: Tokens) -> tuple[int | Array, str]:
    """The id or the vector that stands for a masked token, and that in words."""
    baseline: Any = request.baseline
    if isinstance(baseline, Integral):
        return checks.whole_number("baseline", baseline, 0), f"the token with id {baseline}"
    if baseline is not None and not isinstance(baseline, str):
        vector = checks.as_array(baseline)
        if vector.dtype.kind not in "iuf":
            raise TypeError(f"baseline must be a token, an id or a vector, but is {baseline!r}.")
        return vector, "the given embedding"
    if baseline not in (None, "embedding", *ROLES):
        if (index := tokens.lookup(str(baseline))) is None:
            raise _lacking(f"token {baseline!r}")
        return int(index), f"the token {baseline!r}"
    wanted: Any = {None: ROLES, "embedding": ("pad", "mask", "unknown")}.get(baseline, [baseline])
    for role in wanted:
        if (token := tokens.roles.get(role)) and (index := tokens.lookup(token)) is not None:
            form = "embedding of the " if baseline == "embedding" else ""
            return int(index), f"the {form}{role} token {token!r}"
    raise _lacking(f"{' or '.join(wanted)} token")


def _lacking(wanted: str) -> ValueError:
    return ValueError(
        f"The tokenizer has no {wanted} to stand for a masked word. Pass a token's id, as in "
        'baseline=0, an embedding vector, or baseline="" to delete the word.'
    )


def _lone_token(tokenizer: Any, tokens: Tokens) -> int:
    """What stands for a text with nothing left, since no model takes zero tokens."""
    starts = [getattr(tokenizer, name, None) for name in ("bos_token", "eos_token")]
    for token in filter(None, [*starts, tokens.roles.get("pad"), *tokens.roles.values()]):
        if (index := tokens.lookup(token)) is not None:
            return index
    raise ValueError(
        "With every word deleted no token is left, and the tokenizer has no start or pad token "
        "to stand alone. Keep a word with fixed=."
    )
