"""Time `coarsen` on the speed benchmark's large graph."""

from __future__ import annotations

import statistics

from reports.scripts import sections
from suites.benchmark import markdown
from suites.benchmark.cases import PAIRS, VERTICES
from suites.benchmark.single_layers import skewed_graph
from suites.runtime import machine, measure
from unified import Graph, coarsen

LEVELS, REPEATS, TARGET_SECONDS = 4, 3, 10
SCALES = (0.25, 0.5, 1, 2)


def seconds_to_coarsen(graph: Graph) -> float:
    times = [measure.once_ms(lambda: coarsen(graph, LEVELS), "cpu") for _ in range(REPEATS)]
    return statistics.median(times) / 1e3


def main() -> None:
    out = sections.parser(__doc__, "scale.md").parse_args().out
    coarsen(Graph.grid(4, 4), LEVELS)  # this compiles the matching
    rows, seconds = [], {}
    for scale in SCALES:
        graph = skewed_graph(round(scale * VERTICES), round(scale * PAIRS))
        seconds[scale] = seconds_to_coarsen(graph)
        sizes = [f"{graph.num_vertices:,}", f"{graph.num_arcs:,}"]
        rows.append(
            [*sizes, f"{seconds[scale]:.2f}", f"{1e6 * seconds[scale] / graph.num_arcs:.2f}"]
        )
    verdict = "met" if seconds[1] < TARGET_SECONDS else "missed"
    text = f"""## Coarsening

`python -m reports.scripts.coarsening` writes this section.

It times {LEVELS} levels of Graclus, with the binary-tree order, on the heavy-tailed graphs of
[the speed report](speed.md). Each time is the median of {REPEATS}, once the matching is
compiled. Machine: {markdown.machine_line(machine.environment("cpu"))}

{markdown.table(["Vertices", "Arcs", "Seconds", "µs per arc"], rows, text_columns=0)}

The target is under {TARGET_SECONDS} s for the graph of {VERTICES:,} vertices. It is {verdict}.
"""
    sections.write(out, text)


if __name__ == "__main__":
    main()
