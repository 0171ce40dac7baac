"""Fill the gaps of features and scale them, with three numbers for each feature."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

# "standard" gives each column mean 0 and variance 1, and "standard unless binary" each column that
# is not all 0 and 1. "pixels" divides all columns by their one largest magnitude.
Scale = Literal["standard", "standard unless binary", "pixels"]
EVERY_ROW = slice(None)
# Rows are scaled in blocks of this size, so that no float64 copy of them all is needed.
CELLS_AT_ONCE = 2**22


class Scaling(NamedTuple):
    """A gap becomes `fill`, and then a value becomes (value − `centre`) / `unit`.

    A feature that never changed in training has an infinite unit, and so is always 0.
    """

    fill: np.ndarray
    centre: np.ndarray
    unit: np.ndarray

    @classmethod
    def fit(cls, values: Any, scale: Scale, seen: Any, unscaled: np.ndarray) -> Scaling:
        """Learn from the `seen` rows of `values` [rows, F]. `unscaled` marks features to leave."""
        fill, centre, unit = np.repeat([[0.0], [0.0], [1.0]], values.shape[1], axis=1)
        measured = np.flatnonzero(~unscaled)
        if sp.issparse(values):  # most of its columns are one-hot, and stay as they are
            measured = np.intersect1d(measured, values.indices[values.data != 1])
        for place in measured:
            column = values[:, [place]].toarray()[:, 0] if sp.issparse(values) else values[:, place]
            column = np.ascontiguousarray(column[seen], np.float64)
            known = column[~np.isnan(column)]
            fill[place] = known.mean() if len(known) else 0.0
            column = np.where(np.isnan(column), fill[place], column)
            if scale == "pixels":
                continue
            if scale == "standard unless binary" and is_binary(known):
                # The weights of a category that no training row has would never be trained.
                unit[place] = 1.0 if known.any() else np.inf
            elif not len(column) or column.min() == column.max():
                centre[place], unit[place] = column[:1].sum(), np.inf
            else:
                centre[place], unit[place] = column.mean(), column.std()
        if scale == "pixels":
            unit[:] = np.abs(np.nan_to_num(values[seen])).max(initial=0) or 1.0
        return cls(fill, centre, unit)

    def apply(self, values: Any) -> Any:
        """Return float32 features, which are sparse if the values are."""
        if sp.issparse(values):
            return self._apply_sparse(values)
        features = np.empty(values.shape, np.float32)
        step = max(1, CELLS_AT_ONCE // max(1, values.shape[1]))
        for start in range(0, len(values), step):
            rows = values[start : start + step]
            filled = np.where(np.isnan(rows), self.fill, rows)
            features[start : start + step] = (filled - self.centre) / self.unit
        return features

    def _apply_sparse(self, values: sp.csr_array) -> sp.csr_array:
        changes = (self.centre != 0) | (self.unit != 1)
        changes[values.indices[np.isnan(values.data)]] = True
        changed, same = np.flatnonzero(changes), np.flatnonzero(~changes)
        scaled = Scaling(*(part[changed] for part in self)).apply(values[:, changed].toarray())
        joined = sp.hstack([values[:, same], sp.csr_array(scaled)], "csr", np.float32)
        return joined[:, np.argsort([*same, *changed])].sorted_indices()


def is_binary(column: np.ndarray) -> bool:
    """Say whether each value is 0, 1 or a gap."""
    return bool(((column == 0) | (column == 1) | np.isnan(column)).all())
