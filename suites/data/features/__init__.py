"""The standard features: a table with a line for each row, for the models without a network.

None of them is fitted, and none reads a label. So new data gets the same columns.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from suites.data.dataset import Dataset
from suites.data.features import graphs, molecules, pairs, vertices


class Features(NamedTuple):
    """`of(data, rows)` gives [rows, columns], perhaps sparse, for the `tasks` that it suits."""

    of: Callable[[Dataset, np.ndarray], Any]
    description: str
    tasks: tuple[str, ...]
    reads_edges: bool = True
    reads_smiles: bool = False


def _own(data: Dataset, rows: np.ndarray) -> Any:
    return data.features[rows]


# By the value of an estimator's option `features`.
FEATURES = {
    "own": Features(_own, "each row's own features", ("vertex", "signal", "draw"), False),
    "neighbours": Features(
        vertices.with_neighbours,
        "each vertex's features and place in the graph, and their aggregates over its neighbours",
        ("vertex",),
    ),
    "pairs": Features(pairs.heuristics, "link heuristics and the ends' similarity", ("link",)),
    "colours": Features(
        graphs.colour_counts, "counts of Weisfeiler–Lehman colours and pooled features", ("graph",)
    ),
    "molecules": Features(
        molecules.counts_and_descriptors,
        "Morgan counts and RDKit's descriptors",
        ("graph",),
        reads_edges=False,
        reads_smiles=True,
    ),
    "morgan": Features(
        molecules.morgan_bits, "Morgan bits", ("graph",), reads_edges=False, reads_smiles=True
    ),
}
