"""The one page of a run, a review or a difference. It has the sections that apply."""

import base64
import json
import math
import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from harsanyi import plot
from harsanyi._core import wording
from harsanyi._core.subject import Subject
from harsanyi._present.outputs import link_of
from harsanyi._present.page import figure, render
from harsanyi._present.run_data import LISTED_ROWS, Entry, TargetData, largest, shortened
from harsanyi._runs import findings
from harsanyi._runs.effects import Effects
from harsanyi._runs.run import Run

_MOST_BYTES = 4_800_000
_CELLS = 200_000  # rows times variables that the page can open
_TARGETS = 10  # that have sections of their own
_CONCEPTS = 15
_FAILURES = 500
_MISTAKES = 12
_PRINTED = 6  # variables that a printed page shows in full, with half as many interactions
_FAITHFUL = 0.9  # the R² from which a summary is not bad
_ROUNDING = 1e-9  # of the strongest concept: a smaller change is none
_SHARES = 4  # variables whose values a shift shows


def run_page(run: Run, other: Run | None = None) -> str:
    """Render the page. With `other`, a second model's run on the same rows, it compares the two."""
    failures = {row: shortened(cause, 300) for row, cause in [*run.failures.items()][:_FAILURES]}
    shown = run.targets[:_TARGETS] if run.finished else ()
    targets = [TargetData(run, run.table(target), 1 / len(shown)) for target in shown]
    mistakes = _mistakes(run) if targets else []
    sections = [_section(data, place, len(targets) > 1) for place, data in enumerate(targets)]
    values = {
        "run": run,
        "subject": run.subject if targets else Subject(),
        "sentences": run.findings.sentences(),
        "facts": run.findings.facts(),
        "cautions": run.findings.cautions(),
        "cards": _cards(run) if targets else [],
        "classes": [*map(_class_line, run.findings.tables)] if run.findings.covers_classes else [],
        "sections": sections,
        "mistakes": mistakes,
        "versus": None if other is None else _versus(run, other),
        "failures": failures,
        "gates": wording.GATES,
        "share": findings.share,
        "with_error": findings.with_error,
    }
    cells = _CELLS
    while True:
        scripts = []
        for data, section in zip(targets, sections, strict=True):
            rows = [row["position"] for row in (*section["changed"], *mistakes)]
            featured = np.flatnonzero(np.isin(data.effects.positions, rows)).tolist()
            scripts.append(data.for_script(cells, featured) | section["script"])
            scripts[-1]["failures"] = failures
        page = render("run/page.html", **values, scripts=scripts, data=_packed(scripts))
        size = len(page.encode(errors="replace"))
        if size <= _MOST_BYTES or cells < 1000:
            return page
        cells = int(0.8 * cells * _MOST_BYTES / size)


def _packed(data: list[Entry]) -> str:
    """Deflate JSON into base 64. No text of the user's can end a script in that form."""
    document = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(document.encode(), 4)).decode()


def _effect_format(subject: Subject, values: Iterable[float]) -> Callable[[Any], str]:
    """Choose one format for effects that stand together: per cent under a log link."""
    signed = wording.change_text if subject.is_logarithm else wording.signed_format(values)
    return lambda value: "–" if value is None or math.isnan(value) else signed(value)


def _size_format(subject: Subject, values: Iterable[float]) -> Callable[[Any], str]:
    signed = _effect_format(subject, values)
    return lambda value: signed(value).removeprefix("+")


def _level_format(subject: Subject, values: Iterable[float]) -> Callable[[Any], str]:
    """Choose one format for outputs: the amounts themselves under a log link."""
    if subject.is_logarithm:
        return partial(wording.in_own_terms, subject)
    return (_effect_format if subject.is_difference else _size_format)(subject, values)


def _cards(run: Run) -> list[tuple[str, str, str]]:
    effects, subject = run.table(), run.subject
    cards = [("Rows explained", f"{run.finished:,}", f"of {len(run):,}")]
    if not run.is_table:
        fits = run.to_frame()
        lowest = f"median; the lowest is {wording.r2_text(fits['r2'].min())}"
        return [
            ("Concepts a row", f"{fits['concepts'].median():g}", "median, in the summaries"),
            ("Faithfulness, R²", wording.r2_text(fits["r2"].median()), lowest),
            *cards,
        ]
    variables = run.findings.variables
    used = f"{(variables['importance'] > 0).sum():,}", f"of {len(variables):,}"
    if subject.is_difference:
        return [*_change_cards(effects), ("Variables that changed", *used), *cards]
    additive = "–", "no verdict"
    if not math.isnan(share := run.additive_share):
        low, high = (findings.percent(max(end, 0)) for end in run.additive_interval)
        reach = f", {low} to {high}" if low != high else ""
        additive = findings.percent(max(share, 0)), f"of the variance on held-out rows{reach}"
    return [("Additive share", *additive), ("Variables with an effect", *used), *cards]


def _change_cards(effects: Effects) -> list[tuple[str, str, str]]:
    size, subject = effects.mean(np.abs(effects.prediction)), effects.subject
    unit = subject.quantity if subject.is_logarithm or not subject.is_class else subject.unit
    is_class = subject.is_class and subject.target is not None
    whose = f", for “{shortened(str(subject.target))}”" if is_class else ""
    cards = [("Typical change", _size_format(subject, [size])(size), f"in {unit}{whose}")]
    if effects.predicted is not None and effects.old_predicted is not None:
        flipped = effects.predicted != effects.old_predicted
        remark = wording.counted(int(flipped.sum()), "row")
        cards.append(("Decided otherwise", findings.share(effects.mean(flipped)), remark))
    return cards


def _class_line(effects: Effects) -> Entry:
    """Sum up one class, for the table that covers them all."""
    variables, found = effects.variables, effects.interactions
    share = effects.verdict.share if effects.is_table else math.nan
    leading = variables.index[variables["importance"] > 0][:3]
    return {
        "name": shortened(str(effects.subject.target)),
        "share": "–" if math.isnan(share) else findings.percent(max(share, 0)),
        "variables": wording.and_list([*map(wording.isolated, leading)]) or "none",
        "interaction": wording.drawn_key_label(found["concept"][0]) if len(found) else "none",
    }


def _section(data: TargetData, place: int, is_one_of_several: bool) -> Entry:
    """Gather what the page says of one target before any script has run."""
    effects, subject, run = data.effects, data.effects.subject, data.run
    prefix, target = f"class-{place}-" if place else "", shortened(str(subject.target))
    tab = f"{'class' if subject.is_class else 'output'} {target}" if is_one_of_several else ""
    scale = subject.quantity if subject.is_logarithm or not subject.is_class else subject.unit
    scale = shortened(scale)
    fits = {at: (round(own.r2, 9), -len(own)) for at, own in data.summaries.items()}
    worst = [at for at in sorted(fits, key=fits.__getitem__) if fits[at][0] < _FAITHFUL]
    changed = largest(effects.prediction, LISTED_ROWS) if subject.is_difference else []

    def listed(places: list[int]) -> list[Entry]:
        return [
            {
                "position": int(effects.positions[at]),
                "label": label,
                "text": None if effects.texts is None else shortened(effects.texts[at]),
                "prediction": effects.prediction[at],
                "interaction": effects.interaction[at],
                "summary": data.summaries.get(at),
            }
            for at, label in zip(places, data.labels(places), strict=True)
        ]

    return {
        "prefix": prefix,
        "tab": tab,
        "subject": subject,
        "rows": len(effects.positions),
        "variables": data.variables,
        "interactions": data.interactions,
        "found": len(effects.interactions) if data.ranks else 0,
        "concepts": [] if run.is_table and not run.has_summaries else _concepts(run, effects),
        "shift": _shift(run, effects) if run.has_background else None,
        "joint": listed(data.most_joint),
        "changed": listed(changed),
        "worst": listed(worst[:LISTED_ROWS]),
        "summarised": len(effects.positions) if effects.has_summaries else len(fits),
        "lowest": min(fits.values(), default=(1.0,))[0],
        "effect": partial(_effect_format, subject),
        "size": partial(_size_format, subject),
        "level": partial(_level_format, subject),
        "scale": scale,
        "script": {
            "prefix": prefix,
            "tab": tab,
            "link": link_of(subject),
            "isDifference": subject.is_difference,
            "sideLink": link_of(replace(subject, is_difference=False)),  # of either model
            "scale": scale,
            "ramp": wording.RAMP,
            "printed": 2 * max(round(_PRINTED * data.share / 2), 1),
            "moved": f"the {scale}" if scale == subject.unit else scale,
            "effectTitle": f"effect on {scale}",
            "levelTitle": f"change in {scale}" if subject.is_difference else scale,
            "baseMeaning": wording.base_meaning(subject),
        },
    }


def _concepts(run: Run, effects: Effects) -> list[Entry]:
    """List the concepts that recur, each with the shares of a bar that raise and that lower."""
    found = run.concepts(target=effects.subject.target, top=_CONCEPTS)
    signs = np.where(found["effect"] >= 0, found["consistency"], 1 - found["consistency"])
    widths = 100 * found["strength"] / found["strength"].max()
    labels = [wording.drawn_key_label(concept) for concept in found["concept"]]
    found = found.assign(label=labels, up=widths * signs, down=widths * (1 - signs))
    return list(found.to_dict("records"))


def _shift(run: Run, effects: Effects) -> Entry:
    frame = run.findings.shift(effects)
    frame = frame[frame["shift"] != 0]
    with_values = frame.index[frame["value"].notna()][:_SHARES]
    low, high = frame["shift"].to_numpy().min(initial=0), frame["shift"].to_numpy().max(initial=0)
    unit = (high - low) / 100 or 1
    bars = {
        "left": (frame["shift"].clip(upper=0) - low) / unit,
        "width": frame["shift"].abs() / unit,
    }
    lines = frame.assign(**bars, name=[*map(shortened, frame.index)]).to_dict("records")
    return {
        "total": frame["shift"].sum(),
        "zero": -low / unit,
        "lines": lines,
        "figures": [figure(partial(_draw_shares, run, name), (4.8, 3.0)) for name in with_values],
    }


def _draw_shares(run: Run, name: str, ax: Any) -> None:
    plot.shares(run, name, ax=ax)


def _mistakes(run: Run) -> list[Entry]:
    """List the surest of the wrong predictions, where the run has their summaries."""
    effects = run.table()
    if effects.y is None or effects.predicted is None or not run.has_summaries:
        return []
    prefixes: dict[int, str] = {}
    for place, target in reversed([*enumerate(run.targets[:_TARGETS])]):
        prefix = f"class-{place}-" if place else ""
        prefixes |= dict.fromkeys(run.table(target).positions.tolist(), prefix)
    return [
        {
            "position": row["row"],
            "prefix": prefixes.get(row["row"], ""),
            "text": shortened(row.get("text", f"Row {row['row']:,}"), 300),
            "label": shortened(str(row["label"])),
            "predicted": shortened(str(row["predicted"])),
            "concepts": [wording.drawn_key_label(key) for key, _ in row["concepts"][:3]],
        }
        for row in run.mistakes(_MISTAKES).to_dict("records")
    ]


def _versus(run: Run, other: Run) -> Entry:
    """Set two models side by side, by the concepts that changed most."""
    compared = run.compare(other)
    floor = _ROUNDING * compared[["strength", "strength_other"]].to_numpy().max(initial=0)
    changed: pd.DataFrame = compared[compared["change"] > floor].head(_CONCEPTS)
    labels = [wording.drawn_key_label(concept) for concept in changed["concept"]]
    return {
        "names": [*map(shortened, compared.attrs["names"])],
        "lines": changed.assign(label=labels).to_dict("records"),
        "has_targets": compared["target"].nunique() > 1,
        "size": _size_format(run.subject, changed[["strength", "strength_other"]].max()),
    }
