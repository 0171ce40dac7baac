"""Data from Python: a PyG `Data`, or many as a list, a data set, a `Batch` or a dict of parts.

The arcs are PyG's: direction is kept, and the weights of a repeated arc add up.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from suites.core.messages import counted, some
from suites.data import limits, union
from suites.data.dataset import Dataset, on_arcs
from suites.data.io import arrays, chemistry, splits
from suites.data.io.arrays import as_array
from suites.data.io.questions import Ambiguous
from suites.data.io.reading import Reading, only_name
from unified import Graph

NAME = "data"
READ = {
    "x",
    "y",
    "edge_index",
    "adj_t",
    "edge_weight",
    "edge_attr",
    "edge_type",
    "num_nodes",
    "ids",
}
# Attributes that hold a graph's edges in another form, and how PyG makes an edge_index of each.
OTHER_FORMS = {"face": "transforms.FaceToEdge", "adj": "utils.dense_to_sparse"}


def read(data: Any, reading: Reading, task: str = "") -> Dataset:
    """A data set of one graph, such as PyG's Cora, is that graph, unless the `task` is "graph"."""
    from torch_geometric.data import Batch

    if isinstance(data, Mapping):
        return _in_parts(data, reading)
    if isinstance(data, Batch) and task != "graph" and _labels_vertices([data]):
        return _one_graph(data, reading)
    graphs = _listed(data)
    if graphs is None or (len(graphs) == 1 and task != "graph"):
        one = data if graphs is None else graphs[0]
        return _many_graphs([one], reading) if task == "graph" else _one_graph(one, reading)
    if task == "vertex" or (not task and reading.wants_labels and _labels_vertices(graphs)):
        sizes = {graph.num_nodes for graph in graphs}
        if task or len(sizes) > 1:
            return _one_graph(Batch.from_data_list(graphs), reading)
        if not reading.request.target:
            raise Ambiguous(
                f"every graph has {sizes.pop()} vertices, and as many labels",
                {
                    "if each is a vertex's": {"task": "vertex"},
                    "if all are the graph's": {"task": "graph"},
                },
            )
    return _many_graphs(graphs, reading)


def _listed(data: Any) -> list[Any] | None:
    """Return the graphs, each checked, or None unless `data` holds several."""
    from torch_geometric.data import Batch

    if isinstance(data, Batch):
        data = data.to_data_list()
    if not isinstance(data, list | tuple | torch.utils.data.Dataset):
        return None
    limits.check(NAME, count := len(data), "graphs")  # type: ignore[arg-type]
    graphs, vertices = [], 0
    for number in range(count):  # a data set may read each from disk
        _require_graph(graph := data[number], f"graph {number}")
        limits.check(NAME, vertices := vertices + (graph.num_nodes or 0), "vertices")
        graphs.append(graph)
    return graphs


def _require_graph(graph: Any, holder: str) -> None:
    from torch_geometric.data import Data

    if not isinstance(graph, Data):
        kind = type(graph).__name__
        raise ValueError(
            f"expected a PyG Data, or a list of them, and {holder} is of the type {kind}"
        )
    for key, tool in OTHER_FORMS.items():
        if key in graph and graph.edge_index is None and "adj_t" not in graph:
            raise ValueError(
                f"{holder} has {key} and no edge_index: torch_geometric.{tool} makes one"
            )


def _labels_vertices(graphs: Sequence[Any]) -> bool:
    """Say whether each graph has a label for each of its vertices, and some have several."""
    shapes = [(np.shape(graph.y)[:1], graph.num_nodes) for graph in graphs]
    return all(rows == (count,) for rows, count in shapes) and any(n > 1 for _, n in shapes)


def _note_unread(keys: set[str], reading: Reading) -> None:
    if others := sorted(keys - READ - set(splits.keys_among(keys))):
        reading.note(
            "attributes_left_out", f"left out the attributes {some(others)}", only_name(others)
        )


def _require_weights(keys: set[str], reading: Reading) -> None:
    if reading.fitted and reading.fitted.weighted and not keys & {"edge_weight", "adj_t"}:
        raise ValueError(f"{NAME} has no edge_weight, and the network was trained with weights")


def _one_graph(data: Any, reading: Reading) -> Dataset:
    _require_graph(data, NAME)
    if reading.for_links and not reading.fitted and "edge_label_index" in data:
        raise ValueError(
            f"{NAME} has edge_label_index, which is one part of a split of its edges: pass the "
            "whole graph, or give a table of edges with a column split to the command"
        )
    _require_weights(set(data.keys()), reading)
    x, y = as_array(data.x), as_array(data.y)
    if x is None and "num_nodes" not in data and y is not None and y.ndim and len(y) > 1:
        # PyG would count the vertices from the edges, and miss isolated ones at the end.
        data = data.clone().update({"num_nodes": len(y)})
    limits.check(NAME, data.num_nodes or 0, "vertices")
    limits.check(NAME, data.num_edges, "edges")
    # On the host, wherever it came from, and with nothing that a kept data set would lose.
    with torch.no_grad():
        graph = Graph.from_scipy(Graph.from_pyg(data).adjacency(), rows="targets")
    if data.edge_index is not None and (repeats := data.edge_index.shape[1] - graph.num_arcs):
        reading.note(
            "repeated_edges",
            f"merged {counted(repeats, 'repeat')} of arcs, adding up their weights",
        )
    _note_unread(set(data.keys()), reading)
    split = {key: as_array(data[key]) for key in splits.keys_among(data.keys())}
    read = arrays.one_graph(NAME, graph, x, y, split, reading)
    ids = as_array(data.ids).astype(str) if "ids" in data else None
    if ids is not None and (ids.shape != (graph.num_vertices,) or len(set(ids)) < len(ids)):
        raise ValueError(
            f"ids must hold {graph.num_vertices:,} distinct names, one for each vertex"
        )
    edge_attr = _arc_features(data, reading)
    typed = edge_attr is not None and data.edge_attr is None
    types = tuple(_edge_types(data, reading)) if typed else ()
    return replace(read, edge_attr=edge_attr, edge_types=types, ids=ids)


def _arc_features(data: Any, reading: Reading) -> np.ndarray | None:
    """Return `edge_attr` or else `edge_type`, in which each type becomes a column."""
    key = "edge_type" if data.edge_attr is None else "edge_attr"
    values, ends = as_array(getattr(data, key, None)), as_array(data.edge_index)
    if values is None:
        return None
    fits = (
        ends is not None and isinstance(values, np.ndarray) and values.shape[:1] == ends.shape[1:]
    )
    if not (fits and values.size and values.dtype.kind in "biuf" and np.isfinite(values).all()):
        reading.warn(
            "edge_features_left_out",
            f"left out {key}, which is not finite numbers with a row for each arc",
            key,
        )
        return None
    if key == "edge_attr":
        return on_arcs(ends, values)
    types = _edge_types(data, reading)
    if values.ndim > 1 or len(types) > limits.LIMITS["types of edge"]:
        reading.warn(
            "edge_features_left_out",
            f"left out {key}, which is not one of up to 256 types for each arc",
            key,
        )
        return None
    marks = np.sign(on_arcs(ends, np.equal.outer(values, types).astype(np.float32)))
    return marks / marks.sum(1, keepdims=True).clip(1)


def _edge_types(data: Any, reading: Reading) -> list[Any]:
    """Return the values of `edge_type`, which in new data are those that training had."""
    if reading.fitted and reading.fitted.edge_types:
        return list(reading.fitted.edge_types)
    return list(np.unique(as_array(data.edge_type)).tolist())


def _in_parts(parts: Mapping[Any, Any], reading: Reading) -> Dataset:
    """Read the graphs of each part of a split, by its name."""
    graphs, numbers = list[Any](), list[int]()
    for name, given in parts.items():
        if (part := splits.part_of(name)) is None or (listed := _listed(given)) is None:
            raise ValueError(f"a split is lists of graphs for train, validation and test: {name!r}")
        graphs += listed
        numbers += [part] * len(listed)
    return _many_graphs(graphs, reading, np.equal.outer(range(3), numbers)[None])


def _many_graphs(
    given: Sequence[Any], reading: Reading, masks: np.ndarray | None = None
) -> Dataset:
    """Columns of whole numbers are categories."""
    graphs = [_fields(graph, number) for number, graph in enumerate(given)]
    sizes = np.array([graph["num_nodes"] for graph in graphs], np.int64)
    links = np.array([len(graph["edge_index"]) for graph in graphs], np.int64)
    limits.check(NAME, links.sum(), "edges")
    if not sizes.any():
        raise ValueError(f"{NAME} has no vertex: it holds {counted(len(graphs), 'graph')}")
    ends = _joined(graphs, "edge_index", links) if links.any() else np.empty((0, 2), np.int64)
    if ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must be whole numbers [2, arcs], got {ends.dtype}")
    if (outside := ((ends < 0) | (ends >= sizes.repeat(links)[:, None])).any(1)).any():
        arc = outside.argmax()
        number = np.arange(len(links)).repeat(links)[arc]
        raise ValueError(
            f"graph {number} has the arc {ends[arc].tolist()}, and {sizes[number]} vertices"
        )
    ends, count = ends.T + (sizes.cumsum() - sizes).repeat(links), int(sizes.sum())
    weight = _joined(graphs, "edge_weight", links)
    whole = Graph(ends, count, None if weight is None else weight[:, 0])
    if repeats := links.sum() - whole.num_arcs:
        reading.note(
            "repeated_edges",
            f"merged {counted(repeats, 'repeat')} of arcs, adding up their weights",
        )

    x, values = _joined(graphs, "x", sizes), _joined(graphs, "edge_attr", links)
    kinds = _categories(values, "edge_attr", reading)
    if values is None and (types := _joined(graphs, "edge_type", links)) is not None:
        values, kinds = types, tuple(max(int(top) + 1, 3) for top in types.max(0))
    if values is not None:  # the mean of two codes would be a third
        first = np.unique(ends[0] * count + ends[1], return_index=True)[1]
        values = values[first] if kinds else on_arcs(ends, values)
    keys, once = {key for graph in graphs for key in graph}, np.ones_like(sizes)
    _note_unread(keys, reading)
    _require_weights(keys if links.any() else {"edge_weight"}, reading)
    if masks is None and reading.wants_labels:
        marks = {key: _joined(graphs, key, once) for key in splits.keys_among(keys)}
        masks = splits.of_arrays(marks, len(graphs), "the graphs' own masks")
    y = _joined(graphs, "y", once) if reading.wants_labels else None
    targets = arrays.targets(y, len(graphs), NAME, reading, masks)
    parts, smiles = np.arange(len(sizes)).repeat(sizes), [graph.get("smiles") for graph in graphs]
    union.require_finite(NAME, whole, parts, x, values)
    return union.dataset(
        NAME,
        whole,
        parts,
        x,
        values,
        reading.notes,
        smiles=chemistry.canonical(smiles) if all(isinstance(s, str) and s for s in smiles) else [],  # type: ignore[arg-type]
        **targets._asdict(),
        stored_splits=splits.stored(masks, targets.labels, NAME, reading),
        categories=_categories(x, "x", reading),
        arc_categories=kinds,
    )


def _categories(values: np.ndarray | None, key: str, reading: Reading) -> tuple[int, ...]:
    """Refuse a column of whole numbers that may be amounts or codes. Training has settled that."""
    sizes = union.categories(values)
    if values is not None and values.dtype.kind in "iu" and not reading.fitted:
        for place, column in enumerate(values.T):
            if column.min() >= 0 and column.max() > 1 and not (sizes and sizes[place]):
                raise ValueError(
                    f"column {place} of {key} has whole numbers from {column.min():,} to "
                    f"{column.max():,}, which may be amounts or categories: pass {key}.float() for "
                    "amounts, or number the categories from 0 without gaps"
                )
    return sizes


def _fields(graph: Any, number: int) -> dict[str, Any]:
    """Return the graph's attributes, with `edge_index` as [arcs, 2]."""
    _require_graph(graph, f"graph {number}")
    if graph.edge_index is None and "adj_t" in graph:
        raise ValueError(f"graph {number} has adj_t: many graphs need an edge_index each")
    ends = torch.as_tensor([] if graph.edge_index is None else graph.edge_index)
    if ends.numel() and (ends.dim() != 2 or len(ends) != 2):
        raise ValueError(f"graph {number}'s edge_index must be [2, arcs], got {list(ends.shape)}")
    return dict(graph.to_dict(), num_nodes=graph.num_nodes or 0, edge_index=ends.reshape(2, -1).T)


def _joined(graphs: list[dict[str, Any]], key: str, rows: np.ndarray) -> Any:
    """Return [rows, columns] of an attribute that every graph has, or None if none does.

    A graph with no such rows may lack it, or give it any shape.
    """
    if all(graph.get(key) is None for graph in graphs):
        return None
    blocks: list[np.ndarray] = []
    for number in np.flatnonzero(rows):
        if (block := as_array(graphs[number].get(key))) is None:
            raise ValueError(f"graph {number} has no {key}, and others have")
        block, count = block.toarray() if sp.issparse(block) else block, rows[number]
        if key in ("x", "edge_attr", "edge_type", "edge_weight") and block.dtype.kind not in "biuf":
            raise ValueError(f"graph {number}'s {key} must be numbers, got {block.dtype}")
        if count > 1 and block.shape[:1] != (count,):
            raise ValueError(f"graph {number}'s {key} needs {count} rows, got {list(block.shape)}")
        blocks.append(block.reshape(count, -1))
        if (width := blocks[-1].shape[1]) != (usual := blocks[0].shape[1]):
            raise ValueError(f"graph {number}'s {key} is {width} wide, and the first {usual}")
    return np.concatenate(blocks) if blocks else None
