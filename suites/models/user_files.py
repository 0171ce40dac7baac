"""A user's file, with the modules that it imports from beside it: read once, and run from text.

So the text can enter a trial's id, travel to a worker and be run again from a record.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import importlib
import importlib.abc
import importlib.machinery
import linecache
import sys
import tokenize
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from suites.config import model_names
from suites.config.spec import STORED_PACKAGE, Code
from suites.core.identity import digest
from suites.runtime import isolation
from suites.runtime.faults import OURS, Broken, blamed

# By package, how loading it ended a worker.
_CRASHES: dict[str, str] = {}


def read(target: str) -> Code:
    """Of FILE.py:CLASS."""
    path = model_names.file_of(target)
    source, modules = _text(path), {}
    waiting = list(_imports(source, ()))
    while waiting:
        parts = waiting.pop()
        if not parts or parts[0] in (*OURS, *sys.stdlib_module_names):
            continue
        waiting.append(parts[:-1])
        for name in (f"{'/'.join(parts)}.py", "/".join([*parts, "__init__.py"])):
            if name not in modules and (path.parent / name).is_file():
                modules[name] = _text(path.parent / name)
                waiting += _imports(modules[name], PurePosixPath(name).parent.parts)
    return Code(Path(target).name, source, dict(sorted(modules.items())), str(path.parent))


def _text(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (SyntaxError, UnicodeError) as error:
        raise ValueError(f"{path} is not Python source in UTF-8: {error}") from error


def _imports(source: str, package: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Every name that may be a module, wherever in the text it is imported."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # running it will say so, with the line
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            start += tuple(node.module.split(".")) if node.module else ()
            yield from ((*start, alias.name) for alias in node.names)


def rehearse(code: Code) -> None:
    """Load the file in a worker first. If that crashes, `run` raises in place of crashing too."""
    if (package := _package(code)) in sys.modules:
        return
    _CRASHES.pop(package, None)
    try:
        with isolation.Worker() as worker:
            worker.call(package, _load, code)
    except isolation.Crashed as crash:
        _CRASHES[package] = str(crash)


def _load(code: Code) -> None:
    with contextlib.suppress(Broken):  # `run` meets it again
        run(code)


def _package(code: Code) -> str:
    return STORED_PACKAGE + digest([code.layer.rpartition(":")[0], *code[1:]])[:12]


def run(code: Code) -> ModuleType:
    """The file as a module, which is run once in a process."""
    file, package = code.layer.rpartition(":")[0], _package(code)
    if package in _CRASHES:
        raise Broken(f"{file} failed to load: {_CRASHES[package]}")
    _PACKAGES.known[package] = code
    if _PACKAGES not in sys.meta_path:
        sys.meta_path.insert(0, _PACKAGES)
    with blamed(f"{file} failed to load"):
        return importlib.import_module(package)


class _Packages(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Each file is a package of its own, with its neighbours inside it. So two folders, or two
    versions of one, can each have their `utils.py`."""

    def __init__(self) -> None:
        self.known: dict[str, Code] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        package, _, inner = name.partition(".")
        if (code := self.known.get(package)) is None:
            return None
        stem = inner.replace(".", "/")
        folder = not inner or any(file.startswith(f"{stem}/") for file in code.modules)
        if not folder and f"{stem}.py" not in code.modules:
            return None
        file = f"{stem}/__init__.py" if folder else f"{stem}.py"
        found = (file, code.modules.get(file, "")) if inner else None
        file, source = found or (code.layer.rpartition(":")[0], code.source)
        origin = str(Path(code.folder, file))
        spec = importlib.machinery.ModuleSpec(
            name, self, origin=origin, loader_state=source, is_package=folder
        )
        spec.has_location = True
        return spec

    def exec_module(self, module: Any) -> None:
        package, path = module.__name__.partition(".")[0], module.__file__
        source = module.__spec__.loader_state
        beside = {file.split("/")[0].removesuffix(".py") for file in self.known[package].modules}

        def imported(
            name: str, scope: Any = None, local: Any = None, listed: Any = (), level: int = 0
        ) -> Any:
            if level or (top := name.partition(".")[0]) not in beside:
                return __import__(name, scope, local, listed, level)
            found = __import__(f"{package}.{name}", scope, local, listed)
            return found if listed else sys.modules[f"{package}.{top}"]

        if beside:
            module.__builtins__ = vars(builtins) | {"__import__": imported}
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))


_PACKAGES = _Packages()
