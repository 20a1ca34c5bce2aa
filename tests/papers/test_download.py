"""Downloads, from a server on loopback."""

import hashlib
import io
import shutil
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from harsanyi.papers._data import load
from harsanyi.papers._downloads import SOURCES, fetch


@pytest.fixture
def server(monkeypatch):
    """Its `sources` all point to it, and HARSANYI_DATA is unset."""
    site = SimpleNamespace(files={}, asked=[], sources={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path[1:])
            body = site.files.get(self.path[1:])
            self.send_response(404 if body is None else 200)
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        for key, source in SOURCES.items():
            url = f"http://127.0.0.1:{http.server_port}/{source.url.rpartition('/')[2]}"
            site.sources[key] = replace(source, url=url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HARSANYI_DATA")
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        http.shutdown()


def expect(server, key, content):
    digest = hashlib.sha256(content).hexdigest()
    server.sources[key] = replace(server.sources[key], sha256=digest)


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_files_are_downloaded_once(server, made_up, tmp_path):
    for name in ("adult.data", "adult.test"):
        server.files[name] = (made_up / "adult" / name).read_bytes()
        expect(server, f"adult/{name}", server.files[name])
    for _ in range(2):
        data = load("census", tmp_path, server.sources)
    assert len(data.train) == 190 and [f.origin for f in data.files] == ["upstream"] * 2
    assert server.asked == ["adult.data", "adult.test"]


def test_members_come_from_their_own_folder_of_one_archive(server, made_up, tmp_path):
    members = {}
    for path in (made_up / "cola").iterdir():
        members[f"CoLA/original/tokenized/{path.name}"] = b"another file"
        members[f"CoLA/original/raw/{path.name}"] = path.read_bytes()
        expect(server, f"cola/{path.name}", path.read_bytes())
    server.files["CoLA.zip"] = zipped(members)
    assert len(load("cola", tmp_path, server.sources).test) == 42
    assert server.asked == ["CoLA.zip"]


def test_a_file_without_a_known_checksum_says_so(server, made_up, tmp_path):
    (path,) = (made_up / "tv_news").iterdir()
    server.files[path.name] = path.read_bytes()
    assert load("tv_news", tmp_path, server.sources).files[0].origin == "unverified"


@pytest.mark.parametrize("body", [None, b"not the file"])
@pytest.mark.parametrize("key", ["adult/adult.data", "bike/hour.csv"])
def test_a_failed_download_says_what_to_do_and_keeps_nothing(key, body, server, tmp_path):
    url = server.sources[key].url
    server.files[url.rpartition("/")[2]] = body
    with pytest.raises(OSError) as caught:
        fetch(key, server.sources[key], tmp_path)
    assert url in str(caught.value) and f"FOLDER/{key}" in str(caught.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "bad", [b"<html>", zipped({"other.txt": "x"}), zipped({"original/raw/in_domain_dev.tsv": "x"})]
)
def test_a_bad_archive_does_not_spoil_the_next_try(bad, server, tmp_path):
    key = "cola/in_domain_dev.tsv"
    expect(server, key, b"good")
    server.files["CoLA.zip"] = bad
    with pytest.raises(OSError, match=r"in_domain_dev\.tsv could not be downloaded"):
        fetch(key, server.sources[key], tmp_path)
    server.files["CoLA.zip"] = zipped({"CoLA/original/raw/in_domain_dev.tsv": "good"})
    assert fetch(key, server.sources[key], tmp_path).path.read_bytes() == b"good"


def test_a_data_folder_is_never_filled_by_download(server, monkeypatch, tmp_path):
    monkeypatch.setenv("HARSANYI_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError) as caught:
        load("bike", tmp_path, server.sources)
    assert server.sources["bike/hour.csv"].url in str(caught.value)
    assert str(tmp_path / "bike" / "hour.csv") in str(caught.value)
    assert server.asked == []


def test_subsets_and_changed_files_are_told_from_upstream(made_up, monkeypatch, tmp_path):
    assert load("cifar10", tmp_path).files[0].origin == "modified"
    (tmp_path / "cifar10").mkdir()
    subset = tmp_path / "cifar10" / "cifar-10-binary-jpeg-subset.tar.gz"
    shutil.copy(made_up / "cifar10" / "cifar-10-binary.tar.gz", subset)
    monkeypatch.setenv("HARSANYI_DATA", str(tmp_path))
    assert load("cifar10", tmp_path).files[0].origin == "subset"
