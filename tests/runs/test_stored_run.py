"""Runs as releases wrote them, against the values of their views then. Rewrite none of them."""

import json
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import harsanyi as hs

STORED = Path(__file__).with_name("stored")
VIEWS = json.loads((STORED / "views.json").read_text(encoding="utf-8"))
CORNERS = pd.DataFrame({"a": [0.0, 0, 1, 1], "b": [0.0, 1, 0, 1]}, index=list("wxyz"))
# These counted summaries in a run of explain_many, and now count dividends in every run.
RECOUNTED = ("rows", "share", "kept")
POOLED = ("concepts", "own_effects", "pair_effects", "triple_effects")  # now by word, in texts


def views_of(run):
    """Each view that the run has, as `views.json` holds it. Views that raise are left out."""
    _, result = next(run.items())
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


def by_position(view):
    """Frames go by the data's index, where some went by position."""
    return {str(row["row"]): row for row in view.values()}


@pytest.mark.parametrize("name", VIEWS)
def test_a_stored_run_has_every_view_that_it_had(name):
    run, then = hs.load(STORED / name), dict(VIEWS[name])
    is_review = run.store.manifest.settings.keep == "nothing"
    if (share := then.pop("old_share", None)) is not None and "texts" not in name:
        assert 1 - run.h2 == approx(share)
    now = views_of(run)
    assert now.keys() >= then.keys()
    assert now["failures"] == then.pop("failures")
    for view, rows in then.items():
        if "texts" in name and view in POOLED:
            continue
        if view == "concepts":  # a summary's concepts that had no dividend were listed too
            rows = {label: row for label, row in rows.items() if row["strength"] > 1e-12}
        found = now[view] if rows.keys() <= now[view].keys() else by_position(now[view])
        assert found.keys() == rows.keys() or (view == "concepts" and not is_review)
        for label, row in rows.items():
            kept = {key: own for key, own in row.items() if is_review or key not in RECOUNTED}
            assert {key: found[label][key] for key in kept} == approx(kept, abs=1e-8), (view, label)
    assert f"{run.finished} of" in repr(run) and json.loads(run.to_json())["rows"] == len(run)


def test_a_stored_review_gets_the_new_verdict_and_stored_texts_are_pooled():
    assert hs.load(STORED / "format-2-additive").additive_interval == (1, 1)
    texts = hs.load(STORED / "format-2-texts").concepts().iloc[0]
    assert (set(texts["concept"]), texts["rows"], texts["share"]) == ({"not", "bad"}, 3, 1)


def test_a_stored_run_can_be_compared_with_a_new_one_of_the_same_rows():
    now = hs.review(lambda X: 4 * X["a"] * X["b"] + X["a"], CORNERS)
    changes = now.compare(hs.load(STORED / "format-2-trees"))
    assert changes["concept"][0] == ("a",) and changes["change"].tolist() == approx([0.5, 0, 0])


def test_a_run_of_format_1_says_what_it_lacks():
    run = hs.load(STORED / "format-1")
    assert "format 1" in repr(run)
    with pytest.raises(ValueError, match="the scale was broken"):
        run[2]
    for view in (hs.shapley_values, hs.Run.variables, lambda own: own.additive_share):
        with pytest.raises(ValueError, match="only their summaries"):
            view(run)


@pytest.mark.parametrize("name", ["format-1", "format-2-function", "format-2-trees"])
def test_an_older_run_is_not_resumed_and_stays_as_it_is(name, tmp_path):
    out = shutil.copytree(STORED / name, tmp_path / "run")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    with pytest.raises(ValueError, match=r"format \d, from an earlier release.*another folder"):
        hs.review(lambda X: 4 * X["a"] * X["b"], CORNERS, out=out)
    assert before == {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
