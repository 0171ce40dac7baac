"""What GraphML and GML share: vertices and edges that carry named attributes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from suites.data.own.edge_table import WEIGHTS
from suites.data.own.edges import Edges, weights
from suites.data.own.table import Sheet, Table, clean
from suites.data.own.wording import listed, quoted


def table(path: Path, attributes: Mapping[str, Any], rows: Sequence[int], unit: str) -> Table:
    cells = pd.DataFrame(dict(enumerate(attributes.values())), index=range(len(rows)))
    cells.index = pd.Index(rows)
    return Table(str(path), [clean(name) for name in attributes], cells, unit=unit)


def weighted(edges: Edges, attributes: Table, notes: list[str]) -> Edges:
    column = Sheet.of(attributes).usual(WEIGHTS)
    if others := [name for i, name in enumerate(attributes.columns) if i != column]:
        notes.append(f"left out the edge attributes {listed(others)}")
    if column is None:
        return edges
    notes.append(f"weights are the edge attribute {quoted(attributes.columns[column])}")
    return replace(edges, weight=weights(attributes, column))
