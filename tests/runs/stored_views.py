"""Every view of a run as plain data, to compare a stored run with what its release showed."""

import warnings

import pandas as pd

import harsanyi as hs


def views_of(run):
    """Each view that the run has, by name. Views that raise are left out."""
    row, result = next(run.items())
    names = result.names
    target = run.to_frame()["target"].iloc[0]
    views = {
        "failures": lambda: {str(row): cause for row, cause in run.failures.items()},
        "results": lambda: {str(row): _effects(result) for row, result in run.items()},
        "to_frame": run.to_frame,
        "concepts": run.concepts,
        "by_order": run.by_order,
        "variables": lambda: run.variables(target=target),
        "interactions": lambda: run.interactions(target=target, top=40),
        "shapley_values": lambda: hs.shapley_values(run),
        "own_effects": lambda: run.effects(names[0]),
        "pair_effects": lambda: run.effects(names[:2]),
        "triple_effects": lambda: run.effects(names[:3]),
        "partners": lambda: run.audit(names[0], target=target).partners(),
        "audited_rows": lambda: run.audit(names[0], target=target).rows(3),
        "similarity": lambda: run.similarity(run),
    }
    found = {}
    for name, view in views.items():
        try:
            with warnings.catch_warnings(action="ignore"):
                found[name] = _plain(view())
        except (ValueError, LookupError):
            continue
    return found


def _effects(result):
    return {"": result[()]} | {_label(concept): effect for concept, effect in result}


def _label(concept):
    return (" | " if isinstance(concept, hs.AnyOf) else " & ").join(concept)


def _plain(view):
    """A frame as {row's label: {column: value}}, where a concept names its row."""
    if not isinstance(view, pd.DataFrame):
        return view
    labels = view.index.map(str)
    if "concept" in view:
        labels = view["concept"].map(_label)
        if "target" in view:
            labels = view["target"].map(str) + ": " + labels
        view = view.drop(columns="concept")
    cells = view.astype(object).where(view.notna(), None)
    return dict(zip(labels, cells.to_dict("records"), strict=True))
