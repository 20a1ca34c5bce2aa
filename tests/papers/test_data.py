import shutil

import numpy as np
import pytest

from harsanyi.papers._data import TITLES, load, tic_tac_toe
from harsanyi.papers._networks import Vocabulary


def both(data):
    return (np.concatenate([getattr(s, key) for s in (data.train, data.test)]) for key in "Xy")


def test_census_drops_incomplete_rows_and_reads_both_label_spellings(tmp_path):
    data = load("census", tmp_path)
    X, y = both(data)
    assert X.shape == (238, 12) and len(data.train) == 190
    assert not {"fnlwgt", "education", "income"} & set(data.features)
    np.testing.assert_array_equal(y, X[:, data.features.index("age")] > 50)
    assert set(X[:, data.features.index("workclass")]) == {0, 1}


def test_tv_news_takes_the_papers_channels_and_columns_in_balance(tmp_path):
    X, y = both(load("tv_news", tmp_path))
    assert np.bincount(y).tolist() == [90, 90]
    np.testing.assert_array_equal(y, X[:, 0] > 0)
    np.testing.assert_allclose(X.mean(0)[1:], [2, 4, 6, 8, 10, 12, 14, 16, 4124], atol=0.3)


def test_bike_keeps_the_parts_of_the_target_out_of_the_inputs(tmp_path):
    data = load("bike", tmp_path)
    X, y = both(data.standardised)
    assert (data.features[0], data.features[-1], data.outputs) == ("season", "windspeed", 1)
    np.testing.assert_allclose(y, X[:, data.features.index("hr")], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape", "white"),
    [("mnist", (40, 1, 28, 28), (0, 0, 1)), ("cifar10", (50, 3, 32, 32), (1, 2, 3))],
)
def test_images_keep_their_channels_rows_and_columns(name, shape, white, tmp_path):
    data = load(name, tmp_path)
    assert data.train.X.shape == shape and data.train.y[:10].tolist() == list(range(10))
    assert np.argwhere(data.train.X.min(0) == 1).tolist() == [list(white)]
    X, _ = both(data.standardised)
    np.testing.assert_allclose(X.mean(0), 0, atol=1e-5)
    assert set(X.std(0).round(3).ravel()) == {0, 1}


def test_sentences_keep_stray_quotes_and_the_word_null(tmp_path):
    test = load("cola", tmp_path).test
    assert test.X[-2:].tolist() == ['" null , she said .', "null"]
    assert test.y[-2:].tolist() == [0, 1]


def test_batches_hold_every_sentence_once_and_no_padding(tmp_path):
    data = load("cola", tmp_path)
    vocabulary = Vocabulary(data.train.X)
    rows = [
        (x.tolist(), int(y))
        for b in vocabulary.batches(data.test, 16)
        for x, y in zip(*b, strict=True)
    ]
    assert sorted(rows) == sorted(zip(map(vocabulary, data.test.X), data.test.y, strict=True))
    assert min(min(ids) for ids, _ in rows) == vocabulary("unheard")[0] == 1


@pytest.mark.parametrize("name", TITLES)
@pytest.mark.parametrize("content", [b"", b"<html>\nNot found\n</html>\n"])
def test_damaged_files_are_named(name, content, made_up, monkeypatch, tmp_path):
    folder = "adult" if name == "census" else name
    shutil.copytree(made_up / folder, tmp_path / folder)
    for path in (tmp_path / folder).iterdir():
        path.write_bytes(content)
    monkeypatch.setenv("HARSANYI_DATA", str(tmp_path))
    with pytest.raises(ValueError, match=f"{TITLES[name]} files in .*{folder} are damaged"):
        load(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "rows", "positive"),
    [
        ("census", 30_162 + 15_060, None),
        ("bike", 17_379, None),
        ("mnist", 70_000, None),
        ("sst2", 67_349 + 872, 37_569 + 444),
        ("cola", 8_551 + 527 + 516, 6_023 + 367 + 354),
    ],
)
def test_real_data_has_its_published_size(name, rows, positive, data_dir, monkeypatch, tmp_path):
    monkeypatch.setenv("HARSANYI_DATA", str(data_dir))
    data = load(name, tmp_path)
    assert len(data.train) + len(data.test) == rows
    assert positive in (None, data.train.y.sum() + data.test.y.sum())
    assert {file.origin for file in data.files} == {"upstream"}


def test_the_endgames_are_those_that_play_reaches():
    lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
    boards, final, player = {(0,) * 9}, set(), 1
    while boards:
        boards = {(*b[:i], player, *b[i + 1 :]) for b in boards for i in range(9) if not b[i]}
        won = {b for b in boards if any(all(b[i] == player for i in line) for line in lines)}
        over = won | {board for board in boards if all(board)}
        final |= {(board, int(board in won and player == 1)) for board in over}
        boards, player = boards - over, -player
    data = tic_tac_toe()
    found = {(tuple(x), y) for s in (data.train, data.test) for x, y in zip(s.X, s.y, strict=True)}
    assert found == final and len(final) == 958
