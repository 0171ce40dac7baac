"""What passes from a task to a model: the layout that it is built for, and each batch."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from unified import Graph, Sparse


class Layout(NamedTuple):
    """The sizes that a network is built for, with the names of the data set and of its task.

    A network keeps no graph. Building reads this one only for what is sized by it: a pooling, a
    flat readout, or a layer with parameters on the arcs. Where arcs have weights and no features,
    the weight is their one feature. `arc_features` counts a column of categories once for each,
    and `arc_columns` counts the data's own columns. The last of the `inputs` are the `encodings`,
    each with its name and its width. `standard_features` names those of an estimator.
    """

    name: str
    task: str
    inputs: int
    outputs: int
    graph: Graph
    shape: tuple[int, ...] | None = None
    arc_features: int = 0
    arc_types: int = 0
    target: str = "classes"
    categories: tuple[int, ...] = ()
    arc_categories: tuple[int, ...] = ()
    arc_columns: int = 0
    integers: tuple[str, ...] = ()
    encodings: tuple[tuple[str, int], ...] = ()
    standard_features: str = "own"

    @property
    def encoding_width(self) -> int:
        return sum(width for _, width in self.encodings)

    @property
    def encodings_apart(self) -> tuple[tuple[str, int], ...]:
        """The encodings that are not in a whole network's `data.x`, which must stay integers."""
        return self.encodings if "features" in self.integers else ()


# Features stay sparse if less than this share of their entries is nonzero.
SPARSE_BELOW = 0.1


class Batch(NamedTuple):
    """The inputs of one step, and what its outputs are scored against.

    `rows` picks the outputs that are scored, where not all are, and `target` matches them. They are
    the numbers of vertices or of the graph's parts, or pairs of vertices [rows, 2].
    `edge_attr` has a row for each of the graph's arcs.
    """

    x: Tensor | Sparse
    graph: Graph
    edge_attr: Tensor | None = None
    rows: Tensor | None = None
    target: Tensor | None = None
