"""A run is of one model, one data set and one set of options, and touches only its own files."""

import io
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import harsanyi as hs

ROWS = np.column_stack([np.arange(30.0), np.random.default_rng(0).normal(size=(30, 2))])


def model(X):
    return X[:, 0] + X[:, 1] * X[:, 2]


def retrained_on(row):
    return lambda X: model(X) + (X[:, 0] == row)


def explain(out, fn=model, rows=ROWS, **options):
    def make_game(row):
        return hs.tabular(fn, row, baseline=-1.0)

    return hs.explain_many(make_game, rows, out=out, n_jobs=1, **options)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shards(folder):
    return sorted(folder.glob("shards/*.npz"))


@pytest.mark.parametrize("manifest", [None, '{"mine": 1}', "notes"])
@pytest.mark.parametrize("name", ["000.npz", "part.bin", "000000000-0123456789abcdef.npz"])
def test_a_users_folder_with_shards_is_refused_and_untouched(tmp_path, manifest, name):
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards" / name).write_text("precious")
    if manifest:
        (tmp_path / "run.json").write_text(manifest)
    before = files(tmp_path)
    with pytest.raises(ValueError, match="holds other files"):
        explain(tmp_path)
    assert files(tmp_path) == before


def test_a_users_files_in_a_run_stay(tmp_path):
    explain(tmp_path, rows=ROWS[:3])
    shards(tmp_path)[0].unlink()
    own = [tmp_path / name for name in ("shards/1.npz", "shards/.notes.tmp", "run.json")]
    for path in own:
        path.write_text('{"mine": 1}')
    assert explain(tmp_path, rows=ROWS[:3]).finished == 3 == hs.load(tmp_path).finished
    assert all(path.read_text() == '{"mine": 1}' for path in own)


def test_retraining_that_changes_any_one_row_is_refused(tmp_path):
    explain(tmp_path)
    for row in (0, 2, 7, 18, 29):
        with pytest.raises(ValueError, match=f"different model.*in row {row}, "):
            explain(tmp_path, retrained_on(row))


def test_resuming_asks_a_few_masks_of_each_stored_row(tmp_path):
    rows, asked = np.random.default_rng(1).normal(size=(5, 10)), []
    explain(tmp_path, rows=rows)
    explain(tmp_path, lambda X: asked.append(len(X)) or model(X), rows)
    assert sum(asked) <= 20 * len(rows)


def test_shards_of_another_model_are_refused(tmp_path):
    ours, theirs = explain(tmp_path / "a").path, explain(tmp_path / "b", retrained_on(0)).path
    own = shards(ours)[0]
    shutil.copy(shards(theirs)[0], own.parent)
    for _ in ("beside the run's own", "in its place"):
        with pytest.raises(ValueError, match=r"separate runs.*different models"):
            hs.load(ours)
        for fn in (model, retrained_on(0)) if own.exists() else (model,):
            with pytest.raises(ValueError, match="different model"):
                explain(ours, fn)
        own.unlink(missing_ok=True)


def test_shards_of_the_same_model_join_once_they_are_checked(tmp_path):
    first, second = explain(tmp_path / "a"), explain(tmp_path / "b")
    truth = list(first)
    shards(first.path)[0].unlink()
    shutil.copy(shards(second.path)[0], first.path / "shards")
    assert list(explain(first.path)) == truth == list(hs.load(first.path))


def test_shards_of_other_settings_are_refused_and_stay(tmp_path):
    ours, theirs = explain(tmp_path / "a").path, explain(tmp_path / "b", size=1).path
    shutil.copy(shards(theirs)[1], ours / "shards")
    before = files(ours)
    for open_it in (hs.load, explain):
        with pytest.raises(ValueError, match="different data or settings"):
            open_it(ours)
    assert files(ours) == before


@pytest.mark.parametrize(("table", "tries"), [(True, 1), (False, 3)])
def test_too_many_variables_stop_a_run_at_once(tmp_path, table, tries):
    made = []

    def make_game(row):
        made.append(row)
        if table:
            return hs.tabular(model, row, baseline=0.0)
        return hs.Game(model, [f"x{i}" for i in range(501)])

    with pytest.raises(ValueError, match="501 variables are over the limit"):
        hs.explain_many(make_game, np.ones((100, 501)), out=tmp_path, n_jobs=1)
    assert len(made) == tries
    assert explain(tmp_path).finished == len(ROWS)


def test_one_input_that_is_too_long_fails_alone(tmp_path):
    def make_game(n):
        return hs.Game(lambda masks: masks.sum(axis=1), [f"x{i}" for i in range(n)])

    with pytest.warns(UserWarning, match="2 of 5 rows failed"):
        run = hs.explain_many(make_game, [501, 2, 600, 3, 2], out=tmp_path, n_jobs=1)
    assert list(run.failures) == [0, 2]


def test_two_outputs_of_a_regressor_are_never_pooled():
    X = np.random.default_rng(0).normal(size=(12, 2))
    fitted = LinearRegression().fit(X, X * [1, 1000])

    def make_game(row):
        return hs.tabular(fitted, row, baseline=0.0, target=int(fitted.predict([row]).argmax()))

    run, largest = hs.explain_many(make_game, X, n_jobs=1), fitted.predict(X).argmax(axis=1)
    assert run.to_frame()["target"].tolist() == [row.target for row in run] == largest.tolist()
    assert "different outputs" in str(run)
    with pytest.raises(ValueError, match=r"by_order\(target="):
        run.by_order()
    strength = np.abs(X[largest == 0, 0]).mean() / 2
    assert run.by_order(target=0)["strength"][1] == pytest.approx(strength)


def test_a_polars_frame_gives_rows_and_counts_by_names_and_values(tmp_path):
    pl = pytest.importorskip("polars")
    frame = pl.DataFrame(
        {"n": [1, 2, 3], "kind": pl.Series(["a", None, "b"], dtype=pl.Categorical)}
    )

    def run_on(inputs):
        def make_game(row):
            return hs.Game(lambda masks: masks[:, 0] * row["n"].item(), ["n"])

        return hs.explain_many(make_game, inputs, out=tmp_path, n_jobs=1)

    assert run_on(frame).to_frame()["prediction"].tolist() == [1, 2, 3]
    assert run_on(frame.clone()).finished == 3
    for other in (frame.rename({"kind": "sort"}), frame.reverse()):
        with pytest.raises(ValueError, match="different data"):
            run_on(other)


def test_results_print_on_a_console_in_cp932(tmp_path, monkeypatch):
    rows = pd.DataFrame({"größe": [1.0, 2.0], "重さ": [3.0, 4.0]})
    run = hs.explain_many(
        lambda row: hs.tabular(lambda X: X.prod(axis=1), row, baseline=0.0),
        rows,
        out=tmp_path,
        n_jobs=1,
    )
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp932"))
    print(run, run[0], hs.and_or_graph(run[0]), flush=True)
    printed = console.buffer.getvalue().decode("cp932")
    assert "R2" in printed
    assert "重さ" in printed
