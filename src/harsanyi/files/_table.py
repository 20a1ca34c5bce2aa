"""`read_table`: one reader for CSV, TSV, workbooks and Parquet."""

import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from harsanyi._core import checks
from harsanyi._core.checks import OptionError, listing
from harsanyi._core.feedback import notify
from harsanyi._core.lattice import Array
from harsanyi._core.wording import counted, printable
from harsanyi._models.adapt import adapt
from harsanyi._models.models import Model
from harsanyi.files._asking import ask_model
from harsanyi.files._cells import Column, Flag, Notation, Typed
from harsanyi.files._layout import find_table, sheet_lines, text_lines

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: str | PathLike[str],
    *,
    model: Any = None,
    aside: Collection[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    columns: Sequence[str] | None = None,
    missing: Collection[str] | None = None,
    sheet: str | None = None,
    types: Mapping[str, type] | None = None,
    date_format: str | None = None,
    time_zone: str | None = None,
) -> pd.DataFrame:
    """Read a table as people save it, and say on standard error what was inferred.

    The suffix tells workbooks and Parquet from text. A notice names each line that is left out.
    Where a file can be read in two ways, a ValueError names the place and the option to pass.

    Args:
        model: the model that the table is for. Columns take its spelling of their names, and cells
            that of its categories. A model that lists none is tried on some rows.
        aside: with `model`, the columns that it does not get, such as the labels.
        sep: the character between cells. By default a comma, semicolon, tab, bar or spaces.
        decimal: the decimal mark, "." or ",".
        encoding: the name of a codec. By default UTF-8, UTF-16 or Windows-1252.
        header: the line that holds the column names, counted from 1; 0 if there is none.
        columns: names for all columns. Without these or a header they are x0, x1 and so on.
        missing: what stands for a missing value besides an empty cell, in place of the
            usual "?", "NA", "N/A", "NaN" and "NULL".
        sheet: the name of the worksheet, if several hold a table.
        types: by column, `str` to keep 01234 as text, or `int` to read 1.250 as 1250.
        date_format: such as "%d/%m/%Y". Columns of text that fit it become dates.
        time_zone: such as "Europe/Berlin", in which times that have a UTC offset are given.
    """
    file = Path(path).expanduser()
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '\r\n"'):
        raise ValueError(f"sep must be one character, such as ';', but is {sep!r}.")
    checks.one_of("decimal", decimal, (None, ".", ","))
    header = None if header is None else checks.whole_number("header", header, 0)
    columns = None if columns is None else checks.unique_names(columns)
    if time_zone is not None and time_zone not in available_timezones():
        raise OptionError(Flag("time_zone", time_zone), " is no zone, as UTC or Europe/Berlin are.")
    if not file.exists() or file.is_dir():
        raise FileNotFoundError(f"There is no file {path}. Give a CSV, TSV, XLSX or Parquet file.")
    missing = [missing] if isinstance(missing, str) else missing
    notation = Notation(sep, decimal, missing, date_format, time_zone)
    adapted = None if model is None else adapt(model)
    remarks: list[str] = []
    try:
        if file.suffix.lower() in (".parquet", ".pq"):
            frame = _named(_parquet(file), columns, adapted, remarks)
            frame = _as_stated(frame, notation, types or {})
            frame = _in_model_spelling(frame, adapted, remarks)
        else:
            if file.suffix.lower() in _WORKBOOKS:
                lines, remarks = sheet_lines(file, sheet)
            else:
                lines, sep, remarks = text_lines(file, sep, encoding)
            notation = replace(notation, sep=sep)
            cells = find_table(lines, header, notation.markers, remarks)
            cells = _named(cells, columns, adapted, remarks)
            frame = _typed(cells, notation, types or {}, adapted, aside, remarks)
    except (ValueError, EOFError, zlib.error) as error:
        pieces = error.args if isinstance(error, OptionError) else [str(error)]
        raise OptionError(f"Cannot read {path}: ", *pieces) from error
    if remarks:
        size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
        notify(printable(f"Read {size} from {file.name}: {'; '.join(remarks)}."))
    return frame


def columns_called(name: str, columns: Iterable[str]) -> list[str]:
    """Find the column of that name, or else those that differ from it in case and spaces alone.

    An underscore counts as a space, since LightGBM stores names so.
    """
    own = list(columns)
    return [name] if name in own else [one for one in own if _key(one) == _key(name)]


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


def _parquet(file: Path) -> pd.DataFrame:
    checks.require("pyarrow", "parquet")
    frame = pd.read_parquet(file, engine="pyarrow")
    if not len(frame):
        raise ValueError("it has no rows.")
    return frame.reset_index(drop=not any(frame.index.names))


def _named(
    frame: pd.DataFrame, given: Sequence[str] | None, model: Model | None, remarks: list[str]
) -> pd.DataFrame:
    """The frame with the `given` names or its own, each as the model spells it."""
    names, option = list(given or map(str, frame)), Flag("columns")
    if len(names) != frame.shape[1]:
        raise OptionError(f"it has {frame.shape[1]} columns, but ", option, f" names {len(names)}.")
    if repeated := listing(name for name, count in Counter(names).items() if count > 1):
        raise OptionError(f"several columns are named {repeated}. Rename, or give ", option, ".")
    wanted = set(model.columns or ()) if model else set()
    changes = {}
    for name in sorted(wanted.difference(names)):
        found = columns_called(name, (own for own in names if own not in wanted))
        if len(found) == 1 and found[0].replace(" ", "_") != name:
            changes[found[0]] = name
    cased = (f"the column {a!r} is the model's {b!r}" for a, b in changes.items() if a != b.strip())
    remarks += list(cased)[:1]
    return frame.set_axis([changes.get(name, name) for name in names], axis=1)


def _typed(
    cells: pd.DataFrame,
    notation: Notation,
    types: Mapping[str, type],
    model: Model | None,
    aside: Collection[str],
    remarks: list[str],
) -> pd.DataFrame:
    columns = {name: Column(cells[name], notation.markers, notation.time_zone) for name in cells}
    types = {own: kind for name, kind in types.items() for own in columns_called(name, columns)}
    inputs = [] if model is None else _inputs(model, list(columns), aside)
    known = {} if model is None else _by_name(model.categories, inputs)
    typed, on_all = notation.typed(columns, types, known)
    if model is not None and model.takes_frames and inputs:
        asked = [name for name in inputs if name not in known and name not in types]
        typed |= _asked(model, {name: columns[name] for name in inputs}, typed, asked, notation)
    remarks += [remark for own in typed.values() for remark in own.remarks]
    remarks += on_all + notation.gap_remarks(columns, typed)
    return pd.DataFrame({name: column.spread(typed[name]) for name, column in columns.items()})


def _asked(
    model: Model,
    columns: Mapping[str, Column],
    typed: Mapping[str, Typed],
    asked: list[str],
    notation: Notation,
) -> dict[str, Typed]:
    def predict(frame: pd.DataFrame) -> Array:
        outputs = model.outputs(frame)
        return outputs if outputs.ndim == 2 else outputs[0]

    names = list(columns)
    codes = {names[j] for j in model.categorical}
    own = {name: typed[name] for name in names}
    return ask_model(predict, columns, own, asked, codes, notation.missing or ()) if asked else {}


def _as_stated(frame: pd.DataFrame, notation: Notation, types: Mapping[str, type]) -> pd.DataFrame:
    """Apply the user's markers, types and format of dates to a frame that has its own types."""
    missing, dates = notation.missing or (), notation.date_format
    texts = {own for name in types if types[name] is str for own in columns_called(name, frame)}
    for name in frame if missing or texts or dates else ():
        column = Column(frame[name], ["", *missing], notation.time_zone)
        is_marked = np.array([level is None for level in column.levels])[column.codes]
        typed = column.as_text() if name in texts else column.as_dates(dates) if dates else None
        frame[name] = column.spread(typed) if typed else frame[name].mask(is_marked)
    return frame


def _in_model_spelling(
    frame: pd.DataFrame, model: Model | None, remarks: list[str]
) -> pd.DataFrame:
    """A frame that has its own types, in which words are spelled as the model's categories."""
    if model is None:
        return frame
    for name, known in _by_name(model.categories, _inputs(model, list(frame), ())).items():
        has_own_gap = frame[name].hasnans and any(value is None for value in known)
        if frame[name].dropna().isin(known).all() and not has_own_gap:
            continue
        column = Column(frame[name].set_axis(range(1, len(frame) + 1)), [""])
        if typed := column.as_categories(known, [""]):
            frame[name] = column.spread(typed)
            remarks += typed.remarks
    return frame


def _inputs(model: Model, names: list[str], aside: Collection[str]) -> list[str]:
    """The columns that the model gets, in its order, or none if the table does not fit it."""
    if model.columns:
        found = [columns_called(name, names) for name in model.columns]
        return [own[0] for own in found] if all(found) else []
    left_out = {own for name in aside for own in columns_called(name, names)}
    rest = [name for name in names if name not in left_out]
    return rest if model.width in (None, len(rest)) else []


def _by_name(categories: Mapping[int, Any], inputs: list[str]) -> dict[str, Any]:
    return {inputs[j]: known for j, known in categories.items()} if inputs else {}
