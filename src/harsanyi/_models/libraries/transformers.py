"""Hugging Face models by name or folder. Code that comes with a model is never run."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from harsanyi._core import checks
from harsanyi._models.models import Model, is_instance
from harsanyi._models.wrappers import architecture


@dataclass(frozen=True)
class _Medium:
    """The models that one entry point takes."""

    expected: str  # in words
    loaders: Mapping[str, str]  # by how the names of the architectures end
    pipelines: tuple[str, ...]
    preparer: str = "tokenizer"  # a pipeline's attribute
    elsewhere: str = ""  # where other models belong


_CAUSAL = dict.fromkeys(("ForCausalLM", "LMHeadModel"), "AutoModelForCausalLM")
_MEDIA = {
    "text": _Medium(
        "a text classifier or a causal language model",
        {"ForSequenceClassification": "AutoModelForSequenceClassification", **_CAUSAL},
        ("TextClassificationPipeline", "TextGenerationPipeline"),
        elsewhere=" For a generated answer, use answer. For other heads, see docs/text.md.",
    ),
    "answer": _Medium(
        "a language model that generates text",
        {"ForConditionalGeneration": "AutoModelForCausalLM", **_CAUSAL},
        ("TextGenerationPipeline",),
    ),
    "image": _Medium(
        "an image classifier",
        dict.fromkeys(
            ("ForImageClassification", "ForImageClassificationWithTeacher"),
            "AutoModelForImageClassification",
        ),
        ("ImageClassificationPipeline",),
        "image_processor",
    ),
}
# The head that an adapter was trained under, which its base's checkpoint need not have.
_ADAPTER_HEADS = {"SEQ_CLS": "ForSequenceClassification", "CAUSAL_LM": "ForCausalLM"}
_LAST_LAYER = re.compile(r"\.(classifier|classifier\.out_proj|score)\.weight$")


def is_transformer(model: object) -> bool:
    return is_instance(model, "transformers.modeling_utils", "PreTrainedModel")


def resolve(model: Any, preparer: Any, medium: str) -> tuple[Any, Any]:
    """Find the model behind a name, a folder or a pipeline, and its tokenizer or processor."""
    homes = []  # where the preparer may have been saved, the likeliest first
    if isinstance(model, str | os.PathLike):
        homes, model = [model], _cached(_load_model, model, medium)
    elif is_instance(model, "transformers.pipelines.base", "Pipeline"):
        wanted = _MEDIA[medium]
        if not any(base.__name__ in wanted.pipelines for base in type(model).__mro__):
            raise TypeError(
                f"The model is a {type(model).__name__}, but must be {wanted.expected}. Wrap it "
                "in a function that returns the scores to explain."
            )
        preparer = getattr(model, wanted.preparer) if preparer is None else preparer
        model = model.model
    network = architecture(model)
    if preparer is None and is_transformer(network) and not hasattr(network, "timm_model"):
        preparer = _companion([*homes, network.name_or_path], medium)
    if isinstance(preparer, str | os.PathLike):
        preparer = _cached(_load_preparer, preparer, medium)
    return model, preparer


def _companion(homes: list[Any], medium: str) -> Any:
    """What was saved beside a model, if anything. Ready pixel values need no image processor."""
    for home in filter(None, homes):
        is_optional = medium == "image" or home is not homes[-1]
        with suppress(*[ValueError] * is_optional):
            return _cached(_load_preparer, home, medium)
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


@lru_cache(maxsize=2)  # the two models of a difference
def _load_model(source: str, medium: str, changed: int) -> Any:
    torch = checks.require("torch", "text")
    from harsanyi._models.networks.devices import on_best_device

    if not Path(source, "adapter_config.json").is_file():
        try:
            config = _fetch("AutoConfig", source, "model")
        except ValueError:
            if Path(source).is_dir() or not _is_adapter_name(source):
                raise
        else:
            return on_best_device(_load_network(source, config, medium))
    with torch.random.fork_rng(devices=[]):  # new layers are drawn before they are loaded
        return on_best_device(_load_adapted(source, medium))


def _is_adapter_name(name: str) -> bool:
    with suppress(OSError, ValueError):
        return (
            checks.require("transformers", "text").utils.find_adapter_config_file(name) is not None
        )
    return False


def _load_network(
    source: str, config: Any, medium: str, supplied: Iterable[str] = (), **options: Any
) -> Any:
    """A model in float32. An adapter may have `supplied` some of its weights."""
    import torch

    wanted, kind = _MEDIA[medium], (config.architectures or ["model of no stated architecture"])[0]
    if config.model_type == "timm_wrapper":
        kind = "TimmWrapperForImageClassification"
    loaders = [loader for ending, loader in wanted.loaders.items() if kind.endswith(ending)]
    if medium == "answer" and config.is_encoder_decoder:
        loaders = ["AutoModelForSeq2SeqLM"]
    if not loaders:
        raise ValueError(
            f"{source!r} is a {kind}, but the model must be {wanted.expected}.{wanted.elsewhere}"
        )
    options |= {"config": config, "dtype": torch.float32, "output_loading_info": True}
    model, report = _fetch(loaders[0], source, "model", **options)
    drawn = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    if missing := sorted(key for key in drawn if not any(s.endswith(key) for s in supplied)):
        raise ValueError(
            f"{source!r} lacks the weights {checks.listing(missing, 3)}, which would be random. "
            "Give a model that was saved whole."
        )
    return model


def _load_adapted(source: str, medium: str) -> Any:
    """A PEFT adapter on its base model. The head and the vocabulary may be the adapter's own."""
    peft = checks.require("peft", "adapters")
    adapter, weights = (
        peft.PeftConfig.from_pretrained(source),
        peft.load_peft_weights(source, "cpu"),
    )
    base, revision = adapter.base_model_name_or_path, adapter.revision
    if not base:
        raise ValueError(
            f"The adapter {source!r} does not name its base model. Load both with peft, and pass "
            "the object."
        )
    config = _fetch("AutoConfig", base, "adapter's base model", revision=revision)
    if head := _ADAPTER_HEADS.get(adapter.task_type):
        config.architectures = [config.model_type + head]
    if Path(source, "config.json").is_file():  # only there are a new head's labels and kind saved
        saved = _fetch("AutoConfig", source, "adapter")
        config.id2label, config.problem_type = saved.id2label, saved.problem_type
    for name in filter(_LAST_LAYER.search, weights):
        config.num_labels = len(weights[name])
    network = _load_network(
        base, config, medium, weights, revision=revision, ignore_mismatched_sizes=True
    )
    table = network.get_input_embeddings()
    for name in (name for name, part in network.named_modules() if part is table):
        for key in (key for key in weights if re.search(rf"{name}(\.base_layer)?\.weight$", key)):
            network.resize_token_embeddings(len(weights[key]), mean_resizing=False)
    return peft.PeftModel.from_pretrained(network, source)


@lru_cache(maxsize=2)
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


def token_limit(network: Any, tokenizer: Any) -> int | None:
    """Find the most tokens that a model takes, if it has a limit.

    A transformer's is that of its positions. Its tokenizer states only the length that it was
    trained on, past which relative positions, such as T5's, still work.
    """
    if not is_transformer(network):
        return getattr(tokenizer, "model_max_length", None)
    config = network.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None) or 0
    if positions <= 0 or not getattr(config, "position_biased_input", True):
        return None
    rotation = getattr(config, "rope_parameters", None) or {}
    stretched = rotation.get("original_max_position_embeddings", positions)
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)  # RoBERTa counts positions from beyond it
    most = max(positions, stretched * (rotation.get("factor") or 1))
    return int(most) - (0 if padding is None else padding + 1)


def marked_ids(module: Any, ending: str) -> set[int]:
    """Collect the ids that the transformers in a module name in settings like `pad_token_id`."""
    configs = [part.config.get_text_config() for part in module.modules() if is_transformer(part)]
    settings = [item for config in configs for item in vars(config).items()]
    values = [value for name, value in settings if name.endswith(ending) and value is not None]
    return {index for value in values for index in (value if isinstance(value, list) else [value])}


def described(adapted: Model, model: Any) -> Model:
    """Return `adapted` with the name and labels that a transformers model declares."""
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


def labelled(adapted: Model, labels: Sequence[str] | None) -> Model:
    """Return `adapted` with the user's class labels, if there are any."""
    if labels is None:
        return adapted
    if isinstance(labels, str):
        raise TypeError(f"labels must be a list with one label a class, but is {labels!r}.")
    return replace(adapted, labels=tuple(checks.as_array(list(labels)).tolist()))
