"""An adjacency list: each row has a vertex, and then its neighbours."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd

from suites.data.own import limits
from suites.data.own.edges import Edges
from suites.data.own.table import Sheet, Text
from suites.data.requests import Request


def read(sheet: Sheet, request: Request, notes: list[str]) -> Edges | None:
    """None unless it is asked for, or the rows can't well be edges with some weights missing."""
    top = list(_filled(sheet.rows(False)).values())
    if not request.adjacency:
        further = request.edge_features or request.graph_id
        if sheet.headed or further or request.edge_columns not in ((), ("1", "2")):
            return None
        if len(set(map(len, top))) < 2 or len({row[0] for row in top}) < len(top):
            return None
    elif not top:
        raise ValueError(f"--adjacency needs rows of text, and {sheet.name} has none")
    rows = _filled(sheet.rows(True))
    limits.check(sheet.name, sum(map(len, rows.values())) - len(rows), "edges")
    if not request.adjacency and not _is_sure(list(rows.values())):
        notes.append(
            f"warning: the rows of {sheet.name} differ in length, and each is read as one edge: "
            "if each is a vertex and all its neighbours, pass --adjacency"
        )
        return None
    notes.append(f"each row of {sheet.name} is a vertex and its neighbours")
    sizes = [len(row) - 1 for row in rows.values()]
    heads = _text(row[0] for row in rows.values())
    source = Text(heads.codes.repeat(sizes), heads.values)
    target = _text(cell for row in rows.values() for cell in row[1:])
    return Edges.between(sheet.name, source, target, np.repeat(list(rows), sizes))


def _filled(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """A colon may follow the vertex."""
    cells = {line: [cell for cell in row if cell not in ("", ":")] for line, row in rows.items()}
    return {line: [row[0].removesuffix(":"), *row[1:]] for line, row in cells.items() if row}


def _is_sure(rows: list[list[str]]) -> bool:
    """Every neighbour has one row, and the rows are unlike edges or list each of them both ways."""
    heads = {row[0] for row in rows}
    if len(heads) < len(rows) or not all(map(heads.issuperset, rows)):
        return False
    if 1 in (lengths := set(map(len, rows))) or len(lengths) > 2:
        return True
    arcs = {(row[0], cell) for row in rows for cell in row[1:]}
    return all(arc[::-1] in arcs for arc in arcs)


def _text(cells: Iterable[str]) -> Text:
    return Text(*pd.factorize(np.array(list(cells), object)))
