"""An adjacency matrix in Matrix Market's format. Entry (i, j) is the arc i → j.

The entries are read as any table is: `scipy.io.mmread` takes 1,5 for 1, and crashes the process
on a last line that ends in a space.
"""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from suites.data.own import delimited, limits
from suites.data.own.cells import Lines, parse
from suites.data.own.edges import Edges, weights
from suites.data.own.layout import SPACES
from suites.data.own.table import Table

_BANNER = re.compile(
    r"\s*%%?MatrixMarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|pattern)"
    r"\s+(general|symmetric)\s",
    re.IGNORECASE,
)


def read(path: Path, directed: bool, decimal: str | None, notes: list[str]) -> Edges:
    text = delimited.read_text(path)
    if not (banner := _BANNER.match(text)):
        raise ValueError(
            f"{path} must begin like '%%MatrixMarket matrix coordinate real general': "
            "real, integer or pattern, and general or symmetric"
        )
    form, field, symmetry = (word.lower() for word in banner.groups())
    listing, symmetric = form == "coordinate", symmetry == "symmetric"
    text, _ = delimited.blank(text, "%")
    entries = r"[ \t]+(\d+)" if listing else ""
    sizes = re.match(rf"\s*(\d+)[ \t]+(\d+){entries}[ \t]*(?:\n|\Z)", text)
    if not sizes:
        raise ValueError(f"{path} has no line of sizes below its comments")
    count = int(sizes[1])
    if not count or count != int(sizes[2]):
        raise ValueError(f"{path} is {count} × {sizes[2]}: an adjacency matrix must be square")
    stated = int(sizes[3]) if listing else count * (count + 1) // 2 if symmetric else count**2
    limits.check(path, count, "vertices")
    limits.check(path, stated, "edges")

    columns = ["row", "column"] * listing + ["value"] * (field != "pattern" or not listing)
    lines = Lines(str(path), text, sizes.end(), sizes[0].count("\n"), SPACES)
    cells = parse(lines, len(columns), {}, decimal or "point", notes)
    table = Table(str(path), columns, cells, decimal)
    if len(table) != stated:
        raise ValueError(f"{path} states {stated:,} entries but holds {len(table):,}")
    weight = weights(table, len(columns) - 1) if "value" in columns else None
    if listing:
        ends = np.stack([_places(table, column, count) for column in (0, 1)])
    else:
        assert weight is not None
        by_column = np.triu_indices(count) if symmetric else np.divmod(np.arange(stated), count)
        ends, weight = np.stack(by_column[::-1])[:, weight != 0], weight[weight != 0]
    if symmetric and directed:
        back = ends[0] != ends[1]
        ends = np.concatenate([ends, ends[::-1, back]], axis=1)
        weight = None if weight is None else np.concatenate([weight, weight[back]])
    return Edges(str(path), ends, weight, count)


def _places(table: Table, column: int, count: int) -> np.ndarray:
    values, _ = table.numbers(column)
    good = (values >= 1) & (values <= count) & (values == np.floor(values))
    table.refuse(~good, column, f"is not a whole number from 1 to {count}")
    return values.astype(np.int32) - 1
