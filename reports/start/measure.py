"""Time a run of one epoch on 9 vertices, and a refusal, in turns with another checkout's."""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TINY = "--edges edges.csv --nodes nodes.csv --models gcn --seeds 1 --epochs 1"
# Each with its flags, its exit status, and whether the user's cache starts empty.
COMMANDS = {
    "A run, without MLflow": (f"{TINY} --no-tracking", 0, False),
    "A run, with MLflow": (TINY, 0, False),
    "The same, for the first time on a machine": (TINY, 0, True),
    "A mistyped model": ("--models gnc", 2, False),
    "A missing file": ("--edges absent.csv", 2, False),
}


def seconds(root: Path, cache: str, flags: str, status: int, first: bool) -> tuple[float, float]:
    """Of the processor and of the clock."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "edges.csv").write_text("from,to\n" + "".join(f"{i},{i + 1}\n" for i in range(8)))
        rows = "".join(f"{i},{'ab'[i % 2]},{i / 9}\n" for i in range(9))
        (folder / "nodes.csv").write_text(f"id,label,x\n{rows}")
        own = {"PYTHONPATH": str(root), "THETASX_CACHE": name if first else cache}
        used, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        words = [sys.executable, "-m", "suites.run", *flags.split()]
        ended = subprocess.run(words, cwd=folder, env=os.environ | own, capture_output=True)
        clock = time.perf_counter() - start
    if ended.returncode != status:
        raise SystemExit(ended.stderr.decode())
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used, clock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    roots = [options.other.resolve(), ROOT]
    print("| Command | Other, CPU s | This, CPU s | This, clock s | CPU, this over other |")
    print("|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache:
        for root in roots:  # this compiles the kernels and fills the cache
            seconds(root, cache, TINY, 0, False)
        for name, command in COMMANDS.items():
            turns = [[seconds(r, cache, *command) for r in roots] for _ in range(options.rounds)]
            rows = [(other[0], *ours, ours[0] / other[0]) for other, ours in turns]
            cells = (f"{statistics.median(column):.2f}" for column in zip(*rows, strict=True))
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
