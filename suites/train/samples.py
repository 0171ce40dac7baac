"""A sample of a training batch, for timing two networks where the whole would cost too much."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from suites.networks.batch import Batch
from suites.tasks import Task
from suites.tasks.vertices import Vertices
from unified.verification.samples import select_rows, vertices_by_priority


class Sample(NamedTuple):
    """A smaller batch and its rows. It is fit only for timing, since its labels are not its own.

    `batch(dense)` cuts it as a step would, with dense features if they are asked for.
    """

    description: str
    rows: Tensor
    batch: Callable[[bool], Batch]


def of_batch(task: Task, share: float) -> Sample:
    """Return at most about this share of the first training batch."""
    all_rows = task.first_rows()
    if isinstance(task, Vertices):
        return _of_one_graph(task.batch(all_rows), all_rows, share)
    rows = all_rows[: max(2, int(share * len(all_rows)))]  # a batch norm needs two
    description = f"{len(rows):,} of a batch's {len(all_rows):,} rows"
    return Sample(description, rows, lambda dense: task.batch(rows))


def _of_one_graph(whole: Batch, all_rows: Tensor, share: float) -> Sample:
    """Return a subgraph that has at most this share of the vertices, and of the arcs."""
    order, size = vertices_by_priority(whole.graph), max(2, int(share * whole.graph.num_vertices))
    graph = whole.graph.subgraph(order[:size])
    while size >= 4 and graph.num_arcs > share * whole.graph.num_arcs:
        size //= 2
        graph = whole.graph.subgraph(order[:size])

    assert whole.rows is not None
    assert whole.target is not None
    scored = math.ceil(len(all_rows) * size / whole.graph.num_vertices)
    batch = Batch(
        select_rows(whole.x, order[:size]),
        graph,
        None if whole.edge_attr is None else whole.edge_attr[: graph.num_arcs],
        whole.rows[:scored] % graph.num_vertices,
        whole.target[:scored],
    )
    dense_batch = batch._replace(x=batch.x.to_dense())
    description = f"{graph.num_vertices:,} vertices and {graph.num_arcs:,} arcs"
    return Sample(description, all_rows[:scored], lambda dense: dense_batch if dense else batch)
