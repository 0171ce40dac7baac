"""Many graphs from Python: a list of PyG's `Data`, one of its data sets, or a `Batch`."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from suites.data.dataset import Dataset, on_arcs, strata
from suites.data.own import arrays, labels, limits, smiles, targets, union
from suites.data.own.wording import counted, listed
from suites.data.requests import Request
from unified import Graph

READ = ("x", "y", "edge_index", "edge_weight", "edge_attr", "edge_type", "num_nodes")


def either(data: Any, task: str = "", target: str | None = None) -> Dataset:
    """One graph or many, as `data` has. A data set of one graph, such as PyG's Cora, is that.

    For the task "graph", they may be SMILES.
    """
    if isinstance(data, Mapping):
        return _in_parts(data, target)
    listing = isinstance(data, list | tuple | np.ndarray | pd.Series)
    if task == "graph" and listing and any(isinstance(one, str) for one in data):
        return smiles.of_list(list(data))
    graphs = _graphs_of(data)
    if task == "graph" or (graphs is not None and len(graphs) != 1):
        return read([data] if graphs is None else graphs, target=target)
    one = data if graphs is None else graphs[0]
    if task == "link" and getattr(one, "y", None) is not None:
        del (one := copy.copy(one)).y
    return arrays.from_pyg(one, target=target)


def _in_parts(parts: Mapping[Any, Any], target: str | None) -> Dataset:
    """The graphs of each part of a split, by its name."""
    graphs, sides = list[Any](), list[int]()
    for name, given in parts.items():
        side = next((n for n, words in enumerate(labels.PARTS) if name in words), None)
        if side is None or (some := _graphs_of(given)) is None:
            raise ValueError(f"a split is lists of graphs for train, validation and test: {name!r}")
        limits.check("data", len(graphs) + len(some), "graphs")
        graphs += [some[number] for number in range(len(some))]
        sides += [side] * len(some)
    data = read(graphs, target=target)
    masks, notes = np.equal.outer(range(3), sides)[None], list(data.notes)
    splits = labels.stored(masks, strata(data.labels), data.name, notes)
    return replace(data, stored_splits=splits, notes=tuple(notes))


def _graphs_of(data: Any) -> Sequence[Any] | None:
    """None unless `data` holds several graphs. A `Batch` with a y for each vertex is one graph."""
    import torch_geometric.data as pyg

    if isinstance(data, pyg.Batch):
        y = getattr(data, "y", None)
        of_vertices = y is not None and len(y) == data.num_nodes
        return None if of_vertices else data.to_data_list()
    return data if isinstance(data, list | tuple | torch.utils.data.Dataset) else None  # type: ignore[return-value]


def read(given: Sequence[Any], name: str = "data", target: str | None = None) -> Dataset:
    """The arcs are PyG's, as in `from_pyg`. Columns of whole numbers are categories."""
    limits.check(name, len(given), "graphs")
    graphs, vertices, arcs = list[dict[str, Any]](), 0, 0
    for number in range(len(given)):  # a data set may read each from disk
        graphs.append(graph := _fields(given[number], number))
        limits.check(name, vertices := vertices + graph["num_nodes"], "vertices")
        limits.check(name, (arcs := arcs + len(graph["edge_index"])) // 2, "edges")
    if not vertices:
        raise ValueError(f"{name} has no vertex: it holds {counted(len(graphs), 'graph')}")

    notes: list[str] = []
    sizes = np.array([graph["num_nodes"] for graph in graphs])
    links = np.array([len(graph["edge_index"]) for graph in graphs])
    ends = _joined(graphs, "edge_index", links) if arcs else np.empty((0, 2), np.int64)
    if ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must be whole numbers [2, arcs], got {ends.dtype}")
    if (bad := ((ends < 0) | (ends >= sizes.repeat(links)[:, None])).any(1)).any():
        number = np.arange(len(links)).repeat(links)[bad.argmax()]
        arc, size = ends[bad.argmax()].tolist(), sizes[number]
        raise ValueError(f"graph {number} has the arc {arc}, and {size} vertices")
    ends = ends.T + (sizes.cumsum() - sizes).repeat(links)
    weight = _joined(graphs, "edge_weight", links)
    whole = Graph(ends, vertices, None if weight is None else weight[:, 0])
    if repeats := arcs - whole.num_arcs:
        notes.append(f"merged {counted(repeats, 'repeat')} of arcs, adding up their weights")

    x, values = _joined(graphs, "x", sizes), _joined(graphs, "edge_attr", links)
    kinds = union.categories(values)
    if values is None and (types := _joined(graphs, "edge_type", links)) is not None:
        values, kinds = types, union.categories(np.vstack([types, np.full_like(types[:1], 2)]))
    if values is not None:  # the mean of two codes would be a third
        first = np.unique(ends[0] * vertices + ends[1], return_index=True)[1]
        values = values[first] if kinds else on_arcs(ends, values)
    if others := sorted({key for graph in graphs for key in graph} - {*READ}):
        notes.append(f"left out the attributes {listed(others)}")
    if {*others} & {*arrays.PYG_MASKS}:
        notes.append("warning: masks are not read: a split is {'train': graphs, 'test': graphs}")
    y = _joined(graphs, "y", np.ones_like(sizes))
    fields = targets.of_array(y, len(sizes), name, notes, Request(target=target))._asdict()
    return union.dataset(
        name, whole, np.arange(len(sizes)).repeat(sizes), x, values, notes, **fields,
        categories=union.categories(x), arc_categories=kinds, smiles=_smiles_of(graphs),
    )  # fmt: skip


def _smiles_of(graphs: list[dict[str, Any]]) -> list[str]:
    """Return the canonical SMILES of molecules that all carry theirs, as PyG's do."""
    texts: list[Any] = [graph.get("smiles") for graph in graphs]
    return smiles.canonical(texts) if all(isinstance(t, str) and t for t in texts) else []


def _fields(graph: Any, number: int) -> dict[str, Any]:
    """Its attributes, with `edge_index` as [arcs, 2]."""
    from torch_geometric.data import Data

    if not isinstance(graph, Data):
        kind = type(graph).__name__
        raise ValueError(f"expected a PyG Data for each graph, and graph {number} is a {kind}")
    if graph.edge_index is None and "adj_t" in graph:
        raise ValueError(f"graph {number} has adj_t: many graphs need an edge_index each")
    ends = torch.as_tensor([] if graph.edge_index is None else graph.edge_index)
    if ends.numel() and (ends.dim() != 2 or len(ends) != 2):
        raise ValueError(f"graph {number}'s edge_index must be [2, arcs], got {list(ends.shape)}")
    return dict(graph.to_dict(), num_nodes=graph.num_nodes or 0, edge_index=ends.reshape(2, -1).T)


def _joined(graphs: list[dict[str, Any]], key: str, rows: np.ndarray) -> Any:
    """[rows, columns] of an attribute that every graph has, or None if none does.

    A graph with no such rows may lack it, or give it any shape.
    """
    if all(graph.get(key) is None for graph in graphs):
        return None
    blocks: list[np.ndarray] = []
    for number in np.flatnonzero(rows):
        if (value := graphs[number].get(key)) is None:
            raise ValueError(f"graph {number} has no {key}, and others have")
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu().to_dense()
            value = value.float() if value.dtype == torch.bfloat16 else value
        block, count = np.asarray(value), rows[number]
        if key != "y" and block.shape[:1] != (count,):
            raise ValueError(f"graph {number}'s {key} needs {count} rows, got {list(block.shape)}")
        blocks.append(block.reshape(count, -1))
        if (width := blocks[-1].shape[1]) != (usual := blocks[0].shape[1]):
            hint = "; for a y of each vertex, pass one Batch of the graphs" * (key == "y")
            raise ValueError(f"graph {number}'s {key} is {width} wide, and the first {usual}{hint}")
    return np.concatenate(blocks) if blocks else None
