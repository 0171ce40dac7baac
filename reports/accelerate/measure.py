"""Time `accelerate` on PyG's own layers, and a user's module on Cora, beside another checkout."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from suites.benchmark import cases, commands, markdown
from suites.benchmark.single_layers import skewed_graph

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
GRAPHS = cases.PAPER_GRAPHS
# A further seed costs the difference between runs of so many seeds, over the difference in seeds.
SEEDS, EPOCHS = (1, 10), 200


class Timer:
    """A process that times the layers of `layers.py` with one checkout's `accelerate`."""

    def __init__(self, checkout: Path, graph_file: Path) -> None:
        variables = {"PYTHONPATH": str(checkout), "THP_MEM_ALLOC_ENABLE": "1"}
        self.process = subprocess.Popen(
            [sys.executable, str(HERE / "layers.py"), str(graph_file)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | variables,
        )
        self.layers: list[str] = self._answer()

    def _answer(self) -> Any:
        assert self.process.stdout is not None
        return json.loads(self.process.stdout.readline())

    def milliseconds(self, layer: str) -> float:
        print(layer, file=self.process.stdin, flush=True)
        return float(self._answer())


def layer_times(
    other: Path, vertices: int, pairs: int, options: argparse.Namespace
) -> dict[str, tuple[float, ...]]:
    """Return each layer's median time with the other checkout and with this one, in turns."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "graph.pt")
        torch.save((skewed_graph(vertices, pairs).edge_index, vertices), file)
        timers, times = [Timer(checkout, file) for checkout in (other, ROOT)], {}
        for layer in options.layers or timers[0].layers:
            # The first turn builds each index, and is left out.
            _, *turns = [[t.milliseconds(layer) for t in timers] for _ in range(options.rounds + 1)]
            times[layer] = tuple(map(statistics.median, zip(*turns, strict=True)))
            print(layer, *(f"{ms:.0f}" for ms in times[layer]), file=sys.stderr)
        for timer in timers:
            timer.process.communicate()
    return times


def table_of_layers(other: Path, options: argparse.Namespace) -> str:
    by_graph = {name: layer_times(other, *GRAPHS[name], options) for name in options.graphs}
    head, rows = ["Layer"], {"median": ["**Median**"], "worst": ["**Worst**"]}
    by_layer: dict[str, list[str]] = {}
    for graph, times in by_graph.items():
        head += [f"Other, {graph}", "This", "Ratio"]
        ratios = [theirs / ours for theirs, ours in times.values()]
        for (layer, (theirs, ours)), ratio in zip(times.items(), ratios, strict=True):
            cells = [f"{theirs:,.0f}", f"{ours:,.0f}", f"{ratio:.2f}"]
            by_layer.setdefault(layer, [layer]).extend(cells)
        rows["median"] += ["", "", f"**{statistics.median(ratios):.2f}**"]
        rows["worst"] += ["", "", f"**{min(ratios):.2f}**"]
    return markdown.table(head, [*by_layer.values(), *rows.values()])


def run_seconds(checkout: Path, data_dir: Path, seeds: int, epochs: int = EPOCHS) -> float:
    """Time one whole command, which trains a user's GCN-like module on Cora."""
    flags = ["--datasets", "cora", "--data-dir", str(data_dir.resolve()), "--no-tracking"]
    flags += ["--models", f"{HERE / 'layers.py'}:Tutorial", "--set", "patience=0"]
    flags += ["--seeds", str(seeds), "--epochs", str(epochs)]
    with tempfile.TemporaryDirectory() as folder:
        return commands.time_run(flags, Path(folder), {"PYTHONPATH": str(checkout)}).clock


def table_of_seeds(other: Path, options: argparse.Namespace) -> str:
    runs = list(itertools.product(SEEDS, (other, ROOT)))
    for seeds, checkout in runs:  # this compiles the kernels
        run_seconds(checkout, options.data_dir, seeds, epochs=2)
    turns = [
        [run_seconds(checkout, options.data_dir, seeds) for seeds, checkout in runs]
        for _ in range(options.rounds)
    ]
    few, many = np.median(turns, axis=0).reshape(2, 2)
    further = (many - few) / (SEEDS[1] - SEEDS[0])
    names = [*(f"`--seeds {seeds}`" for seeds in SEEDS), "each further seed"]
    rows = [
        [name, f"{theirs:.2f}", f"{ours:.2f}", f"{theirs / ours:.1f}"]
        for name, (theirs, ours) in zip(names, (few, many, further), strict=True)
    ]
    return markdown.table(["Seconds", "Other", "This", "Ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--layers", nargs="*", help="default: all of layers.py")
    parser.add_argument("--graphs", nargs="*", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--data-dir", type=Path, help="has Cora; without it, no run is timed")
    options = parser.parse_args()
    other = options.other.resolve()
    if options.graphs:
        print(table_of_layers(other, options))
    if options.data_dir:
        print(table_of_seeds(other, options))


if __name__ == "__main__":
    main()
