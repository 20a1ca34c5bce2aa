import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import smooth_table, table_game

import harsanyi as hs

STORED = Path(__file__).parent.parent / "stored"


@pytest.fixture
def saved(tmp_path):
    hs.save(hs.explain(table_game(smooth_table(6, 0))), tmp_path / "result.npz")
    return tmp_path / "result.npz"


@pytest.mark.parametrize("draws", [None, 4])
@pytest.mark.parametrize("method", [None, "fit", "prune"])
def test_round_trip(tmp_path, draws, method):
    result = hs.explain(table_game(smooth_table(5, 0, draws)))
    result = hs.summarize(result, size=5, method=method) if method else result
    hs.save(result, tmp_path / "result")
    assert hs.load(tmp_path / "result") == result
    assert str(hs.load(tmp_path / "result")) == str(result)


def test_a_new_process_needs_neither_model_nor_torch(tmp_path):
    row = pd.Series({"größe": 1.0, "=b": np.nan})
    game = hs.tabular(lambda x: x.fillna(2), row, baseline=0, output="logits", target=0)
    hs.save(result := hs.explain(game), tmp_path / "r.npz")
    script = (
        "import sys, json; sys.modules.update(torch=None, pandas=None, sklearn=None)\n"
        "import harsanyi as hs; print(json.dumps(hs.load(sys.argv[1]).to_json()))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "r.npz"])
    assert json.loads(printed) == result.to_json()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"age,sex\n",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-400] + bytes([data[-400] ^ 1]) + data[-399:],
    ],
)
def test_damage_is_refused(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        hs.load(saved)


def test_a_newer_format_is_refused(saved):
    np.savez(saved, header=np.frombuffer(b'{"format": 99}', np.uint8))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        hs.load(saved)


def test_pickled_content_is_never_loaded(saved):
    with np.load(saved) as arrays:
        header = arrays["header"]
    np.savez(saved, header=header, effects=np.array([print] * 64, dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        hs.load(saved)


def test_a_failed_write_keeps_the_old_file(saved, monkeypatch):
    def full(stream, **arrays):
        stream.write(b"half")
        raise OSError("No space left on device")

    before = hs.load(saved)
    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="space"):
        hs.save(hs.summarize(before), saved)
    assert hs.load(saved) == before
    assert list(saved.parent.iterdir()) == [saved]


@pytest.mark.parametrize(
    ("kind", "concept", "effect", "shown"),
    [
        ("complete", ("age", "größe"), 6, "job = cook"),
        ("fitted", ("job",), -1, "4 draws of input noise"),
        ("estimated", ("w0", "w13"), 2, "from 80 model calls"),
        ("pruned", ("r1c1", "r2c2"), 1, "the constant 0"),
    ],
)
def test_results_of_format_1_open_whole(kind, concept, effect, shown, tmp_path):
    """These files stay as they are for good."""
    path = STORED / f"{kind}-1.npz"
    result = hs.load(path)
    assert (result.kind, result[concept]) == (kind, pytest.approx(effect, abs=0.01))
    assert shown in str(result)
    assert concept[0] in hs.report(result, tmp_path / "page.html").read_text("utf-8")


def test_results_of_format_2_open_whole(tmp_path):
    """These files stay as they are for good."""
    folder = STORED
    gated, wide = (hs.load(folder / f"{name}-2.npz") for name in ("gated", "wide"))
    assert dict(iter(gated)) == pytest.approx({hs.AnyOf("a", "b", "c"): 2, ("c", "d"): -1})
    assert gated([True, False, False, True]) == pytest.approx(2.5)
    assert (wide.exact, len(wide.names), wide["x1", "x69"]) == (True, 70, 6)
    assert hs.shapley_values(wide)["x69"] == 3
    hs.save(gated, tmp_path / "again.npz")
    with np.load(tmp_path / "again.npz") as arrays:
        assert json.loads(arrays["header"].tobytes())["format"] >= 2


@pytest.mark.parametrize("path", sorted(STORED.glob("*.npz")), ids=lambda path: path.stem)
def test_migration_loses_no_array_and_no_figure(path, tmp_path):
    hs.save(result := hs.load(path), tmp_path / "again.npz")
    assert hs.load(tmp_path / "again.npz") == result
    with np.load(path) as old, np.load(tmp_path / "again.npz") as new:
        kept = {new[name].tobytes() for name in new}
        assert all(old[name].tobytes() in kept for name in set(old) - {"header"})
        now, before = (json.loads(f["header"].tobytes())["concepts"] for f in (new, old))
    if sets := before.get("sets"):
        assert [[result.names.index(name) for name in key] for key, _ in result] == sets[1:]
    plain = [value for value in before["subject"].values() if not isinstance(value, dict | None)]
    assert all(value in now["subject"].values() for value in plain)
    for key in ("calls", "prediction", "variance", "r2", "rounding"):
        assert now[key] == before["evidence"][key]
    assert set(before["evidence"]["notes"]) <= set(now["notes"])


def test_a_forest_of_format_2_whose_dividends_are_not_all_listed_opens_whole():
    """The figures are those that the release printed."""
    forest, summary = (hs.load(STORED / f"{name}-2.npz") for name in ("unlisted", "wide-summary"))
    expected = json.loads((STORED / "unlisted-2.json").read_text())
    assert forest.exact and "too many dividends" in forest.notes[-1]
    assert forest(expected["masks"]) == pytest.approx(expected["values"])
    assert list(hs.shapley_values(forest)) == pytest.approx(expected["shapley"])
    assert summary(expected["masks"]) == pytest.approx(expected["summary_values"])
    assert summary.nearly_full_r2 == pytest.approx(expected["nearly_full_r2"])


def test_a_wide_summary_of_format_2_says_which_concept_was_its_remainder():
    assert "concept of 21 variables stands for" in hs.load(STORED / "stand-in-2.npz").notes[0]
    assert not hs.load(STORED / "wide-summary-2.npz").notes
