"""Classes, functions and other objects that a Python caller hands over, which have no file.

Each goes by python:NAME#MARK. The mark is a hash of the object pickled by value, with all of the
user's code that it refers to, so a rerun reuses a trial only if none of that has changed.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import os
import re
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from suites.config.model_names import PYTHON
from suites.config.spec import Spec
from suites.core import storage
from suites.core.identity import digest
from suites.runtime import faults
from suites.store import migrate

# What PyG compiles into a class when the first instance is made.
_COMPILED = re.compile(r"_(orig|jinja)_(propagate|edge_updater)")
_GENERATED_METHODS = ("propagate", "collect", "edge_updater", "edge_collect")
_TOKEN = re.compile(rf"{PYTHON}.*#([0-9a-f]{{16}})")
_OBJECTS: dict[str, Any] = {}
_PICKLES: dict[str, bytes] = {}


def hold(value: Any) -> str:
    """The text that stands for it. One that can't be pickled gets a new mark each time."""
    try:
        content = _pickled(value)
        mark = hashlib.sha256(content).hexdigest()[:16]
        _PICKLES[mark] = content
    except Exception:
        mark = uuid.uuid4().hex[:16]
    _OBJECTS[mark] = value
    name = re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__))
    return f"{PYTHON}{name}#{mark}"


def get(value: Any) -> Any:
    """The object that this text stands for. Any other value is returned as it is."""
    if not (mark := _mark(value)):
        return value
    name = value.partition("#")[0]
    if mark not in _OBJECTS and mark not in _PICKLES:
        raise ValueError(
            f"the code of {name} is missing: it was handed to suites.compare as a Python object, "
            "and the results hold no copy of it"
        )
    if mark not in _OBJECTS:
        with faults.blamed(f"the stored copy of {name} failed to load"):
            _OBJECTS[mark] = migrate.unpickled(_PICKLES[mark])
    return _OBJECTS[mark]


def token(layer: str, source: str) -> str:
    """A spec holds the mark as its source."""
    return f"{layer}#{source.removeprefix('# ')}"


def marks(spec: Spec) -> list[str]:
    named = token(spec.layer, spec.source), *spec.options.values()
    return [mark for value in named if (mark := _mark(value))]


def is_users(spec: Spec) -> bool:
    """Whether building its network runs code that was stored with the results."""
    return bool(spec.source or marks(spec))


def needs_worker(spec: Spec) -> bool:
    """Say whether it has a user's code, and another process can have all of that."""
    return is_users(spec) and can_travel(spec)


def can_travel(spec: Spec) -> bool:
    """Say whether workers are allowed, and every object that was handed over could be pickled."""
    allowed = os.environ.get("THETASX_WORKER") != "0"
    return allowed and all(mark in _PICKLES for mark in marks(spec))


def owner(spec: Spec) -> str:
    """Return a name for all of the user's code in this layer. Built-in layers share one."""
    return digest([list(spec.code) if spec.source else "", marks(spec)])


def _mark(value: Any) -> str:
    return found[1] if isinstance(value, str) and (found := _TOKEN.fullmatch(value)) else ""


def pickles(spec: Spec) -> dict[str, bytes]:
    """What `receive` needs, in another process."""
    return {mark: _PICKLES[mark] for mark in marks(spec) if mark in _PICKLES}


def receive(contents: dict[str, bytes]) -> None:
    _PICKLES.update(contents)


def save(folder: Path, spec: Spec) -> None:
    for mark, content in pickles(spec).items():
        if not (path := folder / f"{mark}.pkl").exists():
            storage.write(path, content)


def recall(folder: Path) -> None:
    """Nothing is run until `get`. A damaged file counts as none."""
    for path in folder.glob("*.pkl"):
        if hashlib.sha256(content := path.read_bytes()).hexdigest()[:16] == path.stem:
            _PICKLES[path.stem] = content


def _pickled(value: Any) -> bytes:
    import cloudpickle

    class Lasting(cloudpickle.Pickler):
        """The same bytes before and after a class is used, and in any process."""

        def reducer_override(self, obj: Any) -> Any:
            reduced = super().reducer_override(obj)
            if reduced is NotImplemented or reduced[0].__name__ != "_make_skeleton_class":
                return reduced
            make, (kind, name, bases, start, _, extra), (members, slots), *rest = reduced
            # PyG looks a class's module up, and only this one is sure to be there.
            home = {"__module__": "__main__"}
            members = {k: v for k, v in members.items() if not _compiled(k, v)} | home
            return make, (kind, name, bases, start | home, None, extra), (members, slots), *rest

    with _by_value(cloudpickle):
        Lasting(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def _compiled(name: str, member: Any) -> bool:
    home = getattr(member, "__module__", None) or ""
    replaced = name in _GENERATED_METHODS and home.endswith(faults.GENERATED)
    return replaced or bool(_COMPILED.fullmatch(name))


@contextlib.contextmanager
def _by_value(cloudpickle: Any) -> Iterator[None]:
    already = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            named = getattr(module, "__name__", None) == name and name not in already
            if named and _is_users_module(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_users_module(name: str, module: Any) -> bool:
    """That includes one that was made in memory, which no other process could import."""
    members = getattr(module, "__dict__", {})
    if file := members.get("__file__"):
        return str(file).endswith(".py") and faults.is_users(name, str(file))
    return isinstance(module, ModuleType) and members.get("__spec__") is None and "." not in name
