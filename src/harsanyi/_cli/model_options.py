"""The options that `explain` and `review` share: the model, its table and where the work runs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from harsanyi._cli.result_options import COUNT, Command
from harsanyi._cli.table_options import TableReader

_OPTIONS: dict[str, dict[str, Any]] = {
    "label": {"metavar": "COLUMN", "help": "The column of true labels, which is set aside."},
    "target": {"metavar": "CLASS"},
    "against": {"metavar": "CLASS", "help": "Explain --target against this class alone."},
    "classes": {"metavar": "A,B,...", "help": "Class names, for a model that stores none."},
    "output": {
        "type": click.Choice(["logits", "probabilities", "value"]),
        "help": "What the model returns, where its kind does not say.",
    },
    "unit": {"type": click.Choice(["log-odds", "probability", "margin"])},
    "background": {
        "metavar": "FILE",
        "help": "The table that masked columns take their values from; by default, DATA.",
    },
    "samples": {
        "type": COUNT,
        "metavar": "N",
        "help": "The most background rows to average over; by default 100, or all for trees.",
    },
    "group": {
        "metavar": "NAME=A,B",
        "multiple": True,
        "help": "Join columns as one variable. Repeatable.",
    },
    "polars": {"is_flag": True, "help": "Give the model polars frames, not those of pandas."},
    "jobs": {"type": COUNT, "metavar": "N", "help": "Processes; by default, one a core."},
    "scheduler": {"metavar": "ADDRESS", "help": "Work on this Dask cluster."},
    "trust": {"is_flag": True, "help": "Load a pickled model, which can run any code."},
}


@dataclass(frozen=True)
class ModelRequest:
    """The arguments and options of both commands."""

    model: str
    data: str | None
    label: str | None
    target: str | tuple[str, str] | None
    classes: str | None
    output: str | None
    unit: str | None
    background: str | None
    samples: int | None
    group: tuple[str, ...]
    polars: bool
    jobs: int | None
    scheduler: str | None
    trust: bool
    budget: int | None
    size: int | None
    r2: float
    gates: str
    max_order: int | None
    seed: int
    out: Path | None
    html: Path | None
    as_json: bool
    read: TableReader

    def some(self, *names: str) -> dict[str, Any]:
        """Options that the library takes under the same names."""
        return {name: getattr(self, name) for name in names}


def model_options(*, target: str, unit: str) -> Callable[[Command], Command]:
    """Add the options, with words for two defaults. --against arrives as part of `target`."""
    helps = {
        "target": f"The class to explain; by default, {target}.",
        "unit": f"The scale to explain; by default, {unit}.",
    }

    def add(command: Command) -> Command:
        @functools.wraps(command)
        def checked(against: str | None, **arguments: Any) -> Any:
            if against is not None:
                if arguments["target"] is None:
                    raise click.UsageError("--against needs --target.")
                arguments["target"] = (arguments["target"], against)
            if arguments["scheduler"] and arguments["jobs"]:
                raise click.UsageError("With --scheduler, the cluster sets the number of --jobs.")
            return command(**arguments)

        for name, settings in reversed(_OPTIONS.items()):
            click.option(f"--{name}", **{"help": helps.get(name), **settings})(checked)
        return checked

    return add
