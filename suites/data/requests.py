"""A request for a user's own data: the files, and how to read them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from suites.core import messages

if TYPE_CHECKING:
    from suites.data.dataset import Dataset

FILES = ("edges", "nodes", "graph", "signals", "graphs", "smiles", "features", "graph_labels")
TABLES = ("edges", "nodes", "signals", "smiles", "graph-labels")
MARKS = ("point", "comma")
TARGETS = ("classes", "numbers", "labels")
_LABELLED = ("nodes", "graph", "signals", "smiles", "graph_labels")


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
    target: str | None = None
    missing: tuple[str, ...] = ()
    adjacency: bool = False
    two_sided: bool = False
    edge_features: tuple[str, ...] = ()
    features: Path | None = None
    graphs: Path | None = None
    graph_id: str | None = None
    graph_labels: Path | None = None
    smiles: Path | None = None

    def has_header(self, table: str) -> bool | None:
        """What --header says of one of TABLES; None if it was not given."""
        return table in self.header if self.header else None

    @property
    def has_labels(self) -> bool:
        """Whether a file is named that --label and --missing apply to."""
        return any(getattr(self, key) for key in _LABELLED)


def load(given: Mapping[str, Any]) -> Dataset:
    """Read the files that `given` names."""
    request = checked(given)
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
    **dict.fromkeys(("label", "id", "graph_id"), ("a column, as text", _is_text)),
    **dict.fromkeys(
        ("directed", "adjacency", "two_sided"), ("true or false", lambda v: isinstance(v, bool))
    ),
    "edge_columns": ("a list of 2 or 3 columns", lambda v: _is_list(v, _is_text, range(2, 4))),
    **dict.fromkeys(
        ("ignore", "edge_features"), ("a list of columns", lambda v: _is_list(v, _is_text))
    ),
    "missing": ("a list of words, as text", lambda v: _is_list(v, _is_text)),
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
    **dict.fromkeys(("label", "missing"), _LABELLED),
    "directed": ("edges", "graph", "graphs"),
    "id": ("nodes", "signals", "smiles"),
    "adjacency": ("edges",),
    "two_sided": ("edges",),
    **dict.fromkeys(("edge_features", "features"), ("edges", "graph")),
    "edge_columns": ("edges",),
    "shape": ("signals",),
    "neighbours": ("signals",),
}
_CLASHES = (
    ("graph", "edges"),
    ("signals", "nodes"),
    ("neighbours", "edges"),
    ("neighbours", "graph"),
    ("graphs", "smiles"),
    *itertools.product(("graphs", "smiles"), ("edges", "graph", "signals")),
    *itertools.product(("graphs",), ("ignore", "header", "decimal")),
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
            values[key] = Path(value) if key in FILES else plain
    for key, needs in _NEEDS.items():
        if key in values and values.keys().isdisjoint(needs):
            raise ValueError(f"{_flag(key)} needs {' or '.join(map(_flag, needs))}")
    for first, second in _CLASHES:
        if first in values and second in values:
            raise ValueError(f"give {_flag(first)} or {_flag(second)}, not both")
    if values.keys().isdisjoint(FILES):
        raise ValueError("no file is named: give --edges, --graph, --signals, --graphs or --smiles")
    for key in FILES:
        if (path := values.get(key)) and not (
            path.is_file() or (key == "graphs" and path.is_dir())
        ):
            fault = "is not a file" if path.exists() else "does not exist"
            hint = "; a folder of graphs goes to --graphs" * path.is_dir()
            raise ValueError(f"{_flag(key)}: {path} {fault}{hint}")
    return Request(**values)
