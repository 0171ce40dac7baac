"""From a model's name, or a user's `file.py:Class`, to a layer."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import inspect
import linecache
import sys
import tokenize
import types
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from suites.core.messages import unknown
from unified import Graph, Layer, layers

CORE = ("fc", "conv", "chebnet", "gcn", "gat", "tagcn")
# Classes that a Python caller has handed over, by name, each with a unique mark.
Held = dict[str, tuple[type[Layer], str]]
_HELD: Held = {}


class Unsuited(ValueError):
    """This model doesn't apply to this data: its row is skipped, with the message as the reason."""


def is_file(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def absolute(name: str) -> str:
    """With a layer file's whole path, so that a saved experiment reruns from any folder."""
    return str(Path(name).absolute()) if is_file(name) and name not in _HELD else name


@contextlib.contextmanager
def named(models: Iterable[str | type[Layer]]) -> Iterator[list[str]]:
    """A name for each model, which `resolve` knows inside the block.

    A class from a notebook has no text to hash. It gets a mark instead, so that no earlier trial
    is mistaken for one of its own.
    """
    names, held = [], Held()
    built_in = {cls: name for name, cls in layers.REGISTRY.items()}
    for model in models:
        if isinstance(model, str):
            names.append(model)
        elif not (isinstance(model, type) and issubclass(model, Layer)):
            raise ValueError(f"a model is a name or a subclass of unified.Layer, got {model!r}")
        elif model in built_in:
            names.append(built_in[model])
        else:
            names.append(name := f"python:{model.__name__}")
            if held.setdefault(name, (model, f"# {uuid.uuid4()}"))[0] is not model:
                raise ValueError(f"two layers are called {model.__name__}: rename one")
    with holding(held):
        yield names


def held() -> Held:
    return dict(_HELD)


@contextlib.contextmanager
def holding(classes: Held) -> Iterator[None]:
    _HELD.update(classes)
    try:
        yield
    finally:
        for name in classes:
            _HELD.pop(name, None)


def expand(names: list[str], everything: list[str] | None = None) -> list[str]:
    """The names in lower case, with `all` and `core` spelled out."""
    groups = {"all": list(layers.REGISTRY) if everything is None else everything, "core": CORE}
    lowered = [name if is_file(name) else name.lower() for name in names]
    return list(dict.fromkeys(one for name in lowered for one in groups.get(name, [name])))


def source_of(name: str) -> str:
    """The text of the file in `file.py:Class`; nothing for a built-in model."""
    if not is_file(name):
        return ""
    if name in _HELD:
        return _HELD[name][1]
    if name.endswith(".py"):
        raise ValueError(f"name the class too, as in {name}:MyLayer")
    path = Path(name.rpartition(":")[0])
    if not path.is_file():
        raise ValueError(f"no such layer file: {path}")
    try:
        with tokenize.open(path) as file:
            return file.read()
    except (SyntaxError, UnicodeError) as error:
        raise ValueError(f"{path} is not Python source in UTF-8: {error}") from error


def resolve(name: str, source: str | None = None) -> type[Layer]:
    """The layer's class. `source` stands in for a user's file, on a machine that lacks it."""
    if not is_file(name):
        if name not in layers.REGISTRY:
            raise unknown("model", name, [*layers.REGISTRY, "FILE.py:CLASS"])
        return layers.REGISTRY[name]
    if name in _HELD:
        return _HELD[name][0]
    path, _, wanted = name.rpartition(":")
    module = _execute(path, source_of(name) if source is None else source)
    found = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Layer) and value is not Layer
    }
    if not found:
        raise ValueError(f"{path} defines no subclass of unified.Layer")
    if wanted not in found:
        raise unknown(f"layer in {path}", wanted, found)
    return found[wanted]


@functools.cache
def _execute(path: str, source: str) -> types.ModuleType:
    name = f"thetasx_user_{hashlib.sha256(source.encode()).hexdigest()[:12]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = path
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    return module


def takes(cls: type[Layer], option: str) -> bool:
    return option in inspect.signature(cls).parameters


def build(
    cls: type[Layer], p: int, q: int, graph: Graph, shape: tuple[int, ...] | None, **options: Any
) -> Layer:
    """A layer from p channels to q on this graph, given those of the options that it takes.

    Heads share the q channels between them, and an image keeps its size. FC has no channels: it
    joins all of the graph's p · vertices inputs to its q · vertices outputs.
    """
    if takes(cls, "shape"):
        if shape is None:
            raise Unsuited(
                "a convolution needs vertices on a regular grid, and this graph has none"
            )
        options |= {"shape": shape, "padding": "same"}
    if issubclass(cls, layers.FC):
        p, q = p * graph.num_vertices, q * graph.num_vertices
    given = {
        k: v for k, v in {**options, "graph": graph}.items() if v is not None and takes(cls, k)
    }
    if q % given.get("heads", 1):
        raise Unsuited(f"{given['heads']} heads can't share a width of {q}")
    arguments = p, q // given.get("heads", 1)
    try:
        inspect.signature(cls).bind(*arguments, **given)
    except TypeError as error:
        call = f"{cls.__name__}(in_channels, out_channels)"
        raise ValueError(f"a layer must be callable as {call}: {error}") from error
    return cls(*arguments, **given)
