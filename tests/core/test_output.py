"""What is written to files, logs and terminals."""

import os
import stat
import threading
import time

import pytest

import harsanyi as hs
from harsanyi._core import feedback
from harsanyi._core.checks import Message, Option
from harsanyi._core.writing import write_new


@pytest.fixture
def concepts():
    return hs.explain(hs.Game(lambda masks: masks.prod(1), ["a", "b"]))


def test_writing_over_a_file_keeps_its_mode(concepts, tmp_path):
    (path := tmp_path / "private.npz").touch(0o600)
    hs.save(concepts, path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and hs.load(path) == concepts


def test_a_named_pipe_gets_the_bytes(concepts, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    read = []
    reader = threading.Thread(target=lambda: read.append(pipe.read_text("utf-8")), daemon=True)
    reader.start()
    text = concepts.to_json(pipe)
    reader.join(10)
    assert read == [text] and pipe.is_fifo()


def test_a_new_file_goes_beside_another_of_its_name(tmp_path):
    (tmp_path / "data.csv").write_text("mine")
    paths = [write_new(tmp_path / "data.csv", b"ours").name for _ in range(2)]
    assert paths == ["data-2.csv"] * 2 and (tmp_path / "data.csv").read_text() == "mine"


def test_progress_in_a_log_is_a_few_plain_lines(monkeypatch, caplog, capsys):
    clock = iter(range(10**6))
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    with feedback.progress(1000, "Counting", "sheep") as advance:
        for _ in range(1000):
            advance(1)
    assert caplog.messages[1:] == [f"Counting: {share}% done." for share in range(10, 100, 10)]
    assert "\r" not in capsys.readouterr().err


def test_a_stored_note_names_no_option():
    note = Message("It was clipped. That matters; ", Option("unit", "probability"), " avoids it.")
    with pytest.warns(hs.HarsanyiWarning, match='unit="probability"'):
        game = hs.Game(lambda masks: masks.sum(1), ["a"]).noted(note)
    assert hs.explain(game).notes == ("It was clipped. That matters.",)


def test_the_start_of_workers_is_not_taken_for_the_pace(monkeypatch, caplog):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    with feedback.progress(1000, "Explaining", "rows", slow_start=True) as advance:
        for seconds, rows in ((8.0, 1), (1.0, 50)):
            clock[0] += seconds
            advance(rows)
    assert caplog.messages == ["Explaining: 1,000 rows, about 20 seconds."]
