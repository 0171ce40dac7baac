"""Record what a trial fitted to its data apart from the weights, and apply that to new data."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from suites.data import structure
from suites.data.dataset import Dataset, Measurements
from suites.data.scaling import Scaling
from suites.data.schema import Column, Schema, coded
from unified import Graph


@dataclass(frozen=True)
class Fitted:
    """The preprocessing of one trial, which is stored as JSON with its weights.

    Data that came as arrays has no `schema`. Where one graph had no features, `degree_bins` and
    `vertex_ids` say which feature is which, and `graph_hash` recognises that graph. Signals from a
    file keep their graph, as `arcs`. `seen_codes` lists, for each feature that is a category, the
    codes of the training graphs. The record is not `complete` where only the scaling is known.
    """

    schema: Schema | None = None
    scaling: Scaling | None = None
    arc_scaling: Scaling | None = None
    degree_bins: Sequence[int] = ()
    vertex_ids: Sequence[str] = ()
    graph_hash: str = ""
    arcs: dict[str, Any] = field(default_factory=dict)
    seen_codes: Sequence[Sequence[int]] = ()
    edge_types: Sequence[int] = ()
    structural: bool = False
    directed: bool = False
    weighted: bool = False
    complete: bool = True

    @classmethod
    def of(cls, whole: Dataset, seen: Dataset, split: int) -> Fitted:
        """Record a trial's preprocessing.

        `whole` is the data as it was read, and `seen` is the data as the trial of this split saw
        it.
        """
        # In arrays, weights that are whole numbers may only count an arc's repeats.
        has_fractions = bool((whole.graph.weight % 1).any())
        fitted = cls(
            seen.schema,
            seen.scaling,
            seen.arc_scaling,
            edge_types=seen.edge_types,
            structural=whole.structural,
            directed=not whole.graph.is_undirected,
            weighted=whole.schema.weighted if whole.schema else has_fractions,
        )
        if whole.structural and whole.task in ("vertex", "link"):
            count = whole.graph.num_vertices
            ids = range(count) if whole.ids is None else _vertex_names(whole)
            return replace(
                fitted,
                degree_bins=structure.degree_bins(whole.graph, any_edges=whole.task == "link"),
                vertex_ids=list(map(str, ids)) if count <= structure.MOST_INDICATORS else (),
                graph_hash=whole.graph.fingerprint,
            )
        if seen.task == "signal" and seen.schema:
            arcs = {
                "ends": seen.graph.edge_index.tolist(),
                "weight": seen.graph.weight.tolist(),
                "features": seen.edge_attr,
            }
            return replace(fitted, arcs=arcs)
        if seen.categories and seen.parts is not None:
            return replace(fitted, seen_codes=_training_codes(seen, split))
        return fitted

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self), default=lambda array: array.tolist())

    @classmethod
    def from_json(cls, text: str) -> Fitted:
        fields = json.loads(text)
        for key in ("scaling", "arc_scaling"):
            if fields[key]:
                fields[key] = Scaling(*np.array(fields[key]))
        if fields["schema"]:
            fields["schema"] = Schema.from_plain(fields["schema"])
        return cls(**fields)

    def applied(self, data: Dataset) -> Dataset:
        """Give new data, whose values are in the user's units, the features that training had."""
        schema, measured = self.schema or Schema(), data.measurements or Measurements(None)
        x = data.features if measured.features is None else measured.features
        if data.structural and self.degree_bins:
            x = self._structural_features(data)
        elif self.structural and data.task == "graph":
            x = structure.degrees(data.graph)[:, None].astype(np.float32)
        elif data.structural and self.complete:
            raise ValueError(f"{data.name} has no features of vertices, and the network takes some")
        else:
            x = _preprocessed(x, schema.columns, self.scaling, "features")
        edge_attr = data.edge_attr if measured.edge_attr is None else measured.edge_attr
        if edge_attr is not None and len(edge_attr):
            edge_attr = _preprocessed(
                edge_attr, schema.edge_columns, self.arc_scaling, "edge features"
            )
        return replace(data, features=x, edge_attr=edge_attr, measurements=None)

    def signal_graph(self, vertices: int) -> tuple[Graph, np.ndarray | None]:
        """Return the graph of the training signals, and the features of its arcs."""
        edge_attr = self.arcs["features"]
        if edge_attr:
            edge_attr = np.array(edge_attr, np.float32)
        return Graph(self.arcs["ends"], vertices, np.array(self.arcs["weight"])), edge_attr

    def _structural_features(self, data: Dataset) -> sp.csr_array:
        """Return the one-hot degrees and the indicators of a graph that has no features.

        A vertex gets the indicator of the training vertex with its id, and a new vertex gets none.
        """
        blocks = [structure.degree_marks(data.graph, self.degree_bins)]
        if self.vertex_ids:
            if data.ids is None and data.graph.fingerprint != self.graph_hash:
                raise ValueError(
                    "this network was trained on a graph without features, so it knows each vertex "
                    "by its id, and this graph has no ids: give a table of edges, or set data.ids"
                )
            ids = self.vertex_ids if data.ids is None else _vertex_names(data)
            places = pd.Index(self.vertex_ids).get_indexer(pd.Index(ids))
            known = np.flatnonzero(places >= 0)
            if not len(known):
                raise ValueError(f"no vertex of {data.name} has an id that the network knows")
            shape = len(places), len(self.vertex_ids)
            blocks.append(sp.csr_array((np.ones(len(known)), (known, places[known])), shape))
        return sp.csr_array(sp.hstack(blocks), dtype=np.float32)


def _training_codes(data: Dataset, split: int) -> list[list[int]]:
    """List the codes that the training graphs have in each feature. A number has none."""
    assert data.parts is not None
    x = data.features[np.isin(data.parts, data.split(split).train)]
    return [
        np.unique(x[:, place]).astype(int).tolist() if size else []
        for place, size in enumerate(data.categories)
    ]


def _vertex_names(data: Dataset) -> list[str]:
    """Return the ids, made distinct where a source and a target can have the same one."""
    assert data.ids is not None
    first_target = data.first_target or len(data.ids)
    return [f"{id_}" if n < first_target else f"target\n{id_}" for n, id_ in enumerate(data.ids)]


def _preprocessed(
    values: Any, columns: Sequence[Column], scaling: Scaling | None, what: str
) -> Any:
    """Number the codes, fill the gaps and scale the values, as was done in training."""
    width = len(scaling.unit) if scaling else sum(column.width for column in columns)
    if width and values.shape[1] != width:
        raise ValueError(f"this network takes {width} {what}, got {values.shape[1]}")
    if any(column.kind == "code" for column in columns):
        values = _recoded(values, columns)
    if scaling:
        return scaling.apply(values)
    if np.isnan(values.data if sp.issparse(values) else values).any():
        raise ValueError(f"the {what} have gaps, and the network was trained on none: fill them")
    return values.astype(np.float32)


def _recoded(values: np.ndarray, columns: Sequence[Column]) -> np.ndarray:
    """Number the codes as in training. Refuse codes that were already renumbered from 0."""
    codes = coded(values, columns)
    for place, column in enumerate(columns):
        if column.kind != "code":
            continue
        renumbered = np.isin(values[:, place], range(len(column.values))).all()
        if renumbered and (codes[:, place] < 0).any():
            raise ValueError(
                f"these {column.name} are numbered from 0, and those of the training files "
                f"run from {column.values[0]:g} to {column.values[-1]:g}: use the files' codes"
            )
    return codes
