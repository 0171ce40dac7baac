"""Write large graphs, time `describe` on each, and rewrite results.md beside this file."""

from __future__ import annotations

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

import duckdb

HERE = Path(__file__).resolve().parent
CASES = {
    "CSV, numbers as ids": "--edges plain.csv --nodes plain-nodes.csv",
    "CSV, text ids, weights": "--edges weighted.csv --nodes nodes.csv",
    "Semicolons, decimal commas, CRLF": "--edges excel.csv --nodes nodes.csv",
    "Spaces, no header, no node table": "--edges spaces.txt",
    "Parquet, text ids, weights": "--edges weighted.parquet --nodes nodes.csv",
    "Matrix Market, weights": "--edges weighted.mtx",
}


def write(folder: Path, edges: int, vertices: int) -> int:
    """Uniformly random edges in random order. Returns the true number of distinct pairs."""
    database = duckdb.connect(config={"autoload_known_extensions": False})
    database.execute(
        f"""SET enable_progress_bar = false;
        CREATE TABLE e AS SELECT hash(i::TEXT) % {vertices} AS s, hash('t' || i) % {vertices} AS t,
            (1 + hash('w' || i) % 9999999) / 1e6 AS weight FROM range({edges}) r(i);
        CREATE VIEW named AS SELECT 'user-' || s AS source, 'user-' || t AS target, weight FROM e;
        CREATE VIEW v AS SELECT i, i % 10 AS label, sin(i) AS a, cos(i) AS b
            FROM range({vertices}) r(i)"""
    )
    banner = f"%%MatrixMarket matrix coordinate real general\n{vertices} {vertices} {edges}\n"
    for name, query, options in (
        ("plain.csv", "SELECT s AS source, t AS target FROM e", "HEADER"),
        ("plain-nodes.csv", "SELECT i AS id, label, a, b FROM v", "HEADER"),
        ("nodes.csv", "SELECT 'user-' || i AS id, label, a, b FROM v", "HEADER"),
        ("weighted.csv", "FROM named", "HEADER"),
        ("weighted.parquet", "FROM named", "FORMAT parquet"),
        ("spaces.txt", "SELECT s, t FROM e", "HEADER false, SEP ' '"),
        (
            "excel.csv",
            "SELECT * REPLACE (replace(weight::TEXT, '.', ',') AS weight) FROM named",
            r"SEP ';', NEW_LINE '\r\n'",
        ),
        (
            "weighted.mtx",
            "SELECT s + 1, t + 1, weight FROM e",
            f"FORMAT csv, HEADER false, SEP ' ', PREFIX '{banner}', SUFFIX '\n'",
        ),
    ):
        database.execute(f"COPY ({query}) TO ? ({options})", [str(folder / name)])
    pairs = "SELECT count(DISTINCT (least(s, t), greatest(s, t))) FROM e WHERE s <> t"
    return int(database.execute(pairs).fetchall()[0][0])


def measure(folder: Path, flags: str, pairs: int) -> str:
    command = [sys.executable, "-m", "suites.describe", "--json", *flags.split()]
    environment = {**os.environ, "PYTHONPATH": str(HERE.parents[1])}
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    seconds, megabytes = (
        time.perf_counter() - start,
        (folder / flags.split()[1]).stat().st_size / 1e6,
    )
    if not output or json.loads(output)["edges"] != pairs:
        sys.exit(f"{flags} did not give {pairs} edges")
    processor, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
    return f"{megabytes:.0f} | {seconds:.1f} | {processor:.1f} | {peak:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--out", type=Path, default=HERE / "results.md")
    options = parser.parse_args()
    edges, vertices = options.edges, options.edges // 10
    cpu = Path("/proc/cpuinfo").read_text().partition("model name")[2].split("\n")[0].strip("\t: ")
    lines = [
        f"# Loading {edges:,} edges on {vertices:,} vertices",
        "",
        f"{cpu or platform.machine()}, {len(os.sched_getaffinity(0))} cores; load average "
        f"{os.getloadavg()[0]:.1f} at the start. Python {platform.python_version()}, "
        f"pandas {version('pandas')}, DuckDB {version('duckdb')}.",
        "",
        "| Edge file | MB | Wall s | CPU s | Peak GB |",
        "|---|--:|--:|--:|--:|",
    ]
    with tempfile.TemporaryDirectory() as name:
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pairs = pool.submit(write, Path(name), edges, vertices).result()
        for case, flags in CASES.items():
            lines.append(f"| {case} | {measure(Path(name), flags, pairs)} |")
            print(lines[-1], flush=True)
    options.out.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
