"""The equivalence matrix: `verify` for each model on each kind of graph."""

from __future__ import annotations

import collections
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


def _both_ways(edges: list[tuple[int, int]], vertices: int, *weights: float) -> Graph:
    """A loop is one arc, so it has twice the weight given."""
    ends = torch.tensor(edges, dtype=torch.long).view(-1, 2).T
    return Graph(torch.cat([ends, ends.flip(0)], 1), vertices, weights * 2 or None)


def awkward_graphs() -> dict[str, Graph]:
    ring = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (1, 3)]
    return {
        "directed": Graph([[0, 1, 2, 0, 3, 4], [1, 2, 0, 2, 0, 3]], 5, [1, 2, 0.5, 3, 1.5, 1]),
        "weighted": _both_ways(ring, 5, 0.1, 2, 7, 1, 0.5, 30),
        "loops": _both_ways([*ring, (0, 0), (3, 3)], 5),
        "isolated": _both_ways(ring, 7),
        "no edges": _both_ways([], 4),
        "one vertex": _both_ways([], 1),
        "star": _both_ways([(0, leaf) for leaf in range(1, 12)], 12),
        "disconnected": _both_ways([*ring, (5, 6), (6, 7)], 8),
    }


@dataclass(frozen=True)
class Cell:
    """A report for each order of contraction; or none, and the reason."""

    model: str
    graph: str
    reports: dict[str, Report]
    reason: str = ""

    @property
    def failures(self) -> list[str]:
        return [
            f"{self.model} on {self.graph}, {order}: {failure}"
            for order, report in self.reports.items()
            for failure in ([report.cause] if report.cause else report.failures)
        ]

    @property
    def follows_numbering(self) -> bool:
        return any(renumbering.WARNING in report.notes for report in self.reports.values())

    def text(self, dtype: torch.dtype) -> str:
        if not self.reports:
            return "n/a"
        reports = self.reports.values()
        if any(failure.dtype == dtype for report in reports for failure in report.failures):
            return "FAIL"
        largest = np.max([report.largest_error(dtype) for report in reports])
        return f"{largest:.0e}" if largest else "0"


def check(
    model: str, kind: Constructor, name: str, graph: Graph, device: str, backend: str
) -> Cell:
    if issubclass(kind.make, layers.FC | layers.Conv) and graph.num_vertices > LARGEST_PART:
        # They ignore the edges, and a longer signal tells nothing new about them.
        graph = Graph([[], []], LARGEST_PART)
    vertices, reports = graph.num_vertices, {}
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        try:
            graph, offered = _with_what_it_reads(kind, graph)
            layer = kind.layer(IN_CHANNELS, OUT_CHANNELS, graph, (vertices,), offered)
            layer.to(device).backend = backend
            x = torch.randn(BATCH, vertices, IN_CHANNELS).to(device)
            x = x.view(BATCH, -1, layer.in_channels)
            given = None if isinstance(layer, layers.FC) else graph
            for order in layer._orders(x, given)[: None if vertices <= SMALL else 1]:
                layer.order = order
                reports[order] = verify(layer, x, given)
        except UNSUITED as reason:
            return Cell(model, name, reports, str(reason))
    return Cell(model, name, reports)


def _with_what_it_reads(kind: Constructor, graph: Graph) -> tuple[Graph, dict[str, int]]:
    """Random features or types on the arcs, for a layer that needs them; and its options."""
    given, count = (graph.edge_index, graph.num_vertices, graph.weight), graph.num_arcs
    if kind.arc_input == "features" and kind.takes("edge_dim"):
        return Graph(*given, features=torch.rand(count, 2)), {"heads": HEADS, "edge_dim": 2}
    if kind.arc_input == "types" and kind.takes("relations"):
        return Graph(*given, types=torch.randint(3, (count,))), {"heads": HEADS, "relations": 3}
    return graph, {"heads": HEADS}


def page(cells: list[Cell], columns: int) -> str:
    rows = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    lines = []
    for dtype, tolerance in TOLERANCE.items():
        scaled = ", more for long sums" if dtype == torch.float32 else ""
        name = str(dtype).removeprefix("torch.")
        table = [["", *(cell.graph for cell in rows[0])]]
        table += [[row[0].model, *(cell.text(dtype) for cell in row)] for row in rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines.append(f"{name}: largest relative error of any output or gradient")
        lines.append(f"(limit {tolerance:.0e}{scaled})")
        for first, *rest in table:
            lines.append("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))
        lines.append("")
    lines += _notes(cells, columns)
    failures = [failure for cell in cells for failure in cell.failures]
    checked, failed = sum(bool(c.reports) for c in cells), sum(bool(c.failures) for c in cells)
    verdict = f"MISMATCH in {failed} of {checked} cells." if failed else f"All {checked} agree."
    if ordered := dict.fromkeys(cell.model for cell in cells if cell.follows_numbering):
        verdict += f" Warning, not equivariant: {', '.join(ordered)}."
    return "\n".join([*lines, *failures, "", verdict])


def _notes(cells: list[Cell], columns: int) -> list[str]:
    """Each note once, with the models that it concerns, and the graphs if they are few."""
    concerned = collections.defaultdict(list)
    for cell in cells:
        said = [note for report in cell.reports.values() for note in report.notes]
        for note in [*said, *([cell.reason] if cell.reason else [])]:
            concerned[note].append(cell)
    lines = []
    for note, some in concerned.items():
        names, graphs = dict.fromkeys(c.model for c in some), dict.fromkeys(c.graph for c in some)
        where = f" on {', '.join(graphs)}" if 2 * len(graphs) < columns else ""
        lines.append(f"{', '.join(names)}{where}: {note}")
    return lines
