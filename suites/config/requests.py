"""A request for a user's own data: the files, and how to read them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from suites.config import fields
from suites.config.fields import SWITCH, Values, flag_of, is_path, is_text, key, list_of, one_of
from suites.core import messages

TABLES = ("edges", "nodes", "signals", "smiles", "graph-labels")
FILES = (*(table.replace("-", "_") for table in TABLES), "graph", "graphs", "features")
TARGETS = ("classes", "numbers", "labels")
_LABELLED = ("nodes", "graph", "signals", "smiles", "graph_labels")


def _is_frame(value: object) -> bool:
    """Say whether it is a DataFrame, without importing pandas."""
    return hasattr(value, "iloc") and hasattr(value, "columns")


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_header(value: object) -> bool:
    return list_of("", TABLES.__contains__).accepts(value) or value in (["none"], ("none",))


def _sizes(text: str) -> list[int]:
    return [fields.count(size.strip()) for size in text.lower().replace("×", "x").split("x")]


_PATH = Values("a path", is_path)
_TABLE = Values("a path", lambda value: is_path(value) or _is_frame(value))
_NAME = Values("a name, as text", is_text)
_COLUMN = Values("a column, as text", is_text)
_COLUMNS = list_of("a list of columns", is_text)
_WORDS = list_of("a list of words, as text", is_text)


@dataclass(frozen=True)
class Request:
    """The flags for a user's own data, once checked. A table is a path or a DataFrame."""

    edges: Any = key(
        _TABLE, None, "FILE", "a table of source, target and perhaps weight; .sif or .mtx"
    )
    nodes: Any = key(_TABLE, None, "FILE", "a table with a row per vertex: id, label, features")
    graph: Path | None = key(
        _PATH, None, "FILE", "a whole graph: GraphML, GEXF, GML, Pajek or .npz"
    )
    signals: Any = key(_TABLE, None, "FILE", "a table with a row per sample, a column per vertex")
    graphs: Path | None = key(_PATH, None, "PATH", "many graphs: a TU or OGB folder, or its zip")
    smiles: Any = key(_TABLE, None, "FILE", "a table with a row per molecule, or .sdf")
    graph_id: str | None = key(
        _COLUMN, None, "COLUMN", "--edges and --nodes hold many graphs, named here"
    )
    graph_labels: Any = key(_TABLE, None, "FILE", "for --graph-id, a table with a row per graph")
    features: Path | None = key(
        _PATH, None, "FILE", "JSON with a list of feature ids for each vertex"
    )
    name: str | None = key(
        _NAME, None, "NAME", "what the tables call this data set (default: its file's name)"
    )
    label: str | None = key(
        _COLUMN,
        None,
        "COLUMN,…",
        "the columns or attributes to predict (default: one called label or class, or the second "
        "of two without a header)",
    )
    target: str | None = key(
        one_of(*TARGETS), None, help="what they hold (default: told from the values)"
    )
    missing: tuple[str, ...] = key(
        _WORDS,
        (),
        "WORD,…",
        "what means no label, in place of NA, -1 and the like; 'empty' for empty cells alone, and "
        "'text' for every word in a column of numbers. Write a leading minus as --missing=-1,NA",
    )
    split: str | None = key(
        _COLUMN, None, "COLUMN", "the column that says train, validation or test"
    )
    directed: bool = key(SWITCH, False, help="keep the direction of a table's or matrix's edges")
    undirected: bool = key(SWITCH, False, help="drop the direction, whatever the file says")
    id: str | None = key(
        _COLUMN,
        None,
        "COLUMN",
        "the column that names the vertices, samples or molecules (default: one such as id or "
        "node; in a table of vertices, else the first)",
    )
    edge_columns: tuple[str, ...] = key(
        list_of("a list of 2 or 3 columns", is_text, range(2, 4)),
        (),
        "SOURCE,TARGET[,WEIGHT]",
        "the columns of --edges to read (default: such as source and target, or from and to)",
    )
    edge_features: tuple[str, ...] = key(
        _COLUMNS, (), "COLUMN,…", "the columns or attributes of the edges that are features"
    )
    adjacency: bool = key(
        SWITCH, False, help="--edges is a square matrix, or each row a vertex and its neighbours"
    )
    two_sided: bool = key(
        SWITCH,
        False,
        help="the sources and targets of --edges are different kinds of vertex, such as users and "
        "items, each with its own ids",
    )
    one_sided: bool = key(SWITCH, False, help="sources and targets share one set of ids")
    id_type: str | None = key(
        one_of("text", "number"), None, help="whether the ids 2 and 2.0 are two vertices, or one"
    )
    ignore: tuple[str, ...] = key(_COLUMNS, (), "COLUMN,…", "columns that are not features")
    allow: tuple[str, ...] = key(
        _COLUMNS,
        (),
        "COLUMN,…",
        "columns to train on, though they give the label away or have many words",
    )
    partial_features: bool = key(SWITCH, False, help="--features may lack most vertices")
    sheet: tuple[str, ...] = key(
        _WORDS,
        (),
        "NAME,…",
        "the sheet of a workbook, or one for each table, as in edges=Links,nodes=People",
    )
    header: tuple[str, ...] = key(
        Values(f"a list of any of {', '.join(TABLES)}, or of none alone", _is_header, fields.names),
        (),
        "TABLE,…",
        f"the tables that have a header: any of {', '.join(TABLES)}; or none",
    )
    decimal: str | None = key(one_of("point", "comma"), None, help="the decimal mark of the tables")
    shape: tuple[int, ...] = key(
        list_of("a list of 1 or 2 positive sizes", _is_count, range(1, 3), _sizes),
        (),
        "HxW",
        "the columns of --signals are these pixels",
    )
    neighbours: int | None = key(
        Values("a positive whole number", _is_count, fields.count),
        None,
        "K",
        "join each column of --signals to its K nearest (default: 8)",
    )

    def table(self, role: str) -> Any:
        """Return the file or DataFrame of one of TABLES, or None."""
        return getattr(self, role.replace("-", "_"))

    def sheet_of(self, role: str) -> str | None:
        """Return the name that --sheet gives for this table, as TABLE=NAME or for all as NAME."""
        for_role = [
            text.removeprefix(f"{role}=") for text in self.sheet if text.startswith(f"{role}=")
        ]
        shared = [text for text in self.sheet if text.partition("=")[0] not in TABLES]
        return next(iter(for_role + shared), None)

    def has_header(self, table: str) -> bool | None:
        """Return what --header says of one of TABLES, or None if it was not given."""
        return table in self.header if self.header else None

    @property
    def has_labels(self) -> bool:
        """Whether a file is named that --label and --missing apply to."""
        return any(getattr(self, name) is not None for name in _LABELLED)


KEYS = fields.keys_of(Request)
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


def checked(flags: Mapping[str, Any]) -> Request:
    """Return the request, or raise a ValueError that names the flag at fault."""
    if not isinstance(flags, Mapping):
        raise ValueError(f"own data must be a table of settings, got {flags!r}")
    values: dict[str, Any] = {}
    for name, value in flags.items():
        if name not in KEYS:
            raise messages.unknown("data setting", str(name), KEYS)
        if not KEYS[name].values.accepts(value):
            raise ValueError(f"{flag_of(name)} must be {KEYS[name].values.wanted}, got {value!r}")
        if name in FILES and is_path(value):
            values[name] = Path(value)
        elif value is not False:
            values[name] = tuple(value) if isinstance(value, list) else value
    _require_agreement(values)
    _require_files(values)
    return Request(**values)


def _require_agreement(values: Mapping[str, Any]) -> None:
    for name, needs in _NEEDS.items():
        if name in values and values.keys().isdisjoint(needs):
            raise ValueError(f"{flag_of(name)} needs {' or '.join(map(flag_of, needs))}")
    for first, second in _CLASHES:
        if first in values and second in values:
            raise ValueError(f"give {flag_of(first)} or {flag_of(second)}, not both")


def _require_files(values: Mapping[str, Any]) -> None:
    if values.keys().isdisjoint(FILES):
        raise ValueError("no file is named: give --edges, --graph, --signals, --graphs or --smiles")
    for name in FILES:
        path = values.get(name)
        if not isinstance(path, Path) or path.is_file() or (name == "graphs" and path.is_dir()):
            continue
        fault = "is not a file" if path.exists() else "does not exist"
        hint = "; a folder of graphs goes to --graphs" if path.is_dir() else ""
        raise ValueError(f"{flag_of(name)}: {path} {fault}{hint}")


def carried_over(earlier: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """Add to the `new` flags those of an `earlier` request that still go with them."""
    flags = dict(new)
    # The files come first, since the other flags need them.
    for name in dict.fromkeys(["edges", "graph", *FILES, "graph_id", *earlier]):
        clashes = any(name in pair and not flags.keys().isdisjoint(pair) for pair in _CLASHES)
        has_what_it_needs = name not in _NEEDS or not flags.keys().isdisjoint(_NEEDS[name])
        if name in earlier and name not in flags and has_what_it_needs and not clashes:
            flags[name] = earlier[name]

    # These describe particular files, so they hold only for a table that is read again.
    read_again = [role for role in TABLES if role.replace("-", "_") in flags.keys() - new.keys()]
    if not read_again:
        for name in {"header", "decimal", "sheet"} - new.keys():
            flags.pop(name, None)
    elif "sheet" in earlier and not new.keys().isdisjoint(FILES):
        sheets = {role: Request(sheet=earlier["sheet"]).sheet_of(role) for role in read_again}
        earlier_sheets = [f"{role}={sheet}" for role, sheet in sheets.items() if sheet]
        flags["sheet"] = [*new.get("sheet", ()), *earlier_sheets]
    return {name: value for name, value in flags.items() if name != "sheet" or value}
