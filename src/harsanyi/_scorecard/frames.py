"""A scorecard's terms, cells and evidence as data frames."""

import math

import numpy as np
import pandas as pd

from harsanyi._additive.bins import Ranges
from harsanyi._additive.sample import Z
from harsanyi._core.wording import key_label
from harsanyi._scorecard.evidence import Evidence, Step
from harsanyi._scorecard.scale import Scale
from harsanyi._scorecard.terms import CardTerm, Tables

_NO_GAIN = (0.0, 0.0)


def terms(tables: Tables, evidence: Evidence) -> pd.DataFrame:
    """List the tables. One that only the refit on all rows brought in has no gain."""
    steps, entries = {step.concept: step for step in evidence.steps}, []
    for term in tables.terms:
        concept = tables.concept(term)
        step = steps.get(concept, Step(concept, 0.0))
        entries.append(
            (concept, len(concept), term.rows.size, step.gain, *(step.loss_gain or _NO_GAIN))
        )
    frame = pd.DataFrame(
        entries, columns=["concept", "order", "cells", "gain", "loss_gain", "loss_se"]
    )
    return frame if evidence.model_loss else frame.drop(columns=["loss_gain", "loss_se"])


def cells(tables: Tables, term: CardTerm, scale: Scale, output: int) -> pd.DataFrame:
    """List one table's cells, under their labels. A range holds its `low`, and not its `high`."""
    labels, concept = tables.labels(term), tables.concept(term)
    effects, columns = term.effects[..., output].flatten(), {}
    if len(concept) == 1:
        index = pd.Index(labels[0], name=concept[0])
        variable = tables.variables[term.variables[0]]
        if isinstance(bins := variable.bins, Ranges) and variable.kind != "date":
            missing = [math.nan] * bins.has_missing
            columns["low"] = np.array([-math.inf, *bins.edges, *missing])
            columns["high"] = np.array([*bins.edges, math.inf, *missing])
    else:
        index = pd.MultiIndex.from_product(labels, names=concept)
    columns["effect"] = effects
    if scale.has_factors:
        columns["factor"] = np.exp(effects)
    if scale.points:
        columns["points"] = scale.points.factor * effects
    columns["rows"] = term.rows.flatten().astype(float if (term.rows % 1).any() else int)
    return pd.DataFrame(columns, index)


def losses(evidence: Evidence) -> pd.DataFrame:
    assert evidence.model_loss and evidence.additive_loss
    unpaired = (math.nan, math.nan)
    rows = [
        ("model", evidence.model_loss, unpaired),
        ("additive", evidence.additive_loss, unpaired),
    ]
    rows += [
        (f"+ {key_label(step.concept)}", step.loss, step.loss_gain)
        for step in evidence.steps
        if len(step.concept) > 1 and step.loss and step.loss_gain
    ]
    return pd.DataFrame(
        [(loss, loss - Z * se, loss + Z * se, *gain) for _, (loss, se), gain in rows],
        pd.Index([name for name, _, _ in rows], name=evidence.loss_name),
        ["loss", "low", "high", "loss_gain", "loss_se"],
    )


def missed(evidence: Evidence) -> pd.DataFrame:
    entries = [(concept, *gain) for concept, gain in evidence.missed]
    return pd.DataFrame(entries, columns=["concept", "loss_gain", "loss_se"])


def proxies(evidence: Evidence) -> pd.DataFrame:
    entries = [(proxy.variable, proxy.effect, proxy.taken_over) for proxy in evidence.proxies]
    return pd.DataFrame(entries, columns=["variable", "effect", "taken_over"]).set_index("variable")
