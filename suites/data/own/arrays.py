"""One graph in arrays, such as those of a PyG `Data`. Features are left as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from suites.data import structure
from suites.data.dataset import Dataset, Split, on_arcs, strata
from suites.data.own import doubts, labels, limits, targets
from suites.data.own.wording import counted, listed
from suites.data.requests import Request
from unified import Graph
from unified.arcs import sparse_to_scipy

MAX_ARC_TYPES = 256
PYG_MASKS = ("train_mask", "val_mask", "test_mask")


def from_pyg(data: Any, name: str = "data", *, target: str | None = None) -> Dataset:
    """From one graph with `edge_index` or `adj_t`, and any of `x`, `y`, `edge_weight`,
    `edge_attr` or `edge_type`, and masks.

    The arcs are PyG's: direction is kept, and the weights of a repeated arc add up.
    """
    from torch_geometric.data import Data

    if not isinstance(data, Data):
        raise ValueError(f"expected a PyG Data, or a list of them, got {type(data).__name__}")
    notes: list[str] = []
    x, y = _array(data.x), _array(data.y)
    if x is None and "num_nodes" not in data and y is not None and y.ndim and len(y) > 1:
        # PyG would count the vertices from the edges, and miss isolated ones at the end.
        data = data.clone().update({"num_nodes": len(y)})
    limits.check(name, data.num_nodes or 0, "vertices")
    limits.check(name, data.num_edges // 2, "edges")
    # On the host, wherever it came from, and with nothing that a kept data set would lose.
    with torch.no_grad():
        graph = Graph.from_scipy(Graph.from_pyg(data).adjacency(), rows="targets")
    if data.edge_index is not None and (repeats := data.edge_index.shape[1] - graph.num_arcs):
        notes.append(f"merged {counted(repeats, 'repeat')} of arcs, adding up their weights")
    read = {"x", "y", "edge_index", "adj_t", "edge_weight", "num_nodes", *PYG_MASKS}
    source = "edge_type" if data.edge_attr is None else "edge_attr"
    if (edge_attr := _arc_features(data, source)) is not None:
        read.add(source)
        notes.append(f"{source} goes only to the layers that take it")
    if others := sorted(set(data.keys()) - read):
        notes.append(f"left out the attributes {listed(others)}")
    masks = {key: _array(getattr(data, key, None)) for key in PYG_MASKS}
    found = dataset(name, name, graph, x, y, masks, 0, notes, Request(target=target))
    return replace(found, edge_attr=edge_attr)


def _arc_features(data: Any, source: str) -> np.ndarray | None:
    """If that attribute is finite numbers, with a row for each arc. Each type becomes a column."""
    values, ends = getattr(data, source, None), data.edge_index
    if not isinstance(values, torch.Tensor) or ends is None or values.layout != torch.strided:
        return None
    fits = values.numel() and values.shape[:1] == ends.shape[1:] and values.isfinite().all()
    if not fits or source == "edge_attr":
        return on_arcs(_array(ends), _array(values)) if fits else None
    kinds, types = np.unique(_array(values), return_inverse=True)
    if values.dim() > 1 or len(kinds) > MAX_ARC_TYPES:
        return None
    marks = np.sign(on_arcs(_array(ends), np.eye(len(kinds), dtype=np.float32)[types]))
    return marks / marks.sum(1, keepdims=True)


def _array(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        value = value.float() if value.dtype in (torch.bfloat16, torch.float16) else value
        return value.numpy() if value.layout == torch.strided else sparse_to_scipy(value)
    if hasattr(value, "to_torch_sparse_coo_tensor"):
        return sparse_to_scipy(value)
    return value if sp.issparse(value) else np.asarray(value)


def dataset(
    name: str,
    holder: str,
    graph: Graph,
    x: Any,
    y: np.ndarray | None,
    masks: dict[str, np.ndarray | None],
    vertex_axis: int,
    notes: list[str],
    request: Request,
    names: Sequence[str] = (),
) -> Dataset:
    count = graph.num_vertices
    empty = x is None or 0 in x.shape
    x = structure.of_one_graph(graph, notes) if empty else checked_features(x, count, holder)
    found = targets.of_array(y, count, holder, notes, request, names)
    if x.shape[1] == 1 and isinstance(x, np.ndarray):
        doubts.of_id(x[:, 0], None, True, notes)
    doubts.of_copies(x, found.labels, None, notes)
    splits: tuple[Split, ...] = ()
    if any(mask is not None for mask in masks.values()):
        marked = _masks(masks, count, vertex_axis, holder)
        splits = labels.stored(marked, strata(found.labels), holder, notes)
    return Dataset(
        name, "vertex", graph, x, **found._asdict(), stored_splits=splits, notes=tuple(notes),
        structural=empty,
    )  # fmt: skip


def checked_features(x: Any, count: int, holder: str) -> np.ndarray | sp.csr_array:
    x = _array(x)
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
        raise ValueError(f"{holder}: vertex {bad[0]} has a feature that is not a finite float32")
    return x


def _masks(
    masks: dict[str, np.ndarray | None], count: int, vertex_axis: int, holder: str
) -> np.ndarray:
    """[splits, 3, vertices]. A single mask serves every split, as WikiCS's test mask does."""
    parts = []
    for key, given in masks.items():
        mask = np.zeros(count, bool) if given is None else given
        if mask.ndim == 2:
            mask = np.moveaxis(mask, vertex_axis, 1)
        if mask.ndim not in (1, 2) or mask.shape[-1] != count or not np.isin(mask, (0, 1)).all():
            shape = f"[splits, {count}]" if vertex_axis else f"[{count}, splits]"
            raise ValueError(
                f"{holder}: {key} must be true or false, of shape [{count}] or {shape}"
            )
        parts.append(np.atleast_2d(mask).astype(bool))
    if len({len(part) for part in parts} - {1}) > 1:
        sizes = [len(part) for part in parts]
        raise ValueError(f"{holder}: the masks disagree on the number of splits: {sizes}")
    return np.stack(np.broadcast_arrays(*parts), axis=1)
