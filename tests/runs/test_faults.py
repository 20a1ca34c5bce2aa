"""Workers, drivers, disks and files that fail, with nothing finished lost."""

import errno
import json
import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import joblib
import numpy as np
import pytest

import harsanyi as hs

ROWS = np.column_stack([np.arange(20.0), np.random.default_rng(0).normal(size=(20, 3))])


def maker(before=lambda position: None):
    """A closure, which is pickled whole: workers cannot import this file."""

    def make_game(row):
        before(int(row[0]))
        return hs.tabular(lambda X: np.tanh(X[:, 1:].sum(axis=1)) * X[:, 0], row, baseline=-1.0)

    return make_game


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return list(hs.explain_many(maker(), ROWS, out=tmp_path_factory.mktemp("truth"), n_jobs=1))


@pytest.fixture
def folder(tmp_path):
    return hs.explain_many(maker(), ROWS, out=tmp_path / "run", n_jobs=1).path


@contextmanager
def on_cluster(cluster):
    from distributed import Client

    with Client(cluster) as client, joblib.parallel_config("dask"):
        yield client


@pytest.fixture(params=["processes", "cluster"])
def workers(request):
    if request.param == "processes":
        with joblib.parallel_config(n_jobs=2):
            yield
    else:
        with on_cluster(request.getfixturevalue("cluster")):
            yield


def test_workers_give_the_same_results_and_open_the_model_once(workers, truth, tmp_path):
    (log := tmp_path / "log").mkdir()

    class Tracked:
        def __reduce__(self):
            return (lambda: (log / f"{os.getpid()}-{uuid.uuid4()}").touch()), ()

    def one_thread(position, tracked=Tracked()):  # noqa: B008
        from threadpoolctl import threadpool_info

        assert {pool["num_threads"] for pool in threadpool_info()} == {1}

    assert list(hs.explain_many(maker(one_thread), ROWS, out=tmp_path / "run")) == truth
    processes = [int(path.name.split("-")[0]) for path in log.iterdir()]
    assert 0 < len(processes) == len(set(processes))
    assert os.getpid() not in processes


def test_a_killed_worker_costs_no_row(workers, truth, tmp_path):
    def die_once(position, ballast=bytes(100_000)):  # Dask scatters this, and may lose it
        if position == 9 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(9)

    assert list(hs.explain_many(maker(die_once), ROWS, out=tmp_path / "run")) == truth
    assert (tmp_path / "died").exists()


def test_a_row_that_kills_every_worker_fails_alone(workers, truth, tmp_path):
    deadly = maker(lambda position: position == 2 and os._exit(9))
    with pytest.warns(UserWarning, match="row 2: a worker that died"):
        run = hs.explain_many(deadly, ROWS[:4], out=tmp_path / "run")
    assert dict(run.items()) == {row: truth[row] for row in (0, 1, 3)}


def test_a_model_that_cannot_travel_says_what_to_do(tmp_path):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be sent to workers.*n_jobs=1"):
        hs.explain_many(maker(lambda _: lock.locked()), ROWS, out=tmp_path, n_jobs=2)


DRIVER = """
import os, pathlib, sys, time
import numpy as np
import harsanyi as hs

def make_game(row):
    pathlib.Path(sys.argv[1], f"{os.getpid()}.pid").touch()
    time.sleep(600 * (row[0] >= 12))
    return hs.tabular(lambda X: np.tanh(X[:, 1:].sum(axis=1)) * X[:, 0], row, baseline=-1.0)

hs.explain_many(make_game, np.load(sys.argv[1] + "/rows.npy"), out=sys.argv[1] + "/run", n_jobs=2)
"""


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_second_run_is_refused_and_a_killed_driver_is_resumed(truth, tmp_path):
    psutil = pytest.importorskip("psutil")
    np.save(tmp_path / "rows.npy", ROWS)
    out = tmp_path / "run"
    with subprocess.Popen([sys.executable, "-c", DRIVER, tmp_path]) as driver:
        try:
            wait_for(lambda: (out / "run.json").exists() and hs.load(out).finished >= 6)
            with pytest.raises(OSError, match="Another run is writing"):
                hs.explain_many(maker(), ROWS, out=out, n_jobs=1)
            orphans = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
        finally:
            driver.kill()
    written = {path: path.read_bytes() for path in out.glob("shards/*.npz")}
    assert list(hs.explain_many(maker(), ROWS, out=out, n_jobs=1)) == truth
    assert all(path.read_bytes() == content for path, content in written.items())

    def ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(ended, orphans)))


def test_a_full_disk_stops_the_run_and_keeps_what_is_written(workers, truth, tmp_path, monkeypatch):
    def fsync(descriptor):
        if len(list(tmp_path.glob("shards/*.npz"))) >= 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=r"shards.*npz: No space.*are kept"):
            hs.explain_many(maker(), ROWS, out=tmp_path)
    kept = dict(hs.load(tmp_path).items())
    assert len(list(tmp_path.glob("shards/*"))) == 3 <= len(kept)
    assert kept == {row: truth[row] for row in kept}
    assert list(hs.explain_many(maker(), ROWS, out=tmp_path, n_jobs=1)) == truth


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "one bit": lambda data: data[:-300] + bytes([data[-300] ^ 1]) + data[-299:],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_shard_costs_only_its_rows(folder, truth, damage):
    shard = sorted(folder.glob("shards/*.npz"))[0]
    shard.write_bytes(DAMAGE[damage](shard.read_bytes()))
    with pytest.warns(UserWarning, match="1 damaged shard"):
        assert dict(hs.load(folder).items()) == dict(list(enumerate(truth))[1:])
    assert list(hs.explain_many(maker(), ROWS, out=folder, n_jobs=1)) == truth


@pytest.mark.parametrize("content", [None, "", '{"format": 1}', "[]"])
def test_shards_outlive_their_manifest(folder, truth, content):
    manifest = Path(folder, "run.json")
    manifest.unlink() if content is None else manifest.write_text(content)
    assert list(hs.load(folder)) == truth
    with pytest.raises(ValueError, match="different data"):
        hs.explain_many(maker(), ROWS[:3], out=folder, n_jobs=1)


def test_shards_outrank_a_manifest_that_was_edited(folder, truth):
    manifest = folder / "run.json"
    manifest.write_text(manifest.read_text().replace('"rows": 20', '"rows": 21'))
    assert list(hs.load(folder)) == truth


def test_a_newer_format_is_refused(folder):
    (folder / "run.json").write_text(json.dumps({"format": 4}))
    with pytest.raises(ValueError, match=r"format 4.*Upgrade"):
        hs.load(folder)
    with pytest.raises(ValueError, match="format 4"):
        hs.explain_many(maker(), ROWS, out=folder, n_jobs=1)


def test_a_back_end_that_returns_all_rows_at_once_is_refused(tmp_path):
    with joblib.parallel_config("multiprocessing"), pytest.raises(ValueError, match="'loky'"):
        hs.explain_many(maker(), ROWS, out=tmp_path, n_jobs=2)
