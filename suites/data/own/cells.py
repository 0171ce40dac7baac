"""The cells of a text table, parsed by pandas a block of lines at a time.

A Python string for each id would take most of the time on a large edge list, so columns of short
text are read as bytes of one width, and only their distinct values become strings.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from suites.data.own import limits, numerals
from suites.data.own.layout import SPACES
from suites.data.own.table import clean
from suites.data.own.wording import counted

BLOCK_CHARACTERS = 2**24
WIDEST_BYTES = 64


@dataclass(frozen=True)
class Lines:
    """The part of a file's `text` from `start`, which `skipped` lines come before."""

    name: str
    text: str
    start: int
    skipped: int
    sign: str

    def blocks(self) -> Iterator[str]:
        """Whole lines, never cut inside quotes."""
        text, start = self.text, self.start
        while True:
            end, quotes, step = start, 0, BLOCK_CHARACTERS
            while end < len(text) and (end == start or quotes % 2):
                after = text.find("\n", end + step) + 1 or len(text)
                end, quotes, step = after, quotes + text.count('"', end, after), 0
            yield text[start:end]
            if (start := end) == len(text):
                return


def parse(
    lines: Lines, width: int, text: Mapping[int, int], mark: str, notes: list[str]
) -> pd.DataFrame:
    """The rows that hold something, under their numbers in the file.

    `text` maps the columns to keep as text to the length in bytes that their cells likely have.
    """
    count = lines.text.count("\n", lines.start)
    count += len(lines.text) > lines.start and not lines.text.endswith("\n")
    limits.check(lines.name, count * width, "cells")
    types = {
        column: f"S{(length + 11) // 8 * 8}" if length <= WIDEST_BYTES else "object"
        for column, length in text.items()
    }
    while True:
        blocks = list(_blocks(lines, width, types, mark))
        columns = {i: _joined([b[i] for b in blocks], types.get(i)) for i in range(width)}
        if not (again := [i for i, column in columns.items() if column is None]):
            break
        types |= dict.fromkeys(again, "object")
    cells = pd.DataFrame(columns, copy=False)
    if inside := count - len(cells):
        notes.append(f"{Path(lines.name).name}: {counted(inside, 'line end')} inside quoted cells")
    cells.index += lines.skipped + 1
    return cells.dropna(how="all")


def _blocks(
    lines: Lines, width: int, types: Mapping[int, str], mark: str
) -> Iterator[list[np.ndarray]]:
    # pandas takes the width from the first row, and would cut a longer one short in silence.
    ruler, above = lines.sign.join(['""'] * width) + "\n", lines.skipped
    for block in lines.blocks():
        try:
            frame = pd.read_csv(
                io.BytesIO((ruler + block).encode()),
                sep=r"\s+" if lines.sign == SPACES else lines.sign,
                header=None,
                dtype=dict(types),
                decimal=numerals.SIGNS[mark],
                keep_default_na=False,
                na_values=[""],
                skip_blank_lines=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            if long := re.search(r"in line (\d+), saw (\d+)", str(error)):
                row, fault = int(long[1]) - 1, f"{long[2]} cells, where the rows above have {width}"
            elif unclosed := re.search(r"inside string starting at row (\d+)", str(error)):
                row, fault = int(unclosed[1]), "a quote is never closed"
            else:
                raise ValueError(f"{lines.name}: {clean(error)}") from error
            raise ValueError(f"{lines.name}, row {above + row}: {fault}") from error
        above += len(frame) - 1
        yield [np.asarray(column, types.get(i))[1:] for i, column in frame.items()]


def _joined(parts: list[np.ndarray], kind: str | None) -> pd.Series | None:
    """One column from its blocks; None if it has to be read again, as strings."""
    if kind not in (None, "object"):
        return _categories(parts)
    if len({part.dtype for part in parts}) > 1:
        return None
    return pd.Series(np.concatenate(parts), dtype=parts[0].dtype, copy=False)


def _categories(parts: list[np.ndarray]) -> pd.Series | None:
    """None if a cell fills the width, and so may be cut, or if two values share a hash."""
    size, keys = parts[0].itemsize, []
    for part in parts:
        if part.view(np.uint8)[size - 1 :: size].any():
            return None
        key = np.zeros(len(part), np.uint64)
        for word in part.view(np.uint64).reshape(-1, size // 8).T:
            key = pd.util.hash_array(key ^ word)
        keys.append(key)
    codes, hashes = pd.factorize(np.concatenate(keys))
    places = np.split(codes, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
    distinct = np.empty(len(hashes), parts[0].dtype)
    for part, place in zip(parts, places, strict=True):
        distinct[place] = part
    if any((distinct[place] != part).any() for part, place in zip(parts, places, strict=True)):
        return None
    if not (filled := distinct != b"").all():
        codes, distinct = np.where(filled, filled.cumsum() - 1, -1)[codes], distinct[filled]
    values = pd.Index([value.decode() for value in distinct.tolist()], dtype=object)
    return pd.Series(pd.Categorical.from_codes(codes, values))
