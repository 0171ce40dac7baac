"""The equivalence matrix: `verify` for each model on each kind of graph."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from suites.networks.constructors import Constructor
from suites.runtime.faults import UNSUITED
from unified import Graph, layers, verify
from unified.verification import renumbering
from unified.verification.checks import TOLERANCE, Report
from unified.verification.problems import LARGEST_PART

BATCH, IN_CHANNELS, OUT_CHANNELS, HEADS = 2, 3, 4, 2
# Up to this size every order of contraction is checked; past it, the planner's choice.
SMALL = 100


def _undirected(edges: list[tuple[int, int]], vertices: int, *weights: float) -> Graph:
    """Return a graph with two arcs for each edge. A loop is one arc, of twice the weight."""
    arcs = torch.tensor(edges, dtype=torch.long).view(-1, 2).T
    return Graph(torch.cat([arcs, arcs.flip(0)], 1), vertices, weights * 2 or None)


def awkward_graphs() -> dict[str, Graph]:
    """Return the small graphs on which layers most often go wrong, each named for its trait."""
    ring = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (1, 3)]
    return {
        "directed": Graph([[0, 1, 2, 0, 3, 4], [1, 2, 0, 2, 0, 3]], 5, [1, 2, 0.5, 3, 1.5, 1]),
        "weighted": _undirected(ring, 5, 0.1, 2, 7, 1, 0.5, 30),
        "loops": _undirected([*ring, (0, 0), (3, 3)], 5),
        "isolated": _undirected(ring, 7),
        "no edges": _undirected([], 4),
        "one vertex": _undirected([], 1),
        "star": _undirected([(0, leaf) for leaf in range(1, 12)], 12),
        "disconnected": _undirected([*ring, (5, 6), (6, 7)], 8),
    }


@dataclass(frozen=True)
class Cell:
    """The check of one model on one graph, with a report for each order of contraction.

    If the model refuses the graph, `reason` says why.
    """

    model: str
    graph: str
    reports: dict[str, Report]
    reason: str = ""

    @property
    def faults(self) -> list[tuple[str, str]]:
        """Each disagreement with its order of contraction, or else their one known cause."""
        return [
            (order, str(fault))
            for order, report in self.reports.items()
            for fault in ([report.cause] if report.cause else report.failures)
        ]

    @property
    def failures(self) -> list[str]:
        """The faults as lines that name the model and the graph."""
        return [f"{self.model} on {self.graph}, {order}: {fault}" for order, fault in self.faults]

    @property
    def follows_numbering(self) -> bool:
        """Whether the output depends on how the vertices are numbered."""
        return any(renumbering.WARNING in report.notes for report in self.reports.values())

    def text(self, dtype: torch.dtype) -> str:
        """Return the entry of the table: the largest error in this type, "FAIL" or "n/a"."""
        if not self.reports:
            return "n/a"
        reports = self.reports.values()
        if any(failure.dtype == dtype for report in reports for failure in report.failures):
            return "FAIL"
        largest = np.max([report.largest_error(dtype) for report in reports])
        return f"{largest:.0e}" if largest else "0"


def check(
    model: str, constructor: Constructor, graph_name: str, graph: Graph, device: str, backend: str
) -> Cell:
    """Build a seeded layer of the model, and compare its routes on this graph."""
    if issubclass(constructor.make, layers.FC | layers.Conv) and graph.num_vertices > LARGEST_PART:
        # They ignore the edges, and a longer signal tells nothing new about them.
        graph = Graph([[], []], LARGEST_PART)
    vertices = graph.num_vertices
    reports: dict[str, Report] = {}
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        try:
            graph, arc_sizes = _with_arc_inputs(constructor, graph)
            offered = {"heads": HEADS, **arc_sizes}
            layer = constructor.layer(IN_CHANNELS, OUT_CHANNELS, graph, (vertices,), offered)
            layer.to(device).backend = backend
            x = torch.randn(BATCH, vertices, IN_CHANNELS).to(device)
            x = x.view(BATCH, -1, layer.in_channels)
            layer_graph = None if isinstance(layer, layers.FC) else graph
            orders = layer._orders(x, layer_graph)
            for order in orders if vertices <= SMALL else orders[:1]:
                layer.order = order
                reports[order] = verify(layer, x, layer_graph)
        except UNSUITED as reason:
            return Cell(model, graph_name, reports, str(reason))
    return Cell(model, graph_name, reports)


def _with_arc_inputs(constructor: Constructor, graph: Graph) -> tuple[Graph, dict[str, int]]:
    """Put random features or types on the arcs, if the layer needs them.

    Also return the option that tells the layer of them.
    """
    structure = graph.edge_index, graph.num_vertices, graph.weight
    if constructor.arc_input == "features" and constructor.takes("edge_dim"):
        return Graph(*structure, features=torch.rand(graph.num_arcs, 2)), {"edge_dim": 2}
    if constructor.arc_input == "types" and constructor.takes("relations"):
        return Graph(*structure, types=torch.randint(3, (graph.num_arcs,))), {"relations": 3}
    return graph, {}


def page(rows: Sequence[Sequence[Cell]]) -> str:
    """Return what `verify` prints. Each row has one model's cells, on the same graphs."""
    cells = [cell for row in rows for cell in row]
    tables = [line for dtype in TOLERANCE for line in (*_table(rows, dtype), "")]
    failures = [failure for cell in cells for failure in cell.failures]
    return "\n".join([*tables, *_notes(cells, len(rows[0])), *failures, "", _verdict(cells)])


def _table(rows: Sequence[Sequence[Cell]], dtype: torch.dtype) -> list[str]:
    limit = f"{TOLERANCE[dtype]:.0e}"
    if dtype == torch.float32:
        limit += ", more for long sums"
    lines = [
        f"{str(dtype).removeprefix('torch.')}: largest relative error of any output or gradient",
        f"(limit {limit})",
    ]
    table = [["", *(cell.graph for cell in rows[0])]]
    table += [[row[0].model, *(cell.text(dtype) for cell in row)] for row in rows]
    model_width, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for model, *entries in table:
        lines.append("  ".join([model.ljust(model_width), *map(str.rjust, entries, widths)]))
    return lines


def _notes(cells: Sequence[Cell], graph_count: int) -> list[str]:
    """Give each note once, with the models that it concerns, and the graphs if they are few."""
    cells_by_note = collections.defaultdict(list)
    for cell in cells:
        notes = [note for report in cell.reports.values() for note in report.notes]
        if cell.reason:
            notes.append(cell.reason)
        for note in notes:
            cells_by_note[note].append(cell)
    lines = []
    for note, concerned in cells_by_note.items():
        models = dict.fromkeys(cell.model for cell in concerned)
        graphs = dict.fromkeys(cell.graph for cell in concerned)
        where = f" on {', '.join(graphs)}" if 2 * len(graphs) < graph_count else ""
        lines.append(f"{', '.join(models)}{where}: {note}")
    return lines


def _verdict(cells: Sequence[Cell]) -> str:
    checked = sum(bool(cell.reports) for cell in cells)
    failed = sum(bool(cell.failures) for cell in cells)
    verdict = f"MISMATCH in {failed} of {checked} cells." if failed else f"All {checked} agree."
    not_equivariant = dict.fromkeys(cell.model for cell in cells if cell.follows_numbering)
    if not_equivariant:
        verdict += f" Warning, not equivariant: {', '.join(not_equivariant)}."
    return verdict
