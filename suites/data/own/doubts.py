"""Warnings of features that would make a score meaningless. Nothing is changed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from suites.data.dataset import NO_LABEL, strata
from suites.data.own.wording import listed, quoted

# The share of a feature's variance that the label must explain.
COPY = 0.99
FEWEST_ROWS, SAMPLE_ROWS, SAMPLE_CELLS = 10, 5000, 5_000_000
_ID = re.compile(r"(^|[\W_])(?i:id|idx|index|key)$|[a-z]I[dD]$")


def of_id(values: np.ndarray, name: str | None, alone: bool, notes: list[str]) -> None:
    """Whole numbers that never repeat, and that count the rows, are named so, or stand `alone`.

    An array has no `name`.
    """
    count, named = len(values), bool(_ID.search(name or ""))
    likely = named or (count >= FEWEST_ROWS and (alone or np.ptp(values) == count - 1))
    if likely and count > 2 and not (values % 1).any() and len(np.unique(values)) == count:
        notes.append(
            f"warning: the {'only ' * alone}feature {quoted(name or 0)} looks like an id, "
            f"which tells nothing of a new row{': --ignore leaves it out' * bool(name)}"
        )


def of_copies(x: Any, labels: np.ndarray, names: Sequence[str] | None, notes: list[str]) -> None:
    """Features [rows, F] that the labels fix. Without `names`, they are numbered from 0."""
    rows = np.flatnonzero(strata(labels) != NO_LABEL)
    most = min(SAMPLE_ROWS, SAMPLE_CELLS // max(x.shape[1], labels[0].size))
    rows = np.random.default_rng(0).permutation(rows)[:most]
    if len(rows) < FEWEST_ROWS or sp.issparse(x):
        return
    x, y = x[rows].astype(np.float64), labels[rows]
    # A word of one or two rows may match a class as small by chance.
    common = (x != np.median(x, 0)).sum(0) >= FEWEST_ROWS // 3
    with np.errstate(invalid="ignore", divide="ignore"):
        share = _by_class(x, y) if y.ndim == 1 else _by_line(x, y)
    if len(copies := np.flatnonzero(common & (share > COPY))):
        which = listed(dict.fromkeys(names[i] if names else i for i in copies.tolist()))
        notes.append(
            f"warning: the label can be read off the feature {which}, so the scores may mean "
            f"nothing{': --ignore leaves a column out' * bool(names)}"
        )


def _by_class(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    spare = len(y) - len(np.unique(y))
    within = ((x - pd.DataFrame(x).groupby(y).transform("mean").to_numpy()) ** 2).sum(0)
    return (1 - within / spare / x.var(0, ddof=1)) * (2 * spare >= len(y))


def _by_line(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The largest squared correlation with an output, over the rows where that is known."""
    known = ~np.isnan(y)
    count, x = known.sum(0), x - x.mean(0)
    y = np.where(known, y - np.nansum(y, 0) / count, 0)
    spread = (x**2).T @ known - (x.T @ known) ** 2 / count
    share = (x.T @ y) ** 2 / spread / (y**2).sum(0)
    return np.where(np.isfinite(share) & (count >= FEWEST_ROWS), share, 0).max(1)
