"""Safetensors files with a versioned JSON header."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from harsanyi._core.writing import atomic

PathLike = str | os.PathLike[str]
FORMAT = 1
MEAN_FIELD, TABLE_NETWORK, CHECKPOINT = "mean-field network", "table network", "training checkpoint"


def write(path: PathLike, kind: str, tensors: Mapping[str, Tensor], **header: Any) -> None:
    """Write a file atomically: an interruption leaves the earlier file whole."""
    content = safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()},
        {"harsanyi": json.dumps({"format": FORMAT, "kind": kind, **header})},
    )
    with atomic(path) as stream:
        stream.write(content)


def kind_of(path: PathLike) -> str | None:
    """Tell what kind of ours a safetensors file holds; None for weights from elsewhere."""
    with safetensors.safe_open(Path(path).expanduser(), "pt") as file:
        header = json.loads((file.metadata() or {}).get("harsanyi", "{}"))
    return header.get("kind") if isinstance(header, dict) else None


def read(path: PathLike, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read the tensors and header of a file of the given kind."""
    try:
        with safetensors.safe_open(Path(path).expanduser(), "pt") as file:
            header = json.loads((file.metadata() or {})["harsanyi"])
            version, found = int(header["format"]), header["kind"]
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} is damaged, or is not a {kind} that harsanyi saved. Weights from elsewhere "
            "hold no architecture: load them into your own torch module."
        ) from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this release reads formats up to {FORMAT}. "
            "Upgrade harsanyi."
        )
    if found != kind:
        raise ValueError(f"{path} holds a {found}, but a {kind} was expected.")
    return tensors, header


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """Select the tensors whose names start with `prefix`, without it."""
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def check_shapes(path: PathLike, found: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> None:
    """Refuse tensors that belong to another architecture, before any is copied."""
    for name in {**wanted, **found}:
        stored, own = (tuple(d[name].shape) if name in d else "absent" for d in (found, wanted))
        if stored != own:
            raise ValueError(
                f"{path} was saved from another architecture: {name!r} is {stored} in the file "
                f"and {own} in the network."
            )
