"""Choose a few concepts that stand for all, from any kind of result."""

from dataclasses import dataclass, replace

import numpy as np

from harsanyi._core import checks, cubes, lattice, wording
from harsanyi._core.concepts import Concepts, Kind, check_concepts
from harsanyi._core.feedback import warn
from harsanyi._core.terms import Dense, Remainder, Sparse
from harsanyi._solve.summary import faithfulness, search
from harsanyi._solve.summary.candidates import Allowed, Candidates, burden
from harsanyi._solve.summary.search import ROUNDING, Choice
from harsanyi._solve.summary.targets import Target, narrowed, target_of

GATES = ("and", "and-or")
READABLE = faithfulness.READABLE
_MAX_SIZE = {"fit": 500, "prune": 50_000}
_SHOWN_WHOLE = 15  # concepts
_FEW_WORDS = 12
_POOR, _MANY = 0.8, 20  # an R² that is poor, for so many concepts
_PRUNED_LOW = (
    "These trees have too many dividends to list, so pruning chose among those of one or two "
    'variables. method="fit" can use larger concepts.'
)


def summarize(
    concepts: Concepts,
    *,
    size: int | None = None,
    r2: float = 0.95,
    method: str = "fit",
    gates: str = "and",
    max_order: int | None = None,
) -> Concepts:
    """Choose a few concepts that stand for all, and state their faithfulness in `.r2`.

    The fit of a wide result or an estimate also counts the masks near the full input, and keeps
    what its concepts leave out as `.remainder`.

    Args:
        concepts: the result of `explain`, or a fitted summary to shorten. A shorter summary
            holds some of the longer one's concepts, whatever their gates.
        size: how many to keep. Fewer come back if they already explain everything.
        r2: without `size`, keep the fewest that reach this R². If 50 do not, those 50 come back
            with a warning.
        method: "fit" chooses concepts and refits their effects by least squares, through the
            masked output and the prediction. "prune" is the CVPR paper's greedy removal: it keeps
            true dividends, and is less faithful.
        gates: "and-or" also allows OR concepts, which count when any of their variables is
            present. Their keys are `AnyOf`.
        max_order: the most variables in one concept.
    """
    source = check_concepts(concepts)
    check_options(size, r2, method, gates, max_order)
    _check_source(source, size, method, max_order)
    if source.is_summary and source.fidelity.curve is None and source.origin.table is not None:
        # A split is no least-squares fit, so its own concepts would give a wrong R².
        gates, source = "and-or", _complete(source, source.origin.table)
    if not len(source) and source.kind != "estimated" and source.terms.lists_all:
        return source
    wanted, size = None if size else r2, size or READABLE
    if method == "prune":
        summary = _Problem.of(source).prune(size, wanted, max_order)
    else:
        problem = _Problem.of(source, min(size, _MAX_SIZE[method]))
        summary = problem.fit(size, wanted, max_order, ors=gates == "and-or")
    if wanted and summary.r2 < r2 - 1e-9:
        note = _out_of_reach(source, summary, r2, max_order) + _coarser_text(summary)
        warn(note)
        return summary.with_note(note)
    if len(summary) >= _MANY and (advice := _coarser_text(summary)):
        return summary.with_note(advice.strip())
    return summary


def check_options(
    size: int | None, r2: float, method: str, gates: str, max_order: int | None
) -> None:
    """Refuse options that `summarize` cannot honour."""
    checks.one_of("method", method, tuple(_MAX_SIZE))
    checks.one_of("gates", gates, GATES)
    if checks.positive_number("r2", r2) > 1:
        raise ValueError(f"r2 must be at most 1, but is {r2}. For 95%, pass 0.95.")
    if size is not None:
        checks.whole_number("size", size)
    if max_order is not None:
        checks.whole_number("max_order", max_order)
    if (method, gates) == ("prune", "and-or"):
        raise ValueError(
            'method="prune" keeps true dividends, which are AND concepts, so it cannot have '
            'gates="and-or". Leave out one of the two.'
        )


def readable(result: Concepts) -> Concepts:
    """Return what plots and pages show: a summary as it is, and the summary of anything else.

    An answer's has OR concepts too, since sources often back each other up.
    """
    gates = "and-or" if result.subject.answer else "and"
    few = READABLE if result.kind == "estimated" else _SHOWN_WHOLE
    if result.is_summary:
        return result
    if len(result) > few or not result.terms.lists_all:
        return summarize(result, gates=gates)
    if gates == "and":
        return without_rounding(result)
    return summarize(result, size=max(len(result), 1), gates=gates)


def without_rounding(result: Concepts) -> Concepts:
    """Drop from a small complete result the concepts that only rounding made."""
    terms = result.terms
    if not (result.exact and result.fidelity.variance and len(terms) and terms.lists_all):
        return result
    problem = _Problem.of(result)
    choice = search.prune(problem.target, terms, terms.n, len(terms), problem.rounding_error)
    dropped = len(choice.terms) < np.count_nonzero(terms.mean[1:])
    return problem.summary(choice, "pruned") if dropped else result


@dataclass(frozen=True)
class _Problem:
    """A result to summarise, and the target that stands for it."""

    source: Concepts
    target: Target

    @classmethod
    def of(cls, source: Concepts, size: int = 0) -> "_Problem":
        sampled = source.fidelity.estimated or len(source.names) > wording.WIDE
        return cls(source, target_of(source.terms, sampled=sampled, size=size))

    @property
    def rounding_error(self) -> float:
        """The mean squared error that the rounding of the model's outputs can account for."""
        fidelity = self.source.fidelity
        return min((30 * fidelity.rounding) ** 2, 1e-10 * fidelity.variance)

    def prune(self, size: int, wanted: float | None, max_order: int | None) -> Concepts:
        """Keep at most `size` true effects, or the fewest that reach a `wanted` R²."""
        terms = self.source.terms
        order = max_order or terms.n
        whole = self._whole(Allowed(False, order), size)
        if whole is not None:
            size = len(whole.terms)
        choice = search.prune(self.target, terms, order, size, self._enough(wanted))
        summary = self.summary(choice, "pruned")
        return summary if terms.lists_all else summary.with_note(_PRUNED_LOW)

    def fit(self, size: int, wanted: float | None, max_order: int | None, ors: bool) -> Concepts:
        """Fit at most `size` concepts, or the fewest that reach a `wanted` R².

        With both gates, an additive model keeps its own terms, and gains no interaction if it
        must be cut short.
        """
        terms, target = self.source.terms, self.target
        allowed = Allowed(ors, min(max_order or target.n, target.largest))
        if self.source.is_summary and isinstance(terms, Sparse):
            own = Candidates(narrowed(terms.sets[1:], terms.n, target.positions), terms.is_or[1:])
            allowed = replace(allowed, ors=terms.has_or, only=own)
        elif ors and (additive := self._additive()):
            if wanted is not None or len(additive.terms) <= size:
                return self.summary(additive, "fitted")
            allowed = Allowed(False, 1)
        choice = self._fitted(allowed, size, self._enough(wanted))
        return self.summary(choice, "fitted", wanted)

    def summary(self, choice: Choice, kind: Kind, wanted: float | None = None) -> Concepts:
        """Make a result of the chosen concepts, the strongest first."""
        source, few = self.source, self._widened(choice)
        fidelity = faithfulness.fidelity_of(source, self.target, choice, few)
        dividends = faithfulness.true_dividends(source, few) if kind == "fitted" else None
        rows = np.append(0, np.lexsort((*few.sets[1:].T, -np.abs(few.mean[1:]))) + 1)
        fidelity = replace(fidelity, dividends=None if dividends is None else dividends[rows])
        if fidelity.estimated:
            se, confidence = faithfulness.uncertainty(source, self.target, choice, few, wanted)
            confidence = np.append(1.0, np.minimum(confidence, 1.0 if fidelity.reliable else 0.5))
            fidelity = replace(fidelity, se=np.append(0.0, se)[rows], confidence=confidence[rows])
            fidelity = replace(fidelity, notes=())
        few = replace(
            few, effects=few.effects[..., rows], sets=few.sets[rows], is_or=few.is_or[rows]
        )
        origin = faithfulness.origin_of(source)
        return replace(source, kind=kind, terms=few, fidelity=fidelity, origin=origin)

    def _enough(self, wanted: float | None) -> float:
        """Return the mean squared error with which a summary reaches a `wanted` R²."""
        if wanted is None:
            return -np.inf
        allowance = faithfulness.allowance(self.source, wanted)
        return allowance * faithfulness.model_variance(self.source, self.target)

    def _fitted(self, allowed: Allowed, size: int, enough: float) -> Choice:
        """Search, and prefer the result's own terms where they are as few."""
        whole = self._whole(allowed, size)
        if whole is not None and not len(whole.terms):
            return whole
        size = size if whole is None else len(whole.terms)
        found = search.fit(self.target, allowed, size, enough)
        if whole is None or len(found.terms) < size:
            return found
        is_exact = found.errors[-1] <= ROUNDING * self.target.energy
        if allowed.ors and is_exact and _burden(found.terms) < _burden(whole.terms):
            return found
        return replace(whole, errors=[*found.errors[:-1], 0.0])

    def _whole(self, allowed: Allowed, size: int) -> Choice | None:
        """Take the terms that float64 can tell from zero, if allowed and at most `size`."""
        terms, target = self.source.terms, self.target
        strength = np.abs(terms.mean)
        is_real = strength[1:] > strength.max() * 2.0 ** (min(target.n, 26) / 2 - 48)
        if np.count_nonzero(is_real) > size or not terms.lists_all or self.source.remainder:
            return None
        whole = Choice.of_rows(target, terms, np.flatnonzero(is_real) + 1, [])
        return whole if allowed.among(Candidates.of_terms(whole.terms)).all() else None

    def _additive(self) -> Choice | None:
        """Take the model's own terms of one variable, if they are all that it has.

        They leave an error of at least I² / 4^k for a concept of k variables that is in no larger
        one, so most models are ruled out by a look at their pairs.
        """
        source, terms = self.source, self.source.terms
        enough, orders = max(self.rounding_error, ROUNDING * self.target.energy), terms.orders
        if not terms.mean[orders == 1].any():
            return None
        if (terms.mean[orders == 2] ** 2).max(initial=0) > 64 * enough:
            return None
        choice = search.prune(self.target, terms, 1, terms.n, enough)
        missed = terms.values(np.ones((1, terms.n), bool))[0] - source.masked_output
        missed -= choice.terms.mean.sum()
        return choice if choice.errors[-1] <= enough and missed**2 <= 4 * enough else None

    def _widened(self, choice: Choice) -> Sparse:
        """Return the chosen terms among all the result's variables, with each draw's effects."""
        source, narrow, positions = self.source.terms, choice.terms, tuple(self.target.positions)
        effects = narrow.effects[..., 1:]
        if source.draws is not None and narrow.draws is None:
            effects = self.target.fit_draws(Candidates.of_terms(narrow))
        members = lattice.widened(cubes.unpack(narrow.sets, narrow.n), positions, source.n, False)
        remainder = None
        if narrow.remainder is not None:
            remainder = Remainder(np.isin(range(source.n), positions), narrow.remainder.by_count)
        effects = np.concatenate([source.effects[..., :1], effects], axis=-1)
        return Sparse(source.n, effects, cubes.pack(members), narrow.is_or, remainder=remainder)


def _burden(terms: Sparse) -> tuple[int, int, float, int]:
    return burden(terms.orders[1:], terms.is_or[1:], terms.mean[1:])


def _complete(summary: Concepts, table: lattice.Floats) -> Concepts:
    terms = Dense(len(summary.names), lattice.moebius(table.copy()))
    return replace(summary, kind="complete", terms=terms).with_fidelity(r2=1.0)


def _check_source(result: Concepts, size: int | None, method: str, max_order: int | None) -> None:
    terms = result.terms
    possible = len(terms) if terms.lists_all else np.inf
    if size and min(size, possible) > _MAX_SIZE[method]:
        raise ValueError(f"size is {size:,}, but {method!r} keeps at most {_MAX_SIZE[method]:,}.")
    if result.kind == "pruned" or (result.is_summary and method == "prune"):
        raise ValueError(
            f"These concepts are {result.kind} already, and method={method!r} needs the "
            "complete table. Summarize the result of explain."
        )
    own_only = result.is_summary or method == "prune"
    if own_only and max_order and len(terms) and terms.orders[1:].min() > max_order:
        raise ValueError(
            f"max_order is {max_order}, but each of these concepts has more variables. Summarize "
            'the result of explain with method="fit".'
        )


def _out_of_reach(source: Concepts, summary: Concepts, r2: float, max_order: int | None) -> str:
    count = wording.counted(len(summary), "concept")
    reached = f"{count} give {wording.r2_text(summary.r2)}"
    if max_order and len(summary) < READABLE and source.r2 >= r2:
        return f"R² {r2:g} is out of reach with max_order={max_order}: {reached}. Allow more."
    if not source.fidelity.estimated:
        return f"R² {r2:g} is out of reach at a readable size: {reached}. Pass size= for more."
    remedy = "Pass size= for more" if source.r2 >= r2 else "Add calls with resume="
    whole = wording.r2_text(source.r2)
    return f"R² {r2:g} is out of reach: {reached}, and the whole estimate {whole}. {remedy}."


def _coarser_text(summary: Concepts) -> str:
    """Word the advice for a poor summary of many single words, to follow another sentence."""
    subject = summary.subject
    pieces = [(subject.text or "")[start:stop] for start, stop in subject.spans]
    are_words = all(len(piece.split()) <= 1 for piece in pieces)
    if summary.r2 >= _POOR or len(pieces) <= _FEW_WORDS or not are_words:
        return ""
    return (
        f" {len(pieces)} words are too many for a few concepts. Make sentences or phrases the "
        'variables: variables="sentences", or a list of phrases.'
    )
