"""Games of torch models over token ids. Masks swap ids or embeddings, or delete words."""

import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from harsanyi._core import checks
from harsanyi._core.checks import as_array
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Subject
from harsanyi._masking.maskers import ArrayMasker, Masker
from harsanyi._masking.model_game import ModelGame, first_call
from harsanyi._masking.text import spans
from harsanyi._masking.text.continuation import Continuation, by_length, keeping_paths, last_logits
from harsanyi._masking.text.strings import DELETED, TextRequest, string_masker
from harsanyi._masking.text.tokens import (
    ROLES,
    Encoding,
    Tokens,
    assign,
    encode,
    is_pretrained,
    tokenize,
)
from harsanyi._models import batches
from harsanyi._models.libraries import transformers as pretrained
from harsanyi._models.libraries.torch import TorchModel
from harsanyi._models.networks.ensemble import Ensemble
from harsanyi._models.networks.returned import tensor_in
from harsanyi._models.scores import classes_in
from harsanyi._models.wrappers import architecture, has_draws, layers

_SCALE = 0.5  # so that learn_baseline's default radius of 0.1 gives the CVPR paper's box of ±0.05


def network_game(model: TorchModel, request: TextRequest) -> ModelGame:
    """Make the game of a classifier's label, or of a language model's next token."""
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
    if request.baseline is None and (causal or not tokens.roles):
        request = replace(request, baseline="")
    deletes = isinstance(request.baseline, str) and not request.baseline
    start, wording = (None, DELETED) if deletes else _baseline(request, tokens)
    masking = _TokenMasking(request, tokens, owner, start, request.subject(chosen, wording))
    model = replace(model, codes=True, batch=batches.of_tokens(model, len(tokens.ids)))
    given = f"token ids of shape (batch, {'1 to ' * deletes}{len(tokens.ids)})"
    with first_call(given, "Check that the tokenizer, the baseline and the length suit it."):
        game = _next_token_game(model, masking) if causal else _classifier_game(model, masking)
    if unseen:
        return game.noted(
            f"The tokenizer drops {checks.listing(text[a:b] for a, b in unseen)}, which the model "
            "therefore never sees."
        )
    return game


def _is_causal(module: Any) -> bool:
    network = architecture(module)
    if not pretrained.is_transformer(network) or not network.can_generate():
        return False
    if has_draws(module):
        raise TypeError(
            "Draws of a language model cannot be explained, only those of a classifier. For error "
            "bars on the next token, pass an ensemble of language models."
        )
    if network.config.is_encoder_decoder:
        raise TypeError(
            f"{type(network).__name__} is an encoder-decoder, but the model must be a classifier "
            "or a causal language model. Explain what it generates with hs.answer."
        )
    return True


def _unpadded(encoded: Encoding | Tokens) -> list[int]:
    """The places of the tokens that are no padding, after which a language model goes on."""
    attended = encoded.extras.get("attention_mask", [1] * len(encoded.ids))
    return [place for place, seen in enumerate(attended) if seen]


@dataclass(frozen=True, eq=False)
class _TokenMasking:
    """A text's tokens, the variable that owns each, and what stands for a masked one."""

    request: TextRequest
    tokens: Tokens
    owner: Array
    start: int | Array | None  # an id or a vector; None deletes
    subject: Subject

    def game(self, model: TorchModel, target: Any, raw: Any, *, shares: bool = False) -> ModelGame:
        """Make the game of a model that takes token ids, or texts where words are deleted."""
        masker: Masker
        notes: list[str] = []
        if self.start is None:
            parts, chosen = self.request.parts, self.subject.spans
            masker = string_masker(parts, chosen, None, strips=not self._spaces_are_in_tokens())
        elif self.request.embeds:
            model, masker = _embedded(model, self.tokens, self.owner, self.start)
        else:
            ids = np.array(self.tokens.ids)
            baseline = np.where(self.owner < 0, ids, self.start)
            masker = ArrayMasker(ids, baseline, self.owner, movable=False)
            if not shares:
                model, notes = self._past_padding(model, masker, int(self.start))
        return ModelGame.connect(
            model,
            masker,
            spans.names(self.request.text, self.subject.spans),
            self.subject.noted(*notes),
            target=target,
            raw=raw,
            costly=True,
            prefix_cache=keeping_paths if shares else None,
        )

    def encoded(self, text: str | tuple[str, str]) -> Encoding:
        """Tokenise a text with words deleted. No model takes zero tokens, so one always stays."""
        encoding = encode(self.request.tokenizer, (text,) if isinstance(text, str) else text)
        if _unpadded(encoding):
            return encoding
        ids = [_lone_token(self.request.tokenizer, self.tokens)]
        return Encoding(ids, {name: [int(name == "attention_mask")] for name in encoding.extras})

    def untouched_input(self) -> Any:
        """Call a tokenizer of transformers as its library documents. Others give None."""
        tokenizer = self.request.tokenizer
        if not is_pretrained(tokenizer):
            return None
        return tokenizer(*self.request.parts, return_tensors="pt", verbose=False)

    def _spaces_are_in_tokens(self) -> bool:
        """Whether a word has other tokens after a space, as with GPT-2, and so must keep it."""
        word = self.request.text[slice(*self.subject.spans[-1])].split()[0]
        once, twice = (encode(self.request.tokenizer, (t,)).ids for t in (word, f"{word} {word}"))
        return not set(twice) <= set(once)

    def _past_padding(
        self, model: TorchModel, masker: ArrayMasker, token: int
    ) -> tuple[TorchModel, list[str]]:
        """Keep a transformer from reading masked words as padding.

        Another module may skip its pad token on purpose, so it is only warned of.
        """
        if token in pretrained.marked_ids(model.module, "pad_token_id"):
            return _hiding(model, self.tokens.ids, token) or model, []
        padding = {getattr(part, "padding_idx", None) for part in model.module.modules()}
        padding.add(self.tokens.lookup(self.tokens.roles.get("pad", "")))
        hidden = _hiding(model, self.tokens.ids, token) if token in padding else None
        if hidden is None:
            return model, []
        masks = np.ones((2, len(self.subject.spans)), dtype=bool)
        masks[0, 0] = masks[1, -1] = False
        one, other, again = (each.run(masker(masks)).clone() for each in (model, hidden, model))
        if torch.allclose(one, other, atol=1e-6) or not torch.equal(one, again):
            return model, []
        return model, [
            "The model reads the pad token as padding, so masking a word may also shift or cut off "
            'other words. Pass baseline="" to delete masked words, or baseline="unknown".'
        ]


# Classifiers


def _classifier_game(model: TorchModel, masking: _TokenMasking) -> ModelGame:
    extras = masking.tokens.extras
    names = [name for name in extras if _takes(model.module, name, unnamed=True)]
    if "attention_mask" not in extras and _takes(model.module, "attention_mask"):
        names.append("attention_mask")
    if masking.start is None:
        model = model.wrapped(lambda inner: partial(_classify_texts, inner, names, masking.encoded))
    elif names:
        given = {name: extras.get(name, 1) for name in names}
        model = model.wrapped(lambda inner: partial(_classify, inner, given))
    raw = masking.untouched_input()
    if raw is not None and not pretrained.is_transformer(architecture(model.module)):
        raw = {key: raw[key] for key in raw if _takes(model.module, key, unnamed=True)}
        raw = raw if "input_ids" in raw else None  # a user's module may call them anything
    return masking.game(model, masking.request.target, raw)


def _takes(module: nn.Module, name: str, *, unnamed: bool = False) -> bool:
    """Whether a keyword reaches a `forward` that names it, through those that hand theirs on.

    With `unnamed`, it is enough that all of them take any keyword.
    """
    for layer in layers(module):
        parameters = inspect.signature(layer.forward).parameters
        if name in parameters:
            return True
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return False
    return unnamed


def _classify(model: TorchModel, extras: Mapping[str, Any], ids: Tensor) -> Any:
    """Call the module with its ids, and with the `extras` that the tokenizer made beside them."""
    rows = {name: np.broadcast_to(values, ids.shape) for name, values in extras.items()}
    tensors = {name: model.tensor(array) for name, array in rows.items()}
    # A classifier on a decoder's last token refuses batches unless it has a pad token.
    network = architecture(model.module)
    config = getattr(network, "config", None)
    if not hasattr(network, "score") or getattr(config, "pad_token_id", 0) is not None:
        return model.predict(ids, **tensors)
    singles = ({name: rest[[i]] for name, rest in tensors.items()} for i in range(len(ids)))
    outputs = (model.predict(ids[[i]], **rest) for i, rest in enumerate(singles))
    return torch.cat([tensor_in(output) for output in outputs], dim=1 if model.draws else 0)


def _classify_texts(
    model: TorchModel, names: list[str], encoded: Callable[[Any], Encoding], texts: list[Any]
) -> Tensor:
    """Classify texts with words deleted, of which those of one length go together."""
    encodings = list(map(encoded, texts))

    def run(rows: Array) -> Tensor:
        batch = [encodings[row] for row in rows]
        ids = model.tensor(np.array([each.ids for each in batch]))
        extras = {name: [each.extras.get(name, [1]) for each in batch] for name in names}
        outputs = tensor_in(_classify(model, extras, ids))
        return outputs.reshape((model.draws, len(rows), -1) if model.draws else (len(rows), -1))

    ids = [each.ids for each in encodings]
    return by_length(ids, run, partial(batches.of_tokens, model), axis=1 if model.draws else 0)


# Language models


def _next_token_game(model: TorchModel, masking: _TokenMasking) -> ModelGame:
    """The model becomes one of two outputs: all other tokens or the rival, and the target."""
    request, prompt = masking.request, np.array(masking.tokens.ids)
    raw = masking.untouched_input()
    own_ids = model.tensor(prompt[None] if raw is None else as_array(raw["input_ids"]))
    with model.evaluating():
        scores = last_logits(model.module, own_ids, 1)[0, 0].float()
    likeliest = int(scores.argmax())
    chosen = [
        _token_index(one, request.tokenizer, request.text, len(scores))
        for one in classes_in(request.target)
    ] or [likeliest]
    predicted, own, *rival = (_token_label(i, request.tokenizer) for i in (likeliest, *chosen))
    token = Continuation(model, np.array(chosen[:1]), rival=chosen[1] if rival else None)
    token = token if request.embeds else token.sharing(prompt)

    def predict(batch: Any) -> Tensor:
        if masking.start is None:
            encodings = map(masking.encoded, batch)
            return token([np.array(each.ids)[_unpadded(each)] for each in encodings])[:, 0]
        return (token(list(as_array(batch))) if token.shares else token.whole(batch))[:, 0]

    def untouched(_: Any) -> Tensor:
        index = chosen[0]
        others = scores[chosen[1:]] if rival else torch.cat([scores[:index], scores[index + 1 :]])
        return torch.stack([others.logsumexp(0), scores[index]])[None]

    two_outputs = replace(
        model,
        predict=predict,
        untouched=untouched,
        labels=(next(iter(rival), None), own),
        batch=batches.SHARING if token.shares else model.batch,
    )
    target = (own, *rival) if rival else own
    game = masking.game(two_outputs, target, raw, shares=token.shares)
    noun = game.subject.noun if rival else "next token"
    return game.replace(subject=replace(game.subject, predicted=predicted, noun=noun))


def _token_index(target: Any, tokenizer: Any, text: str, size: int) -> int:
    """The id of `target`, which is an id or the text of one token."""
    if isinstance(target, Integral) and not isinstance(target, bool):
        if not 0 <= int(target) < size:
            raise ValueError(f"target is {target}, but token ids run from 0 to {size - 1}.")
        return int(target)
    if not isinstance(target, str) or not is_pretrained(tokenizer):
        raise TypeError(
            f"target is {target!r}, but must be a token id or, with a Hugging Face tokenizer, the "
            "text of the next token."
        )
    if isinstance(target, _Token) and _token_label(target.id, tokenizer) == target:
        return target.id
    if target[:1].isascii() and target[:1].isalnum() and text[-1].isascii() and text[-1].isalnum():
        notify(f"The target {target!r} is read as a new word, {' ' + target!r}.")
        target = " " + target
    before, after, alone = (
        tokenizer.encode(part, add_special_tokens=False) for part in (text, text + target, target)
    )
    ids = after[len(before) :] if after[: len(before)] == before else alone
    if len(ids) != 1:
        pieces = checks.listing(tokenizer.decode([index]) for index in ids)
        raise ValueError(
            f"target must be one token, but {target!r} is {len(ids)}: {pieces or 'none'}. Explain "
            "the first, or explain them all with hs.answer."
        )
    if ids[0] == tokenizer.unk_token_id and target.strip() != tokenizer.unk_token:
        raise ValueError(f"target is {target!r}, which is not in the model's vocabulary.")
    return int(ids[0])


def _token_label(index: int, tokenizer: Any) -> str | int:
    if not is_pretrained(tokenizer):
        return index
    label = _Token(tokenizer.decode([index]))
    label.id = index
    return label


class _Token(str):
    """A token's text with its id, by which a second model is asked for that very token."""

    id: int


# What stands for a masked token


def _baseline(request: TextRequest, tokens: Tokens) -> tuple[int | Array, str]:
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


# Masking at the embedding layer, where a model's other uses of its ids cannot see it


def _embedded(
    model: TorchModel, tokens: Tokens, owner: Array, start: int | Array
) -> tuple[TorchModel, ArrayMasker]:
    """The model as a function of embeddings, and their masker. `start` is an id or a vector."""
    ids = model.tensor(np.array(tokens.ids))
    layer = _layer(model, ids)
    with model.evaluating():
        point = as_array(layer(ids))
        vector = as_array(layer(ids.new_tensor(start))) if isinstance(start, int) else start
    if vector.shape not in (point.shape, point.shape[1:]) or not np.isfinite(vector).all():
        raise ValueError(
            f"A baseline embedding must be {point.shape[1]} finite numbers, or that many for each "
            f"of the {len(point)} tokens, but it has shape {vector.shape}."
        )
    movable = np.broadcast_to(owner[:, None] >= 0, point.shape)
    baseline = np.where(movable, vector, point).astype(point.dtype)

    def predict(embeddings: Tensor) -> Any:
        batch = ids.repeat(len(embeddings), 1)

        def swap(module: nn.Module, given: Tensor) -> Tensor | None:
            if torch.equal(given, batch):
                return embeddings
            return embeddings.transpose(0, 1) if torch.equal(given, batch.T) else None

        with _watching([layer], swap):
            return model.predict(batch)

    masker = ArrayMasker(point, baseline, owner[:, None], movable, np.full(point.shape, _SCALE))
    return replace(model, predict=predict), masker


def _hiding(model: TorchModel, ids: list[int], token: int) -> TorchModel | None:
    """The model for which `token`, in place of one of `ids`, is its embedding and no more.

    Models also read their pad token's id, to number positions or to find a text's end. Here the
    model gets a spare id, and only its embedding layer is handed `token` for it.
    None if the model has no one table of words.
    """
    layers = _word_tables(model.module)
    if not layers:
        return None
    taken = {token, *ids, *pretrained.marked_ids(model.module, "token_id")}
    spare = next((i for i in reversed(range(layers[0].num_embeddings)) if i not in taken), token)
    original = model.tensor(np.array(ids))

    def swap(module: nn.Module, given: Tensor) -> Tensor:
        vectors: Tensor = module.forward(given.where(given != spare, token))
        return vectors

    def predict(inner: TorchModel, masked: Tensor) -> Any:
        with _watching(layers, swap):
            return inner.predict(masked.where(masked == original, spare))

    return model.wrapped(lambda inner: partial(predict, inner))


def _word_tables(module: nn.Module) -> list[nn.Embedding]:
    """The layers that share the words' weights: a transformer's, or else a module's only table."""
    tables = [part for part in module.modules() if isinstance(part, nn.Embedding)]
    inner: Any = next(filter(pretrained.is_transformer, module.modules()), None)
    if inner is None:
        return tables if len(tables) == 1 else []
    weight = getattr(inner.get_input_embeddings(), "weight", None)
    return [table for table in tables if table.weight is weight]


def _layer(model: TorchModel, ids: Tensor) -> nn.Module:
    """The embedding that the model gives its ids to."""
    if isinstance(model.module, Ensemble):
        raise ValueError(
            "A network with draws has other embeddings in each of them, so no one vector can mask "
            "a word. Use a token as the baseline, or explain its mean network."
        )
    batch, found = ids.repeat(len(ids) % 2 + 2, 1), []

    def note(module: nn.Module, given: Tensor) -> None:
        if torch.equal(given, batch) or torch.equal(given, batch.T):
            found.append(module)

    layers = [part for part in model.module.modules() if isinstance(part, nn.Embedding)]
    with model.evaluating(), _watching(layers, note):
        model.predict(batch.clone())
    decoder = getattr(getattr(model.module, "config", None), "is_encoder_decoder", False)
    if len(set(found)) != 1 or decoder:
        raise ValueError(
            "A baseline embedding needs a model that passes its ids to exactly one nn.Embedding, "
            "and this one does not. Use a token as the baseline."
        )
    return found[0]


@contextmanager
def _watching(
    layers: Iterable[nn.Module], see: Callable[[nn.Module, Tensor], Tensor | None]
) -> Iterator[None]:
    """For a while, and in this thread only, `see` may replace the output of `layers`."""
    thread = threading.get_ident()

    def hook(module: nn.Module, args: tuple[Any, ...], output: Tensor) -> Tensor | None:
        return see(module, args[0].long()) if args and threading.get_ident() == thread else None

    with ExitStack() as stack:
        for layer in layers:
            stack.enter_context(layer.register_forward_hook(hook))
        yield
