"""The data sets that have one graph: a row for each of its vertices, or for each signal on it."""

from __future__ import annotations

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from suites.core.messages import quoted
from suites.data import copies, sides, structure
from suites.data.dataset import Dataset, Measurements, Split
from suites.data.io import feature_file, features, labels, leaks, roles, sources, text
from suites.data.io.edges import Edges
from suites.data.io.features import Columns
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import Table, fold
from suites.data.schema import Schema
from unified import Graph

NEIGHBOURS = 8


def vertices(reading: Reading) -> Dataset:
    """Read a graph whose vertices are the rows to predict."""
    request = reading.request
    edges, tables = sources.open_all(reading)
    assert edges is not None
    name, columns = text.name_of(request.graph or request.edges), None
    if "nodes" in tables:
        columns, edges = _listed_vertices(tables["nodes"], edges, reading)
    elif "graph" in tables:
        columns = roles.assign(tables["graph"], "graph", reading)
    elif {*map(fold, request.ignore)} - {*map(fold, edges.headings)} and not reading.fitted:
        raise ValueError(f"--ignore: {edges.name} has no such column, and there is no --nodes")
    _release_arrow_memory()
    graph, on_arcs = edges.graph(reading)
    schema, blocks, splits = Schema(), list[Any](), tuple[Split, ...]()
    if columns is None:
        targets = labels.unlabelled(edges.count, reading)
    else:
        targets, splits = columns.labels(reading)
        inputs, blocks = columns.inputs(reading)
        leaks.check_table(columns.table, inputs, blocks, targets.labels, reading)
        schema = columns.schema(inputs)
    if request.features:
        ids: Any = range(edges.count) if edges.ids is None else edges.ids
        listed, block = feature_file.read(request.features, ids, reading)
        schema, blocks = replace(schema, listed=[listed]), [*blocks, block]
    x = features.joined(blocks)
    return Dataset(
        name,
        "vertex",
        graph,
        structure.of_one_graph(graph, reading.notes) if x is None else x,
        **targets._asdict(),
        stored_splits=splits,
        ids=edges.ids,
        structural=x is None,
        measurements=Measurements(x, on_arcs, "standard unless binary"),
        sides=sides.by_direction(edges.ends, edges.count),
        first_target=edges.first_target,
        given_pairs=edges.pairs_by_part(),
        schema=edges.described(schema, reading),
    )


def _release_arrow_memory() -> None:
    """Hand back the memory of tables that are gone. Arrow keeps it, and NumPy can't use it."""
    arrow = sys.modules.get("pyarrow")  # some formats are read without it
    if arrow is not None:
        arrow.default_memory_pool().release_unused()


def _listed_vertices(table: Table, edges: Edges, reading: Reading) -> tuple[roles.Roles, Edges]:
    """Return the roles of the vertex table's columns, and the edges between its rows."""
    edge_ids: Any = () if edges.ids is None else edges.ids
    columns = roles.assign(table, "nodes", reading, edge_ids=edge_ids, edge_headings=edges.headings)
    assert columns.id is not None
    try:
        ids = table.ids(columns.id)
        if ids.values[ids.codes[-1]] not in edge_ids:
            columns.refuse_totals()
        again = pd.Index(ids.codes).duplicated()
        table.refuse(again, columns.id, "is an id for the second time (--id names the column)")
        return columns, edges.onto(ids.cells, table.name, reading)
    except ValueError as error:
        others = [i for i in range(len(table.columns)) if i != columns.id and len(edge_ids)]
        fitting = [i for i in others if i != table.index and roles.covers(table, i, edge_ids)]
        if not fitting:
            raise
        cause = f"{error}; column {quoted(table.columns[fitting[0]])} has every id of the edges"
        answer = {"to take the ids from it": {"id": table.flag_value(fitting[0])}}
        raise Ambiguous(cause, answer) from error


def signals(reading: Reading) -> Dataset:
    """Read a table with a row for each signal and a column for each vertex."""
    request = reading.request
    edges, tables = sources.open_all(reading)
    table = tables["signals"]
    columns = roles.assign(table, "signals", reading, edge_headings=edges.headings if edges else ())
    columns.refuse_totals()
    targets, splits = columns.labels(reading)
    inputs, blocks = columns.inputs(reading, words=False)
    x, shape = features.joined(blocks, dense=True), request.shape
    if x is None or x.shape[1] < 2:
        raise ValueError(f"{table.name} needs at least two columns of values, one for each vertex")
    empty = np.isnan(x).all(1)
    if empty.any():
        raise ValueError(f"{table.where(empty.argmax())}: this sample has no values; delete it")
    if shape and math.prod(shape) != x.shape[1]:
        raise ValueError(
            f"--shape {'x'.join(map(str, shape))} is {math.prod(shape):,} pixels, "
            f"but {table.name} has {x.shape[1]:,} columns of values (see --label and --ignore)"
        )
    schema, on_arcs, neighbours = columns.schema(inputs), None, 0
    if edges is None:
        graph, neighbours = _default_graph(x.shape[1], reading)
    else:
        edges = _between_columns(edges, table, inputs, reading)
        graph, on_arcs = edges.graph(reading)
        schema = edges.described(schema, reading)
    data = Dataset(
        text.name_of(request.signals),
        "signal",
        graph,
        x,
        **targets._asdict(),
        stored_splits=splits,
        shape=shape or None,
        ids=None if columns.id is None else table.text(columns.id).cells,
        measurements=Measurements(x, on_arcs, "pixels" if shape else "standard", neighbours),
        schema=schema,
    )
    data = copies.marked(data)
    distinct = (
        None if data.copy_groups is None else np.unique(data.copy_groups, return_index=True)[1]
    )
    leaks.check_table(table, inputs, blocks, targets.labels, reading, distinct)
    return data


def _default_graph(vertices: int, reading: Reading) -> tuple[Graph, int]:
    """Return the graph of signals that come without edges, and `Measurements.neighbours`.

    An empty graph stands in for one that is fitted later, or that a trained network brings.
    """
    request = reading.request
    if reading.fitted:
        return Graph([[], []], vertices), 0
    if request.shape and not request.neighbours:
        reading.note("pixel_graph", "the graph joins each pixel to the pixels around it")
        height, width = (1, *request.shape)[-2:]
        return Graph.grid(height, width, neighbours=8), 0
    neighbours = request.neighbours or min(NEIGHBOURS, vertices - 1)
    if neighbours >= vertices:
        raise ValueError(f"--neighbours must be under {vertices}, the number of vertices")
    reading.note(
        "nearest_neighbour_graph",
        f"the graph joins each column to its {neighbours} nearest, by their values",
    )
    return Graph([[], []], vertices), neighbours


def _between_columns(edges: Edges, table: Table, inputs: Columns, reading: Reading) -> Edges:
    """Match the edges' ids to the columns: by name or, where those have none, counted from 0."""
    names = [column.name for column in inputs.values()]
    count = sum(column.width for column in inputs.values())
    if not table.headed or count != len(names):
        owner = f"the columns of {table.name} (0 to {count - 1})"
        return edges.onto(list(map(str, range(count))), owner, reading)
    again = pd.Index(names).duplicated()
    if again.any():
        name = names[again.argmax()]
        raise ValueError(f"{table.name} has two columns called {quoted(name)}: rename one")
    return edges.onto(names, f"the columns of {table.name}", reading)
