"""Write large graphs, and time `describe` on each."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from reports.scripts import sections
from suites.benchmark import markdown
from suites.runtime import machine

# A few pairs are drawn both ways, with two weights.
CASES = {
    "CSV, numbers as ids": "--edges plain.csv --nodes plain-nodes.csv",
    "CSV, text ids, weights": "--edges weighted.csv --nodes nodes.csv --undirected",
    "Semicolons, decimal commas, CRLF": "--edges excel.csv --nodes nodes.csv --undirected",
    "Spaces, no header, no node table": "--edges spaces.txt",
    "Parquet, text ids, weights": "--edges weighted.parquet --nodes nodes.csv --undirected",
    "Matrix Market, weights": "--edges weighted.mtx",
}


def write(folder: Path, edges: int, vertices: int) -> int:
    """Write uniformly random edges in random order, and return the number of distinct pairs."""
    random, numbers = np.random.default_rng(0), np.arange(vertices)
    ends = random.integers(vertices, size=(2, edges))
    weight = pa.array(random.integers(1, 10**7, edges) / 1e6)

    def named(ids: np.ndarray) -> pa.Array:
        return compute.binary_join_element_wise("user-", pa.array(ids).cast(pa.string()), "")

    def save(name: str, top: str, *columns: Any, sign: str = ",", end: str = "\n") -> None:
        options = csv.WriteOptions(include_header=False, delimiter=sign, quoting_style="none")
        rows = io.BytesIO()
        csv.write_csv(pa.table(columns, list("abcd")[: len(columns)]), rows, options)
        (folder / name).write_bytes((top.encode() + rows.getvalue()).replace(b"\n", end.encode()))

    source, target = map(named, ends)
    rest = random.integers(10, size=vertices), np.sin(numbers), np.cos(numbers)
    commas = compute.replace_substring(weight.cast(pa.string()), ".", ",")
    banner = f"%%MatrixMarket matrix coordinate real general\n{vertices} {vertices} {edges}\n"
    save("plain.csv", "source,target\n", *ends)
    save("plain-nodes.csv", "id,label,a,b\n", numbers, *rest)
    save("nodes.csv", "id,label,a,b\n", named(numbers), *rest)
    save("weighted.csv", "source,target,weight\n", source, target, weight)
    save("excel.csv", "source;target;weight\n", source, target, commas, sign=";", end="\r\n")
    save("spaces.txt", "", *ends, sign=" ")
    save("weighted.mtx", banner, *ends + 1, weight, sign=" ")
    table = pa.table({"source": source, "target": target, "weight": weight})
    parquet.write_table(table, folder / "weighted.parquet")
    return len(np.unique((ends.min(0) * vertices + ends.max(0))[ends[0] != ends[1]]))


def measure(folder: Path, flags: str, pairs: int) -> list[str]:
    """Return the edge file's size, and the times and the peak memory of describing it."""
    command = [sys.executable, "-m", "suites.describe", "--json", *flags.split()]
    environment = {**os.environ, "PYTHONPATH": str(sections.ROOT)}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    seconds = time.perf_counter() - start
    megabytes = (folder / flags.split()[1]).stat().st_size / 1e6
    if not output or json.loads(output)["edges"] != pairs:
        sys.exit(f"{flags} did not give {pairs} edges")
    processor, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    return [f"{megabytes:.0f}", f"{seconds:.1f}", f"{processor:.1f}", f"{peak:.2f}"]


def main() -> None:
    parser = sections.parser(__doc__, "scale.md")
    parser.add_argument("--edges", type=int, default=10_000_000)
    options = parser.parse_args()
    edges, vertices = options.edges, options.edges // 10
    rows = []
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pairs = pool.submit(write, Path(name), edges, vertices).result()
        for case, flags in CASES.items():
            rows.append([case, *measure(Path(name), flags, pairs)])
    text = f"""## Loading a large graph

`python -m reports.scripts.loading` writes this section. It makes a random graph of {edges:,} edges
and {vertices:,} vertices in six formats, and times a whole `describe` command on each. That covers
reading the edges and a table of vertices, building the graph, and counting its components and
homophily. Each count of edges is checked against NumPy's. The target is under 30 s and 3 GB.

{markdown.table(["Edge file", "MB", "Wall s", "CPU s", "Peak GB"], rows)}

Machine: {markdown.machine_line(machine.environment("cpu"))}
"""
    sections.write(options.out, text)


if __name__ == "__main__":
    main()
