"""The rows are pairs of vertices, and the graph has the training edges alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from suites.config import defaults
from suites.config.recipes import Recipe
from suites.data import links, sides
from suites.data.dataset import NO_LABEL, Dataset
from suites.networks import stacks
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.readouts import Pairs, Readout
from suites.networks.skeletons import Skeleton
from suites.store.units import Units
from suites.tasks import grouping
from suites.tasks.targets import Target
from suites.tasks.task import size_in_words
from suites.tasks.vertices import Vertices

# About so many neighbours are looked up at once.
CHUNK = 1 << 20


class Links(Vertices):
    suite = defaults.LINKS
    search_ranges = {"depth": "1..3", "dropout": "0.0..0.5"}
    qualifier = "links"
    has_row_features = False
    drawn = True

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return f"tell held-out edges from pairs that have none, on a graph of {size_in_words(data)}"

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return stacks.for_vertices(layer, recipe, *cls.whole_network_ends(recipe, layout))

    @classmethod
    def whole_network_ends(cls, recipe: Recipe, layout: Layout) -> tuple[Layout, Readout]:
        """Each vertex gets outputs that are half as wide as the layers, as in Kipf's network."""
        return layout._replace(outputs=(recipe.network.width + 1) // 2), Pairs()

    @classmethod
    def units(cls, data: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
        return grouping.of_links(data, splits, part)

    @classmethod
    def at(cls, data: Dataset, split: int) -> Dataset:
        return data if data.pairs is not None else links.held_out(data, split)

    @classmethod
    def trivial(cls, data: Dataset, target: Target, rows: np.ndarray) -> dict[str, np.ndarray]:
        assert data.pairs is not None
        a = data.graph.adjacency(weighted=False)
        a = sp.csr_array(sp.triu(a + a.T, 1) > 0, dtype=np.float64)
        a, pairs = a + a.T, data.pairs[rows]
        scores = _common_neighbours(a, pairs)
        outputs = {"common neighbours": scores[:, :1], "Adamic–Adar": scores[:, 1:]}
        if data.sides is not None:  # a pair across the sides has no common neighbour
            outputs["degree product"] = a.sum(1)[pairs].prod(1, keepdims=True)
        return outputs

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        assert data.pairs is not None
        self.pairs = torch.tensor(data.pairs, device=device)
        if not len(train):  # it only predicts
            return
        places = np.flatnonzero(data.labels[train, 0] == 0)
        negative = train[places]
        self._negative = torch.tensor(places, device=device)
        self._first = torch.tensor(data.pairs[negative], device=device)
        # Held-out pairs of both kinds are kept from training alike, which so can't tell them apart.
        others = np.delete(data.pairs, negative, 0)
        taken = np.sort(links.keys_of(others.T, data.graph.num_vertices))
        self._taken = torch.tensor(taken, device=device)
        members = () if data.sides is None else sides.members(data.sides)
        self._sides = [torch.tensor(vertices, device=device) for vertices in members]

    def _index_for_pyg(self, data: Dataset, train: np.ndarray) -> None:
        """The labels are those of pairs, and no vertex has one."""
        super()._index_for_pyg(data, train)
        y = torch.full((self.graph.num_vertices,), NO_LABEL, device=self.x.device)
        self._pyg_data.update({"y": y, "train_mask": y != NO_LABEL})

    def _draw_pairs(self, generator: torch.Generator | None) -> Tensor:
        """Draw a pair for each negative training row, across the sides if the graph has two."""
        count, device = len(self._first), self._first.device
        if not self._sides:
            n = self.graph.num_vertices
            return torch.randint(n, (count, 2), generator=generator, device=device)
        ends = [
            side[torch.randint(len(side), (count,), generator=generator, device=device)]
            for side in self._sides
        ]
        return torch.stack(ends, 1)

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        """Each epoch has new pairs that are no edge. Where a draw is taken, the split's stands.

        So a training row comes with its pair: [rows, 3].
        """
        if part != "train":
            return super().batches(part)
        n, first, rows = self.graph.num_vertices, self._first, self.rows[part]
        drawn = self._draw_pairs(generator)
        keys = drawn.amin(1) * n + drawn.amax(1)
        place = torch.searchsorted(self._taken, keys).clamp(max=len(self._taken) - 1)
        free = (self._taken[place] != keys) & (drawn[:, 0] != drawn[:, 1])
        pairs = self.pairs[rows].index_copy_(0, self._negative, drawn.where(free[:, None], first))
        return [torch.cat([rows[:, None], pairs], 1)]

    def batch(self, rows: Tensor) -> Batch:
        rows, pairs = (rows, self.pairs[rows]) if rows.dim() == 1 else (rows[:, 0], rows[:, 1:])
        return Batch(self.x, self.graph, self.edge_attr, pairs, self.labels[rows])


def _common_neighbours(adjacency: sp.csr_array, pairs: np.ndarray) -> np.ndarray:
    """Return each pair's number of common neighbours and its Adamic–Adar score, as [pairs, 2].

    Only the neighbours of the end with fewer are listed, so that a hub's row is not copied for
    each of its pairs.
    """
    adjacency.sort_indices()
    degree = np.diff(adjacency.indptr)
    count = len(degree)
    # A common neighbour has two neighbours at least.
    worth = np.stack([np.ones(count), 1 / np.log(degree.clip(2))], 1)
    arcs = np.arange(count).repeat(degree) * count + adjacency.indices
    ordered = np.take_along_axis(pairs, degree[pairs].argsort(1), 1)
    cuts = np.flatnonzero(np.diff(degree[ordered[:, 0]].cumsum() // CHUNK)) + 1
    scores = []
    for chunk in np.split(ordered, cuts):
        neighbours = adjacency[chunk[:, 0]]
        wanted = chunk[:, 1].repeat(degree[chunk[:, 0]]) * count + neighbours.indices
        neighbours.data[:] = arcs[np.searchsorted(arcs, wanted).clip(max=len(arcs) - 1)] == wanted
        scores.append(neighbours @ worth)
    return np.concatenate(scores)
