"""A table with one row for each edge."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from suites.data.own.edges import Edges, weights
from suites.data.own.sheets import open_sheet
from suites.data.own.table import Sheet, fold
from suites.data.own.wording import listed, quoted
from suites.data.requests import Request

ENDS = tuple(
    (source + ending, target + ending)
    for source, target in (("source", "target"), ("src", "dst"), ("from", "to"), ("start", "end"))
    for ending in ("", "id", "node", "nodeid")
) + tuple((f"{stem}1", f"{stem}2") for stem in ("node", "id", "vertex"))
WEIGHTS = ("weight", "weights", "edgeweight", "w", "value")


def read(request: Request, notes: list[str]) -> Edges:
    asked = {fold(name) for name in request.edge_columns[:2] if not name.isdecimal()}

    def knows(names: set[str]) -> bool:
        return bool(asked and asked <= names) or any(names.issuperset(pair) for pair in ENDS)

    sheet = open_sheet(request, "edges", knows, notes)
    chosen = [sheet.find(name, "--edge-columns") for name in request.edge_columns] or _usual(sheet)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--edge-columns names a column of {sheet.name} twice")
    others = [i for i in range(len(sheet.columns)) if i not in chosen]
    table = sheet.read(chosen[:2] + others)
    names = [quoted(sheet.columns[i]) for i in chosen]
    note = f"{Path(sheet.name).name}: edges from column {names[0]} to {names[1]}"
    note += f", weights from {names[2]}" if chosen[2:] else ", each of weight 1"
    if others:
        note += f"; left out {listed(sheet.columns[i] for i in others)} (see --edge-columns)"
    notes.append(note)

    source, target = table.ids(chosen[0]), table.ids(chosen[1])
    # Sorted, so that the order of the rows doesn't matter; shorter first puts 9 before 10.
    ids = pd.Index(sorted(sorted({*source.values, *target.values}), key=len), dtype=object)
    ends = np.stack(
        [
            ids.get_indexer(pd.Index(end.values, dtype=object)).astype(np.int32)[end.codes]
            for end in (source, target)
        ]
    )
    weight = weights(table, chosen[2]) if chosen[2:] else None
    name, rows = sheet.name, table.cells.index
    return Edges(
        name,
        ends,
        weight,
        len(ids),
        ids.to_numpy(),
        where=lambda edge: f"{name}, row {rows[edge]}",
        doubt=sheet.doubt,
    )


def _usual(sheet: Sheet) -> list[int]:
    width = len(sheet.columns)
    if width < 2:
        raise ValueError(f"{sheet.name} has one column, but an edge needs a source and a target")
    if not sheet.headed:
        if width > 3:
            raise ValueError(
                f"{sheet.name} has {width} columns and no header: say which to read, "
                "as in --edge-columns 1,2 or, with a weight, --edge-columns 1,2,3"
            )
        return list(range(width))
    weight = sheet.usual(WEIGHTS)
    rest = [i for i in range(width) if i != weight and not sheet.is_unnamed(i)]
    pairs = ([i for name in pair if (i := sheet.usual([name])) is not None] for pair in ENDS)
    ends = next((pair for pair in pairs if len(pair) == 2), rest)
    if len(ends) != 2:
        raise ValueError(
            f"{sheet.name}: can't tell the ends of an edge among {listed(sheet.columns)}; "
            "pass --edge-columns SOURCE,TARGET or --edge-columns SOURCE,TARGET,WEIGHT"
        )
    return ends if weight is None else [*ends, weight]
