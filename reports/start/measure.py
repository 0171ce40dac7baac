"""Time a run of one epoch on 9 vertices, and a refusal, in turns with another checkout's."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

from suites.benchmark import commands, markdown


class Command(NamedTuple):
    """The flags of `thetasx run`, and its exit status."""

    flags: str
    status: int = 0


ROOT = Path(__file__).resolve().parents[2]
TINY = "--edges edges.csv --nodes nodes.csv --models gcn --seeds 1 --epochs 1"
COMMANDS = {
    "A run, without MLflow": Command(f"{TINY} --no-tracking"),
    "A run, with MLflow": Command(TINY),
    "A mistyped model": Command("--models gnc", status=2),
    "A missing file": Command("--edges absent.csv", status=2),
}
# This one runs first in each checkout, to compile the kernels and fill the cache.
WARM_UP = Command(TINY)


def seconds(checkout: Path, cache: str, command: Command) -> commands.Seconds:
    """Time one checkout's command, in a new folder that holds the tiny graph's files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "edges.csv").write_text("from,to\n" + "".join(f"{i},{i + 1}\n" for i in range(8)))
        rows = "".join(f"{i},{'ab'[i % 2]},{i / 9}\n" for i in range(9))
        (folder / "nodes.csv").write_text(f"id,label,x\n{rows}")
        variables = {"PYTHONPATH": str(checkout), "THETASX_CACHE": cache}
        return commands.time_run(command.flags.split(), folder, variables, command.status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the root of the other checkout")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    checkouts, rows = [options.other.resolve(), ROOT], []
    with tempfile.TemporaryDirectory() as cache:
        for checkout in checkouts:
            seconds(checkout, cache, WARM_UP)
        for name, command in COMMANDS.items():
            rounds = []
            for _ in range(options.rounds):
                other, this = (seconds(checkout, cache, command) for checkout in checkouts)
                rounds.append((other.cpu, this.cpu, this.clock, this.cpu / other.cpu))
            medians = map(statistics.median, zip(*rounds, strict=True))
            rows.append([name, *(f"{median:.2f}" for median in medians)])
    head = ["Command", "Other, CPU s", "This, CPU s", "This, clock s", "CPU, this over other"]
    print(markdown.table(head, rows))


if __name__ == "__main__":
    main()
