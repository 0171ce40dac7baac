"""Measure a trial's memory per arc and per vertex."""

from __future__ import annotations

import ctypes
import dataclasses
import gc
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from reports.scripts import sections
from suites.benchmark import markdown
from suites.config.recipes import Recipe
from suites.config.spec import Spec
from suites.data.dataset import Dataset
from suites.runtime import machine
from suites.runtime.measure import MIB
from suites.store.records import Record
from suites.train import trial
from unified import Graph


class Size(NamedTuple):
    """The size of a random data set. With `sparse_columns`, its features are sparse."""

    vertices: int
    arcs: int
    sparse_columns: int = 0

    def __str__(self) -> str:
        counts = f"{self.vertices:,} vertices, {self.arcs:,} arcs"
        return f"{counts}, sparse features" if self.sparse_columns else counts


FEATURES, CLASSES = 64, 8
DEPTH, WIDTH, HEADS, TERMS, HOPS, EPOCHS = 2, 64, 4, 3, 3, 2
RECIPE = Recipe.of(depth=DEPTH, width=WIDTH, heads=HEADS, terms=TERMS, hops=HOPS, epochs=EPOCHS)
MODELS = ("gcn", "chebnet", "tagcn", "gat")
# In each pair only one of the two counts grows, and it outweighs the other.
MORE_ARCS = Size(10_000, 500_000), Size(10_000, 1_000_000)
MORE_VERTICES = Size(50_000, 100_000), Size(100_000, 100_000)
BOTH, SMALL = Size(200_000, 2_000_000), Size(3_000, 10_000)
SPARSE, ENTRIES_IN_A_ROW = Size(100_000, 1_000_000, sparse_columns=50_000), 20
# A first trial and a first check of these sizes import and compile all that the others need.
FIRST_TRIAL, FIRST_CHECK = Size(5_000, 50_000), Size(500, 5_000)
M_MMAP_THRESHOLD = -3


def random_data(size: Size) -> Dataset:
    generator, vertices = np.random.default_rng(0), size.vertices
    ends = generator.integers(vertices, size=(2, size.arcs // 2))
    graph = Graph(np.concatenate([ends, ends[::-1]], 1), vertices)
    if size.sparse_columns:
        rows = np.arange(vertices).repeat(ENTRIES_IN_A_ROW)
        columns = generator.integers(size.sparse_columns, size=len(rows))
        ones = np.ones(len(rows), np.float32)
        features = sp.csr_array((ones, (rows, columns)), (vertices, size.sparse_columns))
    else:
        features = generator.standard_normal((vertices, FEATURES), np.float32)
    labels = generator.integers(CLASSES, size=vertices)
    return Dataset("random", "vertex", graph, features, labels, tuple(map(str, range(CLASSES))))


def resident_bytes(field: str) -> int:
    """Read this process's present ("VmRSS") or highest ("VmHWM") resident memory."""
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def return_freed_memory() -> None:
    """Give the system all that this process no longer uses."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)


def restart_peak() -> None:
    """Make "VmHWM" start again from the present resident memory."""
    Path("/proc/self/clear_refs").write_text("5")


def peak(spec: Spec, size: Size, check: bool = False) -> int:
    """Return the most bytes that making the data, and then training or checking, adds."""
    return_freed_memory()
    restart_peak()
    before, data = resident_bytes("VmRSS"), random_data(size)
    answer = trial.check(spec, data) if check else trial.run_trial(spec, data).record
    if isinstance(answer, Record) and answer.status != "ok":
        raise SystemExit(f"{spec.model} at {size}: {answer.reason}")
    return resident_bytes("VmHWM") - before


def growth_row(spec: Spec) -> list[str]:
    """Return the bytes per arc and per vertex, and how well they predict a larger trial."""

    def slope(small: Size, large: Size) -> float:
        return (peak(spec, large) - peak(spec, small)) / (sum(large) - sum(small))

    peak(spec, FIRST_TRIAL)
    per_vertex, per_arc = slope(*MORE_VERTICES), slope(*MORE_ARCS)
    predicted, measured = per_vertex * BOTH.vertices + per_arc * BOTH.arcs, peak(spec, BOTH)
    cells = [spec.model, spec.implementation, f"{per_arc:,.0f}", f"{per_vertex:,.0f}"]
    cells += [f"{predicted / 1e9:.2f}", f"{measured / 1e9:.2f}"]
    print(markdown.row(cells), flush=True)
    return cells


def check_row(spec: Spec, sizes: list[Size]) -> list[str]:
    """Return the peak of the check beside that of the trial, at each size."""
    peak(spec, FIRST_CHECK, check=True)
    cells = [spec.model]
    for size in sizes:
        checking, training = peak(spec, size, check=True), peak(spec, size)
        cells.append(f"{checking / MIB:,.0f} / {training / MIB:,.0f}")
    print(markdown.row(cells), flush=True)
    return cells


def main() -> None:
    out = sections.parser(__doc__, "scale.md").parse_args().out
    # Otherwise glibc keeps freed blocks, and one case's would hide the next one's.
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 17)
    ours = {name: Spec("random", "", name, name, "", RECIPE, test=False) for name in MODELS}
    theirs = [dataclasses.replace(ours[name], implementation="pyg") for name in ("gcn", "gat")]
    head = ["Model", "Implementation", "Bytes per arc", "Bytes per vertex"]
    head += ["Predicted, GB", "Measured, GB"]
    growth = [growth_row(spec) for spec in (*ours.values(), *theirs)]
    sizes = [BOTH, SPARSE, SMALL]
    checks = [check_row(spec, sizes) for spec in ours.values()]
    text = f"""## Memory per arc and per vertex

`python -m reports.scripts.memory` writes this section, on Linux. An undirected edge is two arcs.
The last two columns are for a graph of {BOTH.vertices:,} vertices and {BOTH.arcs:,} arcs.

{markdown.table(head, growth, text_columns=2)}

The next table has the peak of the equivalence check, and then that of the trial that it guards, in MiB. The sparse
features have {SPARSE.sparse_columns:,} columns, and {ENTRIES_IN_A_ROW} entries in a row.

{markdown.table(["Model", *map(str, sizes)], checks)}

A figure is the peak resident memory that one trial adds to a process that has already imported
everything. It covers building the graph and its operators, the features, and {EPOCHS} epochs of Adam
with validation. The graph is uniformly random, with {FEATURES} dense features and {CLASSES} classes. The network
has {DEPTH} layers of width {WIDTH} in float32, with {TERMS} terms for ChebNet, {HOPS} hops for TAGCN and {HEADS} heads
for GAT. PyG's layers get an `edge_index`, not a sparse matrix.

- Per arc: the slope from {MORE_ARCS[0].arcs:,} to {MORE_ARCS[1].arcs:,} arcs, on {MORE_ARCS[0].vertices:,} vertices.
- Per vertex: the slope from {MORE_VERTICES[0].vertices:,} to {MORE_VERTICES[1].vertices:,} vertices, with {MORE_VERTICES[0].arcs:,} arcs.
- Predicted: the two slopes times the larger graph's counts. The peak of building operators and the
  peak of training come at different times, so their sum tends to be too high.

It ran on one thread: {markdown.machine_line(machine.environment("cpu"))}
A GPU's memory was not measured.
"""  # noqa: E501
    sections.write(out, text)


if __name__ == "__main__":
    main()
