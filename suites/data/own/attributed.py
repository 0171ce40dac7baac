"""What the formats of whole graphs share: vertices and edges that carry named attributes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from suites.data.own import features
from suites.data.own.edge_table import WEIGHTS
from suites.data.own.edges import Edges, places, weights
from suites.data.own.table import Sheet, Table, clean
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request


class Attributed(NamedTuple):
    """`directed` is what the file says of itself; None if it has edges of both kinds."""

    edges: Edges
    on_edges: Table
    on_vertices: Table
    directed: bool | None


def table(path: Path, attributes: Mapping[str, Any], rows: Sequence[int], unit: str) -> Table:
    cells = pd.DataFrame(dict(enumerate(attributes.values())), index=range(len(rows)))
    cells.index = pd.Index(rows)
    return Table(str(path), [clean(name) for name in attributes], cells, unit=unit)


def by_name(
    ids: Sequence[str], ends: Sequence[Sequence[str]], on_edges: Table, on_vertices: Table
) -> Edges:
    """`ends` are the ids of the sources, and those of the targets."""
    known = pd.Index(list(map(clean, ids)), dtype=object)
    if (bad := known.duplicated() | (known == "")).any():
        row = int(bad.argmax())
        raise ValueError(f"{on_vertices.where(row)}: the id {quoted(known[row])} is empty or taken")
    found = np.stack([places(known, list(map(clean, end))) for end in ends])
    for end, row in np.argwhere(found < 0)[:1]:
        raise ValueError(f"{on_edges.where(row)}: no node has the id {quoted(ends[end][row])}")
    return Edges(on_edges.name, found, None, len(known), known.to_numpy())


def edges(found: Attributed, request: Request, notes: list[str]) -> Edges:
    """With the weights and the features that their attributes give."""
    table, sheet = found.on_edges, Sheet.of(found.on_edges)
    if found.directed is None:
        how = "one way only" if request.directed else "both ways"
        notes.append(f"the file has directed and undirected edges: each is read {how}")
    elif found.directed and not request.directed:
        notes.append("the file is directed, but is read as undirected without --directed")
    elif request.directed and not found.directed:
        notes.append("the file is undirected, but --directed reads each edge one way only")
    extra = [sheet.find(name, "--edge-features") for name in request.edge_features]
    column = sheet.usual(WEIGHTS)
    if others := [name for i, name in enumerate(table.columns) if i not in (column, *extra)]:
        notes.append(f"left out the edge attributes {listed(others)}")
    made = replace(found.edges, values=features.of_edges(table, extra, request, notes))
    if column is None or column in extra:
        return made
    notes.append(f"weights are the edge attribute {quoted(table.columns[column])}")
    return replace(made, weight=weights(table, column))
