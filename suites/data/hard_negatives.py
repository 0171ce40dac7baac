"""Hard negatives for link prediction, as in HeaRT (Li et al. 2023).

Each end of a held-out edge is replaced by the vertices that are likeliest to be linked to its other
end, and are not. The heuristics that say so see the training edges alone.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.stats import rankdata
from sklearn.preprocessing import normalize

from suites.data.dataset import Dataset, undirected

# Each end gets so many replacements, or this share of the vertices if that is fewer. In a small
# graph, nearly every vertex would otherwise count as a hard one.
REPLACEMENTS, LARGEST_SHARE = 250, 0.1
# Personalised PageRank returns to its start with this chance, and is iterated so many times.
RESTART, ITERATIONS = 0.15, 30
MOST_PAIRS = 10_000_000
# The limit on the held-out edges' distinct ends, times the vertices and arcs of the graph.
MOST_WORK = 10**10
# The scores of about so many pairs are held at once.
BLOCK = 1 << 21


def of_edges(
    whole: Dataset, training: Dataset, edges: np.ndarray, generator: np.random.Generator
) -> list[np.ndarray]:
    """Return the negatives [pairs, 2] of each of the held-out `edges` [edges, 2].

    `whole` has every edge, none of which is a negative. `training` has what a model may see.
    """
    vertices, anchors = whole.graph.num_vertices, np.unique(edges)
    count = max(1, min(REPLACEMENTS, int(LARGEST_SHARE * vertices)))
    work = len(anchors) * (vertices + training.graph.num_arcs)
    if 2 * count * len(edges) > MOST_PAIRS or work > MOST_WORK:
        raise ValueError(
            f"{whole.name} is too large for hard negatives: the limits are {MOST_PAIRS:,} pairs, "
            f"and {MOST_WORK:.0e} for the held-out ends times the vertices and arcs"
        )
    known, heuristics = undirected(whole), _Heuristics(training)
    partners = {}
    for block in np.array_split(anchors, -(-len(anchors) * vertices // BLOCK)):
        barred = known[block].toarray() > 0
        barred[np.arange(len(block)), block] = True
        if whole.sides is not None:
            barred |= whole.sides != 1 - whole.sides[block, None]
        ranks = heuristics.best_ranks(block, barred)
        # Ties fall at random, and so do the vertices that no heuristic reaches.
        order = (ranks + generator.random(ranks.shape)).argsort(1)[:, :count]
        for anchor, chosen, its_barred in zip(block, order, barred, strict=True):
            others = chosen[~its_barred[chosen]]
            partners[anchor] = np.column_stack([np.full(len(others), anchor), others])
    return [np.concatenate([partners[first], partners[second]]) for first, second in edges]


class _Heuristics:
    """Resource allocation, personalised PageRank, and the cosine of the features."""

    def __init__(self, training: Dataset) -> None:
        self._edges = undirected(training).astype(np.float32)
        self._walk = sp.csr_array(sp.diags_array(1 / self._edges.sum(1).clip(1)) @ self._edges)
        self._features: Any = None if training.structural else normalize(training.features)

    def best_ranks(self, anchors: np.ndarray, barred: np.ndarray) -> np.ndarray:
        """Return [anchors, vertices]: each pair's best rank under a heuristic that scores it."""
        unscored = barred.shape[1] + 1.0
        best = np.where(barred, np.inf, unscored)
        for scores in self._scores(anchors):
            scores = np.where(barred, 0, scores.toarray() if sp.issparse(scores) else scores)
            best = np.minimum(best, np.where(scores > 0, rankdata(-scores, "min", axis=1), np.inf))
        return best

    def _scores(self, anchors: np.ndarray) -> list[Any]:
        start = np.zeros((self._edges.shape[0], len(anchors)), np.float32)
        start[anchors, np.arange(len(anchors))] = RESTART
        page_rank, step = start, sp.csr_array((1 - RESTART) * self._walk.T)
        for _ in range(ITERATIONS):
            page_rank = step @ page_rank + start
        scores = [self._edges[anchors] @ self._walk, page_rank.T]
        if self._features is not None:
            scores.append(self._features[anchors] @ self._features.T)
        return scores
