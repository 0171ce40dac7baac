"""The flags that name a user's own data, for every command that takes some."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites import cli, messages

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


def add(parser: argparse.ArgumentParser) -> None:
    flag = parser.add_argument_group(
        "your own data", "A COLUMN is a name, in any letter case, or a position from 1."
    ).add_argument
    flag("--edges", metavar="FILE", help="a table of source, target and perhaps weight, or .mtx")
    flag("--nodes", metavar="FILE", help="a table with a row per vertex: id, label, features")
    flag("--graph", metavar="FILE", help="a whole graph: GraphML, GML or .npz")
    flag("--signals", metavar="FILE", help="a table with a row per sample, a column per vertex")
    flag("--label", metavar="COLUMN", help="the column or attribute to predict")
    flag("--directed", action="store_true", help="keep the direction of the edges")
    flag("--id", metavar="COLUMN", help="the column that names the vertices, or the samples")
    flag(
        "--edge-columns",
        type=cli.names,
        metavar="SOURCE,TARGET[,WEIGHT]",
        help="the columns of --edges to read",
    )
    flag("--ignore", type=cli.names, metavar="COLUMN,…", help="columns to leave out")
    flag(
        "--header",
        type=cli.names,
        metavar="TABLE,…",
        help=f"the tables that have a header: any of {', '.join(TABLES)}; or none",
    )
    flag("--decimal", choices=MARKS, help="the decimal mark of the tables")
    flag("--shape", type=_sizes, metavar="HxW", help="the columns of --signals are these pixels")
    flag(
        "--neighbours",
        type=cli.count,
        metavar="K",
        help="join each column of --signals to its K nearest (default: 8)",
    )


def given(options: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, as data that TOML can hold. Paths are absolute."""
    values = {field.name: getattr(options, field.name) for field in fields(Request)}
    return {
        key: str(Path(value).expanduser().absolute()) if key in FILES else value
        for key, value in values.items()
        if value is not None and value is not False
    }


def load(given: Mapping[str, Any]) -> Dataset:
    """Read the files that `given` names."""
    request = _checked(given)
    from suites.data.own import read

    return read(request)


def _sizes(text: str) -> list[int]:
    return [cli.count(size.strip()) for size in text.lower().replace("×", "x").split("x")]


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
