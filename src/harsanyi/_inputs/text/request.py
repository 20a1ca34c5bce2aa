"""What a user asks of `text`."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any


@dataclass(frozen=True, eq=False)
class Request:
    text: str
    tokenizer: Any
    target: Any
    variables: Any
    fixed: Any
    baseline: Any

    @property
    def embeds(self) -> bool:
        """Whether masking swaps embeddings, not ids."""
        if isinstance(self.baseline, str):
            return self.baseline == "embedding"
        return self.baseline is not None and not isinstance(self.baseline, Integral)
