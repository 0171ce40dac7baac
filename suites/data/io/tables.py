"""Opening the tables of a request: text, Excel, Parquet, SDF or a DataFrame."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from suites.core.messages import counted, quoted
from suites.core.notes import Note
from suites.data import limits
from suites.data.io import chemistry, delimited, headings, layout, text, workbooks
from suites.data.io.delimited import Delimited
from suites.data.io.layout import Knows, Row
from suites.data.io.reading import Reading, reading_as
from suites.data.io.table import Table, clean
from suites.data.io.workbooks import Worksheet

PARQUET, EXCEL, SDF = (".parquet", ".pq"), (".xlsx", ".xlsm"), (".sdf", ".sd")
PICKLES = (".pt", ".pth", ".pkl", ".pickle", ".gpickle")
NO_TABLES = (*PICKLES, ".xls", ".ods", ".json", ".jsonl", ".zip", ".mat", ".npy", ".gexf", ".net")
ELSEWHERE = {".json": "lists of features go to --features", ".zip": "TU or OGB goes to --graphs"}
ROWS_ARE = {"edges": "edges", "smiles": "graphs", "graph-labels": "graphs"}


def read(role: str, reading: Reading) -> Table:
    """Read the table of a role, which is one of `requests.TABLES`."""
    opened = open_file(role, reading)
    return opened if isinstance(opened, Table) else of_text(opened, role, reading)


def open_file(role: str, reading: Reading) -> Table | Delimited | Worksheet:
    """Return the table, or for text and Excel the rows in which it is still to be found."""
    source = reading.request.table(role)
    suffix = text.suffix(source)
    if suffix in NO_TABLES:
        hint = f" ({ELSEWHERE[suffix]})" if suffix in ELSEWHERE else ""
        raise ValueError(
            f"--{role}: {source}: {suffix} files are not read; "
            f"save it as CSV, .xlsx or Parquet{hint}"
        )
    if isinstance(source, pd.DataFrame):
        return _of_frame(source, "the DataFrame", role, reading)
    if suffix in PARQUET:
        return _of_frame(_parquet(source, role), source, role, reading)
    if suffix in SDF:
        frame = chemistry.read_sdf(text.read(source).decode(), source)
        return replace(Table.of(frame, source, "molecule"), decimal=reading.request.decimal)
    if suffix in EXCEL:
        return workbooks.read(source, role, reading)
    content = text.read(source)
    if role in ROWS_ARE:
        limits.check(source, content.count(b"\n") - delimited.SAMPLE_LINES, ROWS_ARE[role])
    if (
        suffix == ".smi"
        and b"\t" not in content
        and re.search(rb"(?m)^\S+ +[^\W\d]\S* +[^\W\d]", content)
    ):
        content = re.sub(rb"(?m)^(\S+) +", rb"\1\t", content)  # the names hold spaces
    return delimited.prepared(content, str(source))


def of_text(file: Delimited | Worksheet, role: str, reading: Reading) -> Table:
    """Find the table below any title, and its header."""
    request, knows = reading.request, headings.knows(role, reading)
    asked, top, notes = request.has_header(role), file.rows(), list(file.notes)
    if not top:
        raise ValueError(f"{file.name} is empty")
    commented = None if asked is False else _commented_header(file, top[0], knows)
    if commented:
        top.insert(0, commented)
    elif titles := layout.start(top, knows):
        title = quoted(" ".join(filter(None, top[0].cells)))
        skipped = f"skipped {counted(titles, 'row')} above the table, from {title}"
        notes.append(Note("title_rows", skipped))
        top = top[titles:]
    headed = layout.is_header(top, knows) if asked is None else asked
    first = top[0]
    if headed:
        notes.append(Note("header", f"row {first.first_line} is the header"))
    else:
        notes.append(Note("no_header", "no header"))
    file_name = Path(file.name).name
    for note in notes:
        reading.note(note.code, f"{file_name}: {note.text}", file_name)

    # A separator at the end of each row makes no column.
    width = max(np.flatnonzero(row.cells)[-1] + 1 for row in ([first] if headed else top))
    columns = first.cells[:width] if headed else [str(i + 1) for i in range(width)]
    ragged = role == "edges" or (file.sign == layout.SPACES and width == 2)
    cells = file.cells(int(width), first.last_line if headed else first.first_line - 1, ragged)
    if cells.empty:
        raise ValueError(f"{file.name} has no rows below its header")
    table = Table(
        file.name,
        columns,
        cells,
        headed=bool(headed),
        unsure=headed is None,
        decimal=request.decimal,
        semicolons=file.sign == ";",
        comments=list(file.comments.values()),
    )
    if table.has_names and width > 1:
        again = (cells[0] == columns[0]) & (cells[1] == columns[1])
        table.refuse(again.fillna(False).to_numpy(bool), 0, "repeats the header: delete the row")
    return replace(table, index=0) if table.is_unnamed(0) else table


def _commented_header(file: Delimited | Worksheet, first: Row, knows: Knows) -> Row | None:
    """Return a header behind a comment sign, as NumPy and SNAP write it, just above `first`."""
    line = first.first_line - 1
    comment = file.comments.get(line, "").lstrip("#% \t")
    comment = " ".join(comment.split()) if file.sign == layout.SPACES else comment
    for row in layout.rows([comment], file.sign):
        fits = len(row.cells) == len(first.cells) and not layout.is_known(first, knows)
        if fits and layout.is_known(row, knows):
            return Row(line, line, row.cells)
    return None


def _parquet(path: Path, role: str) -> pd.DataFrame:
    from pyarrow import parquet

    with reading_as(path, "Parquet"):
        file = parquet.ParquetFile(path)
    facts = file.metadata
    limits.check(path, facts.num_rows, ROWS_ARE.get(role, "cells"))
    limits.check(path, facts.num_columns, "columns")
    groups = map(facts.row_group, range(facts.num_row_groups))
    count = sum(group.column(i).num_values for group in groups for i in range(facts.num_columns))
    limits.check(path, count, "cells")
    with reading_as(path, "Parquet"):
        return file.read().to_pandas(types_mapper=pd.ArrowDtype)


def _of_frame(frame: pd.DataFrame, name: object, role: str, reading: Reading) -> Table:
    """Make a table of a DataFrame, whose index becomes a last column."""
    if frame.empty:
        raise ValueError(f"{name} has no rows")
    index = frame.index.to_frame(index=False, name=frame.index.name or "")
    frame = frame.reset_index(drop=True)
    parts = [_spread(frame.iloc[:, place]) for place in range(frame.shape[1])]
    # Row numbers are kept only as the last resort for the ids of vertices.
    only_counts = index.columns[0] == "" and np.array_equal(index.iloc[:, 0], np.arange(len(index)))
    keeps_index = index.columns[0] not in frame.columns and (role == "nodes" or not only_counts)
    table = Table.of(pd.concat([*parts, index] if keeps_index else parts, axis=1), name)
    last = len(table.columns) - 1
    return replace(table, index=last if keeps_index else None, decimal=reading.request.decimal)


def _spread(cells: pd.Series) -> pd.DataFrame | pd.Series:
    """Spread lists of numbers of one length over several columns. Other lists become text."""
    filled = cells.dropna()
    if len(filled) and isinstance(filled.iloc[0], dict):
        return cells.astype(object).map(str, na_action="ignore")
    if not (len(filled) and isinstance(filled.iloc[0], list | tuple | np.ndarray)):
        return cells
    try:
        values = pd.DataFrame(np.array(filled.tolist(), np.float64), filled.index)
    except (ValueError, TypeError):  # the lists differ in length, or hold words
        texts = [f"[{', '.join(map(clean, items))}]" for items in filled.tolist()]
        return pd.Series(texts, filled.index, name=cells.name).reindex(cells.index)
    return values.reindex(cells.index).rename(columns=lambda place: f"{cells.name}[{place}]")
