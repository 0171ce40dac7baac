"""How a user's columns became features. It is plain data, and is stored with the weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Column:
    """A column of a table, and the `width` features that it gives.

    | `kind` | A cell holds | Its features are |
    | "number" | a number | that number, or a gap if it is one of the `gaps`, such as −999 |
    | "vector" | `width` numbers | those numbers |
    | "word" | one of the `values` | 0 or 1, for each of the `values` |
    | "set" | several of the `values` | the same |
    | "code" | one of the `values`, which are numbers | one category: its place among the `values` |
    """

    name: str
    kind: Literal["number", "vector", "word", "set", "code"] = "number"
    width: int = 1
    values: Sequence[Any] = ()
    gaps: Sequence[float] = ()


@dataclass(frozen=True)
class Schema:
    """How the user's tables were read.

    `columns` are those of the vertices or signals, and `listed` is that of a --features file.
    `headed` says whether that table had a header. If not, a new one is matched by position:
    `label_positions` are the places of the label and the split among its `width` columns.
    `end_names` are the columns of the edges' ends, and `split_names` those of the split.
    """

    columns: Sequence[Column] = ()
    edge_columns: Sequence[Column] = ()
    listed: Sequence[Column] = ()
    headed: bool = True
    width: int = 0
    label_positions: Sequence[int] = ()
    split_names: Sequence[str] = ()
    end_names: Sequence[str] = ()
    directed: bool = False
    weighted: bool = False
    two_sided: bool = False

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Schema:
        """Build a schema from the dicts and lists that JSON gives back."""
        fields = dict(plain)
        for key in ("columns", "edge_columns", "listed"):
            fields[key] = [Column(**column) for column in plain[key]]
        return cls(**fields)


def features_of(columns: Sequence[Column], *kinds: str) -> np.ndarray:
    """Mark the features that come from columns of these kinds."""
    marks = [column.kind in kinds for column in columns]
    return np.repeat(np.array(marks, bool), [column.width for column in columns])


def coded(values: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Replace each code by its place among its column's values, or by −1 if it is none of them."""
    values = values.astype(np.float64)
    for place, column in enumerate(columns):
        if column.kind == "code":
            known = np.array(column.values)
            places = np.searchsorted(known, values[:, place]).clip(max=len(known) - 1)
            values[:, place] = np.where(known[places] == values[:, place], places, -1)
    return values
