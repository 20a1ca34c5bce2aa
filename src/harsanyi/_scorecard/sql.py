"""A scorecard as one SELECT in standard SQL, in which every name and category is quoted."""

import re
from collections.abc import Hashable, Iterable, Sequence
from itertools import count

import numpy as np

from harsanyi._additive.bins import UNKNOWN, Bins, Ranges
from harsanyi._core.lattice import Floats
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.terms import CardTerm, Tables
from harsanyi._scorecard.variables import NONE_HOT, Variable, category_text

_AT_ONCE = 100  # terms in one sum, since SQLite limits the depth of an expression


def query(
    columns: Sequence[str],
    tables: Tables,
    scale: Scale,
    source: str | Sequence[str],
    keep: Iterable[str],
    target: object,
) -> str:
    """Write the query of `Scorecard.to_sql`."""
    parts = [source] if isinstance(source, str) else source
    if not (isinstance(parts, Sequence) and parts and all(p and isinstance(p, str) for p in parts)):
        raise TypeError(
            f'table must be a name, or parts as in ("schema", "name"), but is {source!r}.'
        )
    writer, main = _Writer(columns, tables), scale.output(target)
    selected = [_column(str(name)) for name in ([keep] if isinstance(keep, str) else keep)]
    selected.append(f"{writer.score(main)} AS score")
    if target is None and len(scale.targets) > 1:
        for output, label in enumerate(scale.targets):
            selected.append(f"{writer.score(output)} AS {_name(f'score_{label}')}")
    if points := scale.points:
        scaled = f"{_number(points.offset)} + {_number(points.factor)} * ({writer.score(main)})"
        selected.append(f"{scaled} AS points")
    return "SELECT\n" + ",\n".join(selected) + f"\nFROM {'.'.join(map(_name, parts))} AS t"


class _Writer:
    def __init__(self, columns: Sequence[str], tables: Tables) -> None:
        self._columns, self._tables = columns, tables

    def score(self, output: int) -> str:
        parts = [_number(self._tables.intercept[output])]
        parts += [self._case(term, 0, term.effects[..., output]) for term in self._tables.terms]
        sums = ["\n+ ".join(parts[i : i + _AT_ONCE]) for i in range(0, len(parts), _AT_ONCE)]
        return sums[0] if len(sums) == 1 else "\n+ ".join(f"({each})" for each in sums)

    def _case(self, term: CardTerm, axis: int, effects: Floats) -> str:
        """Write one axis of a table, with the later axes inside it."""
        if axis == len(term.variables):
            return _number(float(effects))
        variable, margin = self._tables.variables[term.variables[axis]], "\n" + "  " * axis
        tests, otherwise = self._tests(variable, variable.bins.merged(term.groups[axis]))
        inner = [*(self._case(term, axis + 1, part) for part in effects), "0"]
        lines = [f"WHEN {test} THEN {inner[place]}" for test, place in tests]
        lines.append(f"ELSE {inner[otherwise]}")
        return "CASE" + "".join(f"{margin}  {line}" for line in lines) + f"{margin}END"

    def _tests(self, variable: Variable, bins: Bins) -> tuple[list[tuple[str, int]], int]:
        """List conditions with the bin that each gives, and then the bin of all other rows."""
        columns = [_column(self._columns[j]) for j in variable.columns]
        if isinstance(bins, Ranges):
            tests = _range_tests(variable, bins, columns[0])
            return list(zip(tests, count())), bins.ordered if bins.has_missing else UNKNOWN
        if variable.kind == "one-hot":
            *places, otherwise = bins.codes(np.array([*variable.hot, NONE_HOT], object)).tolist()
            flags = [
                (f"{column} = 1", place) for column, place in zip(columns, places, strict=True)
            ]
            return flags[::-1], otherwise  # of several ones, the last counts
        as_text = any(isinstance(category, str) for category in variable.categories)
        tests = [_is_among(columns[0], group, as_text) for group in bins.groups]
        return list(zip(tests, count())), UNKNOWN


def _range_tests(variable: Variable, bins: Ranges, column: str) -> list[str]:
    if variable.kind == "duration":
        raise ValueError(
            f"The column {variable.name!r} holds durations, which databases store in different "
            "units. Turn it into a number, such as days, and distill again."
        )
    if variable.kind == "date":
        below = [
            f"{column} < {_text(variable.edge_text(edge, stored=True))}" for edge in bins.edges
        ]
        return [*below, f"{column} IS NOT NULL"]
    below = [f"{column} < {_number(edge)}" for edge in bins.edges]
    # Some databases put NaN above every number. It stays there when negated, unlike a number.
    if not below:
        return [f"{column} < 0 OR -1e0 * {column} <= 0"]
    return [*below, f"-1e0 * {column} <= {_number(-bins.edges[-1])}"]


def _is_among(column: str, categories: Sequence[Hashable], as_text: bool) -> str:
    known = [_category(category, as_text) for category in categories if category is not None]
    tests = [f"{column} IN ({', '.join(known)})"] * bool(known)
    return " OR ".join(tests + [f"{column} IS NULL"] * (None in categories))


def _category(category: Hashable, as_text: bool) -> str:
    """Write a whole number in both its forms, since pandas stores categories in SQLite as text."""
    if as_text:
        return _text(category_text(category))
    if not isinstance(category, bool) and re.fullmatch(r"-?\d+", text := category_text(category)):
        return f"{text}, {text}.0"
    return _number(category) if isinstance(category, float) else str(category).upper()


def _number(number: float) -> str:
    """Write a float with an exponent, since databases read other fractions as exact decimals."""
    text = repr(float(number) + 0.0).removesuffix(".0")
    return text + "e0" if "." in text and "e" not in text else text


def _column(name: str) -> str:
    """Name the table too, or SQLite would read a column that it lacks as a text."""
    return f"t.{_name(name)}"


def _name(name: str) -> str:
    return _quoted(name, '"')


def _text(text: str) -> str:
    return _quoted(text, "'")


def _quoted(text: str, quote: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Remove it from the data.")
    return quote + text.replace(quote, 2 * quote) + quote
