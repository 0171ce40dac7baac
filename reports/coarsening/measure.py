"""Time `coarsen` on the speed benchmark's large graph, and rewrite README.md beside this file."""

from __future__ import annotations

import argparse
import functools
import statistics
import timeit
from pathlib import Path

from suites.benchmark.cases import PAIRS, VERTICES
from suites.benchmark.contenders import skewed_graph
from suites.runtime import machine
from unified import Graph, coarsen

LEVELS, REPEATS, TARGET_SECONDS = 4, 3, 10
SCALES = (0.25, 0.5, 1, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("README.md"))
    out = parser.parse_args().out
    coarsen(Graph.grid(4, 4), LEVELS)  # compiles the matching
    rows, seconds = [], {}
    for scale in SCALES:
        graph = skewed_graph(round(scale * VERTICES), round(scale * PAIRS))
        times = timeit.repeat(functools.partial(coarsen, graph, LEVELS), number=1, repeat=REPEATS)
        taken = seconds[scale] = statistics.median(times)
        rows.append(
            f"| {graph.num_vertices:,} | {graph.num_arcs:,} | {taken:.2f} "
            f"| {1e6 * taken / graph.num_arcs:.2f} |"
        )
    where = machine.environment("cpu")
    lines = [
        "# Coarsening",
        "",
        "`python reports/coarsening/measure.py` writes this page.",
        "",
        f"It times {LEVELS} levels of Graclus, with the binary-tree order, on the heavy-tailed "
        "graphs of",
        f"[the speed report](../speed/README.md). Each time is the median of {REPEATS}, once the "
        "matching is compiled.",
        f"Machine: {where['cpu']}.",
        "",
        "| Vertices | Arcs | Seconds | µs per arc |",
        "|--:|--:|--:|--:|",
        *rows,
        "",
        f"The target is under {TARGET_SECONDS} s for the graph of {VERTICES:,} vertices. "
        f"It is {'met' if seconds[1] < TARGET_SECONDS else 'missed'}.",
    ]
    out.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
