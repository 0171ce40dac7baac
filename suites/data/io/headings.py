"""The usual names of columns, folded, and telling by them and by the ids which row is a header."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from suites.core.messages import some
from suites.data.io.layout import Knows
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import Table, clean, fold

_PAIRS = "source target", "src dst", "from to", "start end", "head tail", "subject object"
ENDS = (
    *(
        (source + ending, target + ending)
        for source, target in map(str.split, _PAIRS)
        for ending in ("", "id", "node", "nodeid")
    ),
    ("h", "t"),
    *((f"{stem}1", f"{stem}2") for stem in ("node", "id", "vertex")),
)
WEIGHTS = ("weight", "weights", "edgeweight", "w", "value")
RELATIONS = ("relation", "relationid", "relationtype", "rel", "predicate", "edgetype")
LABELS = ("label", "labels", "class")
SMILES = ("smiles", "canonicalsmiles", "isomericsmiles", "smile", "smi")
# Columns that are named after two of these hold different kinds of thing.
KINDS = re.compile(
    "user|customer|client|author|student|patient|actor|item|product|movie|film|book|song|track|"
    "artist|paper|course|business|venue|game|recipe|tag|drug|compound|gene|protein|disease"
)
IDS = {
    "nodes": ("id", "nodeid", "node", "vertexid", "vertex", "name"),
    "signals": ("id", "sampleid", "sample"),
    "smiles": ("id", "molid", "moleculeid", "compoundid", "name", "compound"),
    "graph-labels": ("graphid", "graph", "id", "name"),
}


def knows(role: str, reading: Reading) -> Knows:
    """Return a test of whether a row's folded cells are names that this table's header may have."""
    request, schema = reading.request, reading.schema
    asked = [request.graph_id or "", request.split or "", *request.ignore]
    if role == "edges":
        asked += [
            *request.edge_columns,
            *request.edge_features,
            *(schema.end_names if schema else ()),
        ]
    else:
        label = request.label or ""
        asked += [label, *label.split(","), request.id or "", *IDS[role], *LABELS]
        if role == "smiles":
            asked += SMILES
    names = {name for name in map(fold, asked) if name and not name.isdecimal()}

    def names_ends(cells: set[str]) -> bool:
        kinds = [cell for cell in cells if KINDS.fullmatch(cell.removesuffix("id"))]
        return len(kinds) > 1 or any(cells.issuperset(pair) for pair in ENDS)

    def names_trained_columns(cells: set[str]) -> bool:
        """Say whether the cells name the columns that a network was trained on.

        Names that are numbers, such as wavelengths, tell a header only if all are there.
        """
        trained = (
            {fold(column.name) for column in schema.columns} if schema and schema.headed else set()
        )
        return bool(trained) and (
            trained <= cells or any(not n.isdecimal() for n in trained & cells)
        )

    fits = names_ends if role == "edges" else names_trained_columns
    return lambda cells: bool(names & cells) or fits(cells)


def settled(tables: Mapping[str, Table], reading: Reading) -> dict[str, Table]:
    """Take an unsure first row as data if it has an id that occurs elsewhere, and else ask."""
    tables = dict(tables)
    for role in ("edges", "nodes"):
        table = tables.get(role)
        if table is None or not table.unsure:
            continue
        first = [clean(cell) for cell in table.cells.iloc[0, : 1 if role == "nodes" else 2]]
        if role == "nodes" and first == ["0"] and _has_id(table, role, first):
            # An id can't come twice.
            text = f"{table.where(0)} is pandas' default header"
            reading.note("default_header", text, Path(table.name).name)
            tables[role] = replace(table.rows(slice(1, None)), unsure=False)
        elif any(_has_id(other, its_role, first) for its_role, other in tables.items()):
            tables[role] = replace(table, unsure=False)
    if unsure := [role for role, table in tables.items() if table.unsure]:
        headed = [role for role, table in tables.items() if table.headed]
        table = tables[unsure[0]]
        others = "".join(f", nor that of {tables[role].name}" for role in unsure[1:])
        raise Ambiguous(
            f"{table.where(0)}: can't tell whether {some(table.cells.iloc[0].dropna())} is a "
            f"header{others}",
            {
                "if it is": {"header": headed + unsure},
                "if it is data": {"header": headed or ["none"]},
            },
        )
    return tables


def _has_id(table: Table, role: str, ids: list[str]) -> bool:
    """Say whether one of the ids is in a row of this table that is surely no header."""
    if role == "signals":
        return table.has_names and not set(ids).isdisjoint(table.columns)
    columns = range(len(table.columns)) if table.has_names and role == "edges" else [0, 1]
    if role in IDS:
        columns = [table.named(*IDS[role]) or 0]
    rows = table.rows(slice(int(table.unsure), None))
    return any(
        rows.cells[i].astype(str).str.strip().isin(ids).any() for i in columns if i in rows.cells
    )
