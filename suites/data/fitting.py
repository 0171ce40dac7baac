"""Fill gaps, scale columns and join neighbours, learning only from the rows that may be seen.

A model of signals or of whole graphs meets its test rows after training, so each split fits these
steps on its training rows. In one graph, every vertex is in view while a model trains.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from suites.data.dataset import Dataset, Scale
from unified import Graph

AS_IT_IS = 0.0, 1.0
# The centre and the unit that turn every value into 0.
ZEROED = 0.0, np.inf
EVERY_ROW = slice(None)
NOTE = "where these rows are split, the training rows alone decide how to scale and fill"


@functools.lru_cache(maxsize=1)  # the trials of a split then share its graph's operators
def for_split(data: Dataset, number: int) -> Dataset:
    """Return the data with all that is fitted taken from the training rows of that split."""
    if data.measurements is None:
        return data
    x, edge_attr, scale, neighbours = data.measurements
    train = data.split(number).train
    seen = train if data.parts is None else np.isin(data.parts, train)
    data = replace(data, measurements=None)
    if x is not None:
        features, scaling = scaled(x, scale, seen, data.categories)
        data = replace(data, features=features, scaling=scaling)
        if neighbours:
            data = replace(data, graph=Graph.knn(features[seen].T, neighbours))
    if edge_attr is not None:
        seen_arcs = seen[data.graph.edge_index[0].numpy()]
        columns = [filled(column, seen_arcs) for column in edge_attr.T]
        data = replace(data, edge_attr=np.column_stack(columns).astype(np.float32))
    return data


def scaled(
    values: np.ndarray, scale: Scale, seen: Any = EVERY_ROW, categories: tuple[int, ...] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Fill and scale `values` [rows, F] by the rows that are `seen`, leaving `categories` alone.

    Return the float32 features, and each column's centre and unit [2, F].
    """
    features = np.empty(values.shape, np.float32, order="F")
    scaling = np.empty((2, values.shape[1]))
    for place, with_gaps in enumerate(values.T):
        column = filled(np.ascontiguousarray(with_gaps), seen)
        if scale == "pixels" or (categories and categories[place]):
            centre, unit = AS_IT_IS
        elif scale == "standard unless binary" and is_binary(with_gaps[seen]):
            # The weights of a category that no training row has would never be trained.
            centre, unit = AS_IT_IS if column[seen].any() else ZEROED
        else:
            centre, unit = standard(column[seen])
        scaling[:, place] = centre, unit
        features[:, place] = (column - centre) / unit
    if scale == "pixels":
        largest = np.abs(features[seen]).max(initial=0) or 1.0
        features /= largest
        scaling[1] = largest
    return np.ascontiguousarray(features), scaling


def filled(column: np.ndarray, seen: Any = EVERY_ROW) -> np.ndarray:
    """Replace each NaN by the mean of the values that are `seen`, or by 0 if there are none."""
    gaps = np.isnan(column)
    if not gaps.any():
        return column
    known = column[seen][~gaps[seen]]
    return np.where(gaps, known.mean() if len(known) else 0.0, column)


def is_binary(column: np.ndarray) -> bool:
    """Whether each value is 0, 1 or a gap."""
    return bool(np.isin(column[~np.isnan(column)], (0, 1)).all())


def standard(column: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation. A column that never changes becomes 0."""
    if not len(column):
        return ZEROED
    if column.min() == column.max():
        return column[0], np.inf
    return column.mean(), column.std()
