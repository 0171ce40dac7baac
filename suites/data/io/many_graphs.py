"""Many graphs in one table of edges and one of vertices, told apart by a column of graph ids."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from suites.core.messages import quoted, some
from suites.data import limits, union
from suites.data.dataset import Dataset, Measurements
from suites.data.io import features, leaks, roles, sources, spellings, text
from suites.data.io.edges import Edges, places
from suites.data.io.numerals import MISSING, whole
from suites.data.io.reading import Reading, only_name
from suites.data.io.roles import Roles
from suites.data.io.table import Table, Text
from suites.data.schema import Schema


def read(reading: Reading) -> Dataset:
    """Read the graphs, in the order of --graph-labels or, without it, as they first come."""
    edges, tables = sources.open_all(reading)
    assert edges is not None
    nodes, owners, edges = _vertices(edges, tables, reading)
    if "graph-labels" in tables:
        of_graphs, names = _graph_label_roles(tables["graph-labels"], reading)
        number = places(names, owners.values)
        if (number < 0).any():
            strays = some(owners.values[number < 0])
            raise ValueError(f"{of_graphs.table.name} has no row for the graph {strays}")
        parts = number[owners.codes]
    elif nodes or reading.fitted:
        parts, first = pd.factorize(owners.codes)
        names = pd.Index(owners.values[first])
        limits.check(edges.name, len(names), "graphs")
        unlabelled = Roles(Table.of(pd.DataFrame(index=names), edges.name), None, [], [], [])
        of_graphs = _one_row_each(nodes, parts) if nodes and not reading.fitted else unlabelled
    else:
        raise ValueError("--graph-id needs labels: give --nodes or --graph-labels")
    targets, splits = of_graphs.labels(reading)
    if edges.part is not None and not splits:
        raise ValueError(f"{edges.name} has a split: move it to the table that has the labels")

    order, x, schema = np.argsort(parts, kind="stable"), None, Schema()
    if nodes:
        inputs, blocks = nodes.inputs(reading)
        reading.cautions = {int(parts[row]): caution for row, caution in reading.cautions.items()}
        # The vertices of one graph are no independent evidence, so one of each is drawn.
        drawn = np.random.default_rng(0).permutation(len(parts))
        drawn = drawn[np.unique(parts[drawn], return_index=True)[1]]
        leaks.check_table(nodes.table, inputs, blocks, targets.labels[parts], reading, drawn)
        x, schema = features.joined(blocks, dense=True), nodes.schema(inputs)
        x = None if x is None else x[order].astype(np.float64)
    edges = replace(edges, ends=order.argsort().astype(np.int32)[edges.ends])
    graph, on_arcs = edges.graph(reading)
    return union.dataset(
        text.name_of(reading.request.edges),
        graph,
        parts[order],
        x,
        on_arcs,
        reading.notes,
        **targets._asdict(),
        stored_splits=splits,
        ids=names.to_numpy(object),
        measurements=Measurements(x, on_arcs, "standard unless binary"),
        schema=edges.described(schema, reading),
    )


def _vertices(
    edges: Edges, tables: dict[str, Table], reading: Reading
) -> tuple[Roles | None, Text, Edges]:
    """Return the vertex table, each vertex's graph, and the edges between those vertices."""
    graph_id = reading.request.graph_id
    assert graph_id is not None
    assert edges.ids is not None
    if "nodes" not in tables:
        assert edges.graphs is not None
        wanted = edges.graphs.codes.astype(np.int64) * edges.count + edges.ends
        keys, ends = np.unique(wanted, return_inverse=True)
        reading.note(
            "vertices_from_edges",
            "without --nodes, a graph has only the vertices that its edges name",
        )
        owners = Text(keys // edges.count, edges.graphs.values)
        return None, owners, replace(edges, ends=ends.reshape(2, -1), count=len(keys), ids=None)

    table, labelled = tables["nodes"], "graph-labels" not in tables
    column = table.find(graph_id, "--graph-id")
    elsewhere = [*edges.headings, *(() if labelled else tables["graph-labels"].columns)]
    nodes = roles.assign(
        table, "nodes", reading, apart=[column], labelled=labelled, edge_headings=elsewhere
    )
    assert nodes.id is not None
    if nodes.split and not labelled:
        raise ValueError(f"{table.name} has a split: move it to {tables['graph-labels'].name}")
    owners, ids = table.ids(column).map(whole), table.ids(nodes.id).map(whole)
    keys = pd.Index(owners.codes.astype(np.int64) * len(ids.values) + ids.codes)
    table.refuse(keys.duplicated(), nodes.id, "comes twice in its graph (--id names the column)")
    if edges.graphs is None:
        fault = f"is in two graphs, so {edges.name} needs the column {quoted(graph_id)} too"
        table.refuse(pd.Index(ids.codes).duplicated(), nodes.id, fault)
        matched = edges.onto(ids.cells, table.name, reading)
        crossing = np.not_equal(*owners.codes[matched.ends])
        if crossing.any():
            raise ValueError(f"{edges.where(crossing.argmax())}: this edge joins two graphs")
        return nodes, owners, matched
    graph = places(pd.Index(owners.values), edges.graphs.values)[edges.graphs.codes]
    vertex = places(pd.Index(ids.values), list(map(whole, edges.ids)))[edges.ends]
    wanted = np.where(vertex < 0, -1, graph.astype(np.int64) * len(ids.values) + vertex)
    ends = keys.get_indexer(wanted.ravel()).reshape(2, -1)
    if (ends < 0).any():
        edge, end = np.argwhere(ends.T < 0)[0]
        name, owner = quoted(edges.ids[edges.ends[end, edge]]), quoted(edges.graphs.cells[edge])
        raise ValueError(f"{edges.where(edge)}: {table.name} has no id {name} in the graph {owner}")
    return nodes, owners, replace(edges, ends=ends, count=len(keys), ids=None)


def _graph_label_roles(table: Table, reading: Reading) -> tuple[Roles, pd.Index]:
    """Return the roles of the columns of --graph-labels, and the graphs' ids."""
    request = reading.request
    named = table.headed and table.named(request.graph_id or "") is not None
    ignored = tuple(name for name in request.ignore if table.headed and table.named(name))
    asked = replace(request, id=request.graph_id if named else None, ignore=ignored, allow=())
    columns = roles.assign(table, "graph-labels", replace(reading, request=asked))
    assert columns.id is not None
    columns.refuse_totals()
    if columns.features:
        others = [table.columns[i] for i in columns.features]
        reading.note(
            "column_left_out",
            f"a graph has no features of its own: left out {some(others)}",
            only_name(others),
        )
    ids = table.ids(columns.id).map(whole)
    table.refuse(pd.Index(ids.codes).duplicated(), columns.id, "is a graph's second row")
    return columns, pd.Index(ids.cells)


def _one_row_each(nodes: Roles, parts: np.ndarray) -> Roles:
    """Reduce the vertex table to a row for each graph, with that graph's label and split.

    Those stand in all of the graph's rows, or in some with the others empty.
    """
    table = nodes.table
    cells = table.cells.iloc[np.unique(parts, return_index=True)[1]].copy()
    for column in (*nodes.label, *nodes.split):
        values = table.text(column)
        same = values.map(lambda cell: spellings.plain(whole(cell))).codes
        # A value ranks before a word such as NA, and that before an empty cell.
        rank = np.where(values.among({""}), 2, values.among(MISSING))
        order = np.lexsort((rank, parts))
        best = order[np.unique(parts[order], return_index=True)[1]]
        fault = "is not what an earlier row of its graph has: a graph has one"
        table.refuse((rank == 0) & (same != same[best][parts]), column, fault)
        cells[column] = values.cells[best]
    return replace(nodes, table=replace(table, cells=cells))
