"""A request for a user's own data: the files, and how to read them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from suites.core import messages

TABLES = ("edges", "nodes", "signals", "smiles", "graph-labels")
FILES = (*(table.replace("-", "_") for table in TABLES), "graph", "graphs", "features")
ID_TYPES = ("text", "number")
MARKS = ("point", "comma")
TARGETS = ("classes", "numbers", "labels")
_LABELLED = ("nodes", "graph", "signals", "smiles", "graph_labels")


@dataclass(frozen=True)
class Request:
    """The flags, checked. A field has the name of its flag. A table is a path or a DataFrame."""

    edges: Any = None
    nodes: Any = None
    graph: Path | None = None
    signals: Any = None
    label: str | None = None
    directed: bool = False
    id: str | None = None
    edge_columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    header: tuple[str, ...] = ()
    decimal: str | None = None
    shape: tuple[int, ...] = ()
    neighbours: int | None = None
    target: str | None = None
    missing: tuple[str, ...] = ()
    adjacency: bool = False
    two_sided: bool = False
    edge_features: tuple[str, ...] = ()
    features: Path | None = None
    graphs: Path | None = None
    graph_id: str | None = None
    graph_labels: Any = None
    smiles: Any = None
    undirected: bool = False
    one_sided: bool = False
    split: str | None = None
    allow: tuple[str, ...] = ()
    sheet: tuple[str, ...] = ()
    id_type: str | None = None
    partial_features: bool = False

    def table(self, role: str) -> Any:
        """Return the file or DataFrame of one of TABLES, or None."""
        return getattr(self, role.replace("-", "_"))

    def sheet_of(self, role: str) -> str | None:
        """Return the name that --sheet gives for this table, as TABLE=NAME or for all as NAME."""
        own = [text.removeprefix(f"{role}=") for text in self.sheet if text.startswith(f"{role}=")]
        shared = [text for text in self.sheet if text.partition("=")[0] not in TABLES]
        return next(iter(own + shared), None)

    def has_header(self, table: str) -> bool | None:
        """What --header says of one of TABLES; None if it was not given."""
        return table in self.header if self.header else None

    @property
    def has_labels(self) -> bool:
        """Whether a file is named that --label and --missing apply to."""
        return any(getattr(self, key) is not None for key in _LABELLED)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_path(value: object) -> bool:
    return _is_text(value) or isinstance(value, Path)


def _is_frame(value: object) -> bool:
    """This module is imported before pandas is."""
    return hasattr(value, "iloc") and hasattr(value, "columns")


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_list(value: object, each: Any, lengths: range = range(1, 2**31)) -> bool:
    return isinstance(value, list | tuple) and len(value) in lengths and all(map(each, value))


_EXPECTED: dict[str, tuple[str, Any]] = {
    **dict.fromkeys(FILES, ("a path", _is_path)),
    **dict.fromkeys(FILES[: len(TABLES)], ("a path", lambda v: _is_path(v) or _is_frame(v))),
    **dict.fromkeys(("label", "id", "graph_id", "split"), ("a column, as text", _is_text)),
    **dict.fromkeys(
        ("directed", "undirected", "adjacency", "two_sided", "one_sided", "partial_features"),
        ("true or false", lambda v: isinstance(v, bool)),
    ),
    "edge_columns": ("a list of 2 or 3 columns", lambda v: _is_list(v, _is_text, range(2, 4))),
    **dict.fromkeys(
        ("ignore", "allow", "edge_features"), ("a list of columns", lambda v: _is_list(v, _is_text))
    ),
    **dict.fromkeys(
        ("missing", "sheet"), ("a list of words, as text", lambda v: _is_list(v, _is_text))
    ),
    "id_type": (" or ".join(ID_TYPES), ID_TYPES.__contains__),
    "target": (" or ".join(TARGETS), TARGETS.__contains__),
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
    "graph_labels": ("graph_id",),
    "graph_id": ("edges",),
    "label": _LABELLED,
    **dict.fromkeys(("directed", "undirected"), ("edges", "graph", "graphs")),
    "partial_features": ("features",),
    "id": ("nodes", "signals", "smiles"),
    **dict.fromkeys(("adjacency", "two_sided", "one_sided", "id_type"), ("edges",)),
    **dict.fromkeys(("edge_features", "features"), ("edges", "graph")),
    "edge_columns": ("edges",),
    "shape": ("signals",),
    "neighbours": ("signals",),
}
_CLASHES = (
    ("graph", "edges"),
    ("directed", "undirected"),
    ("two_sided", "one_sided"),
    ("signals", "nodes"),
    ("neighbours", "edges"),
    ("neighbours", "graph"),
    ("graphs", "smiles"),
    *itertools.product(("graphs", "smiles"), ("edges", "graph", "signals")),
    *itertools.product(("graphs",), ("ignore", "allow", "split", "header", "decimal", "sheet")),
    *itertools.product(("adjacency",), ("edge_columns", "edge_features", "graph_id")),
    *itertools.product(("two_sided",), ("signals", "graph_id")),
    *itertools.combinations(("signals", "features", "graph_id"), 2),
)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")


def checked(given: Mapping[str, Any]) -> Request:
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
            values[key] = Path(value) if key in FILES and _is_path(value) else plain
    for key, needs in _NEEDS.items():
        if key in values and values.keys().isdisjoint(needs):
            raise ValueError(f"{_flag(key)} needs {' or '.join(map(_flag, needs))}")
    for first, second in _CLASHES:
        if first in values and second in values:
            raise ValueError(f"give {_flag(first)} or {_flag(second)}, not both")
    if values.keys().isdisjoint(FILES):
        raise ValueError("no file is named: give --edges, --graph, --signals, --graphs or --smiles")
    for key in FILES:
        path = values.get(key)
        if isinstance(path, Path) and not (path.is_file() or (key == "graphs" and path.is_dir())):
            fault = "is not a file" if path.exists() else "does not exist"
            hint = "; a folder of graphs goes to --graphs" * path.is_dir()
            raise ValueError(f"{_flag(key)}: {path} {fault}{hint}")
    return Request(**values)


def carried_over(earlier: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Add to the `given` flags those of an `earlier` request that still go with them."""
    flags = dict(given)
    # The files come first, since the other flags need them.
    for key in dict.fromkeys(["edges", "graph", *FILES, "graph_id", *earlier]):
        clashes = any(key in pair and not flags.keys().isdisjoint(pair) for pair in _CLASHES)
        has_what_it_needs = key not in _NEEDS or not flags.keys().isdisjoint(_NEEDS[key])
        if key in earlier and key not in flags and has_what_it_needs and not clashes:
            flags[key] = earlier[key]

    # These describe particular files, so they hold only for a table that is read again.
    again = [role for role in TABLES if role.replace("-", "_") in flags.keys() - given.keys()]
    for key in {"header", "decimal", "sheet"} - given.keys():
        if not again:
            flags.pop(key, None)
    if again and "sheet" in earlier and not given.keys().isdisjoint(FILES):
        sheets = {role: Request(sheet=earlier["sheet"]).sheet_of(role) for role in again}
        kept = [f"{role}={name}" for role, name in sheets.items() if name]
        flags["sheet"] = [*given.get("sheet", ()), *kept]
    return {key: value for key, value in flags.items() if key != "sheet" or value}
