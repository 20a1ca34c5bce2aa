"""What a sheet keeps of one row's result, and the sheet of several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core import cubes
from harsanyi._core.concepts import Concepts
from harsanyi._core.cubes import Bits, Cubes
from harsanyi._core.lattice import Array, Floats
from harsanyi._core.subject import Subject
from harsanyi._core.terms import Dense, Sparse
from harsanyi._runs.sheets import Matrix, Sheet, order_that_fits, shared_subject
from harsanyi._runs.totals import Family
from harsanyi._trees.listing import low_orders

MOST_DIVIDENDS = 256  # that are stored for each row
_NARROW = 14  # variables, up to which a review has the sums of all concepts
_ROUNDING = 8  # standard deviations of rounding, within which a dividend counts as zero


@dataclass(frozen=True, eq=False)
class Entry:
    """The mean over any draws."""

    subject: Subject
    sets: Bits  # that have a dividend, without the empty one
    effects: Floats
    order: int | None  # up to which those are all; None for every order
    prediction: float
    masked: float
    shapley: Floats
    own: Floats
    last_steps: Floats
    sample_error: float = 0.0
    r2: float | None = None  # of an estimate,
    errors: Floats | None = None  # and the standard error of each of its effects


def entry_of(result: Concepts) -> Entry:
    """Of a whole result, exact or estimated."""
    terms, fidelity = result.terms, result.fidelity
    errors = fidelity.se
    if isinstance(terms, Sparse) and terms.is_or.any():
        terms, errors = _without_ors(terms.cubes), None
    entry = entry_of_terms(terms, result.subject, fidelity.rounding, errors)
    return replace(
        entry,
        prediction=result.prediction,
        sample_error=fidelity.sample_error,
        r2=fidelity.r2 if fidelity.estimated else None,
    )


def entry_of_terms(
    terms: Dense | Sparse, subject: Subject, rounding: float = 0.0, errors: Floats | None = None
) -> Entry:
    """Of AND terms, less those that a `rounding` error in each value can make."""
    n, orders, mean = terms.n, terms.orders, terms.mean
    noise = _ROUNDING * rounding * 2.0 ** (np.arange(orders.max() + 1) / 2)
    real = (np.abs(mean) > noise[orders]) & (orders > 0)
    order = order_that_fits(orders[real], 1 << _NARROW)
    if isinstance(terms, Dense):
        rows = np.flatnonzero(real & (orders <= (order or n)))
        sets, alone = rows.astype(np.uint64)[:, None], 1 << np.arange(n)
        prediction, own = terms.table[-1], mean[alone]
        last_steps = prediction - terms.table[len(terms) ^ alone]
    else:
        order = order if terms.whole is None else 2
        rows = np.flatnonzero(real & (orders <= (order or n)))
        sets, prediction = terms.sets[rows], terms.cubes.prediction
        own = mean[orders == 1] @ cubes.unpack(terms.sets[orders == 1], n)
        last_steps = terms.cubes.last_steps()
    return Entry(
        subject=subject,
        sets=sets,
        effects=mean[rows],
        order=order,
        prediction=float(prediction),
        masked=float(mean[0]),
        shapley=terms.shapley_values(),
        own=own,
        last_steps=last_steps,
        errors=None if errors is None else errors[rows],
    )


def sheet_of(rows: Sequence[int], names: tuple[str, ...], entries: Sequence[Entry]) -> Sheet:
    sets, places = cubes.distinct(np.vstack([entry.sets for entry in entries]))
    ends = np.cumsum([0, *(len(entry.sets) for entry in entries)])
    subjects = [entry.subject for entry in entries]
    sheet = Sheet(
        rows=np.array(rows),
        names=names,
        subject=shared_subject(subjects),
        prediction=np.array([entry.prediction for entry in entries]),
        masked=np.array([entry.masked for entry in entries]),
        shapley=np.array([entry.shapley for entry in entries]),
        own=np.array([entry.own for entry in entries]),
        last_steps=np.array([entry.last_steps for entry in entries]),
        sets=sets,
        order=min((entry.order for entry in entries if entry.order), default=None),
        effects=Matrix(np.concatenate([entry.effects for entry in entries]), places, ends),
        sample_error=max(entry.sample_error for entry in entries),
        values=tuple(zip(*(subject.values for subject in subjects), strict=True)),
    )
    if any(entry.r2 is not None for entry in entries):
        return _with_errors(sheet, entries, places)
    return sheet


def stored_form(sheet: Sheet, is_review: bool) -> Sheet:
    """A run keeps a row's low orders. A review of few variables also keeps the sums of all."""
    n = len(sheet.names)
    if not is_review:
        return sheet.shortened(MOST_DIVIDENDS, None)
    if n <= _NARROW and sheet.errors is None:
        return sheet.shortened(MOST_DIVIDENDS, Family.of_all(n))
    return sheet.shortened(16 * MOST_DIVIDENDS, None)


def _with_errors(sheet: Sheet, entries: Sequence[Entry], places: Array) -> Sheet:
    """An exact row has none. An estimate's are NaN where it does not give them."""
    errors = [
        np.full(len(entry.sets), 0.0 if entry.r2 is None else np.nan)
        if entry.errors is None
        else entry.errors
        for entry in entries
    ]
    sums: Array = np.bincount(places, np.concatenate(errors), len(sheet.sets))
    r2 = np.array([1.0 if entry.r2 is None else entry.r2 for entry in entries])
    return replace(sheet, r2=r2, errors=sums / len(entries))


def _without_ors(game: Cubes) -> Sparse:
    """The same game as dividends: all of them, or the low orders if they are too many."""
    listed = game.expanded(1 << _NARROW)
    dividends = (listed or low_orders(game)).merged()
    is_or = np.zeros(len(dividends.weights), dtype=bool)
    return Sparse(game.n, dividends.weights, dividends.present, is_or, None if listed else game)
