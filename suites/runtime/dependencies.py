"""What a user's layer loads and reads beyond its own file, so that an edit there retrains it.

A worker calls `watch` before it runs the layer, and `observed` afterwards. That is plain data:

| Key | Holds |
|---|---|
| `files` | the SHA-256 of each module of the user's, and of each file that their code only read |
| `listings` | a hash of the names in each folder that their code listed |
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
import importlib.util
import os
import re
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from suites.config.spec import STORED_PACKAGE
from suites.core.identity import digest
from suites.runtime import provenance

ABSENT = "absent"
# It matches no hash, since nothing says whether the layer saw the file before or after the edit.
EDITED = "edited while the layer ran"
OUR_FOLDERS = [f"{Path(__file__).parents[2] / package}{os.sep}" for package in provenance.OURS]
NOT_USERS = (*provenance.INSTALLED, *OUR_FOLDERS, "/proc/", "/sys/", "/dev/")
# Importing Ray puts this first on the path. A trial is the same with Ray as without it.
RAYS_OWN_PACKAGES = "ray/thirdparty_files"

_read: dict[str, Path] = {}
_listed: dict[str, Path] = {}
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
    os.stat = _watched_stat


def _watched_stat(path: Any, *, _stat: Any = os.stat, **options: Any) -> Any:
    """Note an optional file that is not there. Python audits no `exists`, but all end here."""
    try:
        return _stat(path, **options)
    except FileNotFoundError:
        if _is_users_call(sys._getframe(1)):
            _note(_read, path)
        raise


class _WatchedEnvironment(os._Environ):
    """An `os.environ` that notes the variables which the user's code looks up.

    Python audits no look at a variable, but `get`, `in` and `os.getenv` all come through here.
    """

    def __getitem__(self, name: str) -> str:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc"):
            frame = frame.f_back
        if provenance.is_users(frame.f_globals.get("__name__") or "", frame.f_code.co_filename):
            _variables[name] = _variable_hash(name, _environment)
        return str(super().__getitem__(name))


def _variable_hash(name: str, environment: Mapping[str, str]) -> str:
    """Return only a few digits of a variable's hash, since it may hold a password."""
    return digest([name, environment.get(name)])[:8]


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.listdir", "os.scandir") or isinstance(arguments[0], int):
        return
    path, frame = arguments[0] or os.curdir, sys._getframe(1)
    if event != "open":
        if _is_users_call(frame):
            _note(_listed, path)
        return
    # A loader opens the file of a module, which need never enter `sys.modules`.
    while frame.f_back and frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if not _is_users_call(frame):
        return
    path, flags = os.fsdecode(path), arguments[2]
    if flags & (os.O_WRONLY | os.O_RDWR):
        _written.add(Path(path).absolute())
    elif Path(path).match("__pycache__/*.pyc"):
        _note(_read, importlib.util.source_from_cache(path))
    else:
        _note(_read, path)


def _note(paths: dict[str, Path], name: Any) -> None:
    """Add a file or a folder to `paths`, if it is the user's.

    A relative path stays so, since a run from another folder would read another file.
    """
    path = Path(os.fsdecode(name))
    if not str(path.absolute()).startswith(NOT_USERS):
        key = str(path) if path.is_absolute() else os.path.relpath(path, _home)
        paths[key] = path.absolute()


def _is_users_call(frame: FrameType | None) -> bool:
    """Say whether the user's code asked for it, perhaps through a library, and not ours."""
    while frame:
        module = frame.f_globals.get("__name__") or ""
        if module.partition(".")[0] in (*provenance.OURS, "importlib", "numba", "triton"):
            return False
        if provenance.is_users(module, frame.f_code.co_filename):
            return True
        frame = frame.f_back
    return False


def observed(folder: str) -> dict[str, Any]:
    """Return what has been loaded and read since `watch`, for a layer whose file is in `folder`."""
    paths = {name: path for name, path in list(_read.items()) if path not in _written}
    modules, installed = {}, set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        top = name.partition(".")[0]
        if not isinstance(file, str) or top in provenance.OURS or top.startswith(STORED_PACKAGE):
            continue
        if not provenance.is_users(name, file):
            installed.add(top)
        elif Path(file).is_absolute() and Path(file).is_file():
            paths[file] = Path(file)
            if name == top:
                modules[name] = file
    versions = {name: _version(name) for name in _distributions(frozenset(installed))}
    return {
        "files": {name: _hash_as_read(path) for name, path in sorted(paths.items())},
        "listings": {name: _hash_of_names(path) for name, path in sorted(_listed.items())},
        "modules": modules,
        "variables": dict(_variables),
        "packages": {name: version for name, version in versions.items() if version != ABSENT},
        "folder": folder,
    }


def changed_files(stored: Mapping[str, Any], folder: str) -> list[str]:
    """Return the files that are not as they were, for a layer whose file is now in `folder`."""
    changed = []
    for key, hash_of in (("files", _hash), ("listings", _hash_of_names)):
        for name, content in stored[key].items():
            path = Path(name)
            if stored["folder"] and path.is_relative_to(stored["folder"]):
                path = folder / path.relative_to(stored["folder"])
            if hash_of(path) != content:
                changed.append(str(path))
    for name, file in stored["modules"].items():
        module = importlib.machinery.PathFinder.find_spec(name)
        if module and module.origin and Path(module.origin).absolute() != Path(file):
            changed.append(module.origin)  # another copy now comes first on the path
    return changed


def unchanged(stored: Mapping[str, Any], folder: str) -> bool:
    """Say whether the layer would load and read the same now, which takes a stored account."""
    if not stored or changed_files(stored, folder):
        return False
    environment = _environment or os.environ
    for name, hashed in stored["variables"].items():
        if _variable_hash(name, environment) != hashed:
            return False
    return all(_version(name) == version for name, version in stored["packages"].items())


def _hash_as_read(path: Path) -> str:
    edited = path.is_file() and _started < path.stat().st_mtime <= time.time()
    return EDITED if edited else _hash(path)


def _hash_of_names(folder: Path) -> str:
    return digest(sorted(path.name for path in folder.glob("*") if path.name != "__pycache__"))


def _hash(path: Path) -> str:
    if not path.is_file():
        return ABSENT
    status = path.stat()
    return _sha256(path.absolute(), (status.st_mtime_ns, status.st_ctime_ns, status.st_size))


@functools.lru_cache(maxsize=4096)
def _sha256(path: Path, stamp: tuple[int, ...]) -> str:
    """Hash a file once for each `stamp`, since every seed of a layer asks for the same files."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.lru_cache(maxsize=1)
def _distributions(modules: frozenset[str]) -> list[str]:
    """Name the installed packages that provide these top-level modules.

    Each new worker asks, and `packages_distributions` would take most of a second to answer.
    """
    return sorted(
        {
            distribution.name
            for distribution in importlib.metadata.distributions()
            if not modules.isdisjoint(_top_level_names(distribution))
        }
    )


def _top_level_names(distribution: importlib.metadata.Distribution) -> list[str]:
    if declared := distribution.read_text("top_level.txt"):
        return declared.split()
    return re.findall(r"^\w+(?=[/.])", distribution.read_text("RECORD") or "", re.MULTILINE)


def _version(package: str) -> str:
    # Installing or removing a package changes the time of the folder that holds it.
    folders = [Path(entry) for entry in sys.path if entry.startswith(provenance.INSTALLED)]
    stamp = tuple(folder.stat().st_mtime_ns for folder in folders if folder.exists())
    return _installed_version(package, stamp)


@functools.lru_cache(maxsize=4096)
def _installed_version(package: str, stamp: tuple[int, ...]) -> str:
    """Return a package's version, which is read once for each `stamp`.

    One that was installed from a folder or from git can change and keep its number, so a hash of
    its files is added.
    """
    path = [entry for entry in sys.path if not Path(entry).match(RAYS_OWN_PACKAGES)]
    distribution = next(iter(importlib.metadata.distributions(name=package, path=path)), None)
    if distribution is None:
        return ABSENT
    if distribution.read_text("direct_url.json") is None:
        return distribution.version
    contents = (distribution.read_text("RECORD") or "").encode()
    return f"{distribution.version} {hashlib.sha256(contents).hexdigest()[:12]}"
