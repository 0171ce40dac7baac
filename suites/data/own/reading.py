"""From the files of a request to a data set."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from suites.data import copies, fitting, sides, structure
from suites.data.dataset import Dataset, Measurements, Scale, Split
from suites.data.own import (
    attributed,
    doubts,
    edge_table,
    feature_lists,
    features,
    folders,
    gexf,
    graphml,
    grouped,
    igraph_formats,
    labels,
    matrix_market,
    mending,
    npz,
    roles,
    smiles,
)  # fmt: skip
from suites.data.own.delimited import name_of, suffix
from suites.data.own.edges import Edges
from suites.data.own.sheets import PICKLES, open_sheet
from suites.data.own.table import Sheet, Table, fold
from suites.data.own.targets import Found
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request
from unified import Graph

WHOLE_GRAPHS: dict[str, Callable[[Path, list[str]], attributed.Attributed]] = {
    **dict.fromkeys((".graphml", ".xml"), graphml.read),
    ".gexf": gexf.read,
    ".gml": igraph_formats.gml,
    **dict.fromkeys((".net", ".paj"), igraph_formats.pajek),
}
NEIGHBOURS = 8


def read(request: Request) -> Dataset:
    """Read the files of a request with the reader for their kind."""
    notes: list[str] = []
    if request.graphs:
        return folders.read(request.graphs, request.target, request.directed)
    if request.smiles:
        return smiles.read(request.smiles, request, notes)
    if (path := request.graph or request.edges) and suffix(path) in (".npz", ".mtx", *WHOLE_GRAPHS):
        kind = suffix(path)
        unfit = ["edge_columns", "adjacency", "graph_id", "two_sided"]
        if kind == ".mtx":
            unfit.append("edge_features")
        unfit += ["nodes", "signals", "ignore", "features"] * (kind == ".npz")
        for key in filter(vars(request).get, unfit):
            what = "a whole data set" if kind == ".npz" else "not a table"
            raise ValueError(f"{path} is {what}: --{key.replace('_', '-')} does not go with it")
        if kind == ".npz":
            return npz.read(path, name_of(path), request, notes)
    if request.signals:
        return _signals(request.signals, request, notes)
    assert path is not None
    return (grouped.read if request.graph_id else _vertices)(path, request, notes)


def _vertices(path: Path, request: Request, notes: list[str]) -> Dataset:
    edges, attributes = _edges(path, request, notes)
    columns = None
    if request.nodes:
        columns, edges = _nodes(request, edges, notes)
    elif attributes is not None:
        columns = roles.assign(_without_names(attributes, request, notes), request, "graph", notes)
    elif request.label or request.ignore:
        raise ValueError(f"{path} holds only edges: give the columns of the vertices with --nodes")
    else:
        edges = mending.mended(edges, None, notes)
    if request.two_sided:
        edges = _two_sided(edges, request, notes)
    graph, edge_attr = edges.graph(request.directed, notes), edges.on_arcs(request.directed, notes)
    splits: tuple[Split, ...] = ()
    if columns is None:
        inputs, found = None, Found(*labels.unlabelled(edges.count, notes))
    else:
        found, splits = columns.targets(request, notes)
        inputs = features.of_vertices(*columns.inputs(request, notes), request, notes)
    if inputs:
        doubts.of_copies(inputs.x, found.labels, inputs.names, notes)
    if request.features:
        listing = feature_lists.read(request.features, edges.ids, edges.count, notes)
        inputs = features.joined([inputs, listing])
    x, scaling = inputs[:2] if inputs else (structure.of_one_graph(graph, notes), None)
    return Dataset(
        name_of(path), "vertex", graph, x, **found._asdict(), stored_splits=splits,
        notes=tuple(notes), ids=edges.ids, edge_attr=edge_attr, scaling=scaling,
        structural=not inputs, sides=sides.by_direction(edges.ends, edges.count),
        first_target=edges.first_target,
    )  # fmt: skip


def _two_sided(edges: Edges, request: Request, notes: list[str]) -> Edges:
    """Tell sources from targets of the same id, unless another file names the vertices by id."""
    if request.nodes or request.features:
        assert edges.ids is not None
        shared = edges.ids[np.intersect1d(*edges.ends)]
        if len(shared):
            raise ValueError(
                f"--two-sided: {quoted(shared[0])} is the id of a source and of a target, so "
                f"{request.nodes or request.features} can't say which it means: "
                "give each side its own ids, such as u1 and i1"
            )
        return edges
    edges = edges.two_sided()
    assert edges.first_target is not None
    targets = edges.count - edges.first_target
    notes.append(f"the {edges.first_target:,} sources and {targets:,} targets have their own ids")
    return edges


def _edges(path: Path, request: Request, notes: list[str]) -> tuple[Edges, Table | None]:
    """The edges and, where the format has them, the attributes of the vertices."""
    if (kind := suffix(path)) == ".mtx":
        return matrix_market.read(path, request.directed, request.decimal, notes), None
    if kind in WHOLE_GRAPHS:
        found = WHOLE_GRAPHS[kind](path, notes)
        if (names := found.on_vertices.columns) and (request.nodes or request.signals):
            notes.append(f"left out the graph's vertex attributes {listed(names)}")
        return attributed.edges(found, request, notes), found.on_vertices
    if request.graph:
        advice = (
            "pickles are never read; pass a Data to suites.compare in Python"
            if kind in PICKLES
            else "a table of edges goes to --edges, and a zip of graphs to --graphs"
        )
        formats = ", ".join([*WHOLE_GRAPHS, ".mtx or .npz"])
        raise ValueError(f"--graph: {path} is not {formats}: {advice}")
    return edge_table.read(request, notes), None


def _without_names(attributes: Table, request: Request, notes: list[str]) -> Sheet:
    """Graph editors keep a vertex's name in `label`: that is neither its class nor a feature."""
    asked = {fold(name) for name in (*(request.label or "").split(","), *request.ignore)}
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


def _nodes(request: Request, edges: Edges, notes: list[str]) -> tuple[roles.Roles, Edges]:
    """The vertex table, and the edges between its rows."""
    sheet = open_sheet(request, "nodes", roles.knows(request, "nodes"), notes)
    in_edges = () if edges.ids is None else edges.ids
    columns = roles.assign(sheet, request, "nodes", notes, in_edges=in_edges)
    id_ = columns.id
    assert id_ is not None
    ids, numbered = columns.table.ids(id_), sheet.numbered and not request.header
    # pandas' default header gives the id 0 twice, or with no id 1 to follow it.
    header = numbered and (ids.among({"0"}).sum() > 1 or not ids.among({"1"}).any())
    if header and len(columns.table) > 1:
        notes.append(f"{columns.table.where(0)} is pandas' default header")
        columns = replace(columns, table=columns.table.rows(slice(1, None)))
        ids = columns.table.ids(id_)
    # A row whose id is in an edge is a vertex, not a header or a footer.
    elif sheet.doubt and ids.at(0) not in in_edges:
        raise ValueError(sheet.doubt)
    if ids.at(-1) not in in_edges:
        columns.refuse_totals()
    table, again = columns.table, pd.Series(ids.codes).duplicated().to_numpy()
    edges = mending.mended(edges, ids.values, notes)
    try:
        table.refuse(again, id_, "is an id for the second time (--id names the column)")
        return columns, edges.onto(ids.values[ids.codes], str(request.nodes), notes)
    except ValueError as error:
        others = [i for i in range(len(sheet.columns) - sheet.restored) if i != id_]
        for i in (i for i in others if len(in_edges) and roles.could_be_ids(table, i, in_edges)):
            name = table.columns[i] or str(i + 1)
            hint = f"column {quoted(name)} has every id of the edges: pass --id {shlex.quote(name)}"
            raise ValueError(f"{error}; {hint}") from error
        raise


def _signals(path: Path, request: Request, notes: list[str]) -> Dataset:
    source = request.graph or request.edges
    edges, edge_attr = _edges(source, request, notes)[0] if source else None, None
    sheet = open_sheet(request, "signals", roles.knows(request, "signals"), notes)
    if sheet.doubt:
        raise ValueError(sheet.doubt)
    columns = roles.assign(sheet, request, "signals", notes)
    columns.refuse_totals()
    table, values = columns.inputs(request, notes)
    count, shape = len(values), request.shape
    if count < 2:
        raise ValueError(f"{path} needs at least two columns of values, one for each vertex")
    if shape and math.prod(shape) != count:
        raise ValueError(
            f"--shape {'x'.join(map(str, shape))} is {math.prod(shape):,} pixels, "
            f"but {path} has {count:,} columns of values (see --label and --ignore)"
        )
    found, splits = columns.targets(request, notes)
    measured = features.of_signals(table, values, notes)
    scale: Scale = "pixels" if shape else "standard"
    x, scaling = fitting.scaled(measured, scale)
    if shape:
        notes.append("divided every pixel by the largest magnitude")
    else:
        notes.append("scaled each column to mean 0 and variance 1")
    notes.append(fitting.NOTE)
    names, k = [table.columns[column] for column in values], 0
    doubts.of_copies(x, found.labels, names, notes)
    if edges is not None:
        named = sheet.headed and values == columns.features
        names = names if named else [str(n) for n in range(count)]
        if (commonest := Counter(names).most_common(1)[0])[1] > 1:
            raise ValueError(f"{path} has two columns called {quoted(commonest[0])}: rename one")
        owner = f"the columns of {path}" + ("" if named else f" (0 to {count - 1})")
        edges = mending.mended(edges, names, notes).onto(names, owner, notes)
        graph = edges.graph(request.directed, notes)
        edge_attr = edges.on_arcs(request.directed, notes)
    elif shape and not request.neighbours:
        graph = Graph.grid(*(1, *shape)[-2:], neighbours=8)
        notes.append("the graph joins each pixel to the pixels around it")
    else:
        k = request.neighbours or min(NEIGHBOURS, count - 1)
        if k >= count:
            raise ValueError(f"--neighbours must be under {count}, the number of vertices")
        graph = Graph.knn(x.T, k)
        notes.append(f"the graph joins each column to its {k} nearest, by their scaled values")
    ids = None if columns.id is None else columns.table.text(columns.id)
    data = Dataset(
        name_of(path), "signal", graph, x, **found._asdict(), stored_splits=splits,
        shape=shape or None, notes=tuple(notes), edge_attr=edge_attr, scaling=scaling,
        ids=None if ids is None else ids.values[ids.codes],
        measurements=Measurements(measured, scale=scale, neighbours=k),
    )  # fmt: skip
    return copies.marked(data)
