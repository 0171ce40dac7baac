"""Read data in arrays, whether from NumPy or from PyG. Features are left as they are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch

from suites.data import limits, structure
from suites.data.dataset import Dataset
from suites.data.io import labels, leaks, splits
from suites.data.io.labels import Labels
from suites.data.io.reading import Reading
from suites.data.io.table import Table
from unified import Graph
from unified.graph.arcs import sparse_to_scipy


def as_array(value: Any) -> Any:
    """Return a tensor or the like as an array of NumPy's or SciPy's. None stays None."""
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype in (torch.bfloat16, torch.float16) else value
        return value.numpy() if value.layout == torch.strided else sparse_to_scipy(value)
    if hasattr(value, "to_torch_sparse_coo_tensor"):
        return sparse_to_scipy(value)
    if isinstance(value, Mapping):
        return {key: as_array(inner) for key, inner in value.items()}
    return value if value is None or sp.issparse(value) else np.asarray(value)


def targets(
    y: np.ndarray | None,
    count: int,
    holder: str,
    reading: Reading,
    masks: np.ndarray | None,
    names: Sequence[str] = (),
) -> Labels:
    """Read labels [count] or [count, outputs] as the columns of a table would be."""
    if y is None or not reading.wants_labels:
        return labels.unlabelled(count, reading)
    if y.ndim not in (1, 2) or len(y) != count or not y.size:
        raise ValueError(
            f"{holder}: the labels must be [{count:,}] or [{count:,}, outputs], "
            f"got shape {list(y.shape)}"
        )
    y = y.reshape(count, -1)
    y = y.astype({"S": str, "b": np.int64, "f": np.float64}.get(y.dtype.kind, y.dtype))
    width = y.shape[1]
    limits.check(holder, width, "columns")
    frame = pd.DataFrame(y, columns=names or labels.default_names(width))
    table = Table.of(frame, holder, first=0)
    training, indices = splits.training_rows(masks), y.dtype.kind in "iu"
    return labels.read(table, range(width), reading, training, indices)


def one_graph(
    name: str,
    graph: Graph,
    x: Any,
    y: np.ndarray | None,
    split: Mapping[str, np.ndarray],
    reading: Reading,
    names: Sequence[str] = (),
) -> Dataset:
    """Return the data set of a graph whose vertices have the features `x` and the labels `y`.

    `split` has arrays of masks or of row numbers, by names such as `train_mask`.
    """
    count, structural = graph.num_vertices, x is None or 0 in x.shape
    x = structure.of_one_graph(graph, reading.notes) if structural else features(x, count, name)
    masks = splits.of_arrays(split, count, name) if reading.wants_labels else None
    target = targets(y, count, name, reading, masks, names)
    leaks.check_array(x, target.labels, reading)
    stored = splits.stored(masks, target.labels, name, reading)
    return Dataset(
        name, "vertex", graph, x, **target._asdict(), stored_splits=stored, structural=structural
    )


def features(x: Any, count: int, holder: str) -> np.ndarray | sp.csr_array:
    """Return a float32 copy [count, F], all of whose numbers are finite."""
    x = as_array(x)
    if x.ndim not in (1, 2) or x.shape[0] != count or x.dtype.kind not in "biuf":
        raise ValueError(
            f"{holder}: the features must be numbers [{count}, features], "
            f"got {x.dtype} {list(x.shape)}"
        )
    with np.errstate(over="ignore"):
        if sp.issparse(x):
            x = sp.csr_array(x, dtype=np.float32)
            bad = x.tocoo().row[~np.isfinite(x.data)]
        else:
            x = np.array(x.reshape(count, -1), np.float32, order="C")
            bad = np.flatnonzero(~np.isfinite(x).all(1))
    if len(bad):
        raise ValueError(f"{holder}: row {bad[0]} has a feature that is not a finite float32")
    return x
