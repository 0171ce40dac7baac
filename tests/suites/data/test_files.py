import gzip
import hashlib
import http.server
import io
import socket
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import _twenty_newsgroups

from suites import cli
from suites.core import storage
from suites.data import benchmarks, files, heterophilous, mnist, news, planetoid

NAME, CONTENT = "heterophilous/texas.npz", b"the published bytes"


@pytest.fixture(autouse=True)
def _published(publish, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(files, "PAUSES", (0, 0))
    publish(NAME, CONTENT)


@pytest.fixture
def server():
    """Answers with each of `server.faults` and then with the file, and counts the requests."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            fault = server.faults.pop(0) if server.faults else {}
            if fault.get("hang up"):
                return
            body = fault.get("body", CONTENT)
            self.send_response(fault.get("status", 200))
            self.send_header("Content-Length", str(len(body) + fault.get("withheld", 0)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.faults, server.requests = [], 0
        server.urls = {NAME: f"http://127.0.0.1:{server.server_port}/texas.npz"}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


@pytest.mark.needs("pooch")
def test_a_file_is_downloaded_once(server, cache):
    with ThreadPoolExecutor(3) as pool:
        paths = list(pool.map(lambda _: files.fetch(server.urls, None), range(3)))
    assert paths == [[cache / NAME]] * 3
    assert (cache / NAME).read_bytes() == CONTENT
    assert server.requests == 1


@pytest.mark.needs("pooch")
def test_a_damaged_copy_is_downloaded_again(server):
    (path,) = files.fetch(server.urls, None)
    path.write_bytes(CONTENT[:-1])
    assert files.fetch(server.urls, None)[0].read_bytes() == CONTENT


PASSING_FAULTS = {
    "the server did not send the published file": {"body": b"<html>Sign in</html>"},
    "HTTP 503 Service Unavailable": {"status": 503},
    "HTTP 429 Too Many Requests": {"status": 429},
    "IncompleteRead": {"body": CONTENT[:5], "withheld": 9},
    "RemoteDisconnected": {"hang up": True},
}


@pytest.mark.parametrize("cause", PASSING_FAULTS)
@pytest.mark.needs("pooch")
def test_a_download_is_tried_three_times_and_then_says_why_and_leaves_nothing(server, cache, cause):
    server.faults = [PASSING_FAULTS[cause]] * 5
    with pytest.raises(ValueError, match=rf"could not download \({cause}\).*texas\.npz"):
        files.fetch(server.urls, None)
    assert (server.requests, files_in(cache)) == (3, [])
    assert files.fetch(server.urls, None)[0].read_bytes() == CONTENT
    assert (server.requests, files_in(cache)) == (6, [cache / NAME])


@pytest.mark.needs("pooch")
def test_a_file_that_is_not_there_is_asked_for_once(server, cache):
    server.faults = [{"status": 404}]
    with pytest.raises(ValueError, match=r"could not download \(HTTP 404 Not Found\)"):
        files.fetch(server.urls, None)
    assert (server.requests, files_in(cache)) == (1, [])


@pytest.mark.needs("pooch")
def test_what_a_killed_download_left_is_removed_by_the_next(server, cache):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as ended:
        partial = (cache / NAME).with_name(f".partial-{storage.HOST}-{ended.pid}-0-texas.npz")
    partial.parent.mkdir(parents=True)
    partial.write_bytes(CONTENT[:5])
    files.fetch(server.urls, None)
    assert files_in(cache) == [cache / NAME]


def test_every_public_set_comes_over_https():
    modules = benchmarks, heterophilous, mnist, news, planetoid
    urls = [url for module in modules for name, url in vars(module).items() if name.endswith("URL")]
    assert {url.partition("://")[0] for url in urls} == {"https"}


@pytest.mark.needs("pooch")
def test_offline_the_message_says_what_to_put_where(cache, monkeypatch, capsys):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setattr(heterophilous, "URL", url)
        assert cli.main(["run", "--datasets", "texas", "--no-tracking"]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert "could not download (Connection refused)" in line
        assert f"get from {url}/texas.npz and put in {cache / 'heterophilous'}" in line
        (cache / NAME).write_bytes(CONTENT)
        assert files.fetch({NAME: url}, None) == [cache / NAME]


def test_a_data_dir_is_never_downloaded_to_or_mended(server, cache):
    path = Path("data", NAME)
    assert files.fetch(server.urls, Path("data")) == [path]
    path.write_bytes(b"edited")
    with pytest.raises(ValueError, match="is not the published file: get http"):
        files.fetch(server.urls, Path("data"))
    assert path.read_bytes() == b"edited"
    path.unlink()
    with pytest.raises(ValueError, match=r"missing texas\.npz.*or leave out --data-dir"):
        files.fetch(server.urls, Path("data"))
    assert list(Path("data").rglob("*")) == [path.parent]
    assert server.requests == 0
    assert not cache.exists()


def archive(members, level):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in members:
            tar.addfile(_header(name, len(content)), io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), level)


def _header(name, size):
    header = tarfile.TarInfo(name)
    header.size = size
    return header


def test_a_repacked_archive_passes_and_a_changed_or_cut_one_does_not(publish):
    name, members = "20news/20news-bydate.tar.gz", [("a", b"one"), ("b", b"two")]
    path = publish(name, archive(members, 9))
    path.write_bytes(archive(members[::-1], 1))
    assert files.fetch({name: "there"}, Path("data")) == [Path("data", name)]
    for content in (archive([("a", b"on"), ("b", b"etwo")], 9), archive(members, 9)[:60], b""):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not the published file"):
            files.fetch({name: "there"}, Path("data"))


def test_prepared_arrays_are_kept_by_their_settings_and_remade_if_damaged(cache):
    def prepared(settings, value):
        return int(files.prepared(settings, lambda: {"a": np.array(value)})["a"])

    assert prepared("first", 1) == prepared("first", 2) == 1
    (path,) = files_in(cache)
    assert prepared("second", 3) == 3
    path.write_bytes(path.read_bytes()[:-30])
    assert prepared("first", 4) == 4


def test_the_publishers_own_bytes_pass_beside_a_repacked_copys_pin(tmp_path, monkeypatch):
    (name,) = files.AS_PUBLISHED
    assert files.AS_PUBLISHED[name] == _twenty_newsgroups.ARCHIVE.checksum
    path = tmp_path / name
    path.parent.mkdir()
    path.write_bytes(CONTENT)
    with pytest.raises(ValueError, match="20news"):
        files.fetch({name: "nowhere"}, tmp_path)
    monkeypatch.setitem(files.AS_PUBLISHED, name, hashlib.sha256(CONTENT).hexdigest())
    assert files.fetch({name: "nowhere"}, tmp_path) == [path]
