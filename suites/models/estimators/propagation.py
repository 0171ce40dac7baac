"""Label propagation, in the normalised form of Zhou et al. (2004). It reads no feature."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from suites.config.recipes import CONDITIONS, OPTION
from suites.config.spaces import Range
from suites.data.dataset import Dataset, undirected
from suites.models.estimators.base import LEAST_SHARE, Estimator, Fitting, logits
from suites.models.model import Blueprint
from suites.networks.parts import Trainable
from suites.networks.skeletons import MAX_STEPS
from suites.runtime.faults import Unsuited
from suites.store.records import NetworkFacts
from suites.tasks.task import Feed

DEFAULTS = {"alpha": 0.9, "hops": 50}
# A vertex that no label reaches gets the training mean, which has this weight everywhere.
PRIOR_WEIGHT = 1e-12
# A new graph has the same vertices if it has this share of so many of the old one's arcs.
KEPT_ARCS, LEAST_SHARED = 1000, 0.5


class Spreader(Trainable):
    """Called as `network(data, rows)`. It keeps the training labels, by their vertices' ids.

    Each vertex gets a mean of those labels, weighted by how much of each one reaches it.
    """

    def __init__(self, target: str, alpha: float, hops: int) -> None:
        super().__init__()
        self._target, self._alpha, self._hops = target, alpha, hops
        self.known: dict[str, Any] = {}

    def get_extra_state(self) -> dict[str, Any]:
        return self.known

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.known = state

    def learn(self, data: Dataset, rows: np.ndarray) -> None:
        labels = data.labels[rows]
        if data.target == "classes":
            labels = np.equal.outer(labels, np.arange(len(data.classes))).astype(float)
        self.known = {
            "labels": torch.from_numpy(labels),
            "rows": torch.from_numpy(rows.copy()),
            "ids": [] if data.ids is None else data.ids[rows].astype(str).tolist(),
            "graph": data.graph.fingerprint,
            "arcs": [] if data.ids is None else _some_arcs(data),
        }

    def _places(self, data: Dataset) -> np.ndarray:
        """Return each labelled vertex's number in this data, or −1."""
        if self.known["ids"] and data.ids is not None and len(set(data.ids)) == len(data.ids):
            ids = pd.Index(data.ids.astype(str))
            places = ids.get_indexer(self.known["ids"])
            if (places >= 0).any():
                _require_same_vertices(data, ids, self.known["arcs"])
                return np.asarray(places)
        elif data.graph.fingerprint == self.known["graph"]:
            return np.asarray(self.known["rows"])
        raise ValueError(
            "propagation spreads the training labels, and no vertex here has the id of a labelled "
            "one: give a graph that holds them too, or predict with another trial"
        )

    def forward(self, data: Dataset, rows: Tensor) -> Tensor:
        labels, places = self.known["labels"].numpy(), self._places(data)
        start = np.zeros((data.graph.num_vertices, 2 * labels.shape[1]))
        start[places[places >= 0]] = np.hstack([np.nan_to_num(labels), ~np.isnan(labels)])[
            places >= 0
        ]
        arcs = abs(data.graph.adjacency())
        edges = arcs.maximum(arcs.T)
        degrees = edges.sum(1)
        scale = sp.diags_array(np.where(degrees > 0, degrees, 1) ** -0.5)
        step, spread = sp.csr_array(self._alpha * scale @ edges @ scale), start
        for _ in range(self._hops):
            spread = step @ spread + (1 - self._alpha) * start
        total, weight = np.hsplit(spread[rows.numpy()], 2)
        prior = pd.DataFrame(labels).mean().fillna(0).to_numpy()
        means = (total + PRIOR_WEIGHT * prior) / (weight + PRIOR_WEIGHT)
        if self._target == "classes":
            means = np.log(means + LEAST_SHARE)
        return torch.from_numpy(logits(means) if self._target == "labels" else means)


def _some_arcs(data: Dataset) -> list[list[str]]:
    """Return the ids of the sources and of the targets of arcs from all over the graph."""
    assert data.ids is not None
    ends = data.graph.edge_index.numpy()
    return list(data.ids[ends[:, :: ends.shape[1] // KEPT_ARCS + 1]].astype(str).tolist())


def _require_same_vertices(data: Dataset, ids: pd.Index, arcs: list[list[str]]) -> None:
    """Refuse a graph that only reuses the ids, as two that are numbered from 0 do."""
    ends = np.stack([ids.get_indexer(side) for side in arcs])
    ends = ends[:, (ends >= 0).all(0)]
    if ends.size and (share := undirected(data)[ends[0], ends[1]].mean()) < LEAST_SHARED:
        raise ValueError(
            f"propagation spreads the training labels, and this graph has their ids but only "
            f"{share:.0%} of the edges among them, so its vertices are others: predict with "
            "another trial"
        )


class Propagation(Estimator):
    """At each of `hops` steps, a vertex takes the share `alpha` from its neighbours."""

    option_names = list(DEFAULTS)

    def feed(self, implementation: str) -> Feed:
        return "data"

    def search_ranges(self, usual: Mapping[str, Range]) -> dict[str, Range]:
        return {OPTION + "alpha": "0.1..0.99", OPTION + "hops": "1..50"}

    def build(self, blueprint: Blueprint) -> Trainable:
        alpha, hops = (self.options.get(key, default) for key, default in DEFAULTS.items())
        if not (type(alpha) is float and 0 < alpha < 1):
            raise ValueError(f"its alpha must be above 0 and below 1, got {alpha!r}")
        if not (type(hops) is int and 0 < hops <= MAX_STEPS):
            raise ValueError(
                f"its hops must be a whole number from 1 to {MAX_STEPS:,}, got {hops!r}"
            )
        if blueprint.layout.task != "vertex":
            raise Unsuited("it spreads the labels of one graph's vertices")
        return Spreader(blueprint.layout.target, alpha, hops)

    def solve(self, network: Trainable, fitting: Fitting) -> int:
        assert isinstance(network, Spreader)
        network.learn(fitting.data, fitting.train)
        return 0

    def uses_edges(self, network: Trainable) -> bool:
        return True

    def settings_read(self, blueprint: Blueprint) -> set[str]:
        return {"refit", *CONDITIONS}

    def own_settings(self, blueprint: Blueprint) -> tuple[dict[str, Any], dict[str, Any]]:
        return {}, DEFAULTS | dict(self.options)

    def facts(self, blueprint: Blueprint, network: Trainable) -> NetworkFacts:
        return NetworkFacts("the training labels, spread along the edges", "estimator")
