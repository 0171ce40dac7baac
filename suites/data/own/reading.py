"""From the files of a request to a data set: vertices or signals to classify."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from suites.data import structure
from suites.data.dataset import Dataset, Split
from suites.data.own import edge_table, features, gml, graphml, labels, matrix_market, roles
from suites.data.own.arrays import read_npz
from suites.data.own.delimited import suffix
from suites.data.own.edges import Edges
from suites.data.own.sheets import PICKLES, open_sheet
from suites.data.own.table import Sheet, Table, fold
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request
from unified import Graph

WHOLE_GRAPHS = {".graphml": graphml.read, ".xml": graphml.read, ".gml": gml.read}
NEIGHBOURS = 8


def read(request: Request) -> Dataset:
    notes: list[str] = []
    path = request.graph or request.edges
    if path and suffix(path) == ".npz":
        if request.nodes or request.signals or request.ignore or request.edge_columns:
            raise ValueError(f"{path} is a whole data set: only --label and --directed go with it")
        return read_npz(path, _name(path), request.directed, label=request.label)
    edges, attributes = _edges(path, request, notes) if path else (None, None)
    if attributes is not None and attributes.columns and (request.nodes or request.signals):
        notes.append(f"left out the graph's vertex attributes {listed(attributes.columns)}")
    if request.signals:
        return _signals(request.signals, request, edges, notes)
    assert path is not None
    assert edges is not None
    columns = None
    if request.nodes:
        columns, ids = _nodes(request, edges, notes)
        edges = edges.onto(ids, str(request.nodes), notes)
    elif attributes is not None:
        columns = roles.assign(_without_names(attributes, request, notes), request, "graph", notes)
    elif request.label or request.ignore:
        raise ValueError(f"{path} holds only edges: give the columns of the vertices with --nodes")
    graph = edges.graph(request.directed, notes)
    splits: tuple[Split, ...] = ()
    if columns is None:
        found, (numbers, classes) = None, labels.unlabelled(edges.count, notes)
    else:
        numbers, classes, splits = columns.targets(notes)
        found = features.of_vertices(columns.table, columns.features, notes)
    x, scaling = found or (structure.of_one_graph(graph, notes), None)
    return Dataset(
        _name(path), "vertex", graph, x, numbers, classes, splits, notes=tuple(notes),
        ids=edges.ids, scaling=scaling, structural=found is None,
    )  # fmt: skip


def _name(path: Path) -> str:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).stem


def _edges(path: Path, request: Request, notes: list[str]) -> tuple[Edges, Table | None]:
    """The edges and, where the format has them, the attributes of the vertices."""
    kind = suffix(path)
    if request.edge_columns and kind in (".mtx", *WHOLE_GRAPHS):
        raise ValueError(f"--edge-columns is for tables, which {path} is not")
    if kind == ".mtx":
        return matrix_market.read(path, request.directed, request.decimal, notes), None
    if kind in WHOLE_GRAPHS:
        edges, attributes, directed = WHOLE_GRAPHS[kind](path, notes)
        if directed and not request.directed:
            notes.append("the file is directed, but is read as undirected without --directed")
        elif request.directed and not directed:
            notes.append("the file is undirected, but --directed reads each edge one way only")
        return edges, attributes
    if request.graph:
        advice = (
            "pickles are never read; pass a Data to suites.compare in Python"
            if kind in PICKLES
            else "a table of edges goes to --edges"
        )
        raise ValueError(f"--graph: {path} is not .graphml, .xml, .gml, .mtx or .npz: {advice}")
    return edge_table.read(request, notes), None


def _without_names(attributes: Table, request: Request, notes: list[str]) -> Sheet:
    """Graph editors keep a vertex's name in `label`: that is neither its class nor a feature."""
    asked = {fold(name) for name in (request.label or "", *request.ignore)}
    names = [
        column
        for column, name in enumerate(attributes.columns)
        if fold(name) in {"label", "name", "id"} - asked
        and len(attributes.text(column).values) == len(attributes)
    ]
    if names:
        notes.append(f"left out as names: {listed(attributes.columns[i] for i in names)}")
    kept = [column for column in range(len(attributes.columns)) if column not in names]
    cells = attributes.cells[kept].set_axis(range(len(kept)), axis=1)
    return Sheet.of(replace(attributes, columns=[attributes.columns[i] for i in kept], cells=cells))


def _nodes(request: Request, edges: Edges, notes: list[str]) -> tuple[roles.Roles, np.ndarray]:
    sheet = open_sheet(request, "nodes", roles.knows(request, "nodes"), notes)
    columns = roles.assign(sheet, request, "nodes", notes)
    assert columns.id is not None
    ids = columns.table.ids(columns.id)
    # A row whose id is in an edge is a vertex, not a header or a footer.
    in_edges = () if edges.ids is None else edges.ids
    if sheet.doubt and ids.at(0) not in in_edges:
        raise ValueError(sheet.doubt)
    if ids.at(-1) not in in_edges:
        columns.refuse_totals()
    again = pd.Series(ids.codes).duplicated().to_numpy()
    columns.table.refuse(again, columns.id, "is an id for the second time (--id names the column)")
    return columns, ids.values[ids.codes]


def _signals(path: Path, request: Request, edges: Edges | None, notes: list[str]) -> Dataset:
    sheet = open_sheet(request, "signals", roles.knows(request, "signals"), notes)
    if sheet.doubt:
        raise ValueError(sheet.doubt)
    columns = roles.assign(sheet, request, "signals", notes)
    columns.refuse_totals()
    count, shape = len(columns.features), request.shape
    if count < 2:
        raise ValueError(f"{path} needs at least two columns of values, one for each vertex")
    if shape and math.prod(shape) != count:
        raise ValueError(
            f"--shape {'x'.join(map(str, shape))} is {math.prod(shape):,} pixels, "
            f"but {path} has {count:,} columns of values (see --label and --ignore)"
        )
    numbers, classes, splits = columns.targets(notes)
    x, scaling = features.of_signals(columns.table, columns.features, bool(shape), notes)
    if edges is not None:
        names = [
            sheet.columns[i] if sheet.headed else str(n) for n, i in enumerate(columns.features)
        ]
        if (commonest := Counter(names).most_common(1)[0])[1] > 1:
            raise ValueError(f"{path} has two columns called {quoted(commonest[0])}: rename one")
        owner = f"the columns of {path}" + ("" if sheet.headed else f" (0 to {count - 1})")
        graph = edges.onto(names, owner, notes).graph(request.directed, notes)
    elif shape and not request.neighbours:
        graph = Graph.grid(*(1, *shape)[-2:], neighbours=8)
        notes.append("the graph joins each pixel to the pixels around it")
    else:
        k = request.neighbours or min(NEIGHBOURS, count - 1)
        if k >= count:
            raise ValueError(f"--neighbours must be under {count}, the number of vertices")
        graph = Graph.knn(x.T, k)
        notes.append(f"the graph joins each column to its {k} nearest, by their scaled values")
    named = None if columns.id is None else columns.table.text(columns.id)
    return Dataset(
        _name(path), "signal", graph, x, numbers, classes, splits, shape or None, tuple(notes),
        ids=None if named is None else named.values[named.codes], scaling=scaling,
    )  # fmt: skip
