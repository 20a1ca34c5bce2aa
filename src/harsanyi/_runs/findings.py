"""What a run found, in plain sentences and short tables."""

import math
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harsanyi._core import wording
from harsanyi._core.feedback import progress
from harsanyi._core.lattice import Floats
from harsanyi._core.printing import Printout, Table
from harsanyi._core.subject import Scalar, Subject
from harsanyi._core.wording import and_list, counted, key_label, printable
from harsanyi._runs.bins import Bins
from harsanyi._runs.effects import Effects, strongest_of
from harsanyi._runs.recurrence import recurring
from harsanyi._runs.store import Store

_SHOWN, _NAMED = 6, 3  # entries of a table, and of a sentence
_NEARLY, _MOSTLY = 0.99, 0.9  # additive shares
_DECISIVE = 0.05  # the share of failed rows that could change a verdict,
_DECISIVE_IF_ALIKE = 0.005  # and that where they have something in common
_SHIFTED = 4  # standard errors by which a mean must move to be worth a sentence
_FEWEST_SHIFTED = 30  # rows
_NOTABLE = 1e-4  # an H²
_NOTES = 5


@dataclass(frozen=True, eq=False)
class Findings:
    """The conclusions of a run, over the `tables` of all its targets. The main one is first."""

    store: Store
    tables: Sequence[Effects]
    _recurring: dict[int, pd.DataFrame] = field(default_factory=dict)

    @property
    def status(self) -> str:
        manifest, finished = self.store.manifest, int(self.store.done.sum())
        failed, planned = len(self.store.failures), manifest.sample or manifest.rows
        parts = [f"{finished:,} of {counted(manifest.rows, 'row')} explained"]
        if finished + failed < manifest.rows and manifest.sample:
            parts.append("a random sample")
        if failed:
            parts.append(f"{failed:,} failed")
        if (waiting := planned - finished - failed) > 0:
            parts.append(f"{waiting:,} not done yet")
        return ", ".join(parts) + "."

    @cached_property
    def covers_classes(self) -> bool:
        """Whether there are several targets, and every row has them all."""
        return len(self.tables) > 1 and len(self.tables[-1].positions) == self.store.done.sum()

    @property
    def is_one_table(self) -> bool:
        """Whether all rows have the same variables, with values, and the same targets."""
        is_one = len(self.tables) == 1 or self.covers_classes
        return is_one and self.tables[0].is_table

    @property
    def is_withheld(self) -> bool:
        """Whether the rows that failed could change the verdict."""
        failed = len(self.store.failures)
        limit = _DECISIVE_IF_ALIKE if self.store.manifest.failures_share else _DECISIVE
        return failed >= limit * (failed + int(self.store.done.sum()))

    @property
    def has_share(self) -> bool:
        """Whether the rows allow an additive share for every target that has interactions."""
        if math.isnan(self.least_additive.verdict.share):
            return False
        return not any(math.isnan(own.verdict.share) and not own.is_additive for own in self.tables)

    @cached_property
    def least_additive(self) -> Effects:
        """The target for which the best additive model does worst."""
        shares = []
        with progress(len(self.tables), "Fitting additive models", "classes") as advance:
            for effects in self.tables:
                shares.append(np.nan_to_num(effects.verdict.share, nan=2.0))
                advance(1)
        return self.tables[int(np.argmin(shares))]

    @cached_property
    def variables(self) -> pd.DataFrame:
        """Each variable's figures, for the class in which it matters most."""
        frames = {own.subject.target: own.variables for own in self.tables}
        return _only(frames) if len(frames) == 1 else strongest_of(frames, "variable", "importance")

    @cached_property
    def interactions(self) -> pd.DataFrame:
        """Each interaction's figures, for the class in which it is strongest."""
        frames = {own.subject.target: own.interactions for own in self.tables}
        found = _only(frames) if len(frames) == 1 else strongest_of(frames, "concept", "strength")
        return found.reset_index(drop=True)

    def recurring(self, effects: Effects) -> pd.DataFrame:
        """List the concepts of one of the targets, as `Run.concepts` does."""
        if effects.place not in self._recurring:
            self._recurring[effects.place] = recurring(effects)
        return self._recurring[effects.place]

    def shift(self, effects: Effects) -> pd.DataFrame:
        """Split the move of one target's mean score among the variables, as `Run.shift` does."""
        effects.require_alike()
        background, index = self.store.manifest.background, pd.Index(effects.names, name="variable")
        frame = pd.DataFrame({"shift": effects.mean_shapley[0]}, index)
        if background is not None and background.shift is not None:
            frame["shift"] = background.shift[effects.place]
        if background is not None and background.shift_se is not None:
            frame["se"] = background.shift_se[effects.place]
        if background is not None and background.bins:
            shares = self.shares(effects, [*background.bins])
            grown = [_most_grown(own) for own in shares.values()]
            columns = ["value", "share_before", "share_after"]
            frame = frame.join(pd.DataFrame(grown, [*shares], columns))
        return frame.sort_values("shift", key=np.abs, ascending=False, kind="stable")

    def shares(self, effects: Effects, names: Sequence[str]) -> dict[str, pd.DataFrame]:
        """Find each bin's share `before`, in the background, and `after`, for some variables."""
        background, found = self.store.manifest.background, {}
        assert background is not None
        for name, values in effects.cells(names).items():
            bins, before = background.bins[name], background.shares[name]
            after = np.bincount(bins.codes(values), effects.weights, len(before))
            columns = {"before": before, "after": after / after.sum()}
            frame = pd.DataFrame(columns, pd.Index(bins.labels, name=name))
            found[name] = frame[frame.any(axis=1)]
        return found

    def sentences(self) -> list[str]:
        """Give the answer that a reader came for."""
        if not self.tables:
            return []
        if not self.is_one_table:
            lines = [_recurring_sentence(own, self.recurring(own)) for own in self.tables[:_NAMED]]
            return lines + self._mistakes()
        if self.is_withheld:
            return self._failures()
        if self.tables[0].subject.is_difference:
            return [*self._failures(), *self._difference()]
        if not self.variables["importance"].any():
            nothing = "No variable moves the output: these rows get what the background does."
            return [*self._failures(), nothing]
        verdict = [self._verdict(), self._leading(), *self._interactions()]
        return [*self._failures(), *self.moved, *verdict]

    def facts(self) -> list[tuple[str, str]]:
        """Say what is explained, and against what."""
        if not self.tables:
            return []
        main, subject = self.tables[0], self.tables[0].subject
        explains = subject.output
        if self.covers_classes:
            change = "the change in " * subject.is_difference
            explains = f"{change}{subject.unit} of each of {len(self.tables)} classes"
        entries = [
            ("explains", explains if self.is_one_table else ""),
            ("baseline", subject.baseline),
        ]
        if len(self.tables) == 1 and np.allclose(main.masked, main.masked[0], 1e-6):
            value, meaning = (
                wording.output_text(subject, main.masked[0]),
                wording.base_meaning(subject),
            )
            entries.append(("all masked", f"{value}, {meaning}" if meaning else value))
        return [(name, printable(text)) for name, text in entries if text]

    def cautions(self) -> list[str]:
        """List the reasons to read the figures with care."""
        if not self.tables:
            return []
        main, lines = self.tables[0], []
        if self.store.manifest.sample is not None:
            rows = counted(len(main.positions), "row")
            lines.append(f"The figures are those of a random sample of {rows}.")
        if main.estimated and not main.measured:
            lines.append("Rows were estimated from samples of masks, so their effects are fitted.")
        if self.is_one_table:
            lines += self._method_cautions(main)
        if len(self.tables) > 1 and not main.subject.is_class:
            lines.append("The rows explain different outputs of the model, which are kept apart.")
        notes = (note for effects in self.tables for note in effects.subject.notes)
        kinds = {re.sub(r"[-\d.,]+", "", note): note for note in reversed([*notes])}
        return lines + [printable(note) for note in reversed(kinds.values())][:_NOTES]

    def printout(self) -> Printout:
        """Lay out the findings for a terminal or a notebook."""
        failures = [
            textwrap.shorten(printable(f"Row {row} failed with {failure.cause}"), 300)
            for row, failure in list(self.store.failures.items())[:_NAMED]
        ]
        if self.is_one_table:
            tables = [self._variable_table(), self._interaction_table()]
        else:
            tables = [_concept_table(own, self.recurring(own)) for own in self.tables[:_NAMED]]
        rarer = len(self.tables) - len(tables) if not self.is_one_table else 0
        remarks = [f"Not shown: {counted(rarer, 'rarer target')}."] if rarer else []
        headline = " ".join(self.sentences()) or self.status
        facts = [("rows", self.status.removesuffix(".")), *self.facts()] if self.tables else []
        return Printout(headline, facts, tables, [*remarks, *self.cautions(), *failures])

    def _failures(self) -> list[str]:
        failed, shared = len(self.store.failures), printable(self.store.manifest.failures_share)
        lines = []
        if self.is_withheld:
            tried = counted(failed + int(self.store.done.sum()), "row")
            lines.append(f"There is no verdict: {failed:,} of {tried} failed, and could change it.")
        if failed and shared:
            lines.append(f"The rows that failed have {shared}, which no other row has.")
        return lines

    def _verdict(self) -> str:
        rows = counted(len(self.tables[0].positions), "row")
        if not self.has_share:
            varies = any(np.ptp(effects.prediction) for effects in self.tables)
            reason = f"{rows} are too few" if varies else f"the output does not vary over {rows}"
            return f"There is no telling how additive the model is: {reason}."
        if all(effects.is_additive for effects in self.tables):
            return f"The model is additive on these {rows}: no variables interact."
        worst = self.least_additive
        best, low, high = np.maximum([worst.verdict.share, *worst.verdict.interval], 0)
        degree = "not" if high < _MOSTLY else "partly"
        if low >= _MOSTLY:
            degree = "nearly" if low >= _NEARLY else "mostly"
        sentence = (
            f"The model is {degree} additive: on held-out rows, the best additive model explains "
            f"{percent(best)} of its variance ({percent(low)} to {percent(high)})"
        )
        if self.covers_classes:
            return printable(f"{sentence} for class {worst.subject.target!r}, the least additive.")
        return f"{sentence}."

    def _leading(self) -> str:
        leading = self.variables[self.variables["importance"] > 0].head(_NAMED)
        names = [printable(f"{name}{_for_class(row)}") for name, row in leading.iterrows()]
        if len(names) == 1:
            return f"The variable {names[0]} matters most."
        return f"The variables {and_list(names)} matter most."

    def _interactions(self) -> list[str]:
        """Name the interactions that earn something on real rows, and those that only seem to."""
        found = self.interactions
        if found.empty:
            return []
        earning = {
            concept: (gain.gain, effects.subject.target)
            for effects in self.tables
            for concept, gain in effects.gains.items()
            if gain.earns and gain.gain >= max(_gain_of(own, concept) for own in self.tables)
        }
        best = sorted(earning, key=lambda concept: -earning[concept][0])[:_NAMED]
        lines = []
        if best:
            parts = [self._earned(concept, *earning[concept]) for concept in best]
            lines.append(f"Of the variance on real rows, {and_list(parts)}.")
        elif found["gain"].notna().any():
            lines.append("No single interaction clearly adds to that on real rows.")
        for row in [row for row in found.head(_NAMED).to_dict("records") if row["dependent"]][:1]:
            pairs = and_list([printable(" with ".join(pair)) for pair in row["dependent"]])
            lines.append(
                f"{key_label(row['concept'])} is strong mainly on combinations that the data "
                f"lacks, since columns depend on each other: {pairs}."
            )
        return lines if best else [*lines, self._strongest(found)]

    def _earned(self, concept: tuple[str, ...], gain: float, target: object) -> str:
        whose = printable(f" for class {target!r}") if self.covers_classes else ""
        return f"{key_label(concept)} adds {percent(gain) if gain >= 0.001 else '< 0.1%'}{whose}"

    def _strongest(self, found: pd.DataFrame) -> str:
        """Name the strongest interaction, unless the errors leave its rank open."""
        se, best = found.get("se", 0 * found["strength"]).fillna(0), found.iloc[0]
        rivals = found["strength"] + 2 * np.hypot(se, se.iloc[0]) > best["strength"]
        if rivals.iloc[1:].any():
            labels = [
                key_label(own) for own in (best["concept"], *found["concept"][1:][rivals[1:]])
            ]
            leaders = and_list(labels[:_NAMED])
            return f"Which interaction is strongest is not settled: the leaders are {leaders}."
        name = key_label(best["concept"]) + printable(_for_class(best))
        moved = _moved(self.tables[0].subject, best["strength"])
        return f"The strongest interaction is {name}, which moves {moved} on average."

    @cached_property
    def moved(self) -> list[str]:
        """Say how the mean moved from the background to the data, if chance cannot explain it."""
        background = self.store.manifest.background
        if background is None or not background.bins:
            return []
        effects = max(self.tables, key=lambda own: np.abs(own.mean_shapley[0]).sum())
        frame, subject, rows = self.shift(effects), effects.subject, len(effects.positions)
        spread = pd.Series(effects.mean_shapley[1], effects.names)[frame.index]
        chance = spread * math.sqrt(1 / rows + 1 / max(subject.population, 1))
        moved = frame[frame["shift"].abs() > _SHIFTED * chance + 1e-12].head(_NAMED)
        if rows < _FEWEST_SHIFTED or moved.empty:
            return []
        signed = effect_format(subject, frame["shift"])
        is_scale = subject.output.startswith(subject.unit)
        mean = f"the mean {subject.output}" if is_scale else f"the mean of {subject.output}"
        if subject.is_logarithm:
            mean = f"the geometric mean of {subject.quantity}"
        parts = and_list([f"{signed(own)} from {name}" for name, own in moved["shift"].items()])
        total = signed(frame["shift"].sum())
        lines = [f"From the background to these rows, {mean} moves by {total}, with {parts}."]
        name, first = next(moved.iterrows())
        if isinstance(first["value"], str):
            before, after = share(first["share_before"]), share(first["share_after"])
            value = f"{name} = {first['value']}"
            lines.append(f"The share of rows with {value} went from {before} to {after}.")
        return list(map(printable, lines))

    def _difference(self) -> list[str]:
        """Say how far two models differ, through which variables, and for whom."""
        effects = max(self.tables, key=lambda own: own.mean(np.abs(own.prediction)))
        subject, change = effects.subject, effects.prediction
        rows = counted(len(change), "row")
        if not change.any() and not self.variables["importance"].any():
            return [f"Nothing changed: both models give the same scores on these {rows}."]
        signed, typical = (
            effect_format(subject, change),
            _moved(subject, effects.mean(np.abs(change))),
        )
        is_class = subject.is_class and subject.target is not None
        whose = printable(f" for class {subject.target!r}") if is_class else ""
        lines = [
            f"On a typical row the new model moves {typical}{whose}, up or down. On balance the "
            f"change is {signed(effects.mean(change))}."
        ]
        if effects.predicted is not None and effects.old_predicted is not None:
            flipped = effects.predicted != effects.old_predicted
            lines.append(
                f"It decides otherwise for {flipped.sum():,} of {rows} "
                f"({share(effects.mean(flipped))})."
            )
        leading = self.variables[self.variables["importance"] > 0].head(_NAMED)
        if leading.empty:
            return [
                f"The change is the same for every row: {signed(change[0])}{whose}.",
                *lines[1:],
            ]
        lines.append(f"The change comes most from {and_list([*map(printable, leading.index)])}.")
        if not self.interactions.empty:
            lines.append(self._strongest(self.interactions))
        return lines + _for_whom(effects, leading.index[0], signed)

    def _mistakes(self) -> list[str]:
        labelled = [(own.y, own.predicted) for own in self.tables]
        wrong = [y != own for y, own in labelled if y is not None and own is not None]
        if not wrong:
            return []
        count, rows = sum(map(np.count_nonzero, wrong)), sum(map(len, wrong))
        which = "new model" if self.tables[0].subject.is_difference else "model"
        return [f"The {which} is wrong on {count:,} of {counted(rows, 'row')}."]

    def _method_cautions(self, main: Effects) -> list[str]:
        lines, variables = [], self.variables
        if main.measured and variables["se"].any():
            size = variables["se"].sum() / variables["importance"].sum()
            lines.append(
                f"Shapley values come from random orders, with errors of about {share(size)}."
            )
        if (error := max(effects.sample_error for effects in self.tables)) > 0:
            lines.append(
                f"Other background rows could move an effect by about {error:.2g} (the largest "
                "standard error)."
            )
        if main.order is not None and not self.interactions.empty:
            lines.append(
                f"{listing_limit(main)} Shapley values, the additive share and each variable's H² "
                "count every interaction."
            )
        listed = {name for concept in self.interactions["concept"] for name in concept}
        if missed := [
            name for name in variables.index[variables["h2"] > _NOTABLE] if name not in listed
        ]:
            lines.append(
                f"No interaction is listed for {and_list([*map(printable, missed[:_NAMED])])}, "
                "though H² shows some. They are rare, weak, or of many variables."
            )
        if "loss_gain" in self.interactions and not self.interactions.empty:
            lines.append("If the model was trained on these labels, they flatter its interactions.")
        return lines

    def _variable_table(self) -> Table:
        rows = self.variables.head(_SHOWN)
        sizes, table = _sizes(self.tables[0].subject, rows["importance"]), []
        for size, (name, row) in zip(sizes, rows.iterrows(), strict=True):
            partner = "" if pd.isna(row["partner"]) else f", most with {row['partner']}"
            table.append([size, _ratio(row["h2"]), printable(f"{name}{_for_class(row)}{partner}")])
        return [["importance", "H²", "variable"], *table]

    def _interaction_table(self) -> Table:
        rows = self.interactions.head(_SHOWN)
        columns = {"strength": _sizes(self.tables[0].subject, rows["strength"])}
        if "se" in rows and rows["se"].any():
            columns["se"] = [f"{se:.2g}" for se in rows["se"]]
        columns["H²"] = list(map(_ratio, rows["h2"]))
        if rows["gain"].notna().any():
            columns["gain"] = ["" if math.isnan(own) else f"{own:z.2%}" for own in rows["gain"]]
        if "loss_gain" in rows and rows["loss_gain"].notna().any():
            losses = zip(rows["loss_gain"], rows["loss_se"], strict=True)
            columns["loss gain"] = ["" if math.isnan(a) else with_error(a, b) for a, b in losses]
        columns["interaction"] = [
            key_label(row["concept"])
            + printable(_for_class(row))
            + " (on combinations that the data lacks)" * bool(row["dependent"])
            for _, row in rows.iterrows()
        ]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def listing_limit(effects: Effects) -> str:
    """Say which interactions a run lists, where those are not all."""
    order, highest = effects.order or 0, max(effects.concepts["order"], default=0)
    if order < 2:
        return "Interactions were looked for among the variables that interact most."
    if highest > order or effects.measured:
        return f"Interactions of over {order} variables were looked for on a sample of the rows."
    return f"Interactions are listed up to {order} variables."


def percent(fraction: float) -> str:
    """Write a share to one decimal place, where 100% is kept for one that misses nothing."""
    return f"{fraction if fraction > 1 - 1e-9 else min(fraction, 0.999):z.1%}"


def share(fraction: float) -> str:
    """Write a share in whole per cent, where 0% and 100% are kept for none and all."""
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def with_error(value: float, error: float) -> str:
    """Write "value ± error", both to the place of the error's first digit."""
    if not 1e-6 <= error < 1e9:
        return f"{value:z.2g} ± {error:.1g}"
    places = -math.floor(math.log10(error))
    return " ± ".join(f"{round(own, places):z,.{max(places, 0)}f}" for own in (value, error))


def _most_grown(shares: pd.DataFrame) -> tuple[str, float, float]:
    label = (shares["after"] - shares["before"]).idxmax()
    return label, *shares.loc[label]


def _only(frames: dict[Scalar, pd.DataFrame]) -> pd.DataFrame:
    return next(iter(frames.values()))


def _gain_of(effects: Effects, concept: tuple[str, ...]) -> float:
    gain = effects.gains.get(concept)
    return gain.gain if gain and gain.earns else 0.0


def _for_class(row: pd.Series) -> str:
    return f" (class {row['target']!r})" if "target" in row else ""


def _moved(subject: Subject, size: float) -> str:
    """Complete "moves ...", for a mean |effect|."""
    subject = replace(subject, is_difference=False)
    if subject.is_logarithm:
        return printable(f"{subject.quantity} by {wording.change_text(size).removeprefix('+')}")
    what = f"the {subject.unit}" if subject.is_class else subject.output
    return printable(f"{what} by {wording.amount_text(size) if size >= 100 else f'{size:.2g}'}")


def _sizes(subject: Subject, sizes: pd.Series) -> list[str]:
    """Write mean |effects|, which under a log link are changes in per cent."""
    return [text.removeprefix("+") for text in map(effect_format(subject, sizes), sizes)]


def effect_format(subject: Subject, effects: Iterable[float]) -> Callable[[float], str]:
    """Choose one format for some effects. Under a log link they are changes in per cent."""
    return wording.change_text if subject.is_logarithm else wording.signed_format(effects)


def _ratio(h2: float) -> str:
    return "" if math.isnan(h2) else f"{h2:.3f}"


def _for_whom(effects: Effects, name: str, signed: Callable[[float], str]) -> list[str]:
    """Name the value of a variable whose rows changed most, by the square of their mean change."""
    values, weights = effects.cells([name])[name], effects.weights
    bins = Bins.of(values, weights)
    codes = bins.codes(values)
    counts, sums = np.bincount(codes, weights), np.bincount(codes, weights * effects.prediction)
    means: Floats = sums / np.where(counts > 0, counts, 1)
    best = int((means * sums).argmax())
    rows = counted(int((codes == best).sum()), "row")
    return [
        printable(f"The {rows} with {name} = {bins.labels[best]} move by {signed(means[best])}.")
    ]


def _recurring_sentence(effects: Effects, found: pd.DataFrame) -> str:
    output = printable(effects.subject.output)
    if found.empty and effects.subject.is_difference and not effects.prediction.any():
        return f"There is no {output.removeprefix('the ')}."
    if found.empty:
        return f"No input moves {output}."
    labels = [key_label(concept) for concept in found["concept"].head(_NAMED)]
    if effects.subject.medium in ("text", "answer"):  # words would read as part of the sentence
        labels = [f"“{label.rstrip('.')}”" for label in labels]
    start = "concept for {} is" if len(labels) == 1 else "concepts for {} are"
    return f"The strongest {start.format(output)} {and_list(labels)}."


def _concept_table(effects: Effects, concepts: pd.DataFrame) -> Table:
    found = concepts.head(_SHOWN + 2)
    signed, rows = wording.signed_format(found["effect"]), counted(len(effects.positions), "row")
    table = [
        [
            signed(row["strength"]).removeprefix("+"),
            f"{row['rows']:,} of {row['texts']:,}" if "texts" in row else share(row["share"]),
            signed(row["effect"]),
            share(row["consistency"]),
            key_label(row["concept"]),
        ]
        for row in found.to_dict("records")
    ]
    title = printable(f"concept, for {effects.subject.output} ({rows})")
    where = "in texts" if "texts" in found else "in rows"
    return [["strength", where, "mean effect", "same sign", title], *table]
