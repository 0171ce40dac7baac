"""Tables in text files. pandas parses the cells; every row keeps its number in the file."""

from __future__ import annotations

import csv
import gzip
import io
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from suites.data.own import layout, limits, numerals
from suites.data.own.layout import SEPARATORS, SPACES, Knows, Row
from suites.data.own.table import UNCLEAR_MARK, Sheet, Table, clean
from suites.data.own.wording import counted, listed, quoted

SAMPLE_LINES, SAMPLE_CHARACTERS = 1000, 500_000
# A sign directly before a word may begin an id, such as a hashtag: see `_without_comments`.
_COMMENT = r"[#%](?![^\W_])|//\s|```|sep=.$"
_NETWORKX = re.compile(r" \{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}$", re.MULTILINE)


def suffix(path: Path) -> str:
    """The suffix that tells the format: `.csv` for `a.CSV` and for `a.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path) -> str:
    limits.check(path, path.stat().st_size, "bytes of text")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(limits.LIMITS["bytes of text"] + 1)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from error
    limits.check(path, len(text), "bytes of text")
    # pandas would end a cell there.
    if (at := text.find("\0")) >= 0:
        row = text.count("\n", 0, at) + 1
        raise ValueError(f"{path}, row {row}: a NUL character; save the file as plain UTF-8 text")
    return text


def blank(text: str, line: str) -> tuple[str, int]:
    """Empty each line whose start matches, which keeps the numbers of the others; count them."""
    text, count = re.subn(rf"\n[ \t]*(?:{line}).*", "\n", "\n" + text, flags=re.MULTILINE)
    return text[1:], count


def parse(
    name: str, body: bytes, skipped: int, sign: str, width: int, text: Collection[int], mark: str
) -> pd.DataFrame:
    """The rows of `body` that hold something. `skipped` lines of the file come before it."""
    limits.check(name, body.count(b"\n") * width, "cells")
    try:
        cells = pd.read_csv(
            # pandas takes the width from the first row, and would cut a longer one short.
            io.BytesIO(sign.join(['""'] * width).encode() + b"\n" + body),
            sep=r"\s+" if sign == SPACES else sign,
            header=None,
            dtype=dict.fromkeys(text, object),
            decimal=numerals.SIGNS[mark],
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            skipinitialspace=True,
            float_precision="round_trip" if mark == "point" else None,
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if long := re.search(r"in line (\d+), saw (\d+)", str(error)):
            row, fault = int(long[1]) - 1, f"{long[2]} cells, where the rows above have {width}"
        elif unclosed := re.search(r"inside string starting at row (\d+)", str(error)):
            row, fault = int(unclosed[1]), "a quote is never closed"
        else:
            raise ValueError(f"{name}: {clean(error)}") from error
        raise ValueError(f"{name}, row {row + skipped}: {fault}") from error
    cells.index += skipped
    return cells.dropna(how="all")


def open_sheet(
    path: Path, role: str, header: bool | None, decimal: str | None, knows: Knows, notes: list[str]
) -> Sheet:
    """`role` is the table's name for --header. Only rows of edges may be shorter than others."""
    text = read_text(path)
    if role == "edges":
        limits.check(path, text.count("\n") - SAMPLE_LINES, "edges")
    original = _top(text)
    text, comments = blank(text, _COMMENT)
    if role == "edges" and re.search(r"^\S+ \S+ \{('.*)?\}$", "\n".join(_top(text)), re.MULTILINE):
        text = _NETWORKX.sub(r" \1", text)
        notes.append(f"{path.name}: of the attributes in braces, only 'weight' is read")
    sign = layout.separator(_top(text), suffix(path))
    text, more = _without_comments(text, sign)
    try:
        found = layout.rows(_top(text), sign)
        commented = _commented_header(original, found, sign, knows) if header is not False else []
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}): is a quote left open?") from error
    if not found:
        raise ValueError(f"{path} is empty")
    titles = 0 if commented else layout.start(found, knows)
    if titles:
        title = quoted(" ".join(filter(None, found[0].cells)))
        notes.append(f"{path.name}: skipped {counted(titles, 'row')} above the table, from {title}")
    if skipped := comments + more - len(commented):
        notes.append(f"{path.name}: skipped {counted(skipped, 'comment line')}")
    found = commented + found[titles:]
    headed = layout.is_header(found, knows) if header is None else header
    first = found[0]
    told = f"row {first.first_line} is the header" if headed else "no header"
    notes.append(f"{path.name}: separated by {SEPARATORS[sign]}; {told}")

    # A separator at the end of each row makes no column.
    named = found[:1] if headed else found
    width = max(max(i for i, cell in enumerate(row.cells) if cell) for row in named) + 1
    limits.check(path, width, "columns")
    columns = first.cells[:width] if headed else [str(i + 1) for i in range(width)]
    above = first.last_line if headed else first.first_line - 1
    body = "".join(text.split("\n", above)[above:]).encode()
    doubt = (
        f"{path}, row {first.first_line}: can't tell whether {listed(first.cells)} is a header; "
        f"pass --header with the tables that have one (such as --header {role}), or --header none"
    )
    sample = found[1:] if headed else found
    reader = _Body(str(path), columns, body, above, sign, sample, decimal, role == "edges")
    return Sheet(str(path), columns, reader.read, bool(headed), doubt if headed is None else "")


def _top(text: str) -> list[str]:
    """The first lines that hold something, with the empty ones between them."""
    end = 0
    for count, line in enumerate(re.finditer(r"\S.*", text), 1):
        end = line.end()
        if count == SAMPLE_LINES or (end > SAMPLE_CHARACTERS and count > layout.MOST_TITLE_ROWS):
            break
    return text[:end].split("\n")


def _without_comments(text: str, sign: str) -> tuple[str, int]:
    """`#word …` is a comment too, unless it is split as a row is and so begins with an id."""
    if sign != SPACES:
        return blank(text, rf"[#%](?![^\n]*{re.escape(sign)})")
    widths = [len(line.split()) for line in _top(text) if line.strip()]
    usual = max(reversed(widths), key=widths.count, default=1)
    return blank(text, rf"[#%](?!\S+(?:[ \t]+\S+){{{usual - 1}}}[ \t]*$)")


def _commented_header(lines: list[str], found: list[Row], sign: str, knows: Knows) -> list[Row]:
    """A header behind a comment sign, as NumPy and SNAP write it, just above the first row."""
    if not found or (line := found[0].first_line - 1) < 1 or layout.is_known(found[0], knows):
        return []
    return [
        Row(line, line, row.cells)
        for row in layout.rows([lines[line - 1].lstrip("#% \t")], sign)
        if len(row.cells) == len(found[0].cells) and layout.is_known(row, knows)
    ]


@dataclass
class _Body:
    name: str
    columns: Sequence[str]
    body: bytes
    skipped: int
    sign: str
    sample: Sequence[Row]
    decimal: str | None
    ragged: bool

    def read(self, text: Collection[int]) -> Table:
        width = len(self.columns)
        widest = max([width, *(len(row.cells) for row in self.sample)])
        mark = self.decimal or self._mark(text)
        cells = parse(self.name, self.body, self.skipped, self.sign, widest, text, mark or "point")
        if cells.empty:
            raise ValueError(f"{self.name} has no rows below its header")
        if (over := cells.iloc[:, width:].notna().any(axis=1)).any():
            raise ValueError(
                f"{self.name}, row {over.idxmax()}: more cells than the {width} columns "
                f"{listed(self.columns)}; name every column, and quote cells that hold "
                f"{SEPARATORS[self.sign]}"
            )
        if not self.ragged and cells[width - 1].isna().any():
            self._refuse_short_rows()
        table = Table(self.name, self.columns, cells.iloc[:, :width], mark)
        if len(text) > 1 and not self.columns[0].isdecimal():
            again = np.all([cells[i].to_numpy() == self.columns[i] for i in text], axis=0)
            table.refuse(again, min(text), "repeats the header: delete the row")
        # The table can outlive its sheet by far, but a sheet is read once.
        self.body = b""
        return table

    def _mark(self, text: Collection[int]) -> str | None:
        """The decimal mark that the first rows show, if they do."""
        cells = [
            (row.first_line, i, cell)
            for row in self.sample
            for i, cell in enumerate(row.cells[: len(self.columns)])
            if i not in text and ("." in cell or "," in cell)
        ]
        shown = numerals.marks_shown(cell for _, _, cell in cells)
        if len(shown) == 1:
            return shown.pop()
        # Semicolons come with decimal commas, so there even 1.234 is in doubt.
        for line, i, cell in cells if self.sign == ";" or shown else ():
            if numerals.is_ambiguous(cell):
                heading = quoted(self.columns[i])
                raise ValueError(
                    f"{self.name}, row {line}: {quoted(cell)} in column {heading} {UNCLEAR_MARK}"
                )
        return None

    def _refuse_short_rows(self) -> None:
        """pandas pads a short row at its end, though any of its cells may be the lost one."""
        width = len(self.columns)
        if self.sign == SPACES and width == 2:
            return
        for row in layout.rows(self.body.decode().split("\n"), self.sign):
            if len(row.cells) < width:
                raise ValueError(
                    f"{self.name}, row {row.first_line + self.skipped}: "
                    f"{counted(len(row.cells), 'cell')}, where the table has {width} columns; "
                    "write NA for a missing value, and # before a comment"
                )
