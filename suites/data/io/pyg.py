"""Data from Python: a PyG `Data`, or many as a list, a data set, a `Batch` or a dict of parts.

The arcs are PyG's: direction is kept, and the weights of a repeated arc add up.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from suites.core.messages import counted, some
from suites.data import encodings, limits, union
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
    *encodings.ATTRIBUTES,
}
# Attributes that hold a graph's edges in another form, and how PyG makes an edge_index of each.
OTHER_FORMS = {"face": "transforms.FaceToEdge", "adj": "utils.dense_to_sparse"}


def read(data: Any, reading: Reading, task: str = "") -> Dataset:
    """Read one graph or many.

    A data set of one graph, such as PyG's Cora, is that graph, unless the `task` is "graph".
    """
    from torch_geometric.data import Batch

    if isinstance(data, Mapping):
        return _in_parts(data, reading)
    if isinstance(data, Batch) and task != "graph" and labels_vertices([data]):
        return _one_graph(data, reading)
    graphs = _listed(data)
    if graphs is None or (len(graphs) == 1 and task != "graph"):
        only_graph = data if graphs is None else graphs[0]
        return (
            _many_graphs([only_graph], reading)
            if task == "graph"
            else _one_graph(only_graph, reading)
        )
    if task == "vertex" or (not task and reading.wants_labels and labels_vertices(graphs)):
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
    count = len(data)  # type: ignore[arg-type]
    limits.check(NAME, count, "graphs")
    graphs, vertices = [], 0
    for number in range(count):  # a data set may read each from disk
        graph = data[number]
        _require_graph(graph, f"graph {number}")
        vertices += graph.num_nodes or 0
        limits.check(NAME, vertices, "vertices")
        graphs.append(graph)
    return graphs


def _require_graph(graph: Any, holder: str) -> None:
    from torch_geometric.data import Data

    if not isinstance(graph, Data):
        type_name = type(graph).__name__
        raise ValueError(
            f"expected a PyG Data, or a list of them, and {holder} is of the type {type_name}"
        )
    for key, tool in OTHER_FORMS.items():
        if key in graph and graph.edge_index is None and "adj_t" not in graph:
            raise ValueError(
                f"{holder} has {key} and no edge_index: torch_geometric.{tool} makes one"
            )


def labels_vertices(graphs: Sequence[Any]) -> bool:
    """Say whether each graph has a label for each of its vertices, and some have several."""
    shapes = [(np.shape(graph.y)[:1], graph.num_nodes) for graph in graphs]
    return all(rows == (count,) for rows, count in shapes) and any(n > 1 for _, n in shapes)


def _note_unread(keys: set[str], reading: Reading) -> None:
    if others := sorted(keys - READ - set(splits.keys_among(keys))):
        reading.note(
            "attributes_left_out", f"left out the attributes {some(others)}", only_name(others)
        )


def _note_repeats(repeats: int, reading: Reading) -> None:
    if repeats:
        text = f"merged {counted(repeats, 'repeat')} of arcs, adding up their weights"
        reading.note("repeated_edges", text)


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
    if data.edge_index is not None:
        _note_repeats(data.edge_index.shape[1] - graph.num_arcs, reading)
    _note_unread(set(data.keys()), reading)
    split = {key: as_array(data[key]) for key in splits.keys_among(data.keys())}
    dataset = arrays.one_graph(NAME, graph, x, y, split, reading)
    ids = as_array(data.ids).astype(str) if "ids" in data else None
    if ids is not None and (ids.shape != (graph.num_vertices,) or len(set(ids)) < len(ids)):
        raise ValueError(
            f"ids must hold {graph.num_vertices:,} distinct names, one for each vertex"
        )
    edge_attr = _arc_features(data, reading)
    typed = edge_attr is not None and data.edge_attr is None
    types = tuple(_edge_types(data, reading)) if typed else ()
    given = _given_encodings(data.get, graph.num_vertices, reading)
    return replace(dataset, edge_attr=edge_attr, edge_types=types, ids=ids, given_encodings=given)


def _given_encodings(
    attribute: Callable[[str], Any], vertices: int, reading: Reading
) -> dict[str, np.ndarray]:
    """Return each encoding as dense float32, with a row for each vertex."""
    given = {}
    for key in encodings.ATTRIBUTES:
        try:
            if (values := attribute(key)) is not None:
                checked: Any = arrays.features(values, vertices, f"{NAME}.{key}")
                given[key] = checked.toarray() if sp.issparse(checked) else checked
        except ValueError as error:
            reading.warn("encoding_left_out", f"left out {key}, which is no encoding: {error}")
    return given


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
    for name, collection in parts.items():
        part = splits.part_of(name)
        listed = None if part is None else _listed(collection)
        if part is None or listed is None:
            raise ValueError(f"a split is lists of graphs for train, validation and test: {name!r}")
        graphs += listed
        numbers += [part] * len(listed)
    return _many_graphs(graphs, reading, np.equal.outer(range(3), numbers)[None])


def _many_graphs(
    pyg_graphs: Sequence[Any], reading: Reading, masks: np.ndarray | None = None
) -> Dataset:
    """Read graphs that are each one row. Their columns of whole numbers are categories."""
    graphs = [_fields(graph, number) for number, graph in enumerate(pyg_graphs)]
    sizes = np.array([graph["num_nodes"] for graph in graphs], np.int64)
    arc_counts = np.array([len(graph["edge_index"]) for graph in graphs], np.int64)
    limits.check(NAME, arc_counts.sum(), "edges")
    if not sizes.any():
        raise ValueError(f"{NAME} has no vertex: it holds {counted(len(graphs), 'graph')}")
    ends, count = _union_ends(graphs, sizes, arc_counts), int(sizes.sum())
    weight = _joined(graphs, "edge_weight", arc_counts)
    union_graph = Graph(ends, count, None if weight is None else weight[:, 0])
    _note_repeats(arc_counts.sum() - union_graph.num_arcs, reading)

    x = _joined(graphs, "x", sizes)
    edge_attr, arc_categories = _listed_arc_features(graphs, arc_counts, reading)
    integers = union.integers(features=x, edge_attr=edge_attr)
    if arc_categories:  # a repeated arc keeps its first codes, since their mean would be another
        _, first = np.unique(ends[0] * count + ends[1], return_index=True)
        edge_attr = edge_attr[first]
    elif edge_attr is not None:
        edge_attr = on_arcs(ends, edge_attr)
    keys = {key for graph in graphs for key in graph}
    _note_unread(keys, reading)
    if arc_counts.any():
        _require_weights(keys, reading)

    one_row_each = np.ones_like(sizes)
    if masks is None and reading.wants_labels:
        marks = {key: _joined(graphs, key, one_row_each) for key in splits.keys_among(keys)}
        masks = splits.of_arrays(marks, len(graphs), "the graphs' own masks")
    y = _joined(graphs, "y", one_row_each) if reading.wants_labels else None
    targets = arrays.targets(y, len(graphs), NAME, reading, masks)
    parts = np.arange(len(sizes)).repeat(sizes)
    union.require_finite(NAME, union_graph, parts, x, edge_attr)
    return union.dataset(
        NAME,
        union_graph,
        parts,
        x,
        edge_attr,
        reading.notes,
        smiles=_canonical_smiles(graphs),
        **targets._asdict(),
        stored_splits=splits.stored(masks, targets.labels, NAME, reading),
        categories=_categories(x, "x", reading),
        arc_categories=arc_categories,
        integers=integers,
        given_encodings=_given_encodings(lambda key: _joined(graphs, key, sizes), count, reading),
    )


def _union_ends(
    graphs: list[dict[str, Any]], sizes: np.ndarray, arc_counts: np.ndarray
) -> np.ndarray:
    """Return the arcs [2, arcs] of the graphs' disjoint union, after checking each graph's own."""
    if not arc_counts.any():
        return np.empty((2, 0), np.int64)
    ends = _joined(graphs, "edge_index", arc_counts)
    if ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must be whole numbers [2, arcs], got {ends.dtype}")
    outside = ((ends < 0) | (ends >= sizes.repeat(arc_counts)[:, None])).any(1)
    if outside.any():
        arc = outside.argmax()
        number = np.arange(len(graphs)).repeat(arc_counts)[arc]
        raise ValueError(
            f"graph {number} has the arc {ends[arc].tolist()}, and {sizes[number]} vertices"
        )
    return ends.T + union.first_vertices(sizes).repeat(arc_counts)


def _listed_arc_features(
    graphs: list[dict[str, Any]], arc_counts: np.ndarray, reading: Reading
) -> tuple[Any, tuple[int, ...]]:
    """Return `edge_attr`, or else `edge_type`, or None; and its columns' numbers of categories."""
    edge_attr = _joined(graphs, "edge_attr", arc_counts)
    if edge_attr is not None:
        return edge_attr, _categories(edge_attr, "edge_attr", reading)
    types = _joined(graphs, "edge_type", arc_counts)
    if types is None:
        return None, ()
    return types, tuple(max(int(highest) + 1, 3) for highest in types.max(0))


def _canonical_smiles(graphs: list[dict[str, Any]]) -> list[str]:
    """Return the canonical SMILES of the graphs, or [] unless every graph has one."""
    smiles = [graph.get("smiles", "") for graph in graphs]
    if all(isinstance(text, str) and text for text in smiles):
        return chemistry.canonical(smiles)
    return []


def _categories(values: np.ndarray | None, key: str, reading: Reading) -> tuple[int, ...]:
    """Return the columns' numbers of categories.

    Refuse whole numbers that may be amounts or codes, except in new data, where training has
    settled that.
    """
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
        block, count = as_array(graphs[number].get(key)), rows[number]
        if block is None:
            raise ValueError(f"graph {number} has no {key}, and others have")
        if sp.issparse(block):
            block = block.toarray()
        if key in ("x", "edge_attr", "edge_type", "edge_weight") and block.dtype.kind not in "biuf":
            raise ValueError(f"graph {number}'s {key} must be numbers, got {block.dtype}")
        if count > 1 and block.shape[:1] != (count,):
            raise ValueError(f"graph {number}'s {key} needs {count} rows, got {list(block.shape)}")
        blocks.append(block.reshape(count, -1))
        width, usual = blocks[-1].shape[1], blocks[0].shape[1]
        if width != usual:
            raise ValueError(f"graph {number}'s {key} is {width} wide, and the first {usual}")
    return np.concatenate(blocks) if blocks else None
