"""Find public data in `--data-dir`, which is only read, or else download it to the user's cache."""

from __future__ import annotations

import gzip
import hashlib
import pickle
import re
import tarfile
import time
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock

from suites.core import storage

_PINNED = Path(__file__).with_name("public.sha256").read_text().splitlines()
CHECKSUMS = {name: digest for digest, name in map(str.split, _PINNED)}
# These files' checksums were taken from a repacked copy. So the hash of the publisher's own bytes,
# as scikit-learn has it, is accepted too.
AS_PUBLISHED = {
    "20news/20news-bydate.tar.gz": (
        "8f1b2514ca22a5ade8fbb9cfa5727df95fa587f4c87b786e15c759fa66d95610"
    )
}
DAMAGED_FILE_ERRORS = (EOFError, gzip.BadGzipFile, tarfile.TarError, zlib.error)
# Seconds to wait before each further try of a download.
PAUSES = (1.0, 4.0)
# Besides the server's own errors, the HTTP statuses that may be gone on the next try.
TRANSIENT_STATUSES = (408, 429)
# Says whether a path holds the published file of that name.
Check = Callable[[Path, str], bool]


class DownloadError(Exception):
    """One try of a download failed. `transient` is whether another could succeed."""

    def __init__(self, cause: str, transient: bool = True) -> None:
        super().__init__(cause)
        self.transient = transient


def contents(path: Path) -> bytes:
    """Return the bytes that a checksum covers: the unpacked ones, since mirrors repack archives."""
    if path.name.endswith(".tar.gz"):
        return b"".join(
            b"%s %d %s" % (name.encode(), len(content), content)
            for name, content in members(path).items()
        )
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def members(path: Path) -> dict[str, bytes]:
    """Return the contents of a tar archive's files, sorted by name. Nothing is written to disk."""
    by_name = {}
    with tarfile.open(path) as archive:
        for member in archive:
            if file := archive.extractfile(member):
                by_name[member.name] = file.read()
    return dict(sorted(by_name.items()))


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def exists(path: Path, name: str) -> bool:
    """Accept any file. This is the check of one whose published bytes we have never seen."""
    return path.is_file()


def is_whole_zip(path: Path, name: str) -> bool:
    return storage.sound_zip(path)


def unpickled(path: Path) -> Any:
    """Read a published pickle. It may build arrays and containers, and can run nothing else."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of old modules
        try:
            return _ArrayUnpickler(file, encoding="latin1").load()
        except Exception as error:
            raise ValueError(f"{path} is not the published file: {error}") from error


class _ArrayUnpickler(pickle.Unpickler):
    ALLOWED = re.compile(
        r"numpy\.(ndarray|dtype)|numpy\._?core\.(multiarray\.(_reconstruct|scalar)"
        r"|numeric\._frombuffer)|scipy\.sparse\._?csr\.csr_matrix|collections\.defaultdict"
        r"|(__builtin__|builtins)\.(list|object)|copy_?reg\._reconstructor|_codecs\.encode"
    )

    def find_class(self, module: str, name: str) -> Any:
        if not self.ALLOWED.fullmatch(f"{module}.{name}"):
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return super().find_class(module, name)


def is_pinned(path: Path, name: str) -> bool:
    try:
        if name in AS_PUBLISHED and _sha256(path.read_bytes()) == AS_PUBLISHED[name]:
            return True
        return _sha256(contents(path)) == CHECKSUMS[name]
    except (*DAMAGED_FILE_ERRORS, FileNotFoundError, IsADirectoryError):
        return False


def fetch(urls: Mapping[str, str], data_dir: Path | None, intact: Check = is_pinned) -> list[Path]:
    """Return the path of each file in `urls`, once it is checked to be the published one.

    The keys of `urls` are paths within a data folder. Without a `data_dir`, that folder is the
    cache, and a file that is missing or damaged is downloaded.
    """
    if data_dir is None:
        return [_downloaded(name, urls, intact) for name in urls]
    if missing := [name for name in urls if not (data_dir / name).exists()]:
        raise ValueError(
            f"{_how_to_get(missing, urls, data_dir)}, or leave out --data-dir to download"
        )
    for name in urls:
        if not intact(data_dir / name, name):
            raise ValueError(f"{data_dir / name} is not the published file: get {urls[name]}")
    return [data_dir / name for name in urls]


def _how_to_get(names: Sequence[str], urls: Mapping[str, str], root: Path) -> str:
    files = ", ".join(Path(name).name for name in names)
    source = urls[names[0]] if len(urls) == 1 else urls[names[0]].rpartition("/")[0]
    return f"missing {files}: get from {source} and put in {(root / names[0]).parent}"


def _downloaded(name: str, urls: Mapping[str, str], intact: Check) -> Path:
    path = storage.cache() / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        storage.tidy(path.parent)
        if intact(path, name):
            return path
        try:
            _download(urls[name], path, lambda partial: intact(partial, name))
        except DownloadError as error:
            missing = [other for other in urls if not intact(storage.cache() / other, other)]
            advice = _how_to_get(missing, urls, storage.cache())
            raise ValueError(f"could not download ({error}); {advice}") from error
    return path


def _download(url: str, path: Path, intact: Callable[[Path], bool]) -> None:
    """Try again after each of the pauses, unless the fault is one that will stay."""
    for pause in PAUSES:
        try:
            return _try_download(url, path, intact)
        except DownloadError as error:
            if not error.transient:
                raise
        time.sleep(pause)
    return _try_download(url, path, intact)


def _try_download(url: str, path: Path, intact: Callable[[Path], bool]) -> None:
    """Download once. The file appears at `path` only if it is whole and is the published one."""
    import pooch
    import requests

    with storage.replacing(path) as partial:
        try:
            pooch.HTTPDownloader(timeout=20)(url, str(partial), None)
        except requests.HTTPError as error:
            response = cast(requests.Response, error.response)
            status, reason = response.status_code, response.reason
            transient = status >= 500 or status in TRANSIENT_STATUSES
            raise DownloadError(f"HTTP {status} {reason}".strip(), transient) from error
        except requests.RequestException as error:
            raise DownloadError(_root_cause(error)) from error
        if not intact(partial):
            raise DownloadError("the server did not send the published file")


def _root_cause(error: BaseException) -> str:
    """Return the system's own words, such as "Connection refused", from the innermost error."""
    root = error
    while (deeper := root.__cause__ or root.__context__) is not None:
        root = deeper
    return getattr(root, "strerror", None) or type(root).__name__


def prepared(settings: object, make: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Return the arrays of `make()`, cached under their settings. A damaged file is remade."""
    key = _sha256(repr(settings).encode())[:24]
    path = storage.cache() / "prepared" / f"{key}.npz"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        storage.tidy(path.parent)
        if storage.sound_zip(path):
            with np.load(path) as stored:
                return dict(stored)
        arrays = make()
        with storage.replacing(path) as partial:
            np.savez(partial, allow_pickle=False, **arrays)
        return arrays
