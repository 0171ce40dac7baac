"""What a user's layer loads and reads beyond its own file, so that an edit there retrains it.

A worker calls `watch` before it runs the layer, and `observed` afterwards. That is plain data:

| Key | Holds |
|---|---|
| `files` | the SHA-256 of each module of the user's, and of each file that their code only read |
| `modules` | where each of their top-level modules was found |
| `variables` | a short hash of each environment variable that their own code looked up |
| `packages` | the version of each installed package that was loaded |
| `folder` | the folder of the layer's file, if it has one |
"""

from __future__ import annotations

import functools
import hashlib
import importlib.machinery
import importlib.metadata
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from suites.core import faults
from suites.core.identity import digest
from suites.core.spec import STORED_PACKAGE

ABSENT = "absent"
# It matches no hash, since nothing says whether the layer saw the file before or after the edit.
EDITED = "edited while the layer ran"
SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")

_read: dict[str, Path] = {}
_written: set[Path] = set()
_variables: dict[str, str] = {}
_environment: dict[str, str] = {}
_started, _home = 0.0, Path()


def watch() -> None:
    """Note the files and variables that the user's code reads in this process, from now on."""
    global _started, _home
    _environment.update(os.environ)  # as it is before the layer sets any variable itself
    _started, _home = time.time(), Path.cwd()
    sys.addaudithook(_on_event)
    os.environ.__class__ = _WatchedEnvironment


class _WatchedEnvironment(os._Environ):
    """Python audits no look at a variable. `get`, `in` and `os.getenv` all come through here."""

    def __getitem__(self, name: str) -> str:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        if faults.is_users(frame.f_globals.get("__name__") or "", frame.f_code.co_filename):
            _variables[name] = _variable(name, _environment)
        return str(super().__getitem__(name))


def _variable(name: str, environment: Mapping[str, str]) -> str:
    """A variable may hold a password, so only a few digits of its hash are stored."""
    return digest([name, environment.get(name)])[:8]


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(arguments[0], int) or not _is_users_call(sys._getframe(1)):
        return
    given, _, flags = arguments
    path = Path(os.fsdecode(given))
    if flags & (os.O_WRONLY | os.O_RDWR):
        _written.add(path.absolute())
    elif path.is_absolute():
        _read[str(path)] = path
    else:  # a run from another folder would read another file, so the path stays relative
        _read[os.path.relpath(path, _home)] = path.absolute()


def _is_users_call(frame: FrameType | None) -> bool:
    """Say whether the user's code asked for it, perhaps through a library, and not ours."""
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module.partition(".")[0] in (*faults.OURS, "importlib", "numba", "triton"):
            return False
        if faults.is_users(module, frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False


def observed(folder: str) -> dict[str, Any]:
    """Return what has been loaded and read since `watch`, for a layer whose file is in `folder`."""
    paths = {
        name: path
        for name, path in list(_read.items())
        if path not in _written and not str(path).startswith((*faults.INSTALLED, *SYSTEM_FOLDERS))
    }
    modules, installed = {}, set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        top = name.partition(".")[0]
        if not isinstance(file, str) or top in faults.OURS or top.startswith(STORED_PACKAGE):
            continue
        if not faults.is_users(name, file):
            installed.add(top)
        elif Path(file).is_absolute() and Path(file).is_file():
            paths[file] = Path(file)
            if name == top:
                modules[name] = file
    return {
        "files": {name: _hash_as_read(path) for name, path in sorted(paths.items())},
        "modules": modules,
        "variables": dict(_variables),
        "packages": {name: _version(name) for name in _distributions(frozenset(installed))},
        "folder": folder,
    }


def changed_files(stored: Mapping[str, Any], folder: str) -> list[str]:
    """Return the files that are not as they were, for a layer whose file is now in `folder`."""
    changed = []
    for name, content in stored["files"].items():
        path = Path(name)
        if stored["folder"] and path.is_relative_to(stored["folder"]):
            path = folder / path.relative_to(stored["folder"])
        if _hash(path) != content:
            changed.append(str(path))
    for name, file in stored["modules"].items():
        now = importlib.machinery.PathFinder.find_spec(name)
        if now and now.origin and Path(now.origin).absolute() != Path(file):
            changed.append(now.origin)  # another copy now comes first on the path
    return changed


def unchanged(stored: Mapping[str, Any], folder: str) -> bool:
    """Say whether the layer would load and read the same now. Where nothing was stored, no."""
    if not stored or changed_files(stored, folder):
        return False
    environment = _environment or os.environ
    if any(_variable(name, environment) != value for name, value in stored["variables"].items()):
        return False
    return all(_version(name) == version for name, version in stored["packages"].items())


def _hash_as_read(path: Path) -> str:
    return EDITED if path.is_file() and path.stat().st_mtime > _started else _hash(path)


def _hash(path: Path) -> str:
    if not path.is_file():
        return ABSENT
    status = path.stat()
    return _sha256(path.absolute(), (status.st_mtime_ns, status.st_ctime_ns, status.st_size))


@functools.lru_cache(maxsize=4096)
def _sha256(path: Path, stamp: tuple[int, ...]) -> str:
    """Every seed of a layer asks for the same files, so the answer is kept until `stamp` moves."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.lru_cache(maxsize=1)
def _distributions(modules: frozenset[str]) -> list[str]:
    providers = importlib.metadata.packages_distributions()
    return sorted({name for module in modules for name in providers.get(module, ())})


def _version(package: str) -> str:
    # Installing or removing a package changes the time of the folder that holds it.
    folders = [Path(entry) for entry in sys.path if entry.startswith(faults.INSTALLED)]
    return _installed_version(package, tuple(f.stat().st_mtime_ns for f in folders if f.exists()))


@functools.lru_cache(maxsize=4096)
def _installed_version(package: str, stamp: tuple[int, ...]) -> str:
    """One that was installed from a folder or from git can change and keep its number."""
    try:
        distribution = importlib.metadata.distribution(package)
    except importlib.metadata.PackageNotFoundError:
        return ABSENT
    if distribution.read_text("direct_url.json") is None:
        return distribution.version
    contents = (distribution.read_text("RECORD") or "").encode()
    return f"{distribution.version} {hashlib.sha256(contents).hexdigest()[:12]}"
