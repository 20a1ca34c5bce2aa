"""Hugging Face models by name or folder. Code that comes with a model is never run."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from harsanyi._core import checks
from harsanyi._models.models import Model, architecture, is_instance

# For each medium: how the names of the architectures that can be explained end, and their loader.
_HEADS = {
    "text": {
        "ForSequenceClassification": "AutoModelForSequenceClassification",
        "ForCausalLM": "AutoModelForCausalLM",
        "LMHeadModel": "AutoModelForCausalLM",
    },
    "answer": {
        "ForCausalLM": "AutoModelForCausalLM",
        "LMHeadModel": "AutoModelForCausalLM",
        "ForConditionalGeneration": "AutoModelForCausalLM",
    },
    "image": {
        "ForImageClassification": "AutoModelForImageClassification",
        "ForImageClassificationWithTeacher": "AutoModelForImageClassification",
    },
}
_PIPELINES = {
    "text": ("TextClassificationPipeline", "TextGenerationPipeline"),
    "answer": ("TextGenerationPipeline",),
    "image": ("ImageClassificationPipeline",),
}
_EXPECTED = {
    "text": "a text classifier or a causal language model",
    "answer": "a language model that generates text",
    "image": "an image classifier",
}
_ELSEWHERE = {
    "text": " For a generated answer, use answer. For other heads, see the recipes in docs/text.md."
}
_PREPARERS = {"text": "tokenizer", "answer": "tokenizer", "image": "image_processor"}


def is_transformer(model: object) -> bool:
    return is_instance(model, "transformers.modeling_utils", "PreTrainedModel")


def resolve(model: Any, preparer: Any, medium: str) -> tuple[Any, Any]:
    """The model behind a name, a folder or a pipeline, and its tokenizer or image processor."""
    if isinstance(model, str | os.PathLike):
        model = _cached(_load_model, model, medium)
    elif is_instance(model, "transformers.pipelines.base", "Pipeline"):
        if not any(base.__name__ in _PIPELINES[medium] for base in type(model).__mro__):
            raise TypeError(
                f"The model is a {type(model).__name__}, but must be {_EXPECTED[medium]}. Wrap it "
                "in a function that returns the scores to explain."
            )
        preparer = getattr(model, _PREPARERS[medium]) if preparer is None else preparer
        model = model.model
    network = architecture(model)
    if preparer is None and is_transformer(network) and not hasattr(network, "timm_model"):
        preparer = _companion(network.name_or_path, medium)
    if isinstance(preparer, str | os.PathLike):
        preparer = _cached(_load_preparer, preparer, medium)
    return model, preparer


def _companion(source: str, medium: str) -> Any:
    """What was saved beside a model, if anything. Ready pixel values need no image processor."""
    with suppress(*[ValueError] if medium == "image" else []):
        return _cached(_load_preparer, source, medium) if source else None
    return None


def _cached(load: Callable[..., Any], source: str | os.PathLike[str], medium: str) -> Any:
    """Loading is remembered, for many inputs in a row, until a folder's files change."""
    path = Path(source).expanduser()
    if path.is_dir():
        changed = max((file.lstat().st_mtime_ns for file in path.iterdir()), default=0)
        return load(str(path.resolve()), medium, changed)
    if path.exists() or not isinstance(source, str) or source.startswith(("/", ".", "~")):
        raise ValueError(
            f"{str(source)!r} is not a folder. Give a Hugging Face name, or a folder that "
            "save_pretrained wrote."
        )
    return load(source, medium, 0)


@lru_cache(maxsize=1)
def _load_model(source: str, medium: str, changed: int) -> Any:
    torch = checks.require("torch", "text")
    config = _fetch("AutoConfig", source, "model")
    architectures = config.architectures or ["model of no stated architecture"]
    if config.model_type == "timm_wrapper":
        architectures = ["TimmWrapperForImageClassification"]
    heads = [auto for end, auto in _HEADS[medium].items() if architectures[0].endswith(end)]
    if medium == "answer" and config.is_encoder_decoder:
        heads = ["AutoModelForSeq2SeqLM"]
    if not heads:
        raise ValueError(
            f"{source!r} is a {architectures[0]}, but the model must be {_EXPECTED[medium]}."
            + _ELSEWHERE.get(medium, "")
        )
    model, report = _fetch(heads[0], source, "model", dtype=torch.float32, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):
        raise ValueError(
            f"{source!r} lacks the weights {checks.listing(missing, 3)}, which would be random. "
            "Give a model that was saved whole."
        )
    from harsanyi._models.networks.devices import on_best_device

    return on_best_device(model)


@lru_cache(maxsize=1)
def _load_preparer(source: str, medium: str, changed: int) -> Any:
    if medium == "image":
        return _fetch("AutoImageProcessor", source, "image processor")
    tokenizer = _fetch("AutoTokenizer", source, "tokenizer")
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # what transformers makes of no files
        raise ValueError(f"{source!r} holds no tokenizer. Save it there, or pass tokenizer=.")
    return tokenizer


def _fetch(loader: str, source: str, what: str, **options: Any) -> Any:
    auto = getattr(checks.require("transformers", "text"), loader)
    try:
        return auto.from_pretrained(source, trust_remote_code=False, **options)
    except Exception as error:  # the hub, the readers and the libraries each have their own kinds
        cause = str(error).strip().partition("\n")[0]
        remedy = "Check the name and the connection, or give a folder that save_pretrained wrote."
        if Path(source).is_dir():
            remedy = "The folder must hold what save_pretrained writes."
        if "trust_remote_code" in str(error):
            cause, remedy = "it needs code of its own", "Load it yourself and pass the object."
        elif isinstance(error, ImportError):
            remedy = "Install what it needs."
        raise ValueError(
            f"The {what} {source!r} could not be loaded: {cause.rstrip('.')}. {remedy}"
        ) from error


def token_limit(module: Any, tokenizer: Any) -> int | None:
    """The most tokens that a model takes, where it or its tokenizer says."""
    limits = [getattr(tokenizer, "model_max_length", 0)]
    if is_transformer(module):
        positions = getattr(module.config.get_text_config(), "max_position_embeddings", None) or 0
        table = getattr(getattr(module.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)  # RoBERTa counts positions from beyond it
        limits.append(positions - (0 if padding is None else padding + 1))
    return min((int(limit) for limit in limits if limit > 0), default=None)


def marked_ids(module: Any, ending: str) -> set[int]:
    """The ids that the transformers in a module name in settings like `pad_token_id`."""
    configs = [part.config.get_text_config() for part in module.modules() if is_transformer(part)]
    settings = [item for config in configs for item in vars(config).items()]
    values = [value for name, value in settings if name.endswith(ending) and value is not None]
    return {index for value in values for index in (value if isinstance(value, list) else [value])}


def described(adapted: Model, model: Any) -> Model:
    """`adapted` with the name and labels that a transformers model declares, if it is one."""
    network = architecture(model)
    if not is_transformer(network):
        return adapted
    config = network.config
    labels = tuple(config.id2label[index] for index in range(config.num_labels))
    name = adapted.name.replace(type(network).__name__, Path(network.name_or_path).name)
    return replace(
        adapted,
        name=name if network.name_or_path else adapted.name,
        labels=labels if len(labels) > 1 else None,
    )


def scores_apart(module: Any) -> bool:
    """Whether it is a transformer whose outputs are no logits of competing classes."""
    problem = getattr(module.config, "problem_type", None) if is_transformer(module) else None
    return problem in ("regression", "multi_label_classification")


def labelled(adapted: Model, labels: Sequence[str] | None) -> Model:
    """`adapted` with the user's class labels, if there are any."""
    if labels is None:
        return adapted
    if isinstance(labels, str):
        raise TypeError(f"labels must be a list with one label a class, but is {labels!r}.")
    return replace(adapted, labels=tuple(checks.as_array(list(labels)).tolist()))
