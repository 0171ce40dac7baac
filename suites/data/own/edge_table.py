"""A table with one row for each edge."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from suites.data.own import adjacency, features
from suites.data.own.edges import Edges, weights
from suites.data.own.sheets import open_sheet
from suites.data.own.table import Sheet, fold, whole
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
    further = (*request.edge_features, request.graph_id or "")
    named = {fold(name) for name in further if not name.isdecimal()}

    def knows(names: set[str]) -> bool:
        pairs = any(names.issuperset(pair) for pair in ENDS)
        return bool(asked and asked <= names) or pairs or bool(named & names)

    sheet = open_sheet(request, "edges", knows, notes)
    if listing := adjacency.read(sheet, request, notes):
        return listing
    extra = [sheet.find(name, "--edge-features") for name in request.edge_features]
    graph = _graph_column(sheet, request)
    chosen = [sheet.find(name, "--edge-columns") for name in request.edge_columns]
    chosen = chosen or _usual(sheet, extra + graph)
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"--edge-columns names a column of {sheet.name} twice")
    if both := {*chosen[:2]} & {*extra, *graph}:
        raise ValueError(f"column {quoted(sheet.columns[min(both)])} holds the ends of the edges")
    others = [i for i in _stored(sheet) if i not in chosen + extra + graph]
    table = sheet.read(chosen[:2] + graph + others)
    names = [quoted(sheet.columns[i]) for i in chosen]
    note = f"{Path(sheet.name).name}: edges from column {names[0]} to {names[1]}"
    note += f", weights from {names[2]}" if chosen[2:] else ", each of weight 1"
    if others:
        left = listed(sheet.columns[i] for i in others)
        note += f"; left out {left} (see --edge-columns and --edge-features)"
    notes.append(note)
    source, target = table.ids(chosen[0]), table.ids(chosen[1])
    return replace(
        Edges.between(sheet.name, source, target, table.cells.index),
        weight=weights(table, chosen[2]) if chosen[2:] else None,
        doubt=sheet.doubt,
        numbered=sheet.numbered and not request.header and chosen[:2] == [0, 1],
        values=features.of_edges(table, extra, request, notes),
        graphs=table.ids(graph[0]).map(whole) if graph else None,
    )


def _stored(sheet: Sheet) -> range:
    return range(len(sheet.columns) - sheet.restored)


def _graph_column(sheet: Sheet, request: Request) -> list[int]:
    """The vertex table can tell the graph of each edge too, if no id comes twice in it."""
    if not (wanted := request.graph_id):
        return []
    there = (
        len(sheet.columns) > 2 if wanted.isdecimal() else sheet.usual([fold(wanted)]) is not None
    )
    return [sheet.find(wanted, "--graph-id")] if there or not request.nodes else []


def _usual(sheet: Sheet, taken: list[int]) -> list[int]:
    free = [i for i in range(len(sheet.columns)) if i not in taken]
    if len(free) < 2:
        besides = " besides its features and graph id" * bool(taken)
        raise ValueError(
            f"{sheet.name} has one column{besides}, but an edge needs a source and a target"
        )
    stored = [i for i in free if i in _stored(sheet)]
    if not sheet.headed or list(sheet.columns) == ["0", "1", "2"]:
        if len(free) > 3:
            raise ValueError(
                f"{sheet.name} has {len(free)} columns and no header: say which to read, as in "
                "--edge-columns 1,2 or, with a weight, --edge-columns 1,2,3; or, if each row is "
                "a vertex and all its neighbours, pass --adjacency"
            )
        return free
    weight = sheet.usual(WEIGHTS)
    rest = [i for i in stored if i != weight and not sheet.is_unnamed(i)]
    pairs = ([i for name in pair if (i := sheet.usual([name])) is not None] for pair in ENDS)
    ends = next((pair for pair in pairs if len(pair) == 2), rest)
    if len(ends) != 2:
        raise ValueError(
            f"{sheet.name}: can't tell the ends of an edge among {listed(sheet.columns)}; "
            "pass --edge-columns SOURCE,TARGET or --edge-columns SOURCE,TARGET,WEIGHT"
        )
    return [*ends, weight] if weight is not None and weight in stored else ends
