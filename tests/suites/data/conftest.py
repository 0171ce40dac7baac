import hashlib

import pytest

from suites.data import files


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """The user's cache. The test runs in a folder beside it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THETASX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def publish(tmp_path, cache, monkeypatch):
    """Write a file under data/, and pin its contents as the published ones."""

    def publish(name, content):
        assert name in files.CHECKSUMS
        path = tmp_path / "data" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        monkeypatch.setitem(files.CHECKSUMS, name, hashlib.sha256(files.contents(path)).hexdigest())
        return path

    return publish
