"""Files of numbers without a header, in a folder or a zip. Each may be gzipped."""

from __future__ import annotations

import contextlib
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from suites.core.messages import first_line
from suites.data.io import delimited, text
from suites.data.io.table import Table


@dataclass(frozen=True)
class Archive:
    """The files of a folder or a zip.

    `names` has each file's real name, by its path in lower case and without `.gz`.
    """

    root: Path
    zipped: zipfile.ZipFile | None
    names: dict[str, str]

    def table(self, key: str, rows: int | None = None, of: str = "") -> Table | None:
        """Return a file's table, or None if there is no such file.

        It must have this number of `rows`, and `of` says for a message what they count. Where it
        would have too few without them, its empty lines are gaps.
        """
        if key not in self.names:
            return None
        name = f"{self.root}/{self.names[key]}"
        file = delimited.prepared(self._text(self.names[key], name), name)
        width = max((len(row.cells) for row in file.rows()), default=1)
        cells = file.cells(width)
        if width > 1 and cells[width - 1].isna().all():  # a separator ends each row
            cells = cells.iloc[:, :-1]
        if rows and 0 < len(cells) < rows <= file.content.count(b"\n") and not file.comments:
            cells = cells.reindex(range(1, max(rows, cells.index[-1]) + 1))
        if rows is not None and len(cells) != rows:
            raise ValueError(f"{name} has {len(cells):,} rows, and there are {rows:,} {of}")
        columns = [str(column + 1) for column in cells]
        return Table(name, columns, cells, headed=False, decimal="point")

    def required(self, key: str, rows: int | None = None, of: str = "") -> Table:
        table = self.table(key, rows, of)
        if table is None:
            raise ValueError(f"{self.root} lacks the file {key}")
        return table

    def _text(self, member: str, name: str) -> bytes:
        if self.zipped is None:
            return text.read(self.root / member)
        try:
            with self.zipped.open(member) as stream:
                return text.of_stream(stream, name, self.zipped.getinfo(member).file_size)
        except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
            raise ValueError(f"{name} can't be read: {first_line(error)}") from error


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Archive]:
    if not (path.is_dir() or zipfile.is_zipfile(path)):
        raise ValueError(
            f"--graphs: {path} is neither a folder nor a whole zip file; "
            "tables of many graphs need --graph-id"
        )
    with contextlib.nullcontext() if path.is_dir() else zipfile.ZipFile(path) as zipped:
        within = (file for depth in range(4) for file in path.glob("*/" * depth + "*.*"))
        names = zipped.namelist() if zipped else [f.relative_to(path).as_posix() for f in within]
        keys = {re.sub(r"[/\\]+", "/", name).lower().removesuffix(".gz"): name for name in names}
        # macOS puts a hidden twin beside each file.
        yield Archive(path, zipped, {k: name for k, name in keys.items() if "/._" not in f"/{k}"})


def numbers(table: Table) -> np.ndarray:
    """Return the table as [rows, columns]: as integers, if it is written with digits alone."""
    columns = []
    for column in range(len(table.columns)):
        values, words = table.numbers(column)
        table.refuse(words, column, "is not a number")
        columns.append(values)
    integers = all(
        cells.str.fullmatch(r"-?\d+ *").fillna(False).all() for _, cells in table.cells.items()
    )
    return np.column_stack(columns).astype(np.int64 if integers else np.float64)


def whole_numbers(table: Table, width: int, low: int, high: Any) -> np.ndarray:
    """Return a table of `width` columns, whose numbers must be whole and from `low` to `high`."""
    if len(table) and len(table.columns) != width:
        raise ValueError(f"{table.name} has {len(table.columns)} columns, and needs {width}")
    values = numbers(table).reshape(-1, width)
    good = ((values >= low) & (values <= high) & (values == np.floor(values))).all(1)
    if not good.all():
        row = int(good.argmin())
        top = np.broadcast_to(high, values.shape)[row, 0]
        raise ValueError(
            f"{table.where(row)}: expected whole numbers from {low} to {top:,}, "
            f"got {', '.join(f'{value:g}' for value in values[row])}"
        )
    return values.astype(np.int64)
