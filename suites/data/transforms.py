"""The transforms: fewer labels, noisy edges, encodings and virtual nodes."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from suites.config.recipes import DataSettings
from suites.data import controls, encodings, structure
from suites.data.dataset import Dataset, arc_types, strata
from suites.data.encodings import ENCODINGS
from unified import Graph

# These keep a transform's draws apart from those of the split, which has the same seed.
LABEL_DRAW, NOISE_DRAW = 1, 2


def with_fewer_labels(data: Dataset, number: int, rate: float) -> Dataset:
    """Keep this share of each class's training rows in that split, and at least one.

    The rows that a lower rate keeps are among those of a higher one.
    """
    if rate == 1:
        return data
    split = data.split(number)
    train = np.random.default_rng([number, LABEL_DRAW]).permutation(split.train)
    classes = data.labels[train, 0] if data.target == "links" else strata(data.labels)[train]
    by_class = (train[classes == label] for label in np.unique(classes))
    kept = np.concatenate([rows[: max(1, round(rate * len(rows)))] for rows in by_class])
    return replace(data, stored_splits=(split._replace(train=np.sort(kept)),) * (number + 1))


def with_edge_noise(data: Dataset, number: int, share: float) -> Dataset:
    """Move this share of the edges. Features that were made from the graph are made again."""
    if not share:
        return data
    generator = np.random.default_rng([number, NOISE_DRAW])
    noisy = controls.with_graph(data, lambda graph: controls.moved(graph, share, generator, data))
    if not data.structural:
        return noisy
    return replace(noisy, features=structure.for_other_edges(data, noisy.graph))


@functools.lru_cache(maxsize=1)  # the trials on one graph then share its operators
def with_added_inputs(data: Dataset, settings: DataSettings, has_own_edges: bool) -> Dataset:
    """Add the encoding to the features, and then the virtual nodes.

    Unless the data `has_own_edges`, some were held out, moved or replaced. An encoding that came
    with it would give the real ones away. It is computed again or, if its kind is unknown, is 0.
    """
    columns = _encodings(data, settings, has_own_edges)
    if columns:
        encoded = tuple((name, values.shape[1]) for name, values in columns.items())
        data = replace(data, features=_beside(data.features, *columns.values()), encoded=encoded)
    return _with_virtual_nodes(data) if settings.virtual_node else data


def _encodings(data: Dataset, settings: DataSettings, has_own_edges: bool) -> dict[str, np.ndarray]:
    """Return the encodings that the settings ask for, by PyG's names for them."""
    given = data.given_encodings
    sizes = {name: values.shape[1] for name, values in given.items()}
    if settings.encoding == "none":
        return {}
    if settings.encoding in ENCODINGS:
        name, _, usual_size = ENCODINGS[settings.encoding]
        sizes = {name: settings.encoding_size or sizes.get(name, usual_size)}
    elif not given:
        raise ValueError(
            f"encoding is 'given', and {data.name} has none of {', '.join(encodings.ATTRIBUTES)}"
        )

    if settings.edge_noise and encodings.ANY_KIND in sizes:
        raise ValueError(
            f"edge_noise moves edges, and {encodings.ANY_KIND} can't be computed again for them: "
            f"set encoding to one of none, {', '.join(ENCODINGS)}"
        )

    def values(name: str, size: int) -> np.ndarray:
        if has_own_edges and name in given and given[name].shape[1] == size:
            return given[name]
        if name == encodings.ANY_KIND:
            return np.zeros_like(given[name])
        return encodings.computed(data.graph, name, size, store=has_own_edges)

    return {name: values(name, size) for name, size in sizes.items()}


def _beside(features: Any, *columns: np.ndarray) -> Any:
    if sp.issparse(features):
        return sp.hstack([features, *map(sp.csr_array, columns)], "csr", np.float32)
    return np.hstack([features, *columns], dtype=np.float32)


def _with_virtual_nodes(data: Dataset) -> Dataset:
    """Give each graph a last vertex that has an edge to every other, as PyG's `VirtualNode` does.

    Its features and those of its arcs are 0. Where arcs have types, its own have a new one.
    """
    count = data.graph.num_vertices
    parts = np.zeros(count, np.int64) if data.parts is None else data.parts
    graphs = 1 if data.parts is None else len(data.labels)
    # Each vertex moves up by the number of virtual nodes before it.
    place = np.arange(count) + parts
    virtual = np.bincount(parts, minlength=graphs).cumsum() + np.arange(graphs)
    spokes = np.stack([place, virtual[parts]])
    ends = np.hstack([place[data.graph.edge_index.numpy()], spokes, spokes[::-1]])
    order = np.lexsort(ends[::-1])
    weight = np.concatenate([data.graph.weight.numpy(), np.ones(2 * count)])

    edge_attr = data.edge_attr
    if edge_attr is not None:
        edge_attr = np.pad(edge_attr, ((0, 2 * count), (0, 0)))
        if not data.arc_categories and arc_types(data.edge_attr):
            edge_attr = np.column_stack([edge_attr, ~edge_attr.any(1)])
        edge_attr = edge_attr[order]
    spread = sp.csr_array((np.ones(count, np.float32), (place, np.arange(count))))
    spread.resize(count + graphs, count)
    return replace(
        data,
        graph=Graph(ends[:, order], count + graphs, weight[order]),
        features=spread @ data.features,
        edge_attr=edge_attr,
        parts=None if data.parts is None else np.sort(np.concatenate([parts, np.arange(graphs)])),
        shape=None,
        has_virtual_nodes=True,
    )
