"""Opening all the files of a request that has a graph: its edges, and the tables beside them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from suites.core.messages import some
from suites.data.io import adjacency, edge_table, graph_files, headings, tables, text, vertex_ids
from suites.data.io.edges import Edges
from suites.data.io.numerals import whole
from suites.data.io.reading import Reading, only_name
from suites.data.io.table import Table

NOT_FOR_WHOLE_GRAPHS = ("edge_columns", "adjacency", "graph_id", "two_sided")


class Sources(NamedTuple):
    """The edges, and the tables by their role. "graph" has a graph file's vertex attributes."""

    edges: Edges | None
    tables: dict[str, Table]


def open_all(reading: Reading) -> Sources:
    request = reading.request
    roles = [
        role for role in ("nodes", "signals", "graph-labels") if request.table(role) is not None
    ]
    opened = {role: tables.read(role, reading) for role in roles}
    if request.graph is None and request.edges is None:
        return Sources(None, headings.settled(opened, reading))
    edges, attributes = _open_edges(reading)
    if isinstance(edges, Table):
        opened = headings.settled({"edges": edges, **opened}, reading)
        table = opened.pop("edges")
        edges = edge_table.read(table, reading)
    else:
        ids = pd.DataFrame({"source": () if edges.ids is None else edges.ids}, dtype=object)
        opened = headings.settled({"edges": Table.of(ids, edges.name), **opened}, reading)
        del opened["edges"]
        table = None
    if attributes is not None and opened and len(attributes.columns):
        reading.note(
            "attributes_left_out",
            f"left out the graph's vertex attributes {some(attributes.columns)}",
            only_name(attributes.columns),
        )
    if attributes is not None:
        return Sources(edges, {"graph": attributes} | opened)
    if edges.ids is not None and not opened.keys() & {"nodes", "signals"}:
        edges = vertex_ids.with_one_spelling(edges, reading)
    if edges.ids is not None and not (request.graph_id or "signals" in opened):
        edges = vertex_ids.with_sides(edges, table, reading)
    return Sources(edges, opened)


def pairs(reading: Reading, ids: np.ndarray) -> np.ndarray:
    """Return the ids [rows, 2] in a table of pairs, spelt as the graph's `ids` are."""
    vertices = Table.of(pd.DataFrame({"id": ids}), "the graph")
    opened = {"edges": tables.read("edges", reading), "nodes": vertices}
    table = headings.settled(opened, reading)["edges"]
    ends = edge_table.asked_columns(table, reading)[:2] or edge_table.trained_ends(table, reading)
    ends = ends or edge_table.named_ends(table)
    ends = ends or [i for i in range(len(table.columns)) if not table.is_unnamed(i)][:2]
    if len(ends) < 2:
        raise ValueError(f"{table.name} has one column, and a pair needs a source and a target")
    spelling = {whole(id_): id_ for id_ in ids} | dict(zip(ids, ids, strict=True))
    columns = (
        table.text(end).map(lambda id_: spelling.get(id_) or spelling.get(whole(id_), id_))
        for end in ends
    )
    return np.column_stack([column.cells for column in columns])


def refuse_flags(reading: Reading, keys: tuple[str, ...], what: str) -> None:
    """Refuse the flags of these `keys`, which don't go with a file that is `what`."""
    request = reading.request
    if misplaced := [key for key in keys if getattr(request, key) not in (None, False, ())]:
        path = request.graph or request.edges
        raise ValueError(
            f"{path} is {what}: --{misplaced[0].replace('_', '-')} does not go with it"
        )


def _open_edges(reading: Reading) -> tuple[Edges | Table, Table | None]:
    """Return the edges or their table, and the vertices' attributes if the format has those."""
    request = reading.request
    path = request.graph or request.edges
    suffix = text.suffix(path)
    if suffix in graph_files.FORMATS:
        refuse_flags(reading, NOT_FOR_WHOLE_GRAPHS, "not a table")
        return graph_files.read(path, reading)
    if suffix == ".mtx":
        refuse_flags(reading, (*NOT_FOR_WHOLE_GRAPHS, "edge_features"), "not a table")
        return adjacency.matrix_market(path), None
    if suffix == ".sif":
        refuse_flags(reading, ("edge_columns", "adjacency", "graph_id", "edge_features"), "SIF")
        return adjacency.sif(path, reading), None
    if request.graph:
        advice = "a table of edges goes to --edges, and a zip of graphs to --graphs"
        if suffix in tables.PICKLES:
            advice = "pickles are never read; pass a Data to suites.compare in Python"
        formats = ", ".join([*graph_files.FORMATS, ".sif", ".mtx or .npz"])
        raise ValueError(f"--graph: {path} is not {formats}: {advice}")
    file = tables.open_file("edges", reading)
    if not isinstance(file, Table):
        return adjacency.of_rows(file, reading) or tables.of_text(file, "edges", reading), None
    if request.adjacency:
        raise ValueError(f"--adjacency needs a text file or a workbook, and {file.name} is neither")
    return file, None
