"""Data in arrays: an `.npz` file, or a PyG `Data`. Features are left as they are."""

from __future__ import annotations

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from suites.data import structure
from suites.data.dataset import Dataset, Split, on_arcs, strata
from suites.data.own import labels, limits, targets
from suites.data.own.edges import Edges
from suites.data.own.wording import counted, listed
from unified import Graph
from unified.arcs import sparse_to_scipy

NPZ_MASKS = ("train_masks", "val_masks", "test_masks")
MAX_ARC_TYPES = 256
PYG_MASKS = ("train_mask", "val_mask", "test_mask")


def read_npz(
    path: Path | str,
    name: str | None = None,
    directed: bool = False,
    *,
    label: str | None = None,
    target: str | None = None,
) -> Dataset:
    """`edges` [E, 2], and any of `node_features`, `node_labels` and masks [splits, N].

    `label` names another array to take the labels from.
    """
    path, notes = Path(path), list[str]()
    arrays = _arrays(path)
    if label is None or (label not in arrays and label.lower() in ("label", "labels", "y")):
        label = "node_labels"
    elif label not in arrays:
        raise ValueError(f"--label: {path} has no array {label!r}; it has {listed(arrays)}")
    if "edges" not in arrays:
        raise ValueError(f"{path} has no array 'edges'; it has {listed(arrays) or 'none'}")
    ends, x, y = arrays.pop("edges"), arrays.pop("node_features", None), arrays.pop(label, None)
    masks = {key: arrays.pop(key, None) for key in NPZ_MASKS}
    if arrays:
        notes.append(f"left out the arrays {listed(arrays)}")
    if ends.ndim != 2 or 2 not in ends.shape or (ends.size and ends.dtype.kind not in "iu"):
        shape = list(ends.shape)
        raise ValueError(f"{path}: 'edges' must be integers [edges, 2], got {ends.dtype} {shape}")
    ends = ends.T if ends.shape[1] == 2 else ends
    sizes = [len(array) for array in (x, y) if array is not None and array.ndim]
    count = sizes[0] if sizes else int(ends.max(initial=-1)) + 1
    if count < 1:
        raise ValueError(f"{path} has no vertices")
    limits.check(path, count, "vertices")
    if (bad := ((ends < 0) | (ends >= count)).any(0)).any():
        raise ValueError(
            f"{path}: edges[{bad.argmax()}] is {ends[:, bad.argmax()].tolist()}, "
            f"but the vertices are 0 to {count - 1}"
        )
    graph = Edges(str(path), ends.astype(np.int32), None, count).graph(directed, notes)
    return _dataset(name or path.stem, str(path), graph, x, y, masks, 1, notes, target)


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
    return replace(_dataset(name, name, graph, x, y, masks, 0, notes, target), edge_attr=edge_attr)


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


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not a whole .npz file") from error
    limits.check(path, size, "bytes of arrays")
    try:
        with np.load(path, allow_pickle=False) as stored:
            return {key: np.asarray(stored[key]) for key in stored.files}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} must hold plain arrays; pickles are never read: {error}"
        ) from error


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


def _dataset(
    name: str,
    holder: str,
    graph: Graph,
    x: Any,
    y: np.ndarray | None,
    masks: dict[str, np.ndarray | None],
    vertex_axis: int,
    notes: list[str],
    target: str | None,
) -> Dataset:
    count = graph.num_vertices
    empty = x is None or 0 in x.shape
    x = structure.of_one_graph(graph, notes) if empty else checked_features(x, count, holder)
    found = targets.of_array(y, count, holder, notes, target)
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
