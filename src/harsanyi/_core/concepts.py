"""A set of concepts with their effects, which is itself a game."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, is_dataclass, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from harsanyi._core import checks, export, lattice, wording
from harsanyi._core.feedback import warn, without_remedy
from harsanyi._core.fidelity import Fidelity
from harsanyi._core.keys import Key, Term, gate_of, term_of
from harsanyi._core.lattice import Array, Floats, Masks, Positions
from harsanyi._core.printing import Printout, Table
from harsanyi._core.subject import Scalar, Subject
from harsanyi._core.support import Support, find_change, find_support
from harsanyi._core.terms import Dense, Sparse

if TYPE_CHECKING:
    import pandas as pd

Kind = Literal["complete", "pruned", "fitted", "estimated"]
_ENOUGH_DRAWS = 6  # fewer share a sign by chance more than one time in twenty
_MATTERS = 0.05  # a smaller share of the largest importance, or of an effect, is as good as 0
_LOOKED_AT = 10  # of the strongest concepts
_IN_OUTPUT_UNITS = ("effect", "low", "high", "dividend", "se")
_REMAINDER = (
    "The remainder stands for all the concepts left out, and makes the effects add up to the "
    "prediction. It depends only on how many variables are present."
)
_UNLISTED = (
    "These trees have too many dividends to list, so only those of one or two variables are. "
    "Shapley values, summaries and the effect of any set that you name use all of them."
)


@dataclass(frozen=True, eq=False)
class Profile:
    """Means over the concepts of each order from 1 to n, taken from a complete table."""

    strength: Floats
    variance: Floats | None = None
    stability: Floats | None = None


@dataclass(frozen=True, eq=False)
class Origin:
    """What a summary keeps of the result that it came from."""

    shapley: Floats | None = None  # the Shapley values of all concepts
    profile: Profile | None = None
    table: Floats | None = None  # the output on all masks, where that is small,
    without_each: Floats | None = None  # or else with one variable masked


@dataclass(frozen=True, eq=False)
class Measurements:
    """The model calls behind an estimate, from which it can be resumed."""

    masks: Masks  # (calls, n)
    values: Floats  # (calls,) or (draws, calls)
    uniform: Masks  # (calls,): which masks were drawn uniformly
    suspects: tuple[Positions, ...] = ()  # sets that probes isolated, for a resumed fit to try


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Concepts:
    """Concepts and their effects, as `explain`, `summarize` and `load` return them.

    `c["age", "sex"]` and `c[0, 3]` give an effect: 0.0 for a concept that is not held, the mean
    where there are draws. `c[AnyOf("age", "sex")]` gives that of an OR concept, and `c[()]` the
    output with everything masked. `c(masks)` rebuilds the model's output. `len(c)` and iteration,
    which gives (concept, effect) pairs, leave out the empty concept.

    Attributes:
        names: the variables.
        kind: how the effects were found: "complete", "pruned", "fitted" or "estimated".
        prediction: the model's output on the unmasked input, in `unit`.
        calls: the number of masks on which the model was evaluated.
    """

    names: tuple[str, ...]
    kind: Kind
    prediction: float
    calls: int
    terms: Dense | Sparse
    subject: Subject
    fidelity: Fidelity
    origin: Origin = field(default_factory=Origin)
    measured: Measurements | None = None

    @property
    def exact(self) -> bool:
        """Whether these are all the true dividends."""
        return self.kind == "complete"

    @property
    def is_summary(self) -> bool:
        return self.kind in ("pruned", "fitted")

    @property
    def r2(self) -> float:
        """Faithfulness to the model: 1 - mean squared error / variance, over uniform masks."""
        return self.fidelity.r2

    @property
    def r2_interval(self) -> tuple[float, float] | None:
        """Where `r2` comes from a sample of masks, its 95% interval."""
        return self.fidelity.r2_interval

    @property
    def nearly_full_r2(self) -> float | None:
        """For an estimate or a wide summary, R² on masks that remove one to three variables."""
        return self.fidelity.nearly_full_r2

    @property
    def target(self) -> Scalar:
        """The class or output explained; None for a model with one output."""
        return self.subject.target

    @property
    def unit(self) -> str:
        """The scale of the effects, such as log-odds, probability, margin or value."""
        return self.subject.unit

    @property
    def draws(self) -> int | None:
        """The number of draws behind each effect, if there are any."""
        return self.terms.draws

    @property
    def masked_output(self) -> float:
        return float(self.terms.mean[0])

    @property
    def remainder(self) -> float:
        """The part of the prediction that a wide summary gives to no concept; otherwise 0."""
        rest = self.terms.remainder if isinstance(self.terms, Sparse) else None
        return 0.0 if rest is None else float(rest.by_count[-1])

    @property
    def notes(self) -> tuple[str, ...]:
        """Reasons to read this result with care."""
        unlisted = () if self.terms.lists_all else (_UNLISTED,)
        return (*self.subject.notes, *self.fidelity.notes, *unlisted)

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, concept: Any) -> float:
        return self.terms.effect(term_of(concept, self.names))

    def __contains__(self, concept: object) -> bool:
        return self.terms.row(term_of(concept, self.names)) is not None

    def __iter__(self) -> Iterator[tuple[Any, float]]:
        mean = self.terms.mean
        return ((self.key(row), float(mean[row])) for row in range(1, len(mean)))

    def __call__(self, masks: ArrayLike) -> Floats:
        """For each mask, add up the effects of the concepts that it switches on."""
        values = self.terms.values(checks.as_masks(masks, len(self.names)))
        return values[0] if np.ndim(masks) == 1 else values

    def __eq__(self, other: object) -> bool:
        return same_data(self, other)

    def __repr__(self) -> str:
        return self._printout().as_text()

    def _repr_html_(self) -> str:
        return self._printout().as_html()

    def with_fidelity(self, **changes: Any) -> "Concepts":
        return replace(self, fidelity=replace(self.fidelity, **changes))

    def with_origin(self, **changes: Any) -> "Concepts":
        return replace(self, origin=replace(self.origin, **changes))

    def with_note(self, note: str) -> "Concepts":
        return self.with_fidelity(notes=(*self.fidelity.notes, without_remedy(note)))

    def key(self, row: int) -> Key:
        return self.terms.term(row).key(self.names)

    def shapley_values(self) -> Floats:
        """Return each variable's Shapley value. A summary gives those of all concepts."""
        if self.origin.shapley is not None:
            return self.origin.shapley.copy()
        if self.origin.table is not None:
            dividends = lattice.moebius(self.origin.table.copy())
            return Dense(len(self.names), dividends).shapley_values()
        self.warn_if_partial("Shapley values")
        return self.terms.shapley_values()

    def warn_if_partial(self, what: str) -> None:
        """Warn that `what` rests on a summary, unless the summary misses nothing."""
        if self.is_summary and self.r2 < 1 - 1e-9:
            warn(
                f"These {what} are those of a summary's {len(self)} concepts, not the model's: "
                "weak variables can show 0. Take them from the result of explain."
            )

    def to_frame(self, top: int | None = None) -> "pd.DataFrame":
        """Return a row for each of the `top` strongest concepts (by default all), strongest first.

        The columns are `concept`, `order` and `effect`, and `gate` ("and" or "or") if any concept
        is an OR. Draws add `sd`, the mean's `se`, `low` and `high`, which bound 95% of the draws,
        and `certain`: whether both bounds have one sign (with under six draws, a t-test must
        agree). Fitted AND concepts add their true `dividend`, and estimated ones add `se` and
        `confidence`.
        """
        import pandas as pd

        return pd.DataFrame(self.columns(self.terms.strongest(top)))

    def to_shap(self) -> Any:
        """Return the Shapley values as a `shap.Explanation`, for shap's plots. It needs shap."""
        import pandas as pd

        names, subject = list(self.names), self.subject
        values = pd.DataFrame([self.shapley_values()], columns=names)
        cells = pd.DataFrame([subject.values], columns=names) if subject.values else None
        explanation = export.shap_explanation(values, np.array([self.masked_output]), cells)[0]
        if subject.spans:
            explanation.data = np.array(_with_what_follows(subject), dtype=object)
        return explanation

    def to_csv(self, path: str | PathLike[str] | None = None, *, top: int | None = None) -> str:
        """Return the empty concept and the rows of `to_frame` as CSV, and write it to `path`."""
        rows = self._records([0, *self.terms.strongest(top)])
        if self.remainder:
            rows.append({"concept": "remainder", "effect": self.remainder})
        return export.as_csv(rows, path)

    def to_json(self, path: str | PathLike[str] | None = None, *, top: int | None = None) -> str:
        """Return what was explained, how well, and the concepts as JSON, and write it to `path`."""
        subject, fidelity = self.subject, self.fidelity
        importance = self.shapley_values().tolist() if subject.answer else None
        document = {
            "kind": self.kind,
            "target": subject.target,
            "predicted": subject.predicted,
            "unit": subject.unit,
            "baseline": subject.baseline,
            "background_rows": subject.rows or None,
            "background_population": subject.population or None,
            "sample_error": fidelity.sample_error,
            "question": subject.question or None,
            "answer": subject.answer or None,
            "importance": importance and dict(zip(self.names, importance, strict=True)),
            "names": self.names,
            "values": subject.values,
            "baseline_values": subject.baselines,
            "prediction": self.prediction,
            "masked_output": self.masked_output,
            "remainder": self.remainder,
            "r2": fidelity.r2,
            "r2_interval": fidelity.r2_interval,
            "nearly_full_r2": fidelity.nearly_full_r2,
            "nearly_full_error": fidelity.nearly_full_error,
            "reliable": fidelity.reliable,
            "calls": self.calls,
            "draws": self.draws,
            "notes": self.notes,
            "concepts": self._records(self.terms.strongest(top)),
        }
        return export.as_json(document, path)

    def columns(self, rows: list[int]) -> dict[str, Any]:
        """Return the columns of `to_frame` for some rows of the terms."""
        keys = [self.key(row) for row in rows]
        columns: dict[str, Any] = {"concept": keys}
        if self.terms.has_or:
            columns["gate"] = np.array([gate_of(key) for key in keys], dtype=object)
        columns["order"] = np.array([len(key) for key in keys], dtype=np.int64)
        columns["effect"] = self.terms.mean[rows]
        if self.draws is not None:
            columns |= _spread(self.terms.effects[:, rows])
        for name, column in self.fidelity.columns().items():
            is_second_error = name == "se" and name in columns
            columns[name] = (
                np.hypot(columns[name], column[rows]) if is_second_error else column[rows]
            )
        return columns

    def _records(self, rows: list[int]) -> list[dict[str, Any]]:
        columns = self.columns(rows)
        columns["concept"] = [tuple(key) for key in columns["concept"]]
        cells = [part if isinstance(part, list) else part.tolist() for part in columns.values()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]

    def count_and_r2(self) -> str:
        count = wording.counted(len(self), f"{'exact' if self.exact else self.kind} concept")
        return f"{count}, R² = {wording.r2_text(self.r2)}"

    def output_text(self, value: float) -> str:
        """Write an output of the game, with its meaning where it is on a link's scale."""
        return wording.output_text(self.subject, value, [self.prediction, self.masked_output])

    def sampling_text(self) -> str:
        """Say how far the choice of background rows could move an effect, if they were sampled."""
        error = self.fidelity.sample_error
        if self.subject.rows == self.subject.population:
            return ""
        if math.isnan(error):
            return "one row cannot tell how far other rows would move the effects"
        return f"other rows could move an effect by about {error:.2g} (the largest standard error)"

    def cells(self, rows: list[int]) -> dict[str, list[str]]:
        """Write the numbers that are shown beside some rows, by column."""
        columns = self.columns(rows)
        signed = wording.signed_format(columns["effect"])
        hidden = ("concept", "gate", "order", "sd", *([] if self.fidelity.estimated else ["se"]))

        def cell(key: str, value: object) -> str:
            if isinstance(value, bool):
                return "yes" if value else "no"
            if not isinstance(value, float):
                return str(value)
            if math.isnan(value):
                return ""
            text = signed(value) if key in _IN_OUTPUT_UNITS else f"{value:.2f}"
            return text.removeprefix("+") if key == "se" else text

        cells = {
            key: [cell(key, value) for value in column.tolist()]
            for key, column in columns.items()
            if key not in hidden
        }
        if self.subject.is_logarithm:
            cells["change"] = [wording.change_text(effect) for effect in columns["effect"]]
        return cells

    def unsupported(self, rows: list[int]) -> list[int]:
        """Pick the fitted rows whose true dividend is about 0 or of the other sign."""
        dividends, effects = self.fidelity.dividends, self.terms.mean
        if dividends is None:
            return []
        signed = wording.signed_format(effects[rows])
        visible = (row for row in rows if signed(effects[row]) != signed(0.0))
        return [row for row in visible if dividends[row] / effects[row] < _MATTERS]

    def cautions(self) -> list[str]:
        """List what a reader should know before relying on the concepts."""
        lines = self.fidelity.sentences()
        if self.is_summary:
            lines += [] if self.fidelity.reliable else ["These concepts are not reliable."]
            lines += [*self._stand_in_lines(), *self._unsupported_lines()]
        elif advice := self.fidelity.advice():
            lines.append(advice)
        lines += [_REMAINDER] if self.remainder else []
        lines += self.notes
        lines += wording.null_lines(self.names, self.subject)
        return [wording.printable(line) for line in lines]

    def is_remainder(self, term: Term) -> bool:
        """Tell whether a concept is there only to take an estimate through the prediction."""
        live = len(self.names) - len(self.subject.null)
        return self.fidelity.estimated and not term.is_or and len(term.members) == live

    def _stand_in_lines(self) -> list[str]:
        largest = self.terms.term(int(self.terms.orders.argmax()))
        if not self.is_remainder(largest):
            return []
        return [
            f"The effect of all {len(largest.members)} variables together is the remainder that "
            "makes the effects add up to the prediction. It stands for the concepts left out."
        ]

    def _unsupported_lines(self) -> list[str]:
        rows = self.unsupported(self.terms.strongest(_LOOKED_AT))
        if not rows:
            return []
        names = [wording.printable(name) for name in self.names]
        labels = [f"“{wording.concept_label(self.terms.term(row), names)}”" for row in rows]
        return [
            f"The true dividend of {wording.and_list(labels)} is about 0 or has the other sign, so "
            "the fitted effect stands in for other concepts."
        ]

    def support(self) -> Support:
        """Find the sources that an answer rests on, and how they depend on each other."""
        measured = np.atleast_2d(self.measured.values).mean(axis=0) if self.measured else None
        values = self.terms.values if self.origin.table is None else self._true_values
        importances, reliable = self.shapley_values(), self.fidelity.reliable
        find = find_change if self.subject.is_difference else find_support
        return find(values, importances, measured=measured, reliable=reliable)

    def _true_values(self, masks: Masks) -> Floats:
        assert self.origin.table is not None
        return np.asarray(self.origin.table[lattice.to_codes(masks)])

    def distractor_lines(self) -> list[str]:
        """Remark on an answer's strongest raising concept, if all its sources are distractors.

        Two distractors can form an AND with a large positive effect, which only undoes counting
        their harm twice.
        """
        raising = [row for row in self.terms.strongest(_LOOKED_AT) if self.terms.mean[row] > 0]
        if not raising or self.subject.is_difference:
            return []
        term = self.terms.term(raising[0])
        if (self.shapley_values()[list(term.members)] >= 0).any():
            return []
        label = wording.concept_label(term, wording.variable_labels(self.names, self.subject))
        return [
            f"The concept “{label}” has a positive effect, but it is no evidence: all of its "
            "sources have a negative importance."
        ]

    def _printout(self) -> Printout:
        rows = self.terms.strongest(10 if self.exact or len(self) > 50 else 50)
        tables, remarks = [self._concept_table(rows)], self.cautions()
        if len(rows) < len(self):
            remarks.insert(
                0,
                f"These {len(rows)} are the largest of {len(self):,}, and alone they can mislead. "
                "summarize() gives a few that stand for all.",
            )
        elif rows and self.fidelity.dividends is not None:
            remarks.insert(0, "Effects are fitted to stand for all concepts; dividends are exact.")
        if self.terms.has_or:
            remarks.insert(0, wording.GATES)
        if self.subject.answer:
            support = self.support()
            tables.insert(0, self._source_table(support))
            answer = wording.printable(support.in_words(self.names))
            remarks = [answer, wording.importance(self.subject), *self.distractor_lines(), *remarks]
        return Printout(self._headline(), self._facts(), tables, remarks)

    def _headline(self) -> str:
        if not self.calls:
            return f"{self.count_and_r2()}, from the model's trees"
        noun = "averaged mask" if self.subject.rows > 1 else "model call"
        return f"{self.count_and_r2()}, from {wording.counted(self.calls, noun)}"

    def _facts(self) -> list[tuple[str, str]]:
        subject = self.subject
        other = subject.predicted is not None and subject.predicted != subject.target
        remark = f" (the model predicts {subject.predicted!r})" if other else ""
        masked = self.output_text(self.masked_output)
        pairs = [
            ("question", subject.question.strip()),
            ("answer", subject.answer.strip()),
            ("explains", subject.output + remark),
            ("baseline", subject.baseline),
            ("sampling", self.sampling_text()),
            ("all masked", ", ".join(filter(None, [masked, wording.base_meaning(subject)]))),
            ("this input", self.output_text(self.prediction)),
            ("draws", f"{self.draws:,} {subject.draws}".strip() if self.draws else ""),
        ]
        return [(heading, wording.printable(text)) for heading, text in pairs if text]

    def _concept_table(self, rows: list[int]) -> Table:
        plain = wording.variable_labels(self.names, self.subject)
        first = wording.variable_labels(self.names, self.subject, baselines=True)
        columns = self.cells(rows)
        columns["concept"] = wording.concept_labels(map(self.terms.term, rows), plain, first)
        table = [list(columns), *map(list, zip(*columns.values(), strict=True))]
        if self.remainder:
            effect = wording.signed_format(self.terms.mean[rows])(self.remainder)
            table.append([effect, *[""] * (len(columns) - 2), "(remainder)"])
        return table

    def _source_table(self, support: Support) -> Table:
        """List the sources that matter, the most helpful first."""
        labels, values = wording.variable_labels(self.names, self.subject), self.shapley_values()
        signed, order = wording.signed_format(values), (-values).argsort(kind="stable")
        least = _MATTERS * np.abs(values).max()
        shown = [i for i in order if abs(values[i]) > least or i in support.sources]
        table = [["importance", "source"], *([signed(values[i]), labels[i]] for i in shown)]
        if rest := len(values) - len(shown):
            table.append(["", f"({wording.counted(rest, 'source')} with little or none)"])
        return table


def check_concepts(
    value: object, remedy: str = "Pass the result of explain or summarize."
) -> Concepts:
    """Return `value` if it is a `Concepts`, and else raise an error with the remedy."""
    return checks.instance(value, Concepts, remedy)


def same_data(first: Any, second: Any) -> bool:
    """Tell whether two records hold the same data, counting NaN as equal to itself."""
    if is_dataclass(first):
        pairs = ((getattr(first, f.name), getattr(second, f.name)) for f in fields(first))
        is_kin = isinstance(first, type(second)) or isinstance(second, type(first))
        return is_kin and is_dataclass(second) and all(same_data(*pair) for pair in pairs)
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=True)
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return False
    if isinstance(first, float) and isinstance(second, float) and math.isnan(first):
        return math.isnan(second)
    return bool(first == second)


def _spread(draws: Floats) -> dict[str, Array]:
    count = len(draws)
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    sd = draws.std(axis=0, ddof=min(1, count - 1))
    se = sd / math.sqrt(count)
    certain = ((low > 0) | (high < 0)) & (count > 1)
    if 1 < count < _ENOUGH_DRAWS:
        from scipy.special import stdtrit

        certain &= np.abs(draws.mean(axis=0)) > stdtrit(count - 1, 0.99) * se
    return {"sd": sd, "se": se, "low": low, "high": high, "certain": certain}


def _with_what_follows(subject: Subject) -> list[str]:
    """Give each variable its text up to the next one's, since shap's plot of a text joins them."""
    texts, last = [""] * len(subject.spans), None
    for piece, variable in wording.text_pieces(subject):
        last = last if variable is None else variable
        if last is not None:
            texts[last] += piece
    return texts
