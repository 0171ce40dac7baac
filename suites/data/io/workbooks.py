"""A sheet of an Excel workbook. Its numbers keep their type, and are never parsed as text."""

from __future__ import annotations

import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from suites.core.messages import quoted, some
from suites.core.notes import Note
from suites.data import limits
from suites.data.io.delimited import SAMPLE_LINES
from suites.data.io.layout import Row
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading, reading_as
from suites.data.io.table import clean, fold

FORMAT = "an Excel workbook"


@dataclass(frozen=True)
class Worksheet:
    """A sheet with the methods of a `Delimited` file, so that its table is found the same way."""

    name: str
    frame: pd.DataFrame
    notes: list[Note]
    comments: dict[int, str] = field(default_factory=dict)
    sign: str = "\t"

    def rows(self, every: bool = False) -> list[Row]:
        frame = self.frame if every else self.frame.head(SAMPLE_LINES)
        rows = zip(frame.index, frame.fillna("").to_numpy(object), strict=True)
        return [Row(number, number, list(map(clean, cells))) for number, cells in rows]

    def cells(self, width: int, skipped: int = 0, ragged: bool = False) -> pd.DataFrame:
        cells = self.frame.loc[skipped + 1 :]
        extra = cells.iloc[:, width:].notna().any(axis=1)
        if extra.any():
            raise ValueError(
                f"{self.name}, row {extra.idxmax()}: more cells than the {width} columns; "
                "name every column"
            )
        return cells.iloc[:, :width].infer_objects()


def read(path: Path, role: str, reading: Reading) -> Worksheet:
    with reading_as(path, FORMAT), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check(path, size, limits.MARKUP)
    with warnings.catch_warnings(action="ignore"):
        with reading_as(path, FORMAT):
            book = pd.ExcelFile(path, engine="openpyxl")
        with book:
            sheet = book.book[_sheet_name(book.book, path, role, reading)]
            limits.check(path, (sheet.max_row or 0) * (sheet.max_column or 0), "cells")
            with reading_as(path, FORMAT):
                frame = book.parse(sheet.title, header=None, dtype=object, na_filter=False)
    # pandas gives NaN for a cell with an error such as #DIV/0!, and "" for an empty one.
    frame = frame.fillna("#ERROR").mask(frame == "").dropna(how="all")
    frame = frame.loc[:, frame.notna().any().cummax()]
    frame = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(frame.index + 1)
    return Worksheet(str(path), frame, [Note("sheet", f"read the sheet {quoted(sheet.title)}")])


def _sheet_name(book: Any, path: Path, role: str, reading: Reading) -> str:
    """Return the sheet that --sheet names, or else the only one with data or named as the role."""
    filled = [
        sheet.title
        for sheet in book.worksheets
        if any(cell is not None for row in sheet.iter_rows(values_only=True) for cell in row)
    ]
    if not filled:
        raise ValueError(f"{path} is empty")
    asked = reading.request.sheet_of(role)
    matching = [name for name in filled if fold(name) == fold(asked or role)]
    if matching or (len(filled) == 1 and not asked):
        return str(asked if asked in filled else [*matching, *filled][0])
    if asked:
        raise ValueError(f"--sheet: {path} has no sheet {quoted(asked)}; it has {some(filled)}")
    answers = {
        f"to read {quoted(name)}": {
            "sheet": [*reading.request.sheet, f"{role}={name.replace(',', '')}"]
        }
        for name in filled
    }
    raise Ambiguous(f"{path} has several sheets", answers)
