"""Measure a trial's memory per arc and per vertex, and rewrite README.md beside this file."""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import gc
import re
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from suites.config.recipes import Recipe
from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.runtime import machine
from suites.store.records import Record
from suites.train import trial
from unified import Graph

HERE = Path(__file__).resolve().parent
FEATURES, CLASSES = 64, 8
RECIPE = Recipe(depth=2, width=64, heads=4, terms=3, hops=3, epochs=2)
MODELS = ("gcn", "chebnet", "tagcn", "gat")
# As (vertices, arcs). In each pair only one of the two grows, and it outweighs the other.
MORE_ARCS = (10_000, 500_000), (10_000, 1_000_000)
MORE_VERTICES = (50_000, 100_000), (100_000, 100_000)
BOTH = 200_000, 2_000_000
# The third number counts sparse features, of which each vertex has IN_A_ROW.
SPARSE, IN_A_ROW = (100_000, 1_000_000, 50_000), 20
SMALL = 3_000, 10_000
M_MMAP_THRESHOLD = -3


def random_data(vertices: int, arcs: int, sparse: int = 0) -> Dataset:
    generator = np.random.default_rng(0)
    ends = generator.integers(vertices, size=(2, arcs // 2))
    graph = Graph(np.concatenate([ends, ends[::-1]], 1), vertices)
    if sparse:
        rows = np.arange(vertices).repeat(IN_A_ROW)
        entries = np.ones(len(rows), np.float32), (rows, generator.integers(sparse, size=len(rows)))
        features = sp.csr_array(entries, (vertices, sparse))
    else:
        features = generator.standard_normal((vertices, FEATURES), np.float32)
    labels = generator.integers(CLASSES, size=vertices)
    return Dataset("random", "vertex", graph, features, labels, tuple(map(str, range(CLASSES))))


def resident(field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def peak(spec: Spec, size: tuple[int, ...], check: bool = False) -> int:
    """The bytes that making the data, then training or checking, adds to the process at most."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # restarts the high-water mark
    before, data = resident("VmRSS"), random_data(*size)
    answer = trial.check(spec, data) if check else trial.run_trial(spec, data).record
    if isinstance(answer, Record) and answer.status != "ok":
        raise SystemExit(f"{spec.model} at {size}: {answer.reason}")
    return resident("VmHWM") - before


def row(spec: Spec) -> str:
    def slope(sizes: tuple[tuple[int, int], ...]) -> float:
        small, large = sizes
        return (peak(spec, large) - peak(spec, small)) / (sum(large) - sum(small))

    peak(spec, (5_000, 50_000))  # imports and compiles
    vertex, arc = slope(MORE_VERTICES), slope(MORE_ARCS)
    predicted, measured = (vertex * BOTH[0] + arc * BOTH[1]) / 1e9, peak(spec, BOTH) / 1e9
    cells = f"{arc:,.0f} | {vertex:,.0f} | {predicted:.2f} | {measured:.2f}"
    print(line := f"| {spec.model} | {spec.implementation} | {cells} |", flush=True)
    return line


def checked(spec: Spec) -> str:
    peak(spec, (500, 5_000), check=True)  # imports PyG
    pairs = [(peak(spec, size, True), peak(spec, size)) for size in (BOTH, SPARSE, SMALL)]
    cells = " | ".join(
        f"{check / 2**20:,.0f} / {training / 2**20:,.0f}" for check, training in pairs
    )
    print(line := f"| {spec.model} | {cells} |", flush=True)
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE / "README.md")
    out = parser.parse_args().out
    # Or glibc keeps freed blocks, and one case's would hide the next one's.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 17)
    ours = {name: Spec("random", "", name, name, "", RECIPE, test=False) for name in MODELS}
    theirs = [dataclasses.replace(ours[name], implementation="pyg") for name in ("gcn", "gat")]
    rows = "\n".join(map(row, [*ours.values(), *theirs]))
    checks = "\n".join(map(checked, ours.values()))
    where = machine.environment("cpu")
    text = f"""# Memory per arc and per vertex

`python reports/memory/measure.py` writes this page, on Linux. An undirected edge is two arcs.
The last two columns are for a graph of {BOTH[0]:,} vertices and {BOTH[1]:,} arcs.

| Model | Implementation | Bytes per arc | Bytes per vertex | Predicted, GB | Measured, GB |
|---|---|--:|--:|--:|--:|
{rows}

## The check before training

The peak of the equivalence check, and then that of the trial that it guards, in MiB. The sparse
features have {SPARSE[2]:,} columns, and {IN_A_ROW} entries in a row.

| Model | {BOTH[0]:,} vertices, {BOTH[1]:,} arcs | {SPARSE[0]:,} vertices, {SPARSE[1]:,} arcs, sparse features | {SMALL[0]:,} vertices, {SMALL[1]:,} arcs |
|---|--:|--:|--:|
{checks}

## Method

A figure is the peak resident memory that one trial adds to a process that has already imported
everything. It covers building the graph and its operators, the features, and {RECIPE.epochs} epochs of Adam
with validation. The graph is uniformly random, with {FEATURES} dense features and {CLASSES} classes. The network
has {RECIPE.depth} layers of width {RECIPE.width} in float32, with {RECIPE.terms} terms for ChebNet, {RECIPE.hops} hops for TAGCN and {RECIPE.heads} heads
for GAT. PyG's layers get an `edge_index`, not a sparse matrix.

- Per arc: the slope from {MORE_ARCS[0][1]:,} to {MORE_ARCS[1][1]:,} arcs, on {MORE_ARCS[0][0]:,} vertices.
- Per vertex: the slope from {MORE_VERTICES[0][0]:,} to {MORE_VERTICES[1][0]:,} vertices, with {MORE_VERTICES[0][1]:,} arcs.
- Predicted: the two slopes times the larger graph's counts. The peak of building operators and the
  peak of training come at different times, so their sum tends to be too high.

One thread of {where["cpu"]}; torch {where["torch"]}, PyG {where["torch-geometric"]}.
A GPU's memory was not measured.
"""  # noqa: E501
    out.write_text(text)


if __name__ == "__main__":
    main()
