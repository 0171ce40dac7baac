"""Fill gaps, scale columns and join neighbours, learning only from the rows that may be seen.

A model of signals or of whole graphs meets its test rows after training, so each split fits these
steps on its training rows. In one graph, every vertex is in view while a model trains.
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from suites.core.notes import Note
from suites.data.dataset import Dataset, Measurements
from suites.data.scaling import EVERY_ROW, Scaling
from suites.data.schema import Schema, features_of
from unified import Graph

# The tasks in which each split is fitted on its own training rows.
BY_SPLIT = ("signal", "graph")
NOTE = Note(
    "fitted_by_split",
    "where these rows are split, the training rows alone decide how to scale and fill",
)


def on_all_rows(data: Dataset) -> Dataset:
    """Fit the `measurements` of data that has just been read."""
    measured = data.measurements
    if measured is None or (measured.features is None and measured.edge_attr is None):
        return replace(data, measurements=None)
    fitted = _fitted(data, EVERY_ROW)
    if data.task in BY_SPLIT:
        return replace(fitted, notes=(*data.notes, NOTE))
    if measured.edge_attr is None:
        return replace(fitted, measurements=None)
    return replace(fitted, measurements=Measurements(None, measured.edge_attr))


def for_split(data: Dataset, number: int) -> Dataset:
    """Return the data with all that is fitted taken from the training rows of that split."""
    if data.measurements is None or data.task not in BY_SPLIT:
        return data
    return _fitted_on_split(data, number)


@functools.lru_cache(maxsize=1)  # the trials of a split then share its graph's operators
def _fitted_on_split(data: Dataset, number: int) -> Dataset:
    train = data.split(number).train
    seen = train if data.parts is None else np.isin(data.parts, train)
    return replace(_fitted(data, seen), measurements=None)


def _fitted(data: Dataset, seen: Any) -> Dataset:
    """Fit on the rows of the features that `seen` selects, and apply the result to all rows."""
    assert data.measurements is not None
    schema = data.schema or Schema()
    x, edge_attr, scale, neighbours = data.measurements
    if x is not None:
        codes = features_of([*schema.columns, *schema.listed], "code")
        scaling = Scaling.fit(x, scale, seen, codes)
        data = replace(data, features=scaling.apply(x), scaling=scaling)
        if neighbours:
            data = replace(data, graph=Graph.knn(data.features[seen].T, neighbours))
    if edge_attr is not None:
        by_graph = data.parts is not None and seen is not EVERY_ROW
        seen_arcs = seen[data.graph.edge_index[0].numpy()] if by_graph else EVERY_ROW
        marks = features_of(schema.edge_columns, "code", "word", "set")
        scaling = Scaling.fit(edge_attr, "standard unless binary", seen_arcs, marks)
        data = replace(data, edge_attr=scaling.apply(edge_attr), arc_scaling=scaling)
    return data
