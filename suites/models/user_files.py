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
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any

from suites.config import model_names
from suites.config.spec import STORED_PACKAGE, Code
from suites.core.identity import digest
from suites.runtime import isolation
from suites.runtime.faults import Broken, blamed
from suites.runtime.provenance import OURS

# The packages whose loading ended a worker, each with the way in which it did.
_CRASHES: dict[str, str] = {}


def read(target: str) -> Code:
    """Read the file of FILE.py:CLASS, and every module beside it that it imports."""
    path = model_names.file_of(target)
    source, modules = _text(path), {}
    waiting = list(_imports(source, ()))
    while waiting:
        parts = waiting.pop()
        if not parts or parts[0] in (*OURS, *sys.stdlib_module_names):
            continue
        waiting.append(parts[:-1])
        stem = "/".join(parts)
        for name in (f"{stem}.py", f"{stem}/__init__.py"):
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
    """Yield the parts of each name that may be a module, wherever in the text it is imported."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # running it will say so, with the line
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            if node.module:
                start += tuple(node.module.split("."))
            yield from ((*start, alias.name) for alias in node.names)


def rehearse(code: Code) -> None:
    """Load the file in a worker first. If that crashes, `run` raises an error and doesn't try."""
    package = _package(code)
    if package in sys.modules:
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
    """Return a package name that differs for each file, and for each version of one."""
    contents = [_file_name(code), code.source, code.modules, code.folder]
    return STORED_PACKAGE + digest(contents)[:12]


def _file_name(code: Code) -> str:
    return code.layer.rpartition(":")[0]


def run(code: Code) -> ModuleType:
    """Return the file as a module. It is run once in a process."""
    file, package = _file_name(code), _package(code)
    if package in _CRASHES:
        raise Broken(f"{file} failed to load: {_CRASHES[package]}")
    _IMPORTER.codes[package] = code
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
    with blamed(f"{file} failed to load"):
        return importlib.import_module(package)


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports each file from its text, as a package that has the file's neighbours inside it.

    So two folders, or two versions of one, can each have their `utils.py`.
    """

    def __init__(self) -> None:
        self.codes: dict[str, Code] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        package, _, submodule = name.partition(".")
        if package not in self.codes:
            return None
        code, stem = self.codes[package], submodule.replace(".", "/")
        if not submodule:
            file, is_package = _file_name(code), True
        elif any(other.startswith(f"{stem}/") for other in code.modules):
            file, is_package = f"{stem}/__init__.py", True
        elif f"{stem}.py" in code.modules:
            file, is_package = f"{stem}.py", False
        else:
            return None
        source = code.modules.get(file, "") if submodule else code.source
        origin = str(Path(code.folder, file))
        spec = importlib.machinery.ModuleSpec(
            name, self, origin=origin, loader_state=source, is_package=is_package
        )
        spec.has_location = True
        return spec

    def exec_module(self, module: Any) -> None:
        package, path = module.__name__.partition(".")[0], module.__file__
        source = module.__spec__.loader_state
        files = self.codes[package].modules
        neighbours = {file.split("/")[0].removesuffix(".py") for file in files}
        if neighbours:
            module.__builtins__ = vars(builtins) | {"__import__": _redirecting(package, neighbours)}
        # Tracebacks and `inspect` then show this text, whatever the file holds by now.
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _redirecting(package: str, neighbours: set[str]) -> Callable[..., Any]:
    """Return an `__import__` that finds these top-level names inside the package."""

    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        if level or top not in neighbours:
            return __import__(name, globals, locals, fromlist, level)
        module = __import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]

    return import_


_IMPORTER = _Importer()
