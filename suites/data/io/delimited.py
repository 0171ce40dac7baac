"""Tables in text files. Arrow parses the cells, and every row keeps its number in the file."""

from __future__ import annotations

import csv
import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from suites.core.messages import counted, first_line
from suites.core.notes import Note
from suites.data import limits
from suites.data.io import layout, text
from suites.data.io.layout import SEPARATORS, SPACES, Row

SAMPLE_LINES, SAMPLE_BYTES = 1000, 500_000
BLOCK_BYTES = 2**24
# A sign directly before a word may begin an id, such as a hashtag. NetworkX names its script so.
_COMMENT = rb"[#%](?![A-Za-z0-9\x80-\xff])|#(?=.*\n# GMT )|//\s|```|sep=.$"
# Each such comment has one of these bytes, which are found much faster than the pattern.
_COMMENT_BYTES = b"#%/`="
# NetworkX writes an edge's attributes as a dict.
_ATTRIBUTES = re.compile(rb"(?m) \{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}$")


@dataclass(frozen=True)
class Delimited:
    """A file's text, with its comments emptied and one `sign` between its cells.

    `comments` are the lines at the top that were emptied, by their numbers. `notes` say what else
    was done.
    """

    name: str
    content: bytes
    sign: str
    comments: dict[int, str]
    notes: list[Note]

    @cached_property
    def _line_count(self) -> int:
        return self.content.count(b"\n")

    def rows(self, every: bool = False) -> list[Row]:
        """Return the first rows that hold something, or all of them."""
        if every:
            limits.check(self.name, self.content.count(self.sign.encode()), "cells")
        lines = self.content.decode().split("\n") if every else _top(self.content)
        try:
            return layout.rows(lines, self.sign)
        except csv.Error as error:
            raise ValueError(f"{self.name} is no table ({error}): is a quote left open?") from error

    def cells(self, width: int, skipped: int = 0, ragged: bool = False) -> pd.DataFrame:
        """Parse the rows below the `skipped` lines as text, with a missing value for an empty cell.

        A row may have more than `width` cells if those are empty, and fewer if it is `ragged`.
        """
        import pyarrow as pa

        limits.check(self.name, width, "columns")
        limits.check(self.name, (self._line_count - skipped) * width, "cells")
        sizes = [len(row.cells) for row in self.rows() if row.first_line > skipped]
        middle_size = sizes[len(sizes) // 2] if sizes else 0
        usual = max(width, middle_size)
        cells, uneven = self._parsed(usual, skipped)
        if uneven:
            numbers = np.arange(len(cells) + len(uneven)) + skipped + 1
            cells.index = pd.Index(np.setdiff1d(numbers, list(uneven)))
        mended = {row: self._split(row, line, width, ragged) for row, line in uneven.items()}
        if mended:
            more = pd.DataFrame.from_dict(mended, "index", dtype=pd.ArrowDtype(pa.string()))
            cells = pd.concat([cells, more]).sort_index()
        extra = cells.iloc[:, width:].notna().any(axis=1)
        if extra.any():
            raise self._too_long(extra.idxmax(), width)
        # Arrow lets a quote that is never closed run to the end of the file.
        if len(cells) and str(cells.iat[-1, usual - 1]).endswith("\n"):
            raise ValueError(f"{self.name}, row {cells.index[-1]}: a quote is never closed")
        cells = cells.iloc[:, :width]
        return cells.dropna(how="all") if cells[0].hasnans else cells

    def _parsed(self, width: int, skipped: int) -> tuple[pd.DataFrame, dict[int, str]]:
        """Return the rows that have `width` cells, and the text of each other row by its number."""
        import pyarrow as pa
        from pyarrow import csv as arrow

        uneven, names = {}, [str(column) for column in range(width)]

        def set_aside(row: Any) -> str:
            uneven[row.number] = row.text
            return "skip"

        content = self.content
        if self._line_count <= skipped:  # Arrow needs a line below those that it skips
            content += b"\n"
        try:
            table = arrow.read_csv(
                pa.BufferReader(content),
                arrow.ReadOptions(
                    column_names=names, skip_rows=skipped, use_threads=False, block_size=BLOCK_BYTES
                ),
                arrow.ParseOptions(
                    delimiter=self.sign,
                    newlines_in_values=b'"' in content,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                arrow.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid as error:
            raise ValueError(f"{self.name}: is a quote left open? {first_line(error)}") from error
        cells = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(range(width), axis=1)
        cells.index += skipped + 1
        return cells, uneven

    def _split(self, row: int, line: str, width: int, ragged: bool) -> list[str | None]:
        try:
            (cells,) = csv.reader([line], delimiter=self.sign, strict=True)
        except csv.Error as error:
            raise ValueError(f"{self.name}, row {row}: a quote is never closed") from error
        if any(cells[width:]):
            raise self._too_long(row, width)
        if any(cells) and len(cells) < width and not ragged:
            raise ValueError(
                f"{self.name}, row {row}: {counted(len(cells), 'cell')}, where the table has "
                f"{width} columns; write NA for a missing value, and # before a comment"
            )
        padded = cells + [""] * width
        return [cell or None for cell in padded[:width]]

    def _too_long(self, row: int, width: int) -> ValueError:
        return ValueError(
            f"{self.name}, row {row}: more cells than the {width} columns; name every column, and "
            f"quote cells that hold {SEPARATORS[self.sign]}"
        )


def prepared(content: bytes, name: str, sign: str = "") -> Delimited:
    """Take out what is no part of the table, and find the separator unless it is given."""
    suffix, original, notes = text.suffix(Path(name)), _top(content), []
    comments = 0
    if any(byte in content for byte in _COMMENT_BYTES):
        content, comments = text.blank(content, _COMMENT)
    if re.search(r"(?m)^\S+ \S+ \{('.*)?\}$", "\n".join(_top(content))):
        content = _ATTRIBUTES.sub(rb" \1", content)
        notes.append(
            Note("attributes_in_braces", "of the attributes in braces, only 'weight' is read")
        )
    if end := layout.terminator(_top(content), suffix):
        content = re.sub(rb"(?m)%b[ \t]*$" % end.encode(), b"", content)
        notes.append(Note("row_terminator", f"dropped the {end!r} that ends each row"))
    sign = sign or layout.separator(_top(content), suffix)
    content, worded_comments = _without_worded_comments(content, sign)
    if comments + worded_comments:
        notes.append(
            Note("comment_lines", f"skipped {counted(comments + worded_comments, 'comment line')}")
        )
    lines = enumerate(zip(original, _top(content), strict=False), 1)
    emptied = {number: before for number, (before, after) in lines if before.strip() and not after}
    return Delimited(name, _without_padding(content, sign), sign, emptied, notes)


def _top(content: bytes) -> list[str]:
    """Return the first lines that hold something, with the empty ones between them."""
    end = 0
    for count, line in enumerate(re.finditer(rb"\S.*", content), 1):
        end = line.end()
        if count == SAMPLE_LINES or (end > SAMPLE_BYTES and count > layout.MOST_TITLE_ROWS):
            break
    return content[:end].decode().split("\n")


def _without_worded_comments(content: bytes, sign: str) -> tuple[bytes, int]:
    """Empty the comments that begin as `#word`, and count them.

    A line that is split as a row is stays, since it begins with an id such as a hashtag.
    """
    if b"#" not in content and b"%" not in content:
        return content, 0
    if sign != SPACES:
        return text.blank(content, rb"[#%%](?![^\n]*%b)" % re.escape(sign.encode()))
    widths = [len(line.split()) for line in _top(content) if line.strip()]
    usual = max(reversed(widths), key=widths.count, default=1)
    return text.blank(content, rb"[#%%](?!\S+(?:[ \t]+\S+){%d}[ \t]*$)" % (usual - 1))


def _without_padding(content: bytes, sign: str) -> bytes:
    """Remove the blanks that only align cells. Arrow would keep them, and miss a quote behind."""
    if sign == SPACES:
        content = content.replace(b"\t", b" ")
        if b"  " in content:
            content = re.sub(rb" {2,}", b" ", content)
        return content.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")
    starts, blanks = b"\n" + sign.encode(), b" " if sign == "\t" else b" \t"
    blanks_in_use = [blank for blank in blanks if blank in content]
    if not any(bytes(pair) in content for pair in itertools.product(starts, blanks_in_use)):
        return content.lstrip(b" ")
    # A quoted cell is matched whole, so that what it holds stays as it is.
    pattern = rb'(\A|[%b])[%b]*("(?:[^"]|"")*")?' % (starts, blanks)
    return re.sub(pattern, rb"\1\2", content)
