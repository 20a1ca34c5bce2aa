"""A model and its table from the command line: their options, and how their files are read."""

import functools
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harsanyi as hs
from harsanyi._cli.result_options import COUNT, Command
from harsanyi._cli.table_options import TableReader, column_named, columns_named, listed, spelled_as

if TYPE_CHECKING:
    import pandas as pd

_OPTIONS: dict[str, dict[str, Any]] = {
    "minus": {"metavar": "OLD", "help": "Take the change from this older model to MODEL."},
    "label": {"metavar": "COLUMN", "help": "The column of true labels, which is set aside."},
    "target": {"metavar": "CLASS"},
    "against": {"metavar": "CLASS", "help": "Explain --target against this class alone."},
    "classes": {"metavar": "A,B,...", "help": "Class names, for a model that stores none."},
    "model-missing": {
        "type": float,
        "metavar": "NUMBER",
        "help": "The number that an XGBoost file was trained to read as missing.",
    },
    "category-columns": {
        "metavar": "A,B,...",
        "help": "The columns that had pandas' category dtype, where a LightGBM file does not say.",
    },
    "output": {
        "type": click.Choice(["logits", "probabilities", "value"]),
        "help": "What the model returns, where its kind does not say.",
    },
    "unit": {"type": click.Choice(["log-odds", "probability", "margin", "prediction"])},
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
    minus: str | None
    label: str | None
    target: str | tuple[str, str] | None
    classes: str | None
    model_missing: float | None
    category_columns: str | None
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
        """Return the options that the library takes under the same names."""
        return {name: getattr(self, name) for name in names}

    def load(self, **more: Any) -> "ModelAndTable":
        """Read the model and its tables, with `more` arguments for `read_model_and_table`."""
        assert self.data is not None
        options = self.some("minus", "label", "background", "group", "trust")
        options |= self.some("classes", "model_missing", "category_columns")
        return read_model_and_table(self.model, self.data, self.read, **options, **more)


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

        return some_model_options(*_OPTIONS, **helps)(checked)

    return add


def some_model_options(*names: str, **helps: str) -> Callable[[Command], Command]:
    """Add only the options of these names. `helps` words those whose default differs by command."""

    def add(command: Command) -> Command:
        for name in reversed(names):
            command = click.option(f"--{name}", **{"help": helps.get(name), **_OPTIONS[name]})(
                command
            )
        return command

    return add


@dataclass(frozen=True)
class ModelAndTable:
    """What a command's files hold, with the model's spelling of the columns and of the cells."""

    model: Any
    frame: "pd.DataFrame"
    aside: dict[str, str]  # the column that each option, such as --label, has set aside
    inputs: "pd.DataFrame"  # the frame without those
    background: "pd.DataFrame"
    groups: dict[str, list[str]] | None

    @property
    def label(self) -> str | None:
        return self.aside.get("--label")

    @property
    def labels(self) -> "pd.Series | None":
        """The column of --label, in the model's own spelling if it has classes."""
        labels = self.column("--label")
        if labels is None or _classes(self.model) is None:
            return labels
        spell = functools.partial(model_class, self.model)
        return labels.map({label: spell(label) for label in labels.dropna().unique()})

    def column(self, option: str) -> "pd.Series | None":
        """Return the column that an option has set aside, if it was given."""
        return self.frame[self.aside[option]] if option in self.aside else None


def read_model_and_table(
    source: str,
    data: str,
    read: TableReader,
    *,
    label: str | None = None,
    aside: Mapping[str, str | None] | None = None,
    background: str | None = None,
    classes: str | None = None,
    model_missing: float | None = None,
    category_columns: str | None = None,
    trust: bool = False,
    group: Sequence[str] = (),
    true_class: bool = False,
    minus: str | None = None,
) -> ModelAndTable:
    """Load a model, and read its table and its background as it understands them.

    `aside` maps further options to the columns that they name, which the model does not get.
    With `true_class`, the labels must be the model's classes. With `minus`, the model is the
    difference from that older one.
    """
    from harsanyi.files import columns_called, load_model, model_columns

    load = functools.partial(
        load_model,
        trust=trust,
        classes=listed(classes),
        missing=model_missing,
        category_columns=listed(category_columns),
    )
    model = load(source) if minus is None else hs.difference(load(source), load(minus))
    named = {flag: name for flag, name in {"--label": label, **(aside or {})}.items() if name}
    frame = read(data, model=model, aside=named.values())
    named = {flag: column_named(frame, name, flag) for flag, name in named.items()}
    if label:
        _mention_class_names(model, frame[named["--label"]], needed=true_class)
    stored = {own for name in model_columns(model) for own in columns_called(name, frame)}
    # A weight, such as an insurer's exposure, may also be an input.
    left_out = [name for flag, name in named.items() if flag == "--label" or name not in stored]
    reference = inputs = frame.drop(columns=left_out)
    if unread := [name for name in inputs if stored and name not in stored]:
        click.echo(f"The model does not read {', '.join(map(repr, unread))}.", err=True)
    if background:
        reference = read(background, strict=False, model=model, aside=left_out)
        reference = spelled_as(reference, inputs)
        if lacking := [name for name in inputs if name not in unread and name not in reference]:
            raise ValueError(f"{background} lacks the column {lacking[0]!r}. Add it, or --drop it.")
        reference = reference[[name for name in inputs if name in reference]]
    elif len(frame) == 1:
        raise ValueError(
            f"{data} has one row, which would be its own background. Give the training data, or "
            "the row that masked columns should take, with --background FILE."
        )
    return ModelAndTable(model, frame, named, inputs, reference, _groups(group, inputs))


def model_name(source: str, minus: str | None = None) -> str:
    """Name a model by its file, or by the object in file.py:name."""
    if minus:
        return f"{model_name(source)}-minus-{model_name(minus)}"
    is_file = Path(source).expanduser().is_file()
    return Path(source).stem if is_file else source.rpartition(":")[2]


def media_model(source: str, minus: str | None = None, *, trust: bool) -> Any:
    """Load the model in a file or a module. A Hugging Face name or folder stays as it is."""
    from harsanyi.files import load_model

    if minus:
        return hs.difference(media_model(source, trust=trust), media_model(minus, trust=trust))
    if Path(source).is_file() or (":" in source and not Path(source).is_dir()):
        return load_model(source, trust=trust)
    return source


def as_polars(frame: "pd.DataFrame") -> Any:
    """Convert a frame cell by cell, since `polars.from_pandas` needs pyarrow."""
    try:
        import polars as pl
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("--polars needs polars. Run: pip install polars") from error

    cells = {name: frame[name].to_numpy(object, na_value=None).tolist() for name in frame}
    named = frame.select_dtypes("category")
    words = [name for name in named if named[name].cat.categories.inferred_type == "string"]
    return pl.DataFrame(cells).cast(dict.fromkeys(words, pl.Categorical))


def model_class(model: Any, wanted: Any) -> Any:
    """Return the model's own label, or else an output index, for a class that was typed or read."""
    if wanted is None:
        return None
    if isinstance(wanted, tuple):
        return tuple(model_class(model, one) for one in wanted)
    text, classes = cell_text(wanted), _classes(model)
    if classes is None:
        return int(text) if text.isdecimal() else text
    exact = [own for own in classes if text in (str(own), cell_text(own))]
    return next(iter(exact or (own for own in classes if str(own).strip() == text)), text)


def _mention_class_names(model: Any, labels: "pd.Series", *, needed: bool) -> None:
    """Say how to name the classes of a model that numbers them, if the table's labels differ."""
    classes = _classes(model) or []
    is_numbered = classes == list(range(len(classes)))
    names = [cell_text(name) for name in sorted(labels.dropna().unique())]
    are_numbers = labels.dtype.kind in "iuf"
    if not is_numbered or (are_numbers and ("0" in names or not needed)):
        return
    message = (
        f"The model numbers its classes from 0, but {labels.name!r} holds {names[0]!r}. Name them "
        f"in the order of its outputs, as in --classes {shlex.quote(','.join(names[:12]))}."
    )
    if needed and not are_numbers:
        raise ValueError(message)
    click.echo(message, err=True)


def cell_text(value: Any) -> str:
    """Spell a cell as a user types it, so 7.0 as 7."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _classes(model: Any) -> list[Any] | None:
    """Those of a model, or of the first in an ensemble or a difference."""
    model = model.models[0] if isinstance(getattr(model, "models", None), tuple) else model
    classes = getattr(model, "classes_", getattr(model, "labels", None))
    return None if classes is None else list(classes) or None


def _groups(texts: Sequence[str], frame: "pd.DataFrame") -> dict[str, list[str]] | None:
    groups = {}
    for text in texts:
        name, equals, members = text.partition("=")
        if not equals or name.strip() in groups:
            raise ValueError(f"--group takes a new name and columns, as in size=a,b, not {text!r}.")
        groups[name.strip()] = columns_named(frame, [members], "--group")
    return groups or None
