"""Many graphs in one table of edges and one of vertices, told apart by a column of graph ids."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from suites.data import fitting
from suites.data.dataset import Dataset, Measurements, Scale
from suites.data.own import doubts, edge_table, features, labels, limits, roles, union
from suites.data.own.delimited import name_of
from suites.data.own.edges import Edges, places
from suites.data.own.numerals import MISSING
from suites.data.own.roles import Roles
from suites.data.own.sheets import open_sheet
from suites.data.own.table import Text, fold, whole
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request

SCALE: Scale = "standard unless binary"


def read(path: Path, request: Request, notes: list[str]) -> Dataset:
    """The graphs are in the order of --graph-labels or, without it, as they first come."""
    edges = edge_table.read(request, notes)
    nodes, owners, edges = _vertices(edges, request, notes)
    if request.graph_labels:
        of_graphs, names = _third_table(request, notes)
        if (lost := (number := places(names, owners.values)) < 0).any():
            strays = listed(owners.values[lost])
            raise ValueError(f"{request.graph_labels} has no row for the graph {strays}")
        parts = number[owners.codes]
    elif nodes:
        parts, first = pd.factorize(owners.codes)
        limits.check(nodes.table.name, len(first), "graphs")
        of_graphs, names = _one_row_each(nodes, parts), pd.Index(owners.values[first])
    else:
        raise ValueError("--graph-id needs labels: give --nodes or --graph-labels")
    found, splits = of_graphs.targets(request, notes)
    order = np.argsort(parts, kind="stable")
    measured, x, scaling = None, None, None
    if nodes:
        values, sources = features.unfitted(*nodes.inputs(request, notes), request, notes, True)
        if sources:
            x, scaling = fitting.scaled(values, SCALE)
            doubts.of_copies(x, found.labels[parts], sources, notes)
            measured, x = values[order], x[order]
    edges = replace(edges, ends=order.argsort().astype(np.int32)[edges.ends])
    graph, edge_attr = edges.graph(request.directed, notes), edges.on_arcs(request.directed, notes)
    measured_arcs, measurements = edges.on_arcs_with_gaps(request.directed), None
    if measured is not None or measured_arcs is not None:
        measurements = Measurements(measured, measured_arcs, SCALE)
        notes.append(fitting.NOTE)
    return union.dataset(
        name_of(path),
        graph,
        parts[order],
        x,
        edge_attr,
        notes,
        **found._asdict(),
        stored_splits=splits,
        ids=names.to_numpy(object),
        scaling=scaling,
        measurements=measurements,
    )


def _vertices(edges: Edges, request: Request, notes: list[str]) -> tuple[Roles | None, Text, Edges]:
    """The vertex table, each vertex's graph, and the edges between places among those vertices."""
    assert request.graph_id is not None
    assert edges.ids is not None
    assert edges.where is not None
    if not request.nodes:
        assert edges.graphs is not None
        wanted = edges.graphs.codes.astype(np.int64) * edges.count + edges.ends
        keys, ends = np.unique(wanted, return_inverse=True)
        notes.append("without --nodes, a graph has only the vertices that its edges name")
        owners = Text(keys // edges.count, edges.graphs.values)
        return None, owners, replace(edges, ends=ends.reshape(2, -1), count=len(keys))

    sheet = open_sheet(request, "nodes", roles.knows(request, "nodes"), notes)
    if sheet.doubt:
        raise ValueError(sheet.doubt)
    column, labelled = sheet.find(request.graph_id, "--graph-id"), not request.graph_labels
    nodes = roles.assign(sheet, request, "nodes", notes, apart=[column], labelled=labelled)
    assert nodes.id is not None
    table = nodes.table
    if not labelled and nodes.split:
        raise ValueError(f"{table.name} has a split: move it to {request.graph_labels}")
    owners, ids = table.ids(column).map(whole), table.ids(nodes.id).map(whole)
    keys = pd.Index(owners.codes.astype(np.int64) * len(ids.values) + ids.codes)
    table.refuse(keys.duplicated(), nodes.id, "comes twice in its graph (--id names the column)")
    if edges.graphs is None:
        fault = f"is in two graphs, so {edges.name} needs the column {quoted(request.graph_id)} too"
        table.refuse(pd.Index(ids.codes).duplicated(), nodes.id, fault)
        found = edges.onto(ids.values[ids.codes], table.name, notes)
        if (apart := np.not_equal(*owners.codes[found.ends])).any():
            raise ValueError(f"{edges.where(int(apart.argmax()))}: this edge joins two graphs")
        return nodes, owners, found
    graph = places(pd.Index(owners.values), edges.graphs.values)[edges.graphs.codes]
    vertex = places(pd.Index(ids.values), list(map(whole, edges.ids)))[edges.ends]
    wanted = np.where(vertex < 0, -1, graph.astype(np.int64) * len(ids.values) + vertex)
    ends = keys.get_indexer(wanted.ravel()).reshape(2, -1)
    for row, end in np.argwhere(ends.T < 0)[:1]:
        name, owner = quoted(edges.ids[edges.ends[end, row]]), quoted(edges.graphs.at(row))
        raise ValueError(f"{edges.where(row)}: {table.name} has no id {name} in the graph {owner}")
    return nodes, owners, replace(edges, ends=ends, count=len(keys), doubt="")


def _third_table(request: Request, notes: list[str]) -> tuple[Roles, pd.Index]:
    sheet = open_sheet(request, "graph-labels", roles.knows(request, "graph-labels"), notes)
    if sheet.doubt:
        raise ValueError(sheet.doubt)
    named = fold(request.graph_id or "") in map(fold, sheet.columns) and sheet.headed
    asked = replace(request, id=request.graph_id if named else None, ignore=())
    columns = roles.assign(sheet, asked, "graph-labels", notes)
    assert columns.id is not None
    columns.refuse_totals()
    if columns.features:
        others = listed(sheet.columns[i] for i in columns.features)
        notes.append(f"a graph has no features of its own: left out {others}")
    ids = columns.table.ids(columns.id).map(whole)
    columns.table.refuse(pd.Index(ids.codes).duplicated(), columns.id, "is a graph's second row")
    return columns, pd.Index(ids.values[ids.codes])


def _one_row_each(nodes: Roles, parts: np.ndarray) -> Roles:
    """A graph's label and split stand in all of its rows, or in some with the others empty."""
    table = nodes.table
    short = table.rows(np.unique(parts, return_index=True)[1])
    for column in (*nodes.label, *nodes.split):
        text = table.text(column)
        same = labels.one_spelling(text.map(labels.without_zeros), []).codes
        rank = np.where(text.among({""}), 2, text.among(MISSING))
        order = np.lexsort((rank, parts))
        best = order[np.unique(parts[order], return_index=True)[1]]
        fault = "is not what an earlier row of its graph has: a graph has one"
        table.refuse((rank == 0) & (same != same[best][parts]), column, fault)
        short.cells[column] = text.values[text.codes[best]]
    return replace(nodes, table=short)
