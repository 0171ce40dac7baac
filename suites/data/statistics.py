"""The sizes of a data set, as `describe` prints them and a paper tabulates them."""

from __future__ import annotations

from typing import Any

import numpy as np

from suites.data.dataset import NO_LABEL, Dataset, strata
from suites.data.links import keys_of


def distinct_edges(data: Dataset) -> np.ndarray:
    """Return the ends [2, edges] of each undirected pair once, without the loops."""
    count, ends = data.graph.num_vertices, data.graph.edge_index.cpu().numpy().astype(np.int32)
    keys = keys_of(ends, count)[ends[0] != ends[1]]
    del ends
    keys.sort()
    is_first = np.ones(len(keys), bool)
    is_first[1:] = keys[1:] != keys[:-1]
    return np.array(np.divmod(keys[is_first], count), np.int32)


def homophily(data: Dataset, edges: np.ndarray) -> float | None:
    """Return the share of the edges between labelled vertices whose ends have the same class."""
    if data.task != "vertex" or data.target != "classes":
        return None
    first, second = edges[:, (strata(data.labels) != NO_LABEL)[edges].all(0)]
    return float((data.labels[first] == data.labels[second]).mean()) if len(first) else None


def sizes(data: Dataset, edges: np.ndarray) -> dict[str, Any]:
    """Count what the data holds. A count that doesn't apply is None."""
    vertices, rows = data.graph.num_vertices, len(data.labels)
    return {
        "graphs": rows if data.task == "graph" else None,
        "samples": {"signal": rows, "draw": rows // vertices}.get(data.task),
        "vertices": vertices,
        "edges": edges.shape[1],
        "features": int(data.features.shape[1]),
        "edge_features": None if data.edge_attr is None else data.edge_attr.shape[1],
    }


def for_a_paper(data: Dataset, test: bool) -> dict[str, Any]:
    """Return the sizes and the target. The homophily reads test labels, and so needs `test`."""
    edges = distinct_edges(data)
    return sizes(data, edges) | {
        "task": data.task,
        "target": data.target,
        "outputs": len(data.classes),
        "homophily": homophily(data, edges) if test else None,
    }
