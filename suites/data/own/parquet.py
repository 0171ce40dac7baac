"""Tables in Parquet files."""

from __future__ import annotations

import glob
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from suites.data.own import limits
from suites.data.own.delimited import ROWS_ARE
from suites.data.own.table import Sheet, Table, clean, fold
from suites.data.own.wording import quoted

OFFLINE: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
# Without the option, a folder called year=2024 would add a column.
_FILE = "read_parquet($path, hive_partitioning = false)"
_NUMBERS = ("FLOAT", "DOUBLE", "DECIMAL", "BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT")


def read(path: Path, role: str) -> Sheet:
    """A column of lists of numbers, such as an embedding, becomes one column for each place."""
    import duckdb

    bound = {"path": glob.escape(str(path.absolute()))}
    try:
        with duckdb.connect(config=OFFLINE) as database:
            database.execute("SET enable_progress_bar = false")
            schema = database.execute(f"DESCRIBE FROM {_FILE}", bound).fetchall()
            [(rows, values)] = database.execute(
                "SELECT sum(row_group_num_rows) FILTER (column_id = 0), sum(num_values) "
                "FROM parquet_metadata($path)",
                bound,
            ).fetchall()
            if not rows:
                raise ValueError(f"{path} has no rows")
            if role in ROWS_ARE:
                limits.check(path, rows, ROWS_ARE[role])
            limits.check(path, len(schema), "columns")
            limits.check(path, values, "cells")
            chosen = ", ".join(
                f"#{place}{'' if kind.removeprefix('U').startswith(_NUMBERS) else '::VARCHAR'} "
                f"AS c{place}"
                for place, (_, kind, *_) in enumerate(schema, 1)
            )
            frame = database.execute(f"SELECT {chosen} FROM {_FILE}", bound).df()
            described = database.execute(
                "SELECT value FROM parquet_kv_metadata($path) WHERE key = 'pandas'", bound
            ).fetchall()
    except duckdb.Error as error:
        raise ValueError(f"{path} can't be read as Parquet: {error}".split("\n")[0]) from error
    columns, parts = [], []
    for (name, kind, *_), (_, cells) in zip(schema, frame.items(), strict=True):
        if kind.endswith("]") and kind.removeprefix("U").startswith(_NUMBERS):
            parts.append(_spread(path, name, cells))
            columns += [f"{clean(name)}[{place}]" for place in range(parts[-1].shape[1])]
        else:
            parts.append(cells.to_frame())
            columns.append(clean(name))
    name, steps = _index(described, rows)
    if steps and fold(name or "") in map(fold, columns):
        name, steps = None, None
    if steps:
        parts.append(pd.DataFrame(steps))
        columns.append(name or "")
    frame = pd.concat(parts, axis=1, ignore_index=True)
    frame.index += 1
    index = max((i for i, column in enumerate(columns) if column == name), default=None)
    sheet = Sheet.of(Table(str(path), columns, frame))
    return replace(sheet, index=index, restored=bool(steps))


def _index(described: list[tuple[bytes]], rows: int) -> tuple[str | None, range | None]:
    """The name of pandas' index, and its values if they are evenly spaced and so in no column."""
    try:
        [index] = json.loads(described[0][0])["index_columns"]
        if isinstance(index, str):
            return clean(index), None
        steps = range(index["start"], index["stop"], index["step"])
    except (LookupError, ValueError, TypeError):
        return None, None
    return (clean(index["name"] or ""), steps) if len(steps) == rows else (None, None)


def _spread(path: Path, name: str, lists: pd.Series) -> pd.DataFrame:
    shapes = [np.shape(cell) if np.ndim(cell) == 1 else () for cell in lists]
    for row, (shape, cell) in enumerate(zip(shapes, lists, strict=True), 1):
        if not shape or shape != shapes[0] or cell.dtype == object:
            raise ValueError(
                f"{path}, row {row}: column {quoted(name)} must hold a list of numbers "
                "in every row, all of one length"
            )
    return pd.DataFrame(np.ma.filled(np.ma.stack(lists.tolist()).astype(np.float64), np.nan))
