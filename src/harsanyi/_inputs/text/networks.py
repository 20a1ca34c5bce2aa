"""Games of torch models over token ids. The text is tokenised once, and masks swap ids."""

import inspect
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harsanyi._core import checks
from harsanyi._core.lattice import Array
from harsanyi._core.subject import Subject
from harsanyi._inputs.libraries import transformers as pretrained
from harsanyi._inputs.libraries.torch import TorchModel
from harsanyi._inputs.maskers import ArrayMasker
from harsanyi._inputs.media import batch_size, first_call
from harsanyi._inputs.model_game import ModelGame, connect
from harsanyi._inputs.networks.ensemble import logits_of
from harsanyi._inputs.text import next_token, prefixes, spans
from harsanyi._inputs.text.embedding import embedded
from harsanyi._inputs.text.request import Request
from harsanyi._inputs.text.tokens import ROLES, Tokens, assign, tokenize

_ACTIVATIONS = 1 << 19  # tokens times embedding width in one batch, on a CPU


def network_game(model: TorchModel, request: Request) -> ModelGame:
    text, module = request.text, model.module
    tokens = tokenize(request.tokenizer, text, _limit(module))
    wanted = spans.choose(text, request.variables, request.fixed, tokens.specials)
    owner, chosen, unseen = assign(tokens, text, wanted)
    if not chosen:
        raise ValueError("The tokenizer gives no token for any variable. Check that it fits.")
    start, wording = _baseline(request.baseline, tokens)
    subject = Subject("text", baseline=wording, text=text, spans=tuple(chosen))
    model = replace(model, codes=True, batch=_batch(model, len(tokens.ids)))
    given = f"token ids of shape (batch, {len(tokens.ids)})"
    with first_call(given, "Check that the tokenizer, the baseline and the length suit it."):
        game = _connected(model, request, tokens, owner, start, subject)
    if unseen:
        return game.noted(
            f"The tokenizer drops {checks.listing(text[a:b] for a, b in unseen)}, which the model "
            "therefore never sees."
        )
    return game


def _connected(
    model: TorchModel,
    request: Request,
    tokens: Tokens,
    owner: Array,
    start: int | Array,
    subject: Subject,
) -> ModelGame:
    def joined(model: TorchModel, target: Any) -> ModelGame:
        if request.embeds:
            model, masker = embedded(model, tokens, owner, start)
        else:
            ids = np.array(tokens.ids)
            masker = ArrayMasker(ids, np.where(owner < 0, ids, start), owner, movable=False)
        names = spans.names(request.text, subject.spans)
        return connect(model, masker, names, subject, target=target, costly=True)

    if not _is_causal(model.module):
        return joined(_classifier(model, tokens), request.target)
    logits = next_token.last_logits(model.module)
    with model.evaluating():
        scores = logits(model.tensor(np.array([tokens.ids])))[0]
    index = likeliest = int(scores.argmax())
    if request.target is not None:
        index = next_token.token_index(request.target, request.tokenizer, request.text, len(scores))
    choice = next_token.NextToken(index)
    target, predicted = (next_token.token_label(i, request.tokenizer) for i in (index, likeliest))
    model = replace(model, predict=lambda ids: choice(logits(ids)), labels=(None, target))
    game = joined(model, target)
    game = replace(game, subject=replace(game.subject, predicted=predicted, noun="next token"))
    return game if request.embeds else prefixes.sharing(game, choice)


def _is_causal(module: Any) -> bool:
    if not pretrained.is_transformer(module) or not module.can_generate():
        return False
    if module.config.is_encoder_decoder:
        raise TypeError(
            f"{type(module).__name__} is an encoder-decoder, but the model must be a classifier or "
            "a causal language model. Wrap it in a function from strings to scores."
        )
    return True


def _classifier(model: TorchModel, tokens: Tokens) -> TorchModel:
    """Gives the module whatever else the tokenizer made, if its `forward` names it."""
    module = model.module
    accepted = inspect.signature(module.forward).parameters
    given = {"attention_mask": [1] * len(tokens.ids), **tokens.extras}
    extras = {name: model.tensor(np.array(row)) for name, row in given.items() if name in accepted}
    if not extras:
        return model

    def together(ids: Tensor) -> Any:
        return module(ids, **{name: row.repeat(len(ids), 1) for name, row in extras.items()})

    def singly(ids: Tensor) -> Tensor:
        return torch.cat([logits_of(together(row)) for row in ids.split(1)])

    # A classifier on a decoder's last token refuses batches unless it has a pad token.
    unpadded = hasattr(module, "score") and getattr(module.config, "pad_token_id", 0) is None
    return replace(model, predict=singly if unpadded else together)


def _baseline(baseline: Any, tokens: Tokens) -> tuple[int | Array, str]:
    """The id or the vector that stands for a masked token, and that in words."""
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
        "baseline=0, or an embedding vector."
    )


def _limit(module: Any) -> int | None:
    if not pretrained.is_transformer(module):
        return None
    positions: int = getattr(module.config, "max_position_embeddings", None) or 0
    table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)  # RoBERTa counts positions from beyond it
    return None if positions <= 0 else positions - (0 if padding is None else padding + 1)


def _batch(model: TorchModel, length: int) -> int:
    widths = (getattr(part, "embedding_dim", 0) for part in model.module.modules())
    budget = _ACTIVATIONS * (1 if model.device.type == "cpu" else 32)
    return min(batch_size(budget, length * max(64, *widths)), model.batch)
