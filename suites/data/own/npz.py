"""One graph in an `.npz` file: its edges as pairs, or as the parts of a sparse matrix."""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from suites.data.dataset import Dataset
from suites.data.own import arrays, limits
from suites.data.own.edges import Edges
from suites.data.own.wording import listed
from suites.data.requests import Request

MASKS = ("train_masks", "val_masks", "test_masks")
# What the arrays of a matrix begin with. `scipy.sparse.save_npz` puts nothing there.
ADJACENCY, FEATURES = ("adj_", "adj_matrix.", ""), ("attr_", "attr_matrix.")


def read_npz(
    path: Path | str,
    name: str | None = None,
    directed: bool = False,
    *,
    label: str | None = None,
    target: str | None = None,
) -> Dataset:
    """`edges` [E, 2], and any of `node_features`, `node_labels` and masks [splits, N]; or CSR
    parts called `adj_*` and `attr_*`, and `labels`. `label` names other arrays of labels.
    """
    request = Request(directed=directed, label=label, target=target)
    return read(Path(path), name or Path(path).stem, request, [])


def read(path: Path, name: str, request: Request, notes: list[str]) -> Dataset:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not a whole .npz file") from error
    limits.check(path, size, "bytes of arrays")
    with np.load(path, allow_pickle=False) as stored:
        return _dataset(_Arrays(path, stored), name, request, notes)


class _Arrays:
    """Reads only what is taken, so that a pickle beside the graph does no harm."""

    def __init__(self, path: Path, stored: Any) -> None:
        self.path, self.every, self.left = path, stored, list(stored.files)

    def take(self, *keys: str) -> Any:
        """The first of these that is there, or None."""
        if (key := next((key for key in keys if key in self.left), None)) is None:
            return None
        self.left.remove(key)
        try:
            return np.asarray(self.every[key])
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{self.path} must hold plain arrays; pickles are never read: {error}"
            ) from error

    def columns(self, keys: list[str] | tuple[str, ...], flag: str) -> np.ndarray:
        if absent := [key for key in keys if key not in self.left]:
            raise ValueError(
                f"{flag}: {self.path} has no array {absent[0]!r}; it has {listed(self.every)}"
            )
        found = [self.take(key) for key in dict.fromkeys(keys)]
        if len({array.shape[:1] for array in found}) > 1:
            raise ValueError(f"{flag}: the arrays {listed(keys)} differ in length")
        return found[0] if len(found) == 1 else np.column_stack(found)

    def matrix(self, prefixes: tuple[str, ...]) -> sp.csr_array | None:
        if (stem := next((one for one in prefixes if f"{one}shape" in self.left), None)) is None:
            return None
        form, shape = self.take(f"{stem}format"), self.take(f"{stem}shape")
        form = "csr" if form is None else str(form.astype(str))
        keys = ("data", "row", "col") if form == "coo" else ("data", "indices", "indptr")
        values, *places = parts = [self.take(stem + key) for key in keys]
        if form not in ("csr", "csc", "coo") or any(part is None for part in parts):
            raise ValueError(f"{self.path} needs the arrays {listed(stem + key for key in keys)}")
        try:
            limits.check("it", int(shape.max()), "vertices")
            given = (values, tuple(places)) if form == "coo" else tuple(parts)
            matrix = getattr(sp, f"{form}_array")(given, tuple(shape), dtype=np.float64)
            if form != "coo":
                matrix.check_format()
            return sp.csr_array(matrix)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.path}: {stem}* is no sparse matrix: {error}") from error


def _dataset(stored: _Arrays, name: str, request: Request, notes: list[str]) -> Dataset:
    path, label, pairs = stored.path, request.label, "edges" in stored.left
    usual = label is None or (
        label not in stored.left and label.lower() in ("label", "labels", "y")
    )
    keys: list[str] = []
    if usual:
        y = stored.take("node_labels", *["labels"] * (not pairs))
    else:
        assert label is not None
        keys = [label] if label in stored.left else [key.strip() for key in label.split(",")]
        y = stored.columns(keys, "--label")
        keys = keys if y.shape[1:] in ((), (len(keys),)) else []
    x = stored.take("node_features", *["attr_matrix"] * (not pairs))
    if pairs:
        edges = _pairs(path, stored.take("edges"), [a for a in (x, y) if a is not None and a.ndim])
    else:
        edges, x = _entries(stored), stored.matrix(FEATURES) if x is None else x
    if request.edge_features:
        values = stored.columns(request.edge_features, "--edge-features")
        holder = f"{path}, --edge-features"
        edges = replace(edges, values=arrays.checked_features(values, edges.ends.shape[1], holder))
    masks = {key: stored.take(key) for key in MASKS}
    graph = edges.graph(request.directed, notes)
    data = arrays.dataset(name, str(path), graph, x, y, masks, 1, notes, request, keys)
    edge_attr, ids, classes = edges.on_arcs(request.directed, notes), None, data.classes
    if not pairs:
        ids = _names(stored, "node_names", edges.count)
        if usual and all(map(str.isdecimal, classes)):
            names = _names(stored, "class_names", max(map(int, classes), default=-1) + 1)
            classes = classes if names is None else tuple(names[int(n)] for n in classes)
    if stored.left:
        notes.append(f"left out the arrays {listed(stored.left)}")
    return replace(data, edge_attr=edge_attr, ids=ids, classes=classes, notes=tuple(notes))


def _names(stored: _Arrays, key: str, count: int) -> np.ndarray | None:
    """Names are not needed, so pickled or unfit ones are only left out."""
    left = list(stored.left)
    with contextlib.suppress(ValueError):
        names = stored.take(key)
        if names is not None and names.shape == (count,) and len(set(names)) == count:
            return names.astype(str).astype(object)
    stored.left = left
    return None


def _pairs(path: Path, ends: np.ndarray, of_vertices: list[np.ndarray]) -> Edges:
    if ends.ndim != 2 or 2 not in ends.shape or (ends.size and ends.dtype.kind not in "iu"):
        shape = list(ends.shape)
        raise ValueError(f"{path}: 'edges' must be integers [edges, 2], got {ends.dtype} {shape}")
    ends = ends.T if ends.shape[1] == 2 else ends
    count = len(of_vertices[0]) if of_vertices else int(ends.max(initial=-1)) + 1
    if count < 1:
        raise ValueError(f"{path} has no vertices")
    limits.check(path, count, "vertices")
    if (bad := ((ends < 0) | (ends >= count)).any(0)).any():
        raise ValueError(
            f"{path}: edges[{bad.argmax()}] is {ends[:, bad.argmax()].tolist()}, "
            f"but the vertices are 0 to {count - 1}"
        )
    return Edges(str(path), ends.astype(np.int32), None, count)


def _entries(stored: _Arrays) -> Edges:
    """Entry (i, j) is the arc i → j, as in Matrix Market."""
    path = stored.path
    if (matrix := stored.matrix(ADJACENCY)) is None:
        there = listed(stored.every) or "none"
        raise ValueError(
            f"{path} has no array 'edges', nor 'adj_shape' and the like; it has {there}"
        )
    if not matrix.shape[0] or matrix.shape != matrix.shape[:1] * 2:
        raise ValueError(f"{path} is {list(matrix.shape)}: an adjacency matrix must be square")
    entries = matrix.tocoo()
    ends, weight = np.stack(entries.coords).astype(np.int32), entries.data
    if (bad := ~np.isfinite(weight) | (weight < 0)).any():
        where = f"{path}: entry {ends[:, bad.argmax()].tolist()}"
        raise ValueError(f"{where} is {weight[bad][0]:g}, and a weight must be finite and ≥ 0")
    return Edges(str(path), ends[:, weight != 0], weight[weight != 0], matrix.shape[0])
