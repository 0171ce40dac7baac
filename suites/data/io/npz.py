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

from suites.core.messages import some
from suites.data import limits
from suites.data.dataset import Dataset
from suites.data.io import adjacency, arrays, splits
from suites.data.io.edges import Edges
from suites.data.io.reading import Reading, only_name

# What the arrays of a matrix begin with. `scipy.sparse.save_npz` puts nothing there.
ADJACENCY, FEATURES = ("adj_", "adj_matrix.", ""), ("attr_", "attr_matrix.")


def read(path: Path, reading: Reading) -> Dataset:
    """Read one graph and its labels.

    The file has `edges` [E, 2], and any of `node_features`, `node_labels` and a split. Or it has
    CSR parts called `adj_*` and `attr_*`, and `labels`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} is not a whole .npz file") from error
    limits.check(path, size, "bytes of arrays")
    with np.load(path, allow_pickle=False) as stored:
        return _dataset(_Arrays(path, stored), reading)


class _Arrays:
    """The arrays of a file. Only those that are taken are read, so a pickle does no harm."""

    def __init__(self, path: Path, stored: Any) -> None:
        self.path, self.file, self.unread = path, stored, list(stored.files)

    def take(self, *keys: str) -> Any:
        """Read the first of these arrays that is still unread, or return None."""
        key = next((key for key in keys if key in self.unread), None)
        if key is None:
            return None
        self.unread.remove(key)
        try:
            return np.asarray(self.file[key])
        except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(
                f"{self.path} must hold plain arrays; pickles are never read: {error}"
            ) from error

    def columns(self, keys: list[str] | tuple[str, ...], flag: str) -> np.ndarray:
        if absent := [key for key in keys if key not in self.unread]:
            raise ValueError(
                f"{flag}: {self.path} has no array {absent[0]!r}; it has {some(self.file)}"
            )
        taken = [self.take(key) for key in dict.fromkeys(keys)]
        if len({array.shape[:1] for array in taken}) > 1:
            raise ValueError(f"{flag}: the arrays {some(keys)} differ in length")
        return taken[0] if len(taken) == 1 else np.column_stack(taken)

    def matrix(self, prefixes: tuple[str, ...]) -> sp.csr_array | None:
        """Read the sparse matrix whose arrays begin with one of the prefixes, or return None."""
        stem = next((prefix for prefix in prefixes if f"{prefix}shape" in self.unread), None)
        if stem is None:
            return None
        form, shape = self.take(f"{stem}format"), self.take(f"{stem}shape")
        form = "csr" if form is None else str(form.astype(str))
        keys = ("data", "row", "col") if form == "coo" else ("data", "indices", "indptr")
        values, *places = parts = [self.take(stem + key) for key in keys]
        if form not in ("csr", "csc", "coo") or any(part is None for part in parts):
            raise ValueError(f"{self.path} needs the arrays {some(stem + key for key in keys)}")
        try:
            limits.check("it", int(shape.max()), "vertices")
            arguments = (values, tuple(places)) if form == "coo" else tuple(parts)
            matrix = getattr(sp, f"{form}_array")(arguments, tuple(shape), dtype=np.float64)
            if form != "coo":
                matrix.check_format()
            return sp.csr_array(matrix)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{self.path}: {stem}* is no sparse matrix: {error}") from error


def _dataset(stored: _Arrays, reading: Reading) -> Dataset:
    path, request, has_pairs = stored.path, reading.request, "edges" in stored.unread
    label_keys, y = _labels(stored, has_pairs, reading)
    x = stored.take("node_features")
    if has_pairs:
        of_vertices = [array for array in (x, y) if array is not None and array.ndim]
        edges = _pairs(path, stored.take("edges"), of_vertices)
    else:
        edges = _adjacency(stored)
        if x is None:
            x = stored.take("attr_matrix")
        if x is None:
            x = stored.matrix(FEATURES)
    if request.edge_features:
        values = stored.columns(request.edge_features, "--edge-features")
        holder = f"{path}, --edge-features"
        edges = replace(edges, values=arrays.features(values, edges.ends.shape[1], holder))
    split = {key: stored.take(key) for key in splits.keys_among(stored.unread)}
    graph, on_arcs = edges.graph(reading)
    names = label_keys if label_keys and y.shape[1:] in ((), (len(label_keys),)) else []
    data = arrays.one_graph(str(path), graph, x, y, split, reading, names)
    ids, classes = None, data.classes
    if not has_pairs:
        ids = _names(stored, "node_names", edges.count)
        if not label_keys and all(map(str.isdecimal, classes)):
            known = _names(stored, "class_names", max(map(int, classes), default=-1) + 1)
            classes = classes if known is None else tuple(known[int(n)] for n in classes)
    if stored.unread:
        text = f"left out the arrays {some(stored.unread)}"
        reading.note("arrays_left_out", text, only_name(stored.unread))
    return replace(data, name=path.stem, edge_attr=on_arcs, ids=ids, classes=classes)


def _labels(stored: _Arrays, has_pairs: bool, reading: Reading) -> tuple[list[str], Any]:
    """Return the names of the arrays that --label chose, if it did, and the labels or None."""
    label = reading.request.label or ""
    is_usual = label not in stored.unread and label.lower() in ("", "label", "labels", "y")
    if is_usual or reading.fitted:
        return [], stored.take("node_labels") if has_pairs else stored.take("node_labels", "labels")
    keys = [label] if label in stored.unread else [key.strip() for key in label.split(",")]
    return keys, stored.columns(keys, "--label")


def _adjacency(stored: _Arrays) -> Edges:
    matrix = stored.matrix(ADJACENCY)
    if matrix is None:
        raise ValueError(
            f"{stored.path} has no array 'edges', nor 'adj_shape' and the like; "
            f"it has {some(stored.file) or 'none'}"
        )
    return adjacency.of_matrix(matrix, str(stored.path))


def _names(stored: _Arrays, key: str, count: int) -> np.ndarray | None:
    """Return `count` distinct names, or None. They are optional, so unfit ones stay unread."""
    unread = list(stored.unread)
    with contextlib.suppress(ValueError):
        names = stored.take(key)
        if names is not None and names.shape == (count,) and len(set(names)) == count:
            return names.astype(str).astype(object)
    stored.unread = unread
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
    bad = ((ends < 0) | (ends >= count)).any(0)
    if bad.any():
        raise ValueError(
            f"{path}: edges[{bad.argmax()}] is {ends[:, bad.argmax()].tolist()}, "
            f"but the vertices are 0 to {count - 1}"
        )
    return Edges(str(path), ends.astype(np.int32), count)
