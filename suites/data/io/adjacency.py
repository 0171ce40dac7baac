"""Edges that are not listed one to a row: matrices, adjacency lists and Cytoscape's SIF."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp

from suites.config.requests import Request
from suites.core.messages import first_line, quoted
from suites.data import limits
from suites.data.io import delimited, edge_values, layout, numerals, text
from suites.data.io.delimited import Delimited
from suites.data.io.edges import Edges
from suites.data.io.layout import Row
from suites.data.io.numerals import whole
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading
from suites.data.io.table import Table, Text
from suites.data.io.workbooks import Worksheet


def of_matrix(matrix: Any, name: str, ids: Sequence[str] | None = None) -> Edges:
    """Return the edges of an adjacency matrix, whose entry (i, j) is the arc i → j.

    Without --directed, an edge has the larger of its two weights.
    """
    if not matrix.shape[0] or matrix.shape != matrix.shape[:1] * 2:
        raise ValueError(f"{name} is {list(matrix.shape)}: an adjacency matrix must be square")
    entries = sp.coo_array(matrix)
    ends, weight = np.array(entries.coords, np.int32), entries.data.astype(np.float64)
    bad = ~np.isfinite(weight) | (weight < 0)
    if bad.any():
        where = f"{name}: entry {ends[:, bad.argmax()].tolist()}, counted from 0,"
        raise ValueError(f"{where} is {weight[bad][0]:g}, and a weight must be finite and ≥ 0")
    if not weight.all():
        ends, weight = ends[:, weight != 0], weight[weight != 0]
    named = None if ids is None else np.array(ids, object)
    weights = None if (weight == 1).all() else weight
    return Edges(name, ends, matrix.shape[0], named, directed=False, weight=weights)


def matrix_market(path: Path) -> Edges:
    """Read a Matrix Market file.

    SciPy reads 1,5 and 1x as 1, and crashes on a final space, so it gets only clean text.
    """
    banner, _, body = text.read(path).lstrip().partition(b"\n")
    if b"%" in body:
        body = text.blank(body, b"%")[0]
    body = body.replace(b",", b".").rstrip()
    if body.translate(None, b"0123456789.eE+- \t\n"):
        stray = re.search(rb"\S*[^\d.eE+\-\s]\S*", body)
        assert stray is not None
        row = body.count(b"\n", 0, stray.start()) + 2
        raise ValueError(f"{path}, row {row}: {quoted(stray[0].decode())} is not a number")
    content = b"".join([b"%%", banner.lstrip(b"%"), b"\n", body, b"\n"])
    del body
    try:
        rows, columns, entries, _, field, _ = scipy.io.mminfo(io.BytesIO(content))
        limits.check("it", max(rows, columns), "vertices")
        limits.check("it", entries, "edges")
        if field == "complex":
            raise ValueError("its weights are complex")
        matrix = scipy.io.mmread(io.BytesIO(content))
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{path} can't be read as Matrix Market: {first_line(error)}") from error
    return of_matrix(matrix, str(path))


def sif(path: Path, reading: Reading) -> Edges:
    """Read a SIF file, whose rows each have a source, a type and any number of targets.

    In a file with tabs, names may hold spaces.
    """
    content = text.read(path)
    separator = "\t" if b"\t" in content else " "
    rows = _filled(delimited.prepared(content, str(path), separator).rows(every=True))
    if not rows:
        raise ValueError(f"{path} is empty")
    if cut_short := [row.first_line for row in rows if len(row.cells) == 2]:
        raise ValueError(f"{path}, row {cut_short[0]}: expected a source, a type and a target")
    edges = _of_lists(str(path), rows, first=2)
    types = [row.cells[1] for row in rows for _ in row.cells[2:]]
    table = Table.of(pd.DataFrame({"relation": types}), path)
    return edge_values.applied(edges, table, edge_values.assign(table, [0], reading), reading)


def of_rows(file: Delimited | Worksheet, reading: Reading) -> Edges | None:
    """Return a matrix or an adjacency list, or None if the file has an edge in each row."""
    request, top = reading.request, file.rows()
    if (
        request.edge_features
        or request.graph_id
        or request.edge_columns not in ((), ("1", "2"))
        or not top
    ):
        return None
    if request.adjacency or (len(top) > 3 and _has_ids_on_both_sides([row.cells for row in top])):
        rows = file.rows(every=True)
        if matrix := _square(file.name, rows, request.decimal):
            reading.note("matrix", f"{file.name} is read as a matrix", Path(file.name).name)
            return matrix
    if not request.adjacency and not _may_be_lists(top, request):
        return None
    lists = _filled(file.rows(every=True))
    if not request.adjacency and not _is_surely_a_list(lists):
        some_lack_a_weight = {len(row.cells) for row in lists} == {2, 3}
        if some_lack_a_weight or request.edge_columns:
            return None
        raise Ambiguous(
            f"the rows of {file.name} differ in length",
            {
                "if each is a vertex and all its neighbours": {"adjacency": True},
                "if each is one edge": {"edge_columns": ["1", "2"]},
            },
        )
    if 2 * sum(len(set(row.cells[1:])) < len(row.cells[1:]) for row in lists) > len(lists):
        raise ValueError(f"{file.name} is no square matrix, and its rows repeat their neighbours")
    reading.note(
        "adjacency_list",
        f"each row of {file.name} is a vertex and its neighbours",
        Path(file.name).name,
    )
    return _of_lists(file.name, lists, first=1)


def _may_be_lists(top: list[Row], request: Request) -> bool:
    """Say whether the first rows differ in length, begin with distinct ids and have no heading."""
    lists = _filled(top)
    if len({len(row.cells) for row in lists}) < 2 or not _has_one_row_each(lists):
        return False
    has_title = layout.start(top, lambda cells: False) > 0
    return not (
        has_title or layout.is_header(top, lambda cells: False) or request.has_header("edges")
    )


def _has_ids_on_both_sides(cells: list[list[str]]) -> bool:
    """Say whether the first row names the same vertices as the first column, as far as that goes.

    pandas leaves the corner empty or writes a word there, and R leaves it out.
    """
    header, *body = cells
    if body and len(header) == len(body[0]) and not numerals.is_number(header[0]):
        header = header[1:]
    names = [row[0] for row in body]
    return bool(body) and len(header) == len(body[0]) - 1 and header[: len(names)] == names


def _square(name: str, rows: list[Row], decimal: str | None) -> Edges | None:
    """Return the matrix that the rows hold, perhaps under a header and beside the vertices' ids."""
    cells = [row.cells for row in rows]
    if not any(row[-1] for row in cells):  # a separator ends each row
        cells = [row[:-1] for row in cells]
    if _could_be_lists(cells):
        return None
    width, corner = len(cells[-1]), cells[0][0]
    has_header = len(cells) == width + 1 or (len(cells) == width and not numerals.is_number(corner))
    header: list[str] = []
    if has_header or len(cells[0]) < width:
        header, *cells = cells
    ids = header or None
    if width == len(cells) + 1:
        ids, cells = [row[0] for row in cells], [row[1:] for row in cells]
    if any(len(row) != len(cells) for row in cells) or (ids and len(set(ids)) < len(ids)):
        return None
    distinct = {cell for row in cells for cell in row}
    mark = decimal or ("comma" if numerals.marks_shown(distinct) == {"comma"} else "point")
    numbers = {cell: numerals.parse(cell, mark) if cell else 0.0 for cell in distinct}
    if None in numbers.values():
        return None
    matrix = np.array([[numbers[cell] for cell in row] for row in cells], np.float64)
    # The columns may be in another order than the rows.
    if ids and set(ids) == set(header[-len(ids) :]):
        matrix = matrix[:, pd.Index(header[-len(ids) :]).get_indexer(ids)]
    return replace(of_matrix(matrix, name, ids), directed=None)


def _could_be_lists(cells: list[list[str]]) -> bool:
    """Say whether each row has ids that don't repeat. A symmetric table is still a matrix."""
    rows = [list(filter(None, row)) for row in cells]
    firsts = [row[0] for row in cells]
    distinct = all(len(set(row)) == len(row) for row in [*rows, firsts])
    whole_numbers = all(whole(cell).isdecimal() for row in rows for cell in row)
    is_symmetric = rows == [list(column) for column in zip(*rows, strict=False)]
    return distinct and whole_numbers and not is_symmetric


def _filled(rows: list[Row]) -> list[Row]:
    """Drop the empty cells, and the colon that may follow a row's vertex."""
    filled = []
    for row in rows:
        if cells := [cell for cell in row.cells if cell not in ("", ":")]:
            cells[0] = cells[0].removesuffix(":")
            filled.append(row._replace(cells=cells))
    return filled


def _has_one_row_each(rows: list[Row]) -> bool:
    return len({row.cells[0] for row in rows}) == len(rows)


def _is_surely_a_list(rows: list[Row]) -> bool:
    """Say whether the rows can only be an adjacency list.

    Every neighbour must have one row. The rows must also have lengths that edges could not have, or
    list each edge both ways.
    """
    heads, lengths = {row.cells[0] for row in rows}, {len(row.cells) for row in rows}
    if not _has_one_row_each(rows) or not all(heads.issuperset(row.cells) for row in rows):
        return False
    arcs = {(row.cells[0], cell) for row in rows for cell in row.cells[1:]}
    return 1 in lengths or len(lengths) > 2 or all(arc[::-1] in arcs for arc in arcs)


def _of_lists(name: str, rows: list[Row], first: int) -> Edges:
    """Return the edges from each row's first cell to its cells from the place `first` on."""
    sizes = [len(row.cells[first:]) for row in rows]
    limits.check(name, sum(sizes), "edges")
    heads, vertices = pd.factorize(np.array([row.cells[0] for row in rows], object))
    targets = np.array([cell for row in rows for cell in row.cells[first:]], object)
    lines = np.repeat([row.first_line for row in rows], sizes)
    ends = Text.stacked(Text(heads.repeat(sizes), vertices), Text(*pd.factorize(targets)))
    return Edges.between(name, ends, lines)
