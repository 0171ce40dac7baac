"""A request for a user's own data: the files, and how to read them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites.core import messages

if TYPE_CHECKING:
    from suites.data.dataset import Dataset

FILES = ("edges", "nodes", "graph", "signals")
TABLES = ("edges", "nodes", "signals")
MARKS = ("point", "comma")


@dataclass(frozen=True)
class Request:
    """The flags, checked. A field has the name of its flag."""

    edges: Path | None = None
    nodes: Path | None = None
    graph: Path | None = None
    signals: Path | None = None
    label: str | None = None
    directed: bool = False
    id: str | None = None
    edge_columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    decimal: str | None = None
    shape: tuple[int, ...] = ()
    neighbours: int | None = None

    def has_header(self, table: str) -> bool | None:
        """What --header says of one of TABLES; None if it was not given."""
        return table in self.header if self.header else None


def load(given: Mapping[str, Any]) -> Dataset:
    """Read the files that `given` names."""
    request = _checked(given)
    from suites.data.own import read

    return read(request)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_list(value: object, each: Any, lengths: range = range(1, 2**31)) -> bool:
    return isinstance(value, list | tuple) and len(value) in lengths and all(map(each, value))


_EXPECTED: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(FILES, ("a path", lambda v: _is_text(v) or isinstance(v, Path))),
    **dict.fromkeys(("label", "id"), ("a column, as text", _is_text)),
    "directed": ("true or false", lambda v: isinstance(v, bool)),
    "edge_columns": ("a list of 2 or 3 columns", lambda v: _is_list(v, _is_text, range(2, 4))),
    "ignore": ("a list of columns", lambda v: _is_list(v, _is_text)),
    "header": (
        f"a list of any of {', '.join(TABLES)}, or of none alone",
        lambda v: _is_list(v, TABLES.__contains__) or v in (["none"], ("none",)),
    ),
    "decimal": (" or ".join(MARKS), MARKS.__contains__),
    "shape": ("a list of 1 or 2 positive sizes", lambda v: _is_list(v, _is_count, range(1, 3))),
    "neighbours": ("a positive whole number", _is_count),
}
# A flag is refused where it would do nothing, and where another says the opposite.
_NEEDS = {
    "nodes": ("edges", "graph"),
    "label": ("nodes", "graph", "signals"),
    "directed": ("edges", "graph"),
    "id": ("nodes", "signals"),
    "edge_columns": ("edges",),
    "shape": ("signals",),
    "neighbours": ("signals",),
}
_CLASHES = (
    ("graph", "edges"),
    ("signals", "nodes"),
    ("neighbours", "edges"),
    ("neighbours", "graph"),
)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def _checked(given: Mapping[str, Any]) -> Request:
    if not isinstance(given, Mapping):
        raise ValueError(f"own data must be a table of settings, got {given!r}")
    values: dict[str, Any] = {}
    for key, value in given.items():
        if key not in _EXPECTED:
            raise messages.unknown("data setting", str(key), _EXPECTED)
        expected, fits = _EXPECTED[key]
        if not fits(value):
            raise ValueError(f"{_flag(key)} must be {expected}, got {value!r}")
        if value is not False:
            plain = tuple(value) if isinstance(value, list) else value
            values[key] = Path(value) if key in FILES else plain
    for key, needs in _NEEDS.items():
        if key in values and values.keys().isdisjoint(needs):
            raise ValueError(f"{_flag(key)} needs {' or '.join(map(_flag, needs))}")
    for first, second in _CLASHES:
        if first in values and second in values:
            raise ValueError(f"give {_flag(first)} or {_flag(second)}, not both")
    if values.keys().isdisjoint(FILES):
        raise ValueError("no file is named: give --edges, --graph or --signals")
    for key in FILES:
        if key in values and not values[key].is_file():
            fault = "is not a file" if values[key].exists() else "does not exist"
            raise ValueError(f"{_flag(key)}: {values[key]} {fault}")
    return Request(**values)
