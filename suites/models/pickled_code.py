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
from suites.runtime import faults, provenance
from suites.store import migrate

# What PyG compiles into a class when the first instance is made.
_COMPILED = re.compile(r"_(orig|jinja)_(propagate|edge_updater)")
_GENERATED_METHODS = ("propagate", "collect", "edge_updater", "edge_collect")
_TOKEN = re.compile(rf"{PYTHON}.*#([0-9a-f]{{16}})")
# By mark, the objects of this process and their pickles.
_OBJECTS: dict[str, Any] = {}
_PICKLES: dict[str, bytes] = {}


def hold(value: Any) -> str:
    """Keep an object, and return the text that stands for it.

    One that can't be pickled gets a new mark each time.
    """
    try:
        content = pickled(value)
        mark = _hash(content)
        _PICKLES[mark] = content
    except Exception:
        mark = uuid.uuid4().hex[:16]
    _OBJECTS[mark] = value
    name = re.sub(r"\W", "", getattr(value, "__name__", type(value).__name__))
    return f"{PYTHON}{name}#{mark}"


def get(value: Any) -> Any:
    """Return the object that this text stands for. Any other value is returned as it is."""
    mark = _mark(value)
    if not mark:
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
    """Return python:NAME#MARK from a spec's layer and source. The source holds the mark."""
    return f"{layer}#{source.removeprefix('# ')}"


def marks(spec: Spec) -> list[str]:
    """Return the marks of the objects that a spec refers to, as its model or as options."""
    values = token(spec.layer, spec.source), *spec.options.values()
    return list(filter(None, map(_mark, values)))


def is_users(spec: Spec) -> bool:
    """Say whether building its network runs code that was stored with the results."""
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
    """Return the MARK of the text python:NAME#MARK, or "" for any other value."""
    match = _TOKEN.fullmatch(value) if isinstance(value, str) else None
    return match[1] if match else ""


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def pickles(spec: Spec) -> dict[str, bytes]:
    """Return the pickles of a spec's objects, for `receive` in another process."""
    return {mark: _PICKLES[mark] for mark in marks(spec) if mark in _PICKLES}


def receive(contents: dict[str, bytes]) -> None:
    """Keep the pickles that another process sent. Nothing is run until `get`."""
    _PICKLES.update(contents)


def save(folder: Path, spec: Spec) -> None:
    """Write the pickles of a spec's objects into a folder, for `recall`."""
    for mark, content in pickles(spec).items():
        path = folder / f"{mark}.pkl"
        if not path.exists():
            storage.write(path, content)


def recall(folder: Path) -> None:
    """Read the pickles that `save` wrote, and skip damaged ones. Nothing is run until `get`."""
    for path in folder.glob("*.pkl"):
        content = path.read_bytes()
        if _hash(content) == path.stem:
            _PICKLES[path.stem] = content


def pickled(value: Any) -> bytes:
    import cloudpickle

    class StablePickler(cloudpickle.Pickler):
        """A pickler that gives the same bytes before and after a class is used, in any process."""

        def reducer_override(self, obj: Any) -> Any:
            reduced = super().reducer_override(obj)
            if reduced is NotImplemented or reduced[0].__name__ != "_make_skeleton_class":
                return reduced
            return _stable_class(*reduced)

    buffer = io.BytesIO()
    with _users_modules_by_value(cloudpickle):
        StablePickler(buffer).dump(value)
    return buffer.getvalue()


def _stable_class(make: Any, arguments: Any, state: Any, *rest: Any) -> tuple[Any, ...]:
    """Rewrite cloudpickle's recipe for a class, without its random id and what PyG has added."""
    metaclass, name, bases, namespace, _random_id, extra = arguments
    members, slots = state
    # PyG looks a class's module up, and only this one is sure to be there.
    in_main = {"__module__": "__main__"}
    members = {key: member for key, member in members.items() if not _is_added_by_pyg(key, member)}
    arguments = metaclass, name, bases, namespace | in_main, None, extra
    return make, arguments, (members | in_main, slots), *rest


def _is_added_by_pyg(name: str, member: Any) -> bool:
    module = getattr(member, "__module__", None) or ""
    is_generated = name in _GENERATED_METHODS and module.endswith(provenance.GENERATED)
    return is_generated or bool(_COMPILED.fullmatch(name))


@contextlib.contextmanager
def _users_modules_by_value(cloudpickle: Any) -> Iterator[None]:
    """Have the code of a user's modules pickled, and not just their names."""
    registered = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            is_alias = getattr(module, "__name__", None) != name
            if not is_alias and name not in registered and _is_users_module(name, module):
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _is_users_module(name: str, module: Any) -> bool:
    """Say whether a module is a user's file, or was made in memory and so can't be imported."""
    members = getattr(module, "__dict__", {})
    if file := members.get("__file__"):
        return str(file).endswith(".py") and provenance.is_users(name, str(file))
    return isinstance(module, ModuleType) and members.get("__spec__") is None and "." not in name
