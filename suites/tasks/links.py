"""The rows are pairs of vertices, and the graph has the training edges alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from suites.config import defaults
from suites.config.recipes import Recipe
from suites.data import links, sides
from suites.data.dataset import NO_LABEL, Dataset, undirected
from suites.data.features.pairs import common_neighbours
from suites.networks import stacks
from suites.networks.batch import Batch, Layout
from suites.networks.constructors import Constructor
from suites.networks.readouts import PairMLP, Pairs, Readout
from suites.networks.skeletons import Skeleton
from suites.store.units import Units
from suites.tasks import grouping
from suites.tasks.targets import Target
from suites.tasks.task import Task, size_in_words
from suites.tasks.vertices import Vertices


class Links(Vertices):
    """The task of telling held-out edges from negatives, which are pairs without an edge."""

    suite = defaults.LINKS
    search_ranges = {"depth": "1..3", "dropout": "0.0..0.5"}
    qualifier = "links"
    unused = {"batch": Vertices.unused["batch"]}
    baselines = Task.baselines
    drawn = True

    @classmethod
    def describe(cls, data: Dataset) -> str:
        return f"tell held-out edges from pairs that have none, on a graph of {size_in_words(data)}"

    @classmethod
    def skeleton(cls, layer: Constructor, recipe: Recipe, layout: Layout) -> Skeleton:
        return stacks.for_vertices(layer, recipe, *cls.whole_network_ends(recipe, layout))

    @classmethod
    def whole_network_ends(cls, recipe: Recipe, layout: Layout) -> tuple[Layout, Readout]:
        """An inner product is of outputs half as wide as the layers, as in Kipf's network."""
        network = recipe.network
        if network.decoder == "mlp":
            return layout._replace(outputs=network.width), PairMLP(network.width, network.dropout)
        return layout._replace(outputs=(network.width + 1) // 2), Pairs()

    @classmethod
    def standard_features(cls, data: Dataset) -> str:
        return "pairs"

    @classmethod
    def units(cls, data: Dataset, splits: Iterable[int], part: str) -> Iterator[tuple[int, Units]]:
        return grouping.of_links(data, splits, part)

    @classmethod
    def at(cls, data: Dataset, split: int) -> Dataset:
        return data if data.pairs is not None else links.held_out(data, split)

    @classmethod
    def splits_are_alike(cls, data: Dataset) -> bool:
        return False  # each has its own training edges

    @classmethod
    def trivial(cls, data: Dataset, target: Target, rows: np.ndarray) -> dict[str, np.ndarray]:
        assert data.pairs is not None
        adjacency, pairs = undirected(data), data.pairs[rows]
        scores = common_neighbours(adjacency, pairs)
        outputs = {"common neighbours": scores[:, :1], "Adamic–Adar": scores[:, 1:2]}
        if data.sides is not None:  # a pair across the sides has no common neighbour
            outputs["degree product"] = adjacency.sum(1)[pairs].prod(1, keepdims=True)
        return outputs

    def _index(self, data: Dataset, train: np.ndarray, device: str) -> None:
        assert data.pairs is not None
        self.pairs = torch.tensor(data.pairs, device=device)
        if not len(train):  # it only predicts
            return
        positions = np.flatnonzero(data.labels[train, 0] == 0)
        negative_rows = train[positions]
        self._negative_positions = torch.tensor(positions, device=device)
        self._split_negatives = torch.tensor(data.pairs[negative_rows], device=device)
        # Held-out negatives are treated like held-out edges, so training can't tell the two apart.
        # Hard ones are most of the near pairs, which it must learn from: then neither is barred.
        known = train if data.hard_negatives else np.arange(len(data.pairs))
        barred = data.pairs[np.setdiff1d(known, negative_rows)]
        barred_keys = np.sort(links.keys_of(barred.T, data.graph.num_vertices))
        self._barred_keys = torch.tensor(barred_keys, device=device)
        members = () if data.sides is None else sides.members(data.sides)
        self._real_vertices = data.graph.num_vertices - data.has_virtual_nodes
        self._sides = [torch.tensor(vertices, device=device) for vertices in members]

    def _index_for_pyg(self, data: Dataset, train: np.ndarray) -> None:
        """Mark every vertex as unlabelled, since the labels are those of pairs."""
        super()._index_for_pyg(data, train)
        y = torch.full((self.graph.num_vertices,), NO_LABEL, device=self.x.device)
        self._pyg_data.update({"y": y, "train_mask": y != NO_LABEL})

    def _draw_pairs(self, generator: torch.Generator | None) -> Tensor:
        """Draw a pair for each negative training row, across the sides if the graph has two."""
        count, device = len(self._split_negatives), self.pairs.device
        if not self._sides:
            return torch.randint(
                self._real_vertices, (count, 2), generator=generator, device=device
            )
        ends = [
            side[torch.randint(len(side), (count,), generator=generator, device=device)]
            for side in self._sides
        ]
        return torch.stack(ends, 1)

    def _are_allowed(self, pairs: Tensor) -> Tensor:
        """Mark the pairs that may be negatives in training: those not barred, and no loops."""
        keys = pairs.amin(1) * self.graph.num_vertices + pairs.amax(1)
        nearest = torch.searchsorted(self._barred_keys, keys).clamp(max=len(self._barred_keys) - 1)
        return (self._barred_keys[nearest] != keys) & (pairs[:, 0] != pairs[:, 1])

    def batches(self, part: str, generator: torch.Generator | None = None) -> Sequence[Tensor]:
        """Draw new negatives for each epoch. The split's own stands in for a draw that is barred.

        So a training batch is [rows, 3]: each row, and then the two ends of its pair.
        """
        if part != "train":
            return super().batches(part)
        rows, drawn = self.rows[part], self._draw_pairs(generator)
        negatives = drawn.where(self._are_allowed(drawn)[:, None], self._split_negatives)
        pairs = self.pairs[rows].index_copy_(0, self._negative_positions, negatives)
        return [torch.cat([rows[:, None], pairs], 1)]

    def batch(self, rows: Tensor) -> Batch:
        if rows.dim() == 1:
            pairs = self.pairs[rows]
        else:
            rows, pairs = rows[:, 0], rows[:, 1:]
        return Batch(self.x, self.graph, self.edge_attr, pairs, self.labels[rows])
