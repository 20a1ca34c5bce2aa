"""How a model that lists no categories wants a column's cells, found from how it answers.

A model answers a value that it does not know as it answers nonsense, or else fails on both. So it
knows a spelling if, on real rows, its answers to that differ from those to nonsense.
"""

import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from harsanyi._core.checks import OptionError
from harsanyi._core.lattice import Array
from harsanyi.files._cells import Column, Flag, Typed, as_word

_ROWS = 256  # that the model is asked about
_LONE_ROWS = 4  # that are tried one by one, if it fails on all together
_LONE_COLUMNS = 32  # of numbers that are tried as text one by one
_CODES = 256  # distinct numbers, at most, in a column that may hold codes
_NONSENSE = ("qzxj", " WVKQ ZZJ", "Xjq")  # in every spelling that is tried
_SPELLINGS: tuple[Callable[[str], str], ...] = (" ".__add__, str.title, str.upper, str.lower)
_COMPOSED = partial(unicodedata.normalize, "NFC")  # where a Mac has split a letter from its accent


def ask_model(
    predict: Callable[[pd.DataFrame], Array],
    columns: Mapping[str, Column],
    typed: Mapping[str, Typed],
    asked: Collection[str],
    codes: Collection[str],
    missing: Collection[str],
) -> dict[str, Typed]:
    """Find the columns that a model wants in another form than `typed`, and return that form.

    Args:
        predict: takes a frame of the `columns`, and returns a row of outputs for each of its rows.
        asked: the columns that may change.
        codes: those whose numbers the model is known to read as categories.
        missing: the cells that the user calls missing, which stay so.
    """
    trial = _accepted(predict, columns, typed, asked)
    if trial is None:
        return {}
    found = {}
    for name in asked:
        column, usual = columns[name], typed[name]
        if _may_be_text(usual) or name in codes or column.padded or trial.typed[name] is not usual:
            spelled = _best_spelling(trial, name, usual, name in codes)
            best = _with_gaps(trial, name, spelled, missing)
            trial = replace(trial, typed={**trial.typed, name: best})
            if best is not usual:
                found[name] = _remarked(trial, name)
    return found


@dataclass(frozen=True)
class _Trial:
    """Some rows, in a form that the model accepts."""

    predict: Callable[[pd.DataFrame], Array]
    columns: Mapping[str, Column]
    typed: Mapping[str, Typed]
    rows: Array

    def cells(self, name: str, typed: Typed) -> pd.Series:
        return typed.values.take(self.columns[name].codes[self.rows]).reset_index(drop=True)

    def answers(self, changed: Mapping[str, Any]) -> Array | None:
        """The outputs with other cells in some columns, or None if the model fails on them."""
        frame = pd.DataFrame({name: self.cells(name, own) for name, own in self.typed.items()})
        for name, cells in changed.items():
            frame[name] = cells
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.predict(frame)
        except Exception:  # a model may refuse in any way
            return None

    def known(self, name: str, cells: Any, unknown: Array | None) -> int:
        """In how many rows it answers these cells unlike `unknown` ones; -1 if it fails on them."""
        if (answers := self.answers({name: cells})) is None:
            return -1
        return len(self.rows) if unknown is None else int(_differ(answers, unknown).sum())

    def unknown(self, name: str) -> Array | None:
        return self.answers({name: _NONSENSE[0]})

    def has_categories(self, name: str, unknown: Array | None) -> bool:
        """Whether all nonsense gets one answer, which it does not where text is read as text."""
        return unknown is None or all(self.known(name, one, unknown) == 0 for one in _NONSENSE[1:])


def _accepted(
    predict: Callable[[pd.DataFrame], Array],
    columns: Mapping[str, Column],
    typed: Mapping[str, Typed],
    asked: Collection[str],
) -> _Trial | None:
    """The first form of the table in which the model accepts some rows, those with fewest gaps."""
    gaps = np.zeros(len(next(iter(columns.values())).codes))
    for name in asked:
        values = typed[name].values
        gaps += (values.isna() | values.isin(["None"])).to_numpy()[columns[name].codes]
    full = np.flatnonzero(gaps == gaps.min())
    rows = np.random.default_rng(0).permutation(full)[:_ROWS]
    for form in _forms(columns, typed, asked):
        for some in (rows, *rows[:_LONE_ROWS, None]):
            if (trial := _Trial(predict, columns, form, some)).answers({}) is not None:
                return trial
    return None


def _forms(
    columns: Mapping[str, Column], typed: Mapping[str, Typed], asked: Collection[str]
) -> Iterator[dict[str, Typed]]:
    """The usual form; then words, and codes too, in other spellings; each with dates or without."""
    yield dict(typed)
    dates = {name: found[0] for name in asked if (found := columns[name].possible_dates())}
    texts = [n for n in asked if _may_be_text(typed[n])]
    words = {name: _as_written(columns[name]) for name in texts}
    respelled = ({n: _respelled(columns[n], spell) for n in texts} for spell in _SPELLINGS)
    numbers = [name for name in asked if columns[name].marks]
    padded = {n: _as_written(columns[n]) for n in numbers if columns[n].padded}
    few = {n: _as_written(columns[n]) for n in numbers if len(columns[n].levels) <= _CODES}
    lone = ({name: few[name]} for name in islice(few, _LONE_COLUMNS))
    for changes in chain([{}, words, words | padded], lone, [words | padded | few], respelled):
        if changes:
            yield {**typed, **changes}
        if dates:
            yield {**typed, **changes, **dates}
    serial = ((name, days) for name in numbers if (days := columns[name].as_serial_dates()))
    for name, days in islice(serial, _LONE_COLUMNS):
        yield from ({**typed, **changes, name: days} for changes in ({}, words | padded))


def _best_spelling(trial: _Trial, name: str, usual: Typed, is_code: bool) -> Typed:
    """The spelling of a column that the model knows in most rows.

    In a tie words stay as they are written. Numbers stay numbers, unless they are codes of which
    some would be lost or joined, as 1.10 and 1.1 would.
    """
    column, unknown = trial.columns[name], trial.unknown(name)
    usual_count = trial.known(name, trial.cells(name, usual), unknown)
    others = [_as_written(column), _respelled(column, _COMPOSED), trial.typed[name]]
    if usual_count <= 0 and not column.marks:
        others += [_respelled(column, spell) for spell in _SPELLINGS]
    others = [other for other in others if not other.values.equals(usual.values)]
    counts = [trial.known(name, trial.cells(name, other), unknown) for other in others]
    loses_codes = is_code and usual.values.nunique() < len({*column.stripped} - {""})
    wins_ties = (_is_text(usual) or loses_codes) and usual_count > 0
    if max(counts, default=-1) + wins_ties <= usual_count:
        return usual
    is_needed = usual_count < 0 or trial.has_categories(name, unknown)
    return others[int(np.argmax(counts))] if is_needed else usual


def _with_gaps(trial: _Trial, name: str, typed: Typed, missing: Collection[str]) -> Typed:
    """`typed`, in which ?, None and empty cells are the word or the gap that the model knows."""
    column = trial.columns[name]
    gaps = typed.values.isna().to_numpy()
    cells = enumerate(column.stripped)
    doubtful = [j for j, cell in cells if cell == "None" or (gaps[j] and cell not in missing)]
    if not _is_text(typed) or not doubtful:
        return typed
    unknown = trial.unknown(name)
    if not trial.has_categories(name, unknown):
        return typed
    values = typed.values.astype(object)

    def is_known(cell: Any) -> bool:
        dtype = typed.values.dtype if cell is np.nan else object
        return trial.known(name, pd.Series([cell] * len(trial.rows), dtype=dtype), unknown) > 0

    for level in doubtful:
        word = str(column.stripped[level])
        words = dict.fromkeys([str(column.written[level]), word, f" {word}"])
        forms = [*words, np.nan, None] if word else [np.nan, None, *words]
        values[level] = next(filter(is_known, forms), values[level])
    if not any(value is None for value in values):
        values = values.astype(typed.values.dtype)
        if values.equals(typed.values):
            return typed
    return Typed(values)


def _remarked(trial: _Trial, name: str) -> Typed:
    """Say what changed, and stop where the model wants dates that can be read in two ways."""
    column, typed = trial.columns[name], trial.typed[name]
    if typed.is_zone_assumed:
        elsewhere = trial.cells(name, typed).dt.tz_convert("Asia/Kathmandu")
        if trial.known(name, elsewhere, trial.answers({})) > 0:
            raise OptionError(
                f"{column.where(column.words[0])}, whose times have several UTC offsets, and the "
                "model reads their clock. Give the zone that it was trained in, such as UTC or ",
                *(Flag("time_zone", "Europe/Berlin"), "."),
            )
    if typed.values.dtype.kind == "M":
        if len(column.possible_dates()) > 1:
            raise OptionError(
                f"the model needs dates, but {column.where(column.words[0])}, whose day and month "
                "may come in either order. Give their format, as in ",
                *(Flag("date_format", "%d/%m/%Y"), "."),
            )
        return Typed(typed.values, (f"dates in {name!r}, as the model needs", *typed.remarks))
    if column.marks:
        return Typed(typed.values, (f"text in {name!r}, as the model needs",))
    return column.in_spelling(typed.values)


def _is_text(typed: Typed) -> bool:
    return bool(typed.values.dtype.kind == "O")


def _may_be_text(typed: Typed) -> bool:
    return typed.values.dtype.kind in "Ob" or bool(typed.values.isna().all())


def _as_written(column: Column) -> Typed:
    cells = zip(column.written, column.levels, strict=True)
    texts = [np.nan if b is None else a if isinstance(a, str) else as_word(a) for a, b in cells]
    return Typed(pd.Series(texts, dtype=None if any(column.levels) else object))


def _respelled(column: Column, spell: Callable[[str], str]) -> Typed:
    return Typed(column.as_text().values.map(spell, na_action="ignore"))


def _differ(first: Array, second: Array) -> Array:
    """For each row, whether its outputs differ by more than rounding."""
    return np.asarray(
        ~np.isclose(first, second, rtol=1e-6, atol=1e-12, equal_nan=True).all(axis=-1)
    )
